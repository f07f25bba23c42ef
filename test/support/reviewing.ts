/** Judged runs, and a reviewer who fills in their sheets or opens their page. */
import assert from "node:assert/strict";
import { once } from "node:events";
import Papa from "papaparse";
import { isJudge, judges, scripted } from "./scripted.ts";
import { catalog } from "./workspace.ts";

export const CHECKER = { type: "judge", criteria: ["Is right"] };

export const numberIn = (text) => Number(/question (\d+)/.exec(text)[1]);
/** The judge fails every fifth answer. */
export const judgePasses = (number) => number % 5 !== 0;
export const ruling = (passed) => JSON.stringify({ rationale: "The judge's own reason.", verdicts: [passed] });

/** One task with the rows `first` to `last`. */
export const questions = (last, { first = 1, prefix = "q", ...task } = {}) => ({
  "tasks/qa.json": { dataset: "data/qa.jsonl", prompt: "question {{ n }}", checker: CHECKER, ...task },
  "tasks/data/qa.jsonl": Array.from({ length: last - first + 1 }, (_, index) => first + index)
    .map((n) => `${JSON.stringify({ id: prefix + n, n, expected: `fact ${n}` })}\n`)
    .join(""),
});

/** Alpha's answers end in a full stop and beta's in an exclamation mark. Beta costs more. */
export function replyTo(call) {
  const number = numberIn(call.prompt);
  if (isJudge(call)) return ruling(judgePasses(number));
  return call.model.includes("beta") ? { text: `reply ${number}!`, cost: 0.002 } : `reply ${number}.`;
}

export const parseSheet = (text) => Papa.parse(text, { header: true, skipEmptyLines: true }).data;
export const toSheet = (rows, options = {}) => Papa.unparse(rows, options);

/** A workspace whose run is made, at a bar of 70%. */
export async function judged(t, files, { models = ["alpha"], answer = replyTo, args = [] } = {}) {
  const entries = { ...catalog(...models), ...judges("judge", "judge2") };
  const space = await scripted(t, { "models.json": entries, ...files }, answer);
  const again = (...more) => space.run("--judge", "judge", "--bar", "0.7", ...more);
  await (args.length > 0 ? space.run(...args) : again());
  let sheets = 0;

  /** The rows of a new sheet. */
  const sheet = async (...flags) => {
    const name = `sheet-${++sheets}.csv`;
    await space.run("review", "--out", name, ...flags);
    return parseSheet(space.read(name));
  };
  /** Gives each row the verdict that `passes` has for its number, and reads them in. */
  const fill = (rows, passes = judgePasses) => {
    const filled = rows.map((row) => ({ ...row, pass: passes(numberIn(row.prompt), row) ? "yes" : "no" }));
    space.write({ "filled.csv": toSheet(filled) });
    return space.run("review", "--in", "filled.csv");
  };
  const shown = async (...names) => JSON.parse((await space.cli("show", ...names, "--json")).stdout);
  return { ...space, again, sheet, fill, shown };
}

/** Starts `review` on a free port, unless the flags name one. */
export async function startReview(t, space, ...flags) {
  const started = space.start(["review", "--port", "0", ...flags]);
  t.after(() => started.child.kill());
  const printed = async (pattern) => {
    while (!pattern.test(started.output.stdout)) {
      const { code, stderr } = await Promise.race([once(started.child.stdout, "data"), started.ended]);
      assert.equal(code, undefined, stderr);
    }
    return pattern.exec(started.output.stdout);
  };
  const [, url] = await printed(/(http:\S+)\n/);
  return { ...started, url, printed };
}
