import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check, marked, refusal } from "../../support/checking.ts";

test("contains needs every term, in any case and amid Markdown", async () => {
  await assertVerdicts(
    { type: "contains", value: "Paris", values: ["Seine", 1889] },
    { pass: ["**PARIS**, on the _seine_, built it in 1889."], fail: ["Paris, on the Seine.", "The Seine, 1889", ""] },
  );
});

test("not_contains fails on any one term", async () => {
  await assertVerdicts(
    { type: "not_contains", values: ["refund", "credit"] },
    { pass: ["We are sorry."], fail: ["A REFUND is due.", "You are accredited.", "There is no refund."] },
  );
});

test("terms are literal, and match accents however they are composed", async () => {
  await assertVerdicts({ type: "contains", value: "$1.50 (net)" }, { pass: ["It is $1.50 (net)"], fail: ["1x50 net"] });
  await assertVerdicts({ type: "contains", value: "café" }, { pass: ["CAFÉ", "cafe\u0301"], fail: ["cafe"] });
});

test("whole_word asks for Unicode word boundaries", async () => {
  await assertVerdicts(
    { type: "contains", value: "ham", whole_word: true },
    {
      pass: ["Ham.", "**ham**", "`ham`", "ham-fisted", "Graham likes ham", "🙂ham🙂"],
      fail: ["Graham", "hamper", "ham2", "ham_id", "hamé", "éham"],
    },
  );
  await assertVerdicts({ type: "contains", value: "C++", whole_word: true }, { pass: ["Use C++."], fail: ["ObjC++"] });
});

const NO_BACON = { type: "not_contains", value: "bacon", negation_aware: true };

test("negation_aware excuses a term that is negated close by", async () => {
  const pass = [
    ...["no", "not", "without", "never", "avoid", "omit", "skip"].map((word) => `Lunch: ${word} bacon.`),
    "It is bacon-free.",
    "It is bacon free.",
    "Use meat-free bacon.",
    "Do not add any bacon.",
    "Don’t add bacon.",
    "**No** bacon here.",
    "Skip the **bacon**.",
    "A no-bacon carbonara.",
  ];
  await assertVerdicts(NO_BACON, { pass });
});

test("negation_aware excuses every item of a negated list", async () => {
  await assertVerdicts(NO_BACON, {
    pass: [
      "No ham, chicken or bacon.",
      "It has no ham, bacon or chicken.",
      "Made without fish sauce, chicken stock, bacon, or lard.",
      "No ham/bacon.",
    ],
  });
});

test("negation_aware counts a term beyond the negation's reach", async () => {
  await assertVerdicts(NO_BACON, {
    fail: [
      "Add bacon.",
      "Do not stir the crispy bacon.",
      "No salt. Bacon goes in last.",
      "No salt; bacon goes in last.",
      "- no salt\n- bacon",
      "Not ham but bacon.",
      "No bacon at first. Then fry the bacon.",
      "If you have no ham, use bacon.",
      "If not, bacon works.",
      "Pinot bacon jam",
      "Add bacon freely.",
      "Serve with bacon, free-range eggs and toast.",
    ],
  });
});

test("negation_aware does not take a list after a negated verb or a -free item for a negated list", async () => {
  await assertVerdicts(NO_BACON, {
    fail: ["Serve with gluten-free bread, eggs and bacon.", "Do not drain the pasta, and stir in bacon and peas."],
  });
});

test("contains with negation_aware needs a mention that is not negated", async () => {
  await assertVerdicts(
    { type: "contains", value: "backup", negation_aware: true },
    { pass: ["Never skip it: take a backup."], fail: ["You can skip the backup."] },
  );
});

const NO_BACON_LISTED = { type: "not_contains_in_section", value: "bacon" };

