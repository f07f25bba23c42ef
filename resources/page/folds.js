/** Parts of the task view that fold away. Each stays as the reader left it from one answer to the next. */
import { html, onClick } from "./dom.js";
import { readState, setState } from "./state.js";

/** @import { Child } from "./dom.js" */

/**
 * It opens by itself where it holds something that is marked.
 * @param {string} name
 * @param {Child} title
 * @param {Child} content
 * @param {boolean} isOpenAtFirst
 */
export function fold(name, title, content, isOpenAtFirst = false) {
  const chosen = readState()[`open.${name}`];
  const summary = html("summary", { "data-key": name }, title);
  const details = html("details", {}, summary, html("div", { class: "folded" }, content));
  details.toggleAttribute("open", (chosen ? chosen === "1" : isOpenAtFirst) || details.querySelector("mark") !== null);
  return details;
}

onClick("summary[data-key]", (summary) => {
  const wasOpen = summary.parentElement?.hasAttribute("open");
  setState({ [`open.${summary.dataset.key}`]: wasOpen ? "0" : "1" });
});
