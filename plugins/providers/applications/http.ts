/** The provider `http`: an endpoint that takes a request as JSON and replies with its answer. */

import memoize from "memoize";
import { mapValues } from "radashi";
import type { Answer, Dict, ModelEntry, ModelRequest, Provider } from "../../../eval.ts";
import {
  asText,
  clip,
  isDict,
  isPresent,
  LIMITS,
  MB,
  networkCause,
  nodeFetch,
  parseJson,
  quote,
  readKey,
  textOf,
} from "../../../eval.ts";
import { untype } from "../../lib/expected.ts";
import { isSystem } from "../../lib/messages.ts";
import { VARIABLE } from "../../lib/programs.ts";
import type { Secrets } from "../../lib/secrets.ts";
import { hiding, SECRET_NAME } from "../../lib/secrets.ts";
import { hasTemplate, isLone } from "../../lib/templates/syntax.ts";
import { compileTemplate, isMarkedText, printJson } from "../../lib/templates/templates.ts";
import { cookieHeader, keepCookies } from "./cookies.ts";
import { variablesOf } from "./keys.ts";
import { askApplication, inputOf, PassingFault, parseAsTyped, readOutput, throwIfReportsError } from "./replies.ts";

/** A gateway's word that the application is busy or away. A 500 is the application's own failure. */
const PASSING_STATUSES = [429, 502, 503, 504];
const SHOWN_CHARACTERS = 700;

export function variablesFor(request: ModelRequest): Dict {
  const { messages } = request;
  const prompt = messages
    .filter(({ role }) => role === "user")
    .slice(-1)
    .map(textOf)
    .join();
  return { ...inputOf(request), prompt, system: messages.filter(isSystem).map(textOf).join("\n\n") };
}

/** Each text is filled on its own, and the whole is then written as JSON, so no task's text can break it. */
export const compileBody = memoize(({ body, place }: ModelEntry) => {
  const used = new Set<string>();
  const compile = (part: unknown, keys: PropertyKey[]): ((variables: Dict) => unknown) => {
    if (!hasTemplate(asText(part))) return () => part;
    if (typeof part === "string") {
      const template = compileTemplate(part, place(keys), used);
      return (variables) => {
        const { text, value } = template(variables);
        return isLone(part) && !isMarkedText(value) ? value : text;
      };
    }
    const fills = mapValues(part as Dict, (inner, key) => compile(inner, [...keys, isDict(part) ? key : Number(key)]));
    return (variables) => {
      const filled = mapValues(fills, (fill) => fill(variables));
      return isDict(part) ? filled : Object.values(filled);
    };
  };
  return { fill: compile(body, ["body"]), used };
});

export function headersOf({ api_key_env, headers = {} }: ModelEntry): Record<string, string> {
  const key = readKey(api_key_env);
  const filled = Object.entries(headers).map(([name, value]) => [
    name.toLowerCase(),
    value.replace(VARIABLE, (_, variable) => readKey(variable) ?? ""),
  ]);
  return { ...(key && { authorization: `Bearer ${key}` }), ...Object.fromEntries(filled) };
}

/** An error shows no header's value. A stored answer keeps those that are no secret, such as a language. */
export function secretsOfEndpoint(entry: ModelEntry): Secrets {
  const { password, searchParams } = new URL(String(entry.url));
  const named = [...Object.entries(headersOf(entry)), ...searchParams, ["password", password]];
  const mayBeSecret = ([name, value]: string[]) =>
    SECRET_NAME.test(name) || (/^\S{12,}$/.test(value) && !/^(accept|content-)/.test(name));
  const variables = variablesOf(entry).map((name) => readKey(name) ?? "");
  // Servers also repeat a part of one, such as the token after "Bearer".
  const valuesOf = (pairs: string[][]) =>
    pairs.flatMap(([, value]) => [value, ...value.split(/[\s;,=]+/).filter(({ length }) => length >= 8)]);
  return {
    inErrors: [...variables, ...valuesOf(named)],
    inAnswers: [...variables, ...valuesOf(named.filter(mayBeSecret))].filter(({ length }) => length >= 6),
  };
}

