import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import fc from "fast-check";
import { internals } from "../../eval.ts";
import { scripted } from "../support/checking.ts";

const ORACLE = `
import json, re, sys
def search(pattern, texts):
    try:
        compiled = re.compile(pattern, re.DOTALL)
    except re.error:
        return None
    return [compiled.search(text) is not None for text in texts]
json.dump([search(*case) for case in json.load(sys.stdin)], sys.stdout)`;

/** For each [pattern, texts], whether Python finds it in each text; null if Python refuses the pattern. */
function askPython(cases) {
  const flags = ["-I", "-X", "utf8", "-W", "ignore", "-c", ORACLE];
  return JSON.parse(execFileSync(process.env.QUILLBENCH_PYTHON || "python3", flags, { input: JSON.stringify(cases) }));
}

const loads = (pattern) => internals.CheckSchema.safeParse({ type: "regex", pattern }).success;
const finds = (pattern, text) => internals.searchPattern(pattern, text) !== undefined;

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
      tally.found += Number(answers[at]);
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

test("a pattern that cannot be translated is refused by file and line, before any call", async (t) => {
  const { run, server } = await scripted(t, { odd: { checker: { type: "regex", pattern: "(a)?(?(1)b|c)" } } });
  const { code, stderr } = await run();
  assert.deepEqual([code, server.calls.length], [2, 0]);
  assert.match(stderr, /tasks\/odd\.json:5:\d+.*not supported/);
});

test("a catastrophic pattern costs one trial and keeps the paid answer", async (t) => {
  const [checker, reply] = [{ type: "regex", pattern: "^(a+)+$" }, `${"a".repeat(60)}!`];
  const { run, server, space } = await scripted(t, {
    endless: { checker: { ...checker, negate: true }, reply },
    later: { checker, reply: "aaa" },
  });
  const { code, statuses, records } = await run(["--concurrency", "1"]);
  assert.deepEqual([code, statuses], [3, { endless: "error", later: "pass" }]);
  const { text, passed, cost_usd, error } = records.endless;
  assert.deepEqual({ text, passed, cost_usd }, { text: reply, passed: null, cost_usd: 0.001 });
  assert.match(error, /timed out/);

  space.write({ "tasks/endless.json": { prompt: "endless", checker: { type: "regex", pattern: "^a+!$" } } });
  assert.deepEqual((await run(["rescore", "latest"])).statuses, { endless: "pass", later: "pass" });
  assert.equal(server.calls.length, 2);
});
