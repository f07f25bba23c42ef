/** All that was said in a trial, in order: the task's messages, the turns that followed, and the answer. */
import { data } from "./data.js";
import { count, html } from "./dom.js";
import { excerptOf } from "./excerpts.js";
import { fold } from "./folds.js";
import { renderMarkdown } from "./markdown.js";
import { findHits, renderRaw, withMarks } from "./marks.js";
import { wasPassed } from "./outcomes.js";

/** @import { Message } from "../../eval.ts" */
/** @import { Row, Trial } from "./data.js" */
/** @import { Child } from "./dom.js" */
/** @import { Mark } from "./marks.js" */
/** @import { State } from "./state.js" */
/** @typedef {{ name: string, arguments: unknown, isWrong?: boolean }} Call */
/**
 * What the checkers of calls and of queries found wrong.
 * @typedef {object} Faults
 * @property {number[]} [wrong_calls]
 * @property {string[]} [missing_calls]
 * @property {{ columns: string[], missing: unknown[][], extra: unknown[][] }} [rows]
 */

const LONG_TEXT = 1200;
const ROLES = new Map(
  Object.entries({ user: "User", system: "System", developer: "Developer", assistant: "Assistant" }),
);

/**
 * @param {string} text
 * @param {State} state
 * @param {Mark[]} marks
 */
export const drawText = (text, { raw, q }, marks = []) =>
  (raw ? renderRaw : renderMarkdown)(text, [...marks, ...findHits(text, q)]);

/**
 * JSON, or a text that may hold some. A text that has numbers too long for JavaScript is left as it came.
 * @param {unknown} value
 * @returns {string}
 */
