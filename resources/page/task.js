/** The task view: opens and closes it, and draws what the fragment asks for. */
import { drawTrial } from "./answer.js";
import { data } from "./data.js";
import { count, fill, find, findAll, html, isShortcut, onClick, refill, targetOf } from "./dom.js";
import { filtersAnd, NO_FILTERS, sectionOf, takeOver } from "./sections.js";
import { addView, fragmentFor, readState, setState } from "./state.js";
import { drawAnswerList, drawBar, drawChooser } from "./task-controls.js";
import { firstAnswer, secondAnswer, stateOf, walkFor } from "./walk.js";

/** @import { Row, Trial } from "./data.js" */
/** @import { Changes, State } from "./state.js" */

const CLOSED = { task: "", focus: "", trial: "", vs: "", vstrial: "" };
const dialog = /** @type {HTMLDialogElement} */ (find("#detail"));
const bar = html("header", { id: "detail-bar" });
const list = html("nav", { id: "answer-list", "aria-label": "Answers to this task" });
const answers = html("div", { id: "answers" });
fill(dialog, {}, [bar, list, answers]);

/**
 * An open task is one step of history above the report, so that Back closes it, also where a link led straight to it.
 */
function putAboveReport() {
  if (history.state?.isAboveReport) return;
  const fragment = location.hash;
  history.replaceState(history.state, "", fragmentFor({ ...CLOSED, at: readState().at ?? "by-task" }));
  history.pushState({ isAboveReport: true }, "", fragment);
}

/**
 * So that a link, or new data for the page, shows these very answers.
 * @param {Trial} first
 * @param {Trial | undefined} second
 */
function nameInFragment(first, second) {
  const fragment = fragmentFor({ ...stateOf(first), ...(second && { vs: second.model, vstrial: second.number }) });
  if (fragment !== location.hash) history.replaceState(history.state, "", fragment);
}

/**
 * Scrolls to what was searched for, else to what failed, else to the answer if it would be out of sight.
 * @param {HTMLElement} article
 */
function revealPointOf(article) {
  const mark = [".answer .hit", "mark.failed", ".panes mark"].map((each) => article.querySelector(each)).find(Boolean);
  const answer = find(".answer", article);
  const isFarDown = answer.getBoundingClientRect().top > find(".panes", article).getBoundingClientRect().bottom - 120;
  mark?.classList.add("current");
  if (mark) mark.scrollIntoView({ block: "center", inline: "nearest" });
  else if (isFarDown) answer.scrollIntoView({ block: "start" });
}

/**
 * @param {Row | undefined} task
 * @param {Trial[]} shown
 * @param {State} state
 */
function drawAnswers(task, shown, state) {
  // New data for a run in progress must not move the text that someone is reading.
  const content = JSON.stringify([shown.map((trial) => ({ ...trial, place: 0 })), state.raw, state.q]);
  if (content === drawnContent) return;
  drawnContent = content;
  if (!task || shown.length === 0) {
    return refill(
      answers,
      html("p", { class: "note" }, "These trials are not in the page; results.jsonl has all of a run's."),
    );
  }
  const articles = shown.map((trial, side) => {
    const parts = drawTrial(task, trial, { ...state, vs: shown[1]?.model }, drawChooser(task, shown, side));
    return html("article", { id: `answer-${side + 1}`, "aria-label": trial.model }, parts);
  });
  refill(answers, articles);
  for (const article of articles.toReversed()) revealPointOf(article);
}
let drawnContent = "";

/** @param {State} state */
function drawTask(state) {
  if (!state.task) {
    drawnContent = "";
    return dialog.close();
  }
  putAboveReport();
  const task = data.tasksById.get(state.task);
  const first = task && firstAnswer(task, state);
  const second = task && first && state.vs ? secondAnswer(task, first, state) : undefined;
  const shown = [first, second].filter((trial) => trial !== undefined);
  if (first) nameInFragment(first, second);
  const wasOpen = dialog.open;
  dialog.classList.toggle("comparing", second !== undefined);
  refill(bar, drawBar(task, shown, state));
  refill(list, task && drawAnswerList(task, first));
  if (!wasOpen) dialog.showModal();
  drawAnswers(task, shown, state);
  list.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  if (!wasOpen) focusOnReading();
}

/** So that the space bar and the arrow keys scroll the conversation. */
const focusOnReading = () => findAll(".conversation", answers)[0]?.focus({ preventScroll: true });

function drawInvitation() {
  const failures = data.trials.filter(({ isFailure }) => isFailure).length;
  const label = failures > 1 ? `Read the ${count(failures, "failure")}` : "Read the failure";
  Object.assign(find("#read-failures"), { textContent: label, hidden: failures === 0 });
}

/**
 * @param {Element} opener
 * @param {Changes} changes
 */
const openTask = (opener, changes) => setState({ ...CLOSED, ...changes, at: sectionOf(opener) });

/**
 * Goes to the next marked place, and round to the first.
 * @param {HTMLElement} button
 */
function showNextMark(button) {
  const marks = findAll(".panes mark", button.closest("article") ?? answers);
  const next = marks[(marks.findIndex((mark) => mark.matches(".current")) + 1) % marks.length];
  for (const mark of marks) mark.classList.toggle("current", mark === next);
  next.scrollIntoView({ block: "center", inline: "nearest" });
}

addView(filtersAnd("raw", ...Object.keys(CLOSED)), drawTask);
addView(/^$/, drawInvitation);

onClick("#grid button", (cell) => openTask(cell, { task: cell.dataset.task, focus: cell.dataset.model }));
onClick('a[href^="#task="]', (link, event) => {
  const wanted = readState(link.getAttribute("href") ?? "");
  if (takeOver(event)) openTask(link, { ...(wanted.outcome && NO_FILTERS), ...wanted });
});
onClick("#read-failures", (button) => {
  openTask(button, { ...stateOf(walkFor({}).trials[0]), ...NO_FILTERS });
});
onClick("[data-set]", (control) => setState(JSON.parse(control.dataset.set ?? "")));
onClick(".next-mark", showNextMark);
onClick("#close", () => dialog.close());
dialog.addEventListener("close", () => !dialog.open && readState().task && history.back());
dialog.addEventListener("change", (event) => {
  const chooser = targetOf(event, ".verdict select");
  if (chooser instanceof HTMLSelectElement) setState(JSON.parse(chooser.value));
});
addEventListener("keydown", (event) => {
  if (!isShortcut(event) || !/^[a-z]$/.test(event.key)) return;
  if (!dialog.open) {
    const [first] = event.key === "j" ? walkFor(readState()).trials : [];
    return first && openTask(find("#grid"), stateOf(first));
  }

  const [control] = findAll(`[aria-keyshortcuts="${event.key}"]`, dialog);
  if (!control) return;
  event.preventDefault(); // The key must not be typed into a field that it opens.
  control.click();
  if (document.activeElement === document.body) focusOnReading();
});
