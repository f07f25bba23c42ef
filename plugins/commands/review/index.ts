/** Reviews: a person's verdicts, which take the place of a checker's and correct a judge's rates. */

import { asksJudges, isFile, isRunFolder, type Plugin, type Study } from "../../../eval.ts";

export const REVIEWS_FILE = "reviews.jsonl";

declare module "../../../eval.ts" {
  interface ModelSummary {
    /** Its distinct answers that have a review. */
    reviewed: number;
    /** Whether a random sample of reviews has corrected `pass_rate` and `ci`. */
    corrected: boolean;
    uncorrected_pass_rate: number | null;
  }
}

const NOTHING_TO_REVIEW: Study = {
  conclude: (ranking) => ({
    models: ranking.map(({ model }) => ({ reviewed: 0, corrected: false, uncorrected_pass_rate: model.pass_rate })),
  }),
};

export const reviews: Plugin = {
  workSteps: [
    // A broken file would otherwise stop the run's reports, after its money is spent.
    async (work, notify) => {
      if (isFile(REVIEWS_FILE)) (await import("../../lib/reviews/store.ts")).readReviews(notify);
      return work;
    },
  ],
  revisions: [
    async (run, _, notify) => {
      // An exported file may bring reviews of its own.
      const mayHaveReviews = isFile(REVIEWS_FILE) || !run.locations.every(isRunFolder);
      return mayHaveReviews && !run.corrections
        ? (await import("../../lib/reviews/revision.ts")).withReviews(run, notify)
        : run;
    },
  ],
  studies: [
    async (run, options, { checkers }) => {
      const mayBeJudged = run.tasks.some(({ definition }) => !definition || asksJudges(definition.checker, checkers));
      const isIdle = !mayBeJudged && !run.corrections && run.info.judges.length === 0;
      return isIdle ? NOTHING_TO_REVIEW : (await import("../../studies/reviews.ts")).studyReviews(run, options);
    },
  ],
};
