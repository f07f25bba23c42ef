/**
 * What a call would cost in production today: its tokens at the newest prices, with the cache hits that one pass over
 * the tasks gives. A shared prefix is paid for once, and its tasks bear that evenly, whichever happened to go first.
 */

import { isDeepStrictEqual } from "node:util";
import { greatest, sum } from "d3-array";
import memoize from "memoize";
import { getOrInsertComputed, once } from "radashi";
import type { ModelEntry, Run, TrialRecord } from "../../../eval.ts";
import { tidy } from "../../../eval.ts";
import { storedFile } from "../attachments.ts";
import type { Prefix, Sharing } from "./prefixes.ts";
import { sharingAmong, TOKENS } from "./prefixes.ts";
import type { Prices, Tokens } from "./pricing.ts";
import { needsMarks, priceCalls, pricesBehind, pricesInEntry, readPrices, tokensOf } from "./pricing.ts";
import { pricesByModel } from "./seen.ts";

/** The shares of a prompt that production reads from the cache and writes to it. */
type CacheUse = Pick<Tokens, "read" | "written">;

declare module "../../../eval.ts" {
  interface ModelEntry {
    prompt_cache?: boolean;
  }
  /** A run stores none of these. An export does, since it holds no prompts and travels without the runs' prices. */
  interface TrialRecord {
    prices_today?: Prices;
    production_cache?: CacheUse;
    /** Of an answer that keeps its bill: about what it would cost if it were asked today. */
    asked_today_usd?: number;
  }
}

/** How one model's endpoint has used its cache. Only first trials tell, as later ones find the whole prompt there. */
class Caching {
  private readonly met = new Set<Prefix>();
  /** In tokens: what it did, and what it could have done. */
  private readonly totals = { read: 0, readable: 0, written: 0, writable: 0 };

  constructor(private readonly needsMarks: boolean) {}

  add({ input, read, written }: Tokens, { tokens, prefix }: Sharing): this {
    let known = prefix;
    for (; known && !this.met.has(known); known = known.within) this.met.add(known);
    const [shared, readable] = [prefix, known].map((each) => (input * (each?.tokens ?? 0)) / tokens);
    const writable = (this.needsMarks ? shared : input) - read;
    this.totals.read += Math.min(read, shared);
    this.totals.readable += readable;
    if (writable < TOKENS.leastCached) return this;
    this.totals.written += written;
    this.totals.writable += writable;
    return this;
  }

  /** Where nothing shows a rate, as when an earlier run had filled the cache, the endpoint is taken to do as it may. */
  useOn({ input }: Tokens, { tokens, prefix }: Sharing, isAtBest: boolean): CacheUse {
    const { read, readable, written, writable } = this.totals;
    const isLong = (input * (prefix?.tokens ?? 0)) / tokens >= TOKENS.leastCached;
    const hitRate = readable > 0 && !isAtBest ? Math.min(1, read / readable) : Number(isLong || isAtBest);
    const writeRate = writable > 0 ? Math.min(1, written / writable) : Number(!isAtBest);
    const hits = ((prefix?.reused ?? 0) / tokens) * hitRate;
    const cached = this.needsMarks ? (prefix?.tokens ?? 0) / tokens : 1;
    return { read: hits, written: cached * input >= TOKENS.leastCached ? (cached - hits) * writeRate : 0 };
  }
}

/** A later turn of a conversation reads the turn before it in production too, but no more than that. */
function inProduction(calls: Tokens[], use: CacheUse): Tokens[] {
  return calls.map((call, index) => {
    const before = calls.slice(0, index).findLast(({ input }) => input < call.input);
    if (!before) return { ...call, read: call.input * use.read, written: call.input * use.written };
    const read = Math.min(call.read, before.input);
    const writesAll = use.read + use.written > 0.999;
    return { ...call, read, written: call.written + (writesAll ? call.read - read : 0) };
  });
}

/** An earlier release kept neither an answer's prices nor its cache hits, so its bill has to stand. */
const isBillOnly = ({ prices, cached_tokens }: TrialRecord) => !prices && cached_tokens === undefined;

