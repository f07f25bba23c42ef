/** Before any spend: whether the requirements can be met and proven on these tasks, and how much was tried on them. */

import path from "node:path";
import { noop, omit } from "radashi";
import type { Contestant, Plan, Profile, Run, RunInfo, Task } from "../../eval.ts";
import { collect, count, InputError, promptHash, readSpan } from "../../eval.ts";
import {
  appliesTo,
  checkRequirements,
  DEFAULT_BAR,
  describeRequirement,
  findCurrent,
  requirementsIn,
} from "../lib/requirements.ts";
import { listRunFolders, openRun } from "../lib/runs/folders.ts";
import { quantileForPickOf } from "../lib/statistics.ts";

/** Enough for the models of any run. */
const HEAD_BYTES = 256 * 1024;

/** The stored runs that have any of these tasks, less those that can tell nothing new: they are slow to open. */
function* findEarlierRuns(tasks: Task[], known: Set<string>): Generator<Run> {
  const ids = new Set(tasks.flatMap(({ id, hash }) => [id, hash]));
  for (const folder of listRunFolders()) {
    const [head] = readSpan({ file: path.join(folder, "run.json"), offset: 0, length: HEAD_BYTES }).split(
      '\n  "judges"',
    );
    const isNew = [...head.matchAll(/"settings_hash": ?"(\w+)"/g)].some(([, settings]) => !known.has(settings));
    const run = (isNew || head.includes('"split": "dev"')) && collect([], () => openRun(folder, noop));
    if (run && run.tasks.some(({ id, hash }) => ids.has(id) || ids.has(hash))) yield run;
  }
}

/** Whether a model is now asked something else than it was in that run. */
function isChangedSince({ info, tasks }: Run, { contestants, tasks: today }: Plan): boolean {
  const before = new Map(tasks.map(({ id, definition }) => [id, definition && promptHash(definition, null)]));
  const isReworded = (task: Task) => (before.get(task.id) ?? promptHash(task, null)) !== promptHash(task, null);
  const isNewVariant = ({ profile }: Contestant) =>
    profile.variant !== null && !info.contestants.some((own) => own.settings_hash === profile.settings_hash);
  const hasRival = info.contestants.filter(({ variant }) => variant !== null).length > 1;
  return hasRival || today.some(isReworded) || contestants.some(isNewVariant);
}

/** Running the winner again alone must not turn luck into proof. */
function countTried(plan: Plan): Pick<RunInfo, "tried" | "tuned"> {
  const own = plan.info.contestants ?? plan.contestants.map(({ profile }) => profile);
  const isRehearsal = own.every(({ simulated }) => simulated);
  const settingsOf = (profiles: Profile[]) =>
    profiles.flatMap(({ simulated, settings_hash, name }) =>
      simulated === isRehearsal ? (settings_hash ?? name) : [],
    );
  const known = new Set(settingsOf(own));
  let [stored, tuned] = [0, false];
  for (const run of findEarlierRuns(plan.tasks, known)) {
    const others = settingsOf(run.info.contestants);
    for (const settings of others) known.add(settings);
    if (others.length > 0) stored = Math.max(stored, run.info.tried ?? 0);
    tuned ||= run.info.options.split === "dev" && isChangedSince(run, plan);
  }
  return { tried: Math.max(known.size, stored), tuned: (tuned && plan.settings.split !== "test") || undefined };
}

/** Even a perfect score proves a bar only on enough tasks. */
function noteSmallSamples({ settings, tasks }: Plan, tried: number): string[] {
  return requirementsIn(settings)
    .slice(1)
    .flatMap((requirement) => {
      const { bar, withinS } = requirement;
      const own = tasks.filter((task) => appliesTo(requirement, task) && (task.checker || withinS)).length;
      const needed = Math.ceil((quantileForPickOf(tried) ** 2 * bar) / (1 - bar));
      if (own >= needed) return [];
      const fix =
        bar < 1
          ? `That takes at least ${count(needed, "task")}, even with no miss.`
          : "No number of tasks can prove 100%.";
      return `${count(own, "task")} cannot prove ${describeRequirement(requirement)}. ${fix}`;
    });
}

export function prepareDecision(plan: Plan): Plan {
  const { settings, tasks, info, inFull = [] } = plan;
  const profiles = info.contestants ?? plan.contestants.map(({ profile }) => profile);
  const facts = plan.stored?.tasks ?? tasks.map(({ category, checker }) => ({ category, is_graded: Boolean(checker) }));
  // Another shard may have the category.
  checkRequirements(settings.shard ? omit(settings, ["bars"]) : settings, facts, profiles);
  if (settings.failOnSwitch && !settings.current) throw new InputError("--fail-on-switch: needs --current");
  const tried = countTried(plan);
  for (const note of settings.shard ? [] : noteSmallSamples(plan, Number(tried.tried))) plan.notify(note);
  const current = findCurrent(profiles, settings.current);
  return {
    ...plan,
    settings: { ...settings, bar: settings.bar ?? DEFAULT_BAR },
    info: { ...info, ...tried, tried: Math.max(Number(tried.tried), info.tried ?? 0) },
    inFull: current ? [...inFull, current.name] : inFull,
  };
}
