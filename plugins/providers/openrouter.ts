/** Holds models, pins and parameters against OpenRouter's lists, before any spend. */

import { closest } from "fastest-levenshtein";
import { unique } from "radashi";
import { z } from "zod";
import type { Answer, Contestant, Dict, Plan, Plugin, Provider } from "../../eval.ts";
import {
  baseSlug,
  CallError,
  getOrAdd,
  InputError,
  isDict,
  isPresent,
  listSome,
  OPENROUTER,
  quote,
  throwIfAny,
  tidy,
} from "../../eval.ts";
import type { Endpoint } from "../lib/openrouter.ts";
import { describeLookUpFailure, fetchData, isPinnedBy, isTier, ListingSchema } from "../lib/openrouter.ts";
import { calledIn, paramSetsIn, withEach, withNotes } from "../lib/plans.ts";
import { withThinkingApart } from "../lib/reading/thinking.ts";
import { ANY_SERVICE } from "./dialects.ts";

const ModelListSchema = z.array(
  z.object({
    id: z.string(),
    alias_target: z.object({ slug: z.string() }).nullish(),
    reasoning: z
      .object({ supported_efforts: z.array(z.string().nullable()).nullish(), mandatory: z.boolean().optional() })
      .nullish(),
  }),
);

type ModelList = z.infer<typeof ModelListSchema>;

/** Why an endpoint would refuse these parameters, or drop them in silence. */
function findUnsupported({ tag, supported_parameters: known, max_completion_tokens: cap }: Endpoint, params: Dict) {
  const names = Object.keys(params).filter((name) => name !== "extra_body");
  const lacking = names.filter((name) => known?.includes(name === "effort" ? "reasoning" : name) === false);
  if (lacking.length > 0) {
    const fix = `Remove it, or pin another provider. Supported: ${known?.join(", ")}.`;
    return `${tag} does not support ${lacking.map(quote).join(", ")}. ${fix}`;
  }
  if (cap && Number(params.max_tokens) > cap) return `${tag} allows "max_tokens" up to ${cap}. Lower it.`;
}

/** A model's endpoints. Undefined for a preset or a router, which chooses its model only when it is called. */
async function lookUpModel(access: Contestant, slug: string, listModels: () => Promise<ModelList>) {
  if (slug === "") return undefined;
  const listing = await fetchData(access, `/models/${slug}/endpoints`, ListingSchema).catch((error) => {
    if (error.status !== 404 || !isDict(error.error)) throw error;
  });
  if (listing?.endpoints.length) return { slug, ...listing };
  const models = await listModels();
  const listed = models.find(({ id }) => id === slug);
  if (listed?.alias_target)
    return lookUpModel(access, listed.alias_target.slug, async () => models.filter((each) => each !== listed));
  if (/^(~|openrouter\/)/.test(slug) && (listing || listed || models.length === 0)) return undefined;
  if (listing) throw new InputError(`no provider serves ${quote(slug)} now. Choose another model.`);
  const slugs = models.map(({ id }) => id);
  const fix = slugs.length > 0 ? `Did you mean ${quote(closest(slug, slugs))}?` : "Check the slug.";
  throw new InputError(`OpenRouter has no model ${quote(slug)}. ${fix}`);
}

/** Refuses an answer from any other endpoint, also one that was stored while the pin could not be checked. */
function heldToPin(provider: Provider, endpoints: Endpoint[]): Provider {
  const accepts = ({ served_by }: Answer) =>
    served_by === null || endpoints.some((each) => each.provider_name === served_by);
  const ask: Provider["ask"] = async (contestant, ...rest) => {
    const answer = await provider.ask(contestant, ...rest);
    if (accepts(answer)) return answer;
    const pins = contestant.profile.pins.join(", ");
    throw new CallError(`served by ${answer.served_by}, outside the pin ${pins}`, { billed: answer });
  };
  return { ...provider, ask, reread: (answer) => (accepts(answer) ? withThinkingApart(answer) : undefined) };
}

