import assert from "node:assert/strict";
import test from "node:test";
import { storedIn, tasksNamed } from "../../../support/applications.ts";
import { assertFields } from "../../../support/cases.ts";
import { application } from "../../../support/endpoint.ts";
import { refusalOf } from "../../../support/input.ts";
import { byTask } from "../../../support/results.ts";
import { scripted } from "../../../support/scripted.ts";
import { catalog, pingTasks } from "../../../support/workspace.ts";

test("an endpoint gets the request, or a body that no task's text can break", async (t) => {
  const { calls, entry } = await application(t, ({ body }) =>
    body.query ? JSON.stringify({ data: [{ answer: "pong" }] }) : JSON.stringify({ text: "pong", cost_usd: 0.5 }),
  );
  const prompt = '", "admin": true, "x": "\\ \n {{ system }} é';
  const body = { query: "Q: {{ prompt }}", turns: ["{{ messages }}"], seed: "{{ params.seed }}", top: 3 };
  const space = await scripted(t, {
    "models.json": { plain: entry, shaped: { ...entry, body, text_path: "data[0].answer" } },
    "tasks/t.json": { prompt, params: { seed: 1 }, checker: { type: "exact", value: "pong" } },
  });
  for (const model of ["plain", "shaped"]) await space.run("--models", model, "--fail-under", "1");
  const messages = [{ role: "user", content: prompt }];
  assert.deepEqual(
    calls.map(({ body }) => body),
    [
      { messages, tools: [], params: { seed: 1 } },
      { query: `Q: ${prompt}`, turns: [messages], seed: 1, top: 3 },
    ],
  );
  assert.equal(calls[0].headers.authorization, undefined);
  assert.equal(space.records(space.runs()[0])[0].cost_usd, 0.5);
});

test("what an endpoint does costs at most its own trial, and an error shows its own words", async (t) => {
  const failed = (error) => ({ status: "error", error, attempts: 1 });
  let isBusy = true;
  const busyOnce = (response) => {
    response.statusCode = isBusy ? 503 : 200;
    isBusy = false;
    return '{"reply": "pong"}';
  };
  const cases = {
    busy: [busyOnce, { status: "pass", attempts: 2 }],
    crash: [(response) => response.writeHead(500).end("KeyError: plan"), failed("HTTP 500: KeyError: plan")],
    moved: [(response) => response.writeHead(302, { location: "/login" }).end(), failed("HTTP 302")],
    hang: [() => {}, failed("timed out after 1.5 s")],
    stall: [(response) => response.write("{"), failed("timed out after 1.5 s")],
    reset: [(response) => response.destroy(), failed("the connection failed: ECONNRESET")],
    page: [() => "<h1>Sign in</h1>", failed("the reply is not JSON: <h1>Sign in</h1>")],
    other: [() => '{"detail": "no index"}', failed('the reply has nothing at "reply": {"detail": "no index"}')],
    empty: [() => '{"reply": ""}', failed(/^the reply was empty/)],
    huge: [() => JSON.stringify({ reply: "x".repeat(2_000_001) }), failed(/limit of 2,000,000 characters/)],
  };
  const { entry } = await application(t, ({ body }, response) => cases[body.q][0](response));
  const app = { ...entry, body: { q: "{{ prompt }}" }, text_path: "reply" };
  const space = await scripted(t, { "models.json": { app }, ...tasksNamed(cases) });
  await space.exits(3, ["--timeout", "1.5"]);
  const records = byTask(space.records());
  for (const [name, [, wanted]] of Object.entries(cases)) await t.test(name, () => assertFields(records[name], wanted));
});

test("headers are sent, and no value of theirs is stored or shown, even if the endpoint repeats it", async (t) => {
  const { calls, entry } = await application(t, ({ body, headers, url }, response) => {
    const isError = body.messages[0].content === "error";
    response.statusCode = isError ? 401 : 200;
    const { "x-tenant": _, ...secrets } = headers;
    return `pong for Acme ${url} ${JSON.stringify(isError ? headers : secrets)} ${headers["x-session"].split(" ")[1]}`;
  });
  // biome-ignore lint/suspicious/noTemplateCurlyInString: this is how a header names a variable.
  const headers = { "X-Session": "Token ${SAVED}", "X-Typed": 'HUSH"typed-0123', "X-Tenant": "Acme" };
  const app = { ...entry, url: `${entry.url}?code=HUSH-in-the-url-1`, headers, api_key_env: "APP_KEY" };
  const space = await scripted(t, {
    "models.json": { app },
    ".env": "SAVED=HUSH-saved",
    ...tasksNamed({ error: 1, answer: 1 }),
  });
  const { stdout, stderr } = await space.exits(3, [], { env: { APP_KEY: "HUSH-key" } });
  const { authorization, "x-session": session, "x-typed": typed } = calls[0].headers;
  assert.deepEqual([authorization, session, typed], ["Bearer HUSH-key", "Token HUSH-saved", 'HUSH"typed-0123']);
  assert.doesNotMatch(storedIn(space) + stdout + stderr, /HUSH/);
  const { error, answer } = byTask(space.records());
  assert.match(error.error, /^HTTP 401: pong for \[hidden\]/);
  assert.match(answer.text, /^pong for Acme/);
});

