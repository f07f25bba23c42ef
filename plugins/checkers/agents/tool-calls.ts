/** `tool_calls`: all the calls that an answer makes, against those that it should make. */

import { z } from "zod";
import type { Answer, Checker } from "../../../eval.ts";
import {
  argumentFits,
  asText,
  clip,
  defineChecker,
  HARNESS,
  isDict,
  listSome,
  parseJson,
  verdict,
} from "../../../eval.ts";
import { ToolCallSchema } from "../../lib/chat-shapes.ts";

const KEYS = {
  calls: z.array(ToolCallSchema),
  ordered: z.boolean().default(false),
  allow_extra: z.boolean().default(false),
  arg_match: z.enum(["substring", "exact", "word"]).default("word"),
};
type Settings = z.infer<z.ZodObject<typeof KEYS>>;
type Made = Answer["tool_calls"][number];

/** For each wanted call, the indexes of the calls made that fit it. */
type Candidates = number[][];
/** By the index of a call made, the index of the wanted call that it stands for. */
type Pairs = Map<number, number>;

function findCandidates({ calls, arg_match }: Settings, made: Made[]): Candidates {
  const argumentsOf = ({ arguments: given }: Made) => (typeof given === "string" ? parseJson(given || "{}") : given);
  return calls.map(({ tool, args }) =>
    made.flatMap((call, index) => {
      const given = call.name === tool && (argumentsOf(call) ?? (call.arguments === null && {}));
      return isDict(given) && argumentFits(given, args, arg_match) ? index : [];
    }),
  );
}

/** A wanted call gives up its partner if it can take another, so that a loose one cannot use up a strict one's. */
function pairInAnyOrder(candidates: Candidates): Pairs {
  const pairs: Pairs = new Map();
  const seat = (wanted: number, tried: Set<number>): boolean => {
    const isWon = (index: number) => !tried.has(index) && seat(pairs.get(index) as number, tried.add(index));
    const partner = candidates[wanted].find((index) => !pairs.has(index)) ?? candidates[wanted].find(isWon);
    if (partner !== undefined) pairs.set(partner, wanted);
    return partner !== undefined;
  };
  for (const wanted of candidates.keys()) seat(wanted, new Set());
  return pairs;
}

function pairInOrder(candidates: Candidates): Pairs {
  const pairs: Pairs = new Map();
  let last = -1;
  for (const [wanted, fitting] of candidates.entries()) {
    const partner = fitting.find((index) => index > last);
    if (partner === undefined) continue;
    pairs.set(partner, wanted);
    last = partner;
  }
  return pairs;
}

const showCall = (name: unknown, given: unknown) => `${name}(${clip(asText(given), 200)})`;

function run(check: Settings, { tool_calls: made, truncated }: Answer) {
  const { calls, ordered, allow_extra } = check;
  const candidates = findCandidates(check, made);
  const pairs = pairInAnyOrder(candidates);
  const inOrder = ordered && pairs.size === calls.length ? pairInOrder(candidates) : pairs;
  const missing = calls.filter((_, wanted) => ![...pairs.values()].includes(wanted));
  const isWrong = (index: number) => !allow_extra || missing.some(({ tool }) => tool === made[index].name);
  const surplus = [...made.keys()].filter((index) => !pairs.has(index) && isWrong(index));
  const early = inOrder.size < pairs.size ? [...pairs.keys()].filter((index) => !inOrder.has(index)) : [];

  const missing_calls = missing.map(({ tool, args }) => showCall(tool, args));
  const show = (indexes: number[]) => indexes.map((index) => showCall(made[index].name, made[index].arguments));
  const faults = Object.entries({
    "did not call": missing_calls,
    "should not have called": show(surplus),
    "called too early:": show(early),
  }).flatMap(([fault, texts]) => (texts.length > 0 ? `${fault} ${listSome(texts)}` : []));
  if (faults.length > 0) {
    const wrong_calls = [...new Set([...surplus, ...early])].sort((a, b) => a - b);
    return { ...verdict(false, faults.join("; ")), facts: { wrong_calls, missing_calls } };
  }
  const detail = `called ${listSome(show([...made.keys()])) || "no tool"}`;
  // The part that was cut off may have held one call too many.
  return truncated && !allow_extra
    ? verdict(false, `${detail}, but the answer was cut off at the token limit`)
    : verdict(true, detail);
}

export const toolCalls: Checker = {
  ...defineChecker(KEYS, run),
  schema: defineChecker(KEYS, run).schema.refine(({ calls, allow_extra }) => !allow_extra || asText(calls) !== "[]", {
    path: ["calls"],
    error: 'is empty, so with "allow_extra" the check cannot fail',
  }),
  misfit: ({ calls }, task) =>
    (calls as Settings["calls"])
      .map(({ tool }) => HARNESS.checkers.tool_called.misfit?.({ type: "tool_called", tool }, task))
      .find(Boolean),
};

/** `tool_called` or `tool_not_called`, which also marks each call to its tool that fails it. */
export const markingCalls = (checker: Checker): Checker => ({
  ...checker,
  async run(check, answer, context) {
    const found = await checker.run(check, answer, context);
    if (found.passed) return found;
    const alone = await Promise.all(
      answer.tool_calls.map((call) => checker.run(check, { ...answer, truncated: false, tool_calls: [call] }, context)),
    );
    const wrong_calls = answer.tool_calls.flatMap(({ name }, at) =>
      name === check.tool && !alone[at].passed ? at : [],
    );
    const missing_calls = check.type === "tool_called" ? [showCall(check.tool, check.args)] : [];
    return { ...found, facts: { wrong_calls, missing_calls } };
  },
});
