/** --dry-run: checks everything, and says what a run would call and cost. It needs no key and writes nothing. */

import { sum } from "d3-array";
import { noop } from "radashi";
import type { Notify, Plan, Plugins, Task } from "../../eval.ts";
import {
  checkPlan,
  count,
  grade,
  listSome,
  loadPlan,
  money,
  newAnswer,
  PaidAnswers,
  percent,
  printable,
  sumKnown,
  terminalTable,
  throwIfAny,
  totalOf,
  trialsOf,
} from "../../eval.ts";
import { TOKENS } from "../lib/costs/prefixes.ts";
import { examplesOf } from "../lib/examples.ts";
import { callsFor } from "../lib/forecast/calls.ts";
import { ASSUMED, Forecast } from "../lib/forecast/forecast.ts";
import { likelySearchCost } from "../lib/forecast/search-cost.ts";
import { withThinkingApart } from "../lib/reading/thinking.ts";
import { asksJudges } from "../lib/rulings.ts";

export interface Estimate {
  tasks: number;
  trials: number;
  calls: number;
  cached_calls: number;
  /** Of the models whose price is known; null if there is none. */
  estimate_usd: number | null;
  /** Of a search, which asks only a part of that. */
  likely_usd?: number;
  max_cost_usd: number | null;
  assumption: string;
  models: {
    name: string;
    role: string;
    calls: number;
    cached_calls: number;
    estimate_usd: number | null;
    /** Whether it rests on tokens that this model has really used. */
    measured: boolean;
  }[];
}

/** Every example must get the verdict that it is listed under. A judge's verdict costs money, so those are left. */
async function checkExamples({ tasks, plugins: { checkers }, settings: { sandbox } }: Plan): Promise<void> {
  const checks = tasks
    .filter(({ checker, follow_ups }) => checker && !follow_ups && !asksJudges(checker, checkers))
    .flatMap((task) =>
      (["pass", "fail"] as const).flatMap((wanted) =>
        (examplesOf(task)?.[wanted] ?? []).map(async (example, index) => {
          const { status, check_detail, error } = await grade(withThinkingApart(newAnswer(example)), task, {
            checkers,
            sandbox,
          });
          const place = `${task.file}: examples.${wanted}[${index}] of ${task.id}`;
          return status === wanted ? [] : `${place} should ${wanted} but gets ${status}: ${check_detail ?? error}`;
        }),
      ),
    );
  throwIfAny((await Promise.all(checks)).flat());
}

/** The cost of each call that each model and judge would get, and the number that are paid for already. */
async function countCalls(plan: Plan, forecast: Forecast) {
  const paid = new PaidAnswers(plan.settings.cache, plan.takesOver);
  const counts = new Map(
    [...plan.contestants, ...plan.judges].map((each) => [each, { costs: [] as (number | null)[], cached: 0 }]),
  );
  for (const contestant of plan.contestants) {
    const [typical, asked] = [forecast.typicalAnswer(contestant), new Set<Task>()];
    for (const trial of trialsOf(plan, contestant)) {
      const calls = await callsFor(plan, paid, contestant, trial, typical);
      if (!calls[0].isPaid && plan.mayAsk?.(trial) === false) continue;
      for (const { to, request, isPaid } of calls) {
        const own = counts.get(to);
        if (own && isPaid) own.cached++;
        else
          own?.costs.push(
            to === contestant
              ? forecast.answerCost(to, trial.task, request, asked.has(trial.task))
              : forecast.judgeCost(to, request),
          );
      }
      if (!calls[0].isPaid) asked.add(trial.task);
    }
  }
  return counts;
}

function describeAssumption(models: Estimate["models"]): string {
  const [measured, assumed] = [true, false].map((wanted) =>
    models.filter((each) => each.calls > 0 && each.measured === wanted),
  );
  const { answerTokens, judgementTokens } = ASSUMED;
  const assumes =
    `assumes ${TOKENS.characters} characters a token, ${TOKENS.image} tokens an image, ${TOKENS.page} a PDF page, no tool turn, ` +
    `${answerTokens} output tokens an answer and ${judgementTokens} a judgement. A reasoning model can use many times more.`;
  if (measured.length === 0) return `The estimate ${assumes}`;
  const basis = `The estimate uses the tokens that ${listSome(measured.map(({ name }) => name))} really used in earlier runs.`;
  return assumed.length > 0 ? `${basis} For the others it ${assumes}` : basis;
}

export async function estimateRun(options: unknown, builtIns: Plugins, notify: Notify = noop): Promise<Estimate> {
  const plan = await checkPlan({ ...(await loadPlan(options, builtIns, notify)), isDryRun: true });
  await checkExamples(plan);
  const forecast = new Forecast(plan);
  const models = [...(await countCalls(plan, forecast))].map(([contestant, { costs, cached }]) => {
    const { name, simulated } = contestant.profile;
    const role = `${simulated ? "simulated " : ""}${plan.judges.includes(contestant) ? "judge" : "contestant"}`;
    const estimate_usd = costs.length === 0 || contestant.provider.isFree ? 0 : totalOf(costs);
    return {
      name,
      role,
      calls: costs.length,
      cached_calls: cached,
      estimate_usd,
      measured: forecast.isMeasured(contestant),
    };
  });
  const estimate_usd = sumKnown(models.map((each) => each.estimate_usd));
  return {
    tasks: plan.tasks.length,
    trials: plan.tasks.length * plan.contestants.length * plan.settings.trials,
    calls: sum(models.map(({ calls }) => calls)),
    cached_calls: sum(models.map(({ cached_calls }) => cached_calls)),
    estimate_usd,
    ...(plan.settings.pick && estimate_usd !== null && { likely_usd: likelySearchCost(plan, models, forecast) }),
    max_cost_usd: plan.settings.maxCost ?? null,
    assumption:
      describeAssumption(models) +
      (plan.settings.pick
        ? " The table is for a full run: the most that a search can cost. Its likely cost can be off by a factor of three."
        : ""),
    models,
  };
}

function describeBudget({ likely_usd, max_cost_usd, ...full }: Estimate): string {
  const estimate_usd = likely_usd ?? full.estimate_usd;
  if (max_cost_usd === null || estimate_usd === null) return "";
  const budget = `--max-cost of ${money(max_cost_usd)}`;
  if (estimate_usd <= max_cost_usd) return ` That is within the ${budget}.`;
  return ` That is over the ${budget}, which covers about ${percent(Math.floor((max_cost_usd / estimate_usd) * 100) / 100)} of it.`;
}

export function describeEstimate(estimate: Estimate): string {
  const { tasks, trials, calls, cached_calls, estimate_usd, assumption, models } = estimate;
  const rows = models.map((each) => [
    each.name,
    each.role,
    String(each.calls),
    String(each.cached_calls),
    money(each.estimate_usd),
  ]);
  const title = `Dry run: ${count(tasks, "task")}, ${count(trials, "trial")}`;
  const isPartial = estimate_usd !== null && models.some((each) => each.estimate_usd === null);
  const cost = money(estimate_usd) + (isPartial ? " plus the models of unknown price" : "");
  const likely = estimate.likely_usd === undefined ? "" : ` at most, and likely about ${money(estimate.likely_usd)}`;
  const table = terminalTable({ title, head: ["Model", "Role", "Calls", "Cached", "Estimate"], rows });
  const total = `${count(calls, "call")} to make, ${cached_calls} cached. Estimated cost: ${cost}${likely}.${describeBudget(estimate)}`;
  return `${table}\n\n${total}\n${printable(assumption)}\n`;
}