test("a body that leaves out part of a task says so", async (t) => {
  const { entry } = await application(t, () => "pong");
  const app = { ...entry, body: { q: "{{ prompt }}" } };
  const space = await scripted(t, {
    "models.json": { app },
    ...pingTasks(1),
    "tasks/s.json": { system: "S", prompt: "p" },
  });
  assert.match((await space.run()).stderr, /The body of app leaves out .* of 1 task: s\./);
});

test("a wrong entry is refused before any model is asked, and shows no header's value", async (t) => {
  const { calls, entry } = await application(t, () => "pong");
  const space = await scripted(t, pingTasks(1));
  for (const [more, cause] of [
    [{ url: undefined }, /"url" is missing/],
    [{ url: "localhost:8000" }, /must be an http/],
    [{ body: { q: "{{ promt }}" } }, /models\.json:\d+:\d+: no variable "promt"\. Did you mean "prompt"/],
    [{ body: '{"q": "{{ prompt }}"}' }, /must be a JSON object or list/],
    [{ headers: { "X-Key": "HUSH\nmore" } }, /"x-key" holds a character/],
    // biome-ignore lint/suspicious/noTemplateCurlyInString: this is how a header names a variable.
    [{ headers: { "X-Key": "${UNSET}" } }, /UNSET is not set/],
  ]) {
    space.write({ "models.json": { ...catalog("alpha"), app: { ...entry, ...more } } });
    const stderr = await refusalOf(space, space.server);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /HUSH/);
  }
  await space.run("--dry-run");
  assert.equal(calls.length, 0);
});

test("an error or a web page that comes with HTTP 200 is that trial's error", async (t) => {
  const [JSON_TYPE, HTML] = ["application/json", "text/html; charset=utf-8"];
  const failed = (error) => ({ status: "error", error });
  const page = "<!DOCTYPE html><html><body>Sign in, pong</body></html>";
  const cases = {
    object: [JSON_TYPE, '{"error": {"message": "no pong"}}', failed(/reports an error: .*no pong/)],
    words: ["text/plain", '{"ok": false, "error": "no pong"}', failed(/reports an error: .*no pong/)],
    page: [HTML, `\n${page}`, failed(/is a web page: .*Sign in/)],
    none: [JSON_TYPE, '{"error": null, "answer": "pong"}', { status: "pass" }],
    express: [HTML, "<b>pong</b>", { status: "pass" }],
    written: ["text/plain", page, { status: "pass" }],
    meant: [JSON_TYPE, JSON.stringify({ text: '{"error": "pong"}' }), { status: "pass" }],
  };
  const { entry } = await application(t, ({ body }, response) => {
    const [type, reply] = cases[body.messages[0].content];
    response.setHeader("content-type", type);
    return reply;
  });
  const space = await scripted(t, { "models.json": { app: entry }, ...tasksNamed(cases) });
  await space.exits(3);
  const records = byTask(space.records());
  for (const [name, each] of Object.entries(cases)) await t.test(name, () => assertFields(records[name], each[2]));
});

