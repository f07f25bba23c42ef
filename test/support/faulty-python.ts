import fs from "node:fs";

/** Options for a run whose Python first runs these shell commands when it is asked to confine. */
export function faultyPython(space, whenConfined) {
  const script = `#!/bin/sh
[ "$2" = -c ] && echo "$0" && exit
mode=$6
if [ "$mode" = confined ]; then ${whenConfined}; fi
PATH='${process.env.PATH}' HOME='${process.env.HOME}'
exec '${process.env.QUILLBENCH_PYTHON || "python3"}' "$1" "$2" "$3" "$4" "$5" "$mode" "$7"`;
  fs.writeFileSync(space.at("python"), script, { mode: 0o755 });
  return { env: { QUILLBENCH_PYTHON: space.at("python") } };
}
