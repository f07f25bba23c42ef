import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { around, assertReads, assertVerdicts, check, marked, refusal } from "../../support/checking.ts";

const choice = (value) => ({ type: "choice", value });
const assertLetters = (rows) => assertReads(choice("Z"), rows);
const assertAllRead = (letters, answers) => assertLetters(answers.map((answer) => [answer, letters]));

test("choice compares the letter given, in either case", async () => {
  for (const value of ["D", "d", "(D)"]) {
    await assertVerdicts(
      { type: "choice", value },
      { pass: ["**Answer:** (D)", "d"], fail: ["D looks right at first. Answer: B", "Difficult to say.", ""] },
    );
  }
});

test("the letter is the one finally given, not the last one mentioned", async () => {
  await assertLetters([
    ["**Answer:** (D)", "D"],
    ["Answer: A\n\nWait, that ignores tax. Final answer: C", "C"],
    ["The correct answer is:\n\n**B) Vitamin C**", "B"],
    ["B. Vitamin C", "B"],
    ["The answer is A because B is too slow.", "A"],
    ["A) too slow\nB) fits\nC) too dear\n\nSo B is correct, unlike C.", "B"],
    ["The answer is not A. It is C.", "C"],
    ["I'd say C, not D.", "C"],
    ['{"answer": "B", "why": "D is slower"}', "B"],
    ["<answer>C</answer>", "C"],
    ["answer: b", "B"],
  ]);
});

test("a letter given first is not displaced by the explanation after it", async () => {
  await assertLetters([
    ["B\n\nExplanation: option A ignores tax, and C counts it twice.", "B"],
    ["**C**\n\nOption D would lock the table.", "C"],
    ["**Answer: B**\n\nIf you choose D, the table is locked.", "B"],
    ["**B. Add an index**\n\nWhy not the others:\nA. Too slow\nC. Too dear", "B"],
  ]);
});

test("a stated A is a choice even when a word follows it", async () => {
  await assertLetters([
    ["The answer is A and not B.", "A"],
    ["The correct answer is A given that C ignores tax.", "A"],
    ["The answer is **A** based on the table.", "A"],
  ]);
});

test("English words and abbreviations are not letters", async () => {
  const texts = [
    "I am not sure.",
    "A good question.",
    "The answer is a mystery.",
    "In the U.S. it varies.",
    "I'd pass.",
  ];
  await assertAllRead(undefined, texts);
});

test("any letter is read back, however it is decorated", async () => {
  const decoration = around("@", "(@)", "[@]", "@)", "**@**", "*(@)*", "`@`", "$@$", "$\\boxed{\\text{@}}$", '"@"');
  const statement = around(
    "Answer: @",
    "**Final answer:** @",
    "The answer is @.",
    "### Answer\n@",
    "I choose option @",
  );
  const before = fc.constantFrom("", "A quick look rules out B and E.\n\n", "A) 1\nB) 2\nC) 3\n\n");
  const after = fc.constantFrom("", "\n", "\n\nI hope that helps!", "\n\nOption E is a common mistake.");
  const parts = [fc.constantFrom(..."ABCDEFGHIJ"), decoration, statement, before, after];
  const property = fc.asyncProperty(...parts, async (letter, decorate, state, opening, closing) => {
    const text = opening + state(decorate(letter)) + closing;
    await assertLetters([[text, letter]]);
  });
  await fc.assert(property, { seed: 11, numRuns: 300 });
});

