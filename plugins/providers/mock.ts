/** Simulated models and judges: they spend nothing, and answer from a task's examples by a seeded draw. */

import { sum } from "d3-array";
import { unique } from "radashi";
import { z } from "zod";
import type { Contestant, ModelRequest, Plan, Plugin, Plugins, Provider, Question, Study, Task } from "../../eval.ts";
import { asText, collect, count, flattenCheck, hash, judgesOf, newAnswer, Share, textOf } from "../../eval.ts";
import type { Examples } from "../lib/examples.ts";
import { ExamplesSchema, examplesOf } from "../lib/examples.ts";

declare module "../../eval.ts" {
  interface ModelEntry {
    pass_rate?: number;
    latency_s?: number;
  }
  interface ModelSummary {
    simulated_judgements: number;
  }
}

/** A model with no examples to choose among gives the expected value, or misses it. */
function answersTo(task: Task): Examples {
  const [examples, { expected, checker }] = [examplesOf(task), task];
  const short = flattenCheck(checker).find(({ type }) => type === "short_answer");
  const [alias] = [short?.value ?? short?.values].flat();
  const or = (replies: Examples["pass"] = [], text: string) =>
    replies.length > 0 ? replies : [{ text, tool_calls: [] }];
  return {
    pass: or(examples?.pass, asText(alias ?? expected ?? "A simulated answer.")),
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
  const good = field === "scores" ? (examplesOf(task)?.pass ?? []) : answersTo(task).pass;
  const replies = (isGood: boolean) =>
    [0, 1, 2].map((shift) => {
      const reply = { [field]: FINDINGS[field](question, isGood, shift), rationale: "A simulated judgement." };
      return { text: asText(reply), tool_calls: [] };
    });
  const isGood = question.guess ?? good.some(({ text }) => text === about);
  return { pass: replies(isGood), fail: replies(field === "scores" ? isGood : !isGood) };
}

/** Picks one of the script's replies by a seeded draw, and makes up plausible figures for it. */
const simulate: Provider["ask"] = async ({ entry, profile }, request) => {
  const { messages, script, trial, copy } = request as ModelRequest & { script?: Examples };
  const opening = messages.filter((message) => message.role === "user");
  const draw = (purpose: string) =>
    Number.parseInt(hash([purpose, profile.name, opening, copy ? [trial, copy] : trial]).slice(0, 8), 16) / 2 ** 32;
  const replies = (draw("outcome") < (entry.pass_rate ?? 1) ? script?.pass : script?.fail) ?? [];
  const reply = replies[Math.floor(draw("reply") * replies.length)];
  const { text = "A simulated answer.", tool_calls = [], state } = reply ?? {};
  const calls = messages.at(-1)?.role === "tool" ? [] : tool_calls;
  const seconds = (entry.latency_s ?? 1) * (0.5 + draw("latency"));
  return newAnswer({
    text,
    tool_calls: calls,
    state,
    stop_reason: calls.length > 0 ? "tool_calls" : "stop",
    latency_s: seconds / 3,
    wall_clock_s: seconds,
    input_tokens: Math.ceil(sum(messages.map((message) => textOf(message).length)) / 4),
    output_tokens: Math.ceil((text + asText(calls)).length / 4),
  });
};

const isSimulated = ({ profile }: Contestant) => profile.simulated;

/** A rehearsal should work on any machine, so it leaves out the tasks whose code this one cannot run. */
async function withoutUncheckable(plan: Plan): Promise<Plan> {
  const { contestants, plugins, settings, notify } = plan;
  const codeIn = ({ checker }: Task) => flattenCheck(checker).flatMap(({ type }) => plugins.checkers[type].code ?? []);
  let { tasks } = plan;
  for (const code of contestants.length > 0 && contestants.every(isSimulated) ? unique(tasks.flatMap(codeIn)) : []) {
    const [others, faults] = [tasks.filter((task) => !codeIn(task).includes(code)), [] as string[]];
    if (others.length > 0) await collect(faults, () => code.probe(settings.sandbox));
    if (faults.length === 0) continue;
    notify(
      `This simulated run leaves out ${count(tasks.length - others.length, `${code.language} task`)}: ${faults[0]}`,
    );
    tasks = others;
  }
  return { ...plan, tasks };
}

/** Made-up judgements would give a real model made-up figures, and a search has no use for what it cannot pick. */
function keepSimulationApart(plan: Plan): Plan {
  const { contestants, judges, settings, notify } = plan;
  const isReal = (each: Contestant) => !isSimulated(each);
  const real = contestants.filter(isReal);
  if (real.length === 0) return plan;
  const left = settings.pick ? contestants.length - real.length : 0;
  if (left > 0) notify(`Left out of the search: ${count(left, "simulated model")}.`);
  return {
    ...plan,
    contestants: left > 0 ? real : contestants,
    judges: settings.judge ? judges : judges.filter(isReal),
  };
}

function studySimulatedJudges(): Study {
  const byModel = new Map<string, number>();
  return {
    add(record) {
      const simulated = judgesOf(record).filter((reply) => reply.simulated).length;
      if (simulated > 0) byModel.set(record.model, (byModel.get(record.model) ?? 0) + simulated);
    },
    conclude: (ranking) => ({
      models: ranking.map(({ model }) => ({ simulated_judgements: byModel.get(model.name) ?? 0 })),
      warnings: byModel.size > 0 ? ["Some judgements are from a simulated judge."] : [],
    }),
  };
}

const simulation: Provider = {
  ask: simulate,
  identity: ({ pass_rate, latency_s, price }, name) => [name, pass_rate, latency_s, price],
  isSimulated: true,
  isFree: true,
};

const addScript: Plugins["requestSteps"][number] = (request, { provider }, task, question) =>
  provider.isSimulated ? { ...request, script: question ? findingsOn(task, question) : answersTo(task) } : request;

export const mock: Plugin = {
  providers: { mock: simulation },
  modelKeys: { pass_rate: Share.optional(), latency_s: z.number().min(0).optional() },
  taskKeys: { examples: ExamplesSchema },
  planSteps: [keepSimulationApart, withoutUncheckable],
  requestSteps: [addScript],
  studies: [studySimulatedJudges],
};
