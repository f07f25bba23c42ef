/** The checkers, each with its checks before a run and its tables in the reports. */

import { mapValues } from "radashi";
import type { Plugin, Plugins, RunTask, Study } from "../../eval.ts";
import { flattenCheck, HARNESS } from "../../eval.ts";
import { withSharedKeys } from "../lib/shared-keys.ts";
import { choice } from "./choice.ts";
import { allOf, anyOf, average } from "./combined.ts";
import { exact } from "./exact.ts";
import { jsonFields, requireKnownPaths } from "./json-fields.ts";
import { jsonSchema } from "./json-schema.ts";
import { judgeChecker, withDecidingJudges, withJudgedGuesses } from "./judge.ts";
import { numeric } from "./numeric.ts";
import { regex } from "./regex.ts";
import { shortAnswer } from "./short-answer.ts";
import { studyFields } from "./tables/fields.ts";
import { studyDecoration, studyLabels } from "./tables/labels.ts";
import { studyReferences } from "./tables/references.ts";
import { TERM_CHECKERS } from "./terms.ts";

/** A study for a run that may have used that checker. */
const ofChecker =
  (type: string, start: () => Study): Plugins["studies"][number] =>
  ({ tasks }) => {
    const mayUse = ({ definition }: RunTask) =>
      !definition || flattenCheck(definition.checker).some((check) => check.type === type);
    return tasks.some(mayUse) ? start() : undefined;
  };

const OWN = {
  ...TERM_CHECKERS,
  regex,
  exact,
  numeric,
  choice,
  short_answer: shortAnswer,
  json_schema: jsonSchema,
  json_fields: jsonFields,
  judge: judgeChecker,
  all: allOf,
  any: anyOf,
  mean: average,
};

export const checkers: Plugin = {
  checkers: mapValues({ ...HARNESS.checkers, ...OWN }, (checker) => withSharedKeys(withJudgedGuesses(checker))),
  taskSteps: [requireKnownPaths],
  planSteps: [withDecidingJudges],
};

export const checkersTables: Plugin = {
  studies: [
    ofChecker("judge", studyReferences),
    ofChecker("short_answer", studyLabels),
    ofChecker("exact", studyDecoration),
    ofChecker("json_fields", studyFields),
  ],
};
