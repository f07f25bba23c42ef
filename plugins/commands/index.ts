/** The commands beyond the harness's `run`, with their flags. Each one's code is loaded only when it is used. */

import { mapValues, shake } from "radashi";
import type { Command, Plugins } from "../../eval.ts";
import { HARNESS, InputError, isFile, quote, suggest } from "../../eval.ts";
import { keyOf, withDefaults } from "../lib/defaults.ts";
import { DEFAULT_BAR, REQUIREMENT_KEYS } from "../lib/requirements.ts";

const lazy =
  (load: () => Promise<Command["action"]>): Command["action"] =>
  async (...given) =>
    (await load())(...given);

type Flag = Command["flags"][number];

const ofHarness = (...keys: string[]) => HARNESS.commands.run.flags.filter((flag) => keys.includes(keyOf(flag)));
const SELECTION = ofHarness("models", "tasks", "categories", "trials");
const SPENDING = ofHarness("concurrency", "retries", "timeout", "maxCost", "cache");
const GRADING = ofHarness("judge", "rubric", "sandbox");
const AS_JSON = ofHarness("json");

const PLUGIN: Flag = ["--plugin, --plugins <module>", "load providers and checkers", "list"];
const BASELINE: Flag = ["--baseline <run>", "compare with that run; exit 1 if a model is worse"];
const OUT: Flag = ["--out <path>", "where to write"];
const REQUIREMENTS: Flag[] = [
  ["--bar <rate>", `the pass rate to clear (${DEFAULT_BAR}); repeat it as CATEGORY=RATE`, "repeated"],
  ["--max-latency <seconds>", "the time within which 95% of answers must come", "number"],
  ["--current <model>", "the model in use, to report on a switch from it"],
  ["--calls-per-month <n>", "for the saving of that switch", "number"],
];
const FAIL_UNDER: Flag = ["--fail-under <score>", "exit 1 if a model's score is lower", "number"];
const GATES: Flag[] = [
  ...REQUIREMENTS,
  FAIL_UNDER,
  ["--fail-on-switch", "exit 1 if another model beats the current one"],
  BASELINE,
  ["--max-cost-increase <share>", "exit 1 if a model costs that much more than in the baseline, such as 0.2", "number"],
];
const RUN_FLAGS: Flag[] = [
  ...SELECTION,
  ["--limit <n>", "only the first n tasks", "number"],
  ["--split <dev|test>", "a fixed 70% of the tasks to tune a prompt on, or the other 30%"],
  ["--shard <i/n>", "the i-th of n parts of the tasks"],
  ["--sample <n>", "a seeded random sample of n tasks", "number"],
  ["--system <a.md,b.md>", "run each file as the system text of a variant", "list"],
  ["--resume <run>", "take over that run's answers and ask for the rest"],
  ["--rerun-errored <run>", "take over that run's answers and ask for its errors only"],
  ...SPENDING,
  ...GRADING,
  PLUGIN,
  ...GATES,
  ...AS_JSON,
  ["--dry-run", "check everything, estimate the cost, and stop"],
];

const runOrEstimate: Command["action"] = async ([benchmark], { dryRun, ...flags }, terminal) => {
  if (!dryRun) return HARNESS.commands.run.action([], shake({ ...flags, benchmark }), terminal);
  const { json, ...options } = flags;
  const { estimateRun, describeEstimate } = await import("./estimate.ts");
  const estimate = await estimateRun(shake({ ...options, benchmark }), terminal.plugins, terminal.notify);
  await terminal.print(json ? `${JSON.stringify(estimate, null, 2)}\n` : describeEstimate(estimate));
};

