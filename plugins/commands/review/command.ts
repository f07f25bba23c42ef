/** The `review` command. */

import { once } from "node:events";
import { z } from "zod";
import type { Command, Report, Run, Terminal } from "../../../eval.ts";
import {
  count,
  describe,
  EXIT,
  InputError,
  listSome,
  placeOfFlag,
  printable,
  quote,
  suggest,
  summarize,
  Text,
  terminalReport,
  throwIfAny,
  validate,
} from "../../../eval.ts";
import { drawSample, findGroups, type Groups, randomSampleOf } from "../../lib/reviews/sampling.ts";
import { REVIEWS_FILE, type Reviews, readReviews, saveReviews } from "../../lib/reviews/store.ts";
import { mergeRuns } from "../../lib/runs/merging.ts";
import { findAnyRun } from "../../lib/runs/results-files.ts";
import { startServer } from "../../lib/server.ts";
import { commandOn, shellWord } from "../../lib/wording.ts";
import { type Item, itemsFor } from "./exhibits.ts";
import { readSheet, writeSheet } from "./sheet.ts";
import { reviewSite } from "./site.ts";

const DEFAULT_COUNT = 40;

const FlagsSchema = z.object({
  models: z.array(Text).min(1, "needs at least one name").optional(),
  count: z.int().min(2, "must be at least 2: one that the judge passed, and one that it failed").default(DEFAULT_COUNT),
  port: z.unknown().default(8356),
  out: Text.optional(),
  in: Text.optional(),
});
type Flags = z.infer<typeof FlagsSchema>;
type Reviewable = Map<string, Groups>;

/** The models that have a rate for reviews to correct, best first. */
function findReviewable({ run, summary }: Report): Reviewable {
  const groups = findGroups(run);
  if (groups.size === 0) {
    throw new InputError(
      `${run.info.run_id}: no trial was decided by a \`judge\` checker, so there is nothing to sample. ` +
        "To overrule one verdict, open the run under `serve`.",
    );
  }
  const names = summary.models.flatMap(({ name, stopped_early }) => (groups.has(name) && !stopped_early ? name : []));
  return new Map(names.map((name) => [name, groups.get(name) as Groups]));
}

/** A handle stands for all its variants. */
function findNamed(names: string[], { run, summary }: Report, reviewable: Reviewable): string[] {
  const faults: string[] = [];
  const chosen = names.flatMap((given) => {
    const own = run.info.contestants.filter(({ name, handle }) => [name, handle, "all"].includes(given));
    const found = own.map(({ name }) => name).filter((name) => reviewable.has(name));
    const isStopped = summary.models.some(
      (model) => model.stopped_early && own.some(({ name }) => name === model.name),
    );
    if (own.length === 0) {
      faults.push(`--models: this run has no model ${quote(given)}. ${suggest(given, [...reviewable.keys()])}`);
    } else if (found.length === 0) {
      const cause = isStopped ? "the search stopped it early. Run it in full first" : "no judge decided a trial of it";
      faults.push(`--models: ${given} has no rate to correct, as ${cause}.`);
    }
    return found;
  });
  throwIfAny(faults);
  return chosen;
}

/** The pick. But reviews move the pick, so a restart first finishes what was begun, and shows it if none is left. */
function findDefault({ summary }: Report, reviewable: Reviewable, size: number, reviews: Reviews): string[] {
  const begun = [...reviewable].filter(([, groups]) => groups.some((group) => randomSampleOf(group, reviews).size > 0));
  const drawn = drawSample(new Map(begun), Math.min(size, DEFAULT_COUNT), reviews);
  const { pick } = summary;
  const isPickNext = pick !== null && reviewable.has(pick) && drawn.every(({ answer }) => reviews.has(answer));
  if (isPickNext) return [pick];
  if (begun.length > 0) return begun.map(([name]) => name);
  const cause = pick === null ? "This run has no pick" : `No judge decided a trial of the pick, ${pick}`;
  const fix =
    reviewable.size > 0 ? `Name the models to review: --models ${shellWord([...reviewable.keys()].join())}` : "";
  throw new InputError(`${cause}. ${fix}`.trim());
}

async function importSheet(file: string, stored: Run, { plugins, notify, print }: Terminal): Promise<void> {
  const { verdicts, blanks } = await readSheet(file, stored, readReviews(notify), notify);
  const added = saveReviews(verdicts);
  for (const { place, note } of blanks) if (note) notify(`${place}: has a note but no verdict, so it is not stored`);
  const parts = [
    `Stored ${count(added.length, "review")} in ${REVIEWS_FILE}.`,
    verdicts.length > added.length && `Already there: ${verdicts.length - added.length}.`,
    blanks.length > 0 && `Left blank: ${count(blanks.length, "row")}.`,
  ];
  await print(`${parts.filter(Boolean).join(" ")}\n\n${terminalReport(await summarize(stored, plugins, { notify }))}`);
}

async function servePage(items: Item[], stored: Run, port: unknown, terminal: Terminal): Promise<void> {
  const { plugins, notify, print } = terminal;
  const reportIfDone = async () => {
    const reviews = readReviews();
    if (!items.every(({ subject }) => reviews.has(subject.answer))) return;
    await print(`\n${terminalReport(await summarize(stored, plugins, { notify }))}`);
  };
  const onSaved = () => void reportIfDone().catch((error) => notify(describe(error)));
  const site = reviewSite(items, stored, commandOn(stored, "show").replaceAll("`", ""), onSaved);
  const { server, url } = await startServer(site, port);
  await print(`Review: ${url}\nEach verdict is saved at once in ${REVIEWS_FILE}. Ctrl-C stops.\n`);
  await reportIfDone();
  await once(server, "close");
}

async function offerSample(stored: Run, flags: Flags, terminal: Terminal): Promise<void> {
  const { plugins, notify, print } = terminal;
  const [report, reviews] = [await summarize(stored, plugins, { notify }), readReviews()];
  const reviewable = findReviewable(report);
  const names = flags.models
    ? findNamed(flags.models, report, reviewable)
    : findDefault(report, reviewable, flags.count, reviews);
  const chosen = new Map([...reviewable].filter(([name]) => names.includes(name)));
  const items = itemsFor(drawSample(chosen, flags.count, reviews), report.run, plugins);
  const whose = printable(listSome([...chosen.keys()], 15));
  if (items.length === 0) return print(`Every answer of ${whose} that a judge decided has a review already.\n`);
  if (flags.out) await writeSheet(flags.out, items, stored, reviews);
  const done = items.filter(({ subject }) => reviews.has(subject.answer)).length;
  await print(`${count(items.length, "answer")} of ${whose}${done > 0 ? `, ${done} of them reviewed` : ""}.\n`);
  if (!flags.out) return servePage(items, stored, flags.port, terminal);
  const command = commandOn(stored, `review --in ${shellWord(flags.out)}`);
  await print(`${printable(`Fill in the column "pass" of ${flags.out} with yes or no, and then run ${command}.`)}\n`);
}

export const reviewCommand: Command["action"] = async (names, given, terminal) => {
  const flags = validate(FlagsSchema, { value: given, place: placeOfFlag });
  if (flags.in && flags.out) throw new InputError("--in and --out cannot be used together");
  const stored = mergeRuns((names.length > 0 ? names : ["latest"]).map((name) => findAnyRun(name, terminal.notify)));
  await (flags.in ? importSheet(flags.in, stored, terminal) : offerSample(stored, flags, terminal));
  return EXIT.done;
};
