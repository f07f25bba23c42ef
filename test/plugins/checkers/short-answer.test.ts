import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check, fenced, marked, refusal } from "../../support/checking.ts";

const short = (value, options = undefined) => ({ type: "short_answer", value, options });
const TEAMS = ["Billing", "Refunds", "Technical support", "Billing dispute", "Other"];

/** What holds without options holds with them. */
async function assertBilling(answers) {
  await assertVerdicts(short("billing"), answers);
  await assertVerdicts(short("billing", TEAMS), answers);
}

test("case, quotes, emphasis and closing punctuation do not matter", async () => {
  const decorated = [
    "Billing.",
    " BILLING!\n",
    "**Billing**",
    "**Billing.**",
    "“billing”",
    "'billing'.",
    "`billing`",
    "_billing_",
  ];
  const wrapped = [
    "[billing]",
    "(Billing)",
    "- billing",
    "## Billing",
    "Billing ✅",
    "<label>billing</label>",
    fenced("billing", "text"),
  ];
  await assertBilling({ pass: [...decorated, ...wrapped], fail: ["", "refunds", "unbilling", "billings", "bill"] });
});

test("a lead-in does not matter", async () => {
  await assertBilling({
    pass: [
      "Category: billing",
      "**Category:** Billing",
      "**Category: Billing**",
      "Team: billing",
      "Category - billing",
      "### Category\nBilling",
      "Sure, billing.",
      "The ticket is about billing.",
      "Based on the text, the category is billing.",
      "The answer is billing.",
      'The correct category is "billing".',
      "The category for this ticket is billing.",
      "It's billing.",
      "I would classify this as billing.",
      "This ticket falls under **billing**.",
      "Sure! Here is the category:\n\nbilling",
      "<answer>billing</answer>",
      String.raw`$\boxed{\text{billing}}$`,
      '{"category": "billing"}',
      fenced('{"reason": "not a refund", "label": "billing", "confidence": 0.9}', "json"),
    ],
  });
  await assertVerdicts(short("Oslo"), {
    pass: [
      "The capital of Norway is Oslo.",
      "The capital of **Norway** is **Oslo**.",
      "**Oslo** is the capital.",
      "Oslo is the capital of Norway.",
      "The capital is Oslo. It lies on a fjord.",
      "Answer: The capital is Oslo.",
    ],
    fail: ["The capital is not Oslo.", "Oslo is the wrong answer.", "I don't think it is Oslo."],
  });
});

test("the answer finally given counts, whatever is said around it", async () => {
  await assertBilling({
    pass: [
      "The customer mentions refunds but was charged twice.\n\nbilling",
      "The customer was charged twice. Category: billing",
      "Billing\n\nThe customer was charged twice and asks for no refund.",
      "Billing. The customer was charged twice.",
      "Billing (the invoice is wrong)",
      "Billing — the invoice is wrong.",
      "Billing, because the invoice is wrong.",
      "billing, not refunds",
      "Billing: the card was charged twice.",
      "billing (95%)",
      "billing\n\nHope this helps!",
      "Category: billing\nConfidence: high\nReason: it is no request for refunds",
      "Category: billing\nSentiment: negative",
      "Category: refunds\n\nOn reflection, no.\n\nCategory: billing",
      "Answer: refunds\n\nWait, that is wrong. Final answer: billing",
      "Refunds. Wait, actually it's billing.",
      "Answer: Let me think this through in steps.\nThe invoice is wrong.\n\nbilling",
    ],
    fail: [
      "Answer: billing\n\nWait, that is wrong. Final answer: refunds",
      "It mentions billing.\n\nCategory: refunds",
      "Category: other\nReason: billing",
      "Refunds\n\nBilling would be wrong here.",
      '{"category": "refunds", "reason": "billing"}',
    ],
  });
});

test("a denied, hedged or listed value is not given", async () => {
  await assertBilling({
    fail: [
      "not billing",
      "Not: billing",
      "non-billing",
      "It is not **billing**.",
      "This isn't about billing.",
      "**Billing** is not the right one.",
      "Billing? No.",
      "The wrong category is billing.",
      "Anything but billing",
      "billing or refunds",
      "refunds or billing",
      "billing or shipping",
      "billing/refunds",
      "billing and refunds",
      "Billing (or maybe refunds)",
      "Billing. Or refunds.",
      "Category: billing or refunds",
      "Answer: billing, but it could also be refunds",
      "**billing** or **refunds**",
      String.raw`\boxed{refunds} or \boxed{billing}`,
      "billing\nrefunds",
      "- refunds\n- billing",
      "Category:\n- billing\n- refunds",
      "I can't tell whether it is billing.",
    ],
  });
});

