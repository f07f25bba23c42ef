/** What commands that write tables share. */

import fs from "node:fs";
import path from "node:path";
import type { Run } from "../../../eval.ts";
import { InputError } from "../../../eval.ts";
import { isRunFolder } from "../runs/folders.ts";
import { isFolder } from "../workspace-files.ts";
import { papaparse } from "./dataset.ts";

/** The library's own test for a formula misses cells of several lines and leading spaces. */
export const csvLine = (cells: unknown[]) =>
  `${papaparse().unparse([cells], { escapeFormulae: /^(\s*[=+\-@]|[\t\r])/ })}\r\n`;

/** Refuses an --out that would destroy a run. */
export function checkOutFile(out: string | undefined, runs: Run[]): void {
  const isSource = (file: string) => runs.some(({ locations }) => path.resolve(locations[0]) === path.resolve(file));
  if (out && fs.existsSync(out) && (isSource(out) || isRunFolder(path.dirname(out)))) {
    throw new InputError(`--out: ${out} belongs to a run, and would be overwritten`);
  }
  if (out && isFolder(out)) throw new InputError(`--out: ${out} is a folder. Name a file.`);
}
