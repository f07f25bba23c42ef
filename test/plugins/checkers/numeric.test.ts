import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { checkAsked } from "../../support/asking.ts";
import { around, assertReads, assertVerdicts, check, loadChecker, marked, refusal } from "../../support/checking.ts";

const numeric = (value, tolerance = undefined) => ({ type: "numeric", value, tolerance });

test("numeric compares numbers, not their text", async () => {
  await assertVerdicts(numeric(8), { pass: ["8.00", "08"], fail: ["Total 48", "8.5", "-8", "eight", ""] });
  await assertVerdicts(numeric(-3), { pass: ["It is -3.0"], fail: ["3"] });
  await assertVerdicts(numeric(0), { pass: ["0", "-0.0"], fail: ["none"] });
});

test("a later number replaces an earlier one", async () => {
  await assertVerdicts(numeric(54), { pass: ["3 × $18 = **$54.00**."], fail: ["54, or rather 55"] });
});

test("tolerance is absolute and includes its ends", async () => {
  await assertVerdicts(numeric(1.1, 0.1), { pass: ["1.0", "1.2"], fail: ["0.999", "1.2001"] });
  await assertVerdicts(numeric(1e6, 0.01), { pass: ["1,000,000.01"], fail: ["1,000,000.02"] });
  await assertVerdicts(numeric(0.3), { pass: ["0.30"], fail: ["0.3000001"] });
});

test("an expected number may be typed as people type it", async () => {
  for (const value of ["1250.5", "$1,250.50", "1.250,5", " 1 250,50 € "]) {
    await assertVerdicts(numeric(value), { pass: ["1250.5"], fail: ["1250"] });
  }
});

/** Rows are [answer, number], with no number for an answer that gives none. */
const assertNumbers = (rows) =>
  assertReads(
    numeric(0),
    rows.map(([answer, number]) => [answer, number?.toString()]),
  );
const assertNoNumber = (answers) => assertNumbers(answers.map((answer) => [answer]));
const assertAllRead = (number, answers) => assertNumbers(answers.map((answer) => [answer, number]));

test("a number is read with its sign, separators, currency and percent", async () => {
  await assertNumbers([
    ["The balance is -$1,250.50.", -1250.5],
    ["The balance is $-40", -40],
    ["It fell to **−3.5%**", -3.5],
    ["x=-7", -7],
    ["about $.75", 0.75],
    ["12\u202f500 €", 12500],
    ["3,5 kg", 3.5],
    ["6.02e23 atoms", 6.02e23],
    ["#### 72", 72],
    ["42 m²", 42],
    ["No idea.", undefined],
  ]);
});

test("a number is read from LaTeX", async () => {
  await assertNumbers([
    [String.raw`\[ \boxed{-12} \]`, -12],
    [String.raw`$\boxed{\$70{,}000}$`, 70000],
    [String.raw`\(1\,234.5\)`, 1234.5],
    [String.raw`$\boxed{9,\!500}$`, 9500],
    [String.raw`\boxed{25\%}`, 25],
    [String.raw`\boxed{-\$5}`, -5],
  ]);
});

test("hyphens, bullets, commas and dots are not signs or separators", async () => {
  await assertNumbers([
    ["Total:\n- 15", 15],
    ["COVID-19", 19],
    ["The total—45", 45],
    ["3, 400 in all", 400],
    ["It makes...18", 18],
  ]);
});

test("the power on a unit or a degree is not the last number", async () => {
  await assertNumbers([
    [String.raw`The area is $\boxed{42 \text{ cm}^2}$.`, 42],
    ["It falls at 9.8 m/s^2.", 9.8],
    [String.raw`\(125\,\mathrm{m}^{3}\)`, 125],
    [String.raw`$60^\circ$`, 60],
  ]);
});

test("a number is never read as its own last digits", async () => {
  await assertNumbers([
    ["Das macht 1.234,56 €.", 1234.56],
    ["0,125", 0.125],
    ["₹1,23,456", 123456],
    ["CHF 1'250", 1250],
    [String.raw`$1.5 \times 10^{3}$`, 1500],
  ]);
});

