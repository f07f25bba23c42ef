/** `pick`: makes only those of a run's trials that the search asks for. */

import { setImmediate as nextTurn } from "node:timers/promises";
import { ascending, sum } from "d3-array";
import type { Contestant, Plan, RunInfo, Runner, RunTask, Tally, Task, Trial, TrialRecord } from "../../../eval.ts";
import { InputError, isPresent, isScored, mean, newAnswer, revise, tallyRun, tidy } from "../../../eval.ts";
import type { Level } from "../../lib/decision.ts";
import { barOf, levelOf, standingOf } from "../../lib/decision.ts";
import { callsFor } from "../../lib/forecast/calls.ts";
import { Forecast } from "../../lib/forecast/forecast.ts";
import type { Goal } from "../../lib/runs/coverage.ts";
import { goalsOf } from "../../lib/runs/coverage.ts";
import type { SearchInfo } from "../../lib/runs/origins.ts";
import { shuffled } from "../../lib/sample.ts";
import type { Outcome } from "./evidence.ts";
import { Search } from "./search.ts";

/** All models share one lane, since the search itself decides who gets the next slot. */
const LANE = "search";
/** Enough to tell a model's list price for these tasks. */
const TASKS_TO_PRICE = 200;

function outcomeOf(records: TrialRecord[], task: RunTask): Outcome {
  if (records.some(({ status }) => status === "error")) return { error: true };
  const scored = records.filter((record) => isScored(record, task));
  const costs = records.filter((record) => !record.refusal || scored.includes(record)).map(({ cost_usd }) => cost_usd);
  return { rate: mean(scored.map(({ passed }) => Number(passed === true))), cost: mean(costs.filter(isPresent)) };
}

/** One search through a runner. Models are in name order and tasks in their random order, as `Search` wants them. */
class Searcher {
  private readonly search: Search;
  private readonly models: Contestant[];
  private readonly tasks: Task[];
  private readonly facts: Map<string, RunTask>;
  private readonly answered: number[];
  private readonly levels = new Map<number, Level>();
  private readonly judging = { usd: 0, trials: 0 };

  constructor(private readonly runner: Runner) {
    const { plan, run } = runner;
    this.models = plan.contestants.toSorted((a, b) => ascending(a.profile.name, b.profile.name));
    this.tasks = shuffled(plan.tasks);
    this.facts = new Map(run.tasks.map((task) => [task.id, task]));
    this.answered = this.models.map(() => 0);
    const [forecast, some] = [new Forecast(plan), this.tasks.slice(0, TASKS_TO_PRICE)];
    this.search = new Search({
      bar: barOf(run),
      trials: plan.settings.trials,
      tasks: this.tasks.length,
      models: this.models.map((model) => forecast.listCosts(model, some)),
      judge: (model) => this.levels.get(model) ?? "below",
    });
  }

  private trialsOf(model: number, task: number): Trial[] {
    return Array.from({ length: this.runner.plan.settings.trials }, (_, index) => ({
      task: this.tasks[task],
      profile: this.models[model].profile,
      trial: index + 1,
    }));
  }

  /** What the run's own summary will say of a complete model, reviews included. */
  private async levelAtEnd(model: number): Promise<Level> {
    const { run, plan } = this.runner;
    const { profile } = this.models[model];
    const { tallies } = tallyRun(await revise({ ...run, info: { ...run.info, contestants: [profile] } }, plan.plugins));
    return levelOf(standingOf(tallies.get(profile.name) as Tally, barOf(run)), barOf(run));
  }

  /** Undefined for what a stop of the whole run cut short, which is still to be asked and says nothing of the model. */
  private async makeTrials(model: number, task: number): Promise<Outcome | undefined> {
    const { runner } = this;
    const trials = this.trialsOf(model, task);
    const made = await Promise.all(trials.map((trial) => runner.runTrial(this.models[model], trial, LANE)));
    const records = made.filter(isPresent);
    const outcome = outcomeOf(records, this.facts.get(this.tasks[task].id) as RunTask);
    if (records.length < trials.length || ("error" in outcome && runner.caller.halted)) return undefined;
    this.judging.usd += sum(records.map(({ judge_cost_usd }) => judge_cost_usd ?? 0));
    this.judging.trials += records.length;
    return outcome;
  }

  private async take(model: number, task: number, outcome?: Outcome): Promise<void> {
    if (!outcome) return;
    if (!("error" in outcome) && ++this.answered[model] === this.tasks.length)
      this.levels.set(model, await this.levelAtEnd(model));
    this.search.record(model, task, outcome);
  }

