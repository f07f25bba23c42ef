/** Datasets: one task for each row. The code that reads them is loaded only for a task that has one. */

import { z } from "zod";
import type { Check, Plugin, Plugins } from "../../../eval.ts";
import { flattenCheck, strict, Text, throwIfAny } from "../../../eval.ts";
import { findUnknownPaths } from "../../checkers/json-fields.ts";

declare module "../../../eval.ts" {
  interface Draft {
    /** Of the dataset that it is a row of. Files that the row names may be there. */
    dataFolder?: string;
  }
}

export const DatasetSchema = z.preprocess(
  (path) => (typeof path === "string" ? { path } : path),
  strict({ path: Text, columns: z.array(Text).min(1).optional(), sheet: Text.optional() }),
);

/** Stands in a task for a value that is made from a template, once a row has filled that in. */
export class Derived {
  constructor(
    readonly template: string,
    readonly derive: (filled: string, dataFolder: string) => unknown,
  ) {}
}

export const hasTemplate = (text: string) => /\{[{%]/.test(text);

/** The checks of a task's last turn and of its follow-ups, with those nested in them. */
export const checksOf = ({ checker, follow_ups }: { checker?: unknown; follow_ups?: unknown }): Check[] =>
  [checker, ...[follow_ups].flat().map((turn) => (turn as { checker?: unknown } | undefined)?.checker)].flatMap(
    (each) => flattenCheck(each as Check),
  );

/** Only all the rows together can tell that a path is mistyped. */
const requireKnownPaths: Plugins["taskSteps"][number] = async (draft, _, next) => {
  const tasks = await next(draft);
  throwIfAny(findUnknownPaths(tasks.flatMap(checksOf)).map((fault) => `${draft.source.place(["checker"])}: ${fault}`));
  return tasks;
};

export const datasets: Plugin = {
  taskKeys: { dataset: DatasetSchema },
  taskSteps: [
    requireKnownPaths,
    async (draft, loader, next) =>
      draft.source.value.dataset ? (await import("./expansion.ts")).expandDataset(draft, loader, next) : next(draft),
  ],
};
