/** The filters above the grid, and the tasks and trials that they let through. */
import { data } from "./data.js";
import { find, findAll, html, onClick, refill } from "./dom.js";
import { searchPattern } from "./marks.js";
import { NO_FILTERS, setStateAt } from "./sections.js";
import { addView } from "./state.js";

/** @import { Cell, Row, Trial } from "./data.js" */
/** @import { State } from "./state.js" */
/**
 * A leaderboard holds no trials, and offers only the outcomes that a cell's counts can tell.
 * @typedef {{ label: string, noun: string, fits(trial: Trial): unknown, isIn?(cell: Cell): unknown }} Outcome
 */

/** @type {Record<string, Outcome>} */
const OUTCOMES = {
  fail: {
    label: "Failures",
    noun: "failure",
    fits: (trial) => trial.isFailure,
    isIn: (cell) => cell.passed < cell.scored || cell.errors,
  },
  wrong: { label: "Wrong answers", noun: "wrong answer", fits: ({ status }) => status === "fail" },
  error: { label: "Errors", noun: "error", fits: ({ status }) => status === "error", isIn: (cell) => cell.errors },
  refused: {
    label: "Refusals",
    noun: "refusal",
    fits: ({ status }) => status === "refused",
    isIn: (cell) => cell.refusals,
  },
  truncated: { label: "Truncated", noun: "truncated answer", fits: (trial) => trial.truncated },
  unscored: { label: "Unscored", noun: "unscored answer", fits: ({ status }) => status === "unscored" },
  reviewed: { label: "Reviewed", noun: "reviewed answer", fits: (trial) => trial.review },
  pass: { label: "Passes", noun: "passing answer", fits: (trial) => trial.passed, isIn: (cell) => cell.passed },
};

const offeredOutcomes = () => Object.entries(OUTCOMES).filter(([, { isIn }]) => data.hasAnswers || isIn);

/**
 * A link may name a model or a category that this run lacks. The rest of it still holds.
 * @param {State} state
 */
export const filtersIn = ({ model, category, outcome, q }) => ({
  model: data.models.find(({ name }) => name === model)?.name,
  category: category && data.tasks.find((task) => task.category === category)?.category,
  outcome: offeredOutcomes().find(([key]) => key === outcome)?.[1],
  q,
});
/** @typedef {ReturnType<typeof filtersIn>} Filters */

/**
 * @param {unknown} value
 * @param {RegExp} pattern
 * @returns {boolean}
 */
function holds(value, pattern) {
  if (typeof value !== "object") return value !== undefined && String(value).search(pattern) >= 0;
  const isText = (/** @type {string} */ key) => !["role", "type", "id", "tool_call_id"].includes(key);
  return value !== null && Object.entries(value).some(([key, part]) => isText(key) && holds(part, pattern));
}

/** @param {Row} task */
const textsOfTask = ({ id, definition: { description, messages, reworded, expected } }) => [
  id,
  description,
  messages,
  reworded?.map((each) => each.messages),
  expected,
];

/** @param {Trial} trial */
const textsOfTrial = (trial) => [
  [trial.text, trial.reasoning, trial.tool_calls, trial.transcript ?? trial.earlier_turns],
  [trial.error, trial.check_detail, trial.checks?.map(({ detail }) => detail)],
];

/**
 * The tasks that pass the filters, each with the trials that do and the models whose cells do.
 * @param {Filters} filters
 * @param {Row[]} tasks
 */
export function findMatches({ model, category, outcome, q }, tasks = data.tasks) {
  const pattern = q && searchPattern(q);
  return tasks.flatMap((task) => {
    if (category && task.category !== category) return [];
    const isFound = !pattern || holds(textsOfTask(task), pattern);
    const trials = task.trials.filter(
      (trial) =>
        (!model || trial.model === model) &&
        (!outcome || outcome.fits(trial)) &&
        (isFound || holds(textsOfTrial(trial), pattern)),
    );
    const models = data.models.filter(({ name }, index) => {
      const cell = task.cells[index];
      if (!cell || (model && name !== model)) return false;
      if (isFound && (!outcome || (!data.hasAnswers && outcome.isIn?.(cell)))) return true;
      return trials.some((trial) => trial.model === name);
    });
    return models.length > 0 ? { task, trials, models } : [];
  });
}

/** @param {State} state */
function drawFilters(state) {
  const categories = [...new Set(data.tasks.map(({ category }) => category))];
  /** @type {Record<string, string[][]>} */
  const choices = {
    model: data.models.map(({ name }) => [name, name]),
    category: categories.sort(new Intl.Collator("en", { numeric: true }).compare).map((name) => [name, name]),
    outcome: offeredOutcomes().map(([key, { label }]) => [key, label]),
  };
  for (const select of /** @type {HTMLSelectElement[]} */ (findAll("#filters select"))) {
    const wanted = [["", "All"], ...choices[select.name]];
    // Options are left alone unless there are new ones: the list may be open.
    if (select.length !== wanted.length) {
      refill(
        select,
        wanted.map(([value, label]) => html("option", { value }, label)),
      );
    }
    select.value = wanted.find(([value]) => value === state[select.name])?.[0] ?? "";
  }
  /** @type {HTMLInputElement} */
  const search = find("#filters input");
  if (search.value !== (state.q ?? "")) search.value = state.q ?? "";
  find("#clear").hidden = !Object.values(filtersIn(state)).some(Boolean);
}

addView(/^(model|category|outcome|q)$/, drawFilters);
find("#filters").addEventListener("submit", (event) => event.preventDefault());
find("#filters").addEventListener("input", (event) => {
  const control = /** @type {HTMLInputElement} */ (event.target);
  setStateAt(control, { [control.name]: control.value, rows: "" });
});
onClick("#clear", (button) => {
  find("#filters select").focus();
  setStateAt(button, NO_FILTERS);
});
