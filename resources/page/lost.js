/** The tasks that a switch would lose, with both models' answers side by side. */
import { asIndented } from "./conversation.js";
import { data } from "./data.js";
import { count, findAll, html, onClick, refill } from "./dom.js";
import { excerptOf } from "./excerpts.js";
import { reasonFor, SIGNS } from "./outcomes.js";
import { addView } from "./state.js";

/** @import { Row, Trial } from "./data.js" */

const MOST_SHOWN = 4;
const SHORT_REPLY = 110;

/**
 * One from each category in turn, so that the first few stand for all.
 * @param {Row[]} tasks
 */
function acrossCategories(tasks) {
  const seen = new Map();
  const turns = tasks.map((task) => {
    seen.set(task.category, (seen.get(task.category) ?? 0) + 1);
    return { task, turn: seen.get(task.category) };
  });
  return turns.sort((a, b) => a.turn - b.turn).map(({ task }) => task);
}

/** @param {Trial | undefined} trial */
function drawSide(trial) {
  if (!trial) return html("p", { class: "note" }, "This answer is not in the page.");
  const calls = trial.tool_calls.map(({ name, arguments: given }) => `${name}(${asIndented(given)})`);
  // Where a value was read from a long reply, its end says more than its working.
  const text =
    trial.read && trial.text.length > Math.max(SHORT_REPLY, 2 * trial.read.length)
      ? `… ${trial.text
          .trim()
          .slice(-SHORT_REPLY)
          .replace(/^\S{0,20}/, "")}`
      : trial.text;
  return html(
    "div",
    { class: trial.passed ? "pass" : "fail" },
    html("h4", {}, `${SIGNS[trial.status]} ${trial.model}`),
    html("p", {}, [...calls, text].join(" ").slice(0, 600)),
    !trial.passed && html("p", { class: "note" }, reasonFor(trial).slice(0, 400)),
  );
}

function drawLost() {
  const { switching } = data.facts;
  if (!switching) return;
  const { from, to, lost } = switching;
  /** @type {(task: Row, text: string) => HTMLElement} */
  const link = ({ id }, text) =>
    html("a", { href: `#${new URLSearchParams({ task: id, focus: to, vs: from, outcome: "lost" })}` }, text);
  /** @param {Row} task */
  const drawTask = (task) => {
    const before = task.trials.find(({ model, passed }) => model === from && passed);
    const after = task.trials.find(({ model, isFailure }) => model === to && isFailure);
    const title = html("h3", {}, link(task, task.id), " ", html("small", {}, task.category));
    return html("li", {}, title, html("p", {}, excerptOf(task)), drawSide(before), drawSide(after));
  };
  const tasks = lost.flatMap((id) => data.tasksById.get(id) ?? []);
  const readAll = tasks.length > 1 && link(tasks[0], `Read all ${count(tasks.length, "task")} side by side`);
  const shown = acrossCategories(tasks).slice(0, MOST_SHOWN);
  for (const holder of findAll("#lost")) refill(holder, html("ul", {}, shown.map(drawTask)), readAll);
}

addView(/^$/, drawLost);
onClick("#print", () => print());
