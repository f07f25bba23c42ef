/** The `models` command: OpenRouter's models with their prices, cheapest first. */

import { ascending, sort } from "d3-array";
import { cluster, mapValues, unique } from "radashi";
import { z } from "zod";
import type { Command, Contestant, Table } from "../../../eval.ts";
import {
  Catalog,
  count,
  fixed,
  InputError,
  money,
  parseOptions,
  quote,
  suggest,
  terminalTable,
  throwIfAny,
} from "../../../eval.ts";
import { withCommas } from "../../lib/wording.ts";
import { addModels } from "./adding.ts";
import type { Model, Offer } from "./offers.ts";
import { bestOffer, DAY_MS, fetchEndpoints, fetchModels, isHealthy, offerAt, takesAll, totalPrice } from "./offers.ts";

const FlagsSchema = z.object({
  maxPrice: z.number().min(0).default(Infinity),
  needs: z
    .array(
      z
        .string()
        .toLowerCase()
        .transform((need) => ({ images: "image", pdf: "file" })[need] ?? need),
    )
    .default([]),
  limit: z.int().positive().optional(),
  newerThan: z.number().positive().optional(),
  free: z.boolean().optional(),
  shortlist: z.boolean().default(false),
  endpoints: z.boolean().optional(),
  add: z.boolean().optional(),
  json: z.boolean().optional(),
});
type Flags = z.infer<typeof FlagsSchema>;

/** A run of every enabled model should not become hundreds of them by one short command. */
const MOST_MODELS = 50;

const LOOK_UPS_AT_ONCE = 12;
/** An endpoint is taken to cost at least this share of the list's price, which spares most look-ups. */
const LEAST_PRICE_SHARE = 0.25;

/** Slugs name their own models, even free ones. Other words must all occur in a model's slug or name. */
function findModels(all: Model[], words: string[], { add, free, needs, newerThan = Infinity }: Flags): Model[] {
  const [ids, known] = [
    all.map(({ id }) => id),
    unique(["tools", "image", "file", ...all.flatMap(({ takes }) => takes)]),
  ];
  const slugs = words.filter((word) => ids.includes(word) || (add && /^[^/]+\/[^/]+$/.test(word)));
  throwIfAny([
    ...needs
      .filter((need) => !known.includes(need))
      .map((need) => `--needs: no model takes ${quote(need)}. ${suggest(need, known)}`),
    ...slugs
      .filter((slug) => !ids.includes(slug))
      .map(
        (slug) =>
          `OpenRouter has no chat model ${quote(slug)} that can be pinned and is not about to expire. ${suggest(slug, ids)}`,
      ),
  ]);
  const terms = words.filter((word) => !slugs.includes(word)).map((word) => word.toLowerCase());
  const hasTerms = ({ id, name }: Model) =>
    (terms.length > 0 || slugs.length === 0) && terms.every((term) => `${id} ${name}`.toLowerCase().includes(term));
  const isFree = (model: Model) => model.id.endsWith(":free") || totalPrice(model) === 0;
  return all
    .filter((model) => slugs.includes(model.id) || (hasTerms(model) && (free || !isFree(model))))
    .filter(({ created }) => Date.now() - created * 1000 <= newerThan * DAY_MS)
    .filter(takesAll(needs));
}

const indexOf = ({ intelligence_index }: Model) => intelligence_index ?? -Infinity;
const cheapestFirst = <Each extends Model>(models: Each[]) =>
  sort(models, (a, b) => totalPrice(a) - totalPrice(b) || indexOf(b) - indexOf(a) || ascending(a.id, b.id));

/** The filters that depend on a price. */
function narrow<Each extends Model>(models: Each[], { maxPrice, shortlist, limit }: Flags): Each[] {
  const kept: Each[] = [];
  for (const model of cheapestFirst(models.filter(({ price }) => price.input <= maxPrice))) {
    if (!shortlist || indexOf(model) > (kept.at(-1)?.intelligence_index ?? -Infinity)) kept.push(model);
  }
  return kept.slice(0, limit);
}

