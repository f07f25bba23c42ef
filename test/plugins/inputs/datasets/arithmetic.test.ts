import assert from "node:assert/strict";
import test from "node:test";
import { assertFaults, datasetTask, echoed, filesFor, refused } from "../../../support/input.ts";

/** A task for each case, which is [expression, the cell a, the cell b, ...]. */
const tasksFor = (cases) =>
  filesFor(cases, (name, [expression, a, b]) =>
    datasetTask(name, "tsv", `a\tb\tn\n${a}\t${b}\t1\n`, { prompt: `={{ ${expression} }}` }),
  );

test("a cell that holds a number is calculated with and compared as one", async (t) => {
  const cases = {
    cent: ["a + 0.01", "10.5", "", "10.51"],
    cells: ["a + b", "1.1", "2.2", "3.3"],
    comma: ["a + b", "10,5", "1", "11.5"],
    money: ["a * 2", "$1,200.50", "", "2401"],
    order: ["a + b * 2 - 1 - 1", "1", "3", "5"],
    chain: ["a * b % 4", "3", "6", "2"],
    less: ['"less" if a < b else "more"', "9", "10", "less"],
    dates: ['"before" if a < b else "after"', "2024-01-05", "2024-02-01", "before"],
    sum: ["[a, b] | sum", "1", "2", "3"],
    whole: ["a | int", "1,234.5", "", "1234"],
    words: ["a + b", "foot", "ball", "football"],
    name: ['a + "-" + b', "1", "2", "1-2"],
    joined: ["a ~ b", "020", "7946", "0207946"],
  };
  const { sent } = await echoed(t, tasksFor(cases));
  assert.deepEqual(
    sent,
    filesFor(cases, (name, [, , , wanted]) => ({ [`${name}/1`]: `=${wanted}` })),
  );
});

test("a calculation with a cell that is no sure number is refused", async (t) => {
  const cases = {
    word: ["a + 0.01", "n/a", "", /row 2: .*cannot calculate with "n\/a"/],
    blank: ["b * 2", "1", "", /cannot calculate with ""/],
    half: ["a + b", "1", "", /cannot calculate with ""/],
    unsure: ["a | float", "1,234", "", /cannot calculate with "1,234"/],
    compared: ['"x" if a > 2 else "y"', "many", "", /cannot calculate with "many"/],
    code: ["a + b", "020", "7946", /"020" may be a code or a number/],
    zero: ["a / b", "1", "0", /has no value/],
  };
  assertFaults(await refused(t, tasksFor(cases)), cases);
});
