/** One answer in the task view: its verdict and the reason first, then the conversation beside its grading. */
import { describeScore, drawChecks } from "./checks.js";
import { asIndented, drawConversation, drawText } from "./conversation.js";
import { count, html, keyHint } from "./dom.js";
import { fold } from "./folds.js";
import { drawRubric, drawRulings } from "./judges.js";
import { findHits, withMarks } from "./marks.js";
import { checkersReason, describeOutcome, SIGNS, wasPassed } from "./outcomes.js";

/** @import { Row, Trial } from "./data.js" */
/** @import { Child } from "./dom.js" */
/** @import { State } from "./state.js" */

const SHORT_VALUE = 120;

/**
 * What other pages add beside a verdict, such as the dashboard's way to overrule it.
 * @type {((trial: Trial) => Child)[]}
 */
export const verdictExtras = [];

/**
 * What was read from the answer, and what was expected. If either is long, both go beside the conversation.
 * @param {Row["definition"]} definition
 * @param {Trial} trial
 */
function valuesOf({ expected }, { read }) {
  const values = Object.entries({ "Read from the answer": read, Expected: expected })
    .map(([name, value]) => [name, asIndented(value ?? "")])
    .filter(([, text]) => text !== "");
  const isLong = values.some(([, text]) => text.length > SHORT_VALUE || text.includes("\n"));
  return { short: isLong ? [] : values, long: isLong ? values : [] };
}

/** @param {Trial} trial */
function describeCall({ cost_usd, wall_clock_s, output_tokens, served_by, cached, stop_reason, timestamp }) {
  const money = { style: "currency", currency: "USD", maximumSignificantDigits: 3 };
  const facts = [
    cost_usd?.toLocaleString("en-US", /** @type {Intl.NumberFormatOptions} */ (money)) ?? "cost unknown",
    wall_clock_s !== undefined && `${wall_clock_s.toFixed(2)} s`,
    output_tokens !== undefined && count(output_tokens, "token"),
    served_by,
    Date.parse(timestamp) && new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    cached && "reused",
    stop_reason === "max_turns" && "stopped at max_turns",
  ];
  return facts.filter(Boolean).join(" · ");
}

/**
 * @param {Trial} trial
 * @param {State} state
 */
function drawReasons(trial, { q }) {
  const failed = trial.checks?.filter(({ passed }) => !passed).map(({ detail }) => detail) ?? [];
  const passedAll = trial.checks && failed.length === 0 && `All ${trial.checks.length} checks passed.`;
  const reasons = !wasPassed(trial) && failed.length > 0 ? failed : [passedAll || checkersReason(trial)];
  const items = reasons.filter(Boolean).map((reason) => html("li", {}, withMarks(reason, findHits(reason, q))));
  return items.length > 0 && html("ul", { class: "reasons" }, items);
}

/** @param {string[][]} values */
function drawValues(values) {
  const items = values.map(([name, text]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, html("code", {}, text))),
  );
  return items.length > 0 && html("dl", { class: "values" }, items);
}

/** @param {Trial} trial */
function drawReview({ review, passed }) {
  if (!review) return undefined;
  const finding =
    review.was === passed
      ? "agreed with the check"
      : `overruled the check, which ${review.was ? "passed" : "failed"} it`;
  return html("p", { class: "review" }, html("strong", {}, `A person ${finding}.`), " ", review.note);
}

/** @param {Trial} trial */
function drawGuess({ guessed, rulings = [], review }) {
  if (!guessed) return undefined;
  const judges = [...new Set(rulings.filter(({ error }) => !error).map(({ judge }) => judge))];
  const decider = review ? "A person" : judges.length > 0 && `The judge ${judges.join(" and ")}`;
  const decided = decider ? `${decider} decided.` : "No judge or person has checked it.";
  return html(
    "p",
    { class: "review" },
    html("strong", {}, "Guessed:"),
    " the reply does not mark its answer. ",
    decided,
  );
}

/**
 * @param {Row} task
 * @param {Trial} trial
 * @param {State} state
 * @param {Child} controls
 */
function drawVerdict({ definition }, trial, state, controls) {
  const remarks = [
    !trial.review && describeScore(definition.checker, trial.score),
    trial.truncated && "truncated",
    trial.repairable ? "right but invalid JSON" : trial.unreadable && "unreadable",
    trial.stale && "under an old version of the task",
  ];
  const outcome = `${SIGNS[trial.status]} ${describeOutcome(trial)} `;
  return html(
    "div",
    { class: `verdict ${trial.status}`, tabindex: 0, role: "group", "aria-label": "Verdict" },
    html(
      "div",
      { class: "row" },
      html("h3", {}, outcome, html("small", {}, remarks.filter(Boolean).join(" · "))),
      controls,
    ),
    drawGuess(trial),
    drawReview(trial),
    drawReasons(trial, state),
    drawValues(valuesOf(definition, trial).short),
  );
}

/**
 * @param {Row} task
 * @param {Trial} trial
 * @param {State} state
 */
function drawGrading({ definition }, trial, state) {
  const { checker, rubric, description, file } = definition;
  const drawLong = (/** @type {string[]} */ [name, text]) =>
    fold(name.split(" ")[0].toLowerCase(), html("h4", {}, name), drawText(text, state), true);
  return [
    valuesOf(definition, trial).long.map(drawLong),
    drawRulings(checker, trial),
    drawChecks(checker, trial),
    drawRubric(rubric?.criteria, trial),
    file && [html("h4", {}, "The task"), html("p", {}, description), html("p", { class: "note" }, file)],
    html("h4", {}, "The call"),
    html("p", { class: "note" }, describeCall(trial)),
  ];
}

/** @type {(name: string, content: Child) => HTMLElement} */
const pane = (name, content) =>
  html("div", { class: name.toLowerCase(), tabindex: 0, role: "group", "aria-label": name }, content);

/**
 * @param {Row} task
 * @param {Trial} trial
 * @param {State} state
 * @param {Child} chooser The control that puts another answer in this one's place.
 */
export function drawTrial(task, trial, state, chooser) {
  const conversation = pane("Conversation", drawConversation(task, trial, state));
  const panes = html("div", { class: "panes" }, conversation, pane("Grading", drawGrading(task, trial, state)));
  const nextMark = html("button", { class: "button next-mark", "aria-keyshortcuts": "m" }, "Next mark ", keyHint("m"));
  const controls = [
    chooser,
    panes.querySelectorAll("mark").length > 1 && nextMark,
    verdictExtras.map((draw) => draw(trial)),
  ];
  return [drawVerdict(task, trial, state, controls), panes];
}
