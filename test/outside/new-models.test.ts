import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { parse } from "yaml";
import { onCatalog, readCatalog } from "../support/catalog-stand-in.ts";
import { outside } from "../support/outside.ts";
import { PROGRAM, pingRows, ROOT } from "../support/workspace.ts";

const { env, steps } = parse(fs.readFileSync(`${ROOT}/docs/examples/new-models.yml`, "utf8")).jobs.try;
const SCRIPT = `npx() { shift; "${process.execPath}" "${PROGRAM}" "$@"; }\n${steps.find(({ shell }) => shell).run}`;
const CURRENT = "anthropic/claude-sonnet-5";
const WEEK_S = 7 * 86_400;

/** That day's catalog, with each model so many seconds older. */
function catalogOf(day, agoS = 0) {
  const catalog = readCatalog(outside("catalog", `${day}.json.gz`));
  for (const model of catalog.models.data) model.created -= agoS;
  return catalog;
}

async function runWorkflow(t, catalog, answer) {
  const files = {
    ...pingRows(60),
    "models.json": {
      [env.CURRENT]: { model: CURRENT, provider_order: ["anthropic"] },
      old: { model: "x-ai/grok-4.5" },
    },
    "package.json": { quillbench: { bar: 0.8 } },
  };
  const space = await onCatalog(t, files, catalog, answer, { trains: () => false });
  const options = {
    command: ["bash", "-eo", "pipefail", "-c"],
    env: { CURRENT: env.CURRENT, GITHUB_STEP_SUMMARY: "summary.md" },
  };
  return { space, ...(await space.start([SCRIPT], options).ended) };
}

for (const day of ["2026-07-23", "2026-08-22"]) {
  test(`${day}: the weekly workflow fails if a new model beats the current one, and asks no old one`, async (t) => {
    const catalog = catalogOf(day);
    const { space, code, stderr } = await runWorkflow(t, catalog, () => "pong");
    assert.equal(code, 1, stderr);
    assert.match(space.read("summary.md"), /^\*\*Switch from sonnet-5 to /);
    const recent = catalog.models.data
      .filter(({ created }) => Date.parse(catalog.generated) / 1000 - created < WEEK_S + 86_400)
      .map(({ id }) => id);
    const others = space.server.calls.filter(({ model }) => model !== CURRENT && !recent.includes(model));
    assert.deepEqual(others, []);
  });

  test(`${day}: it passes if the new models miss the bar`, async (t) => {
    const { space, code, stderr } = await runWorkflow(t, catalogOf(day), ({ model }) =>
      model === CURRENT ? "pong" : "no",
    );
    assert.equal(code, 0, stderr);
    assert.match(space.read("summary.md"), /^\*\*Keep sonnet-5\./);
  });
}

test("the weekly workflow makes no call in a week with no new model", async (t) => {
  const { space, code, stderr } = await runWorkflow(t, catalogOf("2026-08-22", 2 * WEEK_S));
  assert.deepEqual([code, space.server.calls.length], [0, 0], stderr);
});
