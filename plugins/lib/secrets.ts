/** Finds the secrets that the user's own programs hold, and hides them in errors. */

import { unescape as unescapeUrl } from "node:querystring";
import escapeRegExp from "escape-string-regexp";
import { unique } from "radashi";
import { readDotEnv } from "../../eval.ts";

export type Secrets = Record<"inErrors" | "inAnswers", string[]>;

export const HIDDEN = "[hidden]";

/** Whatever a variable of such a name holds is no plain word. */
const PASSWORD_NAME = /secret|passw|_(?:pass|pwd)$/i;
/** Letters and digits in a run that no word, date or model's name has, as in a webhook's address. */
const TOKEN = /(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20,}/gi;

/** The name of a variable or a header that holds a secret. */
export const SECRET_NAME = /auth(?!or\b|or_)|key|token|secret|passw|cookie|session|credential|signature/i;

/** The password in an address or a connection string. */
const PASSWORD = /(?<=:\/\/[^\s:/@]{0,99}:)[^\s/]{1,200}(?=@)|(?<=[;?& ](?:password|pwd)=)[^\s;&]+/gi;

/** Writers of JSON differ: PHP escapes a slash, and .NET and Go the signs that mean something in HTML. */
function inJson(secret: string): string[] {
  const plain = JSON.stringify(secret).slice(1, -1);
  const hexOf = (sign: string) => sign.charCodeAt(0).toString(16);
  return [
    plain,
    plain.replace(/[&'+<>]/g, (sign) => `\\u00${hexOf(sign).toUpperCase()}`),
    plain.replace(/[&<>]/g, (sign) => `\\u00${hexOf(sign)}`),
  ].flatMap((each) => [each, each.replaceAll("/", "\\/")]);
}

/** Also as JSON or an address would spell them. The longest come first, since one may hold another. */
export function spellingsOf(secrets: string[]): string[] {
  const spellings = secrets.flatMap((each) => [each, ...inJson(each), encodeURIComponent(each)]);
  return unique(spellings.filter(Boolean)).sort((a, b) => b.length - a.length);
}

/** A short one counts only as a whole word. */
export const patternOf = (secret: string) =>
  secret.length < 6 ? `(?<!\\w)${escapeRegExp(secret)}(?!\\w)` : escapeRegExp(secret);

/** For errors, which are not graded: hides these secrets for good, and the password of any address. */
export function hiding(secrets: string[]): (text: string) => string {
  const pattern = new RegExp([...spellingsOf(secrets).map(patternOf), PASSWORD.source].join("|"), "gi");
  return (text) => text.replace(pattern, HIDDEN);
}

/** What to hide of a program's environment, and of .env, which it may read by itself. */
export function secretsIn(env: NodeJS.ProcessEnv, named: string[]): Secrets {
  const saved = readDotEnv();
  const secrets: Secrets = { inErrors: [], inAnswers: [] };
  // An answer keeps what may be a plain word, such as a desktop session's name.
  const looksRandom = (value: string) => /^(?=.*\d)[^\s/]\S{7,}$/.test(value);
  for (const [name, value = ""] of [...Object.entries(env), ...Object.entries(saved)]) {
    const passwords = (value.match(PASSWORD) ?? []).flatMap((each) => [each, unescapeUrl(each)]);
    const tokens = name in saved ? (value.match(TOKEN) ?? []) : [];
    const isSure = named.includes(name) || PASSWORD_NAME.test(name) || tokens.length > 0;
    const whole = value.length >= 8 && (isSure || SECRET_NAME.test(name)) ? [value, ...tokens] : [];
    secrets.inErrors.push(...whole, ...passwords);
    secrets.inAnswers.push(...[...whole, ...passwords].filter(looksRandom));
    if (passwords.length > 0 || (whole.length > 0 && isSure)) secrets.inAnswers.push(value);
  }
  return secrets;
}
