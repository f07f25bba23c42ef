/** Everything that comes in the box beyond the harness. Each kind of hook runs in this order. */

import { HARNESS } from "../eval.ts";
import { agentCheckers } from "./checkers/agents/index.ts";
import { checkers, checkersTables } from "./checkers/index.ts";
import { requireJudges } from "./checkers/judge.ts";
import { COMMANDS } from "./commands/index.ts";
import { picking } from "./commands/pick/index.ts";
import { benchmarkFiles, INPUTS } from "./inputs/index.ts";
import { resuming } from "./inputs/resume.ts";
import { selection } from "./inputs/selection.ts";
import { usersPlugins } from "./inputs/user-plugins.ts";
import { joinPlugins } from "./lib/joining.ts";
import { withHeartbeat } from "./lib/runs/heartbeat.ts";
import { atTodaysPrices } from "./lib/runs/prices.ts";
import { applications } from "./providers/applications/index.ts";
import { directProviders } from "./providers/direct.ts";
import { mock } from "./providers/mock.ts";
import { openRouter } from "./providers/openrouter.ts";
import { promptCache } from "./providers/prompt-cache.ts";
import { prepareRecorded, recorded } from "./providers/recorded.ts";
import { withTrueLatencies } from "./providers/timing.ts";
import { COMPARISONS, closingStudies, decision } from "./studies/index.ts";
import { prepareDecision } from "./studies/trying.ts";

export const PLUGINS = joinPlugins(HARNESS, [
  { commands: COMMANDS },
  // A resumed run's options may name the user's plug-ins.
  resuming,
  usersPlugins,
  // It brings models of its own, which the later steps on a workspace must see.
  benchmarkFiles,
  // Prices are today's before reviews or studies read a cost.
  { revisions: [atTodaysPrices] },
  decision,
  // Simulated judges go before it is asked whether there is a judge, and both leave tasks out before a part is taken.
  mock,
  checkers,
  { planSteps: [prepareRecorded] },
  selection,
  // From here on the tasks are final.
  { planSteps: [requireJudges, prepareDecision] },
  directProviders,
  // Attachments are held against OpenRouter's listing, and wrap the providers that applications know themselves by.
  openRouter,
  applications,
  { planSteps: [withTrueLatencies] },
  // A search replaces the way in which trials are made, so it comes before those that wrap it.
  picking,
  promptCache,
  ...INPUTS,
  // After datasets, so that each row finds its own database and its recorded answer.
  agentCheckers,
  recorded,
  { planSteps: [withHeartbeat] },
  ...COMPARISONS,
  checkersTables,
  closingStudies,
]);
