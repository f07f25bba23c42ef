/** The shape of the source: which file may import which. */
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { ROOT } from "./support/workspace.ts";

const KINDS = ["checkers", "providers", "inputs", "studies"];
const read = (file) => fs.readFileSync(path.join(ROOT, file), "utf8");
const plugins = fs.readdirSync(path.join(ROOT, "plugins"), { recursive: true }).filter((name) => name.endsWith(".ts"));

/** Type imports and imports on first use count too. */
const importsOf = (file) =>
  Array.from(read(file).matchAll(/(?:from |import\(|^import )"(\.[^"]*)"/gm), ([, name]) =>
    path.join(path.dirname(file), name),
  );
const GRAPH = new Map(["eval.ts", ...plugins.map((name) => `plugins/${name}`)].map((file) => [file, importsOf(file)]));

/** A file may import from its own part, and from any part of a lower level. */
function placeOf(file) {
  const [, folder, name] = file.split("/");
  if (!folder) return { level: 0, part: file };
  if (folder === "lib") return { level: 1, part: folder };
  if (KINDS.includes(folder)) return { level: 2, part: folder };
  if (folder === "commands") return { level: name === "index.ts" ? 4 : 3, part: name };
  assert.match(folder, /^(index|library)\.ts$/, `${file} belongs in one of the folders`);
  return { level: folder === "index.ts" ? 5 : 6, part: folder };
}

test("imports go one way: eval.ts ← lib ← the four kinds ← commands", () => {
  const wrong = [...GRAPH].flatMap(([file, imported]) => {
    const own = placeOf(file);
    const isAllowed = ({ level, part }) => level < own.level || (level === own.level && part === own.part);
    return imported.filter((other) => !isAllowed(placeOf(other))).map((other) => `${file} → ${other}`);
  });
  assert.deepEqual(wrong, []);
  assert.deepEqual(GRAPH.get("eval.ts"), []);
});

test("no files import each other in a circle", () => {
  const [circles, done] = [[], new Set()];
  const visit = (file, way) => {
    if (way.includes(file)) circles.push([...way.slice(way.indexOf(file)), file].join(" → "));
    else if (!done.has(file)) for (const next of GRAPH.get(file)) visit(next, [...way, file]);
    done.add(file);
  };
  for (const file of GRAPH.keys()) visit(file, []);
  assert.deepEqual(circles, []);
});

test("nothing but its checker names python_tests or test_code", () => {
  const naming = [...GRAPH.keys()].filter((file) => /python_tests/.test(read(file)));
  assert.deepEqual(naming, ["eval.ts"]);
  const outside = [...GRAPH.keys()].filter((file) => /test_code/.test(read(file)) && placeOf(file).part !== "checkers");
  assert.deepEqual(outside, ["eval.ts"]);
});
