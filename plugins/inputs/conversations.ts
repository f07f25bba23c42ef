/** Tasks of several turns: tools that give results, and further turns of the user's. */

import { sum } from "d3-array";
import { shake } from "radashi";
import { z } from "zod";
import type { Answer, Check, Message, ModelRequest, Plugin, Plugins, Task } from "../../eval.ts";
import {
  AnyDict,
  argumentFits,
  asText,
  defineChecker,
  HARNESS,
  laterTurnsOf,
  parseJson,
  runCheck,
  strict,
  sumKnown,
  Text,
  textOf,
  tidy,
  totalOf,
  validate,
  verdict,
} from "../../eval.ts";
import { MessageSchema, toolList } from "../lib/chat-shapes.ts";
import { checksState } from "../lib/shared-keys.ts";

const FollowUpSchema = z.preprocess(
  (turn) => (typeof turn === "string" ? { prompt: turn } : turn),
  strict({ prompt: Text, checker: HARNESS.taskKeys.checker.optional() }),
);
const RESULT_KEYS = {
  result: z.unknown().optional(),
  results: z
    .array(strict({ when: AnyDict, result: z.unknown().refine((result) => result !== undefined, "is missing") }))
    .optional(),
};

/** What a tool gives back for a call: the first of its `results` that the arguments fit best, else its `result`. */
export function cannedResult({ tools }: Task, call: Answer["tool_calls"][number]): unknown {
  const tool = tools?.find(({ name }) => name === call.name) as z.infer<z.ZodObject<typeof RESULT_KEYS>> | undefined;
  const fitting = (how: "exact" | "word") => tool?.results?.find(({ when }) => argumentFits(call.arguments, when, how));
  return (fitting("exact") ?? fitting("word") ?? tool)?.result;
}

export type Ask = Parameters<Plugins["conversations"][number]>[2];
export type ResultOf = (call: Answer["tool_calls"][number]) => unknown;

/** A turn's calls and their results as messages, or undefined if a call has no result. They run one after another. */
async function answerCalls(turn: Answer, resultOf: ResultOf, turnNumber: number): Promise<Message[] | undefined> {
  const results: unknown[] = [];
  for (const call of turn.tool_calls) results.push(await resultOf(call));
  if (results.includes(undefined)) return undefined;
  const { ids = [], extras = [], ...echoed } = turn.echo ?? {};
  const tool_calls = turn.tool_calls.map((call, index) => ({
    id: ids[index] || `call_${turnNumber}_${index}`,
    type: "function",
    function: { name: call.name, arguments: asText(call.arguments) },
    extra_content: extras[index] ?? undefined,
  }));
  return [
    { role: "assistant", content: turn.text || null, tool_calls, ...echoed },
    ...tool_calls.map(({ id }, index) => ({ role: "tool", tool_call_id: id, content: asText(results[index]) })),
  ];
}

/** A message as a record keeps it, without what is only there to be sent back. */
function forTranscript({ role, content, tool_calls }: Message): Message {
  const calls = (tool_calls as { function: unknown }[] | undefined)?.map((call) => ({ function: call.function }));
  return shake({ role, content, tool_calls: calls });
}

function joinTurns(turns: Answer[], transcript: Message[]): Answer {
  const [earlier, last] = [turns.slice(0, -1), turns[turns.length - 1]];
  if (earlier.length === 0) return last;
  const total = (field: "cost_usd" | "input_tokens" | "output_tokens" | "wall_clock_s", of = turns) =>
    totalOf(of.map((turn) => turn[field]));
  const known = (field: "cached_tokens" | "cache_write_tokens" | "reasoning_tokens") =>
    sumKnown(turns.map((turn) => turn[field] ?? null));
  return {
    ...last,
    echo: undefined,
    earlier_turns: earlier.map(({ text }) => text),
    transcript: transcript.map(forTranscript),
    tool_calls: turns.flatMap(({ tool_calls }) => tool_calls),
    reasoning: turns.flatMap(({ reasoning }) => reasoning ?? []).join("\n\n") || null,
    latency_s: last.latency_s === null ? null : tidy(last.latency_s + (total("wall_clock_s", earlier) ?? 0)),
    wall_clock_s: total("wall_clock_s"),
    input_tokens: total("input_tokens"),
    output_tokens: total("output_tokens"),
    cached_tokens: known("cached_tokens"),
    cache_write_tokens: known("cache_write_tokens") ?? undefined,
    reasoning_tokens: known("reasoning_tokens"),
    cost_usd: total("cost_usd"),
    charges: turns.flatMap(({ charges = [] }) => charges),
    attempts: sum(turns.map(({ attempts }) => attempts)),
  };
}

