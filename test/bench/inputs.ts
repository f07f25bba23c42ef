/** What ten times the size of each input costs. Needs GNU time. */
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { loggedCall } from "../support/logs.ts";
import { xlsx } from "../support/sheets.ts";
import { endpoint, standIn } from "../support/stand-in.ts";
import { catalog, PROGRAM, workspace } from "../support/workspace.ts";

const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const lines = (length, make) => many(length, (index) => `${JSON.stringify(make(index))}\n`).join("");
const prose = (bytes) => "Every line of this file is alike.\n".repeat(Math.ceil(bytes / 34));
const taskOver = (dataset, more = {}) => ({
  "tasks/t.json": { dataset, prompt: "{{ q }}", checker: { type: "exact" }, ...more },
});
const row = (n) => ({ q: `question ${n}`, expected: n });

/** Reads and checks every row, and calls no model. */
const LOAD = ["--dry-run", "--limit", "1"];

/** Each input's usual size, and the workspace and the command for a size. */
const INPUTS = {
  ".xlsx rows": [
    10_000,
    (size) => {
      const cells = (n) => [
        `question ${n}`,
        { value: 45000 + (n % 999), format: "yyyy-mm-dd" },
        { value: n, format: "0.00" },
      ];
      const book = xlsx({ Rows: [["q", "expected.date", "expected.total"], ...many(size, cells)] });
      return [{ ...taskOver("a.xlsx", { checker: { type: "json_fields" } }), "a.xlsx": book }, LOAD];
    },
  ],
  ".jsonl.gz rows": [20_000, (size) => [{ ...taskOver("a.jsonl.gz"), "a.jsonl.gz": gzipSync(lines(size, row)) }, LOAD]],
  "rows in a JSON object": [
    20_000,
    (size) => [{ ...taskOver("a.json"), "a.json": { examples: many(size, row) } }, LOAD],
  ],
  "TSV rows with no header": [
    20_000,
    (size) => [
      {
        ...taskOver({ path: "a.tsv", columns: ["q", "expected"] }),
        "a.tsv": many(size, (n) => `"A" ${n}\t${n}\n`).join(""),
      },
      LOAD,
    ],
  ],
  "chat rows with lists of answers": [
    20_000,
    (size) => {
      const task = {
        prompt: undefined,
        messages: "{{ input }}",
        expected: "{{ ideal }}",
        checker: { type: "short_answer" },
      };
      const chat = (n) => ({ input: [{ role: "user", content: `question ${n}` }], ideal: [`a${n}`, "b"] });
      return [{ ...taskOver("a.jsonl", task), "a.jsonl": lines(size, chat) }, LOAD];
    },
  ],
  "log lines": [10_000, (size) => [{ "logs.jsonl": lines(size, loggedCall) }, ["import", "logs.jsonl"]]],
  "bytes of a prompt file, 100 trials": [
    500_000,
    (size) => [{ "tasks/t.json": { prompt: "p" }, "a.md": prose(size) }, ["--system", "a.md", "--trials", "100"]],
  ],
  "bytes of a PDF, 20 trials": [
    1_500_000,
    (size) => {
      const pdf = Buffer.concat([Buffer.from("%PDF-"), randomBytes(size)]);
      return [{ "tasks/t.json": { prompt: "p", files: ["a.pdf"] }, "a.pdf": pdf }, ["--trials", "20"]];
    },
  ],
  "text files, one a row": [
    300,
    (size) => {
      const files = Object.fromEntries(many(size, (n) => [`docs/${n}.txt`, `${n} ${prose(10_000)}`]));
      return [
        { ...taskOver("a.jsonl", { files: ["docs/{{ expected }}.txt"] }), "a.jsonl": lines(size, row), ...files },
        [],
      ];
    },
  ],
  "calls to a command": [
    100,
    (size) => {
      const models = { app: { provider: "command", command: ["cat"] } };
      return [{ "models.json": models, "tasks/t.json": { prompt: "p" } }, ["--trials", String(size)]];
    },
  ],
  "calls to an endpoint": [
    1000,
    (size, server) => {
      const models = { app: { provider: "http", url: server.url, body: { messages: "{{ messages }}" } } };
      return [{ "models.json": models, "tasks/t.json": { prompt: "plain" } }, ["--trials", String(size)]];
    },
  ],
};

async function measure([files, args], server) {
  const space = workspace({ "models.json": catalog("alpha"), ...files }, server);
  const command = ["/usr/bin/time", "-f", "%U %S %M", process.execPath, PROGRAM];
  const { code, stderr } = await space.start(args, { command }).ended;
  assert.equal(code, 0, stderr);
  server.calls.length = 0;
  const [user, system, kilobytes] = stderr.trim().split("\n").at(-1).split(" ").map(Number);
  return { cpu: user + system, megabytes: kilobytes / 1024 };
}

export async function benchInputs(report) {
  const endings = [];
  const answer = ({ prompt }) => (prompt === "plain" ? { body: { text: "pong" } } : "pong");
  const server = await standIn({ after: (end) => endings.push(end) }, answer, {
    models: { "acme/alpha-1": { input_modalities: ["text", "file"], endpoints: [endpoint({ context_length: 1e8 })] } },
  });
  for (const [name, [size, make]] of Object.entries(INPUTS)) {
    const [least, usual, large] = [
      await measure(make(1, server), server),
      await measure(make(size, server), server),
      await measure(make(size * 10, server), server),
    ];
    // What the program takes for a size of one is taken off, or start-up would flatter each ratio.
    const growth = (figure) => ((large[figure] - least[figure]) / (usual[figure] - least[figure])).toFixed(1);
    const figures = `${large.cpu.toFixed(1)} s CPU, ${Math.round(large.megabytes)} MB`;
    const ratios = `${growth("cpu")}× the CPU and ${growth("megabytes")}× the memory of a tenth`;
    report(`${(size * 10).toLocaleString("en")} ${name}`, `${figures}: ${ratios}`);
  }
  for (const end of endings) end();
}
