/** Says where a model's cost per trial is not its bill, and why. */

import { getOrInsertComputed } from "radashi";
import type { Study, TrialRecord } from "../../eval.ts";
import { listSome, money, percent, perThousand, tidy } from "../../eval.ts";
import type { Prices } from "../lib/costs/pricing.ts";
import { hasPeakHours, tokensOf } from "../lib/costs/pricing.ts";

const RATES = {
  prompt: "input",
  completion: "output",
  input_cache_read: "cached input",
  input_cache_write: "cache writes",
} as const;

function describeChange(then: Partial<Prices>, today: Prices): string {
  const perMillion = (usd?: number) => (usd === undefined ? "none" : money(tidy(Number(usd) * 1e6)));
  const changed = (Object.keys(RATES) as (keyof typeof RATES)[]).filter((rate) => then[rate] !== today[rate]);
  const moves = changed.map((rate) => `${RATES[rate]} from ${perMillion(then[rate])} to ${perMillion(today[rate])}`);
  return moves.length > 0 ? `${moves.join(", ")} a million tokens` : "its fees, long prompts or peak hours";
}

/** Sums over one model's answers. */
class Costs {
  answers = 0;
  billedUsd = 0;
  productionUsd = 0;
  /** Of each answer's first call: the input tokens, and those that were cached and that would be. */
  readonly tokens = { input: 0, cached: 0, cachedInProduction: 0 };
  /** Of the answers that keep their bill: that, and about what they would cost today. */
  readonly kept = { billedUsd: 0, listedUsd: 0 };
  change?: string;
  hasPeakHours = false;

  add(record: TrialRecord, billedUsd: number): void {
    const { production_usd = billedUsd, production_cache, prices, prices_today, asked_today_usd, charges } = record;
    const { input, read } = tokensOf(charges?.[0] ?? { billed_usd: null, input_tokens: 0, output_tokens: 0 });
    this.answers++;
    this.billedUsd += billedUsd;
    this.productionUsd += production_usd;
    this.tokens.input += input;
    this.tokens.cached += read;
    this.tokens.cachedInProduction += production_cache ? production_cache.read * input : read;
    this.hasPeakHours ||= Array.isArray(prices?.overrides) && hasPeakHours(prices as Prices);
    if (prices_today) this.change ??= describeChange(prices ?? {}, prices_today);
    if (asked_today_usd === undefined) return;
    this.kept.billedUsd += billedUsd;
    this.kept.listedUsd += asked_today_usd;
  }
}

const isApart = (one: number, other: number, factor: number) => Math.max(one, other) > Math.min(one, other) * factor;
const differs = ({ billedUsd, productionUsd }: Costs) => isApart(billedUsd, productionUsd, 1.02);
const figures = ({ answers, billedUsd, productionUsd }: Costs) =>
  `${perThousand(productionUsd / answers)} per 1,000 trials, billed ${perThousand(billedUsd / answers)}`;

/** Each warning, and what it says of a model that it concerns. */
const WARNINGS: Record<string, (costs: Costs) => string | false | undefined> = {
  "Prices have changed, so the cost per trial is today's and not the bill": (costs) =>
    costs.change && `${costs.change}: ${figures(costs)}`,
  "The cost per trial is not the bill, as it counts prompt caching only for what a task shares with another task": (
    costs,
  ) => {
    const { input, cached, cachedInProduction } = costs.tokens;
    const shares = `${percent(cachedInProduction / input)} of the input cached, against ${percent(cached / input)}`;
    return differs(costs) && Math.abs(cached - cachedInProduction) > input / 200 && `${shares}: ${figures(costs)}`;
  },
  "The price depends on the hour, so the cost per trial is a whole day's mean and not the bill": (costs) =>
    differs(costs) && costs.hasPeakHours && figures(costs),
  "Answers stored by an earlier release keep their bill, which is far from today's price. --no-cache asks them again":
    ({ kept }) =>
      isApart(kept.billedUsd, kept.listedUsd, 1.25) &&
      `billed ${money(kept.billedUsd)}, about ${money(kept.listedUsd)} today`,
};

export function studyCosts(): Study {
  const byModel = new Map<string, Costs>();
  return {
    add(record) {
      const { answered, cost_usd, model } = record;
      if (answered && cost_usd !== null) getOrInsertComputed(byModel, model, () => new Costs()).add(record, cost_usd);
    },
    conclude: (ranking) => ({
      warnings: Object.entries(WARNINGS).flatMap(([warning, describe]) => {
        const models = ranking.flatMap(({ model: { name } }) => {
          const detail = describe(byModel.get(name) ?? new Costs());
          return detail ? `${name} (${detail})` : [];
        });
        return models.length > 0 ? `${warning}: ${listSome(models, 15)}.` : [];
      }),
    }),
  };
}
