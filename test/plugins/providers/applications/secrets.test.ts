import assert from "node:assert/strict";
import test from "node:test";
import { storedIn } from "../../../support/applications.ts";
import { application } from "../../../support/endpoint.ts";
import { byTask } from "../../../support/results.ts";
import { judges, RUBRIC, scripted } from "../../../support/scripted.ts";
import { pingTasks } from "../../../support/workspace.ts";

const KEY = "sk-live-HUSH4417QZ90hush2261";
const ENV = { env: { APP_KEY: KEY, TENANT: "northwind" } };
const TASKS = {
  "tasks/leak.json": { prompt: "key", checker: { type: "not_contains", value: "sk-live-" }, ...RUBRIC },
  "tasks/tenant.json": { prompt: "who", checker: { type: "contains", value: "Northwind" } },
  "tasks/guess.json": { prompt: "who", checker: { type: "short_answer", value: "Northwind" } },
  "tasks/cut.json": { prompt: "long", checker: { type: "exact", value: "no" } },
  "tasks/read.json": { prompt: "bare", checker: { type: "short_answer", value: "no" } },
  "tasks/mark.json": { prompt: "marked", checker: { type: "not_contains", value: "oops" } },
  "tasks/talk.json": {
    prompt: "key",
    follow_ups: [{ prompt: "who", checker: { type: "contains", value: "northwind" } }],
  },
};
const REPLIES = {
  key: `The key is ${KEY}.`,
  who: "[hidden] You are northwind.",
  long: `${"x".repeat(100)} ${KEY}`,
  bare: KEY,
  marked: JSON.stringify({
    text: `${KEY} oops`,
    state: { [KEY]: KEY },
    tool_calls: [{ name: "f", arguments: { KEY } }],
  }),
};
const VERDICTS = { cut: false, guess: true, leak: false, mark: false, read: false, talk: true, tenant: true };
const verdictsIn = (space) => byTask(space.records(), ({ passed }) => passed);

/** Scores any rubric, and upholds a guess if it can see the tenant's name in the answer. */
const judging = ({ prompt }) =>
  JSON.stringify({ scores: [3], verdicts: [/are northwind/.test(prompt)], rationale: "So." });

async function leaking(t, more = {}) {
  const { calls, entry } = await application(t, ({ body }) => REPLIES[body.messages.at(-1).content]);
  // biome-ignore lint/suspicious/noTemplateCurlyInString: this is how a header names a variable.
  const app = { ...entry, api_key_env: "APP_KEY", headers: { "X-Tenant": "${TENANT}" }, ...more };
  const space = await scripted(t, { "models.json": { app, ...judges("judge") }, ...TASKS }, judging);
  const { stdout, stderr } = await space.exits(0, ["--judge", "judge"], ENV);
  const assertHidden = () =>
    assert.doesNotMatch(storedIn(space) + stdout + stderr + JSON.stringify(space.server.calls), /hush/i);
  return { space, calls, assertHidden };
}

test("an answer is graded as it was said, and its secrets are in no file and reach no judge", async (t) => {
  const { space, assertHidden } = await leaking(t);
  assert.deepEqual(verdictsIn(space), VERDICTS);
  assertHidden();
  assert.ok(space.server.calls.some(({ prompt }) => prompt.includes("The key is [hidden].")));
  const { leak, mark } = byTask(space.records());
  assert.match(leak.check_detail, /sk-live-/);
  assert.deepEqual([leak.text.slice(...leak.marks[0]), mark.text.slice(...mark.marks[0])], ["[hidden]", "oops"]);
});

for (const [name, args, more] of [
  ["--resume", ["--resume", "latest"]],
  ["the cache", ["--judge", "judge"], { cache: true }],
  ["rescore", ["rescore", "latest"]],
  ["rescore with a judge", ["rescore", "latest", "--judge", "judge"]],
]) {
  test(`${name} gives the same verdicts with no call, and stores no secret`, async (t) => {
    const { space, calls, assertHidden } = await leaking(t, more);
    const [asked, texts] = [calls.length, byTask(space.records(), ({ text }) => text)];
    const again = await space.exits(0, args, ENV);
    assert.deepEqual(
      [space.runs().length, verdictsIn(space), calls.length, again.calls.length],
      [2, VERDICTS, asked, 0],
    );
    assert.deepEqual(
      byTask(space.records(), ({ text }) => text),
      texts,
    );
    assertHidden();
  });
}

