/** The `models` command: OpenRouter's models with their prices, cheapest first. */

import { ascending } from "d3-array";
import { unique } from "radashi";
import { z } from "zod";
import type { Command, Contestant, Table } from "../../../eval.ts";
import {
  count,
  EXIT,
  findEntry,
  InputError,
  makeContestant,
  money,
  placeOfFlag,
  quote,
  suggest,
  terminalTable,
  throwIfAny,
  tidy,
  validate,
  withCommas,
} from "../../../eval.ts";
import { describeLookUpFailure, fetchData } from "../../lib/openrouter.ts";
import { addModels } from "./adding.ts";

const ListedSchema = z.object({
  id: z.string(),
  name: z.string().default(""),
  pricing: z.object({ prompt: z.coerce.number(), completion: z.coerce.number() }).nullish(),
  context_length: z.number().nullish(),
  supported_parameters: z.array(z.string()).nullish(),
  architecture: z
    .object({ input_modalities: z.array(z.string()).nullish(), output_modalities: z.array(z.string()).nullish() })
    .nullish(),
  alias_target: z.unknown().optional(),
});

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
  add: z.boolean().optional(),
  json: z.boolean().optional(),
});

/** A run of every enabled model should not become hundreds of them by one short command. */
const MOST_ADDED = 50;

interface Offer {
  id: string;
  name: string;
  /** USD a million tokens. */
  price: { input: number; output: number };
  context_length: number | null;
  /** Its kinds of input and its parameters. */
  takes: string[];
}

/** An alias or a router stands for other models, so it has no price of its own and cannot be pinned. */
function toOffer({
  id,
  name,
  pricing,
  context_length = null,
  architecture,
  ...rest
}: z.infer<typeof ListedSchema>): Offer[] {
  const writesText = architecture?.output_modalities?.includes("text") !== false;
  if (!pricing || pricing.prompt < 0 || rest.alias_target || /^(~|openrouter\/)/.test(id) || !writesText) return [];
  const price = { input: tidy(pricing.prompt * 1e6), output: tidy(pricing.completion * 1e6) };
  return [
    {
      id,
      name,
      price,
      context_length,
      takes: [...(architecture?.input_modalities ?? []), ...(rest.supported_parameters ?? [])],
    },
  ];
}

async function fetchOffers(access: Contestant): Promise<Offer[]> {
  const listed = await fetchData(access, "/models", z.array(ListedSchema)).catch((error) => {
    throw new InputError(`cannot fetch OpenRouter's models (${describeLookUpFailure(error, access)}). Try again.`);
  });
  const total = ({ price }: Offer) => price.input + price.output;
  return listed.flatMap(toOffer).sort((a, b) => total(a) - total(b) || ascending(a.id, b.id));
}

/** Slugs name their own models. Other words must all occur in a model's slug or name. */
function findOffers(offers: Offer[], words: string[], mustBeSlugs: boolean): Offer[] {
  const ids = offers.map(({ id }) => id);
  const slugs = words.filter((word) => ids.includes(word) || (mustBeSlugs && /^[^/]+\/[^/]+$/.test(word)));
  const unknown = slugs.filter((slug) => !ids.includes(slug));
  throwIfAny(unknown.map((slug) => `OpenRouter has no model ${quote(slug)} that can be pinned. ${suggest(slug, ids)}`));
  const terms = words.filter((word) => !slugs.includes(word)).map((word) => word.toLowerCase());
  const hasTerms = ({ id, name }: Offer) => terms.every((term) => `${id} ${name}`.toLowerCase().includes(term));
  return offers.filter(
    (offer) => slugs.includes(offer.id) || ((terms.length > 0 || slugs.length === 0) && hasTerms(offer)),
  );
}

function offersTable(offers: Offer[]): Table {
  const rows = offers.map(({ id, price, context_length, takes }) => [
    id,
    money(price.input),
    money(price.output),
    context_length ? withCommas(context_length) : "–",
    ["tools", "image", "file", "reasoning"].filter((each) => takes.includes(each)).join(", "),
  ]);
  return {
    title: count(offers.length, "model"),
    note: "Prices are for a million tokens.",
    head: ["Model", "Input", "Output", "Context", "Takes"],
    rows,
  };
}

export const modelsCommand: Command["action"] = async (operands, flags, terminal) => {
  const { maxPrice, needs, limit, add = false, json } = validate(FlagsSchema, { value: flags, place: placeOfFlag });
  const access = makeContestant("models", findEntry("openrouter/auto", new Map(), "models"), terminal.plugins);
  const all = await fetchOffers(access);
  const known = unique(["tools", "image", "file", ...all.flatMap(({ takes }) => takes)]);
  throwIfAny(
    needs
      .filter((need) => !known.includes(need))
      .map((need) => `--needs: no model takes ${quote(need)}. ${suggest(need, known)}`),
  );
  const offers = findOffers(all, operands.flatMap((operand) => operand.split(/[\s,]+/)).filter(Boolean), add)
    .filter(({ price, takes }) => price.input <= maxPrice && needs.every((need) => takes.includes(need)))
    .slice(0, limit);
  if (add && offers.length === 0) throw new InputError("--add: no model fits, so none was added");
  if (add && offers.length > MOST_ADDED) {
    throw new InputError(
      `--add: ${offers.length} models fit, over the limit of ${MOST_ADDED}. Narrow them, or pass --limit 12.`,
    );
  }
  const text = offers.length > 0 ? terminalTable(offersTable(offers)) : "No model fits.";
  await terminal.print(`${json ? JSON.stringify(offers, null, 2) : text}\n`);
  if (add)
    await addModels(
      offers.map(({ id }) => id),
      needs,
      access,
      terminal,
    );
  return EXIT.done;
};
