/** OpenRouter's models, each with the endpoint that it would be pinned to. */

import { least, min } from "d3-array";
import { retry, shake } from "radashi";
import { z } from "zod";
import type { Contestant } from "../../../eval.ts";
import { InputError } from "../../../eval.ts";
import type { Endpoint } from "../../lib/openrouter.ts";
import {
  allowedBy,
  describeLookUpFailure,
  fetchData,
  highestPrice,
  isTier,
  ListingSchema,
} from "../../lib/openrouter.ts";

const Names = z.array(z.string()).nullish();
const ListedSchema = z.object({
  id: z.string(),
  name: z.string().default(""),
  /** In Unix seconds. */
  created: z.number().default(0),
  expiration_date: z.string().nullish(),
  pricing: z.object({ prompt: z.coerce.number(), completion: z.coerce.number() }).nullish(),
  context_length: z.number().nullish(),
  supported_parameters: Names,
  architecture: z.object({ input_modalities: Names, output_modalities: Names }).nullish(),
  alias_target: z.unknown().optional(),
  benchmarks: z
    .object({ artificial_analysis: z.object({ intelligence_index: z.number().nullish() }).nullish() })
    .nullish(),
});

/** A model as the list has it, where the price is that of any one endpoint. */
export interface Model {
  id: string;
  name: string;
  created: number;
  intelligence_index: number | null;
  /** USD a million tokens. */
  price: { input: number; output: number };
  context_length: number | null;
  inputs: string[];
  /** Its kinds of input and its parameters. */
  takes: string[];
}

/** A model as it is under its pin. */
export interface Offer extends Model {
  pin: { provider_order: string[]; quantizations?: string[] };
  quantization: string;
}

export const DAY_MS = 86_400_000;
/** A model that expires sooner is not worth a switch. */
const LEAST_DAYS_LEFT = 30;

export const takesAll = (needs: string[]) => (model: Model) => needs.every((need) => model.takes.includes(need));
export const totalPrice = ({ price }: Model) => price.input + price.output;

/** Only what a chat call can use. An alias or a router stands for other models, and cannot be pinned. */
function toModel({ id, name, created, architecture, ...listed }: z.infer<typeof ListedSchema>): Model[] {
  const price = highestPrice([listed]);
  const writesText = architecture?.output_modalities?.every((kind) => kind === "text") !== false;
  const expires = Date.parse(listed.expiration_date ?? "") < Date.now() + LEAST_DAYS_LEFT * DAY_MS;
  if (!price || listed.alias_target || /^(~|openrouter\/)|:batch$/.test(id) || !writesText || expires) return [];
  const intelligence_index = listed.benchmarks?.artificial_analysis?.intelligence_index ?? null;
  const [inputs, context_length] = [architecture?.input_modalities ?? [], listed.context_length ?? null];
  const takes = [...inputs, ...(listed.supported_parameters ?? [])];
  return [{ id, name, created, intelligence_index, price, context_length, inputs, takes }];
}

export async function fetchModels(access: Contestant): Promise<Model[]> {
  const listed = await fetchData(access, "/models", z.array(ListedSchema)).catch((error) => {
    throw new InputError(`cannot fetch OpenRouter's models (${describeLookUpFailure(error, access)}). Try again.`);
  });
  return listed.flatMap(toModel);
}

export async function fetchEndpoints({ id }: Model, access: Contestant): Promise<Endpoint[]> {
  const lookUp = () =>
    fetchData(access, `/models/${id}/endpoints`, ListingSchema).catch((error) => {
      if (error.status !== 404) throw error;
    });
  const listing = await retry({ times: 3, delay: 500 }, lookUp).catch((error) => {
    throw new InputError(`cannot look up ${id} (${describeLookUpFailure(error, access)}). Try again.`);
  });
  return listing?.endpoints ?? [];
}

/** Makers whose provider's name is not their own. */
const MAKERS_PROVIDERS: Record<string, string[] | undefined> = {
  "x-ai": ["xai"],
  google: ["google-vertex", "google-ai-studio"],
  mistralai: ["mistral"],
  qwen: ["alibaba"],
  "meta-llama": ["meta"],
  amazon: ["amazon-bedrock"],
  microsoft: ["azure"],
};

const LEAST_UPTIME_PERCENT = 90;
export const isHealthy = ({ status, uptime_last_1d }: Endpoint) =>
  (status ?? 0) >= 0 && (uptime_last_1d ?? 100) >= LEAST_UPTIME_PERCENT;

/** A provider's bare name lets in its other variants and regions too, so the offer is the worst of those. */
export function offerAt(model: Model, endpoint: Endpoint, all: Endpoint[]): Offer {
  const [provider_order, quantization] = [[endpoint.tag], endpoint.quantization ?? "unknown"];
  const allowed = allowedBy({ provider_order, quantizations: [quantization] }, all);
  const admitsOthers = allowedBy({ provider_order }, all).length > allowed.length;
  return {
    ...model,
    price: highestPrice(allowed) ?? model.price,
    context_length: min(allowed, ({ context_length }) => context_length) ?? null,
    takes: [...model.inputs, ...(endpoint.supported_parameters ?? [])],
    pin: shake({ provider_order, quantizations: admitsOthers ? [quantization] : undefined }),
    quantization,
  };
}

/** Of the listed context, which is the largest endpoint's. All of it often leaves one endpoint, and a dear one. */
const ENOUGH_CONTEXT = 0.75;

/** The model at the best of its healthy endpoints that take what is needed. */
export function bestOffer(model: Model, all: Endpoint[], needs: string[]): Offer | undefined {
  const [maker] = model.id.split("/");
  const makers = [maker, ...(MAKERS_PROVIDERS[maker] ?? [])];
  /** The weightiest comes first, and more is better. */
  const merits: ((offer: Offer) => number)[] = [
    ({ takes }) => Number(takes.includes("tools")),
    ({ context_length }) => Math.min(context_length ?? 0, ENOUGH_CONTEXT * (model.context_length ?? 0)),
    ({ pin }) => Number(makers.includes(pin.provider_order[0].split("/")[0])),
    ({ quantization }) => Math.min(16, Number(/\d+/.exec(quantization)?.[0] ?? 0)),
    (offer) => -totalPrice(offer),
    ({ pin }) => -pin.provider_order[0].length,
  ];
  const offers = all
    .filter((each) => isHealthy(each) && !isTier(each))
    .map((each) => offerAt(model, each, all))
    .filter(takesAll(needs));
  return least(offers, (a, b) => merits.map((merit) => merit(b) - merit(a)).find(Boolean) ?? 0);
}
