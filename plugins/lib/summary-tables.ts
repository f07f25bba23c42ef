/** The tables that a run's reports and a board share. */

import type { ModelSummary, Report, Summary, Table, TableCell } from "../../eval.ts";
import { count, fixed, LIMITS, money, percent, perThousand } from "../../eval.ts";
import { withCommas } from "./wording.ts";

declare module "../../eval.ts" {
  interface Table {
    /** Tables of one group, such as one for each model, share a section of the page. */
    group?: string;
    /** Last on the page, or not on it at all. */
    place?: "end" | "text";
  }
}

const MOST_COLUMNS = 30;

/** The page's filters: resources/page/filters.js says what each lets through. */
type Filter = Partial<Record<"model" | "category" | "outcome" | Particular, string>>;
type Particular = "dataset" | "field" | "expected" | "read" | "slower";

/** A figure that stands for answers. On the page it leads to them. */
export const leadingTo = (filter: Filter, cell: TableCell) => ({
  ...(typeof cell === "string" ? { text: cell } : cell),
  filter,
});

/** A rate leads to the failures behind it, if there are any. */
export const outcomeBehind = (rate: number | null) => (rate === 1 ? "pass" : "fail");

/** By the column that counts them. */
const OUTCOMES: Record<string, string> = {
  Trials: "",
  Passed: "pass",
  Failed: "failed_check",
  Errors: "error",
  Refusals: "refused",
  Truncated: "truncated",
  Unscored: "unscored",
};

/** Each trial is counted once: a refusal that a task fails is only a refusal, and one that it passes only a pass. */
const failedAnswers = ({ failed_by }: ModelSummary) => failed_by.wrong + failed_by.unreadable + failed_by.cut_off;

export function usageTable(report: Report): Table {
  const table = report.modelTable("Counts, cost and time", {
    Trials: (model) => String(model.trials),
    Passed: (model) => String(model.passed),
    Failed: (model) => String(failedAnswers(model)),
    Errors: (model) => String(model.errors),
    Refusals: (model) => String(model.trials - model.passed - failedAnswers(model) - model.errors - model.unscored),
    Truncated: (model) => String(model.truncated),
    Unscored: (model) => String(model.unscored || "–"),
    "Answer cost": ({ cost_usd, cost_unknown }) =>
      money(cost_usd) + (cost_usd !== null && cost_unknown ? ` + ${cost_unknown} unknown` : ""),
    "Judge cost": (model) => (model.judge_cost_usd === null ? "–" : money(model.judge_cost_usd)),
    "First token": (model) => fixed(model.ttft_p50_s, 2, " s"),
    "Latency p99": (model) => fixed(model.latency_p99_s, 2, " s"),
    "Tokens in": (model) => (model.input_tokens === null ? "–" : withCommas(model.input_tokens)),
    "Tokens out": (model) => (model.output_tokens === null ? "–" : withCommas(model.output_tokens)),
  });
  const rows = table.rows.map((row, rank) =>
    row.map((cell, column) => {
      const [model, outcome] = [report.summary.models[rank].name, OUTCOMES[table.head[column]]];
      return outcome !== undefined && Number(cell) > 0 ? leadingTo({ model, outcome }, cell) : cell;
    }),
  );
  return { ...table, rows, place: "end", note: "First token is the median. Costs include reused answers." };
}

export function categoryTable({ summary: { categories, models, bar } }: Report): Table {
  const cell = (model: string, category: string, rate: number | null): TableCell => {
    if (rate === null) return "–";
    const filter = { model, category, outcome: outcomeBehind(rate) };
    return leadingTo(filter, { text: percent(rate), tone: rate < bar ? "bad" : undefined });
  };
  const shown = categories.slice(0, MOST_COLUMNS);
  const rows = models.map(({ name, cost_per_trial_usd }, index) => [
    name,
    ...shown.map((category) => cell(name, category.name, category.pass_rates[index])),
    perThousand(cost_per_trial_usd),
  ]);
  return {
    title: "By category",
    note: shown.length < categories.length ? `The first ${shown.length}; summary.json has all.` : undefined,
    head: ["Model", ...shown.map(({ name, tasks }) => `${name} (${tasks})`), "Cost per 1,000 trials"],
    // One category would repeat the ranking.
    rows: categories.length > 1 && models.some(({ stopped_early }) => !stopped_early) ? rows : [],
  };
}

export function gridTable({ summary: { tasks, models } }: Report): Table {
  const isClean = ({ cells }: Summary["tasks"][number]) => cells.every((cell) => cell && cell.passed === cell.scored);
  const ordered =
    tasks.length > LIMITS.tableRows ? tasks.toSorted((a, b) => Number(isClean(a)) - Number(isClean(b))) : tasks;
  const rows = ordered.map(({ id, cells }) => [
    id,
    ...cells.map(
      (cell) =>
        (cell?.scored ? `${cell.passed}/${cell.scored}` : "–") +
        (cell?.errors ? ` (${count(cell.errors, "error")})` : "") +
        (cell?.refusals ? ` (${count(cell.refusals, "refusal")})` : ""),
    ),
  ]);
  return {
    place: "text",
    title: "By task",
    note: "Trials passed, of those scored.",
    head: ["Task", ...models.map(({ name }) => name)],
    rows,
  };
}
