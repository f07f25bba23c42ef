/** Makes calls as production would: a shared prefix is cached once, and each answer keeps its endpoint's prices. */

import { setTimeout as sleep } from "node:timers/promises";
import { pairs } from "d3-array";
import { unique } from "radashi";
import { z } from "zod";
import type { Contestant, Message, Plan, Plugin, Runner } from "../../eval.ts";
import type { Place, Prefix } from "../lib/costs/prefixes.ts";
import { assumedTokens, cacheablePrefixes, sharingAmong, TOKENS } from "../lib/costs/prefixes.ts";
import { listedPrices, needsMarks, pricesBehind } from "../lib/costs/pricing.ts";
import type { Seen } from "../lib/costs/seen.ts";
import { partsOf } from "../lib/messages.ts";

/** Anthropic's limit. */
const MOST_MARKS = 4;
/** By then the first call has had its prompt read, or is stuck. */
const LONGEST_WAIT_MS = 30_000;

/** Splits the text at each place, and marks the part that ends there. The words stay the same. */
function withMarks(messages: Message[], places: Place[]): Message[] {
  if (messages.flatMap(partsOf).some((part) => "cache_control" in part)) return messages;
  return messages.map((message, index) => {
    const own = places.filter((place) => place.message === index);
    const content = partsOf(message).flatMap((part, at) => {
      const ends = own.filter((place) => place.part === at).map(({ offset }) => offset);
      if (part.type !== "text" || ends.length === 0) return part;
      // Anthropic refuses a part that is only white space.
      const rest = part.text.slice(ends.at(-1));
      const texts = pairs([0, ...(rest.trim() ? ends : ends.with(-1, part.text.length))], (from, to) =>
        part.text.slice(from, to),
      );
      const marked = texts.map((text) => ({ ...part, text, cache_control: { type: "ephemeral" } }));
      return [...marked, ...(rest.trim() ? [{ ...part, text: rest }] : [])];
    });
    return own.length > 0 ? { ...message, content } : message;
  });
}

/** Calls that start together all miss the cache, so the first call with each prefix goes ahead of the others. */
async function afterFirstCalls<Result>(
  firsts: Map<Prefix, Promise<unknown>>,
  prefixes: Prefix[],
  call: () => Promise<Result>,
) {
  const [prefix, ...longer] = prefixes;
  if (!prefix) return call();
  const first = firsts.get(prefix);
  if (first) await first;
  const result: Promise<Result> = afterFirstCalls(firsts, longer, call);
  if (!first)
    firsts.set(prefix, Promise.race([Promise.allSettled([result]), sleep(LONGEST_WAIT_MS, 0, { ref: false })]));
  return result;
}

function cachingOf(contestant: Contestant) {
  const [{ entry, profile }, listed] = [contestant, listedPrices(contestant)];
  const isMarkable = [undefined, ...listed].some((prices) => needsMarks(profile.model, prices));
  const marks = entry.provider === "openrouter" && isMarkable && entry.prompt_cache !== false;
  const caches = isMarkable ? marks : contestant.provider.service !== undefined;
  return { listed, marks, caches, firsts: new Map<Prefix, Promise<unknown>>() };
}

/** Around a whole call, not an attempt: a request has its hash by then, and waiting takes no slot and no timeout. */
function wrapCalls({ caller, plan }: Runner): void {
  const findFile = (name: string) => plan.workspace.files?.get(name);
  const sharingOf = sharingAmong(plan.tasks, findFile);
  const models = new Map(plan.contestants.map((each) => [each, cachingOf(each)]));
  const call = caller.call.bind(caller);
  caller.call = async (to, request, account) => {
    const model = models.get(to);
    if (!model) return call(to, request, account);
    const mayCache = model.caches && assumedTokens(request, findFile) >= TOKENS.leastCached;
    const prefixes = mayCache ? cacheablePrefixes(sharingOf(account.task, to.profile.variant)) : [];
    const places = model.marks ? [...new Set(prefixes.flatMap(({ end }) => end ?? []))].slice(0, MOST_MARKS) : [];
    const sent = places.length > 0 ? { ...request, messages: withMarks(request.messages, places) } : request;
    const answer = await afterFirstCalls(model.firsts, prefixes, () => call(to, sent, account));
    const prices = pricesBehind(answer, model.listed);
    return prices ? Object.assign(answer, { prices }) : answer;
  };
}

function pricesSeenBy({ contestants }: Plan): Seen | undefined {
  const [seen, seen_at] = [new Map<string, Seen[string]>(), new Date().toISOString()];
  for (const contestant of contestants) {
    const { model } = contestant.profile;
    const all = [...(seen.get(model) ?? []), ...listedPrices(contestant).map((prices) => ({ ...prices, seen_at }))];
    if (all.length > 0)
      seen.set(
        model,
        unique(all, ({ tag }) => tag),
      );
  }
  return seen.size > 0 ? Object.fromEntries(seen) : undefined;
}

function asInProduction(plan: Plan): Plan {
  const perform: Plan["perform"] = (runner) => {
    wrapCalls(runner);
    return plan.perform(runner);
  };
  return { ...plan, perform, info: { ...plan.info, prices: pricesSeenBy(plan) } };
}

export const promptCache: Plugin = { modelKeys: { prompt_cache: z.boolean().optional() }, planSteps: [asInProduction] };
