/** Everything that comes in the box beyond the harness. Steps, revisions and studies run in this order. */

import { displayPath, type Plugin, Text } from "../eval.ts";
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
  }
}

export const PLUGINS: Plugin[] = [
  { commands: COMMANDS },
  userCode,
  mock,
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
  { revisions: [atTodaysPrices] },
  { studies: [compareWithBest, studyBaseline, studyChanges, studyJudgeBias, studyNotableTasks] },
];
