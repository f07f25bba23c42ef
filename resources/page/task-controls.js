/** The controls of the task view. Each holds the change of state that it makes, and the key that presses it. */
import { data } from "./data.js";
import { count, html, keyHint } from "./dom.js";
import { describeOutcome, SIGNS } from "./outcomes.js";
import { secondAnswer, stateOf, walkFor } from "./walk.js";

/** @import { Row, Trial } from "./data.js" */
/** @import { Attributes, Child } from "./dom.js" */
/** @import { Changes, State } from "./state.js" */

/**
 * With nothing to change it is shown as disabled, and still keeps the focus.
 * @param {string} key
 * @param {Child} label
 * @param {Changes | undefined} changes
 * @param {Attributes} attributes
 */
function control(key, label, changes, attributes = {}) {
  const effect = changes ? { "data-set": JSON.stringify(changes) } : { "aria-disabled": "true" };

  return html(
    "button",
    { class: "button", "data-key": key, "aria-keyshortcuts": key, ...effect, ...attributes },
    label,
    " ",
    keyHint(key),
  );
}

/**
 * @param {Trial | undefined} shown
 * @param {State} state
 */
function drawWalk(shown, state) {
  const { noun, trials } = walkFor(state);
  const place = shown?.place ?? -1;
  const position = trials.findIndex((trial) => trial.place === place) + 1;
  const [previous, next] = [trials.findLast((each) => each.place < place), trials.find((each) => each.place > place)];
  const stepTo = (/** @type {Trial | undefined} */ trial) => trial && { ...stateOf(trial), vstrial: "" };
  const where = `${position > 0 ? `${position.toLocaleString("en-US")} of ` : ""}${count(trials.length, noun)}`;
  const filters = [state.model, state.category, state.q && `“${state.q}”`].filter(Boolean).join(", ");
  return html(
    "div",
    { class: "walk" },
    control("k", ["←", html("span", { class: "word" }, " Previous")], stepTo(previous), {
      "aria-label": `Previous ${noun}`,
    }),
    html("span", { id: "position", "aria-live": "polite" }, where, filters && html("small", {}, filters)),
    control("j", [html("span", { class: "word" }, "Next "), "→"], stepTo(next), { "aria-label": `Next ${noun}` }),
  );
}

/**
 * @param {Row | undefined} task
 * @param {Trial[]} shown
 * @param {State} state
 */
export function drawBar(task, [first, second], state) {
  const rival = task && first && secondAnswer(task, first, {});
  const comparing = second ? { vs: "", vstrial: "" } : rival && { vs: rival.model };
  return [
    html("button", { id: "close", class: "button" }, "Close ", keyHint("Esc")),
    html("div", { class: "title" }, html("h2", { id: "detail-title" }, state.task), html("small", {}, task?.category)),
    html(
      "div",
      { class: "ways" },
      control("c", "Compare", comparing, { "aria-pressed": String(Boolean(second)) }),
      control("r", "Raw", { raw: state.raw ? "" : 1 }, { "aria-pressed": String(Boolean(state.raw)) }),
    ),
    drawWalk(first, state),
  ];
}

/**
 * Every answer to the task, by model.
 * @param {Row} task
 * @param {Trial | undefined} shown
 */
export function drawAnswerList(task, shown) {
  const beside = (/** @type {number} */ step) => shown && task.trials[task.trials.indexOf(shown) + step];
  const keys = new Map([
    [beside(-1), "h"],
    [beside(1), "l"],
  ]);
  const chip = (/** @type {Trial} */ trial) => {
    const label = `${trial.model}, trial ${trial.number}: ${describeOutcome(trial)}`;
    const names = { "aria-label": label, title: label, "aria-keyshortcuts": keys.get(trial) };
    const attributes = { class: `cell ${trial.status}`, "aria-current": trial === shown && "true", tabindex: -1 };
    return html("button", { ...attributes, ...names, "data-set": JSON.stringify(stateOf(trial)) }, SIGNS[trial.status]);
  };
  const rows = data.models.map(({ name }) => {
    const own = task.trials.filter(({ model }) => model === name);
    const choose = html("button", { "data-set": JSON.stringify({ focus: name, trial: "" }) }, name);
    return (
      own.length > 0 &&
      html("li", { class: name === shown?.model && "chosen" }, choose, html("span", {}, own.map(chip)))
    );
  });
  const hint = html("p", { class: "note" }, html("kbd", {}, "h"), " ", html("kbd", {}, "l"), " step through these");
  return [html("ul", {}, rows), task.trials.length > 1 && hint];
}

/**
 * @param {Row} task
 * @param {Trial[]} shown
 * @param {number} side
 */
export function drawChooser(task, shown, side) {
  const hasRepeats = task.trials.some(({ number }) => number !== "1");
  const options = task.trials.map((each) => {
    const { model, number, status } = each;
    const value = JSON.stringify(side === 0 ? stateOf(each) : { vs: model, vstrial: number });
    const attributes = { value, selected: each === shown[side], disabled: each === shown[1 - side] };
    return html("option", attributes, `${SIGNS[status]} ${model}${hasRepeats ? `, trial ${number}` : ""}`);
  });
  return html("select", { "aria-label": side === 0 ? "Answer" : "Answer to compare with" }, options);
}
