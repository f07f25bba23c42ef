/** A small chart for each model and benchmark, all on the same time axis. */
import { line, polyline, rateChart, scale, text } from "../page/charts.js";
import { find, html, refill, svg } from "../page/dom.js";

/** @import { Point, Trend } from "../../plugins/commands/dashboard/trends.ts" */

const DAY_MS = 86_400_000;
const COLOURS = 4;

/**
 * @param {HTMLElement} holder
 * @param {Trend} trend
 * @param {number[]} span
 */
function drawTrend(holder, { model, benchmark, points }, [from, to]) {
  const title = `${model} on ${benchmark}, over time`;
  const { chart, area, y } = rateChart(holder, { height: 170, lowest: 0, step: 0.5, title, role: "group" });
  const position = scale(from - 1, to + 1, area.left + 10, area.right - 10);
  const place = (/** @type {Point} */ point) => ({ ...point, x: position(Date.parse(point.time)), y: y(point.rate) });
  // The newest measurement keeps the first colour.
  const measures = [...new Set(points.map(({ measure }) => measure).reverse())];
  for (const [index, measure] of measures.entries()) {
    const own = points.filter((point) => point.measure === measure).map(place);
    const whiskers = own.map(({ x, ci }) => line("whisker", x, y(ci[0]), x, y(ci[1])));
    const links = own.map(({ run, label, x, y }) => {
      const circle = svg("circle", { cx: x, cy: y, r: 4, class: "solid" }, svg("title", {}, label));
      return svg("a", { href: `/runs/${encodeURIComponent(run)}`, "aria-label": `${model}, ${label}` }, circle);
    });
    chart.append(svg("g", { class: `line-${index % COLOURS}` }, whiskers, own.length > 1 && polyline(own), links));
  }
  const { format } = new Intl.DateTimeFormat(undefined, {
    dateStyle: "medium",
    timeStyle: to - from < 2 * DAY_MS ? "short" : undefined,
  });
  const ends = to > from ? [text(0, area.bottom + 18, "start", format(from))] : [];
  chart.append(...ends, text(area.right, area.bottom + 18, "end", format(to)));
}

/** @param {Set<string | undefined>} runs Those that the search has left. */
export function drawTrends(runs) {
  const trends = /** @type {Trend[]} */ (JSON.parse(find("#data-trends").textContent))
    .map((trend) => ({ ...trend, points: trend.points.filter(({ run }) => runs.has(run)) }))
    .filter(({ points }) => points.length > 0);
  const times = trends.flatMap(({ points }) => points.map(({ time }) => Date.parse(time))).sort((a, b) => a - b);
  const holders = trends.map(({ model, benchmark, points }) => {
    const name = html("span", {}, model, " ", html("small", {}, benchmark));
    return html("div", {}, html("h3", {}, name, html("span", { title: "The latest rate" }, points.at(-1)?.percent)));
  });
  refill(find("#history"), holders);
  for (const [index, trend] of trends.entries()) drawTrend(holders[index], trend, [times[0], times[times.length - 1]]);
}
