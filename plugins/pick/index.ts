/** `pick` and --sample. Their code is loaded only when they are used. */

import { type Plugin, z } from "../../eval.ts";
import type {} from "./report.ts";

declare module "../../eval.ts" {
  interface RunOptions {
    pick?: boolean;
    sample?: number;
  }
}

export const picking: Plugin = {
  optionKeys: { pick: z.boolean(), sample: z.int().positive() },
  setupSteps: [
    async (setup) => {
      const { sample: size } = setup.options;
      if (!size) return setup;
      const { sampleOf } = await import("./sample.ts");
      return { ...setup, sample: (tasks) => sampleOf(tasks, size) };
    },
  ],
  workSteps: [async (work) => (work.plan.settings.pick ? (await import("./searcher.ts")).asSearch(work) : work)],
  studies: [
    async (run, { bar }) => run.info.search && (await import("./report.ts")).studySearch(run, run.info.search, bar),
  ],
};
