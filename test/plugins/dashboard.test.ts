import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { launchBrowser, NEEDS_BROWSER, openPage } from "../support/browser.ts";
import { standIn } from "../support/stand-in.ts";
import { catalog, PROGRAM, pingTasks, workspace } from "../support/workspace.ts";

/** Loaded before the program, to print the addresses it really binds. */
const TELL_ADDRESSES = `import net from "node:net";
const { listen } = net.Server.prototype;
net.Server.prototype.listen = function (...args) {
  this.once("listening", () => console.log("bound " + this.address().address));
  return listen.apply(this, args);
};`;

async function serve(t, space) {
  space.write({ "tell.mjs": TELL_ADDRESSES });
  const command = [process.execPath, "--import", pathToFileURL(space.at("tell.mjs")).href, PROGRAM];
  const { child, output, ended } = space.start(["serve", "--port", "0"], { command });
  t.after(() => child.kill());
  while (!/http:.*\n/.test(output.stdout)) {
    const { code, stderr } = await Promise.race([once(child.stdout, "data"), ended]);
    assert.equal(code, undefined, stderr);
  }
  const url = /http:\S+/.exec(output.stdout)[0];
  const ask = async (path, options = {}) => {
    const [response] = await once(http.request(url, { path, agent: false, ...options }).end(), "response");
    return { status: response.statusCode, body: await text(response) };
  };
  return { url, port: new URL(url).port, ask, output };
}

test("serve and list", async (t) => {
  const server = await standIn(t);
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(2), ".env": "PRIVATE=1" }, server);
  const { url, port, ask, output } = await serve(t, space);

  await t.test("say so when there are no runs", async () => {
    assert.match((await ask("/")).body, /No runs yet/);
    assert.equal((await space.cli("list")).stdout, "No runs yet.\n");
  });

  await space.cli();
  const [first] = space.runs();

  await t.test("serve listens on loopback only", () => {
    assert.deepEqual(output.stdout.match(/^bound .*/gm), ["bound 127.0.0.1"]);
  });

  await t.test("serve links each run's report, also of a run made since it started", async () => {
    assert.ok((await ask("/")).body.includes(`href="/runs/${first}"`));
    assert.deepEqual(await ask(`/runs/${first}`), { status: 200, body: space.readRun("report.html", first) });
  });

  await t.test("serve refuses any Host header but its own", async () => {
    const statusFor = async (host) => (await ask(`/runs/${first}`, { headers: { host } })).status;
    for (const host of [
      "other.test",
      `other.test:${port}`,
      "localhost.other.test",
      "127.0.0.1.other.test",
      "xlocalhost",
    ]) {
      assert.equal(await statusFor(host), 403, host);
    }
    assert.equal(await statusFor(`localhost:${port}`), 200);
  });

  await t.test("serve gives nothing but reports", async () => {
    const inRun = ["results.jsonl", "run.json", "../../.env"].map((name) => `/runs/${first}/${name}`);
    const others = [
      "/.env",
      "/models.json",
      "/tasks/t01.json",
      "/runs/",
      "/runs/.cache",
      "/runs/..",
      "/runs/%2e%2e%2f.env",
      "/runs/%",
    ];
    for (const path of [...inRun, ...others]) assert.equal((await ask(path)).status, 404, path);
    assert.equal((await ask(`/runs/${first}`, { method: "DELETE" })).status, 405);
  });

  await t.test("serve on a port that is taken, or on no port, is exit 2", async () => {
    for (const { code, stderr } of await Promise.all(
      [port, "many"].map((each) => space.cli("serve", "--port", each)),
    )) {
      assert.equal(code, 2);
      assert.match(stderr, /--port/);
      assert.doesNotMatch(stderr, /NaN/);
    }
  });

  await t.test("show a run in progress, and then its end", async (t) => {
    let release;
    const isHeld = new Promise((held) => {
      server.answer = ({ prompt }) => {
        if (prompt === "question 1") return "an early answer";
        held();
        return new Promise((resolve) => {
          release = () => resolve("pong");
        });
      };
    });
    const { child, ended } = space.start(["--no-cache", "--concurrency", "1"]);
    t.after(() => child.kill());
    await isHeld;
    const second = space.runs()[1];
    // The next call may start just before the first trial is stored.
    while (!space.readRun("results.jsonl").endsWith("\n")) await sleep(10);
    assert.match((await ask(`/runs/${second}`)).body, /in progress[\s\S]*an early answer/);
    assert.match((await ask("/")).body, /unfinished/);
    assert.match((await space.cli("list")).stdout, new RegExp(`${second} +unfinished`));
    release();
    await ended;
    assert.doesNotMatch((await ask(`/runs/${second}`)).body, /<body data-live/);
    assert.doesNotMatch((await ask("/")).body, /unfinished/);
  });

  await t.test("list gives runs newest first, with rates, pick and spend", async () => {
    const rows = (await space.cli("list")).stdout.trim().split("\n").slice(2);
    assert.deepEqual(
      rows.map((row) => row.trim().split(/ {2,}/)),
      [
        [space.runs()[1], "complete", "alpha 50%", "2", "2", "none", "$0.002"],
        [first, "complete", "alpha 100%", "2", "2", "alpha", "$0.002"],
      ],
    );
    assert.match((await space.cli("list", "--limit", "1")).stdout, /newest 1 of 2/);
  });

  await t.test("the dashboard draws each model's rate over time, and leads to a report", NEEDS_BROWSER, async (t) => {
    const browser = await launchBrowser();
    t.after(() => browser.close());
    const { page, problems } = await openPage(browser, url, { viewport: { width: 375, height: 700 } });
    const points = await page.locator("#history circle").allTextContents();
    assert.deepEqual(points, [`${first}: 100%`, `${space.runs()[1]}: 50%`]);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 375);
    await page.getByRole("link", { name: first }).click();
    assert.equal(await page.locator("#decision").textContent(), space.summary(first).decision);
    assert.deepEqual(problems, []);
  });

  await t.test("a damaged run hides no other", async () => {
    space.write({ "runs/damaged/run.json": "{" });
    fs.writeFileSync(space.at("runs", first, "summary.json"), "{");
    for (const listing of [(await ask("/")).body, (await space.cli("list")).stdout]) {
      assert.match(listing, /damaged[\s\S]*unreadable/);
      assert.match(listing, /alpha 50%[\s\S]*alpha 100%/);
    }
    assert.equal((await ask("/runs/damaged")).status, 500);
    assert.equal((await ask("/")).status, 200);
  });
});
