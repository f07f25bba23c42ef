import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import fc from "fast-check";
import { Pattern, withTimeLimit } from "../../eval.ts";
import { findFromStarts } from "../../plugins/checkers/regex.ts";
import { assertSurvivesLoops, assertVerdicts, check, marked, refusal } from "../support/checking.ts";

const ORACLE = `
import json, re, sys
def search(pattern, texts):
    try:
        compiled = re.compile(pattern, re.DOTALL)
    except re.error:
        return None
    return [(found := compiled.search(text)) and found.start() for text in texts]
json.dump([search(*case) for case in json.load(sys.stdin)], sys.stdout)`;

/** For each [pattern, texts], where Python finds it in each text, or null; null if Python refuses the pattern. */
function askPython(cases) {
  const flags = ["-I", "-X", "utf8", "-W", "ignore", "-c", ORACLE];
  return JSON.parse(execFileSync(process.env.QUILLBENCH_PYTHON || "python3", flags, { input: JSON.stringify(cases) }));
}

const loads = (pattern) => refusal({ type: "regex", pattern }) === undefined;
/** In characters, as Python counts. */
function finds(pattern, text) {
  const span = Pattern.of(pattern).search(text, findFromStarts);
  assert.deepEqual(Pattern.of(pattern).search(text), span, `the two searches differ on /${pattern}/`);
  return span ? [...text.slice(0, span[0])].length : null;
}

/** Compares with Python on the patterns that it accepts. */
function compare(cases) {
  const tally = { valid: 0, refused: [], found: 0, searches: 0, wrong: [] };
  for (const [index, answers] of askPython(cases).entries()) {
    if (!answers) continue;
    const [pattern, texts] = cases[index];
    tally.valid++;
    if (!loads(pattern)) {
      tally.refused.push(pattern);
      continue;
    }
    for (const [at, text] of texts.entries()) {
      tally.searches++;
      tally.found += Number(answers[at] !== null);
      if (finds(pattern, text) !== answers[at]) tally.wrong.push({ pattern, text, python: answers[at] });
    }
  }
  tally.wrong.sort((a, b) => a.pattern.length - b.pattern.length);
  return tally;
}

const words = (text) => fc.constantFrom(...text.split(" "));
const joined = (part, maxLength, glue = "") => fc.array(part, { minLength: 1, maxLength }).map((all) => all.join(glue));
const sequence = (...parts) => fc.tuple(...parts).map((all) => all.join(""));

const literal = words(String.raw`a a b b A k s i é É σ İ 1 ٣ _ - , ] } { 🙂 \. \- \  \n \r \t \x61 \u00e9 \141 \0 \'`);
const shorthand = words(String.raw`\w \W \d \D \s \S`);
const member = fc.oneof(literal, shorthand, words(String.raw`a-c A-Z h-k 0-9 à-ÿ \x00-\x20 ^ [ \] \b . $ |`));
const set = sequence(words("[ [ [^"), joined(member, 3), fc.constant("]"));
const anchor = words(String.raw`^ $ \A \Z \b \B`);
const repeat = words("    * + ? *? +? ?? {2} {1,2} {,2} {2,} {0} {1,2}?");
const single = fc.oneof(literal, literal, shorthand, set, fc.constant("."));

function alternatives(depth) {
  const pieces = [sequence(single, repeat), sequence(single, repeat), anchor];
  if (depth > 0) {
    const inner = alternatives(depth - 1);
    pieces.push(
      sequence(words("( (?: (?P<n>"), inner, fc.constant(")"), repeat),
      fc.oneof(
        sequence(words("(?= (?!"), inner, fc.constant(")")),
        sequence(words("(?<= (?<!"), single, fc.constant(")")),
        sequence(fc.constant("(?P<n>"), inner, fc.constant(")"), words(String.raw`\1 (?P=n) .\1 ?\1`)),
      ),
    );
  }
  return joined(joined(fc.oneof(...pieces), 3), 2, "|");
}

const pattern = sequence(words("   (?i) (?i) (?m) (?s) (?im)"), alternatives(2));
// Never empty, since Python 3.14 changed what \B does there.
const text = joined(fc.constantFrom(..."aaabbABkKKsſiIİıéÉσςΣ1٣²_-,.]{ \n\n\r\t\u00a0\u2028\ufeff\x1c\u0301🙂"), 6);

