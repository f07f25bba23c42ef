/** What a run says of its variants: how each model's compare, and whose system text they replaced. */

import { group } from "d3-array";
import { getOrInsertComputed, unique } from "radashi";
import type { Message, Ranked, Run, RunTask, Study, Table } from "../../eval.ts";
import { count, listSome, textOf } from "../../eval.ts";
import type { Comparison } from "../lib/comparison.ts";
import { compare, describeVerdict, points, quantileForBestOf } from "../lib/comparison.ts";
import { isSystem } from "../lib/messages.ts";
import { isRanked } from "../lib/runs/coverage.ts";

/** One variant less the same model's best, on the tasks that both have scored. */
interface VariantComparison extends Comparison {
  model: string;
  variant: string;
  best: string;
  verdict: "behind" | "not distinguishable";
}

declare module "../../eval.ts" {
  interface Summary {
    variants?: VariantComparison[];
  }
}

/** `own` are one model's variants, in rank order. Errors count as 0, so a variant that has some is not compared. */
function compareVariants(tasks: RunTask[], own: Ranked[]): VariantComparison[] {
  const [best, ...others] = own.filter(({ model }) => model.ci && isRanked(model) && !model.incomplete);
  return others.flatMap(({ model, tally }) => {
    const gap = compare(tasks, tally, best.tally, quantileForBestOf(others.length + 1));
    if (!gap) return [];
    const names = { model: tally.profile.handle, variant: String(model.variant), best: String(best.model.variant) };
    return { ...names, ...gap, verdict: gap.ci[1] < 0 ? "behind" : "not distinguishable" };
  });
}

const tableOf = (comparisons: VariantComparison[]): Table => ({
  title: "Variants",
  note: "Each against the same model's best, paired by task, in percentage points.",
  head: ["Model", "Variant", "Against", "Tasks", "Difference", "95% interval", "Verdict"],
  rows: comparisons.map((each) => [
    each.model,
    each.variant,
    each.best,
    String(each.tasks),
    points(each.difference),
    each.ci.map(points).join(" to "),
    describeVerdict(each),
  ]),
  isBrief: true,
});

const systemTextOf = (messages: Message[]) => messages.filter(isSystem).map(textOf).join("\n");

function warnOfReplaced(tasks: RunTask[]): string[] {
  const replaced = tasks.flatMap(({ id, definition }) => {
    const own = systemTextOf(definition?.messages ?? []);
    const replacing = definition?.reworded?.filter(({ messages }) => own && systemTextOf(messages) !== own) ?? [];
    return replacing.map(({ variant }) => ({ id, variant }));
  });
  if (replaced.length === 0) return [];
  const [ids, variants] = [unique(replaced.map(({ id }) => id)), unique(replaced.map(({ variant }) => variant))];
  const who = `${variants.length > 1 ? "The variants" : "The variant"} ${listSome(variants)}`;
  return [`${who} replaced the system text of ${count(ids.length, "task")}: ${listSome(ids)}.`];
}

/** Each variant that sent the very requests of a better one, as when a task or a model sets the same parameter. */
function findTwins(own: Ranked[], requests: Map<string, Map<string, string>>): Map<Ranked, Ranked> {
  const isSame = (a: Ranked, b: Ranked) => {
    const [its, others] = [a, b].map(({ model }) => requests.get(model.name));
    const shared = [...(its ?? [])].filter(([task]) => others?.has(task));
    return shared.length > 0 && shared.every(([task, request]) => others?.get(task) === request);
  };
  const twins = new Map<Ranked, Ranked>();
  for (const [index, each] of own.entries()) {
    const first = own.slice(0, index).find((other) => isSame(each, other));
    if (first) twins.set(each, first);
  }
  return twins;
}

const warnOfTwin = ([twin, first]: [Ranked, Ranked]) =>
  `${first.model.name} and ${twin.model.name} sent the same requests, so they are not compared. ` +
  "Their texts are equal, or a task or the model overrides the parameters in which they differ.";

export function studyVariants({ tasks, info }: Run): Study | undefined {
  if (!info.contestants.some(({ variant }) => variant)) return undefined;
  const requests = new Map<string, Map<string, string>>();
  return {
    add({ model, task, trial, request_hash }) {
      if (trial === 1 && request_hash) getOrInsertComputed(requests, model, () => new Map()).set(task, request_hash);
    },
    conclude(ranking) {
      const varied = ranking.filter(({ model }) => model.variant !== null);
      const byModel = [...group(varied, ({ tally }) => tally.profile.handle).values()];
      const twins = new Map(byModel.flatMap((own) => [...findTwins(own, requests)]));
      const variants = byModel.flatMap((own) =>
        compareVariants(
          tasks,
          own.filter((each) => !twins.has(each)),
        ),
      );
      const warnings = [...warnOfReplaced(tasks), ...Array.from(twins, warnOfTwin)];
      return { fields: { variants }, tables: [tableOf(variants)], warnings };
    },
  };
}
