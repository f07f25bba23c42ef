import assert from "node:assert/strict";
import { test } from "node:test";
import { summarize } from "../../../eval.ts";
import { inferTask } from "../../../plugins/lib/runs/folders.ts";
import { studyHeadline } from "../../../plugins/studies/headline.ts";
import { studyPick, studyStandings } from "../../../plugins/studies/standings.ts";
import { seeded } from "../../support/lehmer.ts";
import { record } from "../../support/results.ts";

const PLUGINS = { revisions: [], studies: [studyStandings, studyPick, studyHeadline] };
const [MODELS, RATE, BAR, RUNS] = [13, 0.89, 0.9, 600];

function simulatedRun(taskCount, random) {
  const tasks = Array.from({ length: taskCount }, (_, index) =>
    inferTask({ id: `t${index}`, hash: "", category: "all" }),
  );
  const contestants = Array.from({ length: MODELS }, (_, index) => ({ name: `m${index}`, handle: `m${index}` }));
  const [pass, fail] = ["P", "F"].map((outcome) => record("", "", outcome, { rubric: null }));
  const records = contestants.flatMap(({ name }, index) =>
    tasks.map(({ id }) => ({ ...(random() < RATE ? pass : fail), model: name, task: id, cost_usd: index + 1 })),
  );
  const info = { run_id: "r", started_at: "", options: {}, contestants, stops: [], notes: [] };
  return { info, tasks, records: () => records, locations: [] };
}

for (const taskCount of [35, 100, 300]) {
  test(`of 13 models truly under the bar, the pick is proven in at most 5% of runs of ${taskCount} tasks`, async (t) => {
    const random = seeded(20260000 + taskCount);
    let [proven, clearing] = [0, 0];
    for (let round = 0; round < RUNS; round++) {
      const { summary } = await summarize(simulatedRun(taskCount, random), PLUGINS, { bar: BAR });
      proven += Number(summary.proven);
      clearing += Number(summary.models.some(({ verdict }) => verdict === "clears"));
    }
    t.diagnostic(`proven in ${proven} of ${RUNS} runs; some model clears in ${clearing}`);
    assert.ok(proven <= RUNS * 0.05, `${proven} of ${RUNS}`);
    assert.ok(clearing > proven, "the correction changes nothing");
  });
}
