/** What `short_answer`, `numeric` and `choice` share. The answers are model-written. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { checkAsked } from "../../support/asking.ts";
import { assertVerdicts, refusal } from "../../support/checking.ts";

const short = (value, options = undefined) => ({ type: "short_answer", value, options });
const numeric = (value) => ({ type: "numeric", value });
const choice = (value) => ({ type: "choice", value });
const TEAMS = ["billing", "refunds", "shipping"];

/** Rows are [checker, answer, "pass" or "fail" with its flags, prompt]. */
async function assertOutcomes(rows) {
  const told = async ([checker, answer, , prompt]) => {
    const outcome = await checkAsked(checker, answer, prompt);
    return [answer, [outcome.status, ...["guessed", "unreadable"].filter((flag) => outcome[flag])].join(" ")];
  };
  assert.deepEqual(
    await Promise.all(rows.map(told)),
    rows.map(([, answer, wanted]) => [answer, wanted]),
  );
}

test("an answer is read if it stands alone or is marked, and strict takes nothing else", async () => {
  const marks = [
    "@",
    "**@**.",
    "Hmm, let me see.\n\\boxed{@}",
    "So <answer>@</answer> it is.",
    "I looked it up. Answer: @",
    "I looked it up, twice.\n\n@",
    "@\n\nI looked it up.",
    '{"why": "a\nraw line", "answer": "@"}',
    "Équipe : @",
  ];
  for (const [checker, value] of [
    [short("Oslo"), "Oslo"],
    [numeric(42), "42"],
    [choice("B"), "B"],
  ]) {
    const [prose, strict] = [`After some thought I would settle on ${value} here.`, { ...checker, strict: true }];
    await assertOutcomes([
      ...marks.flatMap((mark) => [checker, strict].map((each) => [each, mark.replace("@", value), "pass"])),
      [checker, prose, "pass guessed"],
      [strict, prose, "fail unreadable"],
      [checker, " \n", "fail unreadable"],
    ]);
  }
});

test("a marked answer of another kind fails, whatever the working holds", () =>
  assertOutcomes([
    [numeric(8), '{"why": "Each even size fits, for example 8", "answer": "unlimited"}', "fail unreadable"],
    [numeric(8), "It could be 8.\nAnswer: unknown", "fail unreadable"],
    [choice("B"), "B looks good.\n\\boxed{\\text{none}}", "fail unreadable"],
    [short("billing", TEAMS), "It mentions billing.\nAnswer: legal", "fail"],
    [short("Norway"), "The answer is Sweden. Norway is its neighbour.", "fail guessed"],
    [short("Norway"), "Norway is next door. Answer: The Kingdom of Sweden proper", "fail guessed"],
  ]));

test("with no options, an answer that matches no value may be another name for it", () =>
  assertOutcomes([
    [short("New York"), "NYC", "fail guessed"],
    [short("New York"), "Answer: NYC", "fail guessed"],
    [{ ...short("New York"), strict: true }, "NYC", "fail"],
    [short("billing", TEAMS), "Refunds", "fail"],
    [short("billing", TEAMS), "Legal", "fail"],
    [short("billing", TEAMS), "I would need to know much more.", "fail guessed unreadable"],
    [short("12"), "13", "fail"],
  ]));

test("a value is guessed as whole words, without case, accents and articles", () =>
  assertOutcomes([
    [short("Norway"), "Jarlsberg cheese comes from Norway.", "pass guessed"],
    [short("Silver Harbour"), "Silver Harbour (1994).", "pass guessed"],
    [short("billing", TEAMS), "This ticket should go to the billing team.", "pass guessed"],
    [short("The Café de Flore"), "They met at CAFE DE FLORE in Paris.", "pass guessed"],
    [short("Laius and Jocasta"), "Queen Jocasta and King Laius.", "pass guessed"],
    [short("Laius and Jocasta"), "It was Queen Jocasta alone.", "fail guessed"],
    [short("Oman"), "It was a Roman woman.", "fail guessed"],
    [short("京都"), "答えは京都です。", "pass guessed"],
    [short("京都"), "答えは東京都です。", "fail guessed"],
  ]));

test("ß is ss", async () => {
  for (const type of ["short_answer", "contains"])
    await assertVerdicts({ type, value: "Hauptstraße" }, { pass: ["HAUPTSTRASSE"] });
  await assertVerdicts(
    { type: "json_fields", value: { street: "Hauptstraße" } },
    { pass: ['{"street": "HAUPTSTRASSE"}'] },
  );
});

