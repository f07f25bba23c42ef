/** Keeps a served page up to date in place: the sort, the focus, the scrolling and an open task all stay. */
import { find, findAll } from "../page/dom.js";
import { drawViews, keepingFocus } from "../page/state.js";

const PAUSE_MS = 1500;

/** Each part of the page as the server last gave it, before the script drew on it. */
const markup = new Map(findAll("main > *").map((part) => [part.id, part.outerHTML]));
/** @type {(() => void)[]} */
export const onNewData = [];

/** @param {string} address */
async function fetchText(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

/**
 * Puts in the parts that have changed. The one with the filters stays, since someone may be typing there.
 * @param {HTMLElement[]} parts
 */
function replaceParts(parts) {
  for (const old of findAll("main > *")) if (!parts.some(({ id }) => id === old.id)) old.remove();
  for (const [index, part] of parts.entries()) {
    const old = document.getElementById(part.id);
    if (old && (old.querySelector("#filters") || markup.get(part.id) === part.outerHTML)) continue;
    markup.set(part.id, part.outerHTML);
    const offsets = old ? findAll(".scroll", old).map((box) => [box.scrollLeft, box.scrollTop]) : [];
    old?.remove();
    find("main").insertBefore(part, find("main").children[index] ?? null);
    for (const [at, box] of findAll(".scroll", part).entries()) box.scrollTo(offsets[at]?.[0], offsets[at]?.[1]);
  }
}

/**
 * Keeps still the row under the pointer, or else the row or the part that a reader who has scrolled is at.
 * @param {() => void} change
 */
function keepingPlace(change) {
  const topOf = (/** @type {Element} */ element) => element.getBoundingClientRect().top;
  const isInSight = (/** @type {Element} */ each) =>
    scrollY > 0 && each.getBoundingClientRect().bottom > innerHeight / 3;
  const part = findAll("main > *").find(isInSight);
  const anchor = findAll("[data-row]:hover").at(0) ?? (part && (findAll("[data-row]", part).find(isInSight) ?? part));
  const top = anchor ? topOf(anchor) : 0;
  change();
  const now = findAll("[data-row], main > *").find(
    ({ id, dataset }) => id === anchor?.id && dataset.row === anchor.dataset.row,
  );
  if (now) for (const box of [now.closest(".scroll"), window]) box?.scrollBy(0, topOf(now) - top);
}

async function update() {
  const version = await fetchText(`${location.pathname.replace(/\/$/, "")}/version`);
  if (version === find("#data").dataset.version) return;
  const page = new DOMParser().parseFromString(await fetchText(location.pathname), "text/html");
  keepingPlace(() =>
    keepingFocus(() => {
      replaceParts(findAll("main > *", page));
      for (const read of onNewData) read();
      drawViews(true);
    }),
  );
}

let lastUpdate = Promise.resolve();

/** Updates take turns, so that an older page never replaces a newer one. */
export function refresh() {
  lastUpdate = lastUpdate.then(update, update);
  return lastUpdate;
}

/** A large run takes long to draw, and is then asked for less often. A server that is down may come back. */
async function follow() {
  const startedAt = performance.now();
  const isCurrent =
    document.hidden ||
    (await refresh().then(
      () => true,
      () => false,
    ));
  document.body.classList.toggle("disconnected", !isCurrent);
  setTimeout(follow, Math.max(PAUSE_MS, 4 * (performance.now() - startedAt)));
}
setTimeout(follow, PAUSE_MS);
