/** Marks stretches of a text: what failed a check, and what a search found. */
import { html } from "./dom.js";

/** @typedef {{ start: number, end: number, kind: "failed" | "hit" }} Mark */

const MOST_HITS = 500;

/** @param {string} character */
function patternFor(character) {
  if (/['‘’]/.test(character)) return "['‘’]";
  if (character === " ") return "[\\s*_`]+";
  const literal = character.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&");
  // Markdown's emphasis may end inside a word or a phrase.
  return /[\p{L}\p{N}]/u.test(character) ? `${literal}(?:[*\`]{1,3}(?=\\S))?` : literal;
}

/**
 * One for each word of a search, and for each phrase in quotation marks. Case does not matter.
 * @param {string} query
 */
export const searchPatterns = (query = "") =>
  Array.from(query.matchAll(/["“]([^"”]+)["”]?|\S+/g), ([word, phrase = word]) => {
    const characters = [...phrase.replace(/\s+/g, " ")];
    return new RegExp(characters.map(patternFor).join(""), "giu");
  });

/**
 * @param {string} text
 * @param {string | undefined} query
 */
export function findHits(text, query) {
  /** @type {Mark[]} */
  const hits = [];
  for (const pattern of searchPatterns(query)) {
    for (const { index, 0: found } of text.matchAll(pattern)) {
      if (hits.push({ start: index, end: index + found.length, kind: "hit" }) >= MOST_HITS) break;
    }
  }
  return hits;
}

/**
 * @param {Mark[]} marks
 * @param {number} from
 * @param {number} to
 */
export const marksBetween = (marks, from, to) => marks.filter(({ start, end }) => start < to && end > from);

/**
 * A text in pieces, with the marked ones wrapped. Marks may overlap.
 * @param {string} text
 * @param {Mark[]} marks
 * @param {number} offset Where this text starts, in the one that the marks refer to.
 */
export function withMarks(text, marks, offset = 0) {
  const end = offset + text.length;
  const own = marksBetween(marks, offset, end);
  const edges = own.flatMap((mark) => [Math.max(mark.start, offset), Math.min(mark.end, end)]);
  const cuts = [...new Set([offset, ...edges, end])].sort((a, b) => a - b);
  return cuts.slice(1).map((to, index) => {
    const piece = text.slice(cuts[index] - offset, to - offset);
    const kinds = new Set(marksBetween(own, cuts[index], to).map(({ kind }) => kind));
    return kinds.size > 0 ? html("mark", { class: [...kinds].join(" ") }, piece) : piece;
  });
}

/**
 * A text exactly as it was written.
 * @param {string} text
 * @param {Mark[]} marks
 */
export const renderRaw = (text, marks = []) => html("pre", { class: "raw" }, withMarks(text, marks));
