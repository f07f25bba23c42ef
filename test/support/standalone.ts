import fs from "node:fs";
import path from "node:path";
import { ROOT } from "./workspace.ts";

/** Copies the project into a workspace, without plugins/. Returns the options that run it there. */
export function copyOfHarness(space) {
  for (const name of ["eval.ts", "report.html.njk", "resources", "package.json"]) {
    fs.cpSync(path.join(ROOT, name), space.at(name), { recursive: true });
  }
  fs.symlinkSync(path.join(ROOT, "node_modules"), space.at("node_modules"));
  return { command: [process.execPath, "--import", "tsx", "eval.ts"] };
}
