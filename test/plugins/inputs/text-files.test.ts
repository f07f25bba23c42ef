import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";
import iconv from "iconv-lite";
import { assertFaults, datasetTask, echoed, filesFor, refusalOf, refused } from "../../support/input.ts";
import { jsonLines } from "../../support/results.ts";
import { scripted } from "../../support/scripted.ts";
import { LIBRARY_URL, pingTasks, workspace } from "../../support/workspace.ts";

const systemOf = ({ body }) => body.messages[0].content;
const PROMPTS = {
  "prompts/a.md": "Say pong.\n",
  "prompts/b.md": "Say nothing.\n",
  "prompts/c.md": "Say pong, mostly.\n",
};

test("three system prompts in files", async (t) => {
  const answer = (call) => {
    const isMissed =
      systemOf(call).includes("nothing") || (systemOf(call).includes("mostly") && call.prompt === "question 1");
    return isMissed ? "miss" : "pong";
  };
  const files = {
    ...PROMPTS,
    ...pingTasks(12),
    "tasks/t01.json": { ...pingTasks(1)["tasks/t01.json"], system: "Own." },
  };
  const space = await scripted(t, files, answer);
  const args = ["--system", "prompts/a.md,prompts/b.md,prompts/c.md"];
  const { stdout, calls } = await space.run(...args);

  await t.test("run as variants named after them, each compared with the best task by task", () => {
    assert.deepEqual(
      [calls.length, new Set(calls.map(systemOf))],
      [36, new Set(["Say pong.", "Say nothing.", "Say pong, mostly."])],
    );
    assert.deepEqual(
      space
        .summary()
        .variants.map(({ model, variant, best, tasks, difference, verdict }) => [
          model,
          variant,
          best,
          tasks,
          Math.round(difference * 12),
          verdict,
        ]),
      [
        ["alpha", "c", "a", 12, -1, "not distinguishable"],
        ["alpha", "b", "a", 12, -12, "behind"],
      ],
    );
    assert.match(stdout, /alpha +b +a +12 +-100\.0 .* behind/);
  });

  await t.test("are said to have replaced a task's own", () => {
    for (const report of [stdout, space.readRun("summary.md")])
      assert.match(report, /replaced the system text of 1 task: t01/);
  });

  await t.test("are asked again only where a file was edited", async () => {
    space.write({ "prompts/b.md": "Say pong now.", "prompts/a.md": "\ufeffSay pong.\r\n\r\n" });
    assert.deepEqual((await space.run(...args)).calls.map(systemOf), Array(12).fill("Say pong now."));
  });

  await t.test("are read as they are today by --resume and rescore", async () => {
    space.write({ "prompts/c.md": "Say pong again." });
    await space.exits(3, ["rescore", "latest"]);
    assert.deepEqual(new Set(space.records().flatMap(({ stale, variant }) => (stale ? variant : []))), new Set(["c"]));
    assert.deepEqual(
      (await space.run("--resume", space.runs()[1])).calls.map(systemOf),
      Array(12).fill("Say pong again."),
    );
  });
});

test("two files that would give their variants one name are refused", async (t) => {
  const stderr = await refused(t, { ...pingTasks(1), "a/s.md": "A", "b/s.md": "B" }, "--system", "a/s.md,./b/s.md");
  assert.match(stderr, /^--system: a\/s\.md and b\/s\.md would both be the variant "s"\. Rename one\./);
});

test("a file stands for any text of a task, from the task's folder or the workspace, as that text would", async (t) => {
  const task = (text) => ({
    system: text("s"),
    messages: [{ role: "user", content: text("q") }],
    follow_ups: [text("q"), { prompt: text("s") }],
    checker: { type: "all", checks: [{ type: "python_tests", test_code: text("code") }] },
  });
  const texts = { s: "Sei höflich.", q: "  {{ kept }}\n\nBye", code: "from solution import f\nassert f() == 1" };
  const paths = { s: "prompts/s.md", q: "q.json", code: "../tests/code.py" };
  const space = await scripted(t, {
    "tasks/typed.json": task((name) => texts[name]),
    "tasks/filed.json": task((name) => ({ file: paths[name] })),
    "prompts/s.md": iconv.encode(`${texts.s}\r\n`, "utf16le", { addBOM: true }),
    "tasks/q.json": `${texts.q}\n`,
    "q.json": "further away",
    "tests/code.py": texts.code,
  });
  await space.run("--no-sandbox");
  const [filed, typed] = JSON.parse(space.readRun("run.json")).tasks;
  assert.deepEqual([filed.hash, filed.messages], [typed.hash, typed.messages]);
});

