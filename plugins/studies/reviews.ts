/** What the reports say of reviews: the rates before them, and what a pick that rests on a judge or on guesses still needs. */

import { sum } from "d3-array";
import { getOrInsertComputed, noop, unique } from "radashi";
import type { ModelSummary, Plugin, Ranked, Run, RunTask, Study, SummaryOptions } from "../../eval.ts";
import { asText, count, isFile, listSome, percent, Units } from "../../eval.ts";
import { correctionOf, isProvenOn, pickIn, shortfallOf } from "../lib/decision.ts";
import { requirementsOf } from "../lib/requirements.ts";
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
  /** What its passes that nobody has reviewed rest on. */
  readonly grounds = new Set<"judge" | "guess">();
  /** By task: how many those are. */
  readonly unsure = new Map<string, number>();
  judgedItself = false;
  readonly judges = new Set<string>();
  readonly reviewed = new Set<string>();
  readonly underOtherCriteria = new Set<string>();
  /** By task: the passes that reviews have added, less those that they took away. */
  readonly gained = new Map<string, number>();
}

function rateBeforeReview({ model, tally }: Ranked, { gained }: Seen, tasks: RunTask[]): number | null {
  if (model.pass_rate === null) return null;
  const units = Units.of(tasks, ({ id }) => {
    const cell = tally.cells.get(id);
    return cell?.scored ? [(cell.passed - (gained.get(id) ?? 0)) / cell.scored, cell.scored] : undefined;
  });
  return units.rate;
}

/** Ends a sentence with the command that takes these flags. */
type Advise = (flags?: string) => string;

/** A pick needs no review if it holds with every guessed or judged pass counted as a fail. */
function findDoubts(pick: Ranked, ranking: Ranked[], seen: Seen, advise: Advise): string[] {
  const [correction, reviewed] = [correctionOf(pick.tally), seen.reviewed.size];
  if (correction) {
    const more = ` --count ${Math.max(100, Math.ceil(reviewed / 50) * 100)}`;
    const mayHelp = correction.variance > 0 && shortfallOf(pick, ranking);
    return mayHelp ? [`More reviews would narrow its interval${advise(more)}`] : [];
  }
  const surePasses = (task: string) => (pick.tally.cells.get(task)?.passed ?? 0) - (seen.unsure.get(task) ?? 0);
  if (seen.grounds.size === 0 || isProvenOn(pick.tally, ranking, surePasses)) return [];
  if (!seen.grounds.has("judge")) {
    const ways = 'ask for a marked answer (such as "Answer: …"), name a judge with --judge, or review a sample';
    return [`Its rate rests on ${count(sum(seen.unsure.values()), "guessed verdict")}, so ${ways}${advise()}`];
  }
  const lack =
    reviewed > 0
      ? `and its ${count(reviewed, "reviewed answer")} ${reviewed > 1 ? "are" : "is"} not yet a random sample`
      : "whose verdicts nobody has reviewed";
  return [`Its rate rests on a judge, ${lack}${advise()}`];
}

/** Reviews can move the pick before their sample is done, and the next ones can move it back. */
function describeUnfinished({ underReview }: Run, pick: Ranked | undefined, advise: Advise): string[] {
  const isCorrectedPick = (name: string) => name === pick?.model.name && correctionOf(pick.tally);
  const parts = [...(underReview ?? [])]
    .filter(([name, { isStated }]) => isStated || !isCorrectedPick(name))
    .map(([name, { left, size }]) => `${left} of the ${size} reviews of ${name} ${left > 1 ? "remain" : "remains"}`);
  return parts.length > 0 ? [`${listSome(parts, 15)}${advise()}`] : [];
}

/** One judge is stricter than another. That a judge sits out for its own model is no difference. */
function warnOfJudges(ranking: Ranked[], seenOf: (each: Ranked) => Seen): string {
  const judged = ranking.filter((each) => each.model.ci && seenOf(each).judges.size > 0 && !correctionOf(each.tally));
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
  const changed = namesOf((each) => seenOf(each).underOtherCriteria.size);
  const outdated = count(new Set(ranking.flatMap((each) => [...seenOf(each).underOtherCriteria])).size, "answer");
  const reopened = listSome(ranking[0]?.tally.run.reopened ?? [], 15);
  return [
    changed && `The criteria have changed since the review of ${outdated}, which still counts: ${changed}.`,
    reopened && `Reopened, as reviews have passed answers that the search counted as misses: ${reopened}.`,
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
  const byModel = new Map<string, Seen>();
  const seenOf = ({ model }: Ranked) => byModel.get(model.name) ?? new Seen();
  const agreement = studyAgreement();
  const advising =
    (command: string): Advise =>
    (flags = "") =>
      options.isPublic ? "." : `: run ${commandOn(run, command + flags)}.`;
  const adviseOn = (pick: Ranked | undefined, ranking: Ranked[]) => {
    // Left to itself, `review` goes by the run's own requirements, and finishes any review that was begun.
    const isPlain =
      asText(requirementsOf(run)) === asText(requirementsOf({ ...run, asked: undefined })) &&
      ranking.every((each) => each === pick || seenOf(each).reviewed.size === 0);
    const advise = advising(isPlain || !pick ? "review" : `review --models ${shellWord(pick.model.name)}`);
    const doubts = pick ? findDoubts(pick, ranking, seenOf(pick), advise) : [];
    const unfinished = describeUnfinished(run, pick, advising("review"));
    const warnings = warnOf(ranking, seenOf);
    if (doubts.length === 0) return { warnings: [...warnings, ...unfinished] };
    return { warnings, doubts: unfinished.length > 0 ? unfinished : doubts };
  };
  return {
    add(record, task) {
      const { model, review, passed, rulings } = record;
      if (!review && !rulings && !record.guessed) return;
      agreement.add(record, task);
      const seen = getOrInsertComputed(byModel, model, () => new Seen());
      seen.isJudged ||= judgesVerdict(record) !== null;
      seen.judgedItself ||= rulings?.some(({ self }) => self) === true;
      for (const { judge } of rulings ?? []) seen.judges.add(judge);
      if (!review && passed) {
        seen.grounds.add(rulings ? "judge" : "guess");
        seen.unsure.set(task.id, (seen.unsure.get(task.id) ?? 0) + 1);
      }
      if (!review) return;
      if (review.criteria_changed) seen.underOtherCriteria.add(subjectOf(record).answer);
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
      ...adviseOn(pickIn(ranking, report), ranking),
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
