/** Checks applications' catalog entries before anything is spent. */

import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { getOrInsertComputed } from "radashi";
import type { Contestant, Dict, ModelEntry, Plan, Profile } from "../../../eval.ts";
import { collect, count, hash, isFile, listSome, quote, requestOf, throwIfAny } from "../../../eval.ts";
import { attachmentsOf, isSystem } from "../../lib/messages.ts";
import { compileBody, headersOf, variablesFor } from "./http.ts";
import { KEYS_OF } from "./keys.ts";

function succeeds(attempt: () => void): boolean {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}

function checkKeys(entry: ModelEntry): string[] {
  const needed = ({ command: "command", http: "url" } as Dict)[entry.provider];
  const misplaced = Object.entries(KEYS_OF).flatMap(([provider, keys]) =>
    Object.keys(keys)
      .filter((key) => key in entry && provider !== entry.provider)
      .map((key) => `${entry.place([key])}: "${key}" is only for "provider": "${provider}"`),
  );
  return needed && !(String(needed) in entry) ? [`${entry.place()}: "${needed}" is missing`, ...misplaced] : misplaced;
}

function checkCommand({ command: [program, ...args] = [], place }: ModelEntry): string[] {
  const folders = /[\\/]/.test(program) ? ["."] : (process.env.PATH ?? "").split(path.delimiter);
  const endings = process.platform === "win32" ? ["", ".exe", ".com"] : [""];
  const found = folders
    .flatMap((folder) => endings.map((ending) => path.resolve(folder, program + ending)))
    .filter(isFile);
  const at = place(["command"]);
  if (found.length === 0) {
    const fix = isFile(program) ? `Write "./${program}".` : "Give each argument on its own: no shell splits them.";
    return [
      `${at}: the program ${quote(program)} was not found.${isFile(program) || /\s/.test(program) ? ` ${fix}` : ""}`,
    ];
  }
  if (!found.some((file) => succeeds(() => fs.accessSync(file, fs.constants.X_OK)))) {
    return [`${at}: ${quote(program)} may not be run. Make it executable, or put its interpreter first.`];
  }
  const [script = ""] = args;
  const isLost =
    /^(node|python[\d.]*|ruby|perl|php|(ba|z)?sh)$/.test(path.basename(program)) &&
    /^[^-].*\.\w+$/.test(script) &&
    !fs.existsSync(script);
  return isLost ? [`${at}: the script ${quote(script)} does not exist. Its path starts at the workspace.`] : [];
}

/** Node's own errors would show the value. */
function checkHeaders(contestant: Contestant): string[] {
  const isValid = (name: string, value: string) =>
    succeeds(() => {
      http.validateHeaderName(name);
      http.validateHeaderValue(name, value);
    });
  return Object.entries(headersOf(contestant.entry))
    .filter(([name, value]) => !isValid(name, value))
    .map(
      ([name]) =>
        `${contestant.entry.place(["headers"])}: ${quote(name.split(/[:\s]/)[0])} holds a character that no header can have`,
    );
}

/** Fills the body for every task, and tells of those that it cannot carry whole. Returns a hash of all that it sends. */
function checkBody(contestant: Contestant, plan: Plan): string {
  const { entry, profile } = contestant;
  const { fill, used } = compileBody(entry);
  let sent = "";
  const cut = plan.tasks.filter((task) => {
    const { request } = requestOf(plan, contestant, { task, profile, trial: 1 });
    const { messages, tools } = request;
    sent = hash([sent, fill(variablesFor(request))]);
    const carried =
      messages.filter((message) => isSystem(message) && used.has("system")).length + Number(used.has("prompt"));
    const isWhole =
      used.has("messages") || (carried === messages.length && !task.follow_ups && attachmentsOf(messages).length === 0);
    return !isWhole || (tools && !used.has("tools"));
  });
  if (cut.length === 0) return sent;
  const ids = listSome(cut.map(({ id }) => id));
  plan.notify(
    `The body of ${profile.handle} leaves out messages, attachments or tools of ${count(cut.length, "task")}: ${ids}.`,
  );
  return sent;
}

export function checkEntries(contestants: Contestant[], plan: Plan): void {
  const faults: string[] = [];
  const senders = new Map<string, Profile>();
  for (const contestant of contestants) {
    const { entry, profile } = contestant;
    const wrongKeys = checkKeys(entry);
    if (wrongKeys.length > 0) faults.push(...wrongKeys);
    else faults.push(...(entry.command ? checkCommand(entry) : checkHeaders(contestant)));
    const sent = entry.body && collect(faults, () => checkBody(contestant, plan));
    if (!sent || !profile.variant) continue;
    const first = getOrInsertComputed(senders, `${profile.handle} ${sent}`, () => profile);
    if (first === profile) continue;
    const fix = "Use the variable in which they differ, such as {{ system }} or {{ params }}.";
    faults.push(
      `${entry.place(["body"])}: the variants ${first.variant} and ${profile.variant} send the same body. ${fix}`,
    );
  }
  throwIfAny(faults);
}
