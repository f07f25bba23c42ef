/** Holds models, pins and parameters against OpenRouter's lists, before any spend. */

import { max } from "d3-array";
import { closest } from "fastest-levenshtein";
import memoize from "memoize";
import { getOrInsertComputed, unique } from "radashi";
import { z } from "zod";
import type { Answer, Contestant, Dict, Plan, Plugin, Profile, Provider, Task } from "../../eval.ts";
import {
  baseSlug,
  CallError,
  count,
  HARNESS,
  InputError,
  isDict,
  listSome,
  messagesFor,
  quote,
  throwIfAny,
} from "../../eval.ts";
import { assumedTokens } from "../lib/costs/prefixes.ts";
import type { Endpoint } from "../lib/openrouter.ts";
import {
  allowedBy,
  describeLookUpFailure,
  fetchData,
  highestPrice,
  isPinnedBy,
  ListingSchema,
} from "../lib/openrouter.ts";
import { calledIn, paramSetsIn, withEach, withNotes } from "../lib/plans.ts";
import { withThinkingApart } from "../lib/reading/thinking.ts";
import { withoutUnserved } from "../lib/unserved.ts";
import { ANY_SERVICE } from "./dialects.ts";
import { askWithLateBill } from "./late-bills.ts";
import { stopUnserved } from "./stopping.ts";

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

/** Azure's endpoints know the token limit only by its other name. */
const limitNameAt = (endpoints: Endpoint[]) =>
  endpoints.every(
    ({ supported_parameters: known }) => known?.includes("max_completion_tokens") && !known.includes("max_tokens"),
  )
    ? "max_completion_tokens"
    : "max_tokens";

/** The parameters that an endpoint would refuse, or drop in silence. */
function lackedBy(endpoint: Endpoint, { extra_body: _, ...params }: Dict): string[] {
  const listedAs: Record<string, string | undefined> = {
    effort: "reasoning",
    max_tokens: limitNameAt([endpoint]),
    response_format: (params.response_format as Dict)?.type === "json_schema" ? "structured_outputs" : undefined,
  };
  const names = Object.keys(params).map((name) => listedAs[name] ?? name);
  return names.filter((name) => endpoint.supported_parameters?.includes(name) === false);
}

const isOverCap = ({ max_completion_tokens: cap }: Endpoint, { max_tokens }: Dict) => cap && Number(max_tokens) > cap;
const takes = (endpoint: Endpoint, params: Dict) =>
  lackedBy(endpoint, params).length === 0 && !isOverCap(endpoint, params);
const tagsOf = (endpoints: Endpoint[]) => unique(endpoints.map(({ tag }) => tag)).join(", ");

/** Why none of the allowed endpoints takes one of these sets of parameters. */
function findUnsupported(allowed: Endpoint[], all: Endpoint[], paramSets: Dict[]): string[] {
  const refused = paramSets.filter((params) => !allowed.some((each) => takes(each, params)));
  if (refused.length === 0) return [];
  const [first] = allowed;
  const lacking = unique(refused.flatMap((params) => lackedBy(first, params)));
  const able = all.filter((each) => paramSets.every((params) => takes(each, params)));
  const otherwise = able.length > 0 ? `pin one of ${tagsOf(able)}` : "choose another model";
  if (lacking.length === 0)
    return [`${first.tag} allows "max_tokens" up to ${first.max_completion_tokens}. Lower it, or ${otherwise}.`];
  const fix = `Do without that, or ${otherwise}. Supported: ${first.supported_parameters?.join(", ")}.`;
  return [`${first.tag} does not support ${lacking.map(quote).join(", ")}. ${fix}`];
}

