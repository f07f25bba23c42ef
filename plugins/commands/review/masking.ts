/** Hides a model's name as people write it. What judges are sent is masked by the harness alone, as it is paid for. */

import escapeRegExp from "escape-string-regexp";
import { maskNames, type Profile } from "../../../eval.ts";

const INTRODUCTION = String.raw`\b(?:I am|I['’]m|my name is|as an AI called) `;
const MADE_BY = String.raw`\b(?:made|trained|created|developed|built) by `;

/** "Claude Haiku 4.5" for anthropic/claude-haiku-4.5. A name that the task itself uses tells nothing, and stays. */
export function maskForReviewer(text: string, author: Profile, taskText: string): string {
  const path = author.model.split("/");
  const [family, ...others] = (path.at(-1)?.match(/\p{L}+|\d+(?:\.\d+)?/gu) ?? []).map(escapeRegExp);
  if (!family) return maskNames(text, author, taskText);
  const word = `(?:${[family, ...others].join("|")})`;
  const next = `(?:[ ._-]?${word})`;
  const maker = /^\p{L}+?(?=ai$|\W|$)/u.exec(path[0])?.[0] ?? family;
  const names = [
    String.raw`\b${family}${next}{1,8}`,
    String.raw`(?<=${INTRODUCTION})(?=\p{L})${word}${next}{0,8}`,
    `(?<=${MADE_BY})${maker}(?: ?AI)?`,
  ];
  const hide = (name: string) => (taskText.toLowerCase().includes(name.toLowerCase()) ? name : "[model]");
  return maskNames(text, author, taskText).replace(new RegExp(String.raw`(?:${names.join("|")})\b`, "giu"), hide);
}