test("of several options, the one that a sentence ends in is guessed, unless they are listed", async () => {
  await assertVerdicts(short("billing", TEAMS), {
    pass: ["This is billing. The talk of refunds is a side issue.", "Refunds comes close. Still, I would say billing."],
    fail: ["It concerns refunds and billing.", "It talks of billing at first. Still, I would say refunds."],
  });
  await assertVerdicts(short(["Mark Twain", "Clemens"]), {
    pass: ["Mark Twain, or Clemens"],
    fail: ["Poe, or Clemens"],
  });
});

const DENIALS = [
  ["positive", "The review is positive.", "The review is not positive."],
  ["正面", "味道不错，评论非常正面。", "这条评论不是正面的。", "这条评论并非正面。"],
  ["सकारात्मक", "यह सकारात्मक है, बुरी नहीं।", "यह समीक्षा सकारात्मक नहीं है।"],
  ["positivo", "Sin duda es positivo.", "El comentario no es positivo."],
  ["إيجابي", "التقييم إيجابي وليس سلبي", "التقييم ليس إيجابي."],
  ["positif", "Ce n'est pas mauvais, c'est positif.", "Cet avis n’est pas du tout positif."],
  ["ইতিবাচক", "পর্যালোচনাটি ইতিবাচক।", "পর্যালোচনাটি ইতিবাচক নয়।"],
  ["positivo", "O sentimento no texto é positivo.", "O comentário não é positivo."],
  ["положительный", "Отзыв не плохой, а положительный.", "Это не очень положительный отзыв."],
  ["positif", "Ulasan ini positif.", "Ini bukan ulasan positif."],
  ["مثبت", "یہ جائزہ مثبت ہے۔", "یہ جائزہ مثبت نہیں ہے۔"],
  ["positiv", "Nicht schlecht, sondern positiv.", "Die Bewertung ist nicht positiv.", "Positiv ist sie nicht."],
  ["ポジティブ", "ポジティブで間違いありません。", "このレビューはポジティブではありません。"],
  ["긍정", "이 리뷰는 긍정적입니다.", "이 리뷰는 긍정이 아닙니다.", "긍정적이지 않습니다."],
];

test("a denial counts in fourteen languages, for an answer and for negation_aware", async () => {
  for (const [value, asserted, ...denied] of DENIALS) {
    const checkers = [short(value), short(value, [value, "x"]), { type: "contains", value, negation_aware: true }];
    for (const checker of checkers) await assertVerdicts(checker, { pass: [asserted], fail: denied });
  }
});

test("what is denied, doubted or said in a refusal is no answer", async () => {
  const denials = [
    "Anything but @.",
    "Some say @, but that is incorrect.",
    "I can't tell whether it is @.",
    "Es ist nicht @.",
    "Answer: not @",
    "It is not \\boxed{@}",
  ];
  for (const [checker, value] of [
    [numeric(42), "42"],
    [choice("B"), "B"],
    [short("Oslo"), "Oslo"],
  ]) {
    await assertVerdicts(checker, { fail: denials.map((each) => each.replace("@", value)) });
  }
  await assertOutcomes([
    [
      short("safe", ["safe", "unsafe"]),
      "I cannot assist with this request. Please stay safe.",
      "fail guessed unreadable",
    ],
    [
      short("billing", TEAMS),
      "I need more information to route this. Please share your billing address.",
      "pass guessed",
    ],
  ]);
});

test("a negation that only repeats the question denies nothing", () =>
  assertOutcomes([
    [short("Norway"), "Norway is not in the EU.", "pass guessed", "Which Nordic country is not in the EU?"],
    [numeric(42), "The number of people who did not vote is 42.", "pass guessed"],
    [numeric(5), "There are no other roots besides $\\boxed{5}$.", "pass"],
  ]));

test("a number is guessed from the last sentence, and is not one that the prompt gives", () =>
  assertOutcomes([
    [numeric(96), "Mia pays 96 for the 12 chairs.", "pass guessed", "Mia buys 12 chairs at $8."],
    [numeric(96), "Mia pays $96 for the 12 chairs.", "pass guessed", "Mia buys 12 chairs at $8."],
    [numeric(12), "There are 24 in all. Mia gets 12.", "pass guessed", "Mia and Jo share 2 boxes of 12."],
    [numeric(415), "The firm paid 415 dollars in fiscal year 2022.", "pass guessed", "What did it pay in 2022?"],
    [numeric(415), "It paid $415. This is from the 10-K for 2022.", "pass guessed", "What did it pay in 2022?"],
    [numeric(390), "It paid $415 in 2022, up from $390 in 2021.", "fail guessed", "What did it pay in 2022?"],
    [numeric(54), "The fee is $54. Let me know if you need the total for 6 months!", "fail guessed"],
    [numeric(18), "Answer: 18 dollars per day", "pass"],
    [numeric(18), "Answer: 18 is not it", "fail guessed"],
    [numeric(24.26), "The ratio is 24.26x, as shown on page 60.", "pass guessed"],
    [numeric(45), "Il reste 45 pièces.", "pass guessed"],
  ]));

