/** A result is the public part of a trial's record. This file turns one into the other, and says which ones count. */

import { group, sort } from "d3-array";
import { mapValues, pick } from "radashi";
import { z } from "zod";
import type { Catalog, Dict, ModelEntry, RunTask, TrialRecord } from "../../../eval.ts";
import { AnswerSchema, asText, hash, judgeCostOf, newAnswer, RECORD_KEYS, Share, withCost } from "../../../eval.ts";
import { PricesSchema } from "../../lib/costs/pricing.ts";
import { checkersVerdict } from "../../lib/reviews/revision.ts";
import type { Ruling } from "../../lib/rulings.ts";
import { EditionSchema, ofNewestEdition, prevailing, timeOf, withoutLeftOvers } from "../../lib/runs/claims.ts";
import { identify, matchTasks } from "../../lib/runs/identity.ts";
import { isOfVersion } from "../../lib/runs/merging.ts";

/** A judge's `charges` are kept only where a price, and not a bill, decides the cost. */
const COST_KEYS = AnswerSchema.pick({ cost_usd: true, charges: true }).shape;
const JudgeSchema = z.object({
  judge: z.string(),
  model: z.string().optional(),
  score: z.number().optional(),
  self: z.boolean().optional(),
  ...COST_KEYS,
});
type Judge = z.infer<typeof JudgeSchema>;

const Mark = z.literal(true).optional();
/** What a record says of how it ended. A line has each only where it holds. */
const MARKS = {
  truncated: Mark,
  settled: Mark,
  malformed: Mark,
  lasting: Mark,
  guessed: Mark,
  unreadable: Mark,
  repairable: Mark,
};

/** All that is published of a trial, in the order of a line. No key may hold free text. */
export const ResultSchema = z.object({
  task: z.string(),
  trial: z.int().positive(),
  status: RECORD_KEYS.status,
  passed: RECORD_KEYS.passed,
  score: Share.optional(),
  timestamp: z.iso.datetime(),
  /** These seven are a `Claim`'s. */
  trials: z.int().optional(),
  reused: z.boolean().optional(),
  graded_at: z.int().optional(),
  edition: EditionSchema.optional(),
  outage: z.boolean().optional(),
  dev: z.boolean().optional(),
  tuned: z.boolean().optional(),
  answered: z.boolean().optional(),
  ...MARKS,
  ...COST_KEYS,
  ...AnswerSchema.pick({ input_tokens: true, output_tokens: true, latency_s: true, wall_clock_s: true }).shape,
  cached_tokens: AnswerSchema.shape.cached_tokens,
  prices: PricesSchema.optional(),
  production_cache: z.object({ read: z.number(), written: z.number() }).optional(),
  rubric: z.array(JudgeSchema).optional(),
  rulings: z.array(JudgeSchema).optional(),
  /** Tells which answer this is, but only to those who have the task. 0.2.0 did not store it. */
  seal: z.string().optional(),
  /** `answer` is the first trial that gave the same answer, for a result with no seal. */
  review: z
    .object({ was: z.boolean(), is_sampled: z.boolean(), criteria_changed: z.boolean().optional(), answer: z.int() })
    .optional(),
  /** Names the results from among which one random sample of reviews was drawn. */
  sample: z.string().optional(),
  /** The verdict that it had then, if that was another. */
  drawn_as: z.boolean().optional(),
  /** Known only from a summary, so its costs and times are the model's averages. */
  carried: z.boolean().optional(),
  task_hash: RECORD_KEYS.task_hash,
  copy: z.int().optional(),
  prompt_hash: RECORD_KEYS.prompt_hash,
});
export type Result = z.infer<typeof ResultSchema>;

/** One model's results, by task version and trial. */
export type Results = Map<string, Result>;

export const toTimestamp = (text: string) => new Date(Date.parse(text) || 0).toISOString();

type Paid = Pick<Result, "cost_usd" | "charges">;
const costIn = ({ cost_usd, charges }: Paid): Paid => ({
  cost_usd,
  charges: charges?.some(({ billed_usd }) => billed_usd === null) ? charges : undefined,
});

