/** The `review` command. */

import { once } from "node:events";
import { max } from "d3-array";
import { fork } from "radashi";
import { z } from "zod";
import type { Command, Notify, Report, Run, Terminal } from "../../../eval.ts";
import {
  count,
  describe,
  InputError,
  listSome,
  parseOptions,
  printable,
  quote,
  suggest,
  summarize,
  Text,
  throwIfAny,
} from "../../../eval.ts";
import { historyOf } from "../../lib/reviews/questions.ts";
import { findSamples, progressOf, type Sample } from "../../lib/reviews/samples.ts";
import { DEFAULT_COUNT, drawSample } from "../../lib/reviews/sampling.ts";
import { REVIEWS_FILE, type Reviews, standing } from "../../lib/reviews/store.ts";
import { mergeRuns } from "../../lib/runs/merging.ts";
import { findAnyRun } from "../../lib/runs/results-files.ts";
import { startServer } from "../../lib/server.ts";
import { commandOn, shellWord } from "../../lib/wording.ts";
import { itemsFor } from "./exhibits.ts";
import { importSheet, writeSheet } from "./sheet.ts";
import { type Reviewing, reviewSite } from "./site.ts";

const FlagsSchema = z.object({
  models: z.array(Text).min(1, "needs at least one name").optional(),
  count: z.int().min(2, "must be at least 2: one that the judge passed, and one that it failed").optional(),
  port: z.unknown().default(8356),
  out: Text.optional(),
  in: Text.optional(),
});
type Flags = z.infer<typeof FlagsSchema>;
type Reviewable = Map<string, Sample>;

/** The models that have a rate for reviews to correct, best first. */
function findReviewable({ run, summary }: Report, reviews: Reviews): Reviewable {
  const samples = findSamples(run, reviews);
  if (samples.size === 0) {
    throw new InputError(
      `${run.info.run_id}: no trial was decided by a \`judge\` checker or by a guess, so there is nothing to sample. ` +
        "To overrule one verdict, open the run under `serve`.",
    );
  }
  const names = summary.models.flatMap(({ name, stopped_early }) => (samples.has(name) && !stopped_early ? name : []));
  return new Map(names.map((name) => [name, samples.get(name) as Sample]));
}

/** A handle stands for all its variants. */
function findNamed(names: string[], { run, summary }: Report, reviewable: Reviewable, notify: Notify): string[] {
  const explain = (name: string) => {
    const isStopped = summary.models.some((model) => model.name === name && model.stopped_early);
    const cause = isStopped
      ? "the search stopped it early. Run it in full first"
      : "no verdict on it is a judge's or a guess";
    return `${name} has no rate to correct, as ${cause}.`;
  };
  const faults: string[] = [];
  const chosen = names.flatMap((given) => {
    const own = run.info.contestants.flatMap(({ name, handle }) => ([name, handle, "all"].includes(given) ? name : []));
    const [found, skipped] = fork(own, (name) => reviewable.has(name));
    if (own.length === 0)
      faults.push(`this run has no model ${quote(given)}. ${suggest(given, [...reviewable.keys()])}`);
    if (found.length === 0) faults.push(...skipped.map(explain));
    else for (const name of skipped) notify(`Skipped: ${explain(name)}`);
    return found;
  });
  throwIfAny(faults.map((fault) => `--models: ${fault}`));
  return chosen;
}

/** The pick. But reviews move the pick, so a restart first finishes what was begun, and shows it if none is left. */
function findDefault({ summary: { pick } }: Report, reviewable: Reviewable, reviews: Reviews, most?: number): string[] {
  const progress = new Map(Array.from(reviewable, ([name, sample]) => [name, progressOf(name, sample, reviews, most)]));
  const begun = [...progress.keys()].filter((name) => progress.get(name));
  const unfinished = begun.filter((name) => progress.get(name)?.left);
  if (unfinished.length > 0) return unfinished;
  if (pick !== null && reviewable.has(pick)) return [pick];
  if (begun.length > 0) return begun;
  const cause = pick === null ? "This run has no pick" : `No verdict on the pick, ${pick}, is a judge's or a guess`;
  const fix =
    reviewable.size > 0 ? `Name the models to review: --models ${shellWord([...reviewable.keys()].join())}` : "";
  throw new InputError(`${cause}. ${fix}`.trim());
}

