/** Tasks and answers for the tests of `python_tests`. */
import fs from "node:fs";
import { ROOT } from "./workspace.ts";

export const LINUX_ONLY = { skip: process.platform !== "linux" };

export const python = (test_code, options = {}) => ({ type: "python_tests", test_code, ...options });
export const IMPORTS = python("import solution");
export const ADDS = python("from solution import add\nassert add(2, 3) == 5");
export const RIGHT = "def add(a, b):\n    return a + b";
export const WRONG = "def add(a, b):\n    return a - b";

/** Tasks that pass if their code runs without an exception. */
export const attempts = (codes) =>
  Object.fromEntries(Object.entries(codes).map(([id, reply]) => [id, { checker: IMPORTS, reply }]));

/** Options for a run whose Python first runs `patch`, to stand in for another system. */
export function patchedPython(space, patch) {
  space.write({
    "patched.py": `import os, runpy, sys
sys.path.insert(0, ${JSON.stringify(`${ROOT}/resources`)})
from sandboxing import broker, confine, usage
${patch}
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")`,
  });
  const script = `#!/bin/sh
[ "$2" = -c ] && echo "$0" && exit
shift 4
PATH='${process.env.PATH}' HOME='${process.env.HOME}' PYENV_VERSION='${process.env.PYENV_VERSION ?? ""}'
export PATH HOME PYENV_VERSION
exec '${process.env.QUILLBENCH_PYTHON || "python3"}' -I -B -X utf8 '${space.at("patched.py")}' "$@"`;
  fs.writeFileSync(space.at("python"), script, { mode: 0o755 });
  return { env: { QUILLBENCH_PYTHON: space.at("python") } };
}
