/**
 * Gets each verdict and note to the server. Until then it is in a cookie, the one store that all ports of a host
 * share, so that it outlasts this tab and a server that comes back on another port.
 */

/** @import { Change, Mark } from "../plugins/commands/review/site.ts" */

const RETRY_MS = 1000;
/** Only requests for this path carry the cookies. */
const PATH = "/unsaved-reviews";
const COOKIE_CHARACTERS = 3500;
const YEAR_S = 31_536_000;
const TAB = crypto.randomUUID().slice(0, 8);
const STOPPED = "The server has stopped. Start the review again, on any port: this browser keeps your verdicts.";

/** @type {Set<Change>} What the server has yet to confirm, oldest first. */
export const unsaved = new Set();
/** @type {Map<string, number>} By name: how many cookies a change takes. */
const lengths = new Map();

/**
 * @param {string} name
 * @param {string} text Empty to forget it.
 */
function store(name, text) {
  const parts = Math.ceil(text.length / COOKIE_CHARACTERS);
  for (let at = 0; at < Math.max(parts, lengths.get(name) ?? 0); at++) {
    const part = text.slice(at * COOKIE_CHARACTERS, (at + 1) * COOKIE_CHARACTERS);
    // biome-ignore lint/suspicious/noDocumentCookie: it must be written before a tab can close.
    document.cookie = `${name}.${at}=${part}; path=${PATH}; max-age=${part ? YEAR_S : 0}; samesite=strict`;
  }
  lengths.set(name, parts);
}

/** @param {Change} change */
const toJson = ({ id, passed, note, seen }) => JSON.stringify({ id, passed, note, seen });

/** @param {Change} change */
export const keep = (change) => store(`review.${TAB}.${change.id}`, encodeURIComponent(toJson(change)));

/**
 * What is now stored for each answer, or why the change is not.
 * @param {string} body
 * @returns {Promise<Record<string, Mark> | string>}
 */
async function send(body) {
  try {
    const response = await fetch("/reviews", { method: "POST", headers: { "content-type": "application/json" }, body });
    return await (response.ok ? response.json() : response.text());
  } catch {
    return STOPPED;
  }
}

/**
 * Sends changes in their order, and keeps trying, so that the reviewer never waits and none is lost.
 * @param {Change} given
 * @param {(reply: Record<string, Mark> | string, change: Change) => void} hear
 */
export async function save(given, hear) {
  keep(given);
  const isSending = unsaved.size > 0;
  unsaved.add(given);
  while (!isSending && unsaved.size > 0) {
    const [change] = unsaved;
    const sent = { ...change };
    const reply = await send(toJson(sent));
    if (typeof reply === "string") {
      hear(reply, change);
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    } else if (toJson(change) !== toJson(sent)) {
      // It was changed again on the way.
      keep(Object.assign(change, { seen: { passed: sent.passed, note: sent.note } }));
    } else {
      unsaved.delete(change);
      store(`review.${TAB}.${change.id}`, "");
      hear(reply, change);
    }
  }
}

/** Sends what earlier pages left. One that the server refuses may be of another workspace, and stays. */
export async function recover() {
  /** @type {Map<string, string[]>} */
  const kept = new Map();
  for (const [, name, at, part] of (await (await fetch(PATH)).json()).matchAll(/(review\.\w+\.\w+)\.(\d+)=([^;]*)/g)) {
    if (!name.includes(TAB)) kept.set(name, Object.assign(kept.get(name) ?? [], { [at]: part }));
  }
  const recovered = [];
  for (const [name, parts] of kept) {
    const body = decodeURIComponent(parts.join(""));
    const reply = await send(body);
    recovered.push({ reply, change: /** @type {Change} */ (JSON.parse(body)) });
    lengths.set(name, parts.length);
    if (typeof reply !== "string") store(name, "");
  }
  return recovered;
}

addEventListener("beforeunload", (event) => unsaved.size > 0 && event.preventDefault());
