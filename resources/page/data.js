/** What the template hands to the script, with the trials put under their tasks. */

/** @import { Task, TrialRecord } from "../../eval.ts" */

/**
 * @typedef {object} Facts
 * @property {number} bar
 * @property {string | null} pick
 * @property {{ from: string, to: string, lost: string[], gained: string[] } | null} switching
 * @property {{ cost: string[], latency: string[] }} pareto
 * @property {string[]} columns The ranking's.
 * @property {number} tasks In the whole run, which a page may hold only a part of.
 * @property {number} trials
 * @property {number} textLimit
 */
/**
 * @typedef {object} Model
 * @property {string} name
 * @property {string | null} variant
 * @property {number | null} rate
 * @property {[number, number] | null} ci
 * @property {number | null} cost
 * @property {number | null} latency
 * @property {string} [stopped_early]
 * @property {string[]} row In the ranking.
 */
/** @typedef {{ passed: number, scored: number, errors: number, refusals?: number }} Cell */
/** @typedef {{ [Key in keyof TrialRecord]?: NonNullable<TrialRecord[Key]> }} Stored A record, less its nulls. */
/**
 * `place` is its position in the grid's order. `number` is that of its trial, and "1.2" for a second trial 1, as a
 * results file may hold.
 * @typedef {Stored & Pick<TrialRecord, "task" | "model" | "trial" | "status" | "text" | "tool_calls" | "timestamp">
 *   & { isFailure: boolean, place: number, number: string }} Trial
 */
/** @typedef {{ id: string, category: string, cells: (Cell | null)[], definition: Partial<Task>, trials: Trial[] }} Row */

/** @param {string} name */
export const readJson = (name) => JSON.parse(document.getElementById(`data-${name}`)?.textContent ?? "[]");

/**
 * Sorts and numbers one task's trials.
 * @param {Trial[]} trials
 * @param {Map<string, number>} ranks
 */
function putInOrder(trials, ranks) {
  const rankOf = (/** @type {Trial} */ { model }) => ranks.get(model) ?? 0;
  trials.sort((a, b) => rankOf(a) - rankOf(b) || a.trial - b.trial || a.timestamp.localeCompare(b.timestamp));
  let repeat = 0;
  for (const [index, each] of trials.entries()) {
    repeat = trials[index - 1]?.model === each.model && trials[index - 1].trial === each.trial ? repeat + 1 : 1;
    each.number = repeat > 1 ? `${each.trial}.${repeat}` : String(each.trial);
  }
  return trials;
}

function readData() {
  /** @type {Model[]} */
  const models = readJson("models");
  /** @type {Row[]} */
  const tasks = readJson("tasks");
  const tasksById = new Map(tasks.map((task) => [task.id, Object.assign(task, { definition: {}, trials: [] })]));
  // Cells come in the order of the models' names.
  const names = models.map(({ name }) => name).sort();
  const columns = models.map(({ name }) => names.indexOf(name));
  for (const task of tasks) task.cells = columns.map((column) => task.cells[column]);
  const ranks = new Map(models.map(({ name }, rank) => [name, rank]));
  for (const definition of readJson("definitions")) Object.assign(tasksById.get(definition.id) ?? {}, { definition });
  for (const trial of /** @type {Trial[]} */ (readJson("trials"))) {
    if (ranks.has(trial.model)) tasksById.get(trial.task)?.trials.push(trial);
  }
  const trials = tasks.flatMap((task) => putInOrder(task.trials, ranks));
  for (const [place, trial] of trials.entries()) trial.place = place;
  return {
    facts: /** @type {Facts} */ (readJson("facts")[0]),
    models,
    tasks,
    tasksById: /** @type {Map<string, Row>} */ (tasksById),
    trials,
    images: /** @type {Map<string, string>} */ (new Map(readJson("images"))),
    /** False on a leaderboard. */
    hasAnswers: document.getElementById("data-trials") !== null,
  };
}

export const data = readData();
export const readDataAgain = () => Object.assign(data, readData());
