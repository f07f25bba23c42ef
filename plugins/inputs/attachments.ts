/** Images, PDFs and text files that go with a task's prompt. */

import fs from "node:fs";
import path from "node:path";
import { sum } from "d3-array";
import { getOrInsertComputed, unique } from "radashi";
import { z } from "zod";
import type {
  Contestant,
  Dict,
  Draft,
  Loader,
  Message,
  ModelEntry,
  Params,
  Plan,
  Plugin,
  Plugins,
  Provider,
  Run,
  Task,
} from "../../eval.ts";
import { digest, displayPath, InputError, MB, quote, Text, textOf, validate } from "../../eval.ts";
import { dataUrl, inlining, isParser, pdfEngineIn, routerPluginsIn, storedFile } from "../lib/attachments.ts";
import type { ContentPart } from "../lib/messages.ts";
import { attachmentsOf, fileNamesOf, isWebAddress } from "../lib/messages.ts";
import { calledIn, withEach, withEntries } from "../lib/plans.ts";
import { withoutUnserved } from "../lib/unserved.ts";
import { findFile, type Refuse, readToSend, toPlainText } from "../lib/workspace-files.ts";

const PdfEngine = z.enum(["native", "cloudflare-ai", "mistral-ocr"]);

declare module "../../eval.ts" {
  interface ModelEntry {
    pdf_engine?: z.infer<typeof PdfEngine>;
  }
}

const FILE_BYTES = 20 * MB;
const TASK_BYTES = 100 * MB;
const IMAGE_SIGNATURES = { png: /^\x89PNG/, jpeg: /^\xff\xd8\xff/, gif: /^GIF8/, webp: /^RIFF.{4}WEBP/s };

/** Its name in a message, which holds a hash of its content. */
function storedName(bytes: Buffer, file: string, key: string, refuse: Refuse): string {
  const head = bytes.toString("latin1", 0, 1024);
  const [image] = Object.entries(IMAGE_SIGNATURES).find(([, start]) => start.test(head)) ?? [];
  if (image) return `images/${digest(bytes)}.${image}`;
  if (key === "images") throw refuse("is not a PNG, JPEG, GIF or WebP file");
  const isNamedPdf = /\.pdf$/i.test(file);
  if (isNamedPdf ? head.includes("%PDF-") : head.startsWith("%PDF-")) return `files/${digest(bytes)}.pdf`;
  if (isNamedPdf) throw refuse("is not a PDF, whatever its name says");
  const otherwise = "is not a text file, a PDF or an image. Save it as one of those.";
  return `files/${digest(toPlainText(bytes, file, refuse, otherwise))}.txt`;
}

/** So that a file which many rows name is read once. */
const loadedBy = new WeakMap<Loader, Map<string, { part: ContentPart; size: number }>>();

function loadAttachment(name: string, keys: PropertyKey[], { source, file: namer, dataFolder }: Draft, loader: Loader) {
  const key = String(keys[0]);
  const refuse = (cause: string) =>
    new InputError(`${source.place(keys)}: the ${key === "images" ? "image" : "file"} ${quote(name)} ${cause}`);
  if (isWebAddress(name)) {
    if (key === "files") throw refuse("is an address. Save the file in the workspace.");
    return { part: { type: "image_url", image_url: { url: name } } satisfies ContentPart, size: 0 };
  }
  const loaded = loadedBy.get(loader) ?? new Map<string, { part: ContentPart; size: number }>();
  loadedBy.set(loader, loaded);
  return getOrInsertComputed(loaded, JSON.stringify([key, name, namer]), () => {
    const file = findFile(name, namer, source.place(keys), dataFolder);
    const bytes = readToSend(file, FILE_BYTES, refuse);
    const stored = storedName(bytes, file, key, refuse);
    loader.workspace.files?.set(stored, file);
    if (displayPath(file) !== namer) loader.dataFiles.add(displayPath(file));
    const part: ContentPart = stored.startsWith("images/")
      ? { type: "image_url", image_url: { url: stored } }
      : { type: "file", file: { filename: path.basename(file), file_data: stored } };
    return { part, size: bytes.length };
  });
}

const KEYS = { images: z.array(Text).optional(), files: z.array(Text).optional() };
const NamesSchema = z.object(KEYS);

/** They go with the last message of the user's. */
function withParts({ prompt, messages = [{ role: "user", content: prompt }] }: Dict, parts: ContentPart[]): Dict {
  const given = messages as Message[];
  const last = Array.isArray(given) ? given.findLastIndex((message) => message?.role === "user") : -1;
  // What is not a chat is left for the task's own validation to name.
  if (last < 0 || (prompt !== undefined && (typeof prompt !== "string" || given[last].content !== prompt))) return {};
  const content = [{ type: "text", text: textOf(given[last]) }, ...attachmentsOf([given[last]]), ...parts];
  return { prompt: undefined, messages: given.with(last, { ...given[last], content: content as ContentPart[] }) };
}

const attach: Plugins["taskSteps"][number] = (draft, loader, next) => {
  const { source } = draft;
  if (!source.value.images && !source.value.files) return next(draft);
  const loaded = Object.entries(validate(NamesSchema, source)).flatMap(([key, names = []]) =>
    names.map((name, index) => loadAttachment(name, [key, index], draft, loader)),
  );
  if (sum(loaded.map(({ size }) => size)) > TASK_BYTES) {
    throw new InputError(`${source.place()}: its files and images together pass the limit of ${TASK_BYTES / MB} MB`);
  }
  if (loaded.length === 0) return next(draft);
  const value = {
    ...source.value,
    ...withParts(
      source.value,
      loaded.map(({ part }) => part),
    ),
  };
  return next({ ...draft, source: { value, place: source.place } });
};

