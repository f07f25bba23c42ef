/** `js_tests`: a task's tests against an answer's JavaScript or TypeScript, in the sandbox. */

import fs from "node:fs";
import memoize from "memoize";
import { unique } from "radashi";
import type { Checker } from "../../../eval.ts";
import { asset, codeChecker, describe, findFences, newAnswer, verdict } from "../../../eval.ts";

const LANGUAGE = /^([mc]?[jt]sx?|javascript|typescript|node(js)?|)$/;
const DECLARATION =
  /^(?:export\s+)?(?:default\s+)?(?:async\s+|abstract\s+)?(?:function[\s*]+|(?:class|const enum|enum|const|let|var)\s+)([\p{L}_$][\p{L}\d_$]*)\b(?!\s*=\s*require\()|^(?:module\.)?exports\.(\w+)/gmu;
const TRIAL_RUNS = 200;
const TRIAL_TIMEOUT_S = 5;

const declaredIn = (code: string) => Array.from(code.matchAll(DECLARATION), ([, name, exported]) => name ?? exported);
const wordsIn = (code: string) => unique(code.match(/(?<![\p{L}\d_$])[\p{L}_$][\p{L}\d_$]*/gu) ?? []);

/** The last block that declares each name which is needed, so neither a first attempt nor an example of its use. */
function assemble(text: string, tests: string): string {
  const blocks = findFences(text).flatMap(({ language, code }) => (LANGUAGE.test(language) ? code : []));
  if (blocks.length < 2) return blocks[0] ?? text;
  const candidates = blocks
    .filter((code) => !/(require\(|from )["']\./.test(code))
    .map((code) => ({ code, names: declaredIn(code), isChosen: false }));
  const latest = new Map(candidates.flatMap((block) => block.names.map((name) => [name, block])));
  const freeIn = (code: string, own = new Set(declaredIn(code))) => wordsIn(code).filter((word) => !own.has(word));
  const needed = new Set(freeIn(tests));
  for (const name of needed) {
    const block = latest.get(name);
    if (!block || block.isChosen) continue;
    block.isChosen = true;
    for (const word of freeIn(block.code)) needed.add(word);
  }
  const chosen = candidates.flatMap(({ code, isChosen }) => (isChosen ? code : []));
  if (chosen.length < 2) return chosen[0] ?? blocks[0];
  // A later block may declare a name again, which only `var` and a function that is not exported allow.
  return chosen
    .join("\n;\n")
    .replace(/^export (default )?(?=async|function|class|const|let)/gm, "")
    .replace(/^(const|let) (?!enum )/gm, "var ")
    .replace(/^class (\w+)/gm, "var $1 = class $1");
}

/** JavaScript without its types, or why it is neither language. */
async function compile(source: string): Promise<{ code: string } | { fault: string }> {
  const { transform } = await import("esbuild");
  const tsconfigRaw = { compilerOptions: { useDefineForClassFields: true } };
  const target = `node${process.versions.node}`;
  try {
    return await transform(source, { loader: "ts", charset: "utf8", target, tsconfigRaw });
  } catch (error) {
    const [first] = (error as import("esbuild").TransformFailure).errors ?? [];
    if (!first?.location) throw error;
    return { fault: `${first.text} (at: ${first.location.lineText.trim().slice(0, 200)})` };
  }
}

const runner = memoize(() => fs.readFileSync(asset("resources/sandboxing/runner.js"), "utf8"));

async function prepare(text: string, tests: string) {
  const [own, theirs] = await Promise.all([compile(tests), compile(assemble(text, tests))]);
  if ("fault" in own) throw new Error(`is not valid JavaScript or TypeScript: ${own.fault}`);
  if ("fault" in theirs) return verdict(false, `SyntaxError: ${theirs.fault}`);
  const files = {
    "package.json": "{}",
    "runner.cjs": runner(),
    "run.json": JSON.stringify({ solution: theirs.code, tests: own.code, names: wordsIn(own.code) }),
  };
  const command = [process.execPath, "--no-warnings", "--test-reporter=./runner.cjs", "runner.cjs"];
  return { job: { command, files } };
}

/** One wrong solution allows any use, so that only a check can fail it. The other is for checks that ask for truth. */
const WRONG_VALUES = [
  `new Proxy(function () {}, { apply: () => wrong, construct: () => wrong, get: (_, key) =>
    key === Symbol.toPrimitive ? () => -7.3 : key === Symbol.iterator ? function* () {} : key === "then" ? undefined : wrong })`,
  "function () {}",
];

async function findFault(tests: string, confined: boolean): Promise<string | undefined> {
  const check = { type: "js_tests", test_code: tests, timeout_s: TRIAL_TIMEOUT_S };
  for (const value of WRONG_VALUES) {
    const names = `${JSON.stringify(wordsIn(tests))}.filter((name) => !(name in globalThis))`;
    const solution = `const wrong = ${value}; for (const name of ${names}) exports[name] = wrong;`;
    const { passed, detail } = await jsTests.run(check, newAnswer({ text: solution }), {
      checkers: {},
      sandbox: confined,
    });
    const lacking = /Cannot find (?:module|package) '([^']*)'/.exec(detail)?.[1];
    if (lacking) return `imports ${lacking}, but only Node's own modules and ./solution can be imported`;
    if (!passed && (value === WRONG_VALUES[0] || !detail.startsWith("TypeError"))) return undefined;
  }
  return "passes a wrong solution, since no check in it can fail. Use assert, call the tests, and let their error through";
}

const preflight: Checker["preflight"] = async (uses, confined) => {
  // A dataset's rows often differ only in their values, and then one stands for all.
  const shapeOf = (tests: string) => tests.replace(/"[^"\n]*"|'[^'\n]*'|\b(\d+|true|false|null)\b|[\s,.[\]-]/g, "");
  const sources = unique(uses, ({ check }) => String(check.test_code));
  const tried = new Set(unique(sources, ({ check }) => shapeOf(String(check.test_code))).slice(0, TRIAL_RUNS));
  const faults = sources.map(async (use) => {
    const [tests, { file, id }] = [String(use.check.test_code), use.task];
    const compiled = await compile(tests);
    const invalid = "fault" in compiled && `is not valid JavaScript or TypeScript: ${compiled.fault}`;
    const cause = invalid || (tried.has(use) && (await findFault(tests, confined).catch(describe)));
    return cause ? [`${file}: the test_code of ${id} ${cause}`] : [];
  });
  return (await Promise.all(faults)).flat();
};

export const jsTests: Checker = codeChecker({
  name: "JavaScript",
  prepare,
  cannotRead: (file) => `assert.throws(() => require("fs").readFileSync(${file}), /EACCES|EPERM/)`,
  preflight,
});
