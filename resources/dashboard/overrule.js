/** Lets a person overrule the verdict that they are reading, with a reason. */
import { verdictExtras } from "../page/answer.js";
import { find, html, keyHint } from "../page/dom.js";
import { refresh } from "./live.js";

/** @import { Trial } from "../page/data.js" */

/**
 * @param {Trial} trial
 * @param {string} note
 */
async function save({ model, task, trial, timestamp, passed }, note) {
  const run = decodeURIComponent(location.pathname.replace("/runs/", ""));
  const body = JSON.stringify({ run, model, task, trial, timestamp, passed: !passed, note });
  const response = await fetch("/overrule", { method: "POST", headers: { "content-type": "application/json" }, body });
  if (!response.ok) throw new Error(await response.text());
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
    try {
      await save(trial, reason.value.trim());
    } catch (error) {
      fault.textContent = `Not saved: ${error instanceof TypeError ? "the server does not answer" : /** @type {Error} */ (error).message}`;
      return;
    }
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
  return button;
});
