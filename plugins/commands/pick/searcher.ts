/** `pick`: makes only those of a run's trials that the search asks for. */

import { setImmediate as nextTurn } from "node:timers/promises";
import { ascending, sum } from "d3-array";
import type { Contestant, Plan, RunInfo, Runner, Task, Trial } from "../../../eval.ts";
import { InputError, isPresent, newAnswer, revise, Tally, tidy } from "../../../eval.ts";
import type { Level } from "../../lib/decision.ts";
import { levelOf, standingOf } from "../../lib/decision.ts";
import { callsFor } from "../../lib/forecast/calls.ts";
import { Forecast } from "../../lib/forecast/forecast.ts";
import type { Requirement } from "../../lib/requirements.ts";
import { appliesTo, furtherKeyOf, requirementsOf } from "../../lib/requirements.ts";
import { goalsOf } from "../../lib/runs/coverage.ts";
import { shuffled } from "../../lib/sample.ts";
import type { Outcome } from "./evidence.ts";
import { outcomeReader } from "./outcomes.ts";
import type { Standing } from "./search.ts";
import { Search } from "./search.ts";

/** All models share one lane, since the search itself decides who gets the next slot. */
const LANE = "search";
/** Enough to tell a model's list price for these tasks. */
const TASKS_TO_PRICE = 200;
/** Stands in for an answer that is not stored. No judge is asked about a refusal. */
const UNJUDGED = newAnswer({ refusal: true });

/** One search through a runner. Models are in name order and tasks in their random order, as `Search` wants them. */
class Searcher {
  private readonly search: Search;
  private readonly models: Contestant[];
  private readonly tasks: Task[];
  private readonly requirements: Requirement[];
  private readonly outcomeOf: ReturnType<typeof outcomeReader>;
  private readonly tried: number[];
  private readonly results = new Map<number, { level: Level; cost: number | null }>();
  private readonly judging = { usd: 0, trials: 0 };

  constructor(private readonly runner: Runner) {
    const { plan, run } = runner;
    this.models = plan.contestants.toSorted((a, b) => ascending(a.profile.name, b.profile.name));
    this.tasks = shuffled(plan.tasks);
    this.requirements = requirementsOf(run);
    this.outcomeOf = outcomeReader(runner);
    this.tried = this.models.map(() => 0);
    const [{ bar }, ...others] = this.requirements;
    const [forecast, some] = [new Forecast(plan), this.tasks.slice(0, TASKS_TO_PRICE)];
    this.search = new Search({
      bar,
      others: others.map((requirement) => ({
        bar: requirement.bar,
        tasks: this.tasks.flatMap((task, index) => (appliesTo(requirement, task) ? index : [])),
        isTimed: requirement.withinS !== undefined,
      })),
      trials: plan.settings.trials,
      tasks: this.tasks.length,
      models: this.models.map((model) => forecast.listCosts(model, some)),
      judge: (model) => this.results.get(model) ?? { level: "below" },
    });
  }

  private isInFull = (model: number) => this.runner.plan.inFull?.includes(this.models[model].profile.name);

  private trialsOf(model: number, task: number): Trial[] {
    return Array.from({ length: this.runner.plan.settings.trials }, (_, index) => ({
      task: this.tasks[task],
      profile: this.models[model].profile,
      trial: index + 1,
    }));
  }

  /** These models' records as the run's own summary will count them, with reviews and today's prices. */
  private async tally(models = this.models): Promise<Tally[]> {
    const { run, plan } = this.runner;
    const info = { ...run.info, contestants: models.map(({ profile }) => profile) };
    return [...Tally.of(await revise({ ...run, info }, plan.plugins)).tallies.values()];
  }

  /** Undefined for what a stop of the whole run cut short, which is still to be asked and says nothing of the model. */
  private async makeTrials(model: number, task: number): Promise<Outcome | undefined> {
    const { runner } = this;
    const trials = this.trialsOf(model, task);
    const made = await Promise.all(trials.map((trial) => runner.runTrial(this.models[model], trial, LANE)));
    const records = made.filter(isPresent);
    if (this.models[model].unserved?.()) this.search.markUnserved(model);
    if (records.length < trials.length) return undefined;
    const outcome = this.outcomeOf(records);
    if ("error" in outcome && runner.caller.halted) return undefined;
    this.judging.usd += sum(records.map(({ judge_cost_usd }) => judge_cost_usd ?? 0));
    this.judging.trials += records.length;
    return outcome;
  }

