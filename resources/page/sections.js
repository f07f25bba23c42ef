/** The list of sections, the links within the page, and where a link to the page lands. */
import { find, findAll, html, onClick, refill } from "./dom.js";
import { addView, drawViews, readState, setState } from "./state.js";

/** @import { Changes } from "./state.js" */

const FILTERS = ["model", "category", "outcome", "q", "dataset", "field", "expected", "read", "slower"];
export const NO_FILTERS = Object.fromEntries([...FILTERS, "rows"].map((key) => [key, ""]));

/**
 * The keys of a view that follows the filters.
 * @param {string[]} others
 */
export const filtersAnd = (...others) => new RegExp(`^(${[...FILTERS, ...others].join("|")})$`);

/** @param {Element} control */
export const sectionOf = (control) => control.closest("[data-section]")?.getAttribute("data-section") ?? "";

/**
 * Changes the state, and notes the control's section, so that a link opens there.
 * @param {Element} control
 * @param {Changes} changes
 */
export const setStateAt = (control, changes) => setState({ ...changes, at: sectionOf(control) });

function goToSection() {
  const state = readState();
  const isFiltered = Object.keys(NO_FILTERS).some((key) => state[key]);
  const section = document.getElementById(`section-${state.at ?? (isFiltered && "by-task")}`);
  section?.scrollIntoView();
  section?.focus({ preventScroll: true });
}

function markCurrentSection() {
  const sections = findAll("[data-section]");
  const current = sections.findLast((each) => each.getBoundingClientRect().top < 150) ?? sections[0];
  const contents = find("#contents");
  for (const [index, link] of findAll("a", contents).entries()) {
    const isNew = sections[index] === current && !link.ariaCurrent;
    link.ariaCurrent = sections[index] === current ? "location" : null;
    if (isNew) contents.scrollLeft = link.offsetLeft - contents.clientWidth / 3;
  }
}

function drawContents() {
  const link = (/** @type {HTMLElement} */ section) =>
    html("a", { href: `#${new URLSearchParams({ at: sectionOf(section) })}` }, section.ariaLabel);
  refill(find("#contents"), findAll("[data-section]").map(link));
  markCurrentSection();
}

/**
 * Whether a click on a link is for this tab, in which case the script follows it and keeps the rest of the state.
 * @param {MouseEvent} event
 */
export function takeOver(event) {
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey);
  if (isPlain) event.preventDefault();
  return isPlain;
}

/** Draws the page for the first time. */
export function start() {
  addView(/^$/, drawContents);
  drawViews();
  // After a reload, the browser knows the very place.
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (arrival?.type === "navigate") goToSection();
  addEventListener("scroll", markCurrentSection);
  // A step of history with no state has not been seen yet. For any other, the browser knows the place.
  const noteStep = () => history.replaceState(history.state ?? {}, "");
  noteStep();
  addEventListener("hashchange", () => {
    if (!history.state) goToSection();
    noteStep();
  });
  onClick('a[href^="#"][href*="at="]:not([href^="#task="])', (link, event) => {
    if (!takeOver(event)) return;
    const wanted = readState(link.getAttribute("href") ?? "");
    history.pushState({}, "");
    setState({ ...(link.matches(".figure") && NO_FILTERS), ...wanted });
    goToSection();
  });
}
