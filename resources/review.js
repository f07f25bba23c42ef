/** The review page: shows one answer at a time, and sends each verdict to the server. */
import { count, fill, find, findAll, html, isShortcut, refill } from "./page/dom.js";
import { renderMarkdown } from "./page/markdown.js";
import { renderRaw } from "./page/marks.js";
import { keep, recover, save, unsaved } from "./review-saving.js";

/** @import { Turn } from "../plugins/commands/review/exhibits.ts" */
/** @import { Card, Change, Mark, Outcome } from "../plugins/commands/review/site.ts" */

/** How much of each end of a long text is shown, since a question comes before its context or after it. */
const FOLDED_END = innerWidth < 800 ? 200 : 400;
const TYPING_PAUSE_MS = 1500;

/** @type {Card[]} */
const cards = JSON.parse(find("#data").textContent ?? "");
/** @type {HTMLInputElement} */
const note = find("#note");
const view = { position: 0, isWhole: false, isRaw: false, isComparing: false };
/** @type {Outcome["differences"]} */
let differences = {};

/**
 * The next answer that has no verdict, or the end.
 * @param {number} after
 */
function nextOpen(after = -1) {
  const open = [...cards.keys()].filter((index) => cards[index].passed === null);
  return open.find((index) => index > after) ?? open[0] ?? cards.length;
}

/** The places that Back and Next lead through, with the end. */
const stops = () =>
  [...cards.keys(), cards.length].filter((at) => !view.isComparing || !cards[at] || differences[cards[at].id]);
/** @param {Card} card */
const wordFor = ({ passed }) => (passed === null ? "" : passed ? "pass" : "fail");

/** @param {string} text */
function renderFolded(text) {
  const hidden = text.length - 2 * FOLDED_END;
  if (view.isWhole || hidden < FOLDED_END) return html("div", { class: "text" }, text);
  const fold = html("button", { class: "button fold" }, `Show ${hidden.toLocaleString("en")} more characters`);
  const folded = html("div", { class: "text" }, `${text.slice(0, FOLDED_END)}…`, fold, `…${text.slice(-FOLDED_END)}`);
  fold.addEventListener("click", () => refill(folded, text));
  return folded;
}

/**
 * The page asks nothing of the network, so a file on the web is only named.
 * @param {string} name
 */
function renderFile(name) {
  const image = html("img", { alt: "An image that the model was given" });
  const button = html("button", { class: "picture", title: "Enlarge" }, image);
  button.addEventListener("click", () => {
    refill(find("#enlarged"), image.cloneNode());
    /** @type {HTMLDialogElement} */ (find("#enlarged")).showModal();
  });
  if (name.startsWith("data:image/")) return fill(button, {}, [fill(image, { src: name })]);
  if (name.startsWith("files/")) return html("p", {}, html("a", { href: name, target: "_blank" }, "Attached PDF"));
  if (!name.startsWith("images/")) return html("p", { class: "note" }, `Attached: ${name.slice(0, 300)}`);
  fetch(name).then(async (response) => response.ok && fill(image, { src: await response.text() }));
  return button;
}

/**
 * @param {Turn[]} turns
 * @param {(turn: Turn) => Element} renderText
 */
const renderTurns = (turns, renderText) =>
  turns.map((turn) =>
    html(
      "div",
      { class: "turn" },
      turns.length > 1 && html("div", { class: "role" }, turn.role),
      turn.text.trim() ? renderText(turn) : turn.calls.length === 0 && html("p", { class: "note" }, "No text."),
      turn.calls.map((call) =>
        html("div", { class: "call" }, html("div", { class: "role" }, "tool call"), renderRaw(call)),
      ),
      turn.files.map(renderFile),
    ),
  );

