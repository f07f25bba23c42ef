/** Lone results files, the quick way to exact or very large inputs. */

const OUTCOMES = {
  P: { status: "pass", passed: true, score: 1 },
  F: { status: "fail", passed: false, score: 0, check_detail: "not what was asked" },
  E: { status: "error", error: "HTTP 500", answered: false, text: "", cost_usd: null, wall_clock_s: null },
  N: { status: "refused", refusal: true },
  R: { status: "refused", refusal: true, passed: false, score: 0 },
  U: { status: "unscored" },
};

/** One record. The outcome is Pass, Fail, Error, refusal with No verdict, Refusal scored as a failure, or Unscored. */
export const record = (model, task, outcome, fields = {}) => ({
  ...{ model, task, trial: 1, timestamp: "2026-01-01T00:00:00.000Z", text: "an answer", answered: true },
  ...{ cost_usd: 0.01, spent_usd: 0, wall_clock_s: 1 },
  // An error has no cost or time, whatever the model's other records have.
  ...(outcome === "E" ? { ...fields, ...OUTCOMES.E } : { ...OUTCOMES[outcome], ...fields }),
});

/** A model's records on t01 and on. `tasks` holds a word a task, and a letter a trial: "PP PF". */
export const recordsOf = (model, tasks, fields = {}) =>
  tasks
    .trim()
    .split(/ +/)
    .flatMap((word, index) =>
      [...word].map((outcome, at) =>
        record(model, `t${String(index + 1).padStart(2, "0")}`, outcome, { trial: at + 1, ...fields }),
      ),
    );

/** `total` tasks of one trial, of which the first `passed` pass. */
export const passing = (passed, total) => "P ".repeat(passed) + "F ".repeat(total - passed);

export const jsonLines = (...records) =>
  records
    .flat()
    .map((each) => `${JSON.stringify(each)}\n`)
    .join("");

export const pickFields = (object, names) => Object.fromEntries(names.map((name) => [name, object[name]]));
export const byTask = (records, view = (record) => record) =>
  Object.fromEntries(records.map((record) => [record.task, view(record)]));
export const byName = (models) => Object.fromEntries(models.map((model) => [model.name, model]));
export const rounded = (numbers, digits = 4) => numbers.map((number) => Number(number.toFixed(digits)));
