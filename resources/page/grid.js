/** The grid of tasks by models. It is one tab stop, and arrow keys move within it. */
import { data } from "./data.js";
import { count, fill, find, findAll, html, onClick, refill, targetOf } from "./dom.js";
import { excerptOf } from "./excerpts.js";
import { filtersIn, findMatches } from "./filters.js";
import { reasonFor, SIGNS } from "./outcomes.js";
import { filtersAnd, setStateAt } from "./sections.js";
import { addView, readState } from "./state.js";

/** @import { Cell, Model, Row } from "./data.js" */
/** @import { State } from "./state.js" */

const ROWS_AT_FIRST = 100;
const grid = /** @type {HTMLTableElement} */ (find("#grid"));

/** @param {State} state */
const rowsWanted = ({ rows }) => Math.max(ROWS_AT_FIRST, Number(rows) || 0);

/** @param {Cell} cell */
function kindOf({ passed, scored, errors, refusals }) {
  if (errors) return "error";
  if (refusals) return "refused";
  if (!scored) return "unscored";
  return passed === scored ? "pass" : passed === 0 ? "fail" : "mixed";
}

/**
 * @param {Row} task
 * @param {Model} model
 */
function drawCell(task, model) {
  const cell = task.cells[data.models.indexOf(model)];
  if (!cell) return undefined;
  const { passed, scored, errors, refusals } = cell;
  const counts = [
    `${passed} of ${scored} passed`,
    errors && count(errors, "error"),
    refusals && count(refusals, "refusal"),
  ];
  const label = `${task.id}, ${model.name}: ${counts.filter(Boolean).join(", ")}`;
  const attributes = { class: `cell ${kindOf(cell)}`, "aria-label": label, title: label, tabindex: -1 };
  const opens = { "data-task": task.id, "data-model": model.name, "data-key": `${task.id} ${model.name}` };
  const content = scored ? `${SIGNS[kindOf(cell)]} ${passed}/${scored}` : SIGNS[kindOf(cell)];
  if (data.hasAnswers) return html("button", { ...attributes, ...opens }, content);
  return html("span", { ...attributes, role: "img", "data-model": model.name }, content);
}

/**
 * @param {ReturnType<typeof findMatches>[number]} match
 * @param {Model[]} columns
 * @param {boolean} hasReasons
 */
function drawRow({ task, trials, models }, columns, hasReasons) {
  const excerpt = excerptOf(task) || undefined;
  const failure = trials.find(({ isFailure }) => isFailure);
  return html(
    "tr",
    { "data-row": task.id },
    html("th", { scope: "row", "data-excerpt": excerpt }, task.id),
    columns.map((model) => html("td", {}, models.includes(model) && drawCell(task, model))),
    hasReasons && html("td", { class: "why" }, failure && html("div", {}, reasonFor(failure).slice(0, 400))),
  );
}

function describeLeftOut() {
  const { facts, trials, tasks, hasAnswers } = data;
  if (hasAnswers && trials.length < facts.trials) {
    const held = `This page holds ${count(trials.length, "trial")} of ${count(facts.trials, "trial")}, failures first`;
    return `${held}, and leaves out the rest. The figures count them all, and results.jsonl has them all.`;
  }
  const unlisted = facts.tasks - tasks.length;
  if (unlisted === 0) return "";
  return `${count(unlisted, "task")} ${hasAnswers ? "with no trial" : "not listed here; summary.json has them all"}.`;
}

/** @param {State} state */
function drawGrid(state) {
  const filters = filtersIn(state);
  const matches = findMatches(filters);
  const shown = matches.slice(0, rowsWanted(state));
  const isNarrowed = Boolean(filters.outcome || filters.q || filters.particulars);
  const columns = data.models.filter((model) =>
    isNarrowed ? shown.some(({ models }) => models.includes(model)) : (filters.model ?? model.name) === model.name,
  );
  const hasReasons = columns.length === 1 && shown.some(({ trials }) => trials.some(({ isFailure }) => isFailure));
  const names = ["Task", ...columns.map(({ name }) => name), ...(hasReasons ? ["Why it failed"] : [])];
  const headings = names.map((name) => html("th", { scope: "col" }, name));
  const rows = shown.map((match) => drawRow(match, columns, hasReasons));
  refill(grid, html("thead", { hidden: rows.length === 0 }, html("tr", {}, headings)), html("tbody", {}, rows));
  fill(grid, { class: isNarrowed || hasReasons ? "narrowed" : "" });
  grid.querySelector(".cell")?.setAttribute("tabindex", "0");
  const showing = `Showing ${rows.length.toLocaleString("en-US")} of ${count(matches.length, "task")}.`;
  find("#shown").textContent = rows.length > 0 ? showing : "Nothing matches.";
  find("#more").hidden = shown.length === matches.length;
  Object.assign(find("#left-out"), { textContent: describeLeftOut(), hidden: !describeLeftOut() });
}

/**
 * The cell that a key leads to. Up and down, it is the nearest one in that row, as the same column may be empty.
 * @param {HTMLElement} cell
 * @param {string} key
 */
function cellBeyond(cell, key) {
  const columnOf = (/** @type {HTMLElement} */ each) => each.closest("td")?.cellIndex ?? 0;
  const { rowIndex } = /** @type {HTMLTableRowElement} */ (cell.closest("tr"));
  const own = findAll(".cell", grid.rows[rowIndex]);
  const at = own.indexOf(cell);
  const across = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: own.length - 1 }[key];
  if (across !== undefined) return own[across] ?? cell;
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 }[key];
  if (!step) return undefined;
  const row = grid.rows[Math.min(Math.max(1, rowIndex + step), grid.rows.length - 1)];
  const distance = (/** @type {HTMLElement} */ each) => Math.abs(columnOf(each) - columnOf(cell));
  return findAll(".cell", row).sort((a, b) => distance(a) - distance(b))[0];
}

addView(filtersAnd("rows"), drawGrid);
onClick("#more", (button) => {
  const rows = rowsWanted(readState());
  setStateAt(button, { rows: rows * 3 });
  grid.parentElement?.scrollIntoView({ block: "nearest" });
  find(".cell", grid.tBodies[0].rows[rows]).focus();
});
find("#filters").addEventListener("input", () => grid.parentElement?.scrollTo(0, 0));
grid.addEventListener("focusin", (event) => {
  for (const cell of findAll('[tabindex="0"]', grid)) cell.tabIndex = -1;
  targetOf(event, ".cell")?.setAttribute("tabindex", "0");
});
grid.addEventListener("keydown", (event) => {
  const cell = targetOf(event, ".cell");
  const next = cell && !event.altKey && !event.metaKey && cellBeyond(cell, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
});
