/** Simulated models and judges: they spend nothing, and answer from a task's examples by a seeded draw. */

import { sum } from "d3-array";
import { z } from "zod";
import type { Contestant, Examples, LineUp, Notify, Plugin, Provider, Question, Setup, Task } from "../../eval.ts";
import {
  asText,
  count,
  DEFAULTS,
  hash,
  newAnswer,
  noteFaults,
  Share,
  testPython,
  textOf,
  usesPython,
} from "../../eval.ts";

declare module "../../eval.ts" {
  interface ModelEntry {
    pass_rate?: number;
    latency_s?: number;
  }
}

/** A model with no examples to choose among gives the expected value, or misses it. */
function answersTo({ examples, expected }: Task): Examples {
  const or = (replies: Examples["pass"] = [], text: string) =>
    replies.length > 0 ? replies : [{ text, tool_calls: [] }];
  return {
    pass: or(examples?.pass, asText(expected ?? "A simulated answer.")),
    fail: or(examples?.fail, "A simulated miss."),
  };
}

/** What a judge would find, by the question's field. `shift` varies it. */
const FINDINGS: Record<string, (question: Question, isGood: boolean, shift: number) => unknown> = {
  scores: ({ criteria }, isGood, shift) => criteria.map((_, index) => (isGood ? 8 : 4) + ((index * index + shift) % 3)),
  verdicts: ({ criteria }, isGood, shift) => criteria.map((_, index) => isGood || index !== shift % criteria.length),
  better: ({ side }, isGood, shift) => (isGood ? (shift > 0 ? "tie" : side) : side === "A" ? "B" : "A"),
};

/** A judge rates the task's passing answers high and any other low. When its draw fails, it decides the other way. */
function findingsOn(task: Task, question: Question): Examples {
  const { field, about } = question;
  const good = field === "scores" ? (task.examples?.pass ?? []) : answersTo(task).pass;
  const replies = (isGood: boolean) =>
    [0, 1, 2].map((shift) => {
      const reply = { [field]: FINDINGS[field](question, isGood, shift), rationale: "A simulated judgement." };
      return { text: asText(reply), tool_calls: [] };
    });
  const isGood = good.some(({ text }) => text === about);
  return { pass: replies(isGood), fail: replies(field === "scores" ? isGood : !isGood) };
}

/** Picks one of the script's replies by a seeded draw, and makes up plausible figures for it. */
const simulate: Provider["ask"] = async ({ entry, profile }, { messages, script, trial, copy }) => {
  const opening = messages.filter((message) => message.role === "user");
  const draw = (purpose: string) =>
    Number.parseInt(hash([purpose, profile.name, opening, copy ? [trial, copy] : trial]).slice(0, 8), 16) / 2 ** 32;
  const replies = (draw("outcome") < (entry.pass_rate ?? 1) ? script?.pass : script?.fail) ?? [];
  const { text = "A simulated answer.", tool_calls = [] } = replies[Math.floor(draw("reply") * replies.length)] ?? {};
  const calls = messages.at(-1)?.role === "tool" ? [] : tool_calls;
  const seconds = (entry.latency_s ?? 1) * (0.5 + draw("latency"));
  return newAnswer({
    text,
    tool_calls: calls,
    stop_reason: calls.length > 0 ? "tool_calls" : "stop",
    latency_s: seconds / 3,
    wall_clock_s: seconds,
    input_tokens: Math.ceil(sum(messages.map((message) => textOf(message).length)) / 4),
    output_tokens: Math.ceil((text + asText(calls)).length / 4),
  });
};

const isSimulated = ({ profile }: Contestant) => profile.simulated;

/** A rehearsal should work on any machine, so it leaves out the tasks that this one cannot check. */
async function withoutUncheckable(lineUp: LineUp, { options }: Setup, notify: Notify): Promise<LineUp> {
  const tasks = lineUp.tasks.filter((task) => !usesPython(task));
  const left = lineUp.tasks.length - tasks.length;
  if (left === 0 || tasks.length === 0 || !lineUp.contestants.every(isSimulated)) return lineUp;
  const faults: string[] = [];
  await testPython(options.sandbox ?? DEFAULTS.sandbox).catch(noteFaults(faults));
  if (faults.length === 0) return lineUp;
  notify(`This simulated run leaves out ${count(left, "Python task")}: ${faults[0]}`);
  return { ...lineUp, tasks };
}

/** Made-up judgements would give a real model made-up figures, and a search has no use for what it cannot pick. */
function keepSimulationApart({ tasks, contestants, judges }: LineUp, { options }: Setup, notify: Notify): LineUp {
  const isReal = (each: Contestant) => !isSimulated(each);
  const real = contestants.filter(isReal);
  if (real.length === 0) return { tasks, contestants, judges };
  const left = options.pick ? contestants.length - real.length : 0;
  if (left > 0) notify(`Left out of the search: ${count(left, "simulated model")}.`);
  return {
    tasks,
    contestants: options.pick ? real : contestants,
    judges: options.judge ? judges : judges.filter(isReal),
  };
}

export const mock: Plugin = {
  lineUpSteps: [keepSimulationApart, withoutUncheckable],
  modelKeys: { pass_rate: Share.optional(), latency_s: z.number().min(0).optional() },
  providers: {
    mock: {
      ask: simulate,
      identity: ({ pass_rate, latency_s, price }, name) => [name, pass_rate, latency_s, price],
      script: (task, question) => (question ? findingsOn(task, question) : answersTo(task)),
    },
  },
};