test("a marked letter is not displaced by talk of the others", async () => {
  await assertAllRead("B", [
    "The answer is B.\n\nAnswer A is too small. Answer C is too big.",
    "The answer is B, and D is wrong.",
    "Answer: B, I think.",
    "The answer is B (A and C are distractors).",
    "The answer is B, A and C are wrong.",
    "Answer: (B) I and II",
    "The answer is B. Some say the answer is C, but that is wrong.",
    "A) London - incorrect\nB) Paris - correct\nC) Rome - incorrect",
    "Choice: B\nReason: A is slow",
    "Answer: B\nA) is too small\nC) is too big",
    "Answer: B\nC) would lock the table",
    "The answer is (B), not (A) or (C).",
    "The answer is (B) Both A and C.",
    "The answer is Paris (B).",
    "The answer is B. If the table were small, the answer would be C.",
    "Let me check whether the answer is A. It is not. That leaves B.",
    "The answer is A. Wait, actually it's B.",
    "The correct one is (B) 100 °C.",
    "It has to be **B**, since C ignores tax and D counts it twice.",
    "**A)** too slow\n**B)** fits\n**C)** too dear\n\nSo it has to be B.",
    "(B) Paris is correct; A and C lie elsewhere.",
    "A and C are wrong, so B.",
    "I'd go with B. Option C comes close.",
    "答案是B",
    "答案：Ｂ。A不对。",
    "正确答案为B选项，C错误",
    "答えはBです",
    "La respuesta correcta es B, no C.",
    "Correct answer - B",
    "_B_",
    "'B'",
    "(b)",
    "Answer: b) Paris",
  ]);
});

test("a unit, a variable or a name is not an option", async () => {
  await assertAllRead("B", ["Water boils at (B) 100 °C.", "Surely option B, 373 K.", "Surely B, which is vitamin C."]);
  await assertAllRead(undefined, ["It boils at 100 °C.", "N/A", "Use C++.", "It is not A.", "Then C = 5."]);
});

test("several letters are right only if all of them are expected", async () => {
  const both = [
    "Answer: B and D",
    "The answer is (B) and (D).",
    "Answer: D, B",
    "Answer: BD",
    "B,D",
    "b and d",
    "The correct answers are **B** and **D**.",
    "The answer is (B) Paris and (D) Rome.",
    "The correct options are:\n- B) Paris\n- D) Rome",
    "B\nD",
    "Both B and D are correct.",
    "B is correct. D is also correct.",
    String.raw`\boxed{B, D}`,
    "答案是B和D",
  ];
  for (const value of ["B,D", "d, b", "(B) and (D)", ["B", "D"]]) {
    await assertVerdicts(choice(value), { pass: both, fail: ["B", "Answer: B, C and D", "Answer: B or D"] });
  }
  for (const value of ["B", "D"]) await assertVerdicts(choice(value), { fail: both });
});

test("letters that are offered as alternatives are no answer", async () => {
  await assertAllRead("B or D", [
    "Answer: B or D",
    "The answer is either (B) or (D).",
    "Answer: B/D",
    "The answer is B (or possibly D).",
    "The answer is B, but it could also be D.",
    String.raw`$\boxed{B}$ or $\boxed{D}$`,
    "**B** or **D**",
    "Hard to say: B seems fine, as does D.",
  ]);
  for (const value of ["A", "C"])
    await assertVerdicts(choice(value), { fail: ["A) 1\nB) 2\nC) 3", "A. 1\n\nB. 2\n\nC. 3"] });
});

test("a value that is not made of letters is refused", () => {
  for (const value of ["AB", "Paris", "", 2, []]) assert.match(refusal(choice(value)), /^value/, String(value));
});

test("a verdict says what was read and from where, and a failure marks it", async () => {
  assert.equal((await check(choice("A"), "Answer: (C)")).check_detail, 'expected A, read C after "Answer:"');
  assert.deepEqual((await check(choice("A"), "C… Answer: (C)")).marks, [[11, 14]]);
  assert.deepEqual(await marked(choice("B"), "Answer: B and D"), ["B and D"]);
});

test("a sentence that speaks of the answer does not replace it", async () => {
  await assertVerdicts(
    { type: "choice", value: "B" },
    {
      pass: [
        "\\boxed{B}\n\nTo verify the answer: A gives 12, which is too small.",
        "**B**\n\nLet me explain the answer: C would need more heat.",
        "Answer: A\n\nNo, here is the right answer: B",
        "Here is my answer: B) Paris, which is larger than C.",
      ],
    },
  );
});
