/** Images, PDFs and text files that go with a task's prompt. */

import fs from "node:fs";
import path from "node:path";
import { sum } from "d3-array";
import { z } from "zod";
import type { Contestant, Dict, Draft, KeyPath, Loader, Params, Plugin, Plugins, Task } from "../../eval.ts";
import {
  attachmentsOf,
  dataUrl,
  digest,
  displayPath,
  getOrAdd,
  InputError,
  isWebAddress,
  MB,
  needsJudges,
  quote,
  readText,
  routerPluginsIn,
  Text,
  validate,
} from "../../eval.ts";
import { findFile, type Refuse, readToSend, toPlainText } from "../lib/workspace-files.ts";

const PdfEngine = z.enum(["native", "cloudflare-ai", "mistral-ocr"]);

declare module "../../eval.ts" {
  interface ModelEntry {
    pdf_engine?: z.infer<typeof PdfEngine>;
  }
}

type Part = Draft["attachments"][number];

const FILE_BYTES = 20 * MB;
const TASK_BYTES = 100 * MB;
/** How much of the files that were sent last is kept ready to be sent again. */
const ENCODED_CHARACTERS = 64 * MB;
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
const loadedBy = new WeakMap<Loader, Map<string, { part: Part; size: number }>>();

function loadAttachment(name: string, keys: KeyPath, { source, file: namer, dataFolder }: Draft, loader: Loader) {
  const key = String(keys[0]);
  const refuse = (cause: string) =>
    new InputError(`${source.place(keys)}: the ${key === "images" ? "image" : "file"} ${quote(name)} ${cause}`);
  if (isWebAddress(name)) {
    if (key === "files") throw refuse("is an address. Save the file in the workspace.");
    return { part: { type: "image_url", image_url: { url: name } } satisfies Part, size: 0 };
  }
  const loaded = loadedBy.get(loader) ?? new Map<string, { part: Part; size: number }>();
  loadedBy.set(loader, loaded);
  return getOrAdd(loaded, JSON.stringify([key, name, namer]), () => {
    const file = findFile(name, namer, source.place(keys), dataFolder);
    const bytes = readToSend(file, FILE_BYTES, refuse);
    const stored = storedName(bytes, file, key, refuse);
    loader.files.set(stored, file);
    if (displayPath(file) !== namer) loader.dataFiles.add(displayPath(file));
    const part: Part = stored.startsWith("images/")
      ? { type: "image_url", image_url: { url: stored } }
      : { type: "file", file: { filename: path.basename(file), file_data: stored } };
    return { part, size: bytes.length };
  });
}

const KEYS = { images: z.array(Text).optional(), files: z.array(Text).optional() };
const NamesSchema = z.object(KEYS);

const attach: Plugins["taskSteps"][number] = (draft, loader, next) => {
  const { source } = draft;
  if (!source.value.images && !source.value.files) return next(draft);
  const loaded = Object.entries(validate(NamesSchema, source)).flatMap(([key, names = []]) =>
    names.map((name, index) => loadAttachment(name, [key, index], draft, loader)),
  );
  if (sum(loaded.map(({ size }) => size)) > TASK_BYTES) {
    throw new InputError(`${source.place()}: its files and images together pass the limit of ${TASK_BYTES / MB} MB`);
  }
  return next({ ...draft, attachments: loaded.map(({ part }) => part) });
};

function encode(file: string): string {
  if (file.endsWith(".txt")) return readText(file);
  return file.endsWith(".pdf") ? `data:application/pdf;base64,${fs.readFileSync(file, "base64")}` : dataUrl(file);
}

/** By run, and then from the file that was sent longest ago to the latest. */
const encodedBy = new WeakMap<Loader["files"], { texts: Map<string, string>; characters: number }>();

function contentOf(file: string, files: Loader["files"]): string {
  const kept = encodedBy.get(files) ?? { texts: new Map<string, string>(), characters: 0 };
  encodedBy.set(files, kept);
  const text = kept.texts.get(file) ?? encode(file);
  if (!kept.texts.delete(file)) kept.characters += text.length;
  kept.texts.set(file, text);
  for (const [oldest, { length }] of kept.texts) {
    if (kept.characters <= ENCODED_CHARACTERS) break;
    kept.texts.delete(oldest);
    kept.characters -= length;
  }
  return text;
}

const inline: Plugins["inline"] = (part, files) => {
  const file = part.type !== "text" && files.get(part.type === "file" ? part.file.file_data : part.image_url?.url);
  if (!file) return part;
  const content = contentOf(file, files);
  if (part.type !== "file") return { type: "image_url", image_url: { url: content } };
  const { filename } = part.file;
  if (file.endsWith(".pdf")) return { type: "file", file: { filename, file_data: content } };
  return { type: "text", text: `<file name=${JSON.stringify(filename)}>\n${content.trimEnd()}\n</file>` };
};

const isImage = (part: Part) => part.type === "image_url";
const isPdf = (part: Part) => part.type === "file" && !/^files\/\w+\.txt$/.test(part.file.file_data);
const sends = ({ messages }: Pick<Task, "messages">, isKind: (part: Part) => boolean) =>
  messages.some(({ content }) => Array.isArray(content)) && attachmentsOf(messages).some(isKind);

const isParser = ({ id }: Dict) => id === "file-parser";

function engineOf({ entry }: Contestant, params: Params): unknown {
  return entry.pdf_engine ?? (routerPluginsIn(params).find(isParser)?.pdf as Dict | undefined)?.engine ?? "native";
}

/** The engine is always named: without one, OpenRouter would pay for OCR wherever a model has no reader. */
const nameEngine: Plugins["requestSteps"][number] = (request, contestant) => {
  if (contestant.entry.provider !== "openrouter" || !sends(request, isPdf)) return request;
  const { params } = request;
  const parser = { id: "file-parser", pdf: { engine: engineOf(contestant, params) } };
  const plugins = [...routerPluginsIn(params).filter((each) => !isParser(each)), parser];
  return { ...request, params: { ...params, extra_body: { ...params.extra_body, plugins } } };
};

function findUnreadable(contestant: Contestant, tasks: Task[], modalities?: string[]): string[] {
  const { entry, profile } = contestant;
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
  if (entry.provider !== "openrouter" && (entry.pdf_engine ?? "native") !== "native") {
    faults.push('only OpenRouter has a "pdf_engine". Remove it.');
  }
  return faults.map((fault) => `model ${profile.handle}: ${fault}`);
}

const checkReaders: Plugins["preflights"][number] = (plan, listings) => {
  const { tasks, contestants, judges } = plan;
  const attaching = tasks.filter((task) => sends(task, () => true));
  const judged = attaching.filter((task) => needsJudges(task, plan));
  return [...contestants, ...judges].flatMap((each) =>
    findUnreadable(each, judges.includes(each) ? judged : attaching, listings.get(each)?.modalities),
  );
};

export const attachments: Plugin = {
  taskKeys: KEYS,
  modelKeys: { pdf_engine: PdfEngine.optional() },
  settingKeys: ["pdf_engine"],
  taskSteps: [attach],
  inline,
  requestSteps: [nameEngine],
  preflights: [checkReaders],
};
