/** Keeps the answers of two states of a user's application apart, in a resumed run and in all that merges runs. */

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import memoize from "memoize";
import type { Contestant, Plan, Run } from "../../eval.ts";
import { digest, hash, isFile, LIMITS } from "../../eval.ts";
import type { Edition } from "../lib/runs/claims.ts";
import { shardOf } from "../lib/runs/coverage.ts";

/** What changes between a run and its resumption in the ordinary course of things. */
const NOT_ITS_CODE = [":/", ":!tasks", ":!runs", ":!leaderboard", ":!models.json", ":!reviews.jsonl"];

/** A hash of the files that git tracks. Outside a repository it never changes. */
function hashTrackedFiles(): string {
  const git = (...words: string[]) =>
    spawnSync("git", [...words, "--", ...NOT_ITS_CODE], { encoding: "utf8", maxBuffer: LIMITS.allTasksBytes }).stdout;
  return hash([git("ls-files", "--stage"), git("diff", "--no-ext-diff")]);
}

/** A failure is a reason to mend an application, and it may be mended where no file shows it. */
function whyAnew({ info, records }: Run, name: string, code: string): string | undefined {
  if ((info.editions?.[name]?.code ?? code) !== code) return "its files have changed";
  for (const { model, answered, attempts } of records()) {
    if (model === name && !answered && attempts > 0) return "it failed, and may have been changed since";
  }
}

/** `lineage` is the runs that are continued, oldest first. */
export function withEditions(plan: Plan, lineage: Run[]): Plan {
  const [parent, tracked, now] = [lineage.at(-1), memoize(hashTrackedFiles), new Date().toISOString()];
  const [editions, anew] = [new Map<string, Edition>(), new Set<string>()];
  const follow = (contestant: Contestant): Contestant => {
    const { entry, provider, profile } = contestant;
    if (!provider.isUsersCode || entry.cache) return contestant;
    const files = [...(entry.command ?? []), ...(plan.settings.plugins ?? [])].filter(isFile);
    const code = hash([tracked(), files.map((file) => digest(fs.readFileSync(file)))]).slice(0, 12);
    const shards = plan.settings.shard ? shardOf(plan.settings)[1] : undefined;
    const reason = parent && whyAnew(parent, profile.name, code);
    const at = parent && !reason ? (parent.info.editions?.[profile.name]?.at ?? lineage[0].info.started_at) : now;
    editions.set(profile.name, { at, code, shards });
    if (!parent) return contestant;
    if (reason) {
      anew.add(profile.name);
      plan.notify(`${profile.name} is asked every task again, as ${reason}. "cache": true would keep its answers.`);
    }
    const reread: typeof provider.reread = (answer, ...rest) =>
      answer.timestamp < at ? undefined : provider.reread ? provider.reread(answer, ...rest) : answer;
    return { ...contestant, provider: { ...provider, reread } };
  };
  const contestants = plan.contestants.map(follow);
  if (editions.size === 0) return plan;
  const mayAsk: Plan["mayAsk"] = plan.mayAsk && ((trial) => anew.has(trial.profile.name) || !!plan.mayAsk?.(trial));
  return { ...plan, contestants, mayAsk, info: { ...plan.info, editions: Object.fromEntries(editions) } };
}
