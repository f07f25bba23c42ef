/** A small chart for each model and benchmark, all on the same time axis. */
import { line, polyline, rateChart, scale, text } from "../page/charts.js";
import { count, find, html, refill, svg } from "../page/dom.js";

/** @import { Point, Trend } from "../../plugins/commands/dashboard/trends.ts" */

const DAY_MS = 86_400_000;
const COLOURS = 3;

/**
 * The latest point, passing over runs on a small part of the tasks, such as a smoke test.
 * @param {Point[]} points
 */
function mainPoint(points) {
  const most = Math.max(...points.map(({ tasks }) => tasks));
  return points.findLast(({ tasks }) => tasks > most / 2) ?? points[0];
}

/**
 * @param {HTMLElement} holder
 * @param {Trend} trend
 * @param {number[]} span
 */
function drawTrend(holder, { model, benchmark, points }, [from, to]) {
  const title = `${model} on ${benchmark}, over time`;
  const lowest = Math.min(0.8, Math.floor(Math.min(...points.map(({ ci }) => ci[0])) * 5) / 5);
  const { chart, area, y } = rateChart(holder, { height: 170, lowest, step: (1 - lowest) / 2, title, role: "group" });
  const position = scale(from - 1, to + 1, area.left + 10, area.right - 10);
  const place = (/** @type {Point} */ point) => ({ ...point, x: position(Date.parse(point.time)), y: y(point.rate) });
  const measures = [...new Set([mainPoint(points), ...points.toReversed()].map(({ measure }) => measure))];
  const legend = holder.appendChild(html("p", { class: "legend note" }));
  const { format } = new Intl.DateTimeFormat(undefined, {
    dateStyle: "medium",
    timeStyle: to - from < 2 * DAY_MS ? "short" : undefined,
  });
  for (const [index, measure] of measures.entries()) {
    const own = points.filter((point) => point.measure === measure).map(place);
    const whiskers = own.map(({ x, ci }) => line("whisker", x, y(ci[0]), x, y(ci[1])));
    const links = own.map(({ run, label, x, y }) => {
      const circle = svg("circle", { cx: x, cy: y, r: 4, class: "solid" }, svg("title", {}, label));
      return svg("a", { href: `/runs/${encodeURIComponent(run)}`, "aria-label": `${model}, ${label}` }, circle);
    });
    const colour = { class: `line-${Math.min(index, COLOURS)}` };
    chart.append(svg("g", colour, whiskers, own.length > 1 && polyline(own), links));
    const name = `${count(own[0].tasks, "task")}, from ${format(Date.parse(own[0].time))}`;
    if (index <= COLOURS) legend.append(html("span", colour, index < COLOURS ? name : "earlier settings or tasks"));
  }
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
    const { percent, tasks } = mainPoint(points);
    return html(
      "div",
      {},
      html("h3", {}, name, html("span", {}, percent, html("small", {}, ` of ${count(tasks, "task")}`))),
    );
  });
  refill(find("#history"), holders);
  for (const [index, trend] of trends.entries()) drawTrend(holders[index], trend, [times[0], times[times.length - 1]]);
}