const isNear = (usd: number, other: number, share: number) => Math.abs(usd - other) <= other * share;

const mayCache = ({ prompt, input_cache_read = prompt }: Prices, calls: Tokens[]) =>
  input_cache_read < prompt || calls.some(({ read, written }) => read + written > 0);

/** An answer's calls and what they cost, with the prices of that day and of today. */
interface Bill {
  usd: number;
  calls: Tokens[];
  /** What its tokens explain of it. */
  listedUsd: number;
  then: Prices;
  today: Prices;
  hasChanged: boolean;
}

/** A fee that tokens do not explain stays as it is, and a discount stays the same share. */
function reprice({ usd, listedUsd, today }: Bill, calls: Tokens[]): number {
  const now = priceCalls(today, calls);
  return now === listedUsd ? usd : tidy(usd >= listedUsd ? now + tidy(usd - listedUsd) : (now * usd) / listedUsd);
}

/** Prices the records of one run. `entries` are today's, by the models' names. */
export function productionCosts(run: Run, entries: Map<string, ModelEntry>) {
  const pricesOf = pricesByModel(run);
  const definitions = run.tasks.flatMap(({ id, definition }) => (definition ? { ...definition, id } : []));
  const sharingOf = sharingAmong(definitions, (name) => storedFile(name, run) || undefined);
  const profiles = new Map(run.info.contestants.map((profile) => [profile.name, profile]));

  /** Undefined where the bill has to stand, as when no price is known. */
  function billOf(record: TrialRecord): Bill | undefined {
    const { cost_usd: usd, charges, model, timestamp } = record;
    if (usd === null || !charges?.length || !record.answered || isBillOnly(record)) return;
    const entry = entries.get(model);
    const isUnbilled = charges.some(({ billed_usd }) => billed_usd === null);
    const listed = isUnbilled ? undefined : (readPrices(record.prices) ?? pricesBehind(record, pricesOf(model)));
    const then = listed ?? (entry && pricesInEntry(entry));
    if (!then) return;
    const later = [readPrices(record.prices_today) ?? [], pricesOf(model).filter(({ tag }) => tag === then.tag)].flat();
    const today = greatest([then, ...later], ({ seen_at = timestamp }) => seen_at) ?? then;
    const calls = charges.map(tokensOf);
    const [atThen, atToday] = [then, today].map((prices) => priceCalls(prices, calls, timestamp));
    const hasChanged = today !== then && !isDeepStrictEqual({ ...today, seen_at: "" }, { ...then, seen_at: "" });
    // A price can change between a run's look-up and its calls.
    const listedUsd = isNear(atToday, usd, 1e-6) ? atToday : atThen;
    const read = sum(calls, (call) => call.read);
    if (then.input_cache_read !== undefined || read === 0 || usd >= listedUsd)
      return { usd, calls, listedUsd, then, today, hasChanged };
    // With no price listed for a hit, the bill tells it.
    const saved = Math.min(listedUsd - usd, read * then.prompt);
    const input_cache_read = today.prompt * (1 - saved / (read * then.prompt || 1));
    return { usd, calls, listedUsd: listedUsd - saved, then, today: { input_cache_read, ...today }, hasChanged };
  }

  const isMarked = ({ model }: TrialRecord, { today }: Pick<Bill, "today">) =>
    needsMarks(profiles.get(model)?.model ?? "", today);

  /** Short prompts with no hit are the usual case, and need no search for shared prefixes. */
  const hasHits = once(() => {
    for (const { charges } of run.records()) if (charges?.some(({ cached_tokens }) => cached_tokens)) return true;
    return false;
  });

  const cachingByModel = once(() => {
    const byModel = new Map<string, Caching>();
    for (const record of run.records()) {
      const bill = record.trial === 1 && !record.stale && billOf(record);
      // With no price for a hit on that day, a miss says nothing of today.
      const sharing = bill && mayCache(bill.then, bill.calls) && sharingOf(record.task, record.variant);
      if (sharing)
        getOrInsertComputed(byModel, record.model, () => new Caching(isMarked(record, bill))).add(
          bill.calls[0],
          sharing,
        );
    }
    return byModel;
  });

  function cacheUseOf(
    record: TrialRecord,
    bill: Pick<Bill, "today" | "calls">,
    isAtBest: boolean,
  ): CacheUse | undefined {
    const isShort = bill.calls.every(({ input, read }) => input < TOKENS.leastCached && read === 0);
    if (!mayCache(bill.today, bill.calls) || (isShort && !isAtBest && !hasHits())) return undefined;
    if (entries.get(record.model)?.prompt_cache === false && isMarked(record, bill)) return { read: 0, written: 0 };
    const sharing = record.stale ? undefined : sharingOf(record.task, record.variant);
    if (!sharing) return record.production_cache;
    const [[first], blank] = [bill.calls, new Caching(isMarked(record, bill))];
    const caching = isAtBest ? blank.add(first, sharing) : (cachingByModel().get(record.model) ?? blank);
    return caching.useOn(first, sharing, isAtBest);
  }

  function costOf(record: TrialRecord, isAtBest: boolean) {
    const bill = billOf(record);
    const use = bill && cacheUseOf(record, bill, isAtBest);
    return { bill, use, usd: bill ? reprice(bill, use ? inProduction(bill.calls, use) : bill.calls) : record.cost_usd };
  }

  function ifAskedToday(record: TrialRecord): TrialRecord {
    const today = record.input_tokens ? pricesBehind(record, pricesOf(record.model)) : undefined;
    if (!today) return record;
    const calls = (record.charges?.length ? record.charges : [{ ...record, billed_usd: null }]).map(tokensOf);
    const use = cacheUseOf(record, { today, calls }, false);
    return { ...record, asked_today_usd: priceCalls(today, use ? inProduction(calls, use) : calls) };
  }

  /** A model must not look cheap for refusing the longest prompts, so those count at its price for their input. */
  function ifAccepted(record: TrialRecord): TrialRecord {
    const entry = entries.get(record.model);
    const prices = pricesOf(record.model).at(0) ?? (entry && pricesInEntry(entry));
    const tokens = sharingOf(record.task, record.variant)?.tokens;
    return prices && tokens ? { ...record, production_usd: tidy(tokens * prices.prompt) } : record;
  }

  const metByModel = memoize((_: string) => new Set<Prefix | undefined>());

  return {
    /** The record with its `production_usd`. That follows from the bill, so it can be worked out again and again. */
    revise(record: TrialRecord): TrialRecord {
      if (record.lasting && !record.answered) return ifAccepted(record);
      if (isBillOnly(record)) return ifAskedToday(record);
      const { bill, use, usd } = costOf(record, false);
      if (!bill || usd === null || (usd === bill.usd && !use && record.production_usd === undefined)) return record;
      const prices_today = bill.hasChanged ? bill.today : undefined;
      return { ...record, production_usd: usd, prices_today, production_cache: use };
    },

    /**
     * For a search, from this one record: its `likely` cost if every call that can hit the cache does, and its `least`.
     * Where the prices do not explain the bill, or list none for a hit and the prefix is new, a hit is taken as free.
     */
    bounds(record: TrialRecord): { likely: number; least: number } | undefined {
      const { bill, usd } = costOf(record, true);
      if (usd === null) return undefined;
      const [{ tokens = 1, prefix } = {}, met] = [sharingOf(record.task, record.variant), metByModel(record.model)];
      const isKnown =
        bill &&
        isNear(bill.listedUsd, bill.usd, 0.02) &&
        (mayCache(bill.today, bill.calls) || !record.prices || met.has(prefix));
      met.add(prefix);
      const share = (prefix?.tokens ?? 0) / tokens;
      const isLong = share * Math.max(tokens, record.input_tokens ?? 0) >= TOKENS.leastCached;
      return { likely: usd, least: isLong && !isKnown ? usd * (1 - share) : usd };
    },
  };
}