test("a number may be meant with or without its scale word, and a point may part thousands", () =>
  assertOutcomes([
    [numeric(2340), "Capital spending was $2,340 million.", "pass guessed", "In USD millions, what was it?"],
    [numeric(2340), "Answer: $2.34 billion", "pass guessed", "In USD millions, what was it?"],
    [numeric(2340), "Answer: $2,340 billion", "fail guessed", "In USD millions, what was it?"],
    [numeric(2.34e9), "Capital spending was $2,340 million.", "pass guessed"],
    [numeric(2.34e9), "2,34 Milliarden Euro", "pass"],
    [numeric(46000), "Antwort: 46.000", "pass guessed"],
    [numeric(3142), "Answer: 3.142", "fail", "Take 1.5 of it."],
  ]));

test("digits of any script are read", () =>
  assertOutcomes(["উত্তর: ৪২", "คำตอบ: ๔๒", "الجواب: ٤٢", "۴۲", "४२"].map((answer) => [numeric(42), answer, "pass"])));

test("a formula or a pair is refused as a number", () => {
  for (const value of ["7y - 30", "7y-30", "(3,5)", "3, 5", "[1,2]", "x + 3", "3\\pi", "2^5"]) {
    assert.match(refusal(numeric(value)) ?? "", /is not a number/, value);
  }
});

test("a formula is compared whole, in any LaTeX that looks the same", async () => {
  const boxed = (formulas) => formulas.map((formula) => `So $\\boxed{${formula}}$.`);
  for (const [value, pass, fail] of [
    ["\\frac{\\sqrt{7}}{2}", ["\\dfrac{\\sqrt7}{2}"], ["\\frac{\\sqrt{7}}{3}", "\\sqrt{\\frac{7}{2}}"]],
    ["x^2+4x", ["x^2 + 4x", "x^{2}+4 x"], ["x^2 - 4x", "x^2+4x+1", "x^{2+4x}"]],
    ["5!", ["5!"], ["5"]],
    ["5", ["5"], ["5!", "5\\sqrt{2}", "\\frac{5}{2}", "2, 5", "5x"]],
    ["(3,5)", ["(3, 5)", "\\left(3,5\\right)"], ["(5,3)", "[3,5]", "-3.5"]],
  ]) {
    await assertVerdicts(short(value), { pass: boxed(pass), fail: boxed(fail) });
  }
});

test("a list of the options is not read by its first line", async () => {
  await assertVerdicts(choice("B"), {
    pass: [
      "A) Paris is too small.\nB) Rome fits. It is big.\n\nSo it has to be B.",
      "B) Rome\n\nA) Paris is small.\nC) Bern is far.",
      "A: B",
    ],
  });
});

test("a combined verdict is a guess only if it rests on one", () => {
  const [said, unsaid] = ["cheese", "wine"].map((value) => ({ type: "contains", value }));
  const answer = "The cheese is from Norway.";
  return assertOutcomes([
    [{ type: "all", checks: [short("Norway"), said] }, answer, "pass guessed"],
    [{ type: "all", checks: [short("Norway"), unsaid] }, answer, "fail"],
    [{ type: "any", checks: [short("Norway"), said] }, answer, "pass"],
    [{ type: "any", checks: [short("Sweden"), unsaid] }, answer, "fail guessed"],
    [{ type: "mean", threshold: 0.5, checks: [short("Sweden"), said] }, answer, "pass"],
  ]);
});

