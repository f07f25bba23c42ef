/** A task's whole checker, with its settings, and the verdict that each part gave. */
import { asIndented } from "./conversation.js";
import { html } from "./dom.js";
import { fold } from "./folds.js";
import { renderRaw } from "./marks.js";
import { checkersReason, sign, wasPassed } from "./outcomes.js";

/** @import { Check } from "../../eval.ts" */
/** @import { Part } from "../../plugins/lib/verdicts.ts" */
/** @import { Trial } from "./data.js" */

const COMBINED = new Map(
  Object.entries({ all: "needs every part", any: "needs one part", mean: "of the parts' scores" }),
);

/** @type {(check: Check) => Check[]} */
export const flatten = (check) => [check, ...(check.checks ?? []).flatMap(flatten)];

/** @type {(score: number) => string} */
const asScore = (score) => String(Number(score.toFixed(3)));

/**
 * @param {Check | undefined} check
 * @param {number | undefined} score
 */
export function describeScore(check, score) {
  const threshold = typeof check?.threshold === "number" ? check.threshold : undefined;
  if (score === undefined || Number.isNaN(score) || (threshold === undefined && Number.isInteger(score)))
    return undefined;
  return `score ${asScore(score)}${threshold === undefined ? "" : `, passes at ${asScore(threshold)}`}`;
}

/**
 * The verdict of each of a check's parts, where the record tells. A record lists only the parts that ran, and a part
 * that ran alone has the verdict of the whole. No judge is asked once the free checks have settled the matter.
 * @param {Check[]} parts
 * @param {Part | undefined} verdict
 * @param {boolean} wasJudged
 */
function pairUp(parts, verdict, wasJudged) {
  const paid = parts.filter((part) => flatten(part).some(({ type }) => type === "judge"));
  const free = parts.length - paid.length;
  const given = (parts.length === 1 || (free === 1 && !wasJudged) ? undefined : verdict?.checks) ?? [];
  const isAlone = given.length === 0 && (parts.length === 1 || free <= 1);
  const skipped = paid.slice(Math.max(0, (isAlone ? 1 : given.length) - free));
  const ran = parts.filter((part) => !skipped.includes(part));
  const verdicts = isAlone ? [verdict] : given;
  return parts.map((part) => (verdicts.length === ran.length ? verdicts[ran.indexOf(part)] : undefined));
}

/** @param {Check} check */
function drawSettings({ type: _, label: __, checks: ___, ...settings }) {
  const rows = Object.entries(settings).map(([name, value]) => {
    const text = asIndented(Array.isArray(value) && value.length === 1 ? value[0] : value);
    const lines = text.split("\n").length;
    // A long `value` is most often the expected one, which is shown above.
    const shown = lines > (name === "value" ? 3 : 12) ? fold(name, `${lines} lines`, renderRaw(text)) : renderRaw(text);
    return html(
      "div",
      { class: text.length > 24 && "long" },
      html("dt", {}, name),
      html("dd", { class: name === "pattern" && name }, shown),
    );
  });
  return rows.length > 0 && html("dl", {}, rows);
}

/** @param {Part | undefined} verdict */
function drawSign(verdict) {
  if (!verdict) return sign("unscored", "no verdict");
  return verdict.passed ? sign("pass", "passed") : sign("fail", "failed");
}

/**
 * A part that passed keeps its settings a click away, so that what failed is in sight.
 * @param {Check | undefined} check
 * @param {Part | undefined} verdict
 * @param {boolean} wasJudged
 * @param {number[]} path
 * @returns {HTMLElement}
 */
function drawPart(check, verdict, wasJudged, path = []) {
  const score = describeScore(check, verdict && (verdict.score ?? Number(verdict.passed)));
  const remarks = html("small", {}, [check && COMBINED.get(check.type), score].filter(Boolean).join(" · "));
  const verdicts = pairUp(check?.checks ?? [], verdict, wasJudged);
  // Where the checker is not stored, or is a plug-in's own, the verdicts stand by themselves.
  const unpaired = verdicts.some(Boolean) ? [] : (verdict?.checks ?? []);
  const parts = [
    ...(check?.checks ?? []).map((part, index) => drawPart(part, verdicts[index], wasJudged, [...path, index + 1])),
    ...unpaired.map((part) => drawPart(undefined, part, wasJudged)),
  ];
  const isToldByParts = verdicts.some(Boolean) || unpaired.length > 0;
  const said = !isToldByParts && verdict?.detail.replace(check?.label ? `${check.label}: ` : "", "");
  const title = [check && [check.label, " ", html("code", {}, check.type), " "], remarks];
  const body = [said && html("p", { class: "said" }, said), check && drawSettings(check)];
  const isFolded = check && verdict?.passed && path.length > 0 && parts.length === 0;
  const content = isFolded ? fold(`check-${path.join("-")}`, title, body) : [html("p", {}, title), body];
  return html("li", {}, drawSign(verdict), html("div", {}, content, parts.length > 0 && html("ul", {}, parts)));
}

/**
 * @param {Check | undefined} checker
 * @param {Trial} trial
 */
export function drawChecks(checker, trial) {
  const { status, review, checks, rulings } = trial;
  // An overruled record has the person's score in place of the checker's.
  const score = review && review.was !== trial.passed ? Number.NaN : trial.score;
  const isGraded = status === "pass" || status === "fail";
  const verdict = isGraded ? { passed: wasPassed(trial), score, detail: checkersReason(trial), checks } : undefined;
  if (!checker && !checks) return undefined;
  return [html("h4", {}, "The check"), html("ul", { class: "checks" }, drawPart(checker, verdict, Boolean(rulings)))];
}
