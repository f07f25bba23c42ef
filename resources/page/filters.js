/** The filters above the grid, and the tasks and trials that they let through. */
import { data } from "./data.js";
import { find, findAll, html, onClick, refill } from "./dom.js";
import { searchPatterns } from "./marks.js";
import { particularsIn } from "./particulars.js";
import { filtersAnd, NO_FILTERS, setStateAt } from "./sections.js";
import { addView } from "./state.js";

/** @import { Cell, Row, Trial } from "./data.js" */
/** @import { State } from "./state.js" */
/** @typedef {(trial: Trial) => unknown} Test */
/**
 * A leaderboard holds no trials, and offers only the outcomes that a cell's counts can tell.
 * @typedef {[label: string, noun: string, fits: Test, isIn?: (cell: Cell) => unknown]} Outcome
 */

/**
 * Why a trial failed, as the ranking's Misses count it.
 * @param {Trial} trial
 */
function causeOf({ isFailure, status, truncated, settled, unreadable, malformed }) {
  if (!isFailure || status !== "fail") return isFailure && status;
  return truncated && !settled ? "cut_off" : unreadable || malformed ? "unreadable" : "wrong";
}

/** @type {(way: "lost" | "gained", trial: Trial) => unknown} */
const hasMoved = (way, { model, task }) =>
  model === data.facts.switching?.to && data.facts.switching[way].includes(task);

/** @type {Record<string, Outcome>} */
const OUTCOMES = {
  fail: ["Failures", "failure", (trial) => trial.isFailure, (cell) => cell.passed < cell.scored || cell.errors],
  failed_check: ["Failed checks", "failed check", ({ status }) => status === "fail"],
  wrong: ["Wrong answers", "wrong answer", (trial) => causeOf(trial) === "wrong"],
  unreadable: ["Unreadable", "unreadable answer", (trial) => causeOf(trial) === "unreadable"],
  repairable: ["Right but invalid JSON", "answer", (trial) => causeOf(trial) === "unreadable" && trial.repairable],
  cut_off: ["Cut off and failed", "cut-off answer", (trial) => causeOf(trial) === "cut_off"],
  truncated: ["Truncated", "truncated answer", (trial) => trial.truncated],
  error: ["Errors", "error", ({ status }) => status === "error", (cell) => cell.errors],
  refused: ["Refusals", "refusal", ({ status }) => status === "refused", (cell) => cell.refusals],
  declined: ["Refusals that count as 0", "refusal", (trial) => causeOf(trial) === "refused"],
  guessed: ["Guessed", "guessed verdict", (trial) => trial.guessed],
  unscored: ["Unscored", "unscored answer", ({ status }) => status === "unscored"],
  reviewed: ["Reviewed", "reviewed answer", (trial) => trial.review],
  lost: ["Lost by the switch", "lost answer", (trial) => trial.isFailure && hasMoved("lost", trial)],
  gained: ["Gained by the switch", "gained answer", (trial) => trial.passed && hasMoved("gained", trial)],
  pass: ["Passes", "passing answer", (trial) => trial.passed, (cell) => cell.passed],
};

const offeredOutcomes = () =>
  Object.entries(OUTCOMES)
    .map(([key, [label, noun, fits, isIn]]) => ({ key, label, noun, fits, isIn }))
    .filter(
      ({ key, isIn }) => isIn || (data.hasAnswers && (data.facts.switching || !["lost", "gained"].includes(key))),
    );

/** @type {(task: Row, category: string) => boolean} */
const isUnder = (task, category) => task.category.startsWith(`${category}/`);

/**
 * A link may name a model or a category that this run lacks. The rest of it still holds.
 * @param {State} state
 */
export function filtersIn(state) {
  const { model, category = "", outcome, q } = state;
  const own = data.tasks.filter((task) => task.category === category);
  const inCategory = own.length > 0 ? own : data.tasks.filter((task) => category && isUnder(task, category));
  return {
    model: data.models.find(({ name }) => name === model)?.name,
    category: inCategory.length > 0 ? new Set(inCategory) : undefined,
    outcome: offeredOutcomes().find(({ key }) => key === outcome),
    particulars: particularsIn(state),
    q,
  };
}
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