const isImage = (part: ContentPart) => part.type === "image_url";
const isPdf = (part: ContentPart) => part.type === "file" && !/^files\/\w+\.txt$/.test(part.file.file_data);
const sends = ({ messages }: Pick<Task, "messages">, isKind: (part: ContentPart) => boolean) =>
  messages.some(({ content }) => Array.isArray(content)) && attachmentsOf(messages).some(isKind);

function engineOf({ entry }: Contestant, params: Params): unknown {
  return entry.pdf_engine ?? pdfEngineIn(params) ?? "native";
}

/** The engine is always named: without one, OpenRouter would pay for OCR wherever a model has no reader. */
const nameEngine: Plugins["requestSteps"][number] = (request, contestant) => {
  if (contestant.entry.provider !== "openrouter" || !sends(request, isPdf)) return request;
  const { params } = request;
  const parser = { id: "file-parser", pdf: { engine: engineOf(contestant, params) } };
  const plugins = [...routerPluginsIn(params).filter((each) => !isParser(each)), parser];
  return { ...request, params: { ...params, extra_body: { ...params.extra_body, plugins } } };
};

function findUnreadable(contestant: Contestant, tasks: Task[]): string[] {
  const { entry, profile, listing: { modalities } = {} } = contestant;
  const faults: string[] = [];
  const withImage = modalities?.includes("image") === false && tasks.find((task) => sends(task, isImage))?.id;
  if (withImage) faults.push(`takes no images, which ${withImage} sends. Leave it out with --tasks '!${withImage}'.`);
  const needsReader = (task: Task) =>
    sends(task, isPdf) && engineOf(contestant, { ...profile.params, ...task.params }) === "native";
  const withPdf = modalities?.includes("file") === false && tasks.find(needsReader)?.id;
  if (withPdf) {
    const fix = 'Give it a "pdf_engine": "cloudflare-ai" is free, and "mistral-ocr" is paid by the page.';
    faults.push(`cannot read PDFs, which ${withPdf} sends. ${fix}`);
  }
  const dropped = entry.provider === "anthropic" && tasks.find((task) => sends(task, isPdf))?.id;
  if (dropped) faults.push(`Anthropic's endpoint would ignore the PDF that ${dropped} sends. Use OpenRouter.`);
  const refused = /\/v1beta\/openai\b/.test(contestant.address ?? "") && tasks.find((task) => sends(task, isPdf))?.id;
  if (refused) faults.push(`Gemini's compatible endpoint refuses the PDF that ${refused} sends. Use OpenRouter.`);
  if (entry.provider !== "openrouter" && (entry.pdf_engine ?? "native") !== "native") {
    faults.push('only OpenRouter has a "pdf_engine". Remove it.');
  }
  return faults;
}

function checkReaders(plan: Plan): Plan {
  const attaching = plan.tasks.filter((task) => sends(task, () => true));
  const tasksOf = (each: Contestant) => (plan.judges.includes(each) ? attaching.filter(plan.usesJudges) : attaching);
  return withoutUnserved(plan, new Map(calledIn(plan).map((each) => [each, findUnreadable(each, tasksOf(each))])));
}

/** A run keeps its own copy of each file, and sends that, so that an edit during the run changes no request. */
function sendCopies(plan: Plan): Plan | undefined {
  const { files: originals = new Map<string, string>() } = plan.workspace;
  if (originals.size === 0) return undefined;
  const copies = new Map<string, string>();
  const inline = inlining(copies);
  const sending = (contestant: Contestant): Contestant => {
    const { provider } = contestant;
    const ask: Provider["ask"] = (to, request, signal) =>
      provider.ask(to, { ...request, messages: request.messages.map(inline) }, signal);
    return provider.isSimulated ? contestant : { ...contestant, provider: { ...provider, ask } };
  };
  const perform: Plan["perform"] = async (runner) => {
    const { tasks, locations } = runner.run;
    for (const name of unique(tasks.flatMap(({ definition }) => fileNamesOf(definition?.messages ?? [])))) {
      const [original, copy] = [originals.get(name), path.join(locations[0], name)];
      if (!original) continue;
      runner.storeOrHalt(() => fs.cpSync(original, copy, { dereference: true }));
      copies.set(name, copy);
    }
    return plan.perform(runner);
  };
  return { ...withEach(plan, sending), perform };
}

/** For the page: the images of these tasks, as far as there is room. */
function imagesIn(run: Run, shown: Map<string, string>, room: number): string[] {
  const names = run.tasks.flatMap(({ id, definition }) =>
    shown.has(id) ? fileNamesOf(definition?.messages ?? []) : [],
  );
  const images: string[] = [];
  for (const name of unique(names).filter((each) => each.startsWith("images/"))) {
    const file = storedFile(name, run);
    if (file && fs.statSync(file).size * 1.4 < room - sum(images, ({ length }) => length)) {
      images.push(JSON.stringify([name, dataUrl(file)]));
    }
  }
  return images;
}

const withEngineAsSetting = (entry: ModelEntry) =>
  entry.pdf_engine ? { ...entry, settings: [entry.pdf_engine] } : entry;

export const attachments: Plugin = {
  taskKeys: KEYS,
  modelKeys: { pdf_engine: PdfEngine.optional() },
  workspaceSteps: [(workspace) => ({ ...withEntries(workspace, withEngineAsSetting), files: new Map() })],
  taskSteps: [attach],
  planSteps: [checkReaders, sendCopies],
  requestSteps: [nameEngine],
  studies: [(run) => ({ conclude: () => ({ view: { imagesOf: imagesIn.bind(null, run) } }) })],
};
