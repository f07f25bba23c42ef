/** What a call is expected to cost: from the tokens used in earlier runs where they can tell, else by assumption. */

import fs from "node:fs";
import { sum } from "d3-array";
import memoize from "memoize";
import { noop } from "radashi";
import type { Answer, Contestant, ModelEntry, ModelRequest, Plan, Profile, Run, Task } from "../../../eval.ts";
import {
  asText,
  attachmentsOf,
  collect,
  costOf,
  isPresent,
  mean,
  newAnswer,
  openingOf,
  promptHash,
  textOf,
  totalOf,
  withCost,
} from "../../../eval.ts";
import { fileNamesOf } from "../messages.ts";
import { listRunFolders, openRun } from "../runs/folders.ts";
import { identify, identifyToday, isSameModel, matchTasks } from "../runs/identity.ts";

export const ASSUMED = { charactersPerToken: 4, attachmentTokens: 1000, answerTokens: 1000, judgementTokens: 300 };
/** A provider's prompt cache, or the cheapest of several endpoints, can bring the input's cost down this far. */
const LEAST_INPUT_SHARE = 0.1;

/** Enough to measure by, and quick to read. */
const MOST_RECORDS = 100_000;

interface Use {
  input: number;
  output: number;
  usd: number | null;
  characters: number;
  isSamePrompt: boolean;
}

/** The model and how hard it thinks decide how much it writes. Its handle, pin and temperature hardly do. */
const writesLike = (own: Profile, other: Profile) =>
  isSameModel({ ...own, provider: null }, other) && own.params.effort === other.params.effort;

function useOf(paid: Partial<Answer>, entry: ModelEntry, isSamePrompt: boolean): Use | undefined {
  const { charges = [], cost_usd = null } = withCost(paid, entry);
  const [input, output] = [
    totalOf(charges.map((each) => each.input_tokens)),
    totalOf(charges.map((each) => each.output_tokens)),
  ];
  return input === null || output === null
    ? undefined
    : { input, output, usd: cost_usd, characters: paid.text?.length ?? 0, isSamePrompt };
}

/** The workspace's runs, newest first. One that cannot be read tells nothing. */
function* recentRuns(): Generator<Run> {
  for (const folder of listRunFolders().reverse()) {
    const run = collect([], () => openRun(folder, noop));
    if (run) yield run;
  }
}

/** By contestant and then by task id: its newest use on that task, and preferably on that very prompt. */
function measureUsage({ tasks, contestants, judges }: Plan): Map<Contestant, Map<string, Use>> {
  const uses = new Map([...contestants, ...judges].map((each) => [each, new Map<string, Use>()]));
  const keep = (contestant: Contestant, task: string, use?: Use) => {
    const known = uses.get(contestant)?.get(task);
    if (use && (!known || (use.isSamePrompt && !known.isSamePrompt))) uses.get(contestant)?.set(task, use);
  };
  const today = tasks.map(identifyToday);
  let read = 0;
  for (const run of recentRuns()) {
    const alike = (stored: Profile[], now: Contestant[]) =>
      new Map(stored.map((profile) => [profile.name, now.filter((each) => writesLike(each.profile, profile))]));
    const [models, panel] = [alike(run.info.contestants, contestants), alike(run.info.judges, judges)];
    if (read > MOST_RECORDS) break;
    if (![...models.values(), ...panel.values()].some(({ length }) => length > 0)) continue;
    const partners = matchTasks(
      run.tasks.map((task) => identify(task)),
      today,
    );
    collect([], () => {
      for (const record of run.records()) {
        read++;
        const task = partners.get(record.task)?.task;
        if (!task || !record.answered) continue;
        for (const each of models.get(record.model) ?? []) {
          keep(each, task.id, useOf(record, each.entry, record.prompt_hash === promptHash(task, each.profile.variant)));
        }
        const replies = [
          ...Object.entries(record.rubric ?? {}),
          ...(record.rulings ?? []).map((ruling) => [ruling.judge, ruling] as const),
        ];
        for (const [name, reply] of replies)
          for (const judge of panel.get(name) ?? []) keep(judge, task.id, useOf(reply, judge.entry, false));
      }
    });
  }
  return uses;
}

