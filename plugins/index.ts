/** Everything that comes in the box beyond the harness. Steps, revisions and studies run in this order. */

import { displayPath, flattenCheck, type Plugin, type Plugins, type RunTask, type Study, Text } from "../eval.ts";
import { applications } from "./applications/index.ts";
import { choice } from "./checkers/choice.ts";
import { anyOf, average } from "./checkers/combined.ts";
import { exact } from "./checkers/exact.ts";
import { jsonFields } from "./checkers/json-fields.ts";
import { jsonSchema } from "./checkers/json-schema.ts";
import { decidingJudges } from "./checkers/judge.ts";
import { numeric } from "./checkers/numeric.ts";
import { shortAnswer } from "./checkers/short-answer.ts";
import { COMMANDS } from "./commands.ts";
import { datasets } from "./datasets/index.ts";
import { attachments } from "./inputs/attachments.ts";
import { conversations } from "./inputs/conversations.ts";
import { textFiles } from "./inputs/text-files.ts";
import { mock } from "./mock.ts";
import { picking } from "./pick/index.ts";
import { reviews } from "./review/index.ts";
import { withHeartbeat } from "./runs/heartbeat.ts";
import { atTodaysPrices } from "./runs/prices.ts";
import { pinBaseline, studyBaseline } from "./studies/baseline.ts";
import { compareWithBest } from "./studies/comparison.ts";
import { studyJudgeBias } from "./studies/judge-bias.ts";
import { studyChanges, studyNotableTasks } from "./studies/notable.ts";
import { userCode } from "./user-code.ts";

declare module "../eval.ts" {
  interface RunOptions {
    benchmark?: string;
  }
}

/** A study that is loaded only for a run which may have used that checker. */
const ofChecker =
  (type: string, load: () => Promise<() => Study>): Plugins["studies"][number] =>
  async ({ tasks }) => {
    const mayUse = ({ definition }: RunTask) =>
      !definition || flattenCheck(definition.checker).some((check) => check.type === type);
    return tasks.some(mayUse) ? (await load())() : undefined;
  };

export const PLUGINS: Plugin[] = [
  { commands: COMMANDS },
  userCode,
  mock,
  {
    checkers: {
      exact,
      numeric,
      choice,
      short_answer: shortAnswer,
      json_schema: jsonSchema,
      json_fields: jsonFields,
      any: anyOf,
      mean: average,
    },
  },
  {
    optionKeys: { benchmark: Text },
    setupSteps: [
      async (setup) => {
        const { benchmark } = setup.options;
        return benchmark
          ? (await import("./inputs/benchmark-file.ts")).useBenchmarkFile(setup, displayPath(benchmark))
          : setup;
      },
    ],
  },
  decidingJudges,
  textFiles,
  datasets,
  attachments,
  conversations,
  applications,
  picking,
  { optionKeys: { baseline: Text }, workSteps: [pinBaseline, withHeartbeat] },
  { revisions: [atTodaysPrices] },
  reviews,
  { studies: [compareWithBest, studyBaseline, studyChanges] },
  {
    studies: [
      async (run) =>
        run.info.contestants.some(({ variant }) => variant)
          ? (await import("./inputs/variant-study.ts")).studyVariants(run)
          : undefined,
      ofChecker("judge", async () => (await import("./studies/references.ts")).studyReferences),
      ofChecker("short_answer", async () => (await import("./studies/labels.ts")).studyLabels),
      ofChecker("exact", async () => (await import("./studies/labels.ts")).studyDecoration),
      ofChecker("json_fields", async () => (await import("./studies/fields.ts")).studyFields),
    ],
  },
  { studies: [studyJudgeBias, studyNotableTasks] },
];
