/** The sign and the words for how a trial ended. Signs differ in shape, so that colour is never the only cue. */

import { html } from "./dom.js";

/** @import { Trial } from "./data.js" */

export const SIGNS = { pass: "✓", fail: "✗", mixed: "◐", error: "!", refused: "⊘", unscored: "–" };

/** @type {(kind: keyof typeof SIGNS, name: string) => HTMLElement} */
export const sign = (kind, name) =>
  html("span", { class: `sign ${kind}`, role: "img", "aria-label": name, title: name }, SIGNS[kind]);

const WORDS = { pass: "Passed", fail: "Failed", error: "Error", refused: "Refused", unscored: "Unscored" };

/** @param {Trial} trial */
export function describeOutcome({ status, passed, isFailure }) {
  if (status !== "refused") return WORDS[status];
  return `Refused, ${isFailure ? "which counts as 0" : passed ? "which counts as a pass" : "which is not counted"}`;
}

/** @param {Trial} trial */
export const reasonFor = (trial) => trial.error ?? trial.check_detail ?? trial.refusal_category ?? "";

/**
 * The checker's own verdict, whatever a review has made of it.
 * @param {Trial} trial
 */
export const wasPassed = ({ review, passed }) => review?.was ?? passed === true;

/** @param {Trial} trial */
export const checkersReason = (trial) => reasonFor(trial).replace(trial.review ? /^Overruled in review\. / : "", "");
