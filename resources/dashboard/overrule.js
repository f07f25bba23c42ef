/** Lets a person overrule the verdict that they are reading, with a reason. */
import { verdictExtras } from "../page/answer.js";
import { find, html, keyHint } from "../page/dom.js";
import { refresh } from "./live.js";

/** @import { Trial } from "../page/data.js" */

/** @type {Map<string, string>} By trial: what else its last overrule did. */
const remarks = new Map();
/** @param {Pick<Trial, "model" | "task" | "trial">} trial */
const nameOf = ({ model, task, trial }) => `${model} on ${task}, trial ${trial}`;

/**
 * Returns why it was not saved, or nothing.
 * @param {Trial} trial
 * @param {{ passed: boolean | null, note?: string }} verdict
 */
async function save({ model, task, trial, timestamp }, verdict) {
  const run = decodeURIComponent(location.pathname.replace("/runs/", ""));
  const body = JSON.stringify({ run, model, task, trial, timestamp, ...verdict });
  const request = { method: "POST", headers: { "content-type": "application/json" }, body };
  const response = await fetch("/overrule", request).catch(() => undefined);
  if (!response?.ok) return `Not saved: ${response ? await response.text() : "the server does not answer"}`;
  const turned = (await response.json()).map(nameOf).join("; ");
  remarks.set(nameOf({ model, task, trial }), turned && `This also turned the same answer of ${turned}.`);
  return "";
}

/**
 * @param {Trial} trial
 * @param {HTMLElement} opener
 */
function drawForm(trial, opener) {
  const attributes = {
    required: true,
    pattern: ".*\\S.*",
    "aria-label": "Reason",
    placeholder: "Why? This goes into reviews.jsonl",
  };
  const reason = /** @type {HTMLInputElement} */ (html("input", attributes));
  const submit = html("button", { class: "button primary" }, `Count as a ${trial.passed ? "fail" : "pass"}`);
  const fault = html("p", { role: "alert" });
  const form = html("form", { class: "row overrule" }, reason, submit, fault);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    fault.textContent = await save(trial, { passed: !trial.passed, note: reason.value.trim() });
    if (fault.textContent) return;
    opener.focus();
    form.remove();
    await refresh();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault(); // It would close the task.
    opener.focus();
    form.remove();
  });
  return form;
}

verdictExtras.push((trial) => {
  if (trial.passed === undefined) return undefined;
  const button = html("button", { class: "button", "aria-keyshortcuts": "o" }, "Overrule ", keyHint("o"));
  button.addEventListener("click", () => {
    const verdict = /** @type {HTMLElement} */ (button.closest(".verdict"));
    if (!verdict.querySelector("form")) verdict.append(drawForm(trial, button));
    find("input", verdict).focus();
  });
  const remark = html("small", { role: "status" }, remarks.get(nameOf(trial)));
  const undo = html("button", { class: "button" }, "Undo the review");
  undo.addEventListener("click", async () => {
    remark.textContent = await save(trial, { passed: null });
    if (!remark.textContent) await refresh();
  });
  return [trial.review && undo, button, remark];
});