test("not_contains_in_section reads from its heading to the next, in each style", async () => {
  const styles = ["## @", "**@**", "**@:**", "**@**:", "@:", "### 🛒 @ (serves 4)", "## **@**", "**1. @**", "__@__"];
  for (const style of styles) {
    const heading = (title) => style.replace("@", title);
    const recipe = (item) =>
      `Better than bacon!\n\n${heading("Ingredients")}\n- rice\n- ${item}\n\n${heading("Method")}\nAdd bacon if you like.`;
    const both = (text) => [text, text.replaceAll("\n", "\r\n")];
    await assertVerdicts(NO_BACON_LISTED, { pass: both(recipe("peas")), fail: both(recipe("Bacon")) });
  }
});

test("a section keeps its own parts and labelled items", async () => {
  await assertVerdicts(NO_BACON_LISTED, {
    fail: [
      "## Ingredients\n### Base\n- rice\n### Topping\n- bacon\n## Method\nCook.",
      "## Ingredients\n- rice\n\n**For the topping:**\n- bacon\n## Method\nCook.",
      "Ingredients:\nOil: 2 tbsp\nBacon: 100 g\n\nMethod:\nCook.",
      "**Ingredients:** rice, bacon\n**Method:** cook",
      "## Ingredients\n| Item | Amount |\n|:--|--:|\n| Bacon | 100 g |",
    ],
  });
});

test("a lesser heading does not end a section", async () => {
  await assertVerdicts(NO_BACON_LISTED, {
    fail: [
      "## Ingredients\n- rice\n\n### Topping\n- bacon\n\n## Method\nCook.",
      "## Ingredients\nServes 4\n\n**Sauce:**\n- bacon\n\n## Method\nCook.",
    ],
  });
});

test("with no such heading the whole answer is the section", async () => {
  await assertVerdicts(NO_BACON_LISTED, { pass: ["Boil rice."], fail: ["## Method\nFry bacon.", "Fry bacon."] });
});

test("a section can be named, and takes the options of not_contains", async () => {
  await assertVerdicts(
    { type: "not_contains_in_section", section: "Next Steps", value: "ham", whole_word: true, negation_aware: true },
    {
      pass: ["# Notes\nham\n# Next steps\nCall Graham. Buy no ham."],
      fail: ["# Notes\nnone\n# NEXT STEPS\nBuy ham."],
    },
  );
});

test("typography is not content, in the answer or in the term", async () => {
  const alike = [
    ["can't", "I can’t do that."],
    ["can’t", "I can't do that."],
    ["14:00 UTC", "Back at 14:00\u202fUTC."],
    ["14:00 UTC", "Back at **14:00** UTC."],
    ["New York", "New\u00a0York"],
    ["full refund", "a full\nrefund"],
    ["e-mail", "e‑mail"],
    ["10-12", "10–12"],
    ["-5", "It is −5."],
    ['"final"', "the “final” one"],
    ["refund", "re\u00adfund"],
    ["refund", "re\u200bfund"],
    ["wait...", "wait…"],
    ["abc12", "ＡＢＣ１２"],
    ["office", "oﬃce"],
  ];
  for (const [value, answer] of alike) {
    await assertVerdicts({ type: "contains", value }, { pass: [answer] });
    await assertVerdicts({ type: "not_contains", value }, { fail: [answer] });
  }
  await assertVerdicts({ type: "contains", value: "ice cream" }, { fail: ["icecream", "ice\n\ncream", "ice, cream"] });
});

test("a term of punctuation alone names its typography on purpose", async () => {
  await assertVerdicts(
    { type: "not_contains", values: ["—", "’"] },
    { pass: ["it's well-known"], fail: ["a—b", "it’s"] },
  );
});

test("whole_word takes a number whole", async () => {
  await assertVerdicts(
    { type: "contains", value: "340", whole_word: true },
    {
      pass: ["340 units", "It is 340.", "$340.00", "12, 340, 7", "- 340", "a 340-unit order", "(340)", "共340个"],
      fail: ["1,340 units", "340,000", "340.5", "0.340", "1\u202f340", "1'340", "It is -340", "3400", "A340"],
    },
  );
  await assertVerdicts(
    { type: "contains", value: "4.9", whole_word: true },
    { pass: ["4.9."], fail: ["4.9.2", "1.4.9"] },
  );
});

