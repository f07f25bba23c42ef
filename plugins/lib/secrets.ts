/** Finds the secrets that the user's own programs hold, and hides them. */

import { unescape as unescapeUrl } from "node:querystring";
import escapeRegExp from "escape-string-regexp";
import { unique } from "radashi";

export type Secrets = Record<"inErrors" | "inAnswers", string[]>;

/** Hides each secret, also as JSON or an address would spell it. A short one is hidden only as a whole word. */
export function hiding(secrets: string[]): (text: string) => string {
  const spellings = secrets.flatMap((secret) => [
    secret,
    JSON.stringify(secret).slice(1, -1),
    encodeURIComponent(secret),
  ]);
  const patterns = unique(spellings.filter(Boolean))
    .sort((a, b) => b.length - a.length)
    .map((each) => (each.length < 6 ? `(?<!\\w)${escapeRegExp(each)}(?!\\w)` : escapeRegExp(each)));
  const pattern = new RegExp(patterns.join("|"), "g");
  return (text) => (patterns.length > 0 ? text.replace(pattern, "[hidden]") : text);
}

/** The name of a variable or a header that holds a secret. */
export const SECRET_NAME = /auth(?!or\b|or_)|key|token|secret|passw|cookie|session|credential|signature/i;

/** The password of an address, as written and as meant, or of a connection string. */
function passwordsIn(value: string): string[] {
  const found = value.matchAll(/:\/\/[^\s:/]*:([^\s/]+)@|\b(?:password|pwd)=([^\s;&]+)/gi);
  return [...found].map(([, inAddress, named]) => inAddress ?? named).flatMap((each) => [each, unescapeUrl(each)]);
}

/** What to hide of an environment. An answer keeps what may be a plain word, such as a desktop session's name. */
export function secretsIn(env: NodeJS.ProcessEnv, named: string[]): Secrets {
  const valuesOf = (isSecret: (value: string) => boolean) =>
    Object.entries(env).flatMap(([name, value = ""]) => {
      const isWhole = value.length >= 8 && (named.includes(name) || (SECRET_NAME.test(name) && isSecret(value)));
      return [
        ...(isWhole ? [value] : []),
        ...passwordsIn(value).filter((each) => named.includes(name) || isSecret(each)),
      ];
    });
  return { inErrors: valuesOf(() => true), inAnswers: valuesOf((value) => /^(?=.*\d)[^\s/]\S{7,}$/.test(value)) };
}
