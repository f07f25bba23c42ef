/** What tokens cost at an endpoint's prices. */

import { least, mean, range, sum } from "d3-array";
import { z } from "zod";
import type { Answer, Contestant, ModelEntry } from "../../../eval.ts";
import { tidy } from "../../../eval.ts";
import { PricingSchema } from "../openrouter.ts";

/** One endpoint's. An answer's own were seen when it was given. */
export const PricesSchema = PricingSchema.extend({
  tag: z.string(),
  provider_name: z.string(),
  seen_at: z.string().optional(),
});
export type Prices = z.infer<typeof PricesSchema>;

export const readPrices = (stored: unknown) => (stored ? PricesSchema.safeParse(stored).data : undefined);

/** One call's. `read` and `written` are the parts of the input that came from the prompt cache, and went into it. */
export type Tokens = Record<"input" | "output" | "read" | "written", number>;

export function tokensOf({
  input_tokens,
  output_tokens,
  cached_tokens,
  cache_write_tokens,
}: NonNullable<Answer["charges"]>[number]): Tokens {
  const input = input_tokens ?? 0;
  const read = Math.min(input, cached_tokens ?? 0);
  return { input, output: output_tokens ?? 0, read, written: Math.min(input - read, cache_write_tokens ?? 0) };
}

/** A router lists a negative price. */
export const listedPrices = ({ listing }: Contestant): Prices[] =>
  (listing?.endpoints ?? []).flatMap(({ tag, provider_name, pricing }) =>
    pricing && pricing.prompt >= 0 ? { tag, provider_name, ...pricing } : [],
  );

export function pricesInEntry({ price }: ModelEntry): Prices | undefined {
  if (!price) return undefined;
  const { input, output, cached_input = input } = price;
  const rates = { prompt: input / 1e6, completion: output / 1e6, input_cache_read: cached_input / 1e6 };
  return { tag: "", provider_name: "", ...rates };
}

export const hasPeakHours = ({ overrides = [] }: Prices) => overrides.some(({ utc_start }) => utc_start !== undefined);

function priceAt(prices: Prices, { input, output, read, written }: Tokens, hhmm: number): number {
  const applying = prices.overrides?.filter(({ min_prompt_tokens = -1, utc_start: from = 0, utc_end: to = 0 }) => {
    const isInHours = from < to ? hhmm >= from && hhmm < to : hhmm >= from || hhmm < to;
    return isInHours && input > min_prompt_tokens;
  });
  const rates: Prices = applying ? Object.assign({}, prices, ...applying) : prices;
  const { prompt, completion, input_cache_read = prompt, input_cache_write = 0, request = 0 } = rates;
  // A write price below the prompt's is for storage alone.
  const cache = read * input_cache_read + written * Math.max(prompt, input_cache_write);
  return (input - read - written) * prompt + cache + output * completion + request;
}

const HALF_HOURS = range(48).map((half) => Math.floor(half / 2) * 100 + (half % 2) * 30);

/** In USD. With no `time`, it is the mean over a day, so that the hour of a run does not decide a pick. */
export function priceCalls(prices: Prices, calls: Tokens[], time?: string): number {
  const at = (hhmm: number) => sum(calls, (tokens) => priceAt(prices, tokens, hhmm));
  if (!hasPeakHours(prices)) return tidy(at(0));
  return tidy(time ? at(Number(time.slice(11, 16).replace(":", ""))) : (mean(HALF_HOURS, at) ?? 0));
}

/** An answer names only its provider. Of that provider's endpoints, this is the one that explains the bill best. */
export function pricesBehind({ served_by, charges = [], cost_usd, timestamp }: Answer, candidates: Prices[]) {
  return least(
    candidates.filter(({ provider_name }) => served_by === null || provider_name === served_by),
    (prices) => Math.abs(priceCalls(prices, charges.map(tokensOf), timestamp) - (cost_usd ?? 0)),
  );
}

/** Claude, and Alibaba where it has a price for writing, cache only what a request marks. */
export const needsMarks = (slug: string, prices?: Prices) =>
  /^~?anthropic\//.test(slug) ||
  Boolean(prices?.tag.startsWith("alibaba") && prices.input_cache_write && prices.input_cache_read);