/** @param {Card} card */
function drawCard({ id, prompt, tools, criteria, reference, answer, isCutOff }) {
  /** @param {Turn} turn */
  const renderAsked = ({ text }) => renderFolded(text);
  /** @param {Turn} turn */
  const renderGiven = ({ role, text }) =>
    role === "assistant" ? (view.isRaw ? renderRaw : renderMarkdown)(text) : renderFolded(text);
  /** @param {string} text */
  const listItem = (text) => html("li", {}, text);
  refill(find("#prompt"), renderTurns(prompt, renderAsked));
  /** @param {Card["tools"][number]} tool */
  const renderTool = ({ text, parameters }) =>
    html(
      "li",
      {},
      text,
      parameters && html("details", { open: view.isWhole }, html("summary", {}, "Parameters"), renderRaw(parameters)),
    );
  refill(find("#tools"), tools.map(renderTool));
  refill(find("#criteria"), criteria.map(listItem));
  refill(find("#reference"), reference && renderFolded(reference));
  refill(find("#answer"), renderTurns(answer, renderGiven));
  find("#cut").hidden = !isCutOff;
  refill(find("#difference"), view.isComparing && differences[id]);
}

function drawEnd() {
  const passed = cards.filter((card) => card.passed).length;
  refill(find("#outcome"), `You passed ${passed} and failed ${cards.length - passed}.`);
  const buttons = cards.map((card, index) => {
    const attributes = { class: `button ${wordFor(card)}`, "aria-label": `Answer ${index + 1}: ${wordFor(card)}` };
    const button = html("button", attributes, `${index + 1} ${card.passed ? "✓" : "✗"}`);
    button.addEventListener("click", () => goTo(index));
    return button;
  });
  refill(find("#verdicts"), buttons);
  drawFigures();
}

/** The server has figures only once it has every verdict. */
async function drawFigures() {
  find("#figures").hidden = true;
  const response = unsaved.size > 0 ? undefined : await fetch("/outcome").catch(() => undefined);
  if (!response?.ok) return;
  /** @type {Outcome} */
  const outcome = await response.json();
  differences = outcome.differences;
  const total = Object.keys(differences).length;
  refill(
    find("#rates"),
    outcome.rates.map((rate) => html("p", {}, rate)),
  );
  refill(find("#decision"), outcome.decision);
  refill(fill(find("#compare"), { hidden: total === 0 }), `Step through ${count(total, "disagreement")}`);
  find("#figures").hidden = false;
}

function drawProgress() {
  const { position } = view;
  const left = cards.filter(({ passed }) => passed === null).length;
  refill(find("#position"), cards[position] ? `Answer ${position + 1} of ${cards.length}` : "All reviewed");
  refill(find("#tally"), left > 0 && `${left} to go`);
  refill(find("#saved"), unsaved.size > 0 ? "Saving…" : "Every verdict is saved in reviews.jsonl.");
  refill(
    find("#progress"),
    cards.map((card, index) => html("i", { class: index === position ? "current" : wordFor(card) })),
  );
}

function draw() {
  const card = cards.at(view.position);
  find("#end").hidden = card !== undefined;
  for (const part of findAll("#card, #views, #next, #noting, #undo, #pass, #fail")) part.hidden = !card;
  fill(find("#back"), { disabled: view.position <= stops()[0] });
  for (const button of findAll("#next, #undo")) fill(button, { disabled: card?.passed === null });
  fill(find("#pass"), { "aria-pressed": String(card?.passed === true) });
  fill(find("#fail"), { "aria-pressed": String(card?.passed === false) });
  fill(find("#whole"), { "aria-pressed": String(view.isWhole) });
  fill(find("#raw"), { "aria-pressed": String(view.isRaw) });
  note.value = card?.note ?? "";
  if (card) drawCard(card);
  else drawEnd();
  drawProgress();
}

/** Leaves the keys to the page, and the arrows to the answer. */
const focusPage = () => find(cards[view.position] ? "#given" : "#end").focus({ preventScroll: true });

/** @param {number} position */
function goTo(position) {
  focusPage(); // A note that is being typed ends here, while its own answer is still shown.
  view.position = position;
  view.isComparing &&= position < cards.length;
  draw();
  for (const part of findAll("main, .pane")) part.scrollTo(0, 0);
  focusPage();
}

/**
 * @param {string} selector
 * @param {string} text
 */
const announce = (selector, text) => refill(fill(find(selector), { hidden: !text }), text);

