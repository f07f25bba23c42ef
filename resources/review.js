/** The review page: shows one answer at a time, and sends each verdict to the server. */
import { fill, find, findAll, html, isShortcut, refill } from "./page/dom.js";
import { renderMarkdown } from "./page/markdown.js";
import { renderRaw } from "./page/marks.js";

/** @import { Turn } from "../plugins/commands/review/exhibits.ts" */
/** @import { Card } from "../plugins/commands/review/site.ts" */

/** How much of each end of a long text is shown, since a question comes before its context or after it. */
const FOLDED_END = innerWidth < 800 ? 200 : 400;
const RETRY_MS = 1000;

/** @type {Card[]} */
const cards = JSON.parse(find("#data").textContent ?? "");
/** @type {HTMLInputElement} */
const note = find("#note");
const view = { position: 0, isWhole: false, isRaw: false };
/** @type {Card[]} Those whose verdict the server has yet to confirm, oldest first. */
const unsaved = [];

const firstOpen = () => [...cards, undefined].findIndex((card) => card?.passed === undefined);
/** @param {Card} card */
const wordFor = ({ passed }) => (passed === undefined ? "" : passed ? "pass" : "fail");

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
  if (name.startsWith("data:image/")) return fill(image, { src: name });
  if (name.startsWith("files/")) return html("p", {}, html("a", { href: name, target: "_blank" }, "Attached PDF"));
  if (!name.startsWith("images/")) return html("p", { class: "note" }, `Attached: ${name.slice(0, 300)}`);
  fetch(name).then(async (response) => response.ok && fill(image, { src: await response.text() }));
  return image;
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
function drawCard({ prompt, tools, criteria, reference, answer }) {
  /** @param {Turn} turn */
  const renderAsked = ({ text }) => renderFolded(text);
  /** @param {Turn} turn */
  const renderGiven = ({ role, text }) =>
    role === "assistant" ? (view.isRaw ? renderRaw : renderMarkdown)(text) : renderFolded(text);
  /** @param {string} text */
  const listItem = (text) => html("li", {}, text);
  refill(find("#prompt"), renderTurns(prompt, renderAsked));
  refill(find("#tools"), tools.map(listItem));
  refill(find("#criteria"), criteria.map(listItem));
  refill(find("#reference"), reference && renderFolded(reference));
  refill(find("#answer"), renderTurns(answer, renderGiven));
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
}

function drawProgress() {
  const { position } = view;
  const left = cards.filter(({ passed }) => passed === undefined).length;
  refill(find("#position"), cards[position] ? `Answer ${position + 1} of ${cards.length}` : "All reviewed");
  refill(find("#tally"), left > 0 && `${left} to go`);
  refill(find("#saved"), unsaved.length > 0 ? "Saving…" : "Every verdict is saved in reviews.jsonl.");
  refill(
    find("#progress"),
    cards.map((card, index) => html("i", { class: index === position ? "current" : wordFor(card) })),
  );
}

function draw() {
  const card = cards.at(view.position);
  find("#end").hidden = card !== undefined;
  for (const part of findAll("#card, #views, #next, #noting, #pass, #fail")) part.hidden = !card;
  fill(find("#back"), { disabled: view.position === 0 });
  fill(find("#next"), { disabled: card?.passed === undefined });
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
  draw();
  for (const part of findAll("main, .pane")) part.scrollTo(0, 0);
  focusPage();
}

/**
 * Why the verdict was not saved, or nothing.
 * @param {Card} card
 */
async function send({ id, passed, note }) {
  const request = { method: "POST", headers: { "content-type": "application/json" } };
  try {
    const response = await fetch("/reviews", { ...request, body: JSON.stringify({ id, passed, note }) });
    return response.ok ? "" : await response.text();
  } catch {
    return "The server has stopped. Start the review command again, and keep this page open.";
  }
}

/**
 * Sends verdicts in their order, and keeps trying, so that the reviewer never waits and none is lost.
 * @param {Card} card
 */
async function save(card) {
  if (unsaved.push(card) > 1) return;
  while (unsaved.length > 0) {
    const trouble = await send(unsaved[0]);
    refill(fill(find("#trouble"), { hidden: !trouble }), `Not saved yet. ${trouble}`);
    if (trouble) await new Promise((resume) => setTimeout(resume, RETRY_MS));
    else unsaved.shift();
    drawProgress();
  }
}

/** The end comes only once no answer is left open. */
const goOn = () => goTo(view.position + 1 < cards.length ? view.position + 1 : firstOpen());

/** @param {boolean} passed */
function decide(passed) {
  const card = cards[view.position];
  card.passed = passed;
  save(card);
  goOn();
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
  ["#back", ["arrowleft", "b"], () => goTo(view.position - 1)],
  ["#next", ["arrowright"], goOn],
  ["#noting", ["n"], () => note.focus()],
  ["#whole", ["u"], () => toggle("isWhole")],
  ["#raw", ["r"], () => toggle("isRaw")],
];
for (const [selector, , act] of CONTROLS) find(selector).addEventListener("click", act);

document.addEventListener("keydown", (event) => {
  if (event.target === note && ["Enter", "Escape"].includes(event.key) && !event.isComposing) return focusPage();
  const [selector] = CONTROLS.find(([, keys]) => keys.includes(event.key.toLowerCase())) ?? [];
  // A key that is held down must not decide on answers that nobody has read.
  if (!selector || !isShortcut(event) || (event.repeat && !event.key.startsWith("Arrow"))) return;
  event.preventDefault();
  if (find(selector).checkVisibility()) find(selector).click();
});

note.addEventListener("input", () => {
  cards[view.position].note = note.value;
});
note.addEventListener("change", () => {
  if (cards[view.position].passed !== undefined) save(cards[view.position]);
});
addEventListener("beforeunload", (event) => unsaved.length > 0 && event.preventDefault());

goTo(firstOpen());
