/** OpenRouter's lists of models and endpoints. */

import { z } from "zod";
import type { Contestant, Dict, ModelEntry } from "../../eval.ts";
import { clientFor, clip, networkCause, redact, tidy } from "../../eval.ts";

const Usd = z.coerce.number();

/** USD for one token, request or image. */
const RatesSchema = z.object({
  prompt: Usd,
  completion: Usd,
  input_cache_read: Usd.optional(),
  input_cache_write: Usd.optional(),
  internal_reasoning: Usd.optional(),
  request: Usd.optional(),
  image: Usd.optional(),
});

/** Other rates for a prompt of more than so many tokens, or between two times of day as HHMM. Later ones win. */
const OverrideSchema = RatesSchema.extend({
  min_prompt_tokens: z.number(),
  utc_start: z.number(),
  utc_end: z.number(),
}).partial();

export const PricingSchema = RatesSchema.extend({ overrides: z.array(OverrideSchema).optional() });

const EndpointSchema = z.object({
  tag: z.string(),
  provider_name: z.string(),
  quantization: z.string().nullish(),
  supported_parameters: z.array(z.string()).nullish(),
  max_completion_tokens: z.number().nullish(),
  context_length: z.number().nullish(),
  max_prompt_tokens: z.number().nullish(),
  supports_implicit_caching: z.boolean().nullish(),
  /** Negative while it is failing. */
  status: z.number().nullish(),
  uptime_last_1d: z.number().nullish(),
  pricing: PricingSchema.nullish(),
});

export type Endpoint = z.infer<typeof EndpointSchema>;

export const ListingSchema = z.object({
  endpoints: z.array(EndpointSchema),
  architecture: z.object({ input_modalities: z.array(z.string()).optional() }).nullish(),
});

export async function fetchData<Schema extends z.ZodType>(access: Contestant, route: string, schema: Schema) {
  const response = await clientFor(access)
    .get(route, { signal: AbortSignal.timeout(10_000) })
    .asResponse();
  return schema.parse(JSON.parse(await response.text()).data);
}

/** A service tier has its own price, and serves only a request that names it. */
export const isTier = ({ tag }: Endpoint) => /\/(flex|priority|fast|ultrafast)$/.test(tag);

/** "z-ai" covers all its variants and regions. */
export const isPinnedBy = (pin: string, endpoint: Endpoint) =>
  endpoint.tag === pin || (endpoint.tag.startsWith(`${pin}/`) && !isTier(endpoint));

/** The endpoints that may serve an entry. */
export function allowedBy(
  { provider_order: pins, quantizations }: Pick<ModelEntry, "provider_order" | "quantizations">,
  endpoints: Endpoint[],
): Endpoint[] {
  return endpoints
    .filter((each) => (pins.length > 0 ? pins.some((pin) => isPinnedBy(pin, each)) : !isTier(each)))
    .filter(({ quantization }) => !quantization || quantizations?.includes(quantization) !== false);
}

/** USD a million tokens. */
export function highestPrice(endpoints: Pick<Endpoint, "pricing">[]): ModelEntry["price"] {
  const prices = endpoints.flatMap(({ pricing }) => (pricing && pricing.prompt >= 0 ? [pricing] : []));
  const highest = (side: "prompt" | "completion") => tidy(Math.max(...prices.map((each) => each[side])) * 1e6);
  return prices.length > 0 ? { input: highest("prompt"), output: highest("completion") } : undefined;
}

export function describeLookUpFailure(error: unknown, access: Contestant): string {
  const { status } = error as Dict;
  const cause = status ? `HTTP ${status}` : error instanceof z.ZodError ? "unexpected reply" : networkCause(error);
  return clip(redact(cause, access), 80);
}

declare module "../../eval.ts" {
  interface Contestant {
    /** What the lists say of it: the endpoints that may serve it, their highest price, and its kinds of input. */
    listing?: { endpoints: Endpoint[]; price?: ModelEntry["price"]; modalities?: string[] };
  }
}