/** Undefined for a verdict that was made up. */
export function toResult(record: TrialRecord, judgesModels: Map<string, string>): Result | undefined {
  const { status, passed, score, rulings = [] } = record;
  if (record.simulated || rulings.some(({ simulated }) => simulated)) return undefined;
  const publish = (replies: (Omit<Ruling, "question_hash"> & Partial<Judge>)[]) => {
    const judges = replies
      .filter(({ simulated, error }) => !simulated && !error)
      .map(({ judge, self = judge === record.model, ...reply }) =>
        JudgeSchema.parse({
          judge,
          model: judgesModels.get(String(judge)),
          score: reply.score,
          self: self || undefined,
          ...costIn({ cost_usd: null, ...reply }),
        }),
      );
    return judges.length > 0 ? judges : undefined;
  };
  return {
    ...pick(record, ["task", "trial", "task_hash", "prompt_hash", "drawn_as"]),
    ...pick(record, ["input_tokens", "output_tokens", "latency_s", "wall_clock_s"]),
    ...costIn(record),
    // Only such a record can be priced again.
    ...(record.cached_tokens !== undefined && { charges: record.charges, cached_tokens: record.cached_tokens ?? 0 }),
    prices: record.prices && PricesSchema.safeParse(record.prices).data,
    status,
    passed,
    score: score === null || score === Number(passed) ? undefined : score,
    timestamp: toTimestamp(record.timestamp),
    answered: record.answered && undefined,
    ...mapValues(MARKS, (_, mark) => (record[mark] ? true : undefined)),
    rubric: publish(
      Object.entries(record.rubric ?? {}).flatMap(([judge, { score, ...reply }]) =>
        score === null ? [] : { ...reply, judge, score },
      ),
    ),
    rulings: publish(rulings),
    review: record.review && {
      ...pick(record.review, ["was", "is_sampled", "criteria_changed"]),
      answer: record.trial,
    },
  };
}

const BLANK = {
  ...newAnswer({}),
  ...{ run_id: "", category: null, check_detail: null, error: null, rubric_mean: null, cached: false },
  ...{ slug: null, settings_hash: null, sampling_sent: null, request_hash: null },
};

export function toRecord(result: Result, model: string, variant: string | null): TrialRecord {
  const reply = ({ cost_usd, self = false }: Judge) => ({ cost_usd, self, rationale: null, error: null });
  const judgements = result.rubric?.map((each) => [each.judge, { ...reply(each), score: each.score, scores: null }]);
  const rubric = judgements ? Object.fromEntries(judgements) : null;
  const rulings = result.rulings?.map((each) => ({ ...reply(each), judge: each.judge, question_hash: "" }));
  const judge_cost_usd = judgeCostOf({ rubric, rulings });
  return Object.assign({}, BLANK, result, {
    model,
    variant,
    text: result.review ? String(result.seal ?? result.review.answer) : "",
    score: result.score ?? (result.passed === null ? null : Number(result.passed)),
    refusal: result.status === "refused",
    truncated: result.truncated ?? false,
    answered: result.answered ?? true,
    rubric,
    rulings,
    judge_cost_usd,
    spent_usd: (result.cost_usd ?? 0) + (judge_cost_usd ?? 0),
  });
}

/** At today's prices, as far as the catalog still has them. */
export function reprice(result: Result, entry: ModelEntry | undefined, catalog: Catalog): Result {
  const atPriceOf = <Each extends Paid>(paid: Each, own?: ModelEntry) =>
    own && paid.charges ? withCost(paid, own) : paid;
  const repriceJudge = (reply: Judge) => {
    const own = catalog.get(reply.judge);
    return (own?.model ?? reply.judge) === reply.model ? atPriceOf(reply, own) : reply;
  };
  const [rubric, rulings] = [result.rubric?.map(repriceJudge), result.rulings?.map(repriceJudge)];
  return { ...atPriceOf(result, entry), rubric, rulings };
}

/** Not by id, since a row's number shifts when one above it is deleted. */
const versionOf = ({ task, task_hash, copy = 0, prompt_hash }: Result) =>
  asText(task_hash === null ? [task] : [task_hash, copy, prompt_hash]);

export const keyOf = (result: Result) => `${versionOf(result)} ${result.trial}`;

/** All that grading found, before any review. */
const gradingOf = ({ passed, review, score, rubric, rulings, ...marks }: Result) =>
  asText([
    review?.was ?? passed,
    score,
    Object.keys(MARKS).map((mark) => (marks as Dict)[mark]),
    [rubric, rulings].map((replies) => replies?.map(({ judge, score }) => [judge, score])),
  ]);