  private async ask(model: number, task: number): Promise<void> {
    await this.take(model, task, await this.makeTrials(model, task));
  }

  /** Takes every task whose answers and judges' replies are all stored, or that is to be asked again. Reviews apply. */
  async takeStored(): Promise<void> {
    const { runner, models, tasks } = this;
    const none = newAnswer({ refusal: true }); // No judge is asked about it.
    function* pairs() {
      for (const model of models.keys()) for (const task of tasks.keys()) yield [model, task];
    }
    const stored: [model: number, task: number, outcome?: Outcome][] = [];
    await runner.runLane(LANE, pairs(), async ([model, task]) => {
      for (const trial of this.trialsOf(model, task)) {
        const calls = await callsFor(runner.plan, runner.paid, models[model], trial, none);
        if (!calls.every(({ isPaid }) => isPaid) && !runner.plan.mayAsk?.(trial)) return;
      }
      stored.push([model, task, await this.makeTrials(model, task)]);
    });
    const { tallies } = tallyRun(await revise(runner.run, runner.plan.plugins));
    for (const [model, task, outcome] of stored) {
      const [rate] = tallies.get(models[model].profile.name)?.shareOn(tasks[task].id, "credit") ?? [null];
      await this.take(model, task, outcome && "rate" in outcome ? { ...outcome, rate } : outcome);
    }
  }

  async askUntilSettled(): Promise<void> {
    const { caller, plan } = this.runner;
    const inFlight = new Set<Promise<unknown>>();
    for (;;) {
      const hasRoom = !caller.halted && inFlight.size * plan.settings.trials < plan.settings.concurrency;
      const next = hasRoom && this.search.next();
      if (next) {
        const asking: Promise<unknown> = this.ask(next.model, next.task).then(() => inFlight.delete(asking));
        inFlight.add(asking);
      } else if (inFlight.size === 0) return;
      else await Promise.race(inFlight).then(() => nextTurn()); // Simulated answers would starve signals.
    }
  }

  describe(): SearchInfo {
    const [{ trials }, bar] = [this.runner.plan.settings, barOf(this.runner.run)];
    const judgingOneTask = (trials * this.judging.usd) / Math.max(1, this.judging.trials);
    const models = this.search.standings().map(({ state, reason, leads, answered, costPerTrial }, index) => {
      const costOf = (tasks: number) =>
        costPerTrial === null ? null : tidy(tasks * (costPerTrial * trials + judgingOneTask));
      const { name } = this.models[index].profile;
      return {
        name,
        state,
        reason,
        leads,
        answered,
        full_usd: costOf(this.tasks.length),
        rest_usd: costOf(this.tasks.length - answered),
      };
    });
    return { bar, models };
  }

  withStops(goals: Goal[]): Goal[] {
    const standings = this.search.standings();
    return goals.map((goal) => {
      const standing = standings[this.models.findIndex(({ profile }) => profile.name === goal.model)];
      const { state, reason, leastCost, answered, costPerTrial } = standing;
      const why = state === "cannot clear" || state === "costs more" ? state : reason === "cost unknown" && reason;
      if (!why) return goal;
      const cost_bound = { least_usd: leastCost, mean_usd: answered > 0 ? costPerTrial : null };
      return { ...goal, stopped_early: { reason: why, bar: barOf(this.runner.run) }, cost_bound };
    });
  }
}

async function search(runner: Runner): Promise<Partial<RunInfo>> {
  const searcher = new Searcher(runner);
  runner.status = () => {
    const { models } = searcher.describe();
    const open = models.filter(({ state }) => state === "open" || state === "pick");
    return `${open.length} of ${models.length} still in: ${open.map(({ name }) => name).join(", ")}`;
  };
  await searcher.takeStored();
  // Where only some trials may be asked, those have been made by now.
  if (!runner.plan.mayAsk) await searcher.askUntilSettled();
  return { search: searcher.describe(), goals: searcher.withStops(goalsOf(runner.run)) };
}

export function asSearch(plan: Plan): Plan {
  if (plan.settings.shard) throw new InputError("--shard: a search needs all the tasks in one run");
  if (!plan.tasks.some(({ checker }) => checker)) {
    throw new InputError("pick: no task has a checker, so no model can clear the bar");
  }
  return { ...plan, perform: search };
}
