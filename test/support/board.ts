/** A scripted workspace that can publish its leaderboard, and be cloned as a teammate would clone it. */
import fs from "node:fs";
import path from "node:path";
import { byName } from "./results.ts";
import { scripted } from "./scripted.ts";
import { catalog, pingTasks } from "./workspace.ts";

export const counts = ({ passed, trials }) => `${passed}/${trials}`;
export const wanting = (value, prompt) => ({ prompt, checker: { type: "contains", value } });

export function filesIn(folder) {
  const names = fs.readdirSync(folder, { recursive: true }).filter((name) => path.extname(name));
  return Object.fromEntries(names.sort().map((name) => [name, fs.readFileSync(path.join(folder, name), "utf8")]));
}

/** By file, how many of its lines are new or gone. Files with none are left out. */
export function changedLines(before, after) {
  const lacking = (text = "", other = "") =>
    text.split("\n").filter((line) => !other.split("\n").includes(line)).length;
  const names = Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
  return Object.fromEntries(
    names.map((name) => [name, lacking(before[name], after[name]) + lacking(after[name], before[name])]),
  );
}

const failingThird = ({ prompt }) => (prompt === "question 3" ? "ping" : "pong");

/** alpha and beta pass two of three tasks, unless told otherwise. Each workspace has its own address for OpenRouter. */
export async function team(t, files = {}, answer = failingThird, listings = {}) {
  const all = Object.entries({ "models.json": catalog("alpha", "beta"), ...pingTasks(3), ...files });
  const space = await scripted(
    t,
    Object.fromEntries(all.filter(([, content]) => content !== undefined)),
    answer,
    listings,
  );
  return {
    ...space,
    async publish(...args) {
      const options = typeof args.at(-1) === "object" ? args.pop() : {};
      const output = await space.exits(0, ["leaderboard", ...args], options);
      const files = filesIn(space.at(args.includes("--out") ? args[args.indexOf("--out") + 1] : "leaderboard"));
      const summary = JSON.parse(files["summary.json"]);
      const scores = Object.fromEntries(summary.models.map((model) => [model.name, counts(model)]));
      return { ...output, files, summary, scores, models: byName(summary.models) };
    },
    delete: (name) => fs.rmSync(space.at(name), { recursive: true }),
    /** Everything but runs/. */
    async clone() {
      const copy = await team(t, NO_TASKS, answer, listings);
      fs.cpSync(space.folder, copy.folder, { recursive: true, filter: (file) => file !== space.at("runs") });
      return copy;
    },
  };
}

export const NO_TASKS = Object.fromEntries(Object.keys(pingTasks(3)).map((name) => [name, undefined]));
