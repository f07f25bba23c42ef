/** Before any spend: whether the requirements can be met and proven on these tasks, and how much was tried on them. */

import { noop } from "radashi";
import type { Contestant, ModelEntry, Plan, Profile, Run, RunInfo, Task, Workspace } from "../../eval.ts";
import { collect, count, InputError, promptHash } from "../../eval.ts";
import { profilesOf } from "../lib/plans.ts";
import { appliesTo, checkRequirements, describeRequirement, findCurrent, requirementsIn } from "../lib/requirements.ts";
import { headOf, listRunFolders, openRun, startTimeOf } from "../lib/runs/folders.ts";
import { quantileForPickOf } from "../lib/statistics.ts";

function lastDevRun(): string {
  const last = listRunFolders().findLast((folder) => headOf(folder).includes('"split": "dev"'));
  return last ? startTimeOf(last) : "";
}

/** The stored runs that have any of these tasks, less those that can tell nothing new: they are slow to open. */
function* findEarlierRuns(tasks: Task[], known: Set<string>): Generator<Run> {
  const ids = new Set(tasks.flatMap(({ id, hash }) => [id, hash]));
  for (const folder of listRunFolders()) {
    const head = headOf(folder);
    const isNew = [...head.matchAll(/"settings_hash": ?"(\w+)"/g)].some(([, settings]) => !known.has(settings));
    if (!isNew && !head.includes('"split": "')) continue;
    const run = collect([], () => openRun(folder, noop));
    if (run?.tasks.some(({ id, hash }) => ids.has(id) || ids.has(hash))) yield run;
  }
}

/** Whether a model is now asked something else than it was in that run. */
function isChangedSince({ info, tasks }: Run, { contestants, tasks: today }: Plan): boolean {
  const before = new Map(tasks.map(({ id, definition }) => [id, definition && promptHash(definition, null)]));
  const isReworded = (task: Task) => (before.get(task.id) ?? promptHash(task, null)) !== promptHash(task, null);
  const isNewVariant = ({ profile }: Contestant) =>
    profile.variant !== null && !info.contestants.some((own) => own.settings_hash === profile.settings_hash);
  const hasRival =
    info.options.split === "dev" && info.contestants.filter(({ variant }) => variant !== null).length > 1;
  // The user's application may be mended where no file shows it.
  const isSameApplication = ({ profile, provider }: Contestant) =>
    provider.isUsersCode && info.contestants.some(({ name }) => name === profile.name);
  const isMended = info.options.split === "dev" && contestants.some(isSameApplication);
  return hasRival || isMended || today.some(isReworded) || contestants.some(isNewVariant);
}

/** Running the winner again alone must not turn luck into proof. */
function countTried(plan: Plan): Pick<RunInfo, "tried" | "tuned"> {
  const own = profilesOf(plan);
  const isRehearsal = own.every(({ simulated }) => simulated);
  const settingsOf = (profiles: Profile[]) =>
    profiles.flatMap(({ simulated, settings_hash, name }) =>
      simulated === isRehearsal ? (settings_hash ?? name) : [],
    );
  const known = new Set(settingsOf(own));
  let [stored, tuned, lastTest] = [0, false, ""];
  for (const run of findEarlierRuns(plan.tasks, known)) {
    const others = settingsOf(run.info.contestants);
    for (const settings of others) known.add(settings);
    if (others.length > 0) stored = Math.max(stored, run.info.tried ?? 0);
    const { split } = run.info.options;
    tuned ||= split === "dev" && isChangedSince(run, plan);
    if (split === "test") lastTest = isChangedSince(run, plan) ? run.info.started_at : lastTest;
  }
  // A prompt that changed after a test run, with no dev run since, was tuned on the test tasks.
  return {
    tried: Math.max(known.size, stored),
    tuned: (plan.settings.split === "test" ? lastTest > lastDevRun() : tuned) || undefined,
  };
}

/** Even a perfect score proves a bar only on enough tasks. */
function noteSmallSamples({ settings, tasks }: Plan, tried: number): string[] {
  return requirementsIn(settings)
    .slice(1)
    .flatMap((requirement) => {
      const { bar, withinS } = requirement;
      const own = tasks.filter((task) => appliesTo(requirement, task) && (task.checker || withinS)).length;
      const needed = Math.ceil((quantileForPickOf(tried) ** 2 * bar) / (1 - bar));
      if (own >= needed || own === 0) return [];
      const fix =
        bar < 1
          ? `That takes at least ${count(needed, "task")}, even with no miss.`
          : "No number of tasks can prove 100%.";
      return `${count(own, "task")} cannot prove ${describeRequirement(requirement)}. ${fix}`;
    });
}

/** The model in use need not be enabled to be compared with, unless --models says who runs. */
export function withCurrentModel(workspace: Workspace): Workspace {
  const { options, catalog, field } = workspace;
  const { current } = options;
  if (!current || options.models) return workspace;
  const isCurrent = ([handle, { model }]: [string, ModelEntry]) => [handle, model].includes(current);
  const enabled = [...field].filter(([, entry]) => entry.enabled);
  const name = [...catalog].find(isCurrent)?.[0] ?? (/^[^@]+\/[^@]+$/.test(current) ? current : undefined);
  if (!name || enabled.some(isCurrent)) return workspace;
  return { ...workspace, options: { ...options, models: [...enabled.map(([handle]) => handle), name] } };
}

export function prepareDecision(plan: Plan): Plan {
  const { settings, info, inFull = [] } = plan;
  const profiles = profilesOf(plan);
  const categories = Array.from(plan.workspace.stock?.categories ?? [], (category) => ({ category, is_graded: true }));
  checkRequirements(settings, [...categories, ...(plan.stored?.tasks ?? [])], profiles);
  if (settings.failOnSwitch && !settings.current) throw new InputError("--fail-on-switch: needs --current");
  const tried = countTried(plan);
  for (const note of settings.shard ? [] : noteSmallSamples(plan, Number(tried.tried))) plan.notify(note);
  const current = findCurrent(profiles, settings.current);
  return {
    ...plan,
    info: { ...info, ...tried, tried: Math.max(Number(tried.tried), info.tried ?? 0) },
    inFull: current ? [...inFull, current.name] : inFull,
  };
}