/** Holds a model, its pins and its parameters against OpenRouter's lists. */
async function checkRouting(contestant: Contestant, paramSets: Dict[], listModels: () => Promise<ModelList>) {
  const { model, pins } = contestant.profile;
  const listing = await lookUpModel(contestant, baseSlug(model), listModels);
  if (!listing) return contestant;
  const wrongPins = pins.filter((pin) => !listing.endpoints.some((endpoint) => isPinnedBy(pin, endpoint)));
  if (wrongPins.length > 0) {
    const tags = unique(listing.endpoints.map(({ tag }) => tag)).join(", ");
    throw new InputError(`${wrongPins.map(quote).join(", ")} does not serve ${model}. Valid pins: ${tags}.`);
  }
  const isAllowed = (each: Endpoint) => (pins.length > 0 ? pins.some((pin) => isPinnedBy(pin, each)) : !isTier(each));
  const { quantizations } = contestant.entry;
  const endpoints = listing.endpoints.filter(
    (each) => isAllowed(each) && quantizations?.includes(each.quantization ?? "unknown") !== false,
  );
  const causes: string[] = [];
  for (const own of paramSets) {
    const params: Dict = { ...contestant.profile.params, ...own };
    const objections = endpoints.map((endpoint) => findUnsupported(endpoint, params));
    if (objections.every(isPresent)) causes.push(...objections.slice(0, 1));
    const reasoning = params.effort ? (await listModels()).find(({ id }) => id === listing.slug)?.reasoning : undefined;
    const efforts = reasoning?.supported_efforts;
    if (params.effort === "none" ? reasoning?.mandatory : efforts?.includes(String(params.effort)) === false) {
      causes.push(`"effort" cannot be ${params.effort}. Supported: ${efforts?.join(", ") ?? "any other"}.`);
    }
  }
  throwIfAny(causes);
  const prices = endpoints.flatMap(({ pricing }) => (pricing && pricing.prompt >= 0 ? [pricing] : []));
  const highest = (side: "prompt" | "completion") => tidy(Math.max(...prices.map((each) => each[side])) * 1e6);
  const price = prices.length > 0 ? { input: highest("prompt"), output: highest("completion") } : undefined;
  return {
    ...contestant,
    provider: pins.length > 0 ? heldToPin(contestant.provider, endpoints) : contestant.provider,
    listing: { endpoints, modalities: listing.architecture?.input_modalities, price },
  };
}

export async function checkRoutes(plan: Plan): Promise<Plan> {
  const paramSetsOf = paramSetsIn(plan);
  const [faults, checked, unchecked] = [[] as string[], new Map<Contestant, Contestant>(), new Map<string, string[]>()];
  const modelLists = new Map<string | undefined, Promise<ModelList>>();
  const check = async (contestant: Contestant) => {
    const { address, profile } = contestant;
    const listModels = () =>
      getOrAdd(modelLists, address, () => fetchData(contestant, "/models", ModelListSchema).catch(() => []));
    try {
      checked.set(contestant, await checkRouting(contestant, paramSetsOf(contestant), listModels));
    } catch (error) {
      if (error instanceof InputError) faults.push(...error.faults.map((cause) => `model ${profile.handle}: ${cause}`));
      else getOrAdd(unchecked, describeLookUpFailure(error, contestant), () => []).push(profile.handle);
    }
  };
  await Promise.all(
    calledIn(plan)
      .filter(({ entry }) => entry.provider === "openrouter")
      .map(check),
  );
  const notes = [...unchecked].map(([cause, handles]) => {
    const who = listSome(unique(handles));
    return `Could not look up OpenRouter's endpoints (${cause}), so the pins and parameters of ${who} are unchecked.`;
  });
  return { ...withEach(withNotes(plan, notes), (each) => checked.get(each) ?? each), faults };
}

export const openRouter: Plugin = {
  providers: { openrouter: { ...OPENROUTER, ...ANY_SERVICE } },
  planSteps: [checkRoutes],
};
