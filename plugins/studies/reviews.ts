/** What the reports say of reviews: the rates before them, and what a pick that rests on a judge still needs. */

import { noop, unique } from "radashi";
import type { ModelSummary, Plugin, Ranked, Run, RunTask, Study, SummaryOptions } from "../../eval.ts";
import { count, getOrAdd, isFile, listSome, meanOf, percent, tidy, toUnits } from "../../eval.ts";
import { barOf, correctionOf, pickIn, shortfallOf } from "../lib/decision.ts";
import { judgesVerdict } from "../lib/reviews/correction.ts";
import { withReviews } from "../lib/reviews/revision.ts";
import { REVIEWS_FILE, readReviews, subjectOf } from "../lib/reviews/store.ts";
import { isRunFolder } from "../lib/runs/folders.ts";
import { commandOn, shellWord } from "../lib/wording.ts";
import { studyAgreement } from "./agreement.ts";

declare module "../../eval.ts" {
  interface ModelSummary {
    /** Its distinct answers that have a review. */
    reviewed: number;
    /** Whether a random sample of reviews has corrected `pass_rate` and `ci`. */
    corrected: boolean;
    uncorrected_pass_rate: number | null;
  }
}

/** What one model's records tell. */
class Seen {
  isJudged = false;
  judgedItself = false;
  readonly judges = new Set<string>();
  readonly reviewed = new Set<string>();
  /** By task: the passes that reviews have added, less those that they took away. */
  readonly gained = new Map<string, number>();
}

function rateBeforeReview({ model, tally }: Ranked, { gained }: Seen, tasks: RunTask[]): number | null {
  if (model.pass_rate === null) return null;
  const units = toUnits(tasks, ({ id }) => {
    const cell = tally.cells.get(id);
    return cell?.scored ? [(cell.passed - (gained.get(id) ?? 0)) / cell.scored, cell.scored] : undefined;
  });
  return tidy(meanOf(units));
}

/** `advise` ends a sentence with the command that takes these flags. */
function findDoubts(pick: Ranked, seen: Seen, isShort: boolean, advise: (flags?: string) => string): string[] {
  const correction = correctionOf(pick.tally);
  const reviewed = seen.reviewed.size;
  if (correction) {
    const more = ` --count ${Math.max(100, Math.ceil(reviewed / 50) * 100)}`;
    return isShort && correction.variance > 0 ? [`More reviews would narrow its interval${advise(more)}`] : [];
  }
  if (!seen.isJudged) return [];
  const lack =
    reviewed > 0
      ? `and its ${count(reviewed, "reviewed answer")} ${reviewed > 1 ? "are" : "is"} not yet a random sample`
      : "whose verdicts nobody has reviewed";
  return [`Its rate rests on a judge, ${lack}${advise()}`];
}

/** One judge is stricter than another. That a judge sits out for its own model is no difference. */
function warnOfJudges(ranking: Ranked[], seenOf: (each: Ranked) => Seen): string {
  const judged = ranking.filter((each) => each.model.ci && seenOf(each).isJudged && !correctionOf(each.tally));
  const all = unique(judged.flatMap((each) => [...seenOf(each).judges]));
  const lacksOne = (each: Ranked) =>
    all.some((judge) => !seenOf(each).judges.has(judge) && judge !== each.tally.profile.handle);
  const named = judged.map((each) => `${each.model.name} by ${[...seenOf(each).judges].sort().join(" and ")}`);
  return judged.some(lacksOne)
    ? `Decided by different judges, so their rates may not compare: ${listSome(named, 15)}.`
    : "";
}

function warnOf(ranking: Ranked[], seenOf: (each: Ranked) => Seen): string[] {
  const namesOf = (holds: (each: Ranked) => unknown) =>
    listSome(
      ranking.filter((each) => each.model.ci && holds(each)).map(({ model }) => model.name),
      15,
    );
  const ownJudges = namesOf((each) => seenOf(each).judgedItself);
  const corrected = namesOf(({ tally }) => correctionOf(tally));
  const uncorrected = namesOf((each) => seenOf(each).isJudged && !correctionOf(each.tally));
  return [
    ownJudges && `A judge decided on its own model's answers, as there was no other judge: ${ownJudges}.`,
    warnOfJudges(ranking, seenOf),
    corrected && uncorrected && `Corrected by reviews: ${corrected}. Still as the judges found: ${uncorrected}.`,
  ].filter(Boolean);
}

const COLUMNS = {
  Reviewed: ({ reviewed }: ModelSummary) => String(reviewed || "–"),
  "Before review": (model: ModelSummary) => percent(model.reviewed > 0 ? model.uncorrected_pass_rate : null),
};

function studyReviews(run: Run, options: SummaryOptions): Study {
  const [bar, { isPublic }] = [barOf(run, options), options];
  const byModel = new Map<string, Seen>();
  const seenOf = ({ model }: Ranked) => byModel.get(model.name) ?? new Seen();
  const agreement = studyAgreement();
  const doubtsOn = (pick: Ranked | undefined, ranking: Ranked[]) => {
    if (!pick) return [];
    const isShort = shortfallOf(pick, ranking, bar) !== undefined;
    // Left to itself, `review` goes by the run's own bar, and finishes any review that was begun.
    const isPlain = bar === barOf(run) && ranking.every((each) => each === pick || seenOf(each).reviewed.size === 0);
    const command = isPlain ? "review" : `review --models ${shellWord(pick.model.name)}`;
    const advise = (flags = "") => (isPublic ? "." : `: run ${commandOn(run, command + flags)}.`);
    return findDoubts(pick, seenOf(pick), isShort, advise);
  };
  return {
    add(record, task) {
      const { model, review, passed, rulings } = record;
      if (!review && !rulings) return;
      agreement.add(record, task);
      const seen = getOrAdd(byModel, model, () => new Seen());
      seen.isJudged ||= judgesVerdict(record) !== null;
      seen.judgedItself ||= rulings?.some(({ self }) => self) === true;
      for (const { judge } of rulings ?? []) seen.judges.add(judge);
      if (!review) return;
      seen.reviewed.add(`${task.unit} ${subjectOf(record).answer}`);
      seen.gained.set(task.id, (seen.gained.get(task.id) ?? 0) + Number(passed) - Number(review.was));
    },
    conclude: (ranking, report) => ({
      ...agreement.conclude(ranking, report),
      models: ranking.map((each) => ({
        reviewed: seenOf(each).reviewed.size,
        corrected: Boolean(each.model.ci && correctionOf(each.tally)),
        uncorrected_pass_rate: rateBeforeReview(each, seenOf(each), run.tasks),
      })),
      columns: COLUMNS,
      warnings: warnOf(ranking, seenOf),
      doubts: doubtsOn(pickIn(ranking, report), ranking),
    }),
  };
}

export const reviews: Plugin = {
  // A broken file would otherwise stop the run's reports, after its money is spent.
  planSteps: [({ notify }) => void readReviews(notify)],
  revisions: [
    (run, { notify = noop }) => {
      // An exported file may bring reviews of its own.
      const mayHaveReviews = isFile(REVIEWS_FILE) || !run.locations.every(isRunFolder);
      return mayHaveReviews && !run.corrections ? withReviews(run, notify) : run;
    },
  ],
  studies: [studyReviews],
};
