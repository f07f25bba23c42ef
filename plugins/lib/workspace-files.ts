/** Finds the files that tasks name, and keeps private ones from being sent. */

import fs from "node:fs";
import path from "node:path";
import { unique } from "radashi";
import { decodeText, displayPath, InputError, isFile, LIMITS, MB, quote, readBytes } from "../../eval.ts";

export const isFolder = (location: string) => fs.existsSync(location) && fs.statSync(location).isDirectory();

/** Where a name leads: from the file that names it, or else from the workspace or from the row's dataset. */
function locationsOf(name: string, namer: string, dataFolder = "."): string[] {
  const beside = path.resolve(path.dirname(namer), name);
  return isFile(beside) ? [beside] : unique([path.resolve(name), path.resolve(dataFolder, name)]).filter(isFile);
}

/** The file that a name stands for, which may not exist. */
export function findFile(name: string, namer: string, place: string, dataFolder?: string): string {
  const found = locationsOf(name, namer, dataFolder);
  if (found.length <= 1) return found[0] ?? path.resolve(path.dirname(namer), name);
  const both = found.map(displayPath).join(" or ");
  throw new InputError(`${place}: ${quote(name)} could be ${both}. Give its path from the folder of ${namer}.`);
}

/** Whether a text is nothing but the name of a file that exists. */
export const isFileName = (text: unknown, namer: string, dataFolder?: string) =>
  typeof text === "string" && /^.{1,1000}$/.test(text.trim()) && locationsOf(text.trim(), namer, dataFolder).length > 0;

export type Refuse = (cause: string) => InputError;

/** Reads a file that a model will get. Links are followed first, so that none leads to a private file. */
export function readToSend(file: string, limit: number, refuse: Refuse): Buffer {
  if (!isFile(file)) throw refuse(isFolder(file) ? "is not a file" : "does not exist");
  const real = fs.realpathSync(file);
  const inside = path.relative(fs.realpathSync("."), real);
  if (inside.split(path.sep)[0] === ".." || path.isAbsolute(inside)) throw refuse("is outside the workspace");
  const holdsKeys =
    [file, real].some((each) => /^\.env(\.|$)/i.test(path.basename(each))) ||
    (isFile(".env") && fs.realpathSync(".env") === real);
  if (holdsKeys) throw refuse("holds keys, and is never sent");
  if (fs.statSync(real).size > limit) throw refuse(`is larger than the limit of ${limit / MB} MB`);
  return readBytes(file, limit);
}

/** Of ZIP (as in .docx), PDF, RTF and the older Office files. */
const DOCUMENT_SIGNATURES = ["504b0304", "25504446", "7b5c7274", "d0cf11e0"];

/** Any bytes can be read in some encoding, so a file that is no text is known by its start or by a zero in it. */
export function toPlainText(bytes: Buffer, file: string, refuse: Refuse, otherwise: string): string {
  if (bytes.length > LIMITS.taskFileBytes) throw refuse(`is larger than the limit of ${LIMITS.taskFileBytes / MB} MB`);
  const isDocument = DOCUMENT_SIGNATURES.includes(bytes.toString("hex", 0, 4));
  const text = isDocument ? "" : decodeText(bytes, file);
  if (isDocument || text.includes("\0")) throw refuse(otherwise);
  if (text.trim() === "") throw refuse("is empty");
  return text;
}
