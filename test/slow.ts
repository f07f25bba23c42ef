/** Runs the slow test files. Node 20 expands no pattern, and nor does the shell of Windows. */
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

const names = fs.readdirSync(import.meta.dirname, { recursive: true }).sort();
const files = names
  .filter((name) => name.endsWith(".slow.test.ts"))
  .map((name) => path.join(import.meta.dirname, name));
const flags = ["--import", "tsx", "--test", "--test-concurrency=2", ...process.argv.slice(2)];
process.exitCode = spawnSync(process.execPath, [...flags, ...files], { stdio: "inherit" }).status ?? 1;