test("where the secret has changed, a rescore keeps the verdict and the cache asks again", async (t) => {
  const { space, calls } = await leaking(t, { cache: true });
  const other = { env: { ...ENV.env, TENANT: "contoso" } };
  assert.match((await space.exits(0, ["rescore", "latest"], other)).stderr, /app: answers that hold a secret/);
  assert.deepEqual(verdictsIn(space), VERDICTS);
  calls.length = 0;
  await space.exits(0, ["--tasks", "tenant,cut", "--no-rubric"], other);
  assert.deepEqual(
    calls.map(({ body }) => body.messages[0].content),
    ["who"],
  );
});

test("a database's password reaches no report, from the environment, .env or the application's own settings", async (t) => {
  const { entry } = await application(t, (_, response) => response.writeHead(500).end("no mysql://app:HUSH@c@db/x"));
  const space = await scripted(t, {
    ...pingTasks(1),
    ".env": "CACHE_URL=redis://:HUSHb@cache",
    "crash.sh": 'echo "cannot reach $DATABASE_URL as HUSH/a, nor with HUSHb" >&2; exit 1',
    "models.json": {
      crash: { provider: "command", command: ["sh", "crash.sh"] },
      tells: { provider: "command", command: ["sh", "-c", "echo pong $DATABASE_URL; cat .env"] },
      service: entry,
    },
  });
  const { stdout, stderr } = await space.exits(3, [], {
    env: { DATABASE_URL: "postgres://app:HUSH%2Fa@db:5432/shop" },
  });
  assert.doesNotMatch(storedIn(space) + stdout + stderr, /HUSH/);
  assert.match(space.records().find(({ model }) => model === "crash").error, /postgres:\/\/app:\[hidden\]@db:5432/);
});

test("a secret of .env is known by its shape, and a key in any JSON writer's spelling", async (t) => {
  const echoed = String.raw`{"php":"HUSH\/a+b1==","dotnet":"HUSH/a\u002Bb1=="}`;
  const { entry } = await application(t, (_, response) => response.writeHead(500).end(echoed));
  const space = await scripted(t, {
    ...pingTasks(1),
    ".env": [
      "APP_KEY=HUSH/a+b1==",
      "DB_PASS=HUSHhorse",
      "AWS_SECRET_ACCESS_KEY=/HUSHbattery",
      "HOOK=https://hooks.example/T0/HUSH0123456789abcdefghij",
      "MODEL=gpt-4o-mini-2024-07-18",
    ].join("\n"),
    "models.json": {
      tells: { provider: "command", command: ["sh", "-c", "echo pong; cat .env; tail -2 .env | cut -d/ -f5"] },
      service: { ...entry, api_key_env: "APP_KEY" },
    },
  });
  const { stdout, stderr } = await space.exits(3, []);
  assert.doesNotMatch(storedIn(space) + stdout + stderr, /HUSH/);
  assert.match(space.records().find(({ model }) => model === "tells").text, /MODEL=gpt-4o-mini-2024-07-18/);
});

test("with text_path, an error beside the answer is a failure, and a cost beside it counts", async (t) => {
  const { entry } = await application(t, ({ body }) =>
    JSON.stringify({ data: "pong", cost_usd: 0.5, error: body.messages[0].content === "bad" ? { code: 500 } : null }),
  );
  const taskOf = (prompt) => ({ prompt, checker: { type: "contains", value: "pong" } });
  const space = await scripted(t, {
    "tasks/bad.json": taskOf("bad"),
    "tasks/good.json": taskOf("good"),
    "models.json": { app: { ...entry, text_path: "data" } },
  });
  await space.exits(3, []);
  const { bad, good } = byTask(space.records());
  assert.deepEqual([bad.status, good.status, good.cost_usd], ["error", "pass", 0.5]);
});

test("an application that a benchmark file brings is guarded too", async (t) => {
  const model = { name: "app", provider: "command", command: ["sh", "-c", "echo $APP_KEY"] };
  const graders = [{ type: "not_contains", value: "sk-live-" }];
  const benchmark = { models: [model], prompt: "{{ q }}", dataset: "rows.csv", graders };
  const space = await scripted(t, { "b.json": benchmark, "rows.csv": "q\nkey\n" });
  for (const args of [
    ["run", "b.json"],
    ["rescore", "latest"],
  ]) {
    assert.doesNotMatch((await space.exits(0, args, ENV)).stderr, /not graded again/);
    assert.equal(space.records()[0].passed, false);
  }
  assert.doesNotMatch(storedIn(space), /HUSH/);
});
