/** --limit, --sample and --shard: a part of the selected tasks, and what the run then sets out to do. */

import { z } from "zod";
import type { Plan, Plugin, Run, SummaryOptions } from "../../eval.ts";
import { InputError } from "../../eval.ts";
import { goalsFor, goalsOf, shardOf } from "../lib/runs/coverage.ts";
import { sampleOf } from "../lib/sample.ts";

function takePart(plan: Plan): Plan | undefined {
  const { tasks: matching, settings, contestants } = plan;
  if (contestants.length === 0) return undefined;
  const first = matching.slice(0, settings.limit);
  const chosen = settings.sample ? sampleOf(first, settings.sample) : first;
  const [index, shards] = shardOf(settings);
  const tasks = chosen.filter((_, position) => position % shards === index - 1);
  if (tasks.length === 0) throw new InputError("no task is left by --tasks, --categories and --shard together");
  const is_random = first.length === matching.length;
  const part = { tasks: (is_random ? chosen : first).length, of: matching.length, is_random };
  const goals = goalsFor(
    contestants.map(({ profile }) => profile),
    settings,
    chosen.length,
  );
  return { ...plan, tasks, info: { ...plan.info, goals, scope: chosen.length < matching.length ? part : undefined } };
}

/** A shard that has done its own part has succeeded. What the other shards hold is for `show` to miss. */
function ownPartOnly(run: Run, { shard }: SummaryOptions): Run {
  if (!shard) return run;
  return { ...run, info: { ...run.info, goals: goalsOf(run).map((goal) => ({ ...goal, whole: undefined })) } };
}

const Shard = z.string().refine((shard) => {
  const [, index, total] = /^(\d+)\/(\d+)$/.exec(shard) ?? [];
  return Number(index) >= 1 && Number(index) <= Number(total);
}, "must be i/n with i from 1 to n, such as 2/3");

export const selection: Plugin = {
  optionKeys: { limit: z.int().positive(), sample: z.int().positive(), shard: Shard },
  planSteps: [takePart],
  revisions: [ownPartOnly],
};
