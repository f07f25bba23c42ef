/** Workbooks written out by hand, part by part, as ECMA-376 describes them. */
import { strToU8, zipSync } from "fflate";

const RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"';
const escaped = (text) => String(text).replace(/[&<"]/g, (character) => `&#${character.charCodeAt(0)};`);

const relations = (...pairs) =>
  `<Relationships>${pairs
    .map(([type, target], index) => `<Relationship Id="r${index}" Type="${RELATIONS}/${type}" Target="${target}"/>`)
    .join("")}</Relationships>`;

/** A cell is a text, a number, a boolean, or { value, format, formula, error }. A format may be a built-in one's number. */
function cellXml(cell, address, formats) {
  const { value, format, formula, error } = typeof cell === "object" ? cell : { value: cell };
  if (format !== undefined && !formats.includes(format)) formats.push(format);
  const opening = `<c r="${address}" s="${Math.max(0, formats.indexOf(format))}"`;
  if (typeof value === "string" && !formula) return `${opening} t="inlineStr"><is><t>${escaped(value)}</t></is></c>`;
  const type = error ? "e" : ({ string: "str", boolean: "b" }[typeof value] ?? "n");
  const stored = error ?? (typeof value === "boolean" ? Number(value) : value);
  return `${opening} t="${type}">${formula ? `<f>${escaped(formula)}</f>` : ""}${stored === undefined ? "" : `<v>${escaped(stored)}</v>`}</c>`;
}

function sheetXml({ rows, merges = [] }, formats) {
  const rowXml = (cells, index) =>
    `<row r="${index + 1}">${cells
      .map((cell, column) =>
        cell === null ? "" : cellXml(cell, String.fromCharCode(65 + column) + (index + 1), formats),
      )
      .join("")}</row>`;
  const merged = merges.map((range) => `<mergeCell ref="${range}"/>`).join("");
  return `<worksheet ${MAIN}><sheetData>${rows.map(rowXml).join("")}</sheetData><mergeCells>${merged}</mergeCells></worksheet>`;
}

function stylesXml(formats) {
  const idOf = (format, index) => (typeof format === "number" ? format : 164 + index);
  const own = formats.map((format, index) =>
    typeof format === "string" ? `<numFmt numFmtId="${idOf(format, index)}" formatCode="${escaped(format)}"/>` : "",
  );
  const styles = formats.map((format, index) => `<xf numFmtId="${idOf(format, index)}" applyNumberFormat="1"/>`);
  return `<styleSheet ${MAIN}><numFmts>${own.join("")}</numFmts><cellXfs>${styles.join("")}</cellXfs></styleSheet>`;
}

/** `sheets` is { name: rows or { rows, merges, hidden } }. `settings` is XML for the workbook's own part. */
export function xlsx(sheets, settings = "") {
  const formats = [0];
  const all = Object.entries(sheets).map(([name, sheet]) => ({
    name,
    ...(Array.isArray(sheet) ? { rows: sheet } : sheet),
  }));
  const listed = all.map(
    ({ name, hidden }, index) =>
      `<sheet name="${name}" sheetId="${index + 1}" r:id="r${index}"${hidden ? ' state="hidden"' : ""}/>`,
  );
  const parts = {
    "_rels/.rels": relations(["officeDocument", "xl/workbook.xml"]),
    "xl/workbook.xml": `<workbook ${MAIN} xmlns:r="${RELATIONS}">${settings}<sheets>${listed.join("")}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": relations(...all.map((_, index) => ["worksheet", `worksheets/sheet${index}.xml`]), [
      "styles",
      "styles.xml",
    ]),
    ...Object.fromEntries(all.map((sheet, index) => [`xl/worksheets/sheet${index}.xml`, sheetXml(sheet, formats)])),
    "xl/styles.xml": stylesXml(formats),
  };
  return Buffer.from(
    zipSync(Object.fromEntries(Object.entries(parts).map(([name, xml]) => [name, strToU8(xml)])), { level: 1 }),
  );
}
