/** A log's records as text. A log of lines is never held whole, since most of it is its logger's own notes. */

import { isUtf8 } from "node:buffer";
import fs from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { noop } from "radashi";
import { decodeText, describe, displayPath, InputError, isFile, MB, readSpan } from "../../../eval.ts";
import { DATASET_BYTES } from "../../lib/tables/dataset.ts";
import { readUnpacked } from "../../lib/tables/rows.ts";

/** `line` is where it starts. `text` is missing if it is not UTF-8. */
export type LogRecord = { text?: string; number: number; line: number; place: string };

/** Blank, UTF-16, a list, or objects that are spread over lines. */
const NOT_LINES = /^\s*$|\0|^(\xef\xbb\xbf)?\s*(\[\s*\{|\{\s*\n)/;

/** One character a byte, so that a line which was torn inside a character spoils no other. */
async function* chunksOf(location: string): AsyncGenerator<string> {
  try {
    const isPacked = readSpan({ file: location, offset: 0, length: 1 }) === "\x1f";
    const bytes = fs.createReadStream(location);
    yield* (isPacked ? pipeline(bytes, createGunzip(), noop) : bytes).setEncoding("latin1");
  } catch (error) {
    throw new InputError(`${displayPath(location)}: cannot be read (${describe(error)}). Get the file again.`);
  }
  yield "\n";
}

/** The outermost objects, whether they stand in a list or one after another. */
function* objectsIn(text: string, file: string): Generator<LogRecord> {
  let [depth, start, number, line, startLine] = [0, 0, 0, 1, 1];
  const record = (end?: number) => {
    return { text: text.slice(start, end), number, line: startLine, place: `${file}:${startLine}, item ${number}` };
  };
  for (const { 0: token, index } of text.matchAll(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"|[{}\n]/g)) {
    if (token === "\n") line++;
    if (token === "{" && depth++ === 0) [start, startLine, number] = [index, line, number + 1];
    if (token === "}" && depth > 0 && --depth === 0) yield record(index + 1);
  }
  if (depth > 0) yield record();
}

export async function* recordsIn(location: string): AsyncGenerator<LogRecord> {
  const file = displayPath(location);
  if (!isFile(location))
    throw new InputError(`${file}: ${fs.existsSync(location) ? "is not a file" : "does not exist"}`);
  let [rest, line] = ["", 0];
  for await (const chunk of chunksOf(location)) {
    if (line === 0 && rest === "" && NOT_LINES.test(chunk)) {
      return yield* objectsIn(decodeText(readUnpacked(location), location), file);
    }
    const lines = chunk.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    if (rest.length > DATASET_BYTES) throw new InputError(`${file}: has a line of over ${DATASET_BYTES / MB} MB`);
    for (const bytes of lines.map((each) => Buffer.from(each, "latin1"))) {
      const text = isUtf8(bytes) ? bytes.toString().trim() : undefined;
      line++;
      if (text !== "" && !text?.startsWith("//")) yield { text, number: line, line, place: `${file}:${line}` };
    }
  }
}