/** Express and Flask call any text HTML, so the content type alone does not make a page. */
const isPage = (body: string, type: string) =>
  /\bx?html\b/i.test(type) && /^\s*<(!doctype|!--|\?xml|(html|head|body|title|meta|script|form|h1)\b)/i.test(body);

function readBody(body: string, type: string, path?: string): Partial<Answer> {
  if (body.length > LIMITS.eventBytes) throw new Error(`the reply passed the limit of ${LIMITS.eventBytes / MB} MB`);
  if (type.includes("event-stream")) throw new Error("the reply is a stream. Have the endpoint reply in one piece");
  const json = (path ? parseAsTyped : parseJson)(body.replace(/^\ufeff/, ""));
  if (json === undefined && (path || /\bjson\b/.test(type))) throw new Error("the reply is not JSON");
  if (isPage(body, type)) throw new Error("the reply is a web page");
  if (!path) return typeof json === "string" && /\bjson\b/.test(type) ? { text: json } : readOutput(body);
  throwIfReportsError(json);
  const step = (holder: unknown, key: string) =>
    holder && Object.hasOwn(holder, key) ? (holder as Dict)[key] : undefined;
  const found = path
    .replace(/^\$/, "")
    .split(/[.[\]]/)
    .filter(Boolean)
    .reduce(step, json);
  if (!isPresent(found)) throw new Error(`the reply has nothing at ${quote(path)}`);
  const [state, cost] = ["state", "cost_usd"].map((key) => untype(step(json, key), "number"));
  const cost_usd = typeof cost === "number" && cost >= 0 ? cost : null;
  return { state, cost_usd, ...readOutput(printJson(typeof found === "string" ? { text: found } : found)) };
}

async function post(entry: ModelEntry, request: ModelRequest, signal: AbortSignal) {
  const body = JSON.stringify(entry.body ? compileBody(entry).fill(variablesFor(request)) : inputOf(request));
  const headers = new Headers({ "content-type": "application/json", ...headersOf(entry) });
  if (request.cookies?.size) headers.set("cookie", cookieHeader(request.cookies, headers.get("cookie") ?? ""));
  try {
    const response = await nodeFetch(String(entry.url), { method: "POST", headers, body, signal });
    return { response, text: await response.text() };
  } catch (error) {
    const cause = networkCause(error);
    // Once a request has arrived, a broken connection may be the application's crash.
    if (/^(ECONNREFUSED|EAI_AGAIN|ETIMEDOUT)$/.test(cause))
      throw new PassingFault(`no connection: ${cause}`, { retry: true });
    throw new Error(`the connection failed: ${cause}`);
  }
}

export const askEndpoint: Provider["ask"] = async ({ entry }, request, signal) => {
  let [said, cookies] = ["", [] as string[]];
  const work = async () => {
    const { response, text } = await post(entry, request, signal);
    const { status, ok, incoming } = response;
    [said, cookies] = [text, incoming.headers["set-cookie"] ?? []];
    if (request.cookies) keepCookies(request.cookies, cookies);
    if (PASSING_STATUSES.includes(status)) {
      const waitS = Math.min(LIMITS.retryAfterS, Number(incoming.headers["retry-after"]) || 0);
      throw new PassingFault(`HTTP ${status}`, { retry: true, waitS });
    }
    if (!ok) throw new Error(`HTTP ${status}`);
    return readBody(text, incoming.headers["content-type"] ?? "", entry.text_path);
  };
  const ownWords = () => {
    const hide = hiding([...secretsOfEndpoint(entry).inErrors, ...(request.cookies?.values() ?? [])]);
    return clip(hide(said).trim(), SHOWN_CHARACTERS);
  };
  const answer = await askApplication(request, signal, work, ownWords);
  return cookies.length > 0 ? { ...answer, sets_cookies: true } : answer;
};
