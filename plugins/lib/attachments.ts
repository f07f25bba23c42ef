/** A local file is `images/<hash>.<type>` or `files/<hash>.<type>` in a message, until the moment it is sent. */

import fs from "node:fs";
import path from "node:path";
import { LRUCache } from "lru-cache";
import type { Dict, Message, Params, Run } from "../../eval.ts";
import { isDict, isFile, MB, readText } from "../../eval.ts";
import type { ContentPart } from "./messages.ts";

declare module "../../eval.ts" {
  interface Workspace {
    /** From a file's name in a message to the file. It fills as the tasks load. */
    files?: Map<string, string>;
  }
}

export const dataUrl = (file: string) =>
  `data:image/${path.extname(file).slice(1)};base64,${fs.readFileSync(file, "base64")}`;

/** A run's own copy of an attachment. */
export const storedFile = (name: string, { locations }: Run) =>
  /^(images|files)\/[\da-f]+\.[a-z]+$/.test(name) && locations.map((folder) => path.join(folder, name)).find(isFile);

/** How much of the files that were sent last is kept ready to be sent again. */
const ENCODED_CHARACTERS = 64 * MB;

function encode(file: string): string {
  if (file.endsWith(".txt")) return readText(file);
  return file.endsWith(".pdf") ? `data:application/pdf;base64,${fs.readFileSync(file, "base64")}` : dataUrl(file);
}

/** Gives the function that puts a file's content where a message names it. `files` leads from that name to the file. */
export function inlining(files: Map<string, string>): (message: Message) => Message {
  const encoded = new LRUCache<string, string>({
    maxSize: ENCODED_CHARACTERS,
    sizeCalculation: (text) => text.length || 1,
    memoMethod: encode,
  });
  const inline = (part: ContentPart): ContentPart => {
    const file = part.type !== "text" && files.get(part.type === "file" ? part.file.file_data : part.image_url?.url);
    if (!file) return part;
    const content = encoded.memo(file);
    if (part.type !== "file") return { type: "image_url", image_url: { url: content } };
    const { filename } = part.file;
    if (file.endsWith(".pdf")) return { type: "file", file: { filename, file_data: content } };
    return { type: "text", text: `<file name=${JSON.stringify(filename)}>\n${content.trimEnd()}\n</file>` };
  };
  return (message) => (Array.isArray(message.content) ? { ...message, content: message.content.map(inline) } : message);
}

export const routerPluginsIn = ({ extra_body }: Params) => [extra_body?.plugins].flat().filter(isDict);

export const isParser = ({ id }: Dict) => id === "file-parser";
export const pdfEngineIn = (params: Params) =>
  (routerPluginsIn(params).find(isParser)?.pdf as Dict | undefined)?.engine;
