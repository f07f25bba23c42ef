"use strict";

// ── Elements and state ──

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(find("#data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** The URL's fragment is the only state, so a link reproduces the view. */
const readState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function setState(changes) {
  const entries = Object.entries({ ...readState(), ...changes }).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
}

// ── Sorting ──

function sortKey(cell) {
  const text = (cell.dataset.sort ?? cell.textContent).trim();
  if (["", "–", "unknown"].includes(text)) return null;
  const number = Number.parseFloat(text.replace(/[$,]/g, ""));
  return cell.tagName === "TH" || Number.isNaN(number) ? text : number;
}

/** Unknown values stay last in both directions: unknown is not cheapest. */
function sortBy(heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows].map((row) => ({ row, key: sortKey(row.cells[heading.cellIndex]) }));
  rows.sort(({ key: a }, { key: b }) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === "number" && typeof b === "number" ? a - b : String(a).localeCompare(b));
  });
  body.append(...rows.map(({ row }) => row));
}

// ── Charts ──

const asPercent = (share) => `${Number((share * 100).toFixed(1))}%`;
const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);

/** The frame of a chart whose vertical axis is a pass rate. */
function rateChart(holder, { height, lowest, step, title }) {
  const area = { left: 42, right: holder.clientWidth - 8, top: 26, bottom: height - 40 };
  const y = scale(lowest, 1, area.bottom, area.top);
  const chart = svg("svg", { width: holder.clientWidth, height, role: "img", "aria-label": title });
  for (let rate = 1; rate > lowest - 1e-9; rate -= step) {
    const tick = text(area.left - 6, y(rate) + 4, "end", asPercent(Math.abs(rate)));
    chart.append(line("gridline", area.left, y(rate), area.right, y(rate)), tick);
  }
  holder.append(chart);
  return { chart, area, y };
}

function drawPoints(chart, points, joined, y) {
  for (const { x, ci } of points) chart.append(line("whisker", x, y(ci[0]), x, y(ci[1])));
  chart.append(svg("polyline", { class: "front", points: joined.map(({ x, rate }) => `${x},${y(rate)}`).join(" ") }));
  for (const point of points) {
    const circle = { cx: point.x, cy: y(point.rate), r: 4.5, class: joined.includes(point) && "solid" };
    chart.append(svg("circle", circle, svg("title", {}, point.label)));
  }
}

/** Gives each label the nearest free spot, with a leader line if that is not beside its point. */
function drawLabels(chart, points, area, y, taken) {
  const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  taken.push(...points.map(({ x, rate }) => ({ x: x - 6, y: y(rate) - 6, width: 12, height: 12 })));
  for (const { name, x, rate } of points) {
    const short = name.length > 28 ? `${name.slice(0, 13)}…${name.slice(-14)}` : name;
    const label = svg("text", { class: "name", "font-weight": name === data.pick && 700 }, short);
    chart.append(label);
    const { width, height } = label.getBBox();
    const spots = [];
    for (let rise = -160; rise <= 320; rise += 8) {
      for (const left of [x + 9, x - 9 - width, x - width / 2, x + 30, x - 30 - width]) {
        const spot = { x: left, y: y(rate) + rise - height / 2, width, height: height + 1 };
        const nearest = Math.min(Math.max(x, left), left + width);
        spots.push({ ...spot, nearest, distance: Math.hypot(nearest - x, rise) + (Math.abs(rise) < 8 ? 8 : 0) });
      }
    }
    const isInside = (spot) => spot.x >= area.left && spot.x + width <= area.right && spot.y >= 0 && spot.y + height <= area.bottom;
    const spot = spots.sort((a, b) => a.distance - b.distance).find((each) => isInside(each) && !taken.some((other) => overlap(each, other)));
    if (!spot) {
      label.remove(); // The point's tooltip and the ranking still name it.
      continue;
    }
    taken.push(spot);
    fill(label, { x: spot.x, y: spot.y + height * 0.78 }, []);
    if (spot.distance > 20) chart.prepend(line("leader", x, y(rate), spot.nearest, spot.y + height / 2));
  }
}

/** A log axis with ticks at 1, 2 and 5. Zero has no place on it, so what is free stands at its left end. */
function drawLogAxis(chart, area, values, format) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = logs.length > 0 ? [Math.min(...logs) - 0.3, Math.max(...logs) + 0.3] : [0, 0];
  const hasZero = logs.length < values.length;
  const position = scale(low, high, area.left + (hasZero ? 70 : 0), area.right);
  const x = (value) => (value > 0 ? position(Math.log10(value)) : area.left + 20);
  const isRoomy = (area.right - area.left) / (high - low) > 190;
  const ticks = hasZero ? [0] : [];
  for (let power = Math.floor(low); power < high; power++) {
    const steps = (isRoomy ? [1, 2, 5] : [1]).map((step) => Number(`${step}e${power}`));
    ticks.push(...steps.filter((tick) => Math.log10(tick) >= low && x(tick) < area.right - 20));
  }
  for (const tick of ticks) {
    const label = text(x(tick), area.bottom + 16, "middle", format(tick.toLocaleString("en-US", { maximumFractionDigits: 12 })));
    chart.append(line("gridline", x(tick), area.top, x(tick), area.bottom), label);
  }
  return x;
}

