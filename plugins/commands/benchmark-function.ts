/** benchmark(): tests any function, with any input and response. It writes nothing. */

import { inspect } from "node:util";
import pLimit from "p-limit";
import { mapValues } from "radashi";
import { z } from "zod";
import type { Answer, Check, Dict, Plugins, Verdict } from "../../eval.ts";
import {
  AnyDict,
  asText,
  checkNeeds,
  DEFAULTS,
  describe,
  HARNESS,
  InputError,
  isDict,
  loadBuiltIns,
  newAnswer,
  runCheck,
  Share,
  startTimer,
  strict,
  Text,
  validate,
} from "../../eval.ts";
import { readCheck } from "../lib/expected.ts";
import { withThinkingApart } from "../lib/reading/thinking.ts";
import { asksJudges } from "../lib/rulings.ts";
import { aFunction, type Grade, readGrade, unlessAborted } from "../lib/user-code.ts";
import { averageOf } from "../lib/verdicts.ts";

export interface BenchmarkCase<Input, Expected = unknown> {
  name?: string;
  input: Input;
  expected?: Expected;
  params?: Dict;
}

export interface BenchmarkOptions<Input, Output, Expected = unknown> {
  target(input: Input, params: Dict): Output | Promise<Output>;
  cases: readonly BenchmarkCase<Input, Expected>[];
  evaluators?: readonly (
    | ((response: Output, testCase: BenchmarkCase<Input, Expected>) => Grade | Promise<Grade>)
    | Check
  )[];
  variants?: readonly { name: string; params?: Dict }[];
  params?: Dict;
  threshold?: number;
  /** 1 unless given, since a target may not be safe to call twice at once. */
  concurrency?: number;
  /** Seconds a call. */
  timeout?: number;
}

const BenchmarkOptionsSchema = strict({
  target: aFunction(),
  cases: z.array(z.looseObject({ params: AnyDict.optional() })),
  evaluators: z.array(z.union([aFunction(), AnyDict], "must be functions or checkers")).optional(),
  variants: z.array(strict({ name: Text, params: AnyDict.optional() })).optional(),
  params: AnyDict.optional(),
  threshold: Share.optional(),
  concurrency: HARNESS.optionKeys.concurrency.optional(),
  timeout: HARNESS.optionKeys.timeout.optional(),
});

export interface CaseResult<Output> {
  name: string;
  variant: string | null;
  passed: boolean;
  score: number;
  response: Output | undefined;
  detail: string | null;
  error: string | null;
  durationS: number;
}

/** Plain data is copied, so that a target which edits its parameters changes no other call's. */
function copyPlain<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copyPlain) as T;
  if (!isDict(value) || Object.getPrototypeOf(value) !== Object.prototype) return value;
  return mapValues(value, copyPlain) as T;
}

/** A response as checker specs see it. It may be anything, even circular. */
function responseText(response: unknown): string {
  try {
    return asText(response);
  } catch {
    return inspect(response);
  }
}

type Evaluate<Output> = (response: Output, answer: Answer) => Promise<Verdict>;
type Outcome<Output> = Omit<CaseResult<Output>, "name" | "variant">;

async function callAndEvaluate<Output>(
  call: () => Output | Promise<Output>,
  evaluate: Evaluate<Output>,
  timeout: number,
): Promise<Outcome<Output>> {
  const failed = { passed: false, score: 0, detail: null };
  const controller = new AbortController();
  const cancelTimer = startTimer(timeout, () => controller.abort(`timed out after ${timeout} s`));
  const started = performance.now();
  const [called] = await Promise.allSettled([unlessAborted(controller.signal, call)]);
  const durationS = (performance.now() - started) / 1000;
  cancelTimer();
  if (called.status === "rejected")
    return { ...failed, response: undefined, error: describe(called.reason), durationS };
  const response = called.value;
  try {
    const { passed, score, detail } = await evaluate(
      response,
      withThinkingApart(newAnswer({ text: responseText(response) })),
    );
    return { passed, score, detail, response, error: null, durationS };
  } catch (error) {
    return { ...failed, response, error: `the checker failed: ${describe(error)}`, durationS };
  }
}

/** A case's evaluators as one, with the checkers among them validated. */
function prepareCase<Input, Output, Expected>(
  { evaluators = [], threshold = 1 }: BenchmarkOptions<Input, Output, Expected>,
  testCase: BenchmarkCase<Input, Expected>,
  name: string,
  checkers: Plugins["checkers"],
) {
  const steps = (evaluators.length > 0 ? evaluators : [() => true]).map((evaluator, position) => {
    const place = () => `benchmark(): evaluators[${position}] for ${name}`;
    if (typeof evaluator === "function") return evaluator;
    const check = readCheck({ value: evaluator, place }, testCase.expected, checkers);
    if (asksJudges(check, checkers))
      throw new InputError(`${place()}: there is no judge here. Use run() for judged tasks.`);
    return check;
  });
  const evaluate: Evaluate<Output> = async (response, answer) => {
    const verdicts: Verdict[] = [];
    for (const step of steps) {
      const isOwn = typeof step === "function";
      verdicts.push(
        isOwn
          ? readGrade(await step(response, testCase), "evaluator")
          : await runCheck(step, answer, { checkers, sandbox: true }),
      );
    }
    return averageOf(verdicts, threshold);
  };
  const checks = steps.filter((step) => typeof step !== "function");
  return { testCase, evaluate, id: name, file: "benchmark()", checker: { type: "all", checks } };
}

export async function benchmark<Input, Output, Expected = unknown>(
  options: BenchmarkOptions<Input, Output, Expected>,
): Promise<{ total: number; passedCount: number; results: CaseResult<Output>[] }> {
  validate(BenchmarkOptionsSchema, { value: options, place: () => "benchmark()" });
  const { target, variants = [], concurrency = 1, timeout = DEFAULTS.timeout } = options;
  const { checkers } = await loadBuiltIns();
  const cases = options.cases.map((each, index) =>
    prepareCase(options, each, each.name ?? `case ${index + 1}`, checkers),
  );
  await checkNeeds(cases, { checkers, sandbox: true });
  const slots = pLimit(concurrency);
  const pending = cases.flatMap(({ id: name, testCase, evaluate }) =>
    (variants.length > 0 ? variants : [undefined]).map(async (variant) => {
      const call = () =>
        target(testCase.input, copyPlain({ ...options.params, ...variant?.params, ...testCase.params }));
      const outcome = await slots(() => callAndEvaluate(call, evaluate, timeout));
      return { name, variant: variant?.name ?? null, ...outcome };
    }),
  );
  const results = await Promise.all(pending);
  return { total: results.length, passedCount: results.filter(({ passed }) => passed).length, results };
}
