import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { querySqlite, readCsv, readXml } from "../support/readers.ts";
import { jsonLines, record } from "../support/results.ts";
import { workspace } from "../support/workspace.ts";

const MARKUP = `<img src=x> &amp; "q" 'r' ]]> [link](x) ![i](x) *em* _em_ \`code\` ~~gone~~ a|b \\| </td>`;
const CONTROLS = "\x1b[2J\x1b]0;title\x07\x9b31m\r\n# heading\n| row |\u202eesrever\0end";
const FORMULAS = ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\n=1", "=1\nsecond line", 'x",=1'];

const everywhere = (text, outcome) =>
  record(`model ${text}`, `task ${text}`, outcome, {
    ...{ text, category: `category ${text}`, check_detail: `detail ${text}` },
    rubric: { [`judge ${text}`]: { score: 9, scores: [9], rationale: `rationale ${text}` } },
  });
const RECORDS = [everywhere(MARKUP, "F"), everywhere(CONTROLS, "F"), { ...everywhere(MARKUP, "E"), error: CONTROLS }];

const space = workspace({
  "r.jsonl": jsonLines(RECORDS),
  "cut.jsonl": jsonLines(record("m", "t", "F", { text: `a${"🙂".repeat(5000)}`, check_detail: "half \ud83d \uffff" })),
  "formulas.jsonl": jsonLines(
    FORMULAS.map((text) => record(text, text, "F", { text, category: text, check_detail: text, reasoning: text })),
  ),
});
const exported = async (format, file = "r.jsonl") => (await space.cli("export", file, "--format", format)).stdout;

/** What is left for Markdown to act on, once backslash escapes are taken out. */
const unescaped = (markdown) => markdown.replace(/\\[!-/:-@[-`{-~]/g, "");

function assertInertMarkdown(markdown) {
  const live = unescaped(markdown);
  assert.doesNotMatch(live, /<|\]\(x\)|\*em|_em|`code|~~|^# heading|^\| row|[^\P{Cc}\n]|\u202e/mu);
  for (const table of live.split("\n\n").filter((block) => block.startsWith("|"))) {
    const widths = table
      .trim()
      .split("\n")
      .map((row) => row.split("|").length);
    assert.equal(new Set(widths).size, 1, `rows of unequal width in:\n${table}`);
  }
}

describe("text from a model, a task or a name", { concurrency: 2 }, () => {
  test("stays text in Markdown, and reads as it was written", async () => {
    const markdown = await exported("md");
    assertInertMarkdown(markdown);
    const entities = { "&lt;": "<", "&gt;": ">", "&amp;": "&" };
    const read = markdown.replace(/\\([!-/:-@[-`{-~])|&\w+;/g, (match, escaped) => escaped ?? entities[match]);
    for (const place of ["model", "task", "category", "judge", "rationale"])
      assert.ok(read.includes(`${place} ${MARKUP}`), place);
  });

  test("stays text in a leaderboard's Markdown", async () => {
    await space.cli("leaderboard", "r.jsonl");
    assertInertMarkdown(space.read("leaderboard/README.md"));
    const index = space.read("leaderboard/okf/index.md");
    assertInertMarkdown(index);
    const files = [...unescaped(index).matchAll(/^\* \[.*\]\(([\w.-]+)\) - /gm)].map(([, file]) => file);
    assert.equal(files.length, 3);
    for (const file of files) assertInertMarkdown(space.read(`leaderboard/okf/${file}`).split("\n---\n")[1]);
  });

  test("cannot repaint the terminal or start a line of its own", async () => {
    const { stdout, stderr } = await space.cli("show", "r.jsonl", "--failures", "--fail-under", "1");
    for (const output of [stdout, stderr]) {
      assert.doesNotMatch(output, /[^\P{Cc}\n]|\u202e|^# heading/mu);
      assert.ok(output.includes(`model ${MARKUP}`) && output.includes("esrever"));
    }
  });

  test("stays text in JUnit, which remains well formed", async () => {
    const suites = readXml(await exported("junit")).children;
    const [failed] = suites.find(({ name }) => name === `model ${MARKUP}`).children;
    assert.equal(failed.name, `task ${MARKUP}`);
    const message = `detail ${MARKUP}`;
    assert.deepEqual(failed.children, [{ tag: "failure", message, text: `${message}\n\n${MARKUP}`, children: [] }]);
    assert.equal(suites.length, 2);
  });

  test("leaves JUnit well formed when it is cut within a character", async () => {
    const [outcome] = readXml(await exported("junit", "cut.jsonl")).children[0].children[0].children;
    assert.match(outcome.text, /^half .*\n\na🙂🙂/u);
  });

  test("never starts a formula in a CSV cell, and is still there to read", async () => {
    const rows = readCsv(await exported("csv", "formulas.jsonl"));
    for (const cell of rows.flatMap(Object.values)) assert.doesNotMatch(cell, /^\s*[=+\-@]|^[\t\r]/);
    assert.deepEqual(
      rows.map(({ text }) => text.replace(/^'/, "")),
      FORMULAS,
    );
  });

  test("is stored whole in SQLite, also past a NUL", async () => {
    await space.cli("export", "r.jsonl", "--format", "sqlite", "--out", "r.sqlite");
    const [[[markup], [controls]]] = querySqlite(space.at("r.sqlite"), "SELECT text FROM trials");
    assert.equal(markup, MARKUP);
    assert.match(controls, /esrever.end$/);
  });
});
