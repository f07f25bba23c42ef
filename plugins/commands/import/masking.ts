/** Hides the keys that users paste into chats, and that loggers copy from requests. */

import { HIDDEN } from "../../lib/secrets.ts";

/** By the form that their issuer gives them. An id such as call_8fK2 looks as random, and is no key. */
const KEY_FORMS = [
  String.raw`(?:[sr]k|gsk|xai|pplx|hf|r8|gh[opsur]|github_pat|glpat|xox[a-z]|whsec|npm)[-_](?=[\w-]*\d|[\w-]*[A-Z])[\w-]{16,}`,
  String.raw`AIza[\w-]{35}|A[KS]IA[A-Z\d]{16}\b`,
  String.raw`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}`,
  String.raw`-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w+/= ]|\\+[nr/])*(?:-----END [A-Z ]*PRIVATE KEY-----)?`,
];
const NAME = String.raw`(?:(?:api|access|secret|auth|private)[-_ ]?(?:key|token)|secret|password|\btoken)`;
/** A secret may hold any sign, but for those that end a value in JSON. A call such as sha256(text) is code. */
const SIGN = String.raw`[^\s"'\x60\\,{}[\]<>]`;
const VALUE = String.raw`(?![\w.]+\()(?=${SIGN}{0,200}\d)[a-z\d]${SIGN}{9,}(?<![.;:)])`;
const KEYS = [
  new RegExp(String.raw`(?:(?<![\w-])|(?<=\\[nrt]))(${KEY_FORMS.join("|")})`, "g"),
  // By what stands before them.
  new RegExp(String.raw`(?:\bBearer |${NAME}(?:[\\"']* ?[:=]| is:?) ?[\\"']*)(${VALUE})`, "gi"),
  /authorization[\\"']* ?[:=] ?[\\"']*Basic ([\w+/]{8,}=*)/gi,
  /:\/\/[\w.%-]*:([^\s/"\\@]{6,})@/g,
];

/** JSON text with no key in it, and their number. A key that is found once is hidden wherever it stands. */
export function maskKeys(json: string, known: string[]): [masked: string, keys: number] {
  const found = KEYS.flatMap((pattern) => Array.from(json.matchAll(pattern), ([, key]) => key));
  // A number may stand outside a text, where a word would spoil the JSON.
  const keys = [...new Set([...found, ...known])].filter((key) => Number.isNaN(Number(key)) && json.includes(key));
  keys.sort((a, b) => b.length - a.length);
  return [keys.reduce((text, key) => text.replaceAll(key, HIDDEN), json), keys.length];
}
