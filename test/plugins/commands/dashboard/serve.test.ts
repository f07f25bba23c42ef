import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { serve } from "../../../support/dashboard.ts";
import { scripted } from "../../../support/scripted.ts";
import { pingTasks } from "../../../support/workspace.ts";

test("serve", async (t) => {
  const space = await scripted(t, { ...pingTasks(12), ".env": "PRIVATE=1" });
  const { url, ask } = await serve(t, space);
  assert.match((await ask("/")).body, /No runs yet/);
  await space.run();
  space.server.answer = () => "no";
  await space.exits(1, ["--no-cache", "--baseline", "latest", "--fail-under", "0.5"]);
  const [first, second] = space.runs();

  await t.test("links each run's page, also of a run made since it started", async () => {
    assert.ok((await ask("/")).body.includes(`href="/runs/${first}"`));
    assert.match((await ask(`/runs/${first}`)).body, /alpha is the cheapest/);
  });

  await t.test("gives nothing but its pages, and only under its own name", async () => {
    const inRun = ["results.jsonl", "run.json", "../../.env"].map((name) => `/runs/${first}/${name}`);
    const others = ["/.env", "/models.json", "/runs/", "/runs/.cache", "/runs/..", "/runs/%2e%2e%2f.env", "/runs/%"];
    for (const path of [...inRun, ...others]) assert.equal((await ask(path)).status, 404, path);
    assert.equal((await ask(`/runs/${first}`, { headers: { host: "other.test" } })).status, 403);
  });

  await t.test("on a port that is taken is exit 2", async () => {
    assert.match((await space.exits(2, ["serve", "--port", new URL(url).port])).stderr, /--port/);
  });

  await t.test(
    "takes an overruling only with a reason and for a trial that exists, and every page follows it",
    async () => {
      const headers = { origin: new URL(url).origin, "content-type": "application/json" };
      const wanted = { run: second, model: "alpha", task: "t01", trial: 1, passed: true, note: "It is right." };
      const post = (changes) =>
        ask("/overrule", { method: "POST", headers, body: JSON.stringify({ ...wanted, ...changes }) });
      const versions = () =>
        Promise.all(["/version", `/runs/${second}/version`].map(async (each) => (await ask(each)).body));
      const before = await versions();
      for (const wrong of [
        { note: " " },
        { trial: 2 },
        { timestamp: "2020-01-01" },
        { run: ".." },
        { passed: "yes" },
      ]) {
        assert.equal((await post(wrong)).status, 400, JSON.stringify(wrong));
      }
      assert.deepEqual(await versions(), before);
      assert.equal((await post({})).status, 200);
      assert.ok((await versions()).every((version) => !before.includes(version)));
      assert.match((await ask("/")).body, /alpha 8\.3%/);
      assert.match((await space.run("list")).stdout, /alpha 8\.3%/);
    },
  );

  await t.test("keeps a run's own gates, and says when its baseline is gone", async () => {
    assert.match((await ask(`/runs/${second}`)).body, /2 gates failed[\s\S]*Against the baseline/);
    fs.rmSync(space.at("runs", first), { recursive: true });
    assert.match((await ask(`/runs/${second}`)).body, /1 gate failed[\s\S]*Not compared with its baseline: no run/);
  });

  await t.test("lists a damaged run with the cause, beside the others", async () => {
    space.write({ "runs/damaged/run.json": "{" });
    assert.match((await ask("/")).body, /alpha 8\.3%[\s\S]*unreadable[\s\S]*damaged\/run\.json/);
    assert.equal((await ask("/runs/damaged")).status, 400);
  });
});
