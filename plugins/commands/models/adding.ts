/** `models --add`: writes pinned entries into models.json, and leaves every other character of it as it was. */

import fs from "node:fs";
import { applyEdits, modify, parseTree, stripComments } from "jsonc-parser";
import type { Dict, Terminal } from "../../../eval.ts";
import { Catalog, isFile, readText, throwIfAny, writeFile } from "../../../eval.ts";
import type { Offer } from "./offers.ts";

const CATALOG = "models.json";

/** The catalog's text with more entries before its closing brace. */
function withEntries(text: string, entries: [handle: string, entry: Dict][]): string {
  const root = parseTree(text, [], { allowTrailingComma: true });
  const [last, close] = [root?.children?.at(-1), (root?.offset ?? 0) + (root?.length ?? 0) - 1];
  const lastEnd = last ? last.offset + last.length : (root?.offset ?? 0) + 1;
  const between = text.slice(lastEnd, close);
  const comma = last && !stripComments(between).includes(",") ? "," : "";
  const indent = /\n([ \t]+)"/.exec(text)?.[1] ?? "  ";
  const lines = entries.map(
    ([handle, entry]) =>
      `${indent}${JSON.stringify(handle)}: ${JSON.stringify(entry, null, 1)
        .replace(/\n */g, " ")
        .replace(/\[ (.*?) \]/g, "[$1]")}`,
  );
  return `${text.slice(0, lastEnd)}${comma}${between.trimEnd()}\n${lines.join(",\n")}\n${text.slice(close)}`;
}

/**
 * Gives each offer its handle. With `enables`, a model that is there already is switched on, since a shortlist with a
 * hole would give a wrong pick.
 */
export function addModels(offers: Offer[], enables: boolean, { plugins, notify }: Terminal) {
  const faults: string[] = [];
  const catalog = new Catalog(plugins).load(faults);
  throwIfAny(faults);
  const isThere = isFile(CATALOG);
  const [taken, changes, entries] = [new Set(catalog.keys()), [] as string[], [] as [string, Dict][]];
  let text = isThere ? readText(CATALOG) : "{}\n";
  const placed = offers.map((offer) => {
    const { id: model, pin } = offer;
    const own = [...catalog].filter(([, entry]) => entry.provider === "openrouter" && entry.model === model);
    const [known, entry] = own.find(([, { enabled }]) => enabled) ?? own[0] ?? [];
    const handle = [model.replace(/.*\//, ""), model.replace("/", "-"), model].find(
      (name) => name !== "all" && !taken.has(name),
    );
    if (known && enables && !entry.enabled && !entry.judge) {
      text = applyEdits(text, modify(text, [known, "enabled"], true, {}));
      changes.push(`Enabled ${known}, which is ${model} already.`);
    } else if (known) {
      const advice = entry.enabled ? "" : ' It runs only if you name it, or give it "enabled": true.';
      notify(`Kept ${known}, which is ${model} already.${advice}`);
    } else if (handle) {
      taken.add(handle);
      entries.push([handle, { model, ...pin }]);
      changes.push(`Added ${handle}, pinned to ${pin.provider_order}.`);
    } else notify(`Left out ${model}: its handles are taken.`);
    return { ...offer, handle: known ?? handle ?? null };
  });
  if (changes.length === 0) return placed;
  if (entries.length > 0) text = withEntries(text, entries);
  const usesCrlf = isThere && fs.readFileSync(CATALOG).includes("\r\n");
  writeFile(isThere ? fs.realpathSync(CATALOG) : CATALOG, usesCrlf ? text.replaceAll("\n", "\r\n") : text);
  for (const change of changes) notify(change);
  return placed;
}