test("with a dataset a file's text is a template, a row can name a file, and a row's own data reads none", async (t) => {
  const { sent } = await echoed(t, {
    ...datasetTask("filled", "csv", "q\nAnn\n", { prompt: { file: "prompts/hello.md" } }),
    ...datasetTask("named", "csv", "doc\nletter.txt\n", { prompt: { file: "{{ doc }}" } }),
    ...datasetTask("data", "jsonl", jsonLines({ q: { file: "data/letter.txt" } })),
    "prompts/hello.md": "Greet {{ q }}.",
    "data/letter.txt": "Dear {{ doc }}",
  });
  assert.deepEqual(sent, {
    "filled/1": "Greet Ann.",
    "named/1": "Dear {{ doc }}",
    "data/1": '{"file":"data/letter.txt"}',
  });

  const reference = { file: "data/letter.txt" };
  const stderr = await refused(t, {
    ...datasetTask("chat", "jsonl", jsonLines({ q: [{ role: "user", content: reference }] })),
    ...datasetTask("code", "jsonl", jsonLines({ q: "a", checker: { type: "python_tests", test_code: reference } })),
    ...datasetTask("typo", "csv", "q\na\n", { prompt: { file: "typo.md" } }),
    "typo.md": "{{ qq }}",
    "data/letter.txt": "Dear",
  });
  assertFaults(stderr, { chat: [/must be a text/], code: [/expected string/], typo: [/typo\.md .*no variable "qq"/] });
});

test("a benchmark file and the library take files for their prompts and variants", async (t) => {
  const space = await scripted(t, {
    ...PROMPTS,
    ...pingTasks(1),
    "bench/rows.csv": "q\nping\n",
    "bench/user.md": "Now: {{ q }}",
    "bench/b.yaml": `models: [alpha]
dataset: rows.csv
prompt: { system: { file: prompts/a.md }, user: { file: user.md } }
variants: [{ name: own }, { name: other, system: { file: ../prompts/b.md } }]`,
  });
  const asked = ({ calls }) => calls.map((call) => `${systemOf(call)} ${call.prompt}`).sort();
  assert.deepEqual(asked(await space.run("bench/b.yaml")), ["Say nothing. Now: ping", "Say pong. Now: ping"]);
  assert.deepEqual(asked(await space.run("bench/b.yaml", "--system", "prompts/c.md")), ["Say pong, mostly. Now: ping"]);
  const script = `(await import("${LIBRARY_URL}")).run({ variants: [{ name: "v", system: { file: "prompts/a.md" } }] })`;
  const command = [process.execPath, "--input-type=module", "-e", `await ${script}`];
  assert.deepEqual(asked(await space.exits(0, [], { command })), ["Say pong. question 1"]);
});

test("a text that is nothing but the path of a file is refused, with the right form", async (t) => {
  const form = /write \{"file": ?"prompts\/a\.md"\}/;
  const cases = {
    prompt: [{ prompt: "prompts/a.md" }, form],
    system: [{ prompt: "p", system: " prompts/a.md\n" }, form],
    message: [{ messages: [{ role: "user", content: "../prompts/a.md" }] }, /write \{"file": "\.\.\/prompts\/a\.md"\}/],
  };
  const space = await scripted(t, {
    ...PROMPTS,
    ...filesFor(cases, (name, [task]) => ({ [`tasks/${name}.json`]: task })),
    ...datasetTask("rows", "csv", "q\nprompts/a.md\nprompts/b.md\n"),
    "b.yaml":
      "models: [alpha]\ndataset: data/rows.csv\nprompt: prompts/a.md\nvariants:\n  - { name: v, system: prompts/a.md }",
  });
  assertFaults(await refusalOf(space, space.server), { ...cases, rows: [/write \{"file":"\{\{ q \}\}"\}/] });
  const lines = (await refusalOf(space, space.server, ["b.yaml"])).trim().split("\n");
  assert.deepEqual(lines.map((line) => [line.split(":")[1], form.test(line)]).sort(), [
    ["3", true],
    ["5", true],
  ]);
});

test("a file that is private, missing or no text is refused", async (t) => {
  const other = workspace({ "private.md": "private" });
  const cases = {
    outside: [other.at("private.md"), /is outside the workspace/],
    link: ["linked.md", /is outside the workspace/],
    keys: ["../.env", /holds keys/],
    local: [".env.local", /holds keys/],
    alias: ["alias.md", /holds keys/],
    missing: ["lost.md", /"lost\.md" does not exist/],
    empty: ["empty.md", /is empty/],
    word: ["letter.docx", /is not plain text/],
  };
  const space = await scripted(t, {
    ...filesFor(cases, (name, [file]) => ({ [`tasks/${name}.json`]: { prompt: { file } } })),
    ...datasetTask("row", "csv", "q\n.env\n", { prompt: { file: "{{ q }}" } }),
    ...datasetTask("twice", "csv", "q\nboth.md\n", { prompt: { file: "{{ q }}" } }),
    ...{
      ".env": "A=b",
      ".env.local": "A=b",
      "empty.md": "\n",
      "letter.docx": "PK\x03\x04",
      "both.md": "a",
      "data/both.md": "b",
    },
  });
  fs.symlinkSync(other.at("private.md"), space.at("linked.md"));
  fs.symlinkSync(space.at(".env"), space.at("alias.md"));
  const stderr = await refusalOf(space, space.server, ["--system", ".env"]);
  assertFaults(stderr, { ...cases, row: [/row 2: .*holds keys/], twice: [/could be both\.md or data\/both\.md/] });
  assert.match(stderr, /^--system: the file "\.env" holds keys/m);
});
