/** Puts each point's name in the nearest free spot of a chart, those of most weight first. */
import { line } from "./charts.js";
import { fill, findAll, svg } from "./dom.js";

/** @import { Area } from "./charts.js" */
/** @typedef {{ x: number, y: number, width: number, height: number }} Box */
/** @typedef {{ name: string, x: number, y: number, isPick: boolean, weight: number }} Point */

const LINE_HEIGHT = 14;
const CROWD = 16;

/** @type {(a: Box, b: Box) => boolean} */
const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/**
 * A long name is wrapped and never cut, since any part may be what tells it from another.
 * @param {string} name
 */
const linesOf = (name) => name.match(/.{1,28}$|.{10,27}[-/@:_ ]|.{1,28}/gsu) ?? [];

/**
 * Where a label of that size could go, nearest first. `edge` is where a line from the point would meet it.
 * @param {Point} point
 * @param {Box} size
 */
function spotsAround({ x, y }, { width, height }) {
  const spots = [];
  for (let rise = -200; rise <= 400; rise += 8) {
    for (const left of [x + 9, x - 9 - width, x - width / 2, x + 30, x - 30 - width]) {
      const edge = Math.min(Math.max(x, left), left + width);
      const distance = Math.hypot(edge - x, rise) + (Math.abs(rise) < 8 ? 8 : 0);
      spots.push({ x: left, y: y + rise - height / 2, width, height: height + 1, edge, distance });
    }
  }
  return spots.sort((a, b) => a.distance - b.distance);
}

/**
 * @param {SVGGraphicsElement} chart
 * @param {Area} area
 * @param {Point[]} points
 * @param {Box[]} obstacles
 */
export function drawLabels(chart, area, points, obstacles) {
  const taken = [...obstacles, ...points.map(({ x, y }) => ({ x: x - 6, y: y - 6, width: 12, height: 12 }))];
  const isFree = (/** @type {Box} */ spot) =>
    spot.x >= area.left &&
    spot.x + spot.width <= area.right &&
    spot.y >= 0 &&
    spot.y + spot.height <= area.bottom &&
    !taken.some((other) => overlap(spot, other));
  const whiskers = /** @type {SVGGraphicsElement[]} */ (findAll(".whisker", chart)).map((each) => each.getBBox());
  const isClear = (/** @type {Box} */ spot) => isFree(spot) && !whiskers.some((other) => overlap(spot, other));
  for (const point of points.toSorted((a, b) => b.weight - a.weight)) {
    if (point.weight < 2 && points.length > Math.max(CROWD, area.right / 20)) break;
    const lines = linesOf(point.name).map((part, index) => svg("tspan", { x: 0, y: index * LINE_HEIGHT }, part));
    const label = chart.appendChild(svg("text", { class: point.isPick ? "name pick" : "name" }, lines));
    const size = label.getBBox();
    // In a crowd, the lines to far labels would cross the others.
    const reach = points.length > CROWD && point.weight < 2 ? 20 : Infinity;
    const spots = spotsAround(point, size).filter(({ distance }) => distance <= reach);
    const spot = spots.find((each) => each.distance < 40 && isClear(each)) ?? spots.find(isFree);
    if (!spot) {
      label.remove(); // The point's tooltip and the ranking still name it.
      continue;
    }
    taken.push({ ...spot, x: spot.x - 4, width: spot.width + 8 });
    fill(label, { transform: `translate(${spot.x - size.x} ${spot.y - size.y})` });
    if (spot.distance > 20) chart.prepend(line("leader", point.x, point.y, spot.edge, spot.y + size.height / 2));
  }
}