/** Each model takes a look-up, so one that would not be shown even at its cheapest gets none. */
async function findOffers(models: Model[], flags: Flags, access: Contestant, leaveOut: (id: string) => void) {
  const offers: Offer[] = [];
  const lookUp = async (model: Model) => {
    const offer = bestOffer(model, await fetchEndpoints(model, access), flags.needs);
    if (offer) offers.push(offer);
    else leaveOut(model.id);
  };
  const mayBeShown = (model: Model) => {
    const hoped = { ...model, price: mapValues(model.price, (usd) => usd * LEAST_PRICE_SHARE) };
    return narrow([...offers, hoped], flags).includes(hoped);
  };
  for (const some of cluster(cheapestFirst(models), LOOK_UPS_AT_ONCE))
    await Promise.all(some.filter(mayBeShown).map(lookUp));
  return narrow(offers, flags);
}

/** Every endpoint of these models, the failing ones and the service tiers too. */
async function findEndpoints(all: Model[], flags: Flags, access: Contestant) {
  const models = narrow(all, { ...flags, maxPrice: Infinity });
  if (models.length > MOST_MODELS)
    throw new InputError(`--endpoints: ${models.length} models fit. Name one, or pass --limit 12.`);
  const ofModel = async (model: Model) => {
    const endpoints = await fetchEndpoints(model, access);
    const offers = endpoints.map((each) => ({ ...offerAt(model, each, endpoints), healthy: isHealthy(each) }));
    return narrow(offers.filter(takesAll(flags.needs)), { ...flags, shortlist: false, limit: undefined });
  };
  return (await Promise.all(models.map(ofModel))).flat();
}

function offersTable(offers: (Offer & { healthy?: boolean })[], noun: string): Table {
  const rows = offers.map(({ id, pin, quantization, price, context_length, intelligence_index, takes, healthy }) => [
    id,
    money(price.input),
    money(price.output),
    context_length ? withCommas(context_length) : "–",
    fixed(intelligence_index, 1),
    `${pin.provider_order}${healthy === false ? " (failing)" : ""}`,
    quantization,
    ["tools", "image", "file", "reasoning"].filter((each) => takes.includes(each)).join(", "),
  ]);
  return {
    title: count(offers.length, noun),
    note: "Prices are the most that the pin can cost, for a million tokens.",
    head: ["Model", "Input", "Output", "Context", "Index", "Pin", "Quantization", "Takes"],
    rows,
  };
}

export const modelsCommand: Command["action"] = async (operands, given, terminal) => {
  const flags = parseOptions(FlagsSchema, given);
  const { add, endpoints, json, newerThan, shortlist } = flags;
  if (add && endpoints) throw new InputError("--endpoints: it only lists, so it cannot go with --add");
  const access = new Catalog(terminal.plugins).contestant("openrouter/auto", "models");
  const words = operands.flatMap((operand) => operand.split(/[\s,]+/)).filter(Boolean);
  const models = findModels(await fetchModels(access), words, flags);
  const leaveOut = (id: string) =>
    words.includes(id) && terminal.notify(`Left out ${id}: no healthy provider serves it now as needed.`);
  const offers = endpoints
    ? await findEndpoints(models, flags, access)
    : await findOffers(models, flags, access, leaveOut);
  // A week may bring no new model, and the job that looks for them has not failed.
  if (add && offers.length === 0 && !newerThan) throw new InputError("--add: no model fits, so none was added");
  if (add && offers.length > MOST_MODELS) {
    throw new InputError(
      `--add: ${offers.length} models fit, over the limit of ${MOST_MODELS}. Narrow them, or pass --shortlist.`,
    );
  }
  const text =
    offers.length > 0 ? terminalTable(offersTable(offers, endpoints ? "endpoint" : "model")) : "No model fits.";
  const rows = add ? addModels(offers, shortlist, terminal) : offers;
  await terminal.print(`${json ? JSON.stringify(rows, null, 2) : text}\n`);
};
