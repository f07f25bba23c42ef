/** What the template hands to the script, with the trials put under their tasks. */

/** @import { Task, TrialRecord } from "../../eval.ts" */

/**
 * @typedef {object} Facts
 * @property {number} bar
 * @property {string | null} pick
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
 * `place` is its position in the grid's order.
 * @typedef {Stored & Pick<TrialRecord, "task" | "model" | "trial" | "status" | "text" | "tool_calls">
 *   & { isFailure: boolean, place: number }} Trial
 */
/** @typedef {{ id: string, category: string, cells: (Cell | null)[], definition: Partial<Task>, trials: Trial[] }} Row */

/** @param {string} name */
export const readJson = (name) => JSON.parse(document.getElementById(`data-${name}`)?.textContent ?? "[]");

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
  const trials = tasks.flatMap((task) =>
    task.trials.sort((a, b) => Number(ranks.get(a.model)) - Number(ranks.get(b.model)) || a.trial - b.trial),
  );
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
