/** What the summary and the reports hold beyond the harness's ranking. */

import { z } from "zod";
import type { Plugin } from "../../eval.ts";
import { Share } from "../../eval.ts";
import { withDefaultRequirements } from "../lib/defaults.ts";
import { REQUIREMENT_KEYS } from "../lib/requirements.ts";
import { gridTable } from "../lib/summary-tables.ts";
import { baselines } from "./baseline.ts";
import { compareWithBest } from "./comparison.ts";
import { studyCosts } from "./costs.ts";
import { studyHeadline } from "./headline.ts";
import { studyJudgeBias } from "./judge-bias.ts";
import { studyMisses } from "./misses.ts";
import { studyChanges, studyNotableTasks } from "./notable.ts";
import { studyPage } from "./page.ts";
import { studyRepeats } from "./repeats.ts";
import { reviews } from "./reviews.ts";
import { studyRubrics } from "./rubrics.ts";
import { studySearch } from "./search.ts";
import { studyPick, studyStandings } from "./standings.ts";
import { studySwitch } from "./switching.ts";
import { withCurrentModel } from "./trying.ts";
import { studyUsage } from "./usage.ts";

import { studyVariants } from "./variants.ts";

/** Every other study reads the standings and the pick. */
export const decision: Plugin = {
  optionKeys: { ...REQUIREMENT_KEYS, failUnder: Share, failOnSwitch: z.boolean() },
  workspaceSteps: [withCurrentModel],
  revisions: [withDefaultRequirements],
  studies: [studyStandings, studyPick, studySwitch, studyMisses, studyUsage, studyCosts, studyRepeats],
};

/** In the order of their tables. */
export const COMPARISONS: Plugin[] = [
  { studies: [studySearch] },
  reviews,
  { studies: [compareWithBest] },
  baselines,
  { studies: [studyChanges, studyVariants] },
];

/** The headline is last, as any study may raise a doubt about the pick. */
export const closingStudies: Plugin = {
  studies: [
    studyJudgeBias,
    studyNotableTasks,
    () => ({ conclude: () => ({ tables: [gridTable] }) }),
    studyRubrics,
    studyPage,
    studyHeadline,
  ],
};