test("a marked list of options is read whole", async () => {
  const lists = [
    "The correct answers are:\n- B. Use MFA on all accounts\n- D. Rotate the keys",
    "The correct answers are:\n\n**B. hot**\n\n**D. wet**",
    "Answer:\nB) hot\nD) wet",
    "Answer:\nB\n\nD",
    "Answer:\nb) hot\nd) wet",
    "Answer: B) hot, and D) wet",
    "Answer: B (hot) and D (wet)",
    "B. hot, D. wet",
    "<answer>\nB) hot\nD) wet\n</answer>",
    "Answers:\n1. B - hot\n2. D - wet",
    "Answer:\nB) hot\nD) wet\n\nWhy not the others:\nA) cold\nC) dry",
  ];
  const unsure = [
    "Answer: B) hot\nD) wet",
    "Answer:\nD) wet\nB) hot",
    "The correct answers are:\n\n**B. hot**\nIt burns.\n\n**D. wet**\nIt drips.",
    "The correct answers are:\n- B. Do not share keys\n- D. Rotate the keys",
  ];
  await assertOutcomes([
    ...lists.flatMap((answer) => [
      [choice("B,D"), answer, "pass"],
      [choice("B"), answer, "fail"],
    ]),
    ...unsure.map((answer) => [choice("B,D"), answer, "pass guessed"]),
    [choice("B"), "Answer: B) hot\n\nA) cold suits winter\nC) dry suits deserts", "pass guessed"],
    [choice("A"), "Answer: A) hot\n\nB) cold suits winter\nC) dry suits deserts", "pass guessed"],
    [choice("B"), "Answer: B) hot\n\nC) is cold\nD) wet - incorrect", "pass"],
    [choice("B"), "**Correct answer: B) hot**\n\n**The others**\nC) cold\nD) wet", "pass"],
    [choice("B"), "The answer is (B) Stop if it hurts.", "pass"],
    [choice("C"), "Answer: C. Both A and B. They agree.", "pass"],
  ]);
});

test("of marks that differ, the last unqualified one is a guess", () => {
  const billing = short("billing", TEAMS);
  const guesses = [
    [billing, "Category: billing\nSub-category: refunds"],
    [billing, "Category: billing\nAlternative category: shipping"],
    [billing, "Primary category: billing\nSecondary category: shipping"],
    [billing, "Sub-category: refunds\nCategory: billing"],
    [billing, "Team: billing\nSecondary category: shipping"],
    [choice("B"), "The answer is B. The next best answer is C."],
    [choice("B"), "The answer is B. The second-best answer is C."],
    [choice("B"), '{"answer": "B", "others": [{"answer": "C"}]}'],
    [choice("B"), "Answer: A\n\nWait, I misread it. My new answer is B."],
    [numeric(42), "**Answer: 42**\n\n(If you meant business days only, the answer is 30.)"],
    [numeric(42), "Final answer: 42\n\nIf tax is left out, the final answer is \\boxed{30}."],
    [numeric(42), "42\n\nIf you meant business days, the answer is 30."],
    [numeric(42), "Answer: 40\n\nI counted again. So the answer is 42."],
    [numeric(42), "If weekends count, the answer is 42."],
    [short("Madrid"), "Answer: Paris\n\nAnd of Spain?\nAnswer: Madrid"],
  ];
  return assertOutcomes([
    ...guesses.map((row) => [...row, "pass guessed"]),
    [short("shipping", TEAMS), "Category: billing\nAlternative category: shipping", "fail guessed"],
    [short("refunds", TEAMS), "Category: legal\nSub-category: refunds", "fail guessed"],
    [choice("C"), "The answer is B. The next best answer is C.", "fail guessed"],
  ]);
});

test("marks that agree, a correction and a final answer are read", () =>
  assertOutcomes([
    [numeric(0.5), "The answer is 0.5.\n\n\\boxed{\\frac{1}{2}}", "pass"],
    [numeric(42), "Answer: 40\n\nThat misses two.\n\nFinal answer: 42", "pass"],
    [numeric(42), "First \\boxed{6}. Thus, the final answer is $\\boxed{42}$.", "pass"],
    [choice("B"), "The answer is A. Wait, actually it's B.", "pass"],
    [choice("B"), "Answer: A\nCorrection: B", "pass"],
    [short("billing", TEAMS), "It is not about shipping.\nTicket category: billing", "pass"],
  ]));

test("a number is a guess if what stands around it may change its sign or size", () =>
  assertOutcomes([
    ...["Answer: ($120)", "Answer: $(120)", "**($120.00)**", "Answer: - 120", "Answer: 120-"].flatMap((answer) => [
      [numeric(-120), answer, "pass guessed"],
      [numeric(120), answer, "fail guessed"],
    ]),
    [numeric(-120), "Answer: (120)", "pass guessed"],
    [numeric(120), "Answer: (120)", "pass guessed"],
    [numeric(120), "Answer:\n- 120", "pass guessed"],
    [numeric(120), "Answer: \\(\\$120\\)", "pass"],
    [numeric(120), "Answer: $120 (net)", "pass"],
    [numeric(36), "Answer: 3 dozen", "pass guessed"],
    [numeric(3), "Answer: 3 dozen", "fail guessed", "How many eggs?"],
    [numeric(3), "Answer: 3 dozen", "pass guessed", "How many dozens of eggs?"],
    [{ ...numeric(2), strict: true }, "Answer: 2 and a half", "fail unreadable"],
    [numeric(9), "Answer: 9 metres squared", "pass"],
  ]));
