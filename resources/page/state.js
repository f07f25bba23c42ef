/** The URL's fragment is the only state, so a reload or a link gives the same view. */
import { findAll } from "./dom.js";

/** @typedef {Record<string, string | undefined>} State */
/** @typedef {Record<string, string | number | false | undefined>} Changes */

/** @type {{ keys: RegExp, draw(state: State): void, drawnFor?: string }[]} */
const views = [];

/** @returns {State} */
export const readState = (fragment = location.hash) => Object.fromEntries(new URLSearchParams(fragment.slice(1)));

/**
 * The fragment of today's state with these changes. An empty value takes its key out.
 * @param {Changes} changes
 */
export function fragmentFor(changes) {
  const entries = Object.entries({ ...readState(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries.map(([key, value]) => [key, String(value)]))}`;
}

/** @param {Changes} changes */
export function setState(changes) {
  history.replaceState(history.state, "", fragmentFor(changes));
  drawViews();
}

/**
 * Draws a part of the page whenever the state changes in a key that fits.
 * @param {RegExp} keys
 * @param {(state: State) => void} draw
 */
export function addView(keys, draw) {
  views.push({ keys, draw });
}

/**
 * What tells a control from the others of its part of the page, also once it has been drawn again.
 * @param {HTMLElement} control
 */
const nameOf = (control) =>
  [
    control.closest("[id]")?.id,
    control.tagName,
    control.dataset.key ?? control.ariaLabel ?? control.textContent,
  ].join();

/**
 * Gives the focus to the control that has taken the place of the one that had it.
 * @param {() => void} change
 */
export function keepingFocus(change) {
  const focused = document.activeElement;
  const name = focused instanceof HTMLElement && focused !== document.body && nameOf(focused);
  change();
  if (!name || focused === document.activeElement || document.activeElement !== document.body) return;
  findAll(focused.tagName)
    .find((control) => nameOf(control) === name)
    ?.focus({ preventScroll: true });
}

/** @param {boolean} isDataNew */
export function drawViews(isDataNew = false) {
  const state = readState();
  keepingFocus(() => {
    for (const view of views) {
      const own = JSON.stringify(Object.entries(state).filter(([key]) => view.keys.test(key)));
      if (own === view.drawnFor && !isDataNew) continue;
      view.drawnFor = own;
      view.draw(state);
    }
  });
}

addEventListener("hashchange", () => drawViews());