const AXES = {
  cost: { title: "Cost a trial (log scale)", format: (number) => `$${number}` },
  latency: { title: "Median latency (log scale)", format: (number) => `${number} s` },
};

function drawTradeOff() {
  const axis = readState().axis === "latency" ? "latency" : "cost";
  const { title, format } = AXES[axis];
  find("#axis").textContent = axis;
  for (const button of findAll("[data-axis]")) button.setAttribute("aria-pressed", button.dataset.axis === axis);
  const known = data.models.filter((model) => model.ci && model[axis] !== null).sort((a, b) => a[axis] - b[axis]);
  const unknown = data.models.filter((model) => !known.includes(model)).map(({ name }) => name);
  find("#unplotted").textContent = unknown.length > 0 ? `Not drawn, for lack of a rate or a ${axis}: ${unknown.join(", ")}.` : "";
  find("#chart").replaceChildren();
  if (known.length === 0) return;

  const floor = Math.min(data.bar, ...known.map(({ ci }) => ci[0]));
  const step = floor < 0.4 ? 0.2 : 0.1;
  const lowest = Math.min(0.9, Math.floor(floor / step + 1e-9) * step);
  const height = Math.min(520, 280 + known.length * 12);
  const { chart, area, y } = rateChart(find("#chart"), { height, lowest, step, title: `Pass rate against ${axis}` });
  const x = drawLogAxis(chart, area, known.map((model) => model[axis]), format);
  const barLabel = text(area.left + 4, y(data.bar) + 14, "start", `bar ${asPercent(data.bar)}`);
  chart.append(line("bar", area.left, y(data.bar), area.right, y(data.bar)), barLabel);
  chart.append(text((area.left + area.right) / 2, height - 4, "middle", title));

  const points = known.map((model) => ({ ...model, x: x(model[axis]), label: `${model.name}: ${model.label}` }));
  const beats = (a, b) => a.x <= b.x && a.rate >= b.rate && (a.x < b.x || a.rate > b.rate);
  const complete = points.filter(({ incomplete }) => !incomplete);
  const front = complete.filter((point) => !complete.some((other) => beats(other, point)));
  drawPoints(chart, points, front, y);
  const path = chart.querySelector(".front");
  const alongFront = Array.from({ length: front.length > 1 ? path.getTotalLength() / 6 : 0 }, (_, at) => {
    const spot = path.getPointAtLength(at * 6);
    return { x: spot.x, y: spot.y, width: 1, height: 1 };
  });
  drawLabels(chart, points, area, y, [barLabel.getBBox(), ...alongFront]);
}

function drawHistory() {
  const holders = data.history.map(([name]) => html("div", {}, html("h3", {}, name)));
  find("#history").replaceChildren(...holders);
  for (const [index, [name, runs]] of data.history.entries()) {
    const { chart, area, y } = rateChart(holders[index], { height: 170, lowest: 0, step: 0.5, title: `${name} over time` });
    const x = scale(-0.5, runs.length - 0.5, area.left, area.right);
    const points = runs.map((run, position) => ({ ...run, x: x(position) }));
    drawPoints(chart, points, points.filter(({ incomplete }) => !incomplete), y);
    chart.append(text(area.left, area.bottom + 16, "start", runs[0].day));
    chart.append(text(area.right, area.bottom + 16, "end", `latest: ${asPercent(runs.at(-1).rate)}`));
  }
}

// ── The grid ──

const ROWS_AT_ONCE = 100;
const MARKS = { pass: "✓", fail: "✗", mixed: "◐", error: "!", refused: "⊘", unscored: "–" };
const OUTCOMES = new Map([
  ["fail", (trial) => trial.passed === false],
  ["pass", (trial) => trial.passed === true],
  ["error", (trial) => trial.status === "error"],
  ["refused", (trial) => trial.status === "refused"],
  ["truncated", (trial) => trial.truncated],
  ["unscored", (trial) => trial.status === "unscored"],
]);
const trialsByTask = new Map(data.tasks?.map(({ id }) => [id, []]));
for (const trial of data.trials ?? []) trialsByTask.get(trial.task).push(trial);

