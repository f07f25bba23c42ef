/** What a model must meet. Each requirement is a rate with a bar, so all are decided in one way. */

import { sort } from "d3-array";
import { pick, shake, unique } from "radashi";
import { z } from "zod";
import type { Profile, Run, RunOptions, RunTask } from "../../eval.ts";
import { hash, percent, quote, Share, suggest, Text, throwIfAny } from "../../eval.ts";

export const DEFAULT_BAR = 0.9;
/** The share of answers that must come within the time limit. */
const IN_TIME = 0.95;

export const REQUIREMENT_KEYS = {
  bar: Share,
  /** By category. */
  bars: z.record(z.string(), Share),
  maxLatency: z.number().positive(),
  current: Text,
  callsPerMonth: z.number().positive(),
};
export type RequirementOptions = Partial<z.infer<z.ZodObject<typeof REQUIREMENT_KEYS>>>;

declare module "../../eval.ts" {
  interface RunOptions extends RequirementOptions {}
}

export interface Requirement {
  name: string;
  bar: number;
  /** It is the pass rate on this category alone. */
  category?: string;
  /** It is the share of answers that took at most this many seconds. */
  withinS?: number;
}

export const requirementOptionsIn = (options: RunOptions = {}): RequirementOptions =>
  shake(pick(options, Object.keys(REQUIREMENT_KEYS) as (keyof RequirementOptions)[]));

/** A run's own, unless it is being summed up under others. */
export function optionsOf({ info, asked }: Pick<Run, "info" | "asked">): RequirementOptions & { bar: number } {
  const [own, given] = [requirementOptionsIn(info.options), requirementOptionsIn(asked)];
  return { bar: DEFAULT_BAR, ...own, ...given, bars: { ...own.bars, ...given.bars } };
}

/** The first is always the pass rate on all tasks. */
export function requirementsIn({ bar = DEFAULT_BAR, bars = {}, maxLatency }: RequirementOptions): Requirement[] {
  return [
    { name: "overall", bar },
    ...sort(Object.keys(bars)).map((category) => ({ name: category, bar: bars[category], category })),
    ...(maxLatency ? [{ name: "latency", bar: IN_TIME, withinS: maxLatency }] : []),
  ];
}

const isTestedIn = ({ tasks }: Run, requirement: Requirement) =>
  requirement.category === undefined || tasks.some((task) => task.is_graded && appliesTo(requirement, task));

/** Those that its tasks can test. */
export const requirementsOf = (run: Run) => requirementsIn(optionsOf(run)).filter((each) => isTestedIn(run, each));
export const untestedIn = (run: Run) => requirementsIn(optionsOf(run)).filter((each) => !isTestedIn(run, each));

/** Tells apart the requirements that a search had beside its bar. Unset if it had none. */
export function furtherKeyOf(run: Run): string | undefined {
  const [, ...further] = requirementsOf(run);
  return further.length > 0 ? hash(further).slice(0, 12) : undefined;
}

/** "support" also takes in "support/refunds". */
export const appliesTo = ({ category }: Requirement, task: Pick<RunTask, "category">) =>
  category === undefined || task.category === category || task.category.startsWith(`${category}/`);

export function describeRequirement({ bar, category, withinS }: Requirement): string {
  if (withinS) return `${percent(bar)} of answers within ${withinS} s`;
  return `${percent(bar)} ${category === undefined ? "overall" : `in ${category}`}`;
}

/** The model in use: by its name, or by its handle if it has only one variant. */
export function findCurrent(profiles: Profile[], current?: string): Profile | undefined {
  const byHandle = profiles.filter(({ handle, model }) => handle === current || model === current);
  return profiles.find(({ name }) => name === current) ?? (byHandle.length === 1 ? byHandle[0] : undefined);
}

/** Throws what these tasks and models cannot be held to. */
export function checkRequirements(
  options: RequirementOptions,
  tasks: Pick<RunTask, "category" | "is_graded">[],
  profiles: Profile[],
): void {
  const graded = tasks.filter(({ is_graded }) => is_graded);
  const faults = requirementsIn(options).flatMap((requirement) => {
    const { category } = requirement;
    if (category === undefined || graded.some((task) => appliesTo(requirement, task))) return [];
    const fix = suggest(category, unique(graded.map((task) => task.category)));
    return `--bar: no task with a checker has the category ${quote(category)}. ${fix}`;
  });
  const { current } = options;
  if (current !== undefined && !findCurrent(profiles, current)) {
    const fix = `Add it to --models, or name one of them. ${suggest(
      current,
      profiles.map(({ name }) => name),
    )}`;
    faults.push(`--current: this run has no model ${quote(current)}. ${fix}`);
  }
  throwIfAny(faults);
}
