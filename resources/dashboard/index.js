/** The dashboard's own page: the list of runs, its search, and the trends of the runs that are found. */
import "./live.js";
import "../page/sorting.js";
import { onNewWidth } from "../page/charts.js";
import { count, find, findAll } from "../page/dom.js";
import { start } from "../page/sections.js";
import { addView, readState, setState } from "../page/state.js";
import { drawTrends } from "./trends.js";

/** @type {HTMLInputElement} */
const search = find("#filters input");
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const isoDates = new Intl.DateTimeFormat("sv"); // Swedish writes 2025-03-01.

/** In the reader's language and time zone. */
function drawDates() {
  for (const time of /** @type {HTMLTimeElement[]} */ (findAll("time"))) {
    const moment = Date.parse(time.dateTime);
    if (moment) time.textContent = dates.format(moment);
  }
}

/** A run is found if it holds every word. */
function drawFound() {
  const { q = "" } = readState();
  if (search.value !== q) search.value = q;
  const words = q.toLowerCase().split(/\s+/);
  const rows = findAll("[data-row]");
  for (const row of rows) {
    const day = Date.parse(find("time", row).getAttribute("datetime") ?? "") || 0;
    const spellings = [
      day && new Date(day).toLocaleDateString(undefined, { dateStyle: "full" }),
      day && isoDates.format(day),
    ];
    const held = [row.textContent, row.dataset.models, ...spellings].join(" ").toLowerCase();
    row.hidden = !words.every((word) => held.includes(word));
  }
  const found = rows.filter(({ hidden }) => !hidden);
  for (const status of findAll("#shown"))
    status.textContent = `Showing ${found.length} of ${count(rows.length, "run")}.`;
  drawTrends(new Set(found.map(({ dataset }) => dataset.row)));
}

addView(/^$/, drawDates);
addView(/^q$/, drawFound);
onNewWidth(drawFound);
search.addEventListener("input", () => setState({ q: search.value }));
find("#filters").addEventListener("submit", (event) => event.preventDefault());
start();
