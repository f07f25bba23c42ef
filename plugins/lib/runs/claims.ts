/** Which of a model's records of a task count. A merge and a leaderboard both ask here. docs/runs.md gives the rules. */

import { greatest, max } from "d3-array";
import memoize from "memoize";
import { z } from "zod";
import type { Run, TrialRecord } from "../../../eval.ts";

/** One state of a user's application: when it was first asked, a hash of its files, and how many shards share it. */
export const EditionSchema = z.object({ at: z.iso.datetime(), code: z.string(), shards: z.int().optional() });
export type Edition = z.infer<typeof EditionSchema>;

declare module "../../../eval.ts" {
  interface RunInfo {
    /** Of each contestant that can change with no sign of that in its settings. */
    editions?: Record<string, Edition>;
  }
}

/** What a run's record and a board's result both tell. Of `rubric` and `review`, only their presence matters. */
export interface Claim extends Pick<TrialRecord, "trial" | "timestamp" | "status" | "passed" | "stale"> {
  score?: number | null;
  rubric?: unknown;
  review?: unknown;
  edition?: Edition;
  /** An error that says nothing of the model. */
  outage?: boolean;
  /** Only runs of the dev split have this answer. */
  dev?: boolean;
  /** Its prompt was tuned on the dev split, which holds for every later answer to it too. */
  tuned?: boolean;
  /** When a reused answer got this verdict, in milliseconds. */
  graded_at?: number;
  /** On a first trial: how many trials its run made of the task, if more than one. */
  trials?: number;
  /** On a first trial that is known only from runs which reused it. */
  reused?: boolean;
}

const CLOCKS_DIFFER_MS = 5 * 60_000;
export const isInFuture = (time: string | number) => Number(new Date(time)) > Date.now() + CLOCKS_DIFFER_MS;
/** A time in the future is unknown, and so the oldest. Otherwise nothing could ever replace what has it. */
export const timeOf = (time: string | number = 0) => (isInFuture(time) ? 0 : Number(new Date(time)) || 0);

const RUN_ID = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z-\w+$/;
/** In a results file, only a run's id tells when it began. */
export const startOf = (id: string) => (RUN_ID.test(id) ? id.replace(RUN_ID, "$1-$2-$3T$4:$5:$6.000Z") : "");

/** Gives the part of a record's claim that only its run can tell. */
export function contextIn({ info, records }: Run) {
  const answering = memoize(() => {
    const names = new Set<string>();
    for (const { model, answered } of records()) if (answered) names.add(model);
    return names;
  });
  // Earlier releases stored no editions, but an application's failure was its own then too.
  const applications = info.contestants.filter(
    ({ provider }) => !info.editions && /^(command|http)$/.test(provider ?? ""),
  );
  const tells = (model: string, lasting?: boolean) =>
    applications.some(({ name }) => name === model) || (lasting && answering().has(model));
  return ({ model, answered, lasting, cached, run_id, trial }: TrialRecord) => ({
    edition: info.editions?.[model],
    reused: (cached && trial === 1) || undefined,
    dev: info.scope?.by === "dev" || undefined,
    tuned: info.tuned,
    outage: (!answered && !tells(model, lasting)) || undefined,
    graded_at: (cached && Date.parse(run_id === info.run_id ? info.started_at : startOf(run_id))) || undefined,
  });
}

/** For the first trial's `trials`. */
export const trialsMade = (trial: number, made: number) => (trial === 1 && made > 1 ? made : undefined);

type Dated = Pick<Claim, "edition" | "timestamp">;
const beganAt = ({ edition, timestamp }: Dated) => timeOf(edition?.at ?? timestamp);

/** Those of an application's newest edition. Shards of the same files are one edition. */
export function ofNewestEdition<Each extends Dated>(all: Each[]): Each[] {
  const newest = greatest(all, ({ edition }) => (edition ? timeOf(edition.at) : -1))?.edition;
  if (!newest) return all;
  const isFellow = (own?: Edition) => own?.shards && own.shards === newest.shards && own.code === newest.code;
  return all.filter((each) => beganAt(each) >= timeOf(newest.at) || isFellow(each.edition));
}

/** From the strongest reason to the weakest. The first that tells two claims apart decides; else the later one wins. */
export function replaces(later: Claim, earlier: Claim): boolean {
  const leadIn = (measure: (claim: Claim) => number | boolean) => Number(measure(later)) - Number(measure(earlier));
  const lead =
    (later.timestamp !== earlier.timestamp && (later.edition || earlier.edition) && leadIn(beganAt)) ||
    leadIn(({ outage }) => !outage) ||
    leadIn(({ timestamp }) => timeOf(timestamp)) ||
    // From here on they are one answer, under two verdicts.
    leadIn(({ status }) => status !== "error") ||
    leadIn(({ stale }) => !stale) ||
    leadIn(({ review }) => Boolean(review)) ||
    (leadIn(({ passed, score }) => score ?? Number(passed)) === 0 && leadIn(({ rubric }) => Boolean(rubric))) ||
    (!later.review && leadIn(({ graded_at, timestamp }) => Math.max(timeOf(graded_at), timeOf(timestamp))));
  return Number(lead) >= 0;
}

/** Of two claims on one trial, the one that counts. The run that paid for an answer knows best how many it asked for. */
export function prevailing<Each extends Claim>(later: Each, earlier?: Each): Each {
  if (!earlier) return later;
  const winner = { ...(replaces(later, earlier) ? later : earlier), tuned: later.tuned || earlier.tuned };
  if (later.timestamp !== earlier.timestamp) return winner;
  const paying = [later, earlier].find(({ reused }) => !reused);
  const trials = paying ? paying.trials : max([later, earlier], (each) => each.trials);
  return { ...winner, trials, reused: paying ? undefined : true, dev: later.dev && earlier.dev };
}

/** When a task is asked again with fewer trials, the old further ones would outvote the new answers. */
export function withoutLeftOvers<Each extends Claim>(claims: Each[]): Each[] {
  const first = claims.find(({ trial, outage }) => trial === 1 && !outage);
  if (!first) return claims;
  return claims.filter(
    ({ trial, timestamp }) => trial <= (first.trials ?? 1) || timeOf(timestamp) >= timeOf(first.timestamp),
  );
}
