/** The harness as a process: its progress line, a pause, and a standard output that fails. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { latch } from "../support/cases.ts";
import { isJudge, judgement, RUBRIC, scripted } from "../support/scripted.ts";
import { PROGRAM, pingTasks } from "../support/workspace.ts";

test("the progress line names a judge that has stalled, and counts the answer that is already paid for", async (t) => {
  const seen = latch();
  const space = await scripted(t, pingTasks(1, RUBRIC), (call) =>
    isJudge(call) ? seen.opened.then(() => judgement(8)) : "pong",
  );
  const { child, output, ended } = space.start(["--judge", "judge"]);
  child.stderr.on("data", () => output.stderr.includes("done") && seen.open());
  assert.match((await ended).stderr, /0\/1 done, 0 passed, \$0\.001 spent, waiting on judge for \d+ s/);
});

test("an answer that arrives while the process is paused for longer than --timeout is kept", async (t) => {
  const space = await scripted(t, pingTasks(1));
  const { child, ended } = space.start(["--timeout", "2", "--retries", "0"]);
  space.server.answer = () => {
    child.kill("SIGSTOP");
    sleep(3000).then(() => child.kill("SIGCONT"));
    return "pong";
  };
  assert.equal((await ended).code, 0);
  assert.equal(space.records()[0].status, "pass");
});

test("output to a full disk is a failure, and a reader that leaves early is none", {
  skip: !fs.existsSync("/dev/full"),
}, async (t) => {
  const space = await scripted(t, pingTasks(1));
  await space.run();
  const shell = (line) => ({ command: ["bash", "-o", "pipefail", "-c", `"${process.execPath}" "${PROGRAM}" ${line}`] });
  for (const line of ["export latest --format csv", "export latest --format sqlite", "show --json"]) {
    assert.match((await space.exits(3, [], shell(`${line} > /dev/full`))).stderr, /cannot write to standard output/);
  }
  await space.exits(0, [], shell("export latest --format html | true"));
});
