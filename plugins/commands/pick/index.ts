/** `pick`. Its code is loaded only when it is used. */

import { z } from "zod";
import type { Plugin } from "../../../eval.ts";

export const picking: Plugin = {
  optionKeys: { pick: z.boolean() },
  planSteps: [async (plan) => (plan.settings.pick ? (await import("./searcher.ts")).asSearch(plan) : plan)],
};
