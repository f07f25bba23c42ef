/** What a call is expected to cost: from the tokens used in earlier runs where they can tell, else by assumption. */

import { max, min, range, sum } from "d3-array";
import memoize from "memoize";
import { noop } from "radashi";
import type {
  Answer,
  Contestant,
  Message,
  ModelRequest,
  Plan,
  Profile,
  Run,
  Task,
  TrialRecord,
} from "../../../eval.ts";
import { collect, isPresent, mean, newAnswer, promptHash, requestOf, tidy, totalOf, withCost } from "../../../eval.ts";
import { pdfEngineIn } from "../attachments.ts";
import { countPages } from "../costs/pdf-pages.ts";
import type { FindFile, Sharing } from "../costs/prefixes.ts";
import { assumedTokens, cacheablePrefixes, sharingAmong, TOKENS } from "../costs/prefixes.ts";
import type { Prices, Tokens } from "../costs/pricing.ts";
import { listedPrices, needsMarks, priceCalls, pricesInEntry, readPrices, tokensOf } from "../costs/pricing.ts";
import { fileNamesOf } from "../messages.ts";
import { listRunFolders, openRun } from "../runs/folders.ts";
import { identify, identifyToday, isSameModel, matchTasks } from "../runs/identity.ts";

export const ASSUMED = { answerTokens: 1000, judgementTokens: 300, ocrUsdPerPage: 0.002 };
/** A prompt cache can bring the input's cost down this far, or further where its price says so. */
const LEAST_INPUT_SHARE = 0.1;

/** Enough to measure by, and quick to read. */
const MOST_RECORDS = 100_000;

interface Use {
  input: number;
  output: number;
  calls: number;
  usd: number | null;
  /** What its tokens do not explain, if it was asked with today's settings. */
  feeUsd?: number;
  characters: number;
  isSamePrompt: boolean;
}

/** The model and how hard it thinks decide how much it writes. Its handle, pin and temperature hardly do. */
const writesLike = (own: Profile, other: Profile) =>
  isSameModel({ ...own, provider: null }, other) && own.params.effort === other.params.effort;

const pricesOf = memoize(
  (contestant: Contestant): Prices[] => {
    const listed = listedPrices(contestant);
    return listed.length > 0 ? listed : [pricesInEntry(contestant.entry)].filter(isPresent);
  },
  { cache: new WeakMap() },
);

const pdfsIn = (messages: Message[]) => fileNamesOf(messages).filter((name) => name.endsWith(".pdf"));

function useOf(paid: Partial<Answer>, { entry }: Contestant): Use | undefined {
  const { charges = [], cost_usd: usd = null } = withCost(paid, entry);
  const [input, output] = [
    totalOf(charges.map((each) => each.input_tokens)),
    totalOf(charges.map((each) => each.output_tokens)),
  ];
  if (input === null || output === null) return undefined;
  return { input, output, usd, calls: charges.length, characters: paid.text?.length ?? 0, isSamePrompt: false };
}

function useOnTask(record: TrialRecord, contestant: Contestant, task: Task): Use | undefined {
  const [use, { settings_hash, variant }] = [useOf(record, contestant), contestant.profile];
  if (!use || record.prompt_hash !== promptHash(task, variant)) return use;
  // Another engine makes other tokens of a PDF.
  if (record.settings_hash !== settings_hash) return { ...use, isSamePrompt: pdfsIn(task.messages).length === 0 };
  const [prices, calls] = [readPrices(record.prices), record.charges?.map(tokensOf) ?? []];
  const feeUsd = prices && Math.max(0, (use.usd ?? 0) - priceCalls(prices, calls, record.timestamp));
  return { ...use, isSamePrompt: true, feeUsd };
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
          keep(each, task.id, useOnTask(record, each, task));
        }
        const replies = [
          ...Object.entries(record.rubric ?? {}),
          ...(record.rulings ?? []).map((ruling) => [ruling.judge, ruling] as const),
        ];
        for (const [name, reply] of replies)
          for (const judge of panel.get(name) ?? []) keep(judge, task.id, useOf(reply, judge));
      }
    });
  }
  return uses;
}

/** The shares of a call's input that the prompt cache would give and take. `isRepeat` if the prompt was just sent. */
function expectedCaching({ entry, profile }: Contestant, prices: Prices, sharing: Sharing, isRepeat: boolean) {
  const { tokens = 0, reused = 0 } = cacheablePrefixes(sharing).at(-1) ?? {};
  const marked = entry.prompt_cache === false ? 0 : tokens;
  const automatic = sharing.tokens >= TOKENS.leastCached ? sharing.tokens : 0;
  const cached = entry.provider === "openrouter" && needsMarks(profile.model, prices) ? marked : automatic;
  const read = isRepeat ? cached : Math.min(cached, reused);
  return prices.input_cache_read === undefined
    ? { read: 0, written: 0 }
    : { read: read / sharing.tokens, written: (cached - read) / sharing.tokens };
}

const withinCap = (output: number, { params }: ModelRequest) => Math.min(output, params.max_tokens ?? output);

/** What a model is expected to cost on these tasks. */
export class Forecast {
  private readonly uses: ReturnType<typeof measureUsage>;
  private readonly sharingOf: ReturnType<typeof sharingAmong>;
  private readonly findFile: FindFile = (name) => this.plan.workspace.files?.get(name);