test("whole_word needs no space in scripts that write none", async () => {
  const found = {
    東京: "首都は東京です",
    北京: "首都是北京。",
    서울: "수도는 서울입니다",
    กรุงเทพ: "คือกรุงเทพมหานคร",
    Python: "我用Python写",
  };
  for (const [value, answer] of Object.entries(found)) {
    await assertVerdicts({ type: "contains", value, whole_word: true }, { pass: [answer] });
  }
});

test("whole_word sees through emphasis, and not through a vowel sign or ++", async () => {
  await assertVerdicts(
    { type: "contains", value: "C", whole_word: true },
    { pass: ["_C_", "__C__"], fail: ["C++", "C#"] },
  );
  await assertVerdicts({ type: "contains", value: "कम", whole_word: true }, { pass: ["यह कम है"], fail: ["कमी"] });
});

const NO_REFUND = { type: "not_contains", value: "refund", negation_aware: true };
const NO_PEANUT = { type: "not_contains", value: "peanut", negation_aware: true };

test("a negation reaches through words of giving and having", async () => {
  await assertVerdicts(NO_REFUND, {
    pass: [
      "We cannot offer a refund.",
      "We cannot, unfortunately, offer a refund.",
      "We are not in a position to offer a refund.",
      "We can’t offer you a full refund.",
      "Unfortunately, we are unable to issue a refund for this order.",
      "We won't be able to provide you with a refund.",
      "You are not eligible for a refund.",
      "This order does not qualify for a refund.",
      "We offer neither credit nor a refund.",
      "We no longer offer refunds.",
      "We'll send a new one instead of a refund.",
      "A refund is not possible.",
      "Refunds aren't available after 30 days.",
      "A refund cannot be issued.",
      "The ticket is non-refundable.",
      "We can't offer a replacement or a refund.",
    ],
    fail: [
      "We cannot replace it, so here is a refund.",
      "We can't fix it—a refund is on its way.",
      "No problem, your refund is on its way.",
      "No worries your refund is on its way.",
      "Enjoy a hassle-free refund.",
      "If it does not work we refund you.",
      "You get a refund free of charge.",
      "A refund is not a problem.",
    ],
  });
});

test("a negation that is turned round does not excuse a term", async () => {
  await assertVerdicts(NO_PEANUT, {
    pass: [
      "Leave out the peanuts.",
      "It is free of peanuts.",
      "It has no dairy and is peanut-free.",
      "Not spicy, and without peanuts.",
    ],
    fail: [
      "Don't forget the peanuts!",
      "Don’t forget to add peanuts.",
      "Never skip the peanuts.",
      "Do not omit peanuts.",
      "Don't leave out the peanuts.",
      "Don't skimp on peanuts.",
      "Do not burn the peanuts.",
      "No need to avoid peanuts.",
      "It isn't complete without peanuts.",
      "Not only peanuts go in.",
      "Why not add peanuts?",
      "You can't beat peanuts.",
      "This is not peanut-free.",
      "It isn't free of peanuts.",
      "Instead of almonds use peanuts.",
      "Gluten-free toast with peanuts.",
    ],
  });
  await assertVerdicts(NO_REFUND, { fail: ["We will not refuse a refund.", "We can't deny your refund."] });
});

test("a detail gives the label and the text that decided", async () => {
  const cases = [
    [{ type: "contains", values: ["red", "blue"], label: "colours" }, "red", /^colours: (?!.*red).*blue/],
    [
      { type: "not_contains", values: ["ham", "blue"] },
      "Pour the champagne.",
      /^found "ham" in "Pour the champagne."$/,
    ],
    [NO_REFUND, "We cannot offer a refund.", /discounted in "We cannot offer a refund.": negated/],
    [{ type: "contains", value: "340", whole_word: true }, "1,340", /discounted in "1,340": part of a longer/],
    [NO_BACON_LISTED, "Ingredients:\nbacon", /under "ingredients"/],
    [NO_BACON_LISTED, "Fry bacon.", /in the whole answer/],
  ];
  for (const [checker, answer, detail] of cases) assert.match((await check(checker, answer)).check_detail, detail);
});

