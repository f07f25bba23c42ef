import type { Answer, Check, Dict, Message, Profile, Run, Task, TrialRecord } from "../../../eval.ts";
import { asText, flattenCheck, hash, InputError, isEmpty, messagesFor, percent, textOf } from "../../../eval.ts";
import { inlining, storedFile } from "../../lib/attachments.ts";
import { fileNamesOf } from "../../lib/messages.ts";
import { isReviewed, questionsOf, referencesOf, valuesOf } from "../../lib/reviews/questions.ts";
import { type Draw, roundOf, sampleName, seedOf } from "../../lib/reviews/sampling.ts";
import { type Review, type Reviews, subjectOf } from "../../lib/reviews/store.ts";
import { maskForReviewer } from "./masking.ts";

export interface Turn {
  role: string;
  text: string;
  calls: string[];
  /** The stored names or addresses of its images and documents. */
  files: string[];
}

export interface Exhibit {
  id: string;
  prompt: Turn[];
  tools: { text: string; parameters?: string }[];
  reference: string;
  criteria: string[];
  /** From the model's first turn to its last, and then the state that it left. */
  answer: Turn[];
  isCutOff: boolean;
}

/** An exhibit, and what a verdict on it is stored under. The subject never leaves this process. */
export interface Item {
  exhibit: Exhibit;
  subject: Pick<Review, "task" | "answer" | "question" | "sample"> & { model: string };
}

/** No spreadsheet reads this as a number, a date or a sum of money, and it tells nothing of the sample. */
const idOf = (answer: string, sample: string) => `id_${hash([answer, sample]).slice(0, 16)}`;

const describeCall = (call: Answer["tool_calls"][number]) => `${call.name}(${asText(call.arguments)})`;
const indented = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function turnOf(message: Message): Turn {
  const calls = (message.tool_calls ?? []) as { function: Answer["tool_calls"][number] }[];
  return {
    role: message.role,
    text: textOf(message),
    calls: calls.map((call) => describeCall(call.function)),
    files: fileNamesOf([message]),
  };
}

/** An attached text is shown as the model got it, inside its message. */
function withTextFiles(message: Message, run: Run): Message {
  const texts = fileNamesOf([message]).flatMap((name): [string, string][] => {
    const file = name.endsWith(".txt") && storedFile(name, run);
    return file ? [[name, file]] : [];
  });
  return inlining(new Map(texts))(message);
}

function turnsOf({ transcript, earlier_turns = [], text, tool_calls, state }: TrialRecord): Turn[] {
  const earlier = (transcript ?? earlier_turns.map((content) => ({ role: "assistant", content }))).map(turnOf);
  const calls = tool_calls.slice(earlier.flatMap((turn) => turn.calls).length).map(describeCall);
  const left = state === undefined ? [] : [{ role: "state", text: indented(state), calls: [], files: [] }];
  return [...earlier, { role: "assistant", text, calls, files: [] }, ...left];
}

function describeGuess(check: Check): string {
  const margins = Object.entries(check).filter(([key, margin]) => key.endsWith("tolerance") && margin);
  const within = margins.map(([key, margin]) => `, with a ${key.replace("_", " ")} of ${margin}`).join("");
  return `Gives ${valuesOf(check).map(asText).join(" or ")} as its answer, in any words${within}`;
}

/** All that the answer must meet. A free check is left out if it had to pass before a judge was asked. */
function criteriaOf(check: Check, isOpen = false): string[] {
  const { type, checks = [], of, ...settings } = check;
  const { criteria = [], compare, threshold, turn } = settings as Dict & { criteria?: string[] };
  if (!flattenCheck(check).some(isReviewed)) return isOpen ? [`Passes the check ${asText(check)}`] : [];
  if (of) return criteriaOf({ ...check, of: undefined }, isOpen).map((criterion) => `In ${of}: ${criterion}`);
  if (checks.length === 0) {
    if (type !== "judge") return [describeGuess(check)];
    const by = criteria.length > 0 ? `, going by: ${criteria.join("; ")}` : "";
    return compare ? [`Is at least as good as the reference${by}`] : criteria;
  }
  if (type === "any" || Number(threshold) < 1) {
    const parts = checks.map((inner) => `(${criteriaOf(inner, true).join("; ")})`);
    return [`Meets at least ${type === "any" ? "one" : percent(Number(threshold))} of: ${parts.join(", ")}`];
  }
  const inner = checks.flatMap((each) => criteriaOf(each, isOpen || type === "mean"));
  return turn ? inner.map((criterion) => `In the reply to the user's turn ${turn}: ${criterion}`) : inner;
}

function exhibitOf(record: TrialRecord, task: Task, run: Run) {
  const author = run.info.contestants.find(({ name }) => name === record.model) as Profile;
  const prompt = messagesFor(task, author.variant).map((message) => turnOf(withTextFiles(message, run)));
  const tools = (task.tools ?? []).map(({ name, description, parameters }) => ({
    text: description ? `${name}: ${description}` : name,
    parameters: isEmpty(parameters) ? undefined : indented(parameters),
  }));
  const reference = referencesOf(task).map(indented).join("\n\n");
  const taskText = [...[...prompt, ...tools].map(({ text }) => text), reference].join("\n");
  const mask = (text: string) => maskForReviewer(text, author, taskText);
  return {
    prompt,
    tools,
    reference,
    criteria: task.checker ? criteriaOf(task.checker) : [],
    answer: turnsOf(record).map((turn) => ({ ...turn, text: mask(turn.text), calls: turn.calls.map(mask) })),
    isCutOff: record.truncated,
  };
}

export function itemsFor(draws: Draw[], run: Run): Item[] {
  const drawn = new Map(draws.map((draw) => [draw.answer, draw]));
  const tasks = new Map(run.tasks.map(({ id, definition }) => [id, definition]));
  const items = new Map<string, Item>();
  for (const record of run.records()) {
    const subject = subjectOf(record);
    const draw = drawn.get(subject.answer);
    if (draw?.model !== record.model || items.has(draw.answer)) continue;
    const task = tasks.get(record.task);
    if (!task) {
      throw new InputError(`${run.info.run_id}: a file of results holds no prompts to show. Name the run's folder.`);
    }
    const exhibit = { id: idOf(draw.answer, draw.sample), ...exhibitOf(record, task, run) };
    items.set(draw.answer, {
      exhibit,
      subject: { ...subject, ...draw, question: questionsOf(run.tasks).get(subject.task) },
    });
  }
  return draws.flatMap(({ answer }) => items.get(answer) ?? []);
}

/** By every id that a sheet or a page of this run can hold. A judge may have changed its verdict since. */
export function subjectsById(run: Run, reviews: Reviews): Map<string, Item["subject"]> {
  const rounds = 2 + [...reviews.values()].flat().reduce((last, review) => Math.max(last, roundOf(review)), -1);
  const samplesOf = new Map(
    run.info.contestants.map((profile) => {
      const seeds = [seedOf(profile, false), seedOf(profile, true)];
      return [profile.name, seeds.flatMap((seed) => Array.from({ length: rounds }, (_, at) => sampleName(seed, at)))];
    }),
  );
  const subjects = new Map<string, Item["subject"]>();
  for (const record of run.records()) {
    const subject = subjectOf(record);
    const about = { ...subject, model: record.model, question: questionsOf(run.tasks).get(subject.task) };
    for (const sample of samplesOf.get(record.model) ?? []) {
      subjects.set(idOf(subject.answer, sample), { ...about, sample });
    }
  }
  return subjects;
}
