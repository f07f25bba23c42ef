import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { endpoint, standIn } from "./support/stand-in.ts";
import { PROGRAM, ROOT, workspace } from "./support/workspace.ts";

const pages = ["README.md", ...fs.readdirSync(path.join(ROOT, "docs")).map((name) => `docs/${name}`)];
const texts = new Map(
  pages.filter((page) => page.endsWith(".md")).map((page) => [page, fs.readFileSync(path.join(ROOT, page), "utf8")]),
);

const RELEASED = JSON.parse(fs.readFileSync(path.join(ROOT, "test/fixtures/examples-0.1.0.json"), "utf8"));

/** Each fence, with the file name that the sentence before it ends on. */
function fencesOf(text) {
  const fences = text.matchAll(/(?:`([^`\n]+)`:\n\n)?```(\w+)\n(.*?)```/gs);
  return [...fences].map(([, file, language, body]) => ({ file, language, body }));
}

// Both ways to start the program lead to the built one. The lines that call npm are what CI itself runs.
const SHELL_SETUP = `
  npx() { if [ "$1" = tsx ]; then shift; fi; shift; "${process.execPath}" "${PROGRAM}" "$@"; }
  npm() { :; }
`;

const benchmarks = { artificial_analysis: { intelligence_index: 30 } };
const servedBy = (tag) => ({ pricing: endpoint().pricing, benchmarks, endpoints: [endpoint({ tag })] });
const models = {
  "anthropic/claude-haiku-4.5": servedBy("anthropic"),
  "anthropic/claude-sonnet-5": servedBy("anthropic"),
  "openai/gpt-5.6-luna": servedBy("openai"),
};

async function runExamples(t, fences) {
  const space = workspace({}, await standIn(t, () => "13", { models }));
  await space.cli("init");
  fs.mkdirSync(space.at("node_modules"));
  fs.symlinkSync(ROOT, space.at("node_modules/quillbench"));
  assert.equal(fences.at(-1).language, "sh", "a file that no later command uses is not tried");
  for (const { file, language, body } of fences) {
    if (language === "sh") {
      const { code, stdout, stderr } = await space.start([SHELL_SETUP + body], { command: ["bash", "-ec"] }).ended;
      assert.equal(code, 0, `${body}\n${stdout}\n${stderr}`);
    } else {
      assert.ok(file, `no file is named before:\n${body}`);
      space.write({ [file]: body });
    }
  }
}

for (const [page, text] of texts) {
  const fences = fencesOf(text).filter(({ language }) => language !== "text");
  if (fences.length > 0) test(`the examples in ${page} run as written`, (t) => runExamples(t, fences));
}

for (const [page, fences] of Object.entries(RELEASED)) {
  test(`the examples in 0.1.0's ${page} still run`, (t) => runExamples(t, fences));
}

test("the docs name every flag of every command, and no other", async () => {
  const space = workspace({});
  const helpOf = async (...command) => (await space.cli(...command, "--help")).stdout;
  const commands = [...(await helpOf()).split("Commands:")[1].matchAll(/^ {2}(\w+)/gm)].map(([, name]) => name);
  const flagsIn = (all) => new Set(all.join("\n").match(/(?<![\w-])--[a-z][\w-]*/g));
  const real = flagsIn(await Promise.all(commands.filter((name) => name !== "help").map((name) => helpOf(name))));
  const documented = flagsIn([...texts.values()].map((text) => text.replace(/\bnode --.*/g, "")));
  assert.deepEqual([...documented.add("--help")].sort(), [...real].sort());
});

test("every link between the docs leads to a page and a heading that exist", () => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const changelog = fs.readFileSync(path.join(ROOT, "CHANGELOG.md"), "utf8");
  for (const [page, text] of [...texts, ["CHANGELOG.md", changelog]]) {
    for (const [link, file, anchor] of text.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
      const target = file ? path.posix.join(path.posix.dirname(page), file) : page;
      assert.ok(fs.existsSync(path.join(ROOT, target)), `${page}: ${link}`);
      const headings = [...(texts.get(target) ?? "").matchAll(/^#+ (.*)$/gm)].map(([, heading]) => anchorOf(heading));
      assert.ok(!anchor || headings.includes(anchor), `${page}: ${link}`);
    }
  }
});
