/** A stored run at today's prices, so that correcting a `price` corrects every figure with no call. */

import { mapValues, noop } from "radashi";
import type { Answer, ModelEntry, Plugins, Profile, Run, SummaryOptions, TrialRecord } from "../../../eval.ts";
import { Catalog, collect, isFile, judgeCostOf, loadWorkspace, withCost } from "../../../eval.ts";
import { productionCosts } from "../costs/production.ts";
import { isSameModel } from "./identity.ts";

/** Today's entry for each of these models that is still the same model. */
function entriesFor(profiles: Profile[], catalog: Catalog): Map<string, ModelEntry> {
  const entries = new Map<string, ModelEntry>();
  for (const { name, handle, model, provider, settings_hash } of profiles) {
    const entry = catalog.get(handle);
    const isSame =
      entry && isSameModel({ model, provider }, { model: entry.model ?? handle, provider: entry.provider });
    if (isSame && settings_hash) entries.set(name, entry);
  }
  return entries;
}

/** The run with each `cost_usd` that was not billed at its entry's `price`, and those entries. */
async function withEntryPrices(run: Run, { notify = noop }: SummaryOptions, plugins: Plugins) {
  const { benchmark } = run.info.options;
  const faults: string[] = [];
  const workspace = await collect(faults, () =>
    loadWorkspace(benchmark && isFile(benchmark) ? { benchmark } : {}, plugins),
  );
  const [fault] = workspace?.faults ?? faults;
  if (fault) notify(`Costs may be at old prices, as today's cannot be read: ${fault}`);
  const catalog = workspace?.catalog ?? new Catalog(plugins);
  const models = entriesFor(run.info.contestants, catalog);
  // A lone results file knows its judges by their handles alone.
  const judges = run.info.config_hash ? entriesFor(run.info.judges, catalog) : catalog;
  const reprice = <Paid extends Partial<Answer>>(paid: Paid, entry?: ModelEntry): Paid => {
    const isSettled = paid.charges
      ? paid.charges.every(({ billed_usd }) => billed_usd !== null)
      : !entry?.price || paid.input_tokens === undefined;
    return !entry || isSettled ? paid : { ...paid, cost_usd: withCost(paid, entry).cost_usd };
  };
  function* records(): Generator<TrialRecord> {
    for (const stored of run.records()) {
      const record = reprice(stored, models.get(stored.model));
      const rubric =
        record.rubric && mapValues(record.rubric, (judgement, judge) => reprice(judgement, judges.get(judge)));
      const rulings = record.rulings?.map((ruling) => reprice(ruling, judges.get(ruling.judge)));
      yield rubric || rulings
        ? { ...record, rubric, rulings, judge_cost_usd: judgeCostOf({ rubric, rulings }) ?? record.judge_cost_usd }
        : record;
    }
  }
  return [{ ...run, records }, models] as const;
}

type Revision = (...given: Parameters<Plugins["revisions"][number]>) => Promise<Run>;

/** For records that will be stored again. */
export const atEntryPrices: Revision = async (...given) => (await withEntryPrices(...given))[0];
export const atTodaysPrices: Revision = async (...given) => atProductionCost(...(await withEntryPrices(...given)));

/** The run with `production_usd` on its records. `entries` are today's, by the models' names. */
export function atProductionCost(run: Run, entries: Map<string, ModelEntry>): Run {
  const { revise } = productionCosts(run, entries);
  function* records() {
    for (const record of run.records()) yield revise(record);
  }
  return { ...run, records };
}
