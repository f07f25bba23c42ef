/** What the JSON checkers share: the verdict on invalid JSON, and the places of wrong fields. */

import { tryit } from "radashi";
import type { TextSpan, Verdict } from "../../../eval.ts";
import { findFences, findJsonTexts, parseJson, verdict } from "../../../eval.ts";
import { lazyPackage } from "../packages.ts";
import { type FoundJson, findJson, type JsonKind, kindOf } from "./marks.ts";

const jsonc = lazyPackage<typeof import("jsonc-parser")>("jsonc-parser");
const repairs = lazyPackage<typeof import("jsonrepair")>("jsonrepair");

/** Longer JSON is checked all the same, but is not repaired or searched for places. */
export const LONGEST_EXPLAINED = 100_000;

/** The JSON that a reply tried to give. */
function repairJson(reply: string, kind?: JsonKind): FoundJson | undefined {
  const text = findFences(reply).findLast(({ code }) => /^\s*[{[]/.test(code))?.code ?? reply;
  const start = text.search(kind === "array" ? /\[/ : kind === "object" ? /\{/ : /[{[]/);
  if (start < 0 || text.length > LONGEST_EXPLAINED) return undefined;
  const end = text.lastIndexOf(text[start] === "{" ? "}" : "]") + 1;
  const [, json] = tryit(repairs().jsonrepair)(text.slice(start, end > start ? end : undefined));
  return json ? { json, value: parseJson(json), source: "the answer" } : undefined;
}

/** The verdict on a reply's JSON. Invalid JSON fails, and the verdict says whether a repair would have passed. */
export function checkJson(reply: string, kind: JsonKind | undefined, check: (found?: FoundJson) => Verdict): Verdict {
  const found = findJson(reply, kind);
  const result = check(found);
  // A list in the prose is no answer where an object was asked for.
  const isGiven = found && (found.source !== "the prose" || !kind || kindOf(found.value) === kind);
  if (result.passed || isGiven) return result;
  const repaired = repairJson(reply, kind);
  const repairable = (repaired && check(repaired).passed) || undefined;
  const detail = `found no valid JSON${repairable ? "; it would pass once repaired" : ""}`;
  return { ...verdict(false, detail), facts: result.facts, unreadable: true, repairable };
}

/** A wrong field. `path` leads to it in the answer's JSON. */
export interface Fault {
  detail: string;
  path: (string | number)[];
}

/** A failed verdict's parts and marks: one for each fault. */
export function showFaults(reply: string, { json }: FoundJson, faults: Fault[]): Pick<Verdict, "parts" | "marks"> {
  const shown = faults.slice(0, 50);
  const parts = shown.map(({ detail }) => verdict(false, detail));
  if (json.length > LONGEST_EXPLAINED) return { parts };
  // A fence's indent and line ends are not in its JSON.
  const isSame = (text: string) => text.replace(/\s/g, "") === json.replace(/\s/g, "");
  const written = reply.includes(json) ? json : (findJsonTexts(reply).findLast(isSame) ?? "");
  const [[, tree], offset] = [tryit(jsonc().parseTree)(written), reply.lastIndexOf(written)];
  const marks = shown.flatMap(({ path }): TextSpan[] => {
    const node = tree && path.length > 0 && jsonc().findNodeAtLocation(tree, path);
    return node ? [[offset + node.offset, offset + node.offset + node.length]] : [];
  });
  return { parts, marks };
}
