/** The settings that every checker takes, beside the harness's `label`. */

import { z } from "zod";
import type { Answer, Check, Checker, Dict } from "../../eval.ts";
import { asText, flattenCheck, isDict, quote, strict, verdict } from "../../eval.ts";
import { isDecline } from "./reading/denial.ts";

export const SHARED_KEYS = {
  skip_if_declined: z.boolean().optional(),
  of: z
    .string()
    .regex(/^state(\.[^.[\]]+|\[\d+\])*$/, 'must be "state", or a path below it such as "state.orders[0].status"')
    .optional(),
};

export const checksState = (check?: Check) => flattenCheck(check).some(({ of }) => of !== undefined);

/** The answer with the part of its state that a check is `of` in place of its text, or why there is no such part. */
function subjectOf({ of }: Check, answer: Answer): Answer | string {
  if (typeof of !== "string") return answer;
  const { state } = answer;
  const keys = of.match(/[^.[\]]+/g)?.slice(1) ?? [];
  // An error often repeats what was asked for, and so would pass for it.
  if (isDict(state) && "tool_error" in state && keys[0] !== "tool_error") {
    return `the state could not be read: ${quote(state.tool_error)}`;
  }
  const below = (holder: unknown, key: string) =>
    typeof holder === "object" && holder !== null && Object.hasOwn(holder, key) ? (holder as Dict)[key] : undefined;
  const part = keys.reduce(below, state);
  if (part !== undefined) return { ...answer, text: asText(part) };
  return state === undefined ? "the answer has no state" : `there is no ${of} in ${quote(state)}`;
}

export const withSharedRules =
  (run: Checker["run"]): Checker["run"] =>
  (check, answer, context) => {
    if (check.skip_if_declined && isDecline(answer)) return verdict(true, "skipped for a decline");
    const subject = subjectOf(check, answer);
    if (typeof subject === "string") return verdict(false, subject);
    if (subject === answer) return run(check, answer, context);
    // Marks are places in the answer's own text.
    return (async () => {
      const found = await run(check, subject, context);
      return { ...found, detail: `${check.of}: ${found.detail}`, marks: undefined };
    })();
  };

/** They stand before a checker's own keys, since a task's hash follows that order. */
export function withSharedKeys(checker: Checker): Checker {
  const { type, label, ...own } = checker.schema.shape;
  const refinements = (checker.schema.def.checks ?? []) as z.core.$ZodCheck<Dict>[];
  const schema = strict({ type, label, ...SHARED_KEYS, ...own }).check(...refinements);
  return { ...checker, schema, run: withSharedRules(checker.run) };
}
