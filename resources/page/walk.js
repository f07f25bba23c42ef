/** Which answers the task view shows, and which come before and after them. */
import { data } from "./data.js";
import { filtersIn, findMatches } from "./filters.js";

/** @import { Row, Trial } from "./data.js" */
/** @import { State } from "./state.js" */

/**
 * The failures that pass the filters, in the grid's order. With another outcome chosen, the trials of that outcome;
 * and where nothing failed, every answer.
 * @param {State} state
 */
export function walkFor(state) {
  const filters = filtersIn(state);
  const trials = findMatches(filters).flatMap((match) => match.trials);
  if (filters.outcome) return { noun: filters.outcome.noun, trials };
  if (filters.particulars) return { noun: "answer", trials };
  const failures = trials.filter(({ isFailure }) => isFailure);
  return failures.length > 0 ? { noun: "failure", trials: failures } : { noun: "answer", trials };
}

/**
 * The one that was named or, failing that, the one in question: among those that pass the filters, a wrong answer
 * before any other failure.
 * @param {Row} task
 * @param {State} state
 * @returns {Trial | undefined}
 */
export function firstAnswer(task, state) {
  const own = task.trials.filter(({ model }) => model === state.focus);
  const named = own.find(({ number }) => number === state.trial);
  const hasCell = task.cells[data.models.findIndex(({ name }) => name === state.focus)];
  if (named || (hasCell && own.length === 0)) return named;
  const matching = findMatches(filtersIn(state), [task])[0]?.trials ?? [];
  const weight = (/** @type {Trial} */ trial) =>
    4 * Number(matching.includes(trial)) + 2 * Number(trial.isFailure) + Number(trial.status === "fail");
  return (own.length > 0 ? own : task.trials).toSorted((a, b) => weight(b) - weight(a))[0];
}

/**
 * The answer to set beside the first: the one that was named, else one that went the other way.
 * @param {Row} task
 * @param {Trial} first
 * @param {State} state
 * @returns {Trial | undefined}
 */
export function secondAnswer(task, first, { vs, vstrial }) {
  const weight = (/** @type {Trial} */ trial) =>
    (trial.model === vs ? 4 + 2 * Number(trial.number === vstrial) : 0) +
    Number(first.passed ? trial.status === "fail" : trial.passed === true);
  return task.trials.filter((trial) => trial !== first).sort((a, b) => weight(b) - weight(a))[0];
}

/** @param {Trial} trial */
export const stateOf = ({ task, model, number }) => ({ task, focus: model, trial: number });
