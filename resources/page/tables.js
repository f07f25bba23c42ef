/** What plug-ins' tables can do: switch among those of a group, and list tasks as links. */
import { data } from "./data.js";
import { findAll, html, onClick, refill } from "./dom.js";
import { sectionOf, setStateAt } from "./sections.js";
import { addView, readState } from "./state.js";

/** @import { TableCell } from "../../eval.ts" */
/** @import { State } from "./state.js" */
/** @typedef {Exclude<TableCell, string>} List */

const TASKS_AT_FIRST = 6;

/** @param {State} state */
function switchTables(state) {
  for (const group of findAll("section:has(.switch)")) {
    const tables = findAll("[data-table]", group);
    const shown = tables.find(({ dataset }) => dataset.table === state[`show.${sectionOf(group)}`]) ?? tables[0];
    for (const [index, button] of findAll("[data-show]", group).entries()) {
      tables[index].hidden = tables[index] !== shown;
      button.ariaPressed = String(tables[index] === shown);
    }
  }
}

/**
 * @param {string} task
 * @param {{ model?: string, trial?: number }} answer
 */
function taskLink(task, { model, trial }) {
  if (!data.hasAnswers) return html("span", {}, task);
  const wanted = new URLSearchParams({ task, ...(model && { focus: model }), ...(trial && { trial: String(trial) }) });
  return html("a", { href: `#${wanted}` }, task);
}

/**
 * A cell's text is either the start of its list, or a figure that the list lies behind.
 * @param {HTMLElement} holder
 * @param {State} state
 */
function drawList(holder, state) {
  const { text, tasks = [], model, answers } = /** @type {List} */ (JSON.parse(holder.dataset.list ?? ""));
  const key = `all.${sectionOf(holder)}.${holder.dataset.number}`;
  const atFirst = text.startsWith(tasks[0]) && !holder.matches(".share") ? TASKS_AT_FIRST : 0;
  const shown = state[key] ? tasks : tasks.slice(0, atFirst);
  const label = state[key] ? "Show fewer" : `and ${(tasks.length - atFirst).toLocaleString("en-US")} more`;
  const attributes = { class: "link", "data-expand": key, "data-key": key, "aria-expanded": String(key in state) };
  const toggle = tasks.length > atFirst && html("button", attributes, atFirst ? label : text);
  const links = shown.map((task, index) => taskLink(task, answers?.[index] ?? { model }));
  refill(holder, html("span", { class: "list" }, atFirst ? [links, toggle] : [toggle, links]));
}

/** @param {State} state */
function drawLists(state) {
  for (const section of findAll("[data-section]")) {
    for (const [index, holder] of findAll("[data-list]", section).entries()) {
      // Both are set before a sort moves the rows and before the list takes the text's place.
      holder.dataset.number ??= String(index + 1);
      holder.dataset.sort ??= holder.textContent;
      drawList(holder, state);
    }
  }
}

addView(/^show\./, switchTables);
addView(/^all\./, drawLists);
onClick("[data-show]", (button) => setStateAt(button, { [`show.${sectionOf(button)}`]: button.dataset.show }));
onClick("[data-expand]", (button) => {
  const key = button.dataset.expand ?? "";
  setStateAt(button, { [key]: !readState()[key] && 1 });
});
