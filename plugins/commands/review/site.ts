/** The review page, and what it may read and write. */

import fs from "node:fs";
import { z } from "zod";
import type { Report, Run } from "../../../eval.ts";
import { describeRate, InputError, renderPage, reportPage, validate } from "../../../eval.ts";
import { dataUrl, storedFile } from "../../lib/attachments.ts";
import { judgesVerdict } from "../../lib/reviews/correction.ts";
import { historyOf } from "../../lib/reviews/questions.ts";
import { OVERRULED } from "../../lib/reviews/revision.ts";
import { joinNotes, type Reviews, saveReviews, subjectOf } from "../../lib/reviews/store.ts";
import { asJson, type Site } from "../../lib/server.ts";
import { type Exhibit, type Item, subjectsById } from "./exhibits.ts";

const MarkSchema = z.object({ passed: z.boolean().nullable().default(null), note: z.string().trim().default("") });
/** A reviewer's verdict and note. */
export type Mark = z.infer<typeof MarkSchema>;

/** `seen` is what the page took to be stored. */
const ChangeSchema = MarkSchema.extend({ id: z.string(), seen: MarkSchema.prefault({}) });
export type Change = z.infer<typeof ChangeSchema>;
export type Card = Exhibit & Change;

export interface Reviewing {
  items: Item[];
  run: Run;
  /** Of each model's answers. */
  count: number;
  showCommand: string;
  /** The report, once every item has a verdict. Before that it would tell the reviewer too much. */
  reportIfDone(): Promise<Report | undefined>;
  onSaved(): void;
}

const markOn = (answer: string, history: Reviews) => MarkSchema.parse(history.get(answer)?.[0] ?? {});

/** An image goes as a data address, the only kind that the page may show. */
function readAttachment(name: string, run: Run) {
  const file = storedFile(name, run);
  if (!file) return undefined;
  if (name.startsWith("images/")) return { type: "text/plain", body: dataUrl(file) };
  return name.endsWith(".pdf") ? { type: "application/pdf", body: fs.readFileSync(file) } : undefined;
}

/** A page changes only what it has seen. Where another has been faster, that verdict stands and both notes stay. */
function merge({ passed, note, seen }: Change, stored: Mark): Mark {
  const edited = stored.note === seen.note ? note : joinNotes(stored.note, note);
  return {
    passed: stored.passed === seen.passed ? passed : stored.passed,
    note: note === seen.note ? stored.note : edited,
  };
}

/** Takes any answer of the run, since a verdict may have waited for a server with another sample. */
function save(change: Change, { items, run, count, onSaved }: Reviewing) {
  const history = historyOf(run);
  const own = items.find(({ exhibit }) => exhibit.id === change.id);
  const subject = own?.subject ?? subjectsById(run, history).get(change.id);
  if (!subject) throw new InputError("It is on an answer of another run. Start the review of that run.");
  const mark = merge(change, markOn(subject.answer, history));
  const [added] = saveReviews([{ ...subject, ...mark, of: own && count }], history);
  if (added) onSaved();
  const marks = Object.fromEntries(items.map((item) => [item.exhibit.id, markOn(item.subject.answer, history)]));
  return { ...marks, [change.id]: mark };
}

/** For the last screen. `differences` has the checker's reason, by the id of each answer that it saw otherwise. */
function outcomeOf({ run, summary }: Report, items: Item[]) {
  const byAnswer = new Map(items.map((item) => [`${item.subject.model} ${item.subject.answer}`, item.exhibit.id]));
  const differences: Record<string, string> = {};
  for (const record of run.records()) {
    const id = record.review && byAnswer.get(`${record.model} ${subjectOf(record).answer}`);
    if (!id || judgesVerdict(record) === record.passed) continue;
    const reason = record.check_detail?.replace(OVERRULED, "") ?? "";
    differences[id] =
      `The ${record.rulings ? "judge" : "checker"} ${record.passed ? "failed" : "passed"} it. ${reason}`;
  }
  const rates = summary.models
    .filter(({ name }) => items.some(({ subject }) => subject.model === name))
    .map((model) => `${model.name} passes ${describeRate(model)}.`);
  return { rates, decision: summary.decision, differences };
}
export type Outcome = ReturnType<typeof outcomeOf>;

export function reviewSite(reviewing: Reviewing): Site {
  const { items, run, showCommand, reportIfDone } = reviewing;
  const page = () => {
    const history = historyOf(run);
    const cards = items.map(({ exhibit, subject }): Card => {
      const seen = markOn(subject.answer, history);
      return { ...exhibit, ...seen, seen };
    });
    return renderPage("resources/review.html.njk", { cards, showCommand });
  };
  const read: Site["read"] = async (route, cookies) => {
    if (route === "/") return page();
    if (route === "/unsaved-reviews") return asJson(cookies);
    if (route !== "/outcome" && route !== "/report") return readAttachment(route.slice(1), run);
    const report = await reportIfDone();
    return report && (route === "/report" ? reportPage(report) : asJson(outcomeOf(report, items)));
  };
  const write = (value: unknown) => save(validate(ChangeSchema, { value, place: () => "the review" }), reviewing);
  return { read, writes: { "/reviews": write } };
}