test("signs and symbols are part of a value", async () => {
  const rows = [
    [5, ["5", "5.", "5.0", "The answer is 5."], ["-5", "−5", "50", "0.5", ".5", "5.5", "5%", "Answer: -5"]],
    [-5, ["−5"], ["5"]],
    ["15", ["15"], ["1.5", "1,5", "1 5"]],
    [1200, ["1,200", "1200.00"], ["1.200", "12"]],
    ["007", ["007"], ["7"]],
    ["C++", ["c++.", "**C++**"], ["C", "C#", "C+"]],
    ["C", ["c"], ["C++", "C#"]],
    ["A*", ["A*", "a*."], ["A"]],
    [".NET", [".net"], ["net"]],
    [false, ["False.", "Answer: FALSE"], ["true", "not false"]],
    ["no", ["No.", "No, it is not."], ["Yes", "No idea", "yes/no", "Yes. No doubt about it."]],
    ["?", ["?"], ["!", ""]],
    ["👍", ["👍"], ["👎"]],
    ["St. Louis", ["st. louis.", "Answer: St. Louis. It lies in Missouri."], ["St. Paul"]],
    ["Alien: Covenant", ["Alien: Covenant", "Answer: Alien: Covenant"], ["Covenant"]],
    ["Côte d'Ivoire", ["Côte d’Ivoire"], ["Cote"]],
    ["Nile", ["The Nile."], ["Niles"]],
    ["東京", ["東京。", "答案是東京", "「東京」"], ["京都"]],
  ];
  for (const [value, pass, fail] of rows) await assertVerdicts(short(value), { pass, fail });
});

test("any of several values passes", async () => {
  const answers = { pass: ["nyc", "New York."], fail: ["York"] };
  await assertVerdicts(short(["NYC", "New York"]), answers);
  await assertVerdicts({ type: "short_answer", values: ["NYC", "New York"] }, answers);
});

test("with options, a longer reply counts if it settles on exactly one", async () => {
  const settled = [
    "This looks like a billing problem to me.",
    "The card was charged twice. Send it to the billing team, please.",
    "This is a billing issue, not refunds.",
    "Refunds does not fit, so the billing team should have it.",
    "Answer: it belongs with the billing team. Refunds is for returns.",
    "No other team than billing handles this.",
  ];
  await assertVerdicts(short("billing", TEAMS), {
    pass: settled,
    fail: [
      "Both the billing team and the refunds team could help.",
      "This looks like a billing dispute to me.",
      "I need more details.",
      "billing, refunds",
      "billing - refunds",
      "Billing. Actually, no: refunds.",
      '{"category": ["billing", "refunds"]}',
    ],
  });
  await assertVerdicts(short("spam", ["spam", "not spam"]), {
    pass: ["It looks like spam."],
    fail: ["This mail is not spam.", "It isn't spam."],
  });
  await assertVerdicts(short("not spam", ["spam", "not spam"]), { pass: ["This mail is not spam.", "Not spam."] });
  await assertVerdicts(short("no", ["yes", "no"]), {
    pass: ["No, the card was fine."],
    fail: ["There is no way to tell."],
  });
});

test("options that lack the value are refused", () => {
  assert.match(refusal(short("biling", TEAMS)), /^options.*"biling".*Did you mean "Billing"/);
});

test("the facts give the expected and the read label, each in one spelling", async () => {
  const rows = [
    [short("BILLING", TEAMS), "billing.", { expected: "Billing", read: "Billing" }],
    [
      short("billing", TEAMS),
      "It needs **technical support**, I think.",
      { expected: "Billing", read: "Technical support" },
    ],
    [short("billing", TEAMS), "billing or refunds", { expected: "Billing", read: null }],
    [short("Billing"), "Category: **Refunds**.", { expected: "billing", read: "refunds" }],
    [
      short("Billing"),
      "I am sorry, but I would need to know much more about this.",
      { expected: "billing", read: null },
    ],
    [short(["NYC", "New York"]), "new york", { expected: "nyc", read: "nyc" }],
  ];
  for (const [checker, answer, label] of rows)
    assert.deepEqual((await check(checker, answer)).facts, { label }, answer);
});