test("generated patterns match what Python's re.search with DOTALL matches", (t) => {
  const cases = fc.sample(fc.tuple(pattern, fc.array(text, { minLength: 8, maxLength: 8 })), { seed: 7, numRuns: 600 });
  const { valid, refused, found, searches, wrong } = compare(cases);
  t.diagnostic(`${refused.length} of ${valid} valid patterns refused; ${found} of ${searches} searches matched`);
  assert.deepEqual(wrong.slice(0, 5), []);
  assert.ok(valid > cases.length / 2, "most generated patterns are valid Python");
  assert.ok(refused.length < valid / 5, `${refused.length} of ${valid} refused`);
  assert.ok(found > searches / 5 && found < searches * 0.8, "matches and misses are both common");
});

test("the places where the dialects differ follow Python", () => {
  const cases = [
    ["a.b", ["a\nb", "a🙂b", "ab"]],
    ["done$", ["done\n", "done\n\n", "done\r\n"]],
    [String.raw`\Adone\Z`, ["done", "done\n", "\ndone"]],
    ["(?m)^b$", ["a\nb\nc", "a\rb\rc", "a\u2028b", "b\r\n"]],
    [String.raw`(?P<word>\w+) (?P=word)\b`, ["été été", "été étés"]],
    [String.raw`(['"]).*\1`, ["'a'", "'a\""]],
    [String.raw`\bcaf\b`, ["café", "caf!"]],
    [String.raw`^\d+$`, ["٣٤", "²", "Ⅷ"]],
    [String.raw`^\s$`, ["\x1c", "\x85", "\ufeff", "\u200b"]],
    [String.raw`^[^\W\d_]+$`, ["été", "a1", "a_"]],
    ["(?i)istanbul", ["İSTANBUL", "ıstanbul", "stanbul"]],
    ["^[]a]+[^]]$", ["]ab", "]a]"]],
    ["^a{,2}b{}c{x}$", ["aab{}c{x}", "aaab{}c{x}"]],
    [String.raw`\#\ \"\:\-\_\é`, ['# ":-_é', "#"]],
    [String.raw`^[\w-]+[+-]$`, ["a-b+", "a b+"]],
    [String.raw`a(?#note)b\U0001F642`, ["ab🙂", "ab"]],
    [String.raw`\A\Z`, ["", "\n"]],
  ];
  const { valid, refused, wrong } = compare(cases);
  assert.deepEqual({ valid, refused, wrong }, { valid: cases.length, refused: [], wrong: [] });
});

test("what Python refuses is refused too, JavaScript's own syntax included", () => {
  const patterns = String.raw`( a) [a [] *a a** a{2,1} [z-a] [\w-a] \q \p{L} \cA \u{61} \x6 (?<n>a) \1 (?P=n)`.split(
    " ",
  );
  assert.deepEqual(askPython(patterns.map((each) => [each, []])).filter(Boolean), []);
  assert.deepEqual(patterns.filter(loads), []);
});

test("syntax that is hard to translate is refused or right, never misread", () => {
  const patterns = String.raw`(?x)a#b (?a)\w (?i:a)b (?-s:.) (?>a*)a a*+a (a)?(?(1)b|c) (a)?b\1 (?:(a)|b)+\1 \N{DASH}`;
  const cases = patterns.split(" ").map((each) => [each, ["a", "aa", "Ab", "AB", "b", "aba", "c", "é", "\n"]]);
  const { valid, wrong } = compare(cases);
  assert.ok(valid >= 7);
  assert.deepEqual(wrong, []);
});

test("regex searches across lines, and negate inverts it", async () => {
  const [found, missing] = [["Plan:\n1. **Back up**\n2. Migrate"], ["1. Migrate\n2. Back up", "back up, migrate"]];
  await assertVerdicts({ type: "regex", pattern: "Back up.*Migrate" }, { pass: found, fail: missing });
  await assertVerdicts({ type: "regex", pattern: "Back up.*Migrate", negate: true }, { pass: missing, fail: found });
});

