/** The filters that only a link sets: the answers behind a cell of the label, field or latency tables. */
import { data } from "./data.js";

/** @import { Row, Trial } from "./data.js" */
/** @import { State } from "./state.js" */
/** @typedef {{ label?: { expected: string, read: string | null }, fields?: Record<string, boolean> }} Facts */

/** @param {Row} task */
const datasetOf = ({ id, category }) => (id.includes("/") ? id.slice(0, id.indexOf("/")) : category);

/** @type {(trial: Trial | undefined) => Facts} */
const factsOf = (trial) => trial?.facts ?? {};

/**
 * A trial with no answer has no facts, so what its task wants is taken from another.
 * @param {Row} task
 */
function wantedBy({ trials, definition }) {
  const { label, fields } = factsOf(trials.find((trial) => factsOf(trial).label ?? factsOf(trial).fields));
  return { label: label?.expected ?? String(definition.expected), fields };
}

/** @param {State} state */
export function particularsIn({ dataset, field, expected, read, slower }) {
  if (!data.hasAnswers || !(dataset || slower)) return undefined;
  const labels = new Set(data.tasks.filter((task) => datasetOf(task) === dataset).map((task) => wantedBy(task).label));
  /** @param {Trial} trial */
  const labelOf = (trial) => {
    const { label } = factsOf(trial);
    if (!label) return trial.isFailure && "(no answer)";
    return label.read !== null && labels.has(label.read) ? label.read : "(other)";
  };
  /** @type {(trial: Trial, task: Row, name: string) => boolean} */
  const hasWrong = (trial, task, name) => {
    const { fields } = factsOf(trial);
    return fields ? fields[name] === false : trial.isFailure && name in (wantedBy(task).fields ?? { [name]: true });
  };
  /** @type {(trial: Trial, task: Row) => unknown} */
  const fits = (trial, task) =>
    (!dataset || datasetOf(task) === dataset) &&
    (!field || hasWrong(trial, task, field)) &&
    (!expected || (wantedBy(task).label === expected && labelOf(trial))) &&
    (!read || labelOf(trial) === read) &&
    (!slower || (trial.status !== "error" && Number(trial.wall_clock_s) > Number(slower)));
  const told = [
    dataset,
    field && `${field} is wrong`,
    expected && `expected ${expected}`,
    read && `answered ${read}`,
    slower && `slower than ${slower} s`,
  ];
  return { fits, text: told.filter(Boolean).join(", ") };
}
