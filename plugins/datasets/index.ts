/** Datasets: one task for each row. The code that reads them is loaded only for a task that has one. */

import { type Plugin, strict, Text, z } from "../../eval.ts";

declare module "../../eval.ts" {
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

export const datasets: Plugin = {
  taskKeys: { dataset: DatasetSchema },
  taskSteps: [
    async (draft, loader, next) =>
      draft.source.value.dataset ? (await import("./expansion.ts")).expandDataset(draft, loader, next) : next(draft),
  ],
};