const LISTED: Plugins["commands"] = {
  run: {
    ...HARNESS.commands.run,
    operands: "[benchmark.yaml]",
    flags: RUN_FLAGS,
    action([operand], flags, terminal) {
      // As the default command, it also gets the name of any other that is misspelt.
      if (!operand || /[./]/.test(operand) || isFile(operand)) return runOrEstimate([operand], flags, terminal);
      throw new InputError(`unknown command ${quote(operand)}. ${suggest(operand, Object.keys(LISTED))}`);
    },
  },
  pick: {
    operands: "[benchmark.yaml]",
    help: "find a full run's pick, and pay for as little as possible",
    flags: RUN_FLAGS,
    action: (operands, flags, terminal) => runOrEstimate(operands, { ...flags, pick: true }, terminal),
  },
  init: {
    help: "make a workspace in this folder",
    flags: [],
    action: lazy(async () => (await import("./init.ts")).initCommand),
  },
  models: {
    operands: "[words...]",
    help: "list OpenRouter's models, cheapest first",
    flags: [
      ["--max-price <usd>", "the most for a million input tokens", "number"],
      ["--needs <a,b>", "inputs and parameters that it must take, such as tools,image", "list"],
      ["--limit <n>", "only the cheapest n", "number"],
      ["--free", "the rate-limited :free models too"],
      ["--newer-than <days>", "only those added in the last so many days", "number"],
      ["--shortlist", "only those that no cheaper one beats on the listing's intelligence index"],
      ["--endpoints", "each model's endpoints"],
      ["--add", "write those listed into models.json, pinned"],
      ...AS_JSON,
    ],
    action: lazy(async () => (await import("./models/listing.ts")).modelsCommand),
  },
  import: {
    operands: "<logs.jsonl>",
    help: "make a task of logged calls",
    flags: [
      ["--input <path>", "where a line has its request, such as payload.question"],
      ["--output <path>", "where it has its reply"],
    ],
    action: lazy(async () => (await import("./import/import.ts")).importCommand),
  },
  list: {
    help: "list recent runs",
    flags: [["--limit <n>", "how many (20)", "number"], ...AS_JSON],
    action: lazy(async () => (await import("./dashboard/list.ts")).listCommand),
  },
  show: {
    operands: "[run...]",
    help: "summarize runs, merged",
    flags: [["--failures", "list the failing trials"], ...GATES, ...AS_JSON],
    action: lazy(async () => (await import("./show.ts")).showCommand),
  },
  rescore: {
    operands: "<run> [benchmark.yaml]",
    help: "grade a run's answers by today's checkers",
    flags: [...SPENDING, ...GRADING, PLUGIN, ...GATES, ...AS_JSON],
    action: lazy(async () => (await import("./rescore.ts")).rescoreCommand),
  },
  review: {
    operands: "[run...]",
    help: "check a sample of judged and guessed verdicts, to correct the rates",
    flags: [
      ["--model, --models <a,b>", "whose answers (default: the pick)", "list"],
      ["--count <n>", "answers of each model (40)", "number"],
      ["--port <n>", "on 127.0.0.1 (8356)", "number"],
      ["--out <sheet.csv>", "write the sample as a spreadsheet, and serve no page"],
      ["--in <sheet.csv>", "read that spreadsheet's verdicts"],
    ],
    action: lazy(async () => (await import("./review/command.ts")).reviewCommand),
  },
  export: {
    operands: "<run...>",
    help: "write runs in another format",
    flags: [["--format <format>", "jsonl, csv, md, html, junit, sqlite, suspects or comment"], OUT, ...GATES],
    action: lazy(async () => (await import("./export.ts")).exportCommand),
  },
  serve: {
    help: "serve a dashboard of all runs",
    flags: [["--port <n>", "on 127.0.0.1 (8355)", "number"]],
    action: lazy(async () => (await import("./dashboard/serve.ts")).serveCommand),
  },
  leaderboard: {
    operands: "[run...]",
    help: "add runs to a public leaderboard; a benchmark file among them gives its tasks",
    flags: [OUT, ...REQUIREMENTS, ["--remove <a,b>", "take these models off it", "list"], PLUGIN],
    action: lazy(async () => (await import("./leaderboard/index.ts")).leaderboardCommand),
  },
};

/** Elsewhere --models and --limit mean something else, and a stored run has requirements of its own. */
function takesDefault(name: string, key: string): boolean {
  if (key === "models" || key === "limit") return name === "run" || name === "pick";
  return !(key in REQUIREMENT_KEYS) || ["run", "pick", "leaderboard"].includes(name);
}

export const COMMANDS = mapValues(LISTED, (command, name): Command => {
  const keys = command.flags.map(keyOf);
  const takes = (key: string) => keys.includes(key) && takesDefault(name, key);
  return {
    ...command,
    action: (operands, flags, terminal) =>
      command.action(operands, withDefaults(flags, terminal.plugins, takes), terminal),
  };
});