/** From the length of the text and of each text file, and a flat amount for any other attachment. */
function assumedInput({ messages, tools }: ModelRequest, { workspace: { files } }: Plan): number {
  const textFiles = fileNamesOf(messages).flatMap((name) => (name.endsWith(".txt") && files?.get(name)) || []);
  const lengths = [
    ...messages.map((message) => textOf(message).length),
    ...textFiles.map((file) => fs.statSync(file).size),
  ];
  const others = attachmentsOf(messages).length - textFiles.length;
  return (sum(lengths) + asText(tools).length) / ASSUMED.charactersPerToken + others * ASSUMED.attachmentTokens;
}

/** What a model is expected to cost on these tasks. */
export class Forecast {
  private readonly uses: ReturnType<typeof measureUsage>;

  constructor(private readonly plan: Plan) {
    this.uses = measureUsage(plan);
  }

  /** A model's means over the tasks on which it has been measured. */
  private readonly meansOf = memoize((contestant: Contestant) => {
    const uses = this.uses.get(contestant) ?? new Map<string, Use>();
    if (uses.size === 0) return undefined;
    const meanOver = (field: "output" | "usd" | "characters") =>
      mean(Array.from(uses.values(), (use) => use[field]).filter(isPresent));
    const same = this.plan.tasks.filter(({ id }) => uses.get(id)?.isSamePrompt);
    const assumed = sum(same.map((task) => assumedInput(this.requestFor(contestant, task), this.plan)));
    const inputScale = assumed > 0 ? sum(same.map(({ id }) => uses.get(id)?.input ?? 0)) / assumed : undefined;
    return { output: meanOver("output"), usd: meanOver("usd"), characters: meanOver("characters"), inputScale };
  });

  private requestFor(contestant: Contestant, task: Task): ModelRequest {
    return openingOf(this.plan, contestant, { task, profile: contestant.profile, trial: 1 }).request;
  }

  isMeasured = (contestant: Contestant) => this.meansOf(contestant) !== undefined;

  private priceOf = (contestant: Contestant) => contestant.listing?.price ?? contestant.entry.price;

  private priced(
    contestant: Contestant,
    input_tokens: number,
    output: number,
    { params }: ModelRequest,
  ): number | null {
    const output_tokens = Math.min(output, params.max_tokens ?? output);
    const price = this.priceOf(contestant);
    return costOf({ billed_usd: null, input_tokens, output_tokens }, price) ?? this.meansOf(contestant)?.usd ?? null;
  }

  answerCost(contestant: Contestant, task: Task, request: ModelRequest): number | null {
    const [own, means] = [this.uses.get(contestant)?.get(task.id), this.meansOf(contestant)];
    if (own?.isSamePrompt && own.usd !== null) return own.usd;
    const turns = 1 + (task.follow_ups?.length ?? 0);
    const input = own?.isSamePrompt ? own.input : assumedInput(request, this.plan) * (means?.inputScale ?? turns);
    return this.priced(contestant, input, own?.output ?? means?.output ?? ASSUMED.answerTokens * turns, request);
  }

  judgeCost(judge: Contestant, request: ModelRequest): number | null {
    return this.priced(
      judge,
      assumedInput(request, this.plan),
      this.meansOf(judge)?.output ?? ASSUMED.judgementTokens,
      request,
    );
  }

  /** Stands in for an answer that has not been given, in a question to a judge. */
  typicalAnswer(contestant: Contestant): Answer {
    const length = this.meansOf(contestant)?.characters ?? ASSUMED.answerTokens * ASSUMED.charactersPerToken;
    return newAnswer({ text: "x".repeat(length) });
  }

  /**
   * A trial at the model's list price: with the usual assumptions, and with as few tokens as it could get by on. What
   * it has really used plays no part, so that models compare whether or not they have been measured.
   */
  listCosts(contestant: Contestant, tasks: Task[]): { listPrice?: number; leastCost?: number } {
    const input = mean(tasks.map((task) => assumedInput(this.requestFor(contestant, task), this.plan))) ?? 0;
    const costWith = (input_tokens: number, output_tokens: number) =>
      costOf({ billed_usd: null, input_tokens, output_tokens }, this.priceOf(contestant)) ?? undefined;
    return { listPrice: costWith(input, ASSUMED.answerTokens), leastCost: costWith(input * LEAST_INPUT_SHARE, 1) };
  }
}