/** A leaderboard holds no trials, so each kind of outcome in a cell stands in for them. */
function trialsOf(task) {
  if (data.trials) return trialsByTask.get(task.id);
  return task.cells.flatMap((cell, index) => {
    const [passed, scored, errors] = cell ?? [];
    const kinds = [passed && { passed: true }, scored > passed + errors && { passed: false }, errors && { status: "error" }];
    return cell ? [{}, ...kinds.filter(Boolean)].map((kind) => ({ ...kind, model: data.models[index].name })) : [];
  });
}

function matchingTrials(task, { model, outcome, q = "" }) {
  const holdsQuery = (...texts) => texts.flat(Infinity).some((each) => each?.toLowerCase().includes(q.toLowerCase()));
  const isTaskFound = !q || holdsQuery(task.id, task.prompt?.description, task.prompt?.messages.map(([, content]) => content));
  return trialsOf(task).filter(
    (trial) =>
      (!model || trial.model === model) &&
      (!OUTCOMES.has(outcome) || OUTCOMES.get(outcome)(trial)) &&
      (isTaskFound || holdsQuery(trial.text, trial.why, trial.calls, trial.reasoning, trial.checks?.map(({ detail }) => detail))),
  );
}

function gridCell(task, model, isMatch) {
  const cell = task.cells[data.models.indexOf(model)];
  if (!cell || !isMatch) return html("td", {});
  const [passed, scored, errors] = cell;
  const graded = passed === scored ? "pass" : passed === 0 ? "fail" : "mixed";
  const kind = errors ? "error" : scored ? graded : "unscored";
  const label = `${task.id}, ${model.name}: ${passed} of ${scored} passed${errors ? ", with errors" : ""}`;
  const attributes = { class: `cell ${kind}`, "aria-label": label, title: label };
  const content = scored ? `${MARKS[kind]} ${passed}/${scored}` : MARKS[kind];
  if (!data.trials) return html("td", {}, html("span", attributes, content));
  return html("td", {}, html("button", { ...attributes, "data-task": task.id, "data-model": model.name }, content));
}

function drawGrid(limit = ROWS_AT_ONCE) {
  const state = Object.fromEntries(new FormData(find("#filters")));
  const isNarrowed = state.outcome || state.q;
  const models = data.models.filter(({ name }) => !state.model || name === state.model);
  const matches = data.tasks
    .filter(({ category }) => !state.category || category === state.category)
    .map((task) => ({ task, trials: matchingTrials(task, state) }))
    .filter(({ trials }) => trials.length > 0);
  const rows = matches.slice(0, limit).map(({ task, trials }) => {
    const cells = models.map((model) => gridCell(task, model, !isNarrowed || trials.some((trial) => trial.model === model.name)));
    return html("tr", {}, html("th", { scope: "row" }, task.id), cells);
  });
  const headings = ["Task", ...models.map(({ name }) => name)].map((name) => html("th", { scope: "col" }, name));
  find("#grid").replaceChildren(html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));
  find("#shown").textContent = matches.length > 0 ? `Showing ${rows.length} of ${matches.length} tasks.` : "Nothing matches.";
  find("#more").hidden = matches.length <= limit;
  find("#more").onclick = () => drawGrid(limit * 3);
}

// ── One task in detail ──

const quoted = (content) => html("pre", { tabindex: 0 }, content);
const folded = (title, ...content) => html("details", {}, html("summary", {}, title), content);
const note = (content) => html("p", { class: "note" }, content);

function promptDetail({ description, messages, reworded = [], images = [], tools }) {
  const show = (list) => list.map(([role, content]) => [html("small", {}, role), quoted(content)]);
  const stored = new Map(data.images);
  const image = (name) =>
    stored.has(name) ? html("img", { src: stored.get(name), alt: "The task's image" }) : note(`Image not in this page: ${name}`);
  return html(
    "div",
    { class: "prompt" },
    description && html("p", {}, description),
    messages.length > 0 ? show(messages) : note("The prompt is not stored with these records."),
    reworded.map(([variant, list]) => folded(`As worded in ${variant}`, show(list))),
    images.map(image),
    tools && note(`Tools: ${tools.join(", ")}`),
  );
}

function judgementDetail([judge, { score, scores, rationale, error, self }], model, criteria = []) {
  if (score === null) return html("p", { class: "error" }, `Judge ${judge} failed: ${error}`);
  const title = `Judge ${judge}: ${score.toFixed(1)}${(self ?? judge === model) ? " (of itself, not counted)" : ""}`;
  const lines = (scores ?? []).map((each, at) => html("li", {}, html("strong", {}, `${each} `), criteria[at] ?? `Criterion ${at + 1}`));
  return [html("p", {}, html("strong", {}, title), rationale && ` ${rationale}`), html("ul", {}, lines)];
}