/** `max_turns` bounds the model's turns after each of the user's. */
export async function converse(task: Task, opening: ModelRequest, ask: Ask, resultOf: ResultOf): Promise<Answer> {
  const [turns, transcript, followUps]: [Answer[], Message[], string[]] = [[], [], [...(task.follow_ups ?? [])]];
  for (let sinceUser = 1; ; sinceUser++) {
    const turn = await ask({ ...opening, messages: [...opening.messages, ...transcript] });
    turns.push(turn);
    if (turn.refusal || turn.truncated || turn.malformed) break;
    if (turn.tool_calls.length > 0) {
      const results = await answerCalls(turn, resultOf, turns.length);
      if (!results) break;
      if (sinceUser === laterTurnsOf(task)?.max_turns)
        return { ...joinTurns(turns, transcript), stop_reason: "max_turns" };
      transcript.push(...results);
    } else {
      const content = followUps.shift();
      if (content === undefined) break;
      transcript.push({ role: "assistant", content: turn.text }, { role: "user", content });
      sinceUser = 0;
    }
  }
  return joinTurns(turns, transcript);
}

/** The reply to the user's nth turn, with the calls made on the way to it. Undefined if the talk never got that far. */
function replyTo(userTurn: number, answer: Answer): (Answer & { earlierCalls: number }) | undefined {
  const replies = [{ text: "", tool_calls: [] as Answer["tool_calls"] }];
  for (const message of answer.transcript ?? []) {
    const reply = replies[replies.length - 1];
    if (message.role === "user") replies.push({ text: "", tool_calls: [] });
    if (message.role !== "assistant") continue;
    reply.text = textOf(message);
    for (const { function: call } of (message.tool_calls ?? []) as {
      function: { name: string; arguments: string };
    }[]) {
      reply.tool_calls.push({ name: call.name, arguments: parseJson(call.arguments) ?? call.arguments });
    }
  }
  if (userTurn > replies.length) return undefined;
  const earlierCalls = sum(replies.slice(0, userTurn - 1).map(({ tool_calls }) => tool_calls.length));
  if (userTurn === replies.length)
    return { ...answer, earlierCalls, tool_calls: answer.tool_calls.slice(earlierCalls) };
  const end = (answer.transcript ?? []).flatMap(({ role }, index) => (role === "user" ? index : []))[userTurn - 1];
  const transcript = answer.transcript?.slice(0, end - 1);
  return { ...answer, ...replies[userTurn - 1], earlierCalls, truncated: false, transcript };
}

/** What a follow-up's checker becomes: its checks, on the reply to one turn of the user's. */
const onTurn = defineChecker(
  { turn: z.int().min(1), checks: z.array(z.custom<Check>()) },
  async ({ turn, checks }, answer, context) => {
    const reply = replyTo(turn, answer);
    if (!reply) return verdict(false, `the conversation ended before turn ${turn}`);
    if (checks.length === 0) return verdict(true, `reached turn ${turn}`);
    const result = await runCheck({ type: "all", checks }, reply, context);
    const wrong_calls = (result.facts?.wrong_calls as number[] | undefined)?.map((index) => index + reply.earlierCalls);
    return {
      ...result,
      detail: `turn ${turn}: ${result.detail}`,
      marks: reply.text === answer.text ? result.marks : undefined,
      facts: shake({ ...result.facts, wrong_calls }),
    };
  },
  {
    misfit: (check, { follow_ups = [] }) =>
      Number(check.turn) <= follow_ups.length && checksState(check)
        ? `the state is known only after the last turn, so the checker of turn ${check.turn} cannot be "of" it`
        : undefined,
  },
);

/** Leaves a task with its follow-ups' texts, and one checker that holds their checks and its own. */
const readFollowUps: Plugins["taskSteps"][number] = (draft, _, next) => {
  const { value, place } = draft.source;
  if (value.follow_ups === undefined) return next(draft);
  const turns = validate(z.object({ follow_ups: z.array(FollowUpSchema) }), draft.source).follow_ups;
  if (turns.length === 0) return next({ ...draft, source: { value: { ...value, follow_ups: undefined }, place } });
  // The last turn always has a check, so that a conversation which broke off cannot pass on an earlier reply.
  const checked = turns.flatMap(({ checker }, index) =>
    checker || index === turns.length - 1 ? { checker, index } : [],
  );
  const checks = checked.map(({ checker, index }) => ({
    type: "turn",
    turn: index + 2,
    checks: checker ? [checker] : [],
  }));
  const isGraded = value.checker !== undefined || turns.some(({ checker }) => checker);
  const checker = isGraded
    ? { type: "all", checks: [...checks, ...(value.checker ? [value.checker] : [])] }
    : undefined;
  const placeAsWritten = (keys: PropertyKey[] = []) => {
    const [key, , position, ...rest] = keys;
    if (key !== "checker" || typeof position !== "number") return place(keys);
    return place(
      checked[position] ? ["follow_ups", checked[position].index, "checker", ...rest.slice(2)] : ["checker", ...rest],
    );
  };
  return next({
    ...draft,
    source: { value: { ...value, checker, follow_ups: turns.map(({ prompt }) => prompt) }, place: placeAsWritten },
  });
};

export const conversations: Plugin = {
  taskKeys: {
    messages: z.array(MessageSchema).min(1),
    tools: toolList(RESULT_KEYS),
    max_turns: z.int().min(1).max(100),
    follow_ups: z.array(z.union([Text, FollowUpSchema])).max(100),
  },
  taskSteps: [readFollowUps],
  checkers: { turn: onTurn },
  conversations: [(task, opening, ask) => converse(task, opening, ask, (call) => cannedResult(task, call))],
};
