/** The parts of a chart whose vertical axis is a pass rate. */
import { svg } from "./dom.js";

/** @typedef {{ left: number, right: number, top: number, bottom: number }} Area */

/** @type {(share: number) => string} */
export const tickPercent = (share) => `${Number((Math.abs(share) * 100).toFixed(1))}%`;

/** @type {(from: number, to: number, start: number, end: number) => (value: number) => number} */
export const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);

/** @type {(kind: string, x1: number, y1: number, x2: number, y2: number) => SVGGraphicsElement} */
export const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });

/** @type {(x: number, y: number, anchor: string, content: string) => SVGGraphicsElement} */
export const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);

/** @param {{ x: number, y: number }[]} points */
export const polyline = (points) =>
  svg("polyline", { class: "joined", points: points.map(({ x, y }) => `${x},${y}`).join(" ") });

/**
 * Adds a chart's frame to `holder`, as wide as that is.
 * @param {Element} holder
 * @param {{ height: number, lowest: number, step: number, title: string, role?: string, lane?: number }} settings
 *   `lane` is room below the lowest rate.
 */
export function rateChart(holder, { height, lowest, step, title, role = "img", lane = 0 }) {
  const area = { left: 42, right: holder.clientWidth - 8, top: 26, bottom: height - 40 };
  const y = scale(lowest, 1, area.bottom - lane, area.top);
  const chart = svg("svg", { width: holder.clientWidth, height, role, "aria-label": title });
  for (let rate = 1; rate > lowest - 1e-9; rate -= step) {
    const tick = text(area.left - 6, y(rate) + 4, "end", tickPercent(rate));
    chart.append(line("gridline", area.left, y(rate), area.right, y(rate)), tick);
  }
  holder.append(chart);
  return { chart, area, y };
}

/**
 * A phone's address bar changes the height as it scrolls, which is no reason to draw again.
 * @param {() => void} draw
 */
export function onNewWidth(draw) {
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) draw();
    width = innerWidth;
  });
}
