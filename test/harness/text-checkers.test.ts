import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check, scripted } from "../support/checking.ts";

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

test("regex searches across lines, and negate inverts it", async () => {
  const [found, missing] = [["Plan:\n1. **Back up**\n2. Migrate"], ["1. Migrate\n2. Back up", "back up, migrate"]];
  await assertVerdicts({ type: "regex", pattern: "Back up.*Migrate" }, { pass: found, fail: missing });
  await assertVerdicts({ type: "regex", pattern: "Back up.*Migrate", negate: true }, { pass: missing, fail: found });
});

test("exact forgives outer white space only, and case when told to", async () => {
  await assertVerdicts(
    { type: "exact", value: "New York" },
    { pass: ["New York", "\n New York\r\n"], fail: ["new york", "New York.", "**New York**", "New  York", ""] },
  );
  await assertVerdicts({ type: "exact", value: "Été", ignore_case: true }, { pass: ["éTÉ"], fail: ["ete"] });
  await assertVerdicts({ type: "exact", value: 7 }, { pass: ["7"], fail: ["007", "7.0"] });
});

test("a detail gives the label and the text that decided", async () => {
  const cases = [
    [{ type: "contains", values: ["red", "blue"], label: "colours" }, "red", /^colours: (?!.*red).*blue/],
    [{ type: "not_contains", values: ["red", "blue"] }, "red", /^(?!.*blue).*red/],
    [{ type: "regex", pattern: "\\d+ days" }, "In 45 days.", /45 days/],
    [{ type: "exact", value: "yes" }, "maybe", /yes.*maybe/],
  ];
  for (const [checker, answer, detail] of cases) assert.match((await check(checker, answer)).check_detail, detail);
});

test("reasoning is stored apart and never checked", async (t) => {
  const checker = { type: "not_contains", value: "Oslo" };
  const { run } = await scripted(t, {
    field: { checker, reply: { reasoning: "maybe Oslo", text: "Bern" } },
    tags: { checker, reply: "<think>maybe Oslo</think>\n\nBern" },
    answer: { checker, reply: { reasoning: "maybe Bern", text: "Oslo" } },
  });
  const { statuses, records } = await run();
  assert.deepEqual(statuses, { field: "pass", tags: "pass", answer: "fail" });
  assert.deepEqual([records.field.reasoning, records.tags.reasoning], ["maybe Oslo", "maybe Oslo"]);
});

test("a text checker with nothing to look for is refused before any call", async (t) => {
  const cases = {
    "no-value": { checker: { type: "not_contains" } },
    "empty-list": { checker: { type: "not_contains", values: [] } },
    "empty-term": { checker: { type: "contains", value: "" } },
    "empty-pattern": { checker: { type: "regex", pattern: "" } },
    "nested-no-value": { checker: { type: "all", checks: [{ type: "contains" }] } },
    "mistyped-option": { checker: { type: "contains", value: "a", wholeword: true } },
  };
  const { run, server } = await scripted(t, cases);
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  for (const id of Object.keys(cases)) assert.match(stderr, new RegExp(`tasks/${id}\\.json`));
  assert.match(stderr, /whole_word/);
});
