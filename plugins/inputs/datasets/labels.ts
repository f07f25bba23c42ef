/** A dataset's few recurring expected values are the options of each of its rows. */

import { group, sum } from "d3-array";
import { unique } from "radashi";
import type { Check, Task } from "../../../eval.ts";
import { flattenCheck } from "../../../eval.ts";
import { spelling } from "../../lib/reading/spelling.ts";

const MOST_LABELS = 25;

const valuesOf = ({ value, values }: Check) => [value ?? [], values ?? []].flat().map(String);

/** The tasks have their hashes by now, so a label that a new row brings makes no other row a new task. */
export function addOptions(tasks: Task[]): void {
  const placed = tasks.flatMap(({ checker }) =>
    flattenCheck(checker)
      .filter(({ type }) => type === "short_answer")
      .map((check, place) => ({ check, place })),
  );
  for (const column of group(placed, ({ place }) => place).values()) {
    const checks = column.map(({ check }) => check).filter(({ options }) => !options);
    const byLabel = [...group(checks, (check) => spelling(valuesOf(check)[0])).values()];
    const recurring = sum(byLabel, ({ length }) => (length > 1 ? length : 0));
    if (byLabel.length < 2 || byLabel.length > MOST_LABELS || recurring * 2 < checks.length) continue;
    const options = unique(checks.flatMap(valuesOf), spelling);
    for (const check of checks) check.options = options;
  }
}
