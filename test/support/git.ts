/** Real git repositories, untouched by this machine's git settings. */
import { execFileSync } from "node:child_process";
import { NO_TASKS, team } from "./board.ts";
import { catalog } from "./workspace.ts";

const IDENTITY = { GIT_AUTHOR_NAME: "a", GIT_AUTHOR_EMAIL: "a@a", GIT_COMMITTER_NAME: "a", GIT_COMMITTER_EMAIL: "a@a" };
export const GIT_ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  ...IDENTITY,
};
export const git = (space, ...args) =>
  execFileSync("git", args, { cwd: space.folder, env: GIT_ENV, encoding: "utf8", stdio: "pipe" });

export function commit(space) {
  git(space, "add", ".");
  git(space, "commit", "-m", "Update");
}

/** Two fresh clones, and their origin. Its board, if it has one yet, has alpha at 2 of 3. */
export async function twoClones(t, { hasBoard = true } = {}) {
  const origin = await team(t, { "models.json": catalog("alpha", "beta", "gamma") });
  git(origin, "init", "--initial-branch", "main");
  await origin.run("--models", "alpha");
  if (hasBoard) await origin.publish();
  commit(origin);
  const clones = [await team(t, NO_TASKS), await team(t, NO_TASKS)];
  for (const clone of clones) {
    clone.delete("models.json");
    git(clone, "clone", origin.folder, ".");
  }
  return [...clones, origin];
}