/**
 * Whether a task itself holds a word. A label that all prompts of a dataset list tells none of them from another.
 * @param {RegExp} pattern
 * @returns {(task: Row) => boolean}
 */
function taskTest(pattern) {
  const isAsked = (/** @type {Row} */ { definition: { messages, reworded } }) =>
    holds([messages, reworded?.map((each) => each.messages)], pattern);
  const labelled = data.tasks.filter(({ definition }) => holds(definition.expected, pattern));
  const listing = [...new Set(labelled.map(({ definition }) => definition.file))].filter((file) =>
    data.tasks.every((task) => task.definition.file !== file || isAsked(task)),
  );
  return (task) => {
    const { description, expected, file } = task.definition;
    return (
      holds([task.id, expected], pattern) || (!listing.includes(file) && (holds(description, pattern) || isAsked(task)))
    );
  };
}

/** @param {Trial} trial */
const textsOfTrial = (trial) => [
  [trial.text, trial.reasoning, trial.tool_calls, trial.transcript ?? trial.earlier_turns, trial.state],
  [trial.error, trial.check_detail, trial.checks?.map(({ detail }) => detail)],
];

/**
 * The tasks that pass the filters, each with the trials that do and the models whose cells do.
 * @param {Filters} filters
 * @param {Row[]} tasks
 */
export function findMatches({ model, category, outcome, particulars, q }, tasks = data.tasks) {
  const words = searchPatterns(q).map((pattern) => ({ pattern, isInTask: taskTest(pattern) }));
  return tasks.flatMap((task) => {
    if (category && !category.has(task)) return [];
    const unfound = words.filter(({ isInTask }) => !isInTask(task));
    const trials = task.trials.filter(
      (trial) =>
        (!model || trial.model === model) &&
        (!outcome || outcome.fits(trial)) &&
        (!particulars || particulars.fits(trial, task)) &&
        unfound.every(({ pattern }) => holds(textsOfTrial(trial), pattern)),
    );
    const models = data.models.filter(({ name }, index) => {
      const cell = task.cells[index];
      if (!cell || (model && name !== model)) return false;
      const isWhole = unfound.length === 0 && !particulars;
      if (isWhole && (!outcome || (!data.hasAnswers && outcome.isIn?.(cell)))) return true;
      return trials.some((trial) => trial.model === name);
    });
    return models.length > 0 ? { task, trials, models } : [];
  });
}

/** @param {State} state */
function drawFilters(state) {
  const filters = filtersIn(state);
  const chosen = filters.category && state.category ? [state.category] : [];
  const categories = [...new Set([...data.tasks.map(({ category }) => category), ...chosen])];
  /** @type {Record<string, string[][]>} */
  const choices = {
    model: data.models.map(({ name }) => [name, name]),
    category: categories.sort(new Intl.Collator("en", { numeric: true }).compare).map((name) => [name, name]),
    outcome: offeredOutcomes().map(({ key, label }) => [key, label]),
  };
  for (const select of /** @type {HTMLSelectElement[]} */ (findAll("#filters select"))) {
    const wanted = [["", "All"], ...choices[select.name]];
    // Options are left alone unless there are new ones: the list may be open.
    if (String(Array.from(select.options, ({ value }) => value)) !== String(wanted.map(([value]) => value))) {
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
  Object.assign(find("#particulars"), { textContent: filters.particulars?.text, hidden: !filters.particulars });
  find("#clear").hidden = !Object.values(filters).some(Boolean);
}

addView(filtersAnd(), drawFilters);
find("#filters").addEventListener("submit", (event) => event.preventDefault());
find("#filters").addEventListener("input", (event) => {
  const control = /** @type {HTMLInputElement} */ (event.target);
  setStateAt(control, { [control.name]: control.value, rows: "" });
});
onClick("#clear", (button) => {
  find("#filters select").focus();
  setStateAt(button, NO_FILTERS);
});