test("any amount is read back, however it is written and whatever came before", async () => {
  const format = fc.record({ useGrouping: fc.boolean(), minimumFractionDigits: fc.constantFrom(0, 2) });
  const prose = around("@", "So 3 - 1 = 2, and we get @.", "1. Add 4,000\n2. **@**", "\\boxed{@}", "(@)", "`@` in all");
  const parts = [fc.integer({ min: 1, max: 1e12 }), fc.constantFrom("", "-", "−"), around("@", "$@", "€@", "@%")];
  const property = fc.asyncProperty(...parts, format, prose, async (cents, sign, unit, options, say) => {
    const text = say(sign + unit((cents / 100).toLocaleString("en-US", options)));
    fc.pre(!/^\(\p{Sc}/u.test(text)); // An accountant's minus.
    await assertNumbers([[text, (sign ? -cents : cents) / 100]]);
  });
  await fc.assert(property, { seed: 11, numRuns: 300 });
});

test("a number that is marked as the answer comes before the last number", async () => {
  await assertAllRead(54, [
    "The fee is **$54** (3 months × $18).",
    "The fee is **$54** for 3 months.",
    "The fee is **$54**. In total that covers 3 months.",
    "The total is **$54**:\n- 18 for January\n- 36 for the rest",
    "54\n\nExplanation: 3 months at 18 dollars each.",
    "The answer is 54.\n\nActually, it is worth noting that 3 months is typical.",
    "**54**\n\nThat is 3 months at $18.",
    "For **3 months** the fee is **$54**.",
    "She pays **$54** for **3 months**.",
    "**Total: $54**\n\n- Base: 3 × 15 = 45\n- Setup: 9",
    "The fee is **$54**. Check: 54 / 3 = 18.",
    String.raw`$\boxed{54}$ people own all 4 things.`,
    String.raw`\boxed{3 \times 18 = 54}`,
    String.raw`\boxed{x = 54} when y is 2`,
    String.raw`\boxed{\textbf{54}\text{ km}} in 2 hours`,
    "<answer>54</answer> Confidence: 90%",
    "#### 54\nQuestion 2",
    '{"answer": 54, "confidence": 0.9}',
    "Answer: 54\n\nExplanation: 3 months at $18.",
    "**Final Answer:** $54 for 3 months",
    "### Final answer\n\n54 dollars over 3 months",
    "The answer is 54, because each of the 3 months costs 18.",
    "The answer is approximately 54 (rounded to 2 significant figures).",
    "Answer: 54 = 3 × 18",
    "Answer: 3 × 18 = 54",
    "Answer: 3 months at $18 is $54.",
    "Answer: She pays $54 for 3 months.",
    "Answer: After 3 months she has paid $54.",
    "**Answer:** The fee is $54.\n\n**Explanation:** each month costs $18.",
    "The answer is 54. If tax were added, the answer would be 60.",
    "The answer is 54. A common wrong answer is 45.",
    "答案是54，因为每月18元。",
    "Die Antwort ist 54, bei 3 Monaten.",
  ]);
});

test("a mark on a step of the working is not the answer", async () => {
  await assertAllRead(54, [
    "**Step 1:** find the price, 18.\n**Step 2: multiply by 3**\nShe pays 54.",
    "**Cost for 3 months**\nShe pays 54.",
    "**1. Price**\n18\n**2. Fee**\n54",
    "#### 1. Price\n18\n#### 2. Fee\n54",
    "Each month costs **$18**.\n\n3 × 18 = 54",
    "Each month costs **$18**. So she pays $54.",
    "1. Monthly fee: **$18**\n2. Months: **3**\n\nShe owes $54.",
    "With **3 months** at $18 each, the fee comes to $54.",
    "Sorry for the delay, it is 3 months at 18, which makes 54.",
    "Answer: She has 3 boxes.\nEach holds 18.\nShe has 54.",
    "**Answer:**\n\n1. A month costs 18.\n2. She pays 54.",
    "Answer: 3 × 15 = 45. Adding 9 gives 54.",
    "Let me check whether the answer is 45. No: it comes to 54.",
    "Answer: 45\n\nWait, that leaves out the setup. Final answer: 54",
    "The answer is 45. Wait, actually it's 54.",
    String.raw`First \boxed{45}, but that is wrong. So \boxed{54}.`,
  ]);
});

test("a number that is said in passing is not the last number", async () => {
  await assertAllRead(54, [
    "The fee is $54 (3 months × $18).",
    "It is 54, not 55.",
    "There were 54 cases of COVID-19.",
    "It is 54 [1].",
    "It is 54.00 to 2 decimal places.",
    "The fee is 54, due on 2026-03-04 at 14:30.",
    "54 litres of H2O",
  ]);
  await assertNumbers([
    ["120 kg CO2", 120],
    ["120 kg CO₂e", 120],
    ["USD120", 120],
    ["It fell on **November 9, 1989**.", 1989],
    ["7.5 L/100 km", 7.5],
    [String.raw`4.1\frac{\text{m}}{\text{s}^2}`, 4.1],
    ["5 m s^-1", 5],
    ["3x18=54", 54],
  ]);
  await assertNoNumber(["The answer is not 54.", "CO2"]);
});

test("a number is read whole, in any notation", async () => {
  await assertNumbers([
    [String.raw`\boxed{\frac{1}{2}}`, 0.5],
    [String.raw`$-\dfrac{3}{4}$`, -0.75],
    [String.raw`\frac12`, 0.5],
    [String.raw`\boxed{2\frac{1}{2}}`, 2.5],
    ["3/4 of it", 0.75],
    ["5 1/3", 16 / 3],
    ["-5 1/2", -5.5],
    ["2½ cups", 2.5],
    ["1 250 000", 1250000],
    ["1.250.000", 1250000],
    ["1 250,5", 1250.5],
    ["答案是-5", -5],
    ["温度为−５度", -5],
    ["It is minus 5.", -5],
    ["3.2 × 10⁻⁵", 3.2e-5],
    ["3.2 x 10^-5 m", 3.2e-5],
    [String.raw`3.2 \cdot 10^{-5}`, 3.2e-5],
    ["3.2E-05", 3.2e-5],
    ["1e10", 1e10],
    ["1e-105", 1e-105],
    ["10^6", 1e6],
    ["10¹⁰", 1e10],
    ["$1.25 million", 1250000],
    ["$1.2M", 1200000],
    ["54k", 54000],
    ["54 km", 54],
    ["54m", 54],
    ["3万", 30000],
    ["$18/month", 18],
    ["It is 54!", 54],
    ["It is 54 - a fair price.", 54],
  ]);
});

test("an expression is not read by a part of it", async () => {
  await assertNoNumber([
    String.raw`\boxed{6\sqrt{5}}`,
    String.raw`\boxed{\frac{\sqrt{3}}{2}}`,
    String.raw`\boxed{\frac{\pi}{4}}`,
    String.raw`\boxed{\frac{3}{x}}`,
    String.raw`\boxed{2\pi}`,
    String.raw`\boxed{2^{10}}`,
    String.raw`\boxed{2x}`,
    String.raw`\boxed{x + 1}`,
    String.raw`\boxed{x^2}`,
    String.raw`\boxed{5!}`,
    String.raw`\boxed{3 + 4i}`,
    String.raw`\boxed{\log_2 8}`,
    String.raw`\boxed{0.\overline{3}}`,
    String.raw`We had 5. \boxed{\text{none}}`,
    "6√5",
    "x > 5",
    "±5",
    "sqrt(5)",
    "π/4",
    "2^5",
    "5²",
    "3 + 4",
    "3 - 4",
    "3 × $18",
    "2 × (3 + 4)",
    "The answer is 3:45.",
    "3/4/2026",
    "1.2.3",
    "3万5千",
    "1/0",
  ]);
});

test("several answers are no answer", async () => {
  await assertNoNumber([
    "54 or 55",
    "It is either $54 or $55.",
    "Answer: 54 or 55",
    "Answer: 54, 55 or 56",
    "The answer is 54, but it could also be 55.",
    "The answer is 54, or maybe 55.",
    "The answer is 54 (or possibly 55).",
    "54 km or 55 km",
    "**54** or **55**",
    String.raw`$\boxed{54}$ or $\boxed{55}$`,
    String.raw`\boxed{2, 3}`,
    String.raw`\boxed{(2, 3)}`,
    "x = 2 or x = 3",
    "It is between 50 and 54 dollars.",
    "Answer: 50 to 54",
    "10-12",
    "10–12 days",
    "Answer: 10–12 days",
    "1,2,3",
    "It could be 52, 53, 54.",
  ]);
  await assertNumbers([
    ["Answer: 90 minutes or 1.5 hours", 90],
    ["Answer: $54, or $18 a month", 54],
    ["It rose from 50 to 54.", 54],
    ["It is $50 times 0.40, or $20.", 20],
    ["3 apples and 54 pears", 54],
    ["In 2023, 54 people came.", 54],
    ["Answer: 54 ± 2", 54],
  ]);
});

test("a fraction and its rounded decimal are one answer", async () => {
  const answers = [String.raw`\boxed{\frac{1}{3} \approx 0.33}`, "Answer: 1/3 or about 0.33", "It is 1/3 (0.33)."];
  for (const value of ["1/3", 0.33]) await assertVerdicts(numeric(value), { pass: answers });
  await assertVerdicts(numeric(0.5), { pass: ["0.5 or 50%"], fail: ["1/2 or 0.7"] });
});

test("the value may be a fraction, which a decimal meets within the tolerance", async () => {
  await assertVerdicts(numeric("1/3"), { pass: ["2/6", String.raw`\frac{1}{3}`], fail: ["0.333", "3"] });
  await assertVerdicts(numeric("1/3", 0.001), { pass: ["0.333"], fail: ["0.33"] });
  await assertVerdicts(numeric(String.raw`\frac{1}{2}`), { pass: ["0.5"], fail: ["2"] });
});

test("the value may be a text that ends in its number", async () => {
  await assertVerdicts(numeric("She has 2 + 2 = <<2+2=4>>4 eggs.\n#### 4"), { pass: ["4"], fail: ["2"] });
  await assertVerdicts(numeric("It costs 3 * 400.\n#### 1,200"), { pass: ["1200"] });
  for (const value of ["about five", "5 or 6", "1-2", "1.2.3", "Q4", "4 is wrong", "1/0", true]) {
    assert.match(refusal(numeric(value)), /is not a number/, String(value));
  }
  assert.match(refusal(numeric(5, -1)), /^tolerance/);
});

test("a long whole number is compared in every digit", async () => {
  await assertVerdicts(numeric("9007199254740993"), {
    pass: ["9007199254740993", "9,007,199,254,740,993.0", "9.007199254740993e15"],
    fail: ["9007199254740992", "9007199254740993.5", "-9007199254740993"],
  });
  await assertVerdicts(numeric("9007199254740993", 1), { pass: ["9007199254740992"], fail: ["9007199254740995"] });
  await assertVerdicts(numeric(6.02e23), { pass: ["602000000000000000000000"] });
});

test("settings, which are part of a task's version, keep their form", () => {
  const settings = loadChecker({ value: "$1,250.50", type: "numeric" });
  assert.equal(JSON.stringify(settings), '{"type":"numeric","value":1250.5,"tolerance":0}');
});

test("a verdict says what was read and from where, and a failure marks it", async () => {
  assert.match((await check(numeric(8), "Total 48")).check_detail, /expected 8, guessed 48/);
  assert.match((await check(numeric(8), "**8** of 9")).check_detail, /guessed 8/);
  assert.match((await check(numeric(8), "Answer: 8 or 9")).check_detail, /no single number after "Answer:"/);
  assert.deepEqual(await marked(numeric(8), "Hmm… it is **−1\u202f250** in 2 days"), ["−1\u202f250"]);
  assert.equal(await marked(numeric(8), "8"), undefined);
});

test("a bound is not the number", async () => {
  const answers = {
    pass: ["The answer is 54, which is less than 60."],
    fail: ["Answer: less than 54", "The answer is more than $54."],
  };
  await assertVerdicts({ type: "numeric", value: 54 }, answers);
});

test("a check or an explanation of the answer does not replace it", async () => {
  await assertAllRead(120, [
    "\\boxed{120}\n\nWe can verify the answer: 120 / 4 = 30",
    "**Final answer: 120**\n\nDouble-checking the answer: 120 ÷ 4 = 30 ✓",
    "Answer: 120\n\nLet's confirm that the answer is right: 120 / 4 = 30",
    "There are **120** mugs.\n\nHow I got the answer: 4 boxes of 30 mugs.",
    "Each box holds 30.\n\nCheck the answer: 4 boxes give 100 + 20 = 120",
    "\\boxed{100}\n\nThat misses a box. Here is the right answer: 120",
  ]);
});

test("a sentence that opens with a number need not give that one", async () => {
  await assertAllRead(120, [
    "**Answer:** 4 boxes of 30 hold **120 mugs**.",
    "Here's the step-by-step answer:\n\n4 boxes hold 30 mugs each.\n\nSo there are **120 mugs**.",
    "Let's work out the answer:\n\n4 boxes hold 30 each, so there are 120.",
    "Answer: 4 boxes hold 30 mugs each. So there are 120.",
    "**Answer: 120 mugs**, or **10 dozen**",
  ]);
});

test("a rating is read, and not its scale", async () => {
  await assertAllRead(4, [
    "Rating: 4 out of 5",
    "I'd rate this 4 out of 5 stars.",
    "It gets 4 stars out of a possible 5.",
    "4 of the 20 students passed.",
    "It is a 4 on a 5-point scale.",
    "Total: 4\nConfidence: 95%",
  ]);
  await assertVerdicts(numeric(4), { fail: ["4/5", "Rating: 3/4"] });
  assert.equal((await checkAsked(numeric(4), "**Rating: 4/5**", "Rate it from 1 to 5.")).passed, true);
});
