/** What the judges found, by criterion: the rulings that decide a verdict, and a rubric's scores, which do not. */
import { flatten } from "./checks.js";
import { html } from "./dom.js";
import { sign } from "./outcomes.js";

/** @import { Check } from "../../eval.ts" */
/** @import { Ruling } from "../../plugins/lib/rulings.ts" */
/** @import { Trial } from "./data.js" */
/** @import { Child } from "./dom.js" */

/**
 * @param {string} judge
 * @param {{ error: string | null, rationale: string | null }} reply
 * @param {Child} finding
 * @param {Child[]} byCriterion
 * @param {string[]} criteria
 */
function drawReply(judge, { error, rationale }, finding, byCriterion = [], criteria = []) {
  const lines = byCriterion.map((each, at) =>
    html("li", {}, each, html("div", {}, criteria[at] ?? `Criterion ${at + 1}`)),
  );
  return html(
    "div",
    { class: "reply" },
    html(
      "p",
      {},
      html("strong", {}, judge),
      " ",
      error ? html("span", { class: "error" }, `failed: ${error}`) : finding,
    ),
    lines.length > 0 && html("ul", { class: "checks" }, lines),
    rationale && html("blockquote", {}, rationale),
  );
}

/** @param {Ruling} ruling */
const verdictsOf = ({ verdicts }) => /** @type {boolean[]} */ (verdicts ?? []);

/**
 * A ruling does not name its check. Checks are asked in order, so the nth question of a size is the nth such check.
 * @param {Ruling} ruling
 * @param {Ruling[]} rulings
 * @param {Check | undefined} checker
 */
function criteriaOf(ruling, rulings, checker) {
  const size = verdictsOf(ruling).length;
  const all = checker ? flatten(checker) : [];
  if (checker && !all.some(({ type }) => type === "judge")) return ["Gives the expected answer"]; // It decided a guess.
  const checks = all.filter(({ type, compare }) => type === "judge" && !compare);
  const lists = checks
    .map(({ criteria }) => /** @type {string[]} */ (criteria))
    .filter(({ length }) => length === size);
  const alike = rulings.filter((each) => verdictsOf(each).length === size);
  const questions = [...new Set(alike.map(({ question_hash }) => question_hash))];
  return questions.length === lists.length ? lists[questions.indexOf(ruling.question_hash)] : [];
}

/** @param {Ruling} ruling */
function describeComparison({ better, side }) {
  if (!better) return undefined;
  const finding = better === "tie" ? "finds a tie" : `prefers the ${better === side ? "answer" : "reference"}`;
  return `${finding}, with the answer as ${side}`;
}

/**
 * @param {Check | undefined} checker
 * @param {Trial} trial
 */
export function drawRulings(checker, { rulings }) {
  const replies = rulings?.map((ruling) => {
    const signs = verdictsOf(ruling).map((isMet) => (isMet ? sign("pass", "met") : sign("fail", "not met")));
    const finding = [describeComparison(ruling), ruling.self && html("small", {}, " on its own model")];
    return drawReply(ruling.judge, ruling, finding, signs, criteriaOf(ruling, rulings, checker));
  });
  return replies && [html("h4", {}, "The judges"), replies];
}

/**
 * @param {string[] | undefined} criteria
 * @param {Trial} trial
 */
export function drawRubric(criteria, { rubric = {}, model }) {
  const replies = Object.entries(rubric).map(([judge, reply]) => {
    const isOwn = reply.self ?? judge === model;
    const finding = [`${reply.score?.toFixed(1)} of 10`, isOwn && html("small", {}, " of itself, not counted")];
    const scores = reply.scores?.map((score) =>
      html("span", { class: `sign ${score < 5 ? "fail" : "score"}` }, String(score)),
    );
    return drawReply(judge, reply, finding, scores, criteria);
  });
  return replies.length > 0 && [html("h4", {}, "The rubric ", html("small", {}, "never decides a verdict")), replies];
}
