/** A board's models as visitors see them: a row each, with a name of its own. */
import { group } from "d3-array";
import { unique } from "radashi";
import { InputError, inNaturalOrder, quote, suggest } from "../../../eval.ts";
import type { Board, Model } from "./board.ts";
import { type Coverage, coverageOf } from "./results.ts";
import { type Listing, listingOf, type Today, tasksFor } from "./today.ts";

export interface Row extends Coverage {
  name: string;
  model: Model;
  listing: Listing;
}

/** Where one name has had several settings, today's keep it, and the others get a part of their hash. */
export function rowsOf(board: Board, today: Today): Row[] {
  const namesakes = group(board.models, ({ name }) => name);
  const rows = board.models.map((model) => {
    const listing = listingOf(model, today);
    const isPlain = namesakes.get(model.name)?.length === 1 || (listing === "listed" && today.listed.length > 0);
    const name = isPlain ? model.name : `${model.name}~${model.settings?.slice(0, 6) ?? "imported"}`;
    return { name, model, listing, ...coverageOf(model.results, tasksFor(model, today), model.variant) };
  });
  return inNaturalOrder(rows, ({ name }) => name);
}

/** A name also covers its earlier settings, and a handle its variants. Returns the names of the rows that have gone. */
export function removeRows(board: Board, names: string[], today: Today): string[] {
  const rows = names.length > 0 ? rowsOf(board, today) : [];
  const known = rows.map(({ name }) => name);
  const removed = names.flatMap((name) => {
    const named = rows.filter((row) => [row.name, row.model.name, row.model.handle].includes(name));
    if (named.length > 0) return named;
    throw new InputError(`--remove: no model ${quote(name)} on the leaderboard. ${suggest(name, known)}`);
  });
  for (const { model } of removed) board.remove(model);
  return unique(removed.map(({ name }) => name));
}