/** Failed checks stand out; those that passed are a click away. */
function checksDetail(checks) {
  const show = (kind, list) => list.map(({ detail }) => html("p", {}, html("span", { class: kind }, `${MARKS[kind]} `), detail));
  const [passes, failures] = [true, false].map((wanted) => checks.filter(({ passed }) => passed === wanted));
  return [show("fail", failures), passes.length > 0 && folded(`${passes.length} of ${checks.length} checks passed`, show("pass", passes))];
}

function trialDetail(trial, criteria, isOpen) {
  const scoredAs = trial.status === "refused" && trial.passed !== null ? `, counted as ${trial.passed ? "pass" : "fail"}` : "";
  const outcome = `${MARKS[trial.status]} ${trial.status}${scoredAs}${trial.truncated ? ", truncated" : ""}`;
  const facts = html("small", {}, ` trial ${trial.trial} · ${trial.facts}`);
  return html(
    "details",
    { class: "trial", open: isOpen && "" },
    html("summary", {}, html("strong", { class: trial.status }, outcome), facts),
    trial.why && html("p", {}, trial.why),
    trial.checks && checksDetail(trial.checks),
    trial.reasoning && folded("Reasoning", quoted(trial.reasoning)),
    trial.earlier?.length > 0 && folded("Earlier turns", trial.earlier.map(quoted)),
    trial.calls && [html("small", {}, "Tool calls"), quoted(trial.calls.join("\n"))],
    trial.text && quoted(trial.text),
    Object.entries(trial.rubric ?? {}).map((entry) => judgementDetail(entry, trial.model, criteria)),
  );
}

/** A model's trials, with the first failure unfolded, or else the first trial. */
function answersOf(name, task, { focus, outcome, q }) {
  const trials = trialsOf(task).filter(({ model }) => model === name).sort((a, b) => a.trial - b.trial);
  const wanted = matchingTrials(task, { model: name, outcome, q });
  const unfolded = wanted.find(({ passed }) => !passed) ?? trials.find((trial) => wanted.includes(trial)) ?? trials[0];
  const details = trials.map((trial) => trialDetail(trial, task.prompt.criteria, trial === unfolded));
  return trials.length > 0 && html("article", { class: name === focus && "chosen" }, html("h3", {}, name), details);
}

function drawDetail() {
  const [state, dialog] = [readState(), find("#detail")];
  if (!state.task || !data.trials) return dialog.close();
  const task = data.tasks.find(({ id }) => id === state.task);
  const names = data.models.map(({ name }) => name).sort((a, b) => (b === state.focus) - (a === state.focus));
  const close = html("button", { class: "button" }, "Close");
  close.onclick = () => dialog.close();
  const body = task
    ? [promptDetail(task.prompt), html("div", { class: "answers" }, names.map((name) => answersOf(name, task, state)))]
    : [note("This task's trials are not in the page; results.jsonl has them.")];
  dialog.replaceChildren(html("div", { class: "row" }, html("h2", { id: "detail-title" }, state.task), close), ...body);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

// ── Start ──

function startReport() {
  const form = find("#filters");
  const addOptions = (select, values) => fill(select, {}, [...new Set(values)].sort().map((value) => html("option", { value }, value)));
  addOptions(form.elements.model, data.models.map(({ name }) => name));
  addOptions(form.elements.category, data.tasks.map(({ category }) => category));
  const drawAll = () => {
    for (const control of form.elements) {
      control.value = readState()[control.name] ?? "";
      control.value ||= ""; // A link may name a model that this run lacks.
    }
    drawTradeOff();
    drawGrid();
    drawDetail();
  };
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    setState({ [target.name]: target.value });
    drawGrid();
  };
  document.addEventListener("click", ({ target }) => {
    const { axis, task, model } = target.closest("button")?.dataset ?? {};
    if (axis) {
      setState({ axis });
      drawTradeOff();
    } else if (task) {
      setState({ task, focus: model });
      drawDetail();
    }
  });
  find("#detail").onclose = ({ target }) => target.open || setState({ task: "", focus: "" });
  addEventListener("hashchange", drawAll);
  drawAll();
}

for (const heading of findAll(".sortable thead th")) heading.onclick = () => sortBy(heading);
if (data.history) drawHistory();
else startReport();
addEventListener("resize", data.history ? drawHistory : drawTradeOff);

// A run in progress refreshes, but not under the hands of someone who is reading an answer or typing.
if ("live" in document.body.dataset) setInterval(() => find("dialog[open], input:focus, select:focus") || location.reload(), 5000);
