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

/** @param {Row["definition"]} definition */
const expectedOf = ({ expected }) => asIndented(expected ?? "");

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

/**
 * What was read from the answer, beside what was expected. A long reference has its place with the check.
 * @param {Trial} trial
 * @param {string} expected
 */
function drawValues({ read }, expected) {
  const values = { "Read from the answer": read, Expected: expected.length <= SHORT_VALUE ? expected : "" };
  const shown = Object.entries(values).filter(([, value]) => value);
  const items = shown.map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, html("code", {}, value))),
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
    drawReview(trial),
    drawReasons(trial, state),
    drawValues(trial, expectedOf(definition)),
  );
}

/**
 * @param {Row} task
 * @param {Trial} trial
 * @param {State} state
 */
function drawGrading({ definition }, trial, state) {
  const { checker, rubric, description, file } = definition;
  const expected = expectedOf(definition);
  return [
    expected.length > SHORT_VALUE && fold("expected", html("h4", {}, "Expected"), drawText(expected, state), true),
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
