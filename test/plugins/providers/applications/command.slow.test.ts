import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { assertNoneLeft, eventually, forking } from "../../../support/applications.ts";
import { pingTasks, workspace } from "../../../support/workspace.ts";

for (const [signal, code] of [
  ["SIGINT", 130],
  ["SIGKILL", null],
]) {
  test(`no program or child of one outlives a harness that gets ${signal}`, async () => {
    const entry = { provider: "command", command: ["sh", "-c", forking("trap '' INT TERM HUP; wait")] };
    const space = workspace({ "models.json": { app: entry }, ...pingTasks(3) });
    const { child, ended } = space.start([]);
    await eventually(
      () => fs.existsSync(space.at("pids")) && space.read("pids").split("\n").length > 3,
      "three started",
    );
    child.kill(signal);
    await sleep(500);
    child.kill(signal); // The first Ctrl-C waits for the programs, and the second gives them up.
    assert.equal((await ended).code, code);
    await assertNoneLeft(space);
  });
}
