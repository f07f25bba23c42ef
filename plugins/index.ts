/** Everything that comes in the box beyond the harness. Steps, revisions and studies run in this order. */

import { noop } from "radashi";
import type { Plugin, Plugins, RunTask, Study } from "../eval.ts";
import { displayPath, flattenCheck, Text } from "../eval.ts";
import { choice } from "./checkers/choice.ts";
import { anyOf, average } from "./checkers/combined.ts";
import { exact } from "./checkers/exact.ts";
import { jsonFields } from "./checkers/json-fields.ts";
import { jsonSchema } from "./checkers/json-schema.ts";
import { decidingJudges } from "./checkers/judge.ts";
import { numeric } from "./checkers/numeric.ts";
import { shortAnswer } from "./checkers/short-answer.ts";
import { COMMANDS } from "./commands/index.ts";
import { picking } from "./commands/pick/index.ts";
import { reviews } from "./commands/review/index.ts";
import { attachments } from "./inputs/attachments.ts";
import { conversations } from "./inputs/conversations.ts";
import { datasets } from "./inputs/datasets/index.ts";
import { textFiles } from "./inputs/text-files.ts";
import { withHeartbeat } from "./lib/runs/heartbeat.ts";
import { atTodaysPrices } from "./lib/runs/prices.ts";
import { userCode } from "./lib/user-code.ts";
import { applications } from "./providers/applications/index.ts";
import { mock } from "./providers/mock.ts";
import { compareWithBest } from "./studies/comparison.ts";
import { studyJudgeBias } from "./studies/judge-bias.ts";
import { studyChanges, studyNotableTasks } from "./studies/notable.ts";

declare module "../eval.ts" {
  interface RunOptions {
    benchmark?: string;
    baseline?: string;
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

const moreCheckers: Plugin = {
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
};

const benchmarkFiles: Plugin = {
  optionKeys: { benchmark: Text },
  setupSteps: [
    async (setup) => {
      const { benchmark } = setup.options;
      if (!benchmark) return setup;
      return (await import("./inputs/benchmark-file.ts")).useBenchmarkFile(setup, displayPath(benchmark));
    },
  ],
};

const baselines: Plugin = {
  optionKeys: { baseline: Text },
  workSteps: [
    async (work, notify) => {
      const { baseline } = work.plan.settings;
      if (!baseline) return { ...work, options: { ...work.options, baseline: undefined } };
      return (await import("./studies/baseline.ts")).pinBaseline(baseline, work, notify);
    },
  ],
  studies: [
    async (run, { baseline, notify = noop }, plugins) => {
      if (!baseline) return { conclude: () => ({ fields: { baseline: null } }) };
      return (await import("./studies/baseline.ts")).studyBaseline(baseline, run, plugins, notify);
    },
  ],
};

const moreStudies: Plugin = {
  studies: [
    studyChanges,
    async (run) => {
      if (!run.info.contestants.some(({ variant }) => variant)) return undefined;
      return (await import("./studies/variants.ts")).studyVariants(run);
    },
    ofChecker("judge", async () => (await import("./checkers/tables/references.ts")).studyReferences),
    ofChecker("short_answer", async () => (await import("./checkers/tables/labels.ts")).studyLabels),
    ofChecker("exact", async () => (await import("./checkers/tables/labels.ts")).studyDecoration),
    ofChecker("json_fields", async () => (await import("./checkers/tables/fields.ts")).studyFields),
    studyJudgeBias,
    studyNotableTasks,
  ],
};

export const PLUGINS: Plugin[] = [
  { commands: COMMANDS },
  userCode,
  mock,
  moreCheckers,
  benchmarkFiles,
  decidingJudges,
  textFiles,
  datasets,
  attachments,
  conversations,
  applications,
  picking,
  { revisions: [atTodaysPrices] },
  reviews,
  { studies: [compareWithBest] },
  baselines,
  { workSteps: [withHeartbeat] },
  moreStudies,
];
