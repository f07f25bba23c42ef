/** The published data that test/outside/ checks against. It is not part of the project. */
import assert from "node:assert/strict";
import path from "node:path";

const folder = process.env.QUILLBENCH_DATA;
assert.ok(folder, "Set QUILLBENCH_DATA to the folder that holds featherbench/, gsm8k/, humaneval/ and mmlu-pro/.");

export const outside = (...names) => path.resolve(folder, ...names);
