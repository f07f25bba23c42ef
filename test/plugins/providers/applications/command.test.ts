import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";
import { assertNoneLeft, forking, storedIn, tasksNamed } from "../../../support/applications.ts";
import { assertFields } from "../../../support/cases.ts";
import { refusalOf } from "../../../support/input.ts";
import { byTask } from "../../../support/results.ts";
import { scripted } from "../../../support/scripted.ts";
import { catalog, KEY, pingTasks } from "../../../support/workspace.ts";

const app = (more = {}) => ({ provider: "command", command: ["sh", "app.sh"], ...more });

test("a program gets the request on standard input, where no shell sees it, and is asked again in each run", async (t) => {
  const prompt = `pong "; $(touch made) \`touch made\` {{ x }} \\ é\n`;
  const task = {
    system: "S",
    prompt,
    tools: [{ name: "f" }],
    params: { seed: 1 },
    checker: { type: "contains", value: "pong" },
  };
  const space = await scripted(t, {
    "models.json": { app: app() },
    "tasks/t.json": task,
    "app.sh": "cat > input; echo pong",
  });
  await space.run("--fail-under", "1");
  assert.deepEqual(JSON.parse(space.read("input")), {
    messages: [
      { role: "system", content: "S" },
      { role: "user", content: prompt },
    ],
    tools: [{ name: "f" }],
    params: { seed: 1 },
  });
  assert.deepEqual([space.records()[0].text, fs.existsSync(space.at("made"))], ["pong", false]);
  space.write({ "app.sh": "echo broken" });
  await space.exits(1, ["--fail-under", "1"]);
});

test("what a program does costs at most its own trial, and an error shows its own words", async (t) => {
  const failed = (error) => ({ status: "error", error, attempts: 1 });
  const cases = {
    fields: [
      `echo '{"text": "pong", "cost_usd": 0.25, "tool_calls": [{"name": "f"}], "id": 1}'`,
      { status: "pass", cost_usd: 0.25, tool_calls: [{ name: "f", arguments: {} }] },
    ],
    json: [`echo '{"word": "pong"}'; echo noise >&2`, { status: "pass", text: '{"word": "pong"}' }],
    parent: [forking("echo pong"), { status: "pass" }],
    exit: ["echo 'KeyError: plan' >&2; exit 3", failed("the command exited with 3: KeyError: plan")],
    printed: ["echo 'no database'; exit 1", failed("the command exited with 1: no database")],
    killed: ["kill -s KILL $$", failed("the command was killed by SIGKILL")],
    hang: [forking("echo 'waiting for a lock' >&2; wait"), failed("timed out after 2 s: waiting for a lock")],
    silent: ["echo 'nothing to say' >&2", failed("the reply was empty: nothing to say")],
    bytes: ["printf 'pong\\377'", failed(/not UTF-8/)],
    torn: [`echo '{"text": "po'`, failed('the reply is broken JSON: {"text": "po')],
    typed: [`echo '{"text": 5}'`, failed(/fields are wrong: .*text/)],
    flood: ["yes pong", failed(/limit of 16 MB/)],
  };
  const branches = Object.entries(cases).map(([name, [script]]) => `*'"${name}"'*) ${script};;`);
  const files = {
    "models.json": { app: app() },
    "app.sh": `case "$(cat)" in\n${branches.join("\n")}\nesac`,
    ...tasksNamed(cases),
  };
  const space = await scripted(t, files);
  await space.exits(3, ["--timeout", "2"]);
  const records = byTask(space.records());
  for (const [name, [, wanted]] of Object.entries(cases)) await t.test(name, () => assertFields(records[name], wanted));
  await assertNoneLeft(space);
});

test("a program has the user's environment, but another entry's key only if it names it, and stores none", async (t) => {
  const entries = {
    plain: app(),
    named: app({ env: ["OPENROUTER_API_KEY", "SAVED"] }),
    other: { ...catalog("other").other, api_key_env: "OTHER_KEY", enabled: false },
  };
  const space = await scripted(t, {
    ...pingTasks(1),
    "models.json": entries,
    ".env": "SAVED=saved-0123456789\nUNNAMED=u",
    "app.sh":
      'echo "$OWN_API_KEY/$OPENROUTER_API_KEY/$OTHER_KEY/$SAVED/$UNNAMED" | tee -a seen >&2; echo OTHER_KEY is unset >&2; exit 1',
  });
  await space.exits(3, [], { env: { OWN_API_KEY: "own-0123456789", OTHER_KEY: "other-0123456789" } });
  assert.deepEqual(space.read("seen").trim().split("\n").sort(), [
    "own-0123456789////",
    `own-0123456789/${KEY}//saved-0123456789/`,
  ]);
  assert.doesNotMatch(storedIn(space), /0123456789/);
  assert.match(space.records()[0].error, /To pass OTHER_KEY on, list it in the entry's "env"/);
});

test("an answer hides a key that the program prints, and no plain word", async (t) => {
  const space = await scripted(t, {
    ...pingTasks(1),
    "models.json": { app: app() },
    "app.sh": "echo $OWN_KEY cinnamon",
  });
  await space.exits(0, [], { env: { OWN_KEY: "own-0123456789", DESKTOP_SESSION: "cinnamon" } });
  assert.equal(space.records()[0].text, "[hidden] cinnamon");
});

test("a program that is missing, or an entry that is wrong, is refused before any model is asked", async (t) => {
  const space = await scripted(t, { ...pingTasks(1), "app.sh": "echo pong" });
  for (const [entry, cause] of [
    [app({ command: ["no-such-program"] }), /models\.json:\d+:\d+: the program "no-such-program" was not found/],
    [app({ command: ["sh app.sh"] }), /no shell splits them/],
    [app({ command: "sh app.sh" }), /must be a list of arguments/],
    [app({ command: ["./app.sh"] }), /may not be run/],
    [app({ command: ["sh", "lost.sh"] }), /the script "lost\.sh" does not exist/],
    [app({ command: undefined }), /"command" is missing/],
    [app({ text_path: "a" }), /"text_path" is only for "provider": "http"/],
    [app({ env: ["UNSET"] }), /UNSET is not set/],
    [{ model: "acme/x", command: ["sh"] }, /"command" is only for "provider": "command"/],
  ]) {
    space.write({ "models.json": { ...catalog("alpha"), app: entry } });
    assert.match(await refusalOf(space, space.server), cause);
  }
});
