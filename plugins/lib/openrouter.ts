/** OpenRouter's lists of models and endpoints. */

import { z } from "zod";
import type { Contestant, Dict } from "../../eval.ts";
import { clientFor, clip, networkCause, redact } from "../../eval.ts";

const EndpointSchema = z.object({
  tag: z.string(),
  provider_name: z.string(),
  quantization: z.string().nullish(),
  supported_parameters: z.array(z.string()).nullish(),
  max_completion_tokens: z.number().nullish(),
  pricing: z.object({ prompt: z.coerce.number(), completion: z.coerce.number() }).nullish(),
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

export function describeLookUpFailure(error: unknown, access: Contestant): string {
  const { status } = error as Dict;
  const cause = status ? `HTTP ${status}` : error instanceof z.ZodError ? "unexpected reply" : networkCause(error);
  return clip(redact(cause, access), 80);
}

declare module "../../eval.ts" {
  interface Contestant {
    /** What the lists say of it: its highest price, and the kinds of input that it takes. */
    listing?: { price?: ModelEntry["price"]; modalities?: string[] };
  }
}