/**
 * Takes in what is stored. The answer in sight keeps what the reviewer has seen, unless it is the one that was saved.
 * @param {Record<string, Mark>} marks
 * @param {Change} change
 */
function takeMarks(marks, change) {
  if (change.passed !== change.seen.passed && change.passed !== marks[change.id].passed) {
    const place = cards.findIndex(({ id }) => id === change.id) + 1 || "of an earlier page";
    announce("#notice", `Answer ${place} was decided in another tab first, and that stands. Go back to change it.`);
  }
  for (const [index, card] of cards.entries()) {
    const [mark, isInSight] = [marks[card.id], index === view.position];
    if (!mark || unsaved.has(card) || (isInSight && card.id !== change.id)) continue;
    const isNews = card.passed !== mark.passed || card.note.trim() !== mark.note;
    Object.assign(card, isNews && mark, { seen: mark });
    if (isInSight && isNews) draw();
  }
}

/** @param {Card} card */
const store = (card) =>
  save(card, (reply, change) => {
    announce("#trouble", typeof reply === "string" ? `Not saved yet. ${reply}` : "");
    if (typeof reply !== "string") takeMarks(reply, change);
    if (cards[view.position]) drawProgress();
    else goTo(nextOpen());
  });

/** The end comes only once no answer is left open. */
function goOn() {
  const next = stops().find((at) => at > view.position) ?? cards.length;
  goTo(next < cards.length ? next : nextOpen());
}

/** @param {boolean | null} passed */
function decide(passed) {
  announce("#notice", "");
  store(Object.assign(cards[view.position], { passed }));
  if (passed === null) draw();
  else if (view.isComparing) goOn();
  else goTo(nextOpen(view.position));
}

function compare() {
  view.isComparing = true;
  goTo(stops()[0]);
}

/** @param {"isWhole" | "isRaw"} setting */
function toggle(setting) {
  view[setting] = !view[setting];
  draw();
}

/** @type {[selector: string, keys: string[], act: () => void][]} */
const CONTROLS = [
  ["#pass", ["p"], () => decide(true)],
  ["#fail", ["f"], () => decide(false)],
  ["#back", ["arrowleft", "b"], () => goTo(stops().findLast((at) => at < view.position) ?? 0)],
  ["#undo", ["z"], () => decide(null)],
  ["#compare", ["d"], compare],
  ["#next", ["arrowright"], goOn],
  ["#noting", ["n"], () => note.focus()],
  ["#whole", ["u"], () => toggle("isWhole")],
  ["#raw", ["r"], () => toggle("isRaw")],
];
for (const [selector, , act] of CONTROLS) {
  // The second half of a double click would decide on an answer that nobody has read.
  find(selector).addEventListener(
    "click",
    ({ detail }) => (detail < 2 || !["#pass", "#fail"].includes(selector)) && act(),
  );
}
find("#enlarged").addEventListener("click", () => /** @type {HTMLDialogElement} */ (find("#enlarged")).close());

document.addEventListener("keydown", (event) => {
  if (event.target === note && ["Enter", "Escape"].includes(event.key) && !event.isComposing) return focusPage();
  const [selector] = CONTROLS.find(([, keys]) => keys.includes(event.key.toLowerCase())) ?? [];
  // A key that is held down must not decide on answers that nobody has read.
  if (
    !selector ||
    !isShortcut(event) ||
    find("#enlarged").checkVisibility() ||
    (event.repeat && !event.key.startsWith("Arrow"))
  )
    return;
  event.preventDefault();
  if (find(selector).checkVisibility()) find(selector).click();
});

let typing = 0;
note.addEventListener("input", () => {
  const card = Object.assign(cards[view.position], { note: note.value });
  keep(card);
  clearTimeout(typing);
  typing = window.setTimeout(store, TYPING_PAUSE_MS, card);
});
note.addEventListener("change", () => {
  clearTimeout(typing);
  store(cards[view.position]);
});

goTo(nextOpen());
const recovered = await recover();
for (const { reply, change } of recovered) {
  if (typeof reply === "string") announce("#notice", `This browser keeps a review that is not saved. ${reply}`);
  else takeMarks(reply, change);
}
if (recovered.length > 0) goTo(nextOpen());