  constructor(private readonly plan: Plan) {
    this.uses = measureUsage(plan);
    this.sharingOf = sharingAmong(plan.tasks, this.findFile);
  }

  private assumedInput(request: ModelRequest): number {
    const isParsed = (pdfEngineIn(request.params) ?? "native") !== "native";
    return assumedTokens(request, this.findFile, isParsed ? TOKENS.parsedPage : TOKENS.page);
  }

  private ocrFee({ messages, params }: ModelRequest): number {
    const files =
      pdfEngineIn(params) === "mistral-ocr" ? pdfsIn(messages).flatMap((name) => this.findFile(name) ?? []) : [];
    return sum(files, (file) => countPages(file)) * ASSUMED.ocrUsdPerPage;
  }

  /** A model's means over the tasks on which it has been measured. */
  private readonly meansOf = memoize((contestant: Contestant) => {
    const uses = this.uses.get(contestant) ?? new Map<string, Use>();
    if (uses.size === 0) return undefined;
    const meanOver = (field: "output" | "usd" | "characters") =>
      mean(Array.from(uses.values(), (use) => use[field]).filter(isPresent));
    const same = this.plan.tasks.filter(({ id }) => uses.get(id)?.isSamePrompt);
    const assumed = sum(same.map((task) => this.assumedInput(this.requestFor(contestant, task))));
    const inputScale = assumed > 0 ? sum(same.map(({ id }) => uses.get(id)?.input ?? 0)) / assumed : undefined;
    return { output: meanOver("output"), usd: meanOver("usd"), characters: meanOver("characters"), inputScale };
  });

  private requestFor(contestant: Contestant, task: Task): ModelRequest {
    return requestOf(this.plan, contestant, { task, profile: contestant.profile, trial: 1 }).request;
  }

  isMeasured = (contestant: Contestant) => this.meansOf(contestant) !== undefined;

  /** At the dearest endpoint that may answer. With no price at all, what its calls have been billed. */
  private priced(contestant: Contestant, callsAt: (prices: Prices) => Tokens[], feeUsd: number): number | null {
    const usd = max(pricesOf(contestant), (prices) => priceCalls(prices, callsAt(prices), new Date().toISOString()));
    return usd === undefined ? (this.meansOf(contestant)?.usd ?? null) : tidy(usd + feeUsd);
  }

  /** What it would be billed. `isRepeat` for a further trial, which can find the first one's prompt in the cache. */
  answerCost(contestant: Contestant, task: Task, request: ModelRequest, isRepeat = false): number | null {
    const [own, means] = [this.uses.get(contestant)?.get(task.id), this.meansOf(contestant)];
    const same = own?.isSamePrompt ? own : undefined;
    if (same && pricesOf(contestant).length === 0) return same.usd;
    const turns = same?.calls ?? 1 + (task.follow_ups?.length ?? 0);
    const input = (same?.input ?? this.assumedInput(request) * (means?.inputScale ?? turns)) / turns;
    const output = withinCap((own?.output ?? means?.output ?? ASSUMED.answerTokens * turns) / turns, request);
    const sharing = this.sharingOf(task.id, contestant.profile.variant) ?? { tokens: 1 };
    const callsAt = (prices: Prices) =>
      range(turns).map((turn) => {
        const { read, written } = expectedCaching(contestant, prices, sharing, isRepeat || turn > 0);
        return { input, output, read: input * read, written: input * written };
      });
    return this.priced(contestant, callsAt, same?.feeUsd ?? this.ocrFee(request) * turns);
  }

  judgeCost(judge: Contestant, request: ModelRequest): number | null {
    const output = withinCap(this.meansOf(judge)?.output ?? ASSUMED.judgementTokens, request);
    const call = { input: this.assumedInput(request), output, read: 0, written: 0 };
    return this.priced(judge, () => [call], this.ocrFee(request));
  }

  /** Stands in for an answer that has not been given, in a question to a judge. */
  typicalAnswer(contestant: Contestant): Answer {
    const length = this.meansOf(contestant)?.characters ?? ASSUMED.answerTokens * TOKENS.characters;
    return newAnswer({ text: "x".repeat(length) });
  }

  /**
   * A trial at the model's list price: with the usual assumptions, and with as few tokens as it could get by on. What
   * it has really used plays no part, so that models compare whether or not they have been measured.
   */
  listCosts(contestant: Contestant, tasks: Task[]): { listPrice?: number; leastCost?: number } {
    const requests = tasks.map((task) => this.requestFor(contestant, task));
    const input = mean(requests.map((request) => this.assumedInput(request))) ?? 0;
    const fee = mean(requests.map((request) => this.ocrFee(request))) ?? 0;
    const costsWith = (tokens: Partial<Tokens>) =>
      pricesOf(contestant).map(
        (prices) => priceCalls(prices, [{ input, output: 1, read: 0, written: 0, ...tokens }]) + fee,
      );
    return {
      listPrice: max(costsWith({ output: ASSUMED.answerTokens })),
      leastCost: min([...costsWith({ input: input * LEAST_INPUT_SHARE }), ...costsWith({ read: input })]),
    };
  }
}
