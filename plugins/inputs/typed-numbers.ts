/** A wanted 3.10 stays as it was typed, until its checker tells whether it is a number or a text. */

import type { Plugin, Plugins } from "../../eval.ts";
import { collect, within } from "../../eval.ts";
import { asTyped, fillExpected, untype } from "../lib/expected.ts";

const settle: Plugins["taskSteps"][number] = (draft, { plugins }, next) => {
  const { value, place } = draft.source;
  const written = within(draft.source, ["checker"], value.checker);
  // A fault here is found again when the task is validated, beside its others.
  const checker = collect([], () => fillExpected(written, value.expected, plugins.checkers)) ?? value.checker;
  const settled = Object.assign({}, value, { checker, expected: untype(value.expected, "text") });
  return next(Object.assign({}, draft, { source: { value: settled, place } }));
};

export const typedNumbers: Plugin = {
  workspaceSteps: [(workspace) => ({ ...workspace, keepTyped: asTyped })],
  taskSteps: [settle],
};
