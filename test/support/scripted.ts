/** The way to script a run: a workspace beside a stand-in, where each command comes back with the calls it made. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { standIn } from "./stand-in.ts";
import { catalog, workspace } from "./workspace.ts";

export const RUBRIC = { rubric: { criteria: ["Is polite"] } };

/** Catalog entries that are no contestants. Their handles start with "judge". */
export const judges = (...handles) =>
  Object.fromEntries(
    Object.entries(catalog(...handles)).map(([handle, entry]) => [handle, { ...entry, enabled: false }]),
  );

export const isJudge = (call) => call.model.startsWith("acme/judge");
export const judgement = (...scores) => JSON.stringify({ scores, rationale: "It will do." });

/** Each answer differs, so a test can tell a kept one from a new one. It costs $0.001, and a judgement $0.002. */
export const numbered = (call) => (isJudge(call) ? { text: judgement(8), cost: 0.002 } : `pong ${call.number}`);

export const promptsOf = (calls) => calls.map(({ prompt }) => prompt).sort();
export const trialOf = ({ model, task, trial }) => `${model} ${task} ${trial}`;
export const byTrial = (records, view) => Object.fromEntries(records.map((record) => [trialOf(record), view(record)]));

/** The contestant is alpha, unless `files` has a catalog of its own. `standIn` tells what the rest are. */
export async function scripted(t, files, answer = numbered, listings = {}) {
  const server = await standIn(t, answer, listings);
  const space = workspace({ "models.json": { ...catalog("alpha"), ...judges("judge") }, ...files }, server);

  /** Runs a command, which must end with `code`. */
  const exits = async (code, args = [], options = {}) => {
    const before = server.calls.length;
    const result = await space.cli(...args, options);
    assert.equal(result.code, code, `${args.join(" ")} ended with ${result.code}\n${result.stdout}${result.stderr}`);
    return { ...result, calls: server.calls.slice(before) };
  };
  const deleteCache = () => fs.rmSync(space.at("runs/.cache"), { recursive: true });
  return { ...space, server, exits, deleteCache, run: (...args) => exits(0, args) };
}
