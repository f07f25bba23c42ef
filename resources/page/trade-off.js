/** The chart of pass rate against cost or latency. */
import { line, onNewWidth, polyline, rateChart, scale, text, tickPercent } from "./charts.js";
import { data } from "./data.js";
import { fill, find, findAll, onClick, svg } from "./dom.js";
import { drawLabels } from "./labels.js";
import { setStateAt } from "./sections.js";
import { addView, readState } from "./state.js";

/** @import { Area } from "./charts.js" */
/** @import { Model } from "./data.js" */

const AXES = {
  cost: { title: "Cost per 1,000 trials (log scale)", factor: 1000, prefix: "$", suffix: "" },
  latency: { title: "Median latency (log scale)", factor: 1, prefix: "", suffix: " s" },
};

/**
 * A log axis with ticks at 1, 2 and 5. Zero has no place on it, so what is free stands at its left end.
 * @param {SVGGraphicsElement} chart
 * @param {Area} area
 * @param {number[]} values
 * @param {typeof AXES.cost} axis
 */
function drawLogAxis(chart, area, values, { title, prefix, suffix }) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = logs.length > 0 ? [Math.min(...logs) - 0.35, Math.max(...logs) + 0.35] : [0, 0];
  const hasZero = logs.length < values.length;
  const position = scale(low, high, area.left + (hasZero ? 70 : 0), area.right);
  const x = (/** @type {number} */ value) => (value > 0 ? position(Math.log10(value)) : area.left + 20);
  const isRoomy = (area.right - area.left) / (high - low) > 160;
  const ticks = hasZero ? [0] : [];
  for (let power = Math.floor(low); power < high; power++) {
    const steps = (isRoomy ? [1, 2, 5] : [1]).map((step) => Number(`${step}e${power}`));
    ticks.push(...steps.filter((tick) => Math.log10(tick) >= low && x(tick) < area.right - 20));
  }
  for (const tick of ticks) {
    const label = prefix + tick.toLocaleString("en-US", { maximumFractionDigits: 12 }) + suffix;
    chart.append(line("gridline", x(tick), area.top, x(tick), area.bottom));
    chart.append(text(x(tick), area.bottom + 16, "middle", label));
  }
  chart.append(text((area.left + area.right) / 2, area.bottom + 36, "middle", title));
  return x;
}

/** @param {Model} model */
function tooltipOf({ name, row }) {
  const figures = row.map((figure, column) => `${data.facts.columns[column]}: ${figure}`);
  return svg("title", {}, [`${name}:`, ...figures.slice(1)].join("\n"));
}

/** @param {SVGGeometryElement} path */
const boxesAlong = (path) =>
  Array.from({ length: path.getTotalLength() / 6 }, (_, step) => {
    const { x, y } = path.getPointAtLength(step * 6);
    return { x, y, width: 1, height: 1 };
  });

/**
 * @param {keyof typeof AXES} axis
 * @param {{ model: Model, rate: number, ci: [number, number], value: number }[]} known
 * @param {{ model: Model, value: number }[]} stopped
 */
function drawChart(axis, known, stopped) {
  const { bar, pick, pareto, switching } = data.facts;
  const floor = Math.min(bar, ...known.map(({ ci }) => ci[0]));
  const step = floor < 0.4 ? 0.2 : floor < 0.75 ? 0.1 : 0.05;
  const lowest = Math.min(0.9, Math.floor(Math.max(0, floor - 0.02) / step + 1e-9) * step);
  const height = Math.min(480, 260 + known.length * 12);
  const lane = stopped.length > 0 ? 26 : 0;
  const { chart, area, y } = rateChart(find("#chart"), {
    height,
    lowest,
    step,
    lane,
    title: `Pass rate against ${axis}`,
  });
  const values = [...known, ...stopped].map(({ value }) => value);
  const x = drawLogAxis(chart, area, values, AXES[axis]);
  const barLabel = text(area.left + 4, y(bar) + 14, "start", `bar ${tickPercent(bar)}`);
  chart.append(line("bar", area.left, y(bar), area.right, y(bar)), barLabel);

  if (lane) chart.append(text(0, area.bottom - 4, "start", "no rate"));
  for (const { model, value } of stopped) {
    chart.append(fill(text(x(value), area.bottom - 3, "middle", "×"), { class: "stopped" }, [tooltipOf(model)]));
  }
  const points = known.map(({ model, rate, ci, value }) => {
    chart.append(line("whisker", x(value), y(ci[0]), x(value), y(ci[1])));
    const { name } = model;
    const weight = [pick, switching?.from].includes(name) ? 2 : Number(pareto[axis].includes(name));
    return { model, name, x: x(value), y: y(rate), isPick: name === pick, weight };
  });
  const front = points.filter(({ name }) => pareto[axis].includes(name));
  const path = /** @type {SVGGeometryElement} */ (chart.appendChild(polyline(front)));
  for (const point of points) {
    const attributes = { cx: point.x, cy: point.y, r: point.isPick ? 6 : 4.5, class: front.includes(point) && "solid" };
    chart.append(svg("circle", attributes, tooltipOf(point.model)));
  }
  drawLabels(chart, { ...area, bottom: area.bottom - lane }, points, [
    barLabel.getBBox(),
    ...(front.length > 1 ? boxesAlong(path) : []),
  ]);
}

function drawTradeOff() {
  if (!document.getElementById("chart")) return;
  const axis = readState().axis === "latency" ? "latency" : "cost";
  find("#axis").textContent = axis;
  for (const button of findAll("[data-axis]")) button.ariaPressed = String(button.dataset.axis === axis);
  const known = data.models.flatMap((model) => {
    const { rate, ci, [axis]: value } = model;
    return rate === null || !ci || value === null ? [] : { model, rate, ci, value: value * AXES[axis].factor };
  });
  known.sort((a, b) => a.value - b.value);
  const stopped = data.models.flatMap((model) =>
    model.stopped_early && model[axis] !== null ? { model, value: model[axis] * AXES[axis].factor } : [],
  );
  const others = data.models.filter((model) => !model.stopped_early && !known.some((each) => each.model === model));
  find("#unplotted").textContent = [
    stopped.length > 0 ? "Each × is a model that was stopped early." : "",
    others.length > 0
      ? `Not drawn, for lack of a rate or a ${axis}: ${others.map(({ name }) => name).join(", ")}.`
      : "",
  ].join(" ");
  find("#chart").replaceChildren();
  if (known.length > 0) drawChart(axis, known, stopped);
}

addView(/^axis$/, drawTradeOff);
onNewWidth(drawTradeOff);
onClick("[data-axis]", (button) => setStateAt(button, { axis: button.dataset.axis }));
