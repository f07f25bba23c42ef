/** What the reports say of reviews: the rates before them, and what a pick that rests on a judge still needs. */

import path from "node:path";
import { unique } from "radashi";
import type { ModelSummary, Ranked, Run, RunTask, Study, SummaryOptions } from "../../eval.ts";
import {
  commandFor,
  count,
  DEFAULTS,
  getOrAdd,
  isRunFolder,
  listSome,
  meanOf,
  PROGRAM,
  percent,
  quantileForPickOf,
  realIfAny,
  tidy,
  toUnits,
  wilsonInterval,
} from "../../eval.ts";
import { judgesVerdict } from "../lib/reviews/correction.ts";
import { subjectOf } from "../lib/reviews/store.ts";
import { studyAgreement } from "./agreement.ts";

/** What one model's records tell. */
class Seen {
  isJudged = false;
  judgedItself = false;
  readonly judges = new Set<string>();
  readonly reviewed = new Set<string>();
  /** By task: the passes that reviews have added, less those that they took away. */
  readonly gained = new Map<string, number>();
}

export const shellWord = (text: string) => (/^[\w@/.:+,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** Also for merged runs, which are reviewed together. An export holds no prompts, so its own run must be named. */
export function commandOn(run: Run, command: string): string {
  const names = run.locations.every(isRunFolder) ? run.locations.map((folder) => path.basename(folder)) : ["RUN"];
  return commandFor(run, command) ?? `\`${PROGRAM} ${command} ${names.join(" ")}\``;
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
  const { correction } = pick.tally;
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
  const judged = ranking.filter((each) => each.estimate && seenOf(each).isJudged && !each.tally.correction);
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
      ranking.filter((each) => each.estimate && holds(each)).map(({ model }) => model.name),
      15,
    );
  const ownJudges = namesOf((each) => seenOf(each).judgedItself);
  const corrected = namesOf(({ tally }) => tally.correction);
  const uncorrected = namesOf((each) => seenOf(each).isJudged && !each.tally.correction);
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

export function studyReviews(run: Run, { bar = DEFAULTS.bar, isPublic }: SummaryOptions): Study {
  const byModel = new Map<string, Seen>();
  const seenOf = ({ model }: Ranked) => byModel.get(model.name) ?? new Seen();
  const agreement = studyAgreement();
  const doubtsOn = (pick: Ranked, ranking: Ranked[]) => {
    const { rate = 0, size = 1 } = pick.estimate ?? {};
    const isShort = wilsonInterval(rate, size, quantileForPickOf(realIfAny(ranking).length))[0] < bar;
    // Left to itself, `review` goes by the run's own bar, and finishes any review that was begun.
    const isPlain =
      bar === (run.info.options.bar ?? DEFAULTS.bar) &&
      ranking.every((each) => each === pick || seenOf(each).reviewed.size === 0);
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
    conclude: (ranking, pick) => ({
      ...agreement.conclude(ranking),
      models: ranking.map((each) => ({
        reviewed: seenOf(each).reviewed.size,
        corrected: Boolean(each.estimate && each.tally.correction),
        uncorrected_pass_rate: rateBeforeReview(each, seenOf(each), run.tasks),
      })),
      columns: COLUMNS,
      warnings: warnOf(ranking, seenOf),
      doubts: pick && doubtsOn(pick, ranking),
    }),
  };
}