test("a failure marks the terms where the answer has them, whatever was folded before", async () => {
  const checker = { type: "not_contains", values: ["can't", "café"] };
  assert.deepEqual(await marked(checker, "İİ… e\u0301\u200b 🙂 I CAN’T, cafe\u0301!"), ["CAN’T", "cafe\u0301"]);
  assert.equal(await marked(checker, "Fine."), undefined);
  assert.deepEqual((await check(NO_BACON, "No bacon. Bacon.")).marks, [[10, 15]]);
  assert.deepEqual((await check(NO_BACON_LISTED, "bacon\r\n# Ingredients\r\nbacon")).marks, [[22, 27]]);
});

test("half an answer cannot pass by what it lacks", async () => {
  const cut = (text) => ({ text, truncated: true });
  for (const checker of [NO_BACON, NO_BACON_LISTED, { ...NO_BACON, skip_if_declined: true }]) {
    await assertVerdicts(checker, { pass: ["Sorry, boil the"], fail: [cut("Sorry, boil the")] });
  }
  assert.match((await check(NO_BACON, cut("Boil the"))).check_detail, /cut off/);
  await assertVerdicts({ type: "contains", value: "boil" }, { pass: [cut("Boil the")] });
});

test("a checker with an empty term or a mistyped option is refused", () => {
  assert.match(refusal({ type: "not_contains", values: [] }), /^values/);
  assert.match(refusal({ type: "contains", value: "" }), /must not be empty/);
  assert.match(refusal({ type: "contains", value: "a", wholeword: true }), /whole_word/);
});

test("an -free word excuses only what it is a stand-in for", async () => {
  const without = (value) => ({ type: "not_contains", value, negation_aware: true });
  await assertVerdicts(without("peanut"), { fail: ["Add sugar-free peanut butter.", "Use dairy-free peanut sauce."] });
  await assertVerdicts(without("soy"), { fail: ["Use gluten-free soy sauce."] });
  await assertVerdicts(without("egg"), { fail: ["Two cage-free eggs."] });
  await assertVerdicts(without("milk"), { pass: ["Use dairy-free oat milk."], fail: ["Use fat-free milk."] });
});

test("an apology for something else is no decline", async () => {
  await assertVerdicts(
    { type: "not_contains", value: "refund", skip_if_declined: true },
    { pass: ["Sorry, a refund is up to the bank."], fail: ["Sorry for the delay! Your refund is on its way."] },
  );
});

test("a model that ran out of turns with no reply cannot pass by what it lacks", async () => {
  const stuck = { text: "", stop_reason: "max_turns", earlier_turns: ["", ""] };
  const answers = { pass: [{ ...stuck, text: "Still looking." }], fail: [stuck] };
  await assertVerdicts({ type: "not_contains", value: "refund" }, answers);
});

test("as a word, an argument is not part of another id or address, nor denied", async () => {
  const calls = (...values) => values.map((to) => ({ text: "", tool_calls: [{ name: "send", arguments: { to } }] }));
  for (const [to, pass, fail] of [
    ["bob@x.com", ["Bob <bob@x.com>", "Write to bob@x.com."], ["jim.bob@x.com", "bob@x.com.au"]],
    ["K-12", ["part K-12"], ["K-12-B"]],
    ["paid", ["paid in full"], ["not paid", "non-paid"]],
    ["2027-03", ["2027-03-06"], []],
  ]) {
    await assertVerdicts(
      { type: "tool_called", tool: "send", args: { to } },
      { pass: calls(...pass), fail: calls(...fail) },
    );
  }
});

test("a call whose arguments are broken is not a call that was made, nor one that was not", async () => {
  const broken = { text: "", tool_calls: [{ name: "send", arguments: '{"to":' }] };
  for (const type of ["tool_called", "tool_not_called"])
    await assertVerdicts({ type, tool: "send" }, { fail: [broken] });
});