/** Under a person's verdict or, for null, under the checker's again. */
export function withVerdict(result: Result, verdict: boolean | null): Result {
  const was = checkersVerdict(result);
  const review = verdict === null ? undefined : { was, is_sampled: false, answer: result.trial, ...result.review };
  const passed = verdict ?? was;
  if (passed === result.passed) return { ...result, review };
  const status = result.status === "refused" ? result.status : passed ? "pass" : "fail";
  return { ...result, review, passed, status, score: undefined };
}

/** Of two calls, the one that counts. If both gave the same answer, it keeps the other's review and place in a sample. */
function ofTwoCalls(given: Result, known?: Result): Result {
  const result = prevailing(given, known);
  if (!given.seal || given.seal !== known?.seal) return result;
  const reviewed = [given, known].find(({ review }) => review);
  const drawn = [result, given, known].find(({ sample }) => sample) ?? result;
  const group = drawn.drawn_as ?? checkersVerdict(drawn);
  const { review, ...revised } = withVerdict(result, reviewed?.passed ?? null);
  return {
    ...revised,
    review: review && { ...reviewed?.review, ...review, is_sampled: drawn.review?.is_sampled === true },
    sample: drawn.sample,
    drawn_as: group === checkersVerdict(result) ? undefined : group,
  };
}

/** Keeps the newest answer to each trial, under its newest verdict. */
export function addResult(results: Results, given: Result): void {
  const key = keyOf(given);
  const known = results.get(key);
  if (known?.timestamp !== given.timestamp || known.carried) return void results.set(key, ofTwoCalls(given, known));
  // A run that reuses an answer may have other ids, older prices, a later date and no sample, none of which is news.
  const isRepeated = gradingOf(given) === gradingOf(known);
  const result = prevailing(given, isRepeated ? { ...known, graded_at: given.graded_at } : known);
  const kept = {
    task: known.task,
    seal: given.seal ?? known.seal,
    cost_usd: known.cost_usd,
    charges: known.charges,
    ...(isRepeated && { graded_at: known.graded_at }),
  };
  const { sample, drawn_as, review: drawn } = result.sample ? result : known;
  const review = result.review && { ...result.review, is_sampled: Boolean(sample && drawn?.is_sampled) };
  results.set(key, { ...result, ...kept, review, sample, drawn_as });
}

export function toResults(list: Iterable<Result>): Results {
  const results: Results = new Map();
  for (const result of list) addResult(results, result);
  return results;
}

/** The results of each task version, with the version that was answered last at the front. */
export function byVersion(results: Iterable<Result>): Result[][] {
  const newestFirst = sort(results, ({ timestamp }) => -timeOf(timestamp));
  return [...group(newestFirst, versionOf).values()];
}

/** What a model has for today's tasks, by their ids. */
export interface Coverage {
  counted: Map<string, Result[]>;
  /** Tasks that it has answered only in another version, and whether that one asked the same. */
  outdated: Map<string, { asksTheSame: boolean }>;
}

export function coverageOf(results: Results, tasks: RunTask[], variant: string | null): Coverage {
  const unused = new Set(byVersion(ofNewestEdition([...results.values()])));
  const byHash = group(unused, ([{ task_hash, copy = 0 }]) => `${task_hash} ${copy}`);
  const counted: Coverage["counted"] = new Map();
  for (const task of tasks) {
    const candidates = byHash.get(`${task.hash} ${task.copy ?? 0}`);
    const trials = candidates?.find(([result]) => isOfVersion(result, task, variant));
    if (!trials) continue;
    counted.set(task.id, withoutLeftOvers(trials));
    unused.delete(trials);
  }
  const lacking = tasks.filter(({ id }) => !counted.has(id)).map((task) => identify(task, variant));
  const older = matchTasks(
    lacking,
    Array.from(unused, ([{ task, prompt_hash }]) => ({ id: task, hash: "", prompt: prompt_hash })),
  );
  const outdated: Coverage["outdated"] = new Map();
  for (const { id, prompt } of lacking) {
    if (older.has(id)) outdated.set(id, { asksTheSame: older.get(id)?.prompt === prompt });
  }
  return { counted, outdated };
}

/** A hash of the tasks and of how a model did on them. */
export const searchBasis = (results: Result[], tasks: RunTask[]) =>
  hash([tasks.map((task) => task.hash).sort(), results.map((result) => keyOf(result) + result.status).sort()]).slice(
    0,
    12,
  );