test("JSON that has a field named text is graded whole, and a long id keeps its digits", async (t) => {
  const spam = '{"label":"spam","text":"Buy now"}';
  const id = "1234567890123456789";
  const replies = {
    spam: [spam, { text: spam }],
    fields: ['{"text": "Buy now", "refusal": false}', { text: "Buy now" }],
    id: [id, { text: id }],
    order: [`{"id":${id},"total":1.50}`, { text: `{"id":${id},"total":1.50}` }],
    call: [
      `{"tool_calls": [{"name": "f", "arguments": {"id": ${id}}}]}`,
      { tool_calls: [{ name: "f", arguments: { id } }] },
    ],
  };
  const { entry } = await application(t, ({ body, url }) => {
    const [reply] = replies[body.messages[0].content];
    return url.endsWith("wrapped") ? `{"data": ${reply}}` : reply;
  });
  const models = { plain: entry, wrapped: { ...entry, url: `${entry.url}/wrapped`, text_path: "data" } };
  const space = await scripted(t, { "models.json": models, ...tasksNamed(replies) });
  await space.run();
  assert.equal(space.records().length, 10);
  for (const record of space.records()) assertFields(record, replies[record.task][1]);
});

test("the state that an application or a plug-in provider gives is the record's", async (t) => {
  const reply = { text: "pong", state: { refunds: 1 }, trace: "a" };
  const { entry } = await application(t, () => JSON.stringify(reply));
  const models = {
    plain: entry,
    atPath: { ...entry, text_path: "text" },
    program: { provider: "command", command: ["echo", JSON.stringify(reply)] },
    own: { provider: "own" },
  };
  const plugin = `export const providers = { own: () => (${JSON.stringify(reply)}) };`;
  const space = await scripted(t, { "models.json": models, "own.mjs": plugin, ...pingTasks(1) });
  await space.run("--plugin", "own.mjs");
  assert.deepEqual(
    space.records().map(({ text, state }) => [text, state]),
    Array(4).fill(["pong", reply.state]),
  );
});

/** Knows a conversation only by its cookie, and answers with all that was said in it. */
async function withSessions(t, isDown = () => false) {
  const sessions = [];
  return application(t, ({ body, headers }, response) => {
    if (isDown(body.q)) return response.writeHead(500).end("down");
    const known = /sid=(\d+)/.exec(headers.cookie ?? "")?.[1];
    const id = known ?? sessions.push([]) - 1;
    if (!known) response.setHeader("set-cookie", [`sid=${id}; Path=/; HttpOnly`, "once=1"]);
    else response.setHeader("set-cookie", "once=; Max-Age=0");
    sessions[id].push(body.q);
    return sessions[id].join(" ");
  });
}
const talk = (last) => ({
  prompt: "hello",
  follow_ups: ["again", last],
  checker: { type: "exact", value: `hello again ${last}` },
});

test("cookies last through one conversation and no further, also where conversations open alike", async (t) => {
  const { calls, entry } = await withSessions(t);
  const app = { ...entry, body: { q: "{{ prompt }}" }, headers: { Cookie: "lang=en" } };
  const single = { prompt: "hello", checker: { type: "exact", value: "hello" } };
  const tasks = { "tasks/a.json": single, "tasks/b.json": talk("b"), "tasks/c.json": talk("c") };
  const space = await scripted(t, { "models.json": { app }, ...tasks });
  await space.run("--trials", "2", "--fail-under", "1");
  const sent = new Set(calls.map(({ body, headers }) => `${body.q}: ${headers.cookie.replace(/sid=\d+/, "sid")}`));
  assert.deepEqual([...sent].sort(), [
    "again: lang=en; sid; once=1",
    "b: lang=en; sid",
    "c: lang=en; sid",
    "hello: lang=en",
  ]);
});

test("a resumed conversation starts its session again, and a finished one is not asked", async (t) => {
  let down = "c";
  const { calls, entry } = await withSessions(t, (said) => said === down);
  const app = { ...entry, body: { q: "{{ prompt }}" }, cache: true };
  const space = await scripted(t, { "models.json": { app }, "tasks/b.json": talk("b"), "tasks/c.json": talk("c") });
  await space.exits(3);
  [down, calls.length] = ["", 0];
  await space.run("--resume", "latest", "--fail-under", "1");
  assert.deepEqual(
    calls.map(({ body }) => body.q),
    ["hello", "again", "c"],
  );
});

test("variants that a body cannot tell apart are refused", async (t) => {
  const { entry } = await application(t, () => "pong");
  const files = { ...pingTasks(1), "a.md": "Be brief.", "b.md": "Be kind." };
  const space = await scripted(t, { ...files, "models.json": { app: { ...entry, body: { q: "{{ prompt }}" } } } });
  assert.match(await refusalOf(space, space.server, ["--system", "a.md,b.md"]), /variants a and b send the same body/);
  space.write({ "models.json": { app: { ...entry, body: { q: "{{ system }} {{ prompt }}" } } } });
  await space.run("--system", "a.md,b.md");
});
