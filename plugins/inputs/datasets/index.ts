/** Datasets: one task for each row. The code that reads them is loaded only for a task that has one. */

import type { Plugin } from "../../../eval.ts";
import { DatasetSchema } from "../../lib/input-shapes.ts";

declare module "../../../eval.ts" {
  interface Draft {
    /** Of the dataset that it is a row of. Files that the row names may be there. */
    dataFolder?: string;
    /** What templates see of that row, and the numbers behind a sheet's formats. Kept only for recorded answers. */
    row?: { shown: Dict; numbers?: Dict };
  }
}

export const datasets: Plugin = {
  taskKeys: { dataset: DatasetSchema },
  taskSteps: [
    async (draft, loader, next) =>
      draft.source.value.dataset ? (await import("./expansion.ts")).expandDataset(draft, loader, next) : next(draft),
  ],
};
