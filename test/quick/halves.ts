/** `npm test` runs the quick test files in two processes. One for each file would spend half its time on starting. */
import fs from "node:fs";
import path from "node:path";
import { before } from "node:test";
import { pathToFileURL } from "node:url";

const TESTS = path.join(import.meta.dirname, "..");

export async function runHalf(half) {
  const names = fs.readdirSync(TESTS, { recursive: true }).sort();
  const quick = names.filter((name) => name.endsWith(".test.ts") && !/\.slow\.|^(outside|install)/.test(name));
  const load = async () => {
    for (const name of quick.filter((_, index) => index % 2 === half)) {
      await import(pathToFileURL(path.join(TESTS, name)).href);
    }
  };
  const loading = load();
  before(() => loading); // A running test changes the folder and the environment.
  await loading;
}
