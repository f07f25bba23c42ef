/** The harness's `contains` and `not_contains`, with negation, sections, and the place of what they find. */

import { sum } from "d3-array";
import { z } from "zod";
import type { Answer, Plugins, TextSpan, Verdict } from "../../eval.ts";
import { defineChecker, findTerm, foldText, HARNESS, quote, Text, verdict, verdictOnAbsence } from "../../eval.ts";
import { denialAt } from "../lib/reading/denial.ts";
import { unfoldSpan } from "../lib/verdicts.ts";

/** A line as a heading: its style, its words, and any text that follows on the same line. */
function readHeading(line: string): { style: string; title: string; rest: string } | undefined {
  const [, style, title, rest = ""] =
    /^ {0,3}(#{1,6})\s+(.*)$/s.exec(line) ??
    /^ {0,3}(\*\*|__)([^*_]+)\1:?\s*(?:\(.*\):?)?$/.exec(line) ??
    /^ {0,3}()(?![-*•+]\s)([^:]{1,60}):(?:\*\*|__)?(.*)$/.exec(line) ??
    [];
  if (title === undefined) return undefined;
  return { style, title: foldText(title).replace(/^\P{L}+/u, ""), rest: rest.trim() };
}

const NEVER_A_PART = /^(method|instruction|direction|step|preparation|note|tip|substitut|variation)/;

/** From the heading of that name to the next heading that is not one of its own parts. */
function findSection(text: string, name: string): TextSpan | undefined {
  const lines = text.split("\n");
  const headings = lines.map((line) => readHeading(line.trimEnd()));
  const wanted = foldText(name);
  const start = [
    headings.findIndex((each) => each?.title.startsWith(wanted) && !each.rest),
    headings.findIndex((each) => each?.title.startsWith(wanted)),
    headings.findIndex((each) => each?.title.includes(wanted) && !each.rest),
  ].find((index) => index >= 0);
  if (start === undefined) return undefined;
  const own = headings[start];
  const opensWith = headings[lines.findIndex((line, index) => index > start && line.trim() !== "")]?.style;
  const hasLaterPeer = headings.some((each, index) => index > start && each?.style === own?.style && !each?.rest);
  // Markdown's six levels, then bold lines, then plain labels.
  const rank = (style = "") => (style.startsWith("#") ? style.length : style ? 7 : 8);
  const end = headings.findIndex((each, index) => {
    // "Oil: 2 tbsp" is an item, unless the section itself is written so.
    if (!each || index <= start || (each.rest && !own?.rest)) return false;
    const isLesser = rank(each.style) > rank(own?.style) && (hasLaterPeer || each.style === opensWith);
    return NEVER_A_PART.test(each.title) || !(isLesser || each.title.startsWith("for the"));
  });
  const offsetOf = (line: number) => sum(lines.slice(0, line).map(({ length }) => length + 1));
  const afterTitle = offsetOf(start) + lines[start].trimEnd().length - (own?.rest.length ?? 0);
  return [afterTitle, end < 0 ? text.length : offsetOf(end)];
}

const KEYS = { ...HARNESS.checkers.contains.schema.shape, negation_aware: z.boolean().optional() };

type Settings = z.infer<z.ZodObject<typeof KEYS>>;

type Occurrence = { span: TextSpan; fold(text: string): string; excuse?: string };

/** The first occurrence that counts, else the first that does not, with the reason. */
function firstOccurrence(term: string, text: string, check: Settings): Occurrence | undefined {
  const folded = check.negation_aware && foldText(text, /[—–]/); // A long dash ends a clause.
  let excused: Occurrence | undefined;
  for (const { span, fold, isJoined } of findTerm(term, text, check)) {
    const excuse = isJoined
      ? "part of a longer word or number"
      : folded && denialAt(folded, span)
        ? "negated"
        : undefined;
    if (!excuse) return { span, fold };
    excused ??= { span, fold, excuse };
  }
  return excused;
}

function checkPart(check: Settings, answer: Answer, wanted: boolean, section?: string): Verdict {
  const bounds = section === undefined ? undefined : findSection(answer.text, section);
  const text = bounds ? answer.text.slice(...bounds) : answer.text;
  const where =
    section && (bounds ? ` under ${quote(section)}` : ` in the whole answer, which has no ${quote(section)}`);
  const terms = [...(check.value ?? []), ...(check.values ?? [])].map((term) => {
    const found = firstOccurrence(term, text, check);
    if (!found || (wanted && !found.excuse)) return { counts: found !== undefined, told: quote(term) };
    const [start, end] = unfoldSpan(text, found.fold, found.span);
    const context = quote(text.slice(Math.max(0, start - 25), end + 25).trim());
    const told = found.excuse ? `(discounted in ${context}: ${found.excuse})` : `in ${context}`;
    const mark = [start, end].map((at) => at + (bounds?.[0] ?? 0)) as TextSpan;
    return { counts: !found.excuse, told: `${quote(term)} ${told}`, mark };
  });
  const wrong = terms.filter(({ counts }) => counts !== wanted);
  const shown = wrong.length > 0 ? wrong : terms;
  const named = shown.map(({ told }) => told).join(", ");
  const detail = `${shown[0].counts ? "found" : "did not find"} ${named}${where ?? ""}`;
  if (wrong.length === 0) return wanted ? verdict(true, detail) : verdictOnAbsence(answer, detail);
  return { ...verdict(false, detail), marks: wrong.flatMap(({ mark }) => (mark ? [mark] : [])).slice(0, 5) };
}

export const TERM_CHECKERS: Plugins["checkers"] = {
  contains: defineChecker(KEYS, (check, answer) => checkPart(check, answer, true)),
  not_contains: defineChecker(KEYS, (check, answer) => checkPart(check, answer, false)),
  not_contains_in_section: defineChecker({ ...KEYS, section: Text.default("ingredients") }, (check, answer) =>
    checkPart(check, answer, false, check.section),
  ),
};
