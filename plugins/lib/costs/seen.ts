/** The prices that runs have seen. Each run keeps them in its run.json, also one that made no call. */

import path from "node:path";
import { sort } from "d3-array";
import memoize from "memoize";
import { z } from "zod";
import type { Profile, Run } from "../../../eval.ts";
import { isFile, listFolder, parseJson, RUNS, readLines } from "../../../eval.ts";
import { isPinnedBy } from "../openrouter.ts";
import type { Prices } from "./pricing.ts";
import { PricesSchema } from "./pricing.ts";

/** By a model's slug. */
const SeenSchema = z.record(z.string(), z.array(PricesSchema));
export type Seen = z.infer<typeof SeenSchema>;

declare module "../../../eval.ts" {
  interface RunInfo {
    prices?: Seen;
  }
}

const RunSchema = z.object({ prices: SeenSchema }).catch({ prices: {} });

/** Reads a run.json only up to its tasks, which come last and can be very long. Its prices never change. */
const readSeen = memoize((file: string) => {
  let head = "";
  for (const { text, span } of readLines(file)) {
    if (text === '"tasks": [' && span.length === '  "tasks": [\n'.length)
      return RunSchema.parse(parseJson(`${head}${text}]}`)).prices;
    head += text;
  }
  return RunSchema.parse(parseJson(head)).prices;
});

/** Gives the newest prices of each of a model's endpoints that this run, or any in the workspace, has seen. */
export function newestPrices({ info, locations }: Pick<Run, "locations"> & { info: { prices?: Seen } }) {
  const folders = [...listFolder(RUNS).map((name) => path.join(RUNS, name)), ...locations];
  const files = folders.map((folder) => path.resolve(folder, "run.json")).filter(isFile);
  const all = [RunSchema.parse(info).prices, ...files.map((file) => readSeen(file))];
  return memoize((slug: Profile["model"]): Prices[] => {
    const own = all.flatMap((seen) => (Object.hasOwn(seen, slug) ? seen[slug] : []));
    return [...new Map(sort(own, ({ seen_at = "" }) => seen_at).map((prices) => [prices.tag, prices])).values()];
  });
}

/** The same by the name of a run's model, for the endpoints that may serve it. */
export function pricesByModel(run: Run): (name: string) => Prices[] {
  const newest = newestPrices(run);
  return memoize((name: string) => {
    const { model = "", provider, pins = [] } = run.info.contestants.find((each) => each.name === name) ?? {};
    const listed = (provider ?? "openrouter") === "openrouter" ? newest(model) : [];
    return listed.filter((each) => pins.length === 0 || pins.some((pin) => isPinnedBy(pin, each)));
  });
}
