/** Keeps private files out of git. */

import fs from "node:fs";
import path from "node:path";
import { isFile } from "../../eval.ts";

/**
 * Lists a file in the .gitignore of its own folder, which must exist. That holds even if the repository is made later.
 * Returns that .gitignore, unless it had the line already.
 */
export function keepOutOfGit(file: string): string | undefined {
  const list = path.join(path.dirname(file), ".gitignore");
  const pattern = path.basename(file).replace(/[\\*?[\] #!]/g, "\\$&");
  const text = isFile(list) ? fs.readFileSync(list, "utf8") : "";
  const lines = text.split(/\r?\n/);
  if (lines.includes(pattern) || lines.includes(`/${pattern}`)) return undefined;
  fs.appendFileSync(list, `${lines.at(-1) ? "\n" : ""}/${pattern}\n`);
  return list;
}