/** A model's endpoints. Undefined for a preset or a router, which chooses its model only when it is called. */
async function lookUpModel(access: Contestant, slug: string, listModels: () => Promise<ModelList>) {
  if (slug === "") return undefined;
  if (slug.endsWith(":batch")) throw new InputError(`${quote(slug)} takes no chat calls. Remove ":batch" from it.`);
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
  const fix =
    slugs.length > 0 ? `Did you mean ${quote(closest(slug, slugs))}? If it is retired, remove it.` : "Check the slug.";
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

function withLimitNamed(provider: Provider, name: string): Provider {
  const { service } = provider;
  if (!service || name === "max_tokens") return provider;
  const body: typeof service.body = (contestant, params) => ({
    ...service.body(contestant, params),
    max_tokens: undefined,
    [name]: params.max_tokens,
  });
  return { ...provider, service: { ...service, body } };
}

/** A request can also ask for a service tier. ":nitro" only lets one in, beside the usual endpoint. */
function atTier({ model, params }: Profile, allowed: Endpoint[], all: Endpoint[]): Endpoint[] {
  const tier = (params.extra_body as Dict)?.service_tier ?? (/:floor\b/.test(model) && "flex");
  const named = (name: unknown) => all.filter((each) => allowed.some(({ tag }) => each.tag === `${tag}/${name}`));
  if (tier && named(tier).length > 0) return named(tier);
  return /:nitro\b/.test(model) ? [...allowed, ...named("priority")] : allowed;
}

/** Holds a model, its pins and its parameters against OpenRouter's lists. */
async function checkRouting(contestant: Contestant, asked: Dict[], listModels: () => Promise<ModelList>) {
  const { model, pins } = contestant.profile;
  const listing = await lookUpModel(contestant, baseSlug(model), listModels);
  if (!listing) return contestant;
  const wrongPins = pins.filter((pin) => !listing.endpoints.some((endpoint) => isPinnedBy(pin, endpoint)));
  const validPins = `Valid pins: ${tagsOf(listing.endpoints)}.`;
  if (wrongPins.length > 0)
    throw new InputError(`${wrongPins.map(quote).join(", ")} does not serve ${model}. ${validPins}`);
  const endpoints = atTier(contestant.profile, allowedBy(contestant.entry, listing.endpoints), listing.endpoints);
  if (endpoints.length === 0) throw new InputError(`no endpoint fits its pins and "quantizations". ${validPins}`);
  const paramSets = asked.map((own): Dict => ({ ...contestant.profile.params, ...own }));
  const causes = findUnsupported(endpoints, listing.endpoints, paramSets);
  for (const { effort } of paramSets) {
    const reasoning = effort ? (await listModels()).find(({ id }) => id === listing.slug)?.reasoning : undefined;
    const efforts = reasoning?.supported_efforts;
    if (effort === "none" ? reasoning?.mandatory : efforts?.includes(String(effort)) === false) {
      causes.push(`"effort" cannot be ${effort}. Supported: ${efforts?.join(", ") ?? "any other"}.`);
    }
  }
  throwIfAny(causes);
  const provider = withLimitNamed(contestant.provider, limitNameAt(endpoints));
  return {
    ...contestant,
    provider: pins.length > 0 ? heldToPin(provider, allowedBy({ provider_order: pins }, listing.endpoints)) : provider,
    listing: { endpoints, modalities: listing.architecture?.input_modalities, price: highestPrice(endpoints) },
  };
}

/** Tokens are only estimated, so a model is refused only if no task would fit with this share of them. */
const FEWEST_TOKENS = 0.75;

/** A notice of the tasks that are past a model's context, which holds the longest answer too. Throws if all are. */
function checkContext({ profile, listing }: Contestant, sizes: [Task, tokens: number][]): string | undefined {
  const roomAt = ({ context_length, max_prompt_tokens }: Endpoint, { params }: Task) => {
    const reserved = Number(params?.max_tokens ?? profile.params.max_tokens ?? 0);
    return Math.min((context_length || Infinity) - reserved, max_prompt_tokens || Infinity);
  };
  const isPast = (task: Task, tokens: number) => listing?.endpoints.every((each) => tokens > roomAt(each, task));
  const past = sizes.filter(([task, tokens]) => isPast(task, tokens));
  if (!listing || past.length === 0) return undefined;
  const context = `its context of ${count(max(listing.endpoints, (each) => each.context_length) ?? 0, "token")}`;
  if (sizes.every(([task, tokens]) => isPast(task, tokens * FEWEST_TOKENS)))
    throw new InputError(
      `no task fits in ${context}, with its "max_tokens". Lower that, or pin or choose a larger one.`,
    );
  const ids = listSome(past.map(([{ id }]) => id));
  return `${profile.name}: ${count(past.length, "task")} may not fit in ${context} (${ids}). One that does not is a miss.`;
}

async function checkRoutes(plan: Plan): Promise<Plan> {
  const paramSetsOf = paramSetsIn(plan);
  // A PDF's page may hold few tokens, so only what is sure is counted.
  const sizeOf = (task: Task, variant: string | null) =>
    assumedTokens({ ...task, messages: messagesFor(task, variant) }, (name) => plan.workspace.files?.get(name), 0);
  const sizesUnder = memoize((variant: string | null) =>
    plan.tasks.map((task): [Task, number] => [task, sizeOf(task, variant)]),
  );
  const [causes, checked] = [new Map<Contestant, string[]>(), new Map<Contestant, Contestant>()];
  const [notes, unchecked] = [[] as string[], new Map<string, string[]>()];
  const modelLists = new Map<string | undefined, Promise<ModelList>>();
  const check = async (contestant: Contestant) => {
    const { address, profile } = contestant;
    const listModels = () =>
      getOrInsertComputed(modelLists, address, () => fetchData(contestant, "/models", ModelListSchema).catch(() => []));
    try {
      const routed = await checkRouting(contestant, paramSetsOf(contestant), listModels);
      const notice = plan.contestants.includes(contestant) && checkContext(routed, sizesUnder(profile.variant));
      if (notice) notes.push(notice);
      checked.set(contestant, routed);
    } catch (error) {
      if (error instanceof InputError) causes.set(contestant, error.faults);
      else getOrInsertComputed(unchecked, describeLookUpFailure(error, contestant), () => []).push(profile.handle);
    }
  };
  await Promise.all(
    calledIn(plan)
      .filter(({ entry }) => entry.provider === "openrouter")
      .map(check),
  );
  for (const [cause, handles] of unchecked) {
    const who = listSome(unique(handles));
    notes.push(
      `Could not look up OpenRouter's endpoints (${cause}), so the pins and parameters of ${who} are unchecked.`,
    );
  }
  return withEach(withoutUnserved(withNotes(plan, notes.sort()), causes), (each) => checked.get(each) ?? each);
}

export const openRouter: Plugin = {
  providers: { openrouter: { ...HARNESS.providers.openrouter, ...ANY_SERVICE, ask: askWithLateBill } },
  planSteps: [checkRoutes, stopUnserved],
};