export function asIndented(value) {
  if (typeof value !== "string") return JSON.stringify(value, null, JSON.stringify(value)?.length > 70 ? 2 : 0) ?? "";
  try {
    return /^\s*[[{]/.test(value) && !/\d{16}/.test(value) ? asIndented(JSON.parse(value)) : value;
  } catch {
    return value;
  }
}

/**
 * @param {unknown} value
 * @param {State} state
 */
function drawJson(value, { raw, q }) {
  const text = raw && typeof value === "string" ? value : asIndented(value);
  return renderRaw(text, findHits(text, q));
}

/** @type {(text: string) => HTMLElement} */
const fault = (text) => html("mark", { class: "failed" }, text);

/**
 * @param {Call} call
 * @param {State} state
 */
function drawCall({ name, arguments: given, isWrong }, state) {
  const named = html("code", {}, withMarks(name, findHits(name, state.q)));
  const title = html("div", {}, "Calls ", named, isWrong && [" ", fault("wrong call")]);
  return html("div", { class: isWrong ? "call fail" : "call" }, title, drawJson(given, state));
}

/** @param {NonNullable<Faults["rows"]>} rows */
function drawRows({ columns, missing, extra }) {
  /** @type {(word: string, row: unknown[]) => HTMLElement} */
  const drawRow = (word, row) =>
    html(
      "tr",
      {},
      html("th", {}, fault(word)),
      row.map((cell) => html("td", {}, String(cell ?? "NULL"))),
    );
  const head = html(
    "tr",
    {},
    ["", ...columns].map((name) => html("th", {}, name)),
  );
  const body = [missing.map((row) => drawRow("missing", row)), extra.map((row) => drawRow("extra", row))];
  return turn("result", "The first rows that differ", html("div", { class: "scroll" }, html("table", {}, head, body)));
}

/** @param {Extract<Message["content"], unknown[]>[number]} part */
function drawAttachment(part) {
  if (part.type !== "image_url") {
    return html("p", { class: "attachment" }, `Attached: ${part.type === "file" ? part.file.filename : part.type}`);
  }
  const { url } = part.image_url;
  const source = /^data:image\/\S+$/.test(url) ? url : data.images.get(url);
  if (source) return html("img", { src: source, alt: "The task's image" });
  return html("p", { class: "attachment" }, `An image that is not in this page: ${url.slice(0, 200)}`);
}

/** @param {Message} message */
const callsOf = (message) => /** @type {{ id?: string, function: Call }[]} */ (message.tool_calls ?? []);

/** @param {Message} message */
const partsOf = ({ content }) =>
  Array.isArray(content) ? content : [/** @type {const} */ ({ type: "text", text: content ?? "" })];

/**
 * The tool whose result a message is: by the call's id, or else by its place among the results.
 * @param {Message[]} messages
 * @param {number} index
 */
function toolBehind(messages, index) {
  const caller = messages.findLastIndex(({ role }, at) => at < index && role !== "tool");
  const calls = caller < 0 ? [] : callsOf(messages[caller]);
  const named = calls.filter(({ id }) => id === messages[index].tool_call_id);
  return (named.length === 1 ? named[0] : calls[index - caller - 1])?.function.name ?? "a tool";
}

/** @type {(kind: string, title: string, ...content: Child[]) => HTMLElement} */
const turn = (kind, title, ...content) => html("div", { class: `turn ${kind}` }, html("h4", {}, title), content);

/**
 * A long message is folded, so that the answer is in sight.
 * @param {Message} message
 * @param {number} index
 * @param {Message[]} all
 * @param {State} state
 * @param {string | false} excerpt What is shown while it is folded, if not its start.
 */
function drawMessage(message, index, all, state, excerpt) {
  const isResult = message.role === "tool";
  const title = isResult ? `Result of ${toolBehind(all, index)}` : (ROLES.get(message.role) ?? message.role);
  const text = partsOf(message)
    .flatMap((part) => (part.type === "text" ? part.text : []))
    .join("\n");
  const whole = text !== "" && (isResult ? drawJson : drawText)(text, state);
  const preview = [html("span", { class: "preview" }, excerpt || text.slice(0, 400)), count(text.length, "character")];
  return turn(
    isResult ? "result" : message.role === "assistant" ? "assistant" : "asked",
    title,
    text.length > LONG_TEXT ? fold(`message-${index + 1}`, preview, whole) : whole,
    partsOf(message).map((part) => part.type !== "text" && drawAttachment(part)),
    callsOf(message).map((call) => drawCall(call.function, state)),
  );
}

/**
 * @param {Trial} trial
 * @param {Call[]} calls Those of its last turn.
 * @param {State} state
 */
function drawAnswer({ text, reasoning, marks = [], truncated, status }, calls, state) {
  const failed = marks
    .filter(([start, end]) => start < end && end <= data.facts.textLimit)
    .map(([start, end]) => /** @type {Mark} */ ({ start, end, kind: "failed" }));
  const nothing = status === "error" ? "No answer came." : "The model wrote no text.";
  return turn(
    "answer",
    "Answer",
    reasoning && fold("reasoning", "Reasoning", drawText(reasoning, state)),
    text.trim() ? drawText(text, state, failed) : calls.length === 0 && html("p", { class: "note" }, nothing),
    calls.map((call) => drawCall(call, state)),
    truncated && html("p", { class: "cut" }, "Cut off here, at the token limit."),
  );
}

/**
 * @param {NonNullable<Row["definition"]["tools"]>} tools
 * @param {State} state
 */
function drawTools(tools, state) {
  const each = tools.map(({ name, description, parameters }) => [
    html("p", {}, html("code", {}, name), " ", description),
    parameters && drawJson(parameters, { ...state, q: "" }),
  ]);
  return fold("tools", `Tools offered: ${tools.map(({ name }) => name).join(", ")}`, each);
}

/**
 * @param {Row} task
 * @param {Trial} trial
 * @param {State} state
 */
export function drawConversation(task, trial, state) {
  const { definition } = task;
  const variant = data.models.find(({ name }) => name === trial.model)?.variant;
  const asked = definition.reworded?.find((each) => each.variant === variant)?.messages ?? definition.messages;
  // Without a transcript, only what the model said is known of the earlier turns.
  const earlier = trial.earlier_turns?.filter(Boolean).map((content) => ({ role: "assistant", content }));
  const { wrong_calls, missing_calls = [], rows } = /** @type {Faults} */ ((!wasPassed(trial) && trial.facts) || {});
  // The record lists every turn's calls, in the order in which the transcript has the earlier ones.
  const { transcript, tool_calls } = structuredClone(trial);
  const shown = (transcript ?? []).flatMap(callsOf).map((call) => call.function);
  const calls = [...shown, ...tool_calls.slice(shown.length)];
  for (const index of wrong_calls ?? []) Object.assign(calls[index] ?? {}, { isWrong: true });
  const messages = [...(asked ?? []), ...(transcript ?? earlier ?? [])];
  const prompt = definition.messages?.findLast(({ role }) => role === "user");
  const turns = messages.map((each, index) =>
    drawMessage(each, index, messages, state, each === prompt && excerptOf(task)),
  );
  const opening = [
    asked ? turns.slice(0, asked.length) : html("p", { class: "note" }, "The prompt is not stored with these records."),
    definition.tools && drawTools(definition.tools, state),
  ];
  return [
    state.vs && asked ? fold("prompt", "Prompt", opening) : opening,
    turns.slice(asked?.length ?? 0),
    drawAnswer(trial, calls.slice(shown.length), state),
    missing_calls.length > 0 &&
      turn(
        "result",
        "Calls that are missing",
        missing_calls.map((call) => html("p", {}, fault(call))),
      ),
    rows && drawRows(rows),
    trial.state !== undefined && turn("result", "End state", drawJson(trial.state, state)),
  ];
}
