/** Sorts each table by the heading that `sort.<section>` names. A leading minus turns the order round. */
import { findAll, onClick } from "./dom.js";
import { sectionOf, setStateAt } from "./sections.js";
import { addView, readState } from "./state.js";

/** @import { State } from "./state.js" */

const naturally = new Intl.Collator("en", { numeric: true }).compare;
/** @type {WeakMap<HTMLTableElement, HTMLTableRowElement[]>} */
const firstOrders = new WeakMap();

/** @param {HTMLTableCellElement} cell */
function keyOf(cell) {
  const text = (cell.dataset.sort ?? cell.textContent).trim();
  if (["", "–", "unknown"].includes(text)) return null;
  const number = Number.parseFloat(text.replace(/[$,]/g, ""));
  const isDate = /^\d{4}-\d\d-/.test(text);
  return cell.tagName === "TH" || isDate || Number.isNaN(number) ? text : number;
}

/**
 * Unknown values stay last in both directions: unknown is not cheapest.
 * @param {HTMLTableRowElement[]} rows
 * @param {number} column
 * @param {number} direction
 */
function sorted(rows, column, direction) {
  const keyed = rows.map((row) => ({ row, key: keyOf(row.cells[column]) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return direction * (typeof a === "number" && typeof b === "number" ? a - b : naturally(String(a), String(b)));
  });
  return keyed.map(({ row }) => row);
}

/** @param {State} state */
function sortTables(state) {
  for (const table of /** @type {HTMLTableElement[]} */ (findAll("table.sortable"))) {
    const wanted = state[`sort.${sectionOf(table)}`];
    if (!wanted && !firstOrders.has(table)) continue;
    const rows = firstOrders.get(table) ?? [...table.tBodies[0].rows];
    firstOrders.set(table, rows);
    const headings = [...table.rows[0].cells];
    const column = headings.findIndex(({ textContent }) => wanted === textContent || wanted === `-${textContent}`);
    const isAscending = wanted === headings[column]?.textContent;
    for (const [index, heading] of headings.entries()) {
      heading.ariaSort = index === column ? (isAscending ? "ascending" : "descending") : null;
    }
    table.tBodies[0].append(...(column < 0 ? rows : sorted(rows, column, isAscending ? 1 : -1)));
  }
}

addView(/^sort\./, sortTables);
onClick("[data-sort-by]", (button) => {
  const [key, name] = [`sort.${sectionOf(button)}`, button.textContent];
  setStateAt(button, { [key]: readState()[key] === name ? `-${name}` : name });
});