  private async take(model: number, task: number, outcome?: Outcome): Promise<void> {
    if (!outcome) return;
    if (++this.tried[model] === this.tasks.length) {
      const [tally] = await this.tally([this.models[model]]);
      this.results.set(model, { level: levelOf(standingOf(tally)), cost: tally.figures().cost_per_trial_usd });
    }
    this.search.record(model, task, outcome);
  }

  private async ask(model: number, task: number): Promise<void> {
    await this.take(model, task, await this.makeTrials(model, task));
  }

  private async isPaidFor(model: number, task: number): Promise<boolean> {
    const { plan, paid } = this.runner;
    for (const trial of this.trialsOf(model, task)) {
      const calls = await callsFor(plan, paid, this.models[model], trial, UNJUDGED);
      if (!calls.every(({ isPaid }) => isPaid)) return false;
    }
    return true;
  }

  /**
   * Makes the trials that are no choice of the search: those that are paid for, those of a model that answers every
   * task, and any that the plan names to be asked again. Reviews apply to them.
   */
  async takeGiven(): Promise<void> {
    const { runner, models, tasks } = this;
    function* pairs() {
      for (const model of models.keys()) for (const task of tasks.keys()) yield [model, task];
    }
    const given: [model: number, task: number, outcome?: Outcome][] = [];
    await runner.runLane(LANE, pairs(), async ([model, task]) => {
      if (runner.plan.mayAsk || this.isInFull(model) || (await this.isPaidFor(model, task)))
        given.push([model, task, await this.makeTrials(model, task)]);
    });
    const tallies = await this.tally();
    for (const [model, task, outcome] of given) {
      const [rate] = tallies[model].shareOn(tasks[task].id, "credit") ?? [null];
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

  status(): string {
    const states = this.search.standings().map(({ state }) => state);
    const open = this.models.filter((_, index) => states[index] === "open" || states[index] === "pick");
    return `${open.length} of ${states.length} still in: ${open.map(({ profile }) => profile.name).join(", ")}`;
  }

  /** Why the rest of a model's tasks need no answer, if they need none. */
  private stopOf(model: number, standings: Standing[]) {
    const { state, reason } = standings[model];
    // With no model served, nothing was found out.
    if (this.isInFull(model) || standings.every((each) => each.reason === "cannot be served")) return undefined;
    if (state === "cannot clear" || state === "costs more") return state;
    return reason === "cost unknown" || reason === "cannot be served" ? reason : undefined;
  }

  async conclude(): Promise<Pick<RunInfo, "search" | "goals">> {
    const { run, plan } = this.runner;
    const [standings, tallies, { trials }] = [this.search.standings(), await this.tally(), plan.settings];
    const sought = { bar: this.requirements[0].bar, further: furtherKeyOf(run) };
    const judgingOneTrial = this.judging.usd / Math.max(1, this.judging.trials);
    const models = standings.map(({ state, reason, leads, answered, costPerTrial, level, weakest }, index) => {
      const costOf = (tasks: number) =>
        costPerTrial === null ? null : tidy(tasks * trials * (costPerTrial + judgingOneTrial));
      const { passed, of } = weakest;
      const ruled_out = { requirement: this.requirements[weakest.index], is_below: level === "below", passed, of };
      return {
        ...{ name: this.models[index].profile.name, state, reason, leads, answered },
        ...(state === "cannot clear" && { ruled_out }),
        full_usd: costOf(this.tasks.length),
        rest_usd: costOf(this.tasks.length - answered),
      };
    });
    const goals = goalsOf(run).map((goal) => {
      const index = models.findIndex(({ name }) => name === goal.model);
      const reason = this.stopOf(index, standings);
      if (!reason) return goal;
      const cost_bound = {
        least_usd: standings[index].leastCost,
        mean_usd: tallies[index].figures().cost_per_trial_usd,
      };
      return { ...goal, stopped_early: { reason, ...sought }, cost_bound };
    });
    return { search: { ...sought, models }, goals };
  }
}

async function search(runner: Runner): Promise<Partial<RunInfo>> {
  const searcher = new Searcher(runner);
  runner.status = () => searcher.status();
  await searcher.takeGiven();
  // Where only some trials may be asked, those have been made by now.
  if (!runner.plan.mayAsk) await searcher.askUntilSettled();
  return searcher.conclude();
}

export function asSearch(plan: Plan): Plan {
  if (plan.settings.shard) throw new InputError("--shard: a search needs all the tasks in one run");
  if (!plan.tasks.some(({ checker }) => checker)) {
    throw new InputError("pick: no task has a checker, so no model can clear the bar");
  }
  return { ...plan, perform: search };
}