async function takeSheet(file: string, stored: Run, terminal: Terminal): Promise<void> {
  const { plugins, notify, print } = terminal;
  const { given, added, blanks } = await importSheet(file, stored, historyOf(stored, notify), notify);
  const parts = [
    `Stored ${count(added, "review")} in ${REVIEWS_FILE}.`,
    given > added && `Already there: ${given - added}.`,
    blanks > 0 && `Left blank: ${count(blanks, "row")}.`,
  ];
  await print(`${parts.filter(Boolean).join(" ")}\n\n`);
  await terminal.printReport(await summarize(stored, plugins, { notify }));
}

async function servePage(sample: Pick<Reviewing, "items" | "run" | "count">, port: unknown, terminal: Terminal) {
  const [{ items, run }, { plugins, notify, print }] = [sample, terminal];
  const reportIfDone = async () => {
    const reviews = standing(historyOf(run));
    return items.every(({ subject }) => reviews.has(subject.answer)) ? summarize(run, plugins, { notify }) : undefined;
  };
  const printIfDone = async () => {
    const report = await reportIfDone();
    if (report) await print("\n").then(() => terminal.printReport(report));
  };
  const onSaved = () => void printIfDone().catch((error) => notify(describe(error)));
  const showCommand = commandOn(run, "show").replaceAll("`", "");
  const { server, url } = await startServer(reviewSite({ ...sample, showCommand, reportIfDone, onSaved }), port);
  await print(`Review: ${url}\nEach verdict is saved at once in ${REVIEWS_FILE}. Ctrl-C stops.\n`);
  await printIfDone();
  await once(server, "close");
}

async function offerSample(stored: Run, flags: Flags, terminal: Terminal): Promise<void> {
  const { plugins, notify, print } = terminal;
  const [report, history] = [await summarize(stored, plugins, { notify }), historyOf(stored)];
  const reviews = standing(history);
  const reviewable = findReviewable(report, reviews);
  const names = flags.models
    ? findNamed(flags.models, report, reviewable, notify)
    : findDefault(report, reviewable, reviews, flags.count);
  const chosen = [...reviewable].filter(([name]) => names.includes(name));
  const begun = chosen.flatMap(([name, sample]) => progressOf(name, sample, reviews) ?? []);
  const resumed = max(begun, ({ count, left }) => (left > 0 || count > DEFAULT_COUNT ? count : DEFAULT_COUNT));
  const size = flags.count ?? resumed ?? DEFAULT_COUNT;
  const draws = drawSample(new Map(chosen.map(([name, { groups }]) => [name, groups])), size, reviews);
  const items = itemsFor(draws, report.run);
  const whose = printable(
    listSome(
      chosen.map(([name]) => name),
      15,
    ),
  );
  if (items.length === 0) return print(`Every judged or guessed answer of ${whose} has a review already.\n`);
  if (flags.out) await writeSheet(flags.out, items, stored, history);
  const done = items.filter(({ subject }) => reviews.has(subject.answer)).length;
  await print(`${count(items.length, "answer")} of ${whose}${done > 0 ? `, ${done} of them reviewed` : ""}.\n`);
  if (!flags.out) return servePage({ items, run: stored, count: size }, flags.port, terminal);
  const command = commandOn(stored, `review --in ${shellWord(flags.out)}`);
  await print(`${printable(`Fill in the column "pass" of ${flags.out} with yes or no, and then run ${command}.`)}\n`);
}

export const reviewCommand: Command["action"] = async (names, given, terminal) => {
  const flags = parseOptions(FlagsSchema, given);
  if (flags.in && flags.out) throw new InputError("--in and --out cannot be used together");
  const stored = mergeRuns((names.length > 0 ? names : ["latest"]).map((name) => findAnyRun(name, terminal.notify)));
  await (flags.in ? takeSheet(flags.in, stored, terminal) : offerSample(stored, flags, terminal));
};
