/** `models --add`: writes pinned entries into models.json, and leaves every other character of it as it was. */

import fs from "node:fs";
import { parseTree, stripComments } from "jsonc-parser";
import type { Contestant, Dict, Terminal } from "../../../eval.ts";
import { InputError, isFile, loadCatalog, readText, throwIfAny, withoutUnset, writeFile } from "../../../eval.ts";
import type { Endpoint } from "../../lib/openrouter.ts";
import { describeLookUpFailure, fetchData, isPinnedBy, isTier, ListingSchema } from "../../lib/openrouter.ts";

const CATALOG = "models.json";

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

/** Bits for each weight. An endpoint that names no quantization is taken to have none. */
const bitsOf = ({ quantization }: Endpoint) => Math.min(16, Number(/\d+/.exec(quantization ?? "")?.[0] ?? 16));
const priceOf = ({ pricing }: Endpoint) => (pricing ? pricing.prompt + pricing.completion : Number.MAX_VALUE);

/** The maker's own endpoint, or else the cheapest that is not quantized below the others. */
function choosePin(slug: string, all: Endpoint[], needs: string[]) {
  const neededParameters = needs.filter((need) =>
    all.some(({ supported_parameters }) => supported_parameters?.includes(need)),
  );
  const able = all.filter(
    (each) => !isTier(each) && neededParameters.every((need) => each.supported_parameters?.includes(need)),
  );
  const [maker] = slug.split("/");
  const own = able.filter(({ tag }) => [maker, ...(MAKERS_PROVIDERS[maker] ?? [])].includes(tag.split("/")[0]));
  const chosen = (own.length > 0 ? own : able)
    .toSorted((a, b) => bitsOf(b) - bitsOf(a) || priceOf(a) - priceOf(b))
    .at(0);
  if (!chosen) return undefined;
  // A provider's bare name would also let in its coarser variants.
  const admitsCoarser = all.some((each) => isPinnedBy(chosen.tag, each) && bitsOf(each) < bitsOf(chosen));
  return withoutUnset({
    provider_order: [chosen.tag],
    quantizations: admitsCoarser ? [chosen.quantization ?? "unknown"] : undefined,
  });
}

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

export async function addModels(
  slugs: string[],
  needs: string[],
  access: Contestant,
  { plugins, notify }: Terminal,
): Promise<void> {
  const faults: string[] = [];
  const catalog = loadCatalog(plugins, faults);
  throwIfAny(faults);
  const taken = new Set(catalog.keys());
  const entries: [string, Dict][] = [];
  for (const model of slugs) {
    const [known] = [...catalog].find(([, entry]) => entry.provider === "openrouter" && entry.model === model) ?? [];
    if (known) {
      const advice = catalog.get(known)?.enabled ? "" : ' It runs only if you name it, or give it "enabled": true.';
      notify(`Kept ${known}, which is ${model} already.${advice}`);
      continue;
    }
    const { endpoints } = await fetchData(access, `/models/${model}/endpoints`, ListingSchema).catch((error) => {
      if (error.status === 404) return { endpoints: [] };
      throw new InputError(
        `cannot look up ${model} (${describeLookUpFailure(error, access)}), so nothing was added. Try again.`,
      );
    });
    const pin = choosePin(model, endpoints, needs);
    const handle = [model.replace(/.*\//, ""), model.replace("/", "-"), model].find(
      (name) => name !== "all" && !taken.has(name),
    );
    if (pin && handle) entries.push([handle, { model, ...pin }]);
    else notify(`Left out ${model}: ${pin ? "its handles are taken" : "no provider serves it now as needed"}.`);
    taken.add(handle ?? "");
  }
  if (entries.length === 0) return;
  const isThere = isFile(CATALOG);
  const text = withEntries(isThere ? readText(CATALOG) : "{}\n", entries);
  const usesCrlf = isThere && fs.readFileSync(CATALOG).includes("\r\n");
  writeFile(isThere ? fs.realpathSync(CATALOG) : CATALOG, usesCrlf ? text.replaceAll("\n", "\r\n") : text);
  for (const [handle, { provider_order }] of entries) notify(`Added ${handle}, pinned to ${provider_order}.`);
}
