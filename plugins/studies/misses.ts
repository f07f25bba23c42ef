/** Why each model lost its points, and how many of its verdicts are guesses. */

import { sort } from "d3-array";
import { getOrInsertComputed } from "radashi";
import type { ModelSummary, Study, TrialRecord } from "../../eval.ts";
import { isScored } from "../../eval.ts";
import { withCommas } from "../lib/wording.ts";

const noMisses = () => ({
  guessed: 0,
  failed_by: { wrong: 0, unreadable: 0, cut_off: 0, refused: 0, error: 0 },
  /** Of the unreadable: invalid JSON that was right once repaired. */
  repairable: 0,
});
type Misses = ReturnType<typeof noMisses>;

declare module "../../eval.ts" {
  interface ModelSummary extends Misses {}
}

/** The earliest cause: JSON that was cut off is invalid too, and more tokens are what mends it. */
function causeOf({ status, truncated, settled, unreadable, malformed }: TrialRecord): keyof Misses["failed_by"] {
  if (status === "error" || status === "refused") return status;
  if (truncated && !settled) return "cut_off";
  return unreadable || malformed ? "unreadable" : "wrong";
}

function describeMisses({ failed_by, repairable }: ModelSummary): string {
  const causes = sort(Object.entries(failed_by), ([, misses]) => -misses).filter(([, misses]) => misses > 0);
  const told = causes.map(([cause, misses]) => {
    const words = cause === "error" && misses > 1 ? "errors" : cause.replace("_", " ");
    const repaired = cause === "unreadable" && repairable > 0;
    return `${withCommas(misses)} ${words}${repaired ? ` (${withCommas(repairable)} right but invalid JSON)` : ""}`;
  });
  return told.join(", ") || "–";
}

export function studyMisses(): Study {
  const byModel = new Map<string, Misses>();
  return {
    add(record, task) {
      const own = getOrInsertComputed(byModel, record.model, noMisses);
      if (record.guessed) own.guessed++;
      if (record.passed || !isScored(record, task)) return;
      const cause = causeOf(record);
      own.failed_by[cause]++;
      if (cause === "unreadable" && record.repairable) own.repairable++;
    },
    conclude: (ranking) => ({
      models: ranking.map(({ model }) => byModel.get(model.name) ?? noMisses()),
      columns: { Misses: describeMisses, Guessed: ({ guessed }) => (guessed > 0 ? withCommas(guessed) : "–") },
      shown: ["guessed", "settled", "unreadable", "repairable"],
    }),
  };
}
