/** `pick` and --sample. Their code is loaded only when they are used. */

import { z } from "zod";
import type { Plugin } from "../../../eval.ts";
import type {} from "../../studies/search.ts";

declare module "../../../eval.ts" {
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
      const { sampleOf } = await import("../../lib/sample.ts");
      return { ...setup, sample: (tasks) => sampleOf(tasks, size) };
    },
  ],
  workSteps: [async (work) => (work.plan.settings.pick ? (await import("./searcher.ts")).asSearch(work) : work)],
  studies: [
    async (run, { bar }) =>
      run.info.search && (await import("../../studies/search.ts")).studySearch(run, run.info.search, bar),
  ],
};
