/** The settings that every checker takes, beside the harness's `label`. */

import { z } from "zod";
import type { Checker, Dict } from "../../eval.ts";
import { strict, verdict } from "../../eval.ts";
import { isDecline } from "./reading/denial.ts";

export const SHARED_KEYS = { skip_if_declined: z.boolean().optional() };

export const withSharedRules =
  (run: Checker["run"]): Checker["run"] =>
  (check, answer, context) =>
    check.skip_if_declined && isDecline(answer) ? verdict(true, "skipped for a decline") : run(check, answer, context);

/** They stand before a checker's own keys, since a task's hash follows that order. */
export function withSharedKeys(checker: Checker): Checker {
  const { type, label, ...own } = checker.schema.shape;
  const refinements = (checker.schema.def.checks ?? []) as z.core.$ZodCheck<Dict>[];
  const schema = strict({ type, label, ...SHARED_KEYS, ...own }).check(...refinements);
  return { ...checker, schema, run: withSharedRules(checker.run) };
}
