/** The harness's `regex`, with a search that stays linear for the usual patterns, such as `(?=.*a)(?!.*b)`. */

import { sort } from "d3-array";
import memoize from "memoize";
import { unique } from "radashi";
import type { Checker, TextSpan } from "../../eval.ts";
import { foldTypography, HARNESS, Pattern } from "../../eval.ts";
import { unfoldSpan } from "../lib/verdicts.ts";

/** A translated pattern's alternatives, each as its outermost items. Literals are escapes, so a bracket is syntax. */
function splitPattern(source: string): string[][] {
  const branches: string[][] = [[]];
  let depth = 0;
  for (const [token] of source.matchAll(/\[[^\]]*\]|\\u\{\w+\}|\{[\d,]+\}|./g)) {
    const items = branches[branches.length - 1];
    if (depth > 0 || /^[*+?{]/.test(token)) items[items.length - 1] += token;
    else if (token === "|") branches.push([]);
    else items.push(token);
    depth += Number(token === "(") - Number(token === ")");
  }
  return branches;
}

/** If every alternative opens with `.*` or `.+`: the pattern with that run as short as it can be. */
function withoutLeadingRun(source: string): string | undefined {
  const branches = splitPattern(source).map(([first = "", ...rest]) => {
    const run = /^\.(?:\*|(\+)|\{(\d+),\})\??$/.exec(first);
    const group = /^\((?:\?:)?(?!\?)(.*)\)$/.exec(first);
    const opening = run ? `.{${run[2] ?? (run[1] ? 1 : 0)}}` : group && withoutLeadingRun(group[1]);
    return opening && `(?:${opening})${rest.join("")}`;
  });
  return branches.every(Boolean) ? branches.join("|") : undefined;
}

/**
 * Where an alternative's first match must start: at `seek`'s first match after all that `past` matches. `.*x` and
 * `(?=.*x)` that fail at one place fail at every later one, and `(?!.*x)` holds only after the last x, so trying each
 * place in turn would be quadratic for nothing.
 */
function planStart(items: string[], flags: string): { past: RegExp[]; seek: RegExp } {
  const past: RegExp[] = [];
  const consuming = items.findIndex((item) => !/^(?:\(\?[=!<]|[$^])/.test(item));
  const rest = consuming < 0 ? "" : items.slice(consuming).join("");
  const conditions = items.slice(0, consuming < 0 ? undefined : consuming).filter((item) => {
    const sought = /^\(\?[=!]/.test(item) && withoutLeadingRun(item.slice(3, -1));
    if (sought && item[2] === "!") past.push(new RegExp(`^.*(?=${sought}).?`, flags));
    return !sought;
  });
  // The first match of a repeated set, as in `\w+x`, never starts inside a run of that set.
  const run = /^(\[[^\]]*\]|\(\?:\(\?[=!][^()]*\)\.\))[*+]/.exec(items[0] ?? "");
  const seek = (run ? `(?<!${run[1]})` : conditions.join("")) + (withoutLeadingRun(rest) ? "" : rest);
  return { past, seek: new RegExp(seek, `g${flags}`) };
}

function planSearch({ source, flags }: RegExp) {
  const canSplit = /[*+]|,\}/.test(source) && !/\\\d/.test(source); // A reference needs its group.
  if (!canSplit) return undefined;
  const own = flags.replace("g", "");
  return { sticky: new RegExp(source, `${own}y`), starts: splitPattern(source).map((items) => planStart(items, own)) };
}
const planOf = memoize(planSearch, { cache: new WeakMap() });

export function findFromStarts(regex: RegExp, text: string): TextSpan | undefined {
  const plan = planOf(regex);
  if (!plan) return Pattern.findFrom(regex, text, 0);
  const places = plan.starts.flatMap(({ past, seek }) => {
    const from = Math.max(0, ...past.map((each) => each.exec(text)?.[0].length ?? 0));
    return Pattern.findFrom(seek, text, from)?.[0] ?? [];
  });
  for (const place of sort(unique(places))) {
    const found = Pattern.findFrom(plan.sticky, text, place);
    if (found) return found;
  }
}

export const regex: Checker = {
  ...HARNESS.checkers.regex,
  async run(check, answer, context) {
    let span: TextSpan | undefined;
    const find = (compiled: RegExp, text: string) => {
      span = findFromStarts(compiled, text);
      return span;
    };
    const found = await HARNESS.checkers.regex.run(check, answer, { find, ...context });
    const fold = (text: string) => foldTypography(text, Pattern.of(String(check.pattern)).kept);
    return span && check.negate ? { ...found, marks: [unfoldSpan(answer.text, fold, span)] } : found;
  },
};