test("patterns that open with .* or with lookaheads match where Python matches", () => {
  const any = words(String.raw`.* .* .*? .+ .{2,} [\s\S]* [^\n]* \w+ \W* (.*) (?:.*a|.+b) (.*a)? (?:.*a|b)`);
  const tail = words(String.raw`a b c ab  $ \b a.*b a$ (?!a) 🙂 a|b a|.*c`);
  const look = sequence(words("(?= (?!"), any, tail, fc.constant(")"));
  const opening = fc.array(fc.oneof(look, look, words(String.raw`^ \b (?=a) (?<!b)`)), { maxLength: 3 });
  const branch = sequence(
    opening.map((all) => all.join("")),
    fc.oneof(any, fc.constant("")),
    tail,
  );
  const patterns = sequence(words("(?s) (?i) (?m)"), joined(branch, 2, "|"));
  const texts = fc.array(joined(fc.constantFrom(..."aabbcA \n🙂"), 7), { minLength: 8, maxLength: 8 });
  const { refused, found, searches, wrong } = compare(fc.sample(fc.tuple(patterns, texts), { seed: 7, numRuns: 1500 }));
  assert.deepEqual([refused, wrong.slice(0, 5)], [[], []]);
  assert.ok(found > searches / 5 && found < searches * 0.9, "matches and misses are both common");
});

test("a pattern is not tried again at each place of a long answer", async () => {
  const patterns = [
    "(?i)(?=.*refund)(?=.*sorry)",
    "(?=.*word)(?=.*sorry).*",
    "(?=.*sorry)(?!.*end)",
    "(?!.*end)(?=.*word)",
    "(?!.*end)word",
    "(?!.*refund)sorry",
    String.raw`(?m)^(?=.*\bsorry\b)`,
    "(?=.*sorry|.*refund)w",
    ".*sorry.*",
    "(.+?)sorry|.*refund",
    String.raw`[\s\S]*sorry`,
    "[^.]*sorry",
  ];
  for (const pattern of patterns) await assertSurvivesLoops({ type: "regex", pattern }, ["a word\n"], "end", "fail");
  await assertSurvivesLoops({ type: "regex", pattern: "(?!.*word)(?=.*sorry)" }, ["a word\n"], "sorry", "pass");
});

test("a plain quote, dash or space in a pattern matches its typographic forms", async () => {
  const pattern = String.raw`can't say "\d+-\d+ km"`;
  const answers = ["I can’t say “10–12\u202fkm”", 'can\'t say "10-12 km"'];
  await assertVerdicts({ type: "regex", pattern }, { pass: answers });
  await assertVerdicts({ type: "regex", pattern, negate: true }, { fail: answers });
});

test("a pattern that names a curly quote or a dash finds that very one", async () => {
  for (const pattern of ["—", String.raw`\u2014`, "[–—]", String.raw`[\u2012-\u2015]`, String.raw`[^\x00-\x7f]`]) {
    await assertVerdicts({ type: "regex", pattern }, { pass: ["a—b"], fail: ["a-b"] });
  }
  await assertVerdicts({ type: "regex", pattern: "^[^—]*can't[^—]*$" }, { pass: ["I can’t-no"], fail: ["I can’t—no"] });
  await assertVerdicts({ type: "regex", pattern: String.raw`\A[ -~]*\Z` }, { pass: ["it's"], fail: ["it’s"] });
});

test("a failure shows the whole pattern, and marks what a negated one matched", async () => {
  const pattern = `${"long|".repeat(40)}\\d+ days`;
  assert.equal((await check({ type: "regex", pattern }, "No.")).check_detail, `no match for /${pattern}/`);
  assert.match((await check({ type: "regex", pattern }, "In 45 days.")).check_detail, /"45 days"/);
  const negated = { type: "regex", pattern, negate: true };
  assert.ok((await check(negated, "In 45 days.")).check_detail.includes(pattern));
  assert.deepEqual(await marked(negated, "Well… in 45\u00a0days."), ["45\u00a0days"]);
});

test("half an answer cannot pass by a pattern that it lacks", async () => {
  const cut = { text: "We are", truncated: true };
  await assertVerdicts({ type: "regex", pattern: "refund", negate: true }, { pass: [cut.text], fail: [cut] });
  await assertVerdicts({ type: "regex", pattern: "^(?!.*refund)" }, { pass: [cut.text], fail: [cut] });
  await assertVerdicts({ type: "regex", pattern: "We" }, { pass: [cut] });
});

test("a catastrophic pattern is an error, and the next answer is checked as usual", async () => {
  const checker = { type: "regex", pattern: "^(a+)+$" };
  assert.match((await check(checker, `${"a".repeat(60)}!`)).error, /timed out/);
  await assertVerdicts(checker, { pass: ["aaa"] });
});

test("work that ran out of time without using the processor is tried again", () => {
  let tries = 0;
  const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  assert.equal(
    withTimeLimit(() => (++tries === 1 ? pause() : "done")),
    "done",
  );
  assert.equal(tries, 2);
});