test("a verdict says what was read and from where, and a failure marks it", async () => {
  const answer = "Hmm… İt is hard.\nCategory: Refunds";
  assert.equal(
    (await check(short("billing"), answer)).check_detail,
    'expected "billing", guessed "refunds" after "Category:"',
  );
  assert.deepEqual(await marked(short("billing"), answer), ["Refunds"]);
});

test("a word of emphasis after the answer is no second answer", async () => {
  const answers = { pass: ["Yes, definitely.", "Yes. Absolutely!"], fail: ["No, definitely."] };
  await assertVerdicts({ type: "short_answer", value: "yes" }, answers);
});

test("an option with a denial or a doubt in its clause is not given", async () => {
  const denials = [
    "This does not appear to be spam.",
    "This is unlikely to be spam.",
    "I would not consider this request to be spam.",
    "There is no clear evidence of spam.",
    "It shows none of the typical signs of **spam**.",
    "It does not, in my view, look much like spam.",
    "Nothing in this message is spam.",
    "I doubt that this is spam.",
    "Spam was not detected.",
    "There is nothing here which suggests spam.",
    "Spam seems very unlikely here.",
  ];
  await assertVerdicts(short("spam", ["spam", "ham"]), {
    pass: [
      "There is no doubt that this is spam.",
      "It names no sender and looks like spam.",
      "The link does not work, so I would treat it as spam.",
      "This does not appear to be ham. It reads like spam to me.",
      "This could be classified as spam.",
      "A mail that does not name its real sender is spam.",
      "It has no valid sender address → spam folder",
      "Hmm. It reads like spam to me.",
    ],
    fail: [
      ...denials,
      "It may well be spam.",
      "It is hard to say this is spam.",
      "Tell me more. It might be **spam**.",
    ],
  });
  await assertVerdicts(short("not spam", ["spam", "not spam"]), {
    pass: ["This mail isn't spam.", ...denials.slice(0, 4)],
    fail: ["I am not sure whether this is spam.", "It reads like spam."],
  });
});

test("an answer outside the options is not replaced by an option in a remark", async () => {
  await assertVerdicts(short("high", ["low", "medium", "high"]), {
    pass: ["Priority: High\nConfidence: Medium", "Confidence: High", "Issue: outage\nIt needs high priority."],
    fail: ["Priority: Urgent\nConfidence: High", "Urgent\n**Confidence:** **High**", "Urgent (confidence: high)"],
  });
});

test("flags, Markdown's escapes and small digits do not matter", async () => {
  await assertVerdicts(short("Paris"), { pass: ["Paris 🇫🇷", "Paris 👍🏽", "The capital is Paris. 🇫🇷"] });
  await assertVerdicts(short("🇫🇷"), { pass: ["🇫🇷"], fail: ["🇩🇪"] });
  await assertVerdicts(short("card_arrival", ["card_arrival", "card_lost"]), {
    pass: ["card\\_arrival", "I would file a card\\_arrival ticket."],
  });
  await assertVerdicts(short("H2O"), { pass: ["H₂O"], fail: ["H₂O₂"] });
  await assertVerdicts(short("102"), { fail: ["10²"] });
});

test("the answer may stand inside a sentence", async () => {
  await assertVerdicts(short("Jane Austen"), {
    pass: ["*Emma* was written by **Jane Austen** in 1815.", "*Emma* was written by Jane Austen."],
    fail: ["It was not written by **Jane Austen**."],
  });
});

test("a sentence that speaks of the answer does not replace it", async () => {
  await assertBilling({
    pass: [
      "Answer: billing\n\nTo verify the answer: refunds would need a return.",
      "**Billing**\n\nLet me explain the answer: refunds would need a return.",
      "Answer: refunds\n\nNo, here is the right answer: billing",
      "Here is my answer: billing, since the card was charged twice.",
    ],
  });
});

test("a long list of aliases does not bury what was read", async () => {
  const { check_detail } = await check(short(["Al", "Bo", "Cy", "Di", "Ed", "Flo"]), "Gus");
  assert.equal(check_detail, 'expected one of "Al", "Bo", "Cy" and 3 more, guessed "gus" as the whole answer');
});
