/** Everything that comes in the box beyond the harness. Steps, revisions and studies run in this order. */

import { z } from "zod";
import { displayPath, flattenCheck, type Plugin, type Plugins, type RunTask, type Study, Text } from "../eval.ts";
import { anyOf, average } from "./checkers/combined.ts";
import { decidingJudges } from "./checkers/judge.ts";
import { VALUE_CHECKERS } from "./checkers/values.ts";
import { COMMANDS } from "./commands.ts";
import { datasets } from "./datasets/index.ts";
import { attachments } from "./inputs/attachments.ts";
import { conversations } from "./inputs/conversations.ts";
import { mock } from "./mock.ts";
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
    pick?: boolean;
    sample?: number;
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

const takeSample: Plugins["setupSteps"][number] = async (setup) => {
  const { sample: size } = setup.options;
  if (!size) return setup;
  const { sampleOf } = await import("./pick/sample.ts");
  return { ...setup, sample: (tasks) => sampleOf(tasks, size) };
};

export const PLUGINS: Plugin[] = [
  { commands: COMMANDS },
  userCode,
  { checkers: { ...VALUE_CHECKERS, any: anyOf, mean: average } },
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
  datasets,
  attachments,
  conversations,
  { optionKeys: { baseline: Text }, workSteps: [pinBaseline, withHeartbeat] },
  { optionKeys: { sample: z.int().positive() }, setupSteps: [takeSample] },
  mock,
  { revisions: [atTodaysPrices] },
  { studies: [compareWithBest, studyBaseline, studyChanges] },
  {
    studies: [
      ofChecker("judge", async () => (await import("./studies/references.ts")).studyReferences),
      ofChecker("short_answer", async () => (await import("./studies/labels.ts")).studyLabels),
      ofChecker("exact", async () => (await import("./studies/labels.ts")).studyDecoration),
      ofChecker("json_fields", async () => (await import("./studies/fields.ts")).studyFields),
    ],
  },
  { studies: [studyJudgeBias, studyNotableTasks] },
];
