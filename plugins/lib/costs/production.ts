/**
 * What a call would cost in production today: its tokens at the newest prices, with the cache hits that one pass over
 * the tasks gives. A shared prefix is paid for once, and its tasks bear that evenly, whichever happened to go first.
 */

import { isDeepStrictEqual } from "node:util";
import { greatest, sum } from "d3-array";
import memoize from "memoize";
import { once } from "radashi";
import type { ModelEntry, Run, TrialRecord } from "../../../eval.ts";
import { getOrAdd, tidy } from "../../../eval.ts";
import { storedFile } from "../attachments.ts";
import { isPinnedBy } from "../openrouter.ts";
import type { Prefix, Sharing } from "./prefixes.ts";
import { sharingAmong, TOKENS } from "./prefixes.ts";
import type { Prices, Tokens } from "./pricing.ts";
import { needsMarks, PricesSchema, priceCalls, pricesBehind, pricesInEntry, tokensOf } from "./pricing.ts";
import { newestPrices } from "./seen.ts";

/** The shares of a prompt that production reads from the cache and writes to it. */
type CacheUse = Pick<Tokens, "read" | "written">;

declare module "../../../eval.ts" {
  interface ModelEntry {
    prompt_cache?: boolean;
  }
  /** A run stores neither. An export does, since it holds no prompts and travels without the runs' prices. */
  interface TrialRecord {
    prices_today?: Prices;
    production_cache?: CacheUse;
  }
}

type Ratio = { part: number; whole: number };
const shareOf = ({ part, whole }: Ratio, otherwise: number) => (whole >= 1 ? Math.min(1, part / whole) : otherwise);

/** How one model's endpoint has used its cache. Only first trials tell, as later ones find the whole prompt there. */
class Caching {
  private readonly seen = new Set<Prefix>();
  private readonly hits = { part: 0, whole: 0 };
  private readonly sharedWrites = { part: 0, whole: 0 };
  private readonly otherWrites = { part: 0, whole: 0 };

  add({ input, read, written }: Tokens, { tokens, prefix }: Sharing): this {
    let known = prefix;
    for (; known && !this.seen.has(known); known = known.within) this.seen.add(known);
    const [shared, readable] = [prefix, known].map((each) => (input * (each?.tokens ?? 0)) / tokens);
    const missed = Math.max(0, shared - read);
    const note = (ratio: Ratio, part: number, whole: number) =>
      Object.assign(ratio, { part: ratio.part + part, whole: ratio.whole + whole });
    note(this.hits, shared - missed, readable);
    note(this.sharedWrites, Math.min(written, missed), missed);
    note(this.otherWrites, Math.max(0, written - missed), input - Math.max(read, shared));
    return this;
  }

  /** `writesAll` counts where an earlier run had left every prompt in the cache, so that no write was seen. */
  useOn({ tokens, prefix }: Sharing, writesAll: boolean, hitRate = shareOf(this.hits, 1)): CacheUse {
    const [shared, read] = [(prefix?.tokens ?? 0) / tokens, ((prefix?.reused ?? 0) / tokens) * hitRate];
    const ofOthers = (1 - shared) * shareOf(this.otherWrites, Number(writesAll));
    return { read, written: (shared - read) * shareOf(this.sharedWrites, 1) + ofOthers };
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

const readPrices = (stored: unknown) => (stored ? PricesSchema.safeParse(stored).data : undefined);
const isNear = (usd: number, other: number, share: number) => Math.abs(usd - other) <= other * share;

/** An answer's calls and what they cost, with the prices of that day and of today. */
interface Bill {
  usd: number;
  calls: Tokens[];
  /** What its tokens explain of it. */
  listedUsd: number;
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
  const newest = newestPrices(run);
  const definitions = run.tasks.flatMap(({ id, definition }) => (definition ? { ...definition, id } : []));
  const sharingOf = sharingAmong(definitions, (name) => storedFile(name, run) || undefined);
  const profiles = new Map(run.info.contestants.map((profile) => [profile.name, profile]));

  /** Of the endpoints that may serve a model. */
  const pricesOf = memoize((name: string) => {
    const { model = "", provider, pins = [] } = profiles.get(name) ?? {};
    const listed = (provider ?? "openrouter") === "openrouter" ? newest(model) : [];
    return listed.filter((each) => pins.length === 0 || pins.some((pin) => isPinnedBy(pin, each)));
  });

  /** Undefined where the bill has to stand: for an earlier release's answer, and where no price is known. */
  function billOf(record: TrialRecord): Bill | undefined {
    const { cost_usd: usd, charges, model, timestamp } = record;
    if (usd === null || !charges || !record.answered || (!record.prices && record.cached_tokens === undefined)) return;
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
      return { usd, calls, listedUsd, today, hasChanged };
    // With no price listed for a hit, the bill tells it.
    const saved = Math.min(listedUsd - usd, read * then.prompt);
    const input_cache_read = today.prompt * (1 - saved / (read * then.prompt || 1));
    return { usd, calls, listedUsd: listedUsd - saved, today: { input_cache_read, ...today }, hasChanged };
  }

  const mayCache = ({ today, calls }: Bill) =>
    (today.input_cache_read ?? today.prompt) < today.prompt || calls.some(({ read, written }) => read + written > 0);
  const isMarked = ({ model }: TrialRecord, { today }: Bill) => needsMarks(profiles.get(model)?.model ?? "", today);

  const cachingByModel = once(() => {
    const byModel = new Map<string, Caching>();
    for (const record of run.records()) {
      const [first] = (record.trial === 1 && billOf(record)?.calls) || [];
      const sharing = first && sharingOf(record.task, record.variant);
      if (sharing) getOrAdd(byModel, record.model, () => new Caching()).add(first, sharing);
    }
    return byModel;
  });

  function cacheUseOf(record: TrialRecord, bill: Bill, isAtBest: boolean): CacheUse | undefined {
    if (!mayCache(bill)) return undefined;
    if (entries.get(record.model)?.prompt_cache === false && isMarked(record, bill)) return { read: 0, written: 0 };
    const sharing = record.stale ? undefined : sharingOf(record.task, record.variant);
    if (!sharing) return record.production_cache;
    if (isAtBest) return new Caching().add(bill.calls[0], sharing).useOn(sharing, false, 1);
    const writesAll = !isMarked(record, bill) && bill.calls[0].input >= TOKENS.leastCached;
    return cachingByModel().get(record.model)?.useOn(sharing, writesAll);
  }

  function costOf(record: TrialRecord, isAtBest: boolean) {
    const bill = billOf(record);
    const use = bill && cacheUseOf(record, bill, isAtBest);
    return { bill, use, usd: bill ? reprice(bill, use ? inProduction(bill.calls, use) : bill.calls) : record.cost_usd };
  }

  const metByModel = memoize((_: string) => new Set<Prefix | undefined>());

  return {
    pricesOf,

    /** The record with its `production_usd`. That follows from the bill, so it can be worked out again and again. */
    revise(record: TrialRecord): TrialRecord {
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
        bill && isNear(bill.listedUsd, bill.usd, 0.02) && (mayCache(bill) || !record.prices || met.has(prefix));
      met.add(prefix);
      const share = (prefix?.tokens ?? 0) / tokens;
      const isLong = share * Math.max(tokens, record.input_tokens ?? 0) >= TOKENS.leastCached;
      return { likely: usd, least: isLong && !isKnown ? usd * (1 - share) : usd };
    },
  };
}
