/** Python's standard library as an independent reader of the exports. */
import { execFileSync } from "node:child_process";

function python(program, input, ...args) {
  const script = `import csv, io, json, sqlite3, sys, xml.etree.ElementTree as xml\n${program}\nprint(json.dumps(result))`;
  const command = process.env.QUILLBENCH_PYTHON ?? "python3";
  return JSON.parse(execFileSync(command, ["-c", script, ...args], { input, encoding: "utf8" }));
}

export const readCsv = (text) =>
  python(`result = list(csv.DictReader(io.StringIO(sys.stdin.buffer.read().decode("utf-8-sig"), newline="")))`, text);

/** Elements as { tag, text, children, ...attributes }. Malformed XML throws. */
export const readXml = (text) =>
  python(
    `tree = lambda node: dict(node.attrib, tag=node.tag, text=node.text, children=list(map(tree, node)))
result = tree(xml.fromstring(sys.stdin.buffer.read()))`,
    text,
  );

/** The rows of each query. */
export const querySqlite = (file, ...queries) =>
  python(
    "result = [sqlite3.connect(sys.argv[1]).execute(each).fetchall() for each in sys.argv[2:]]",
    "",
    file,
    ...queries,
  );
