import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import test from "node:test";
import { gzipSync } from "node:zlib";
import { logged, loggedCall, TOOLS, toolCall } from "../../../support/logs.ts";
import { byName, byTask, jsonLines } from "../../../support/results.ts";
import { isJudge, scripted } from "../../../support/scripted.ts";
import { endpoint } from "../../../support/stand-in.ts";
import { readJsonLines } from "../../../support/workspace.ts";

const ask = (content) => ({ messages: [{ role: "user", content }] });

/** A folder that holds nothing but these files. */
async function emptyProject(t, files, ...standIn) {
  const space = await scripted(t, files, ...standIn);
  fs.rmSync(space.at("models.json"));
  return space;
}

test("2,000 log lines become a benchmark", async (t) => {
  const lines = Array.from({ length: 2000 }, (_, index) =>
    JSON.stringify({ ...loggedCall(index % 1900), time: index }),
  );
  lines[1950] = lines[1950].slice(0, 50);
  lines[1960] = JSON.stringify({ request: ask("a"), response: { error: { message: "overloaded" } } });
  lines[1970] = JSON.stringify(ask("unanswered"));
  // Alpha does as well as production, and beta never does.
  const answer = (call) => {
    const isAlpha = call.model === "acme/alpha";
    if (isJudge(call)) {
      const better = call.prompt.includes("good") ? "tie" : /answer-A-\w+>\nLOGGED/.test(call.prompt) ? "A" : "B";
      return JSON.stringify({ rationale: "So it is.", better });
    }
    const n = Number(call.prompt.split(" ")[1]);
    if (n % 5 === 4) return { calls: [["refund", { why: "late", n: isAlpha ? n : n + 1 }]] };
    return isAlpha ? "good" : "poor";
  };
  const space = await emptyProject(t, { "logs.jsonl": `${lines.join("\n")}\n` }, answer);
  const { stdout, stderr } = await space.run("import", "logs.jsonl");

  await t.test("which counts the repeats, names the bad lines, and says whose data it holds", () => {
    assert.match(
      stdout,
      /Imported 1,900 calls: 1,520 texts and 380 tool calls\.\nDropped 97 exact repeats and 3 bad lines/,
    );
    assert.match(stdout, /Left out.*: temperature\./);
    assert.match(stdout, /hold your users' data/);
    assert.deepEqual(stderr.match(/^logs\.jsonl:\d+/gm), ["logs.jsonl:1951", "logs.jsonl:1961", "logs.jsonl:1971"]);
  });

  const { calls } = await space.run("--models", "acme/alpha,acme/beta", "--judge", "acme/judge", "--sample", "60");
  const asked = calls.filter((call) => !isJudge(call));

  await t.test("which tells the model that can replace production from the one that cannot", () => {
    const { "acme/alpha": alpha, "acme/beta": beta } = byName(space.summary().models);
    assert.deepEqual([alpha.passed, alpha.trials, beta.passed, beta.failed], [60, 60, 0, 60]);
    const judged = calls.filter(isJudge).map(({ prompt }) => Number(/question (\d+)/.exec(prompt)[1]) % 5);
    assert.deepEqual([...new Set(judged)].sort(), [0, 1, 2, 3]);
  });

  await t.test("in which a candidate gets the request as it was, and never the logged reply", () => {
    assert.doesNotMatch(
      JSON.stringify(asked.map(({ body }) => body)),
      /LOGGED|late|production|temperature|tool_choice|signature/,
    );
    const ofKind = (kind) => asked.find(({ prompt }) => prompt.split(" ")[1] % 5 === kind).body;
    assert.deepEqual(ofKind(0).messages[0], { role: "developer", content: "Keep {{ this }}." });
    assert.deepEqual(ofKind(2).response_format, { type: "json_object" });
    assert.deepEqual(
      ofKind(3)
        .messages.map(({ role, content }) => [role, content])
        .slice(1),
      [
        ["assistant", null],
        ["tool", '{"state": "sent"}'],
      ],
    );
    assert.deepEqual(
      ofKind(4).tools.map((tool) => tool.function.description),
      ["Like {{ find_order }}", "Like {{ refund }}"],
    );
  });

  await t.test("and is never overwritten", async () => {
    const before = space.read("tasks/data/logs.jsonl");
    fs.rmSync(space.at("tasks/logs.json"));
    assert.match((await space.exits(2, ["import", "logs.jsonl"])).stderr, /tasks\/data\/logs\.jsonl: exists already/);
    assert.deepEqual(
      [space.read("tasks/data/logs.jsonl"), fs.existsSync(space.at("tasks/logs.json"))],
      [before, false],
    );
  });
});

test("logged tool calls need no judge, and all of them must be made, in any order", async (t) => {
  const made = [toolCall("find_order", { id: "A-1", note: null }), toolCall("refund", { id: "A-1" }, "call_2")];
  const replies = {
    both: [
      ["refund", { id: "A-1" }],
      ["find_order", { id: "A-1" }],
    ],
    one: [["find_order", { id: "A-1" }]],
    other: [
      ["refund", { id: "A-1 and B-2" }],
      ["find_order", { id: "A-1" }],
    ],
  };
  const log = Object.keys(replies).map((name) =>
    logged({ ...ask(name), tools: TOOLS, tool_choice: "required" }, { content: "On it.", tool_calls: made }),
  );
  const models = { "acme/alpha": { endpoints: [endpoint({ supported_parameters: ["tools", "tool_choice"] })] } };
  const space = await emptyProject(
    t,
    { "my calls.jsonl.gz": gzipSync(jsonLines(log)) },
    ({ prompt }) => ({ calls: replies[prompt] }),
    { models },
  );
  await space.run("import", "my calls.jsonl.gz");
  const { calls } = await space.run("--models", "acme/alpha");
  assert.deepEqual(
    byTask(space.records(), ({ status }) => status),
    { "my-calls/1": "pass", "my-calls/2": "fail", "my-calls/3": "fail" },
  );
  assert.equal(calls[0].body.tool_choice, "required");
});

test("a call is read however its logger wrapped it", async (t) => {
  const { request, response } = logged(ask("Hi"), { content: "Hello" });
  const forms = [
    { request, response },
    { request: JSON.stringify(request), response: JSON.stringify(response) },
    { request: { url: "/v1/chat/completions", body: request }, response: { status_code: 200, body: response } },
    { ...request, response: response.choices[0].message },
    { messages: [{ content: "Hi", role: "user", id: 7 }, response.choices[0].message], response: null },
  ];
  const space = await emptyProject(t, {
    "a.jsonl": `\ufeff${jsonLines(forms).replaceAll("\n", "\r\n\r\n")}`,
    "b.json": forms,
  });
  for (const file of ["a.jsonl", "b.json"])
    assert.match((await space.run("import", file)).stdout, /1 call.*\n.*4 exact repeats and 0 bad/);
  assert.deepEqual(
    readJsonLines(space.at("tasks/data/b.jsonl")).map(({ messages, expected }) => [messages, expected]),
    [[request.messages, "Hello"]],
  );
});

test("a line that cannot be asked again, or has no whole reply, is named with its cause", async (t) => {
  const calling = (call) => ({ content: null, tool_calls: [call] });
  const after = (...messages) => logged({ messages: [...ask("a").messages, ...messages] }, { content: "b" });
  const cases = [
    [[1], /found no request\. It has no object/],
    [
      { input: "a", output: "b" },
      /found no request\. It has input, output\. Name it with --input PATH, and its reply with --output PATH/,
    ],
    [{ request: ask("a") }, /found no reply.* It has request\.messages \(a chat\)\. Name it with --output/],
    [logged(ask("a"), { content: "b" }, { finish_reason: "length" }), /cut off \(length\)/],
    [{ request: ask("a"), response: { role: "assistant", content: "b", stop_reason: "max_tokens" } }, /cut off/],
    [{ messages: [...ask("a").messages, { role: "assistant", content: "b" }], finish_reason: "length" }, /cut off/],
    [logged(ask("a"), { content: "<think>Hmm, so" }), /the reply is empty/],
    [logged({ ...ask("a"), tools: TOOLS }, calling(toolCall("refund", { ids: [2 ** 60] }))), /number too long/],
    [logged(ask("a"), { content: null, refusal: "No." }), /is a refusal/],
    [logged(ask("a"), { content: "" }), /the reply is empty/],
    [logged(ask(""), { content: "b" }), /no message of the user's/],
    [logged(ask([{ type: "file", file: { file_id: "f" } }]), { content: "b" }), /names a file/],
    [logged(ask("a"), calling(toolCall("refund", {}))), /"refund", which is not among its "tools"/],
    [
      logged({ ...ask("a"), tools: TOOLS }, calling({ function: { name: "refund", arguments: "{" } })),
      /not a JSON object/,
    ],
    [{ messages: [...ask("a").messages, { role: "assistant", content: "b", weight: 0 }] }, /"weight": 0/],
    [logged(ask("[REDACTED]"), { content: "b" }), /redacted/],
    [
      logged(ask([{ type: "image_url", image_url: { url: "@@@langfuseMedia:id=1@@@" } }]), { content: "b" }),
      /names a file/,
    ],
    [logged({ ...ask("a"), tools: [{ type: "web_search" }] }, { content: "b" }), /needs "web_search"/],
    [logged({ input: "And then?", previous_response_id: "resp_1" }, { content: "b" }), /needs "resp_1"/],
    [
      {
        request: ask("a"),
        response: {
          incomplete_details: { reason: "max_output_tokens" },
          output: [{ role: "assistant", content: "b" }],
        },
      },
      /cut off/,
    ],
    [{ request: ask("a"), response: JSON.stringify({ error: { message: "busy" } }) }, /failed: "busy"/],
    [{ request: ask("a"), response: { status: 502, body: "Bad gateway" } }, /found no reply/],
    [{ ...ask("a"), message: "call logged" }, /found no reply/],
    [
      { messages: [...ask("a").messages, { role: "assistant", content: "b" }, ...ask("c").messages], answer: "d" },
      /found no reply/,
    ],
    [{ chosen: ask("a").messages, rejected: ask("b").messages }, /It has chosen \(a chat\), rejected \(a chat\)/],
    [after({ role: "tool", tool_call_id: "lost", content: "c" }), /do not pair up/],
    [after({ role: "robot", content: "c" }), /"role"/],
  ];
  const torn = Buffer.from(`${JSON.stringify(logged(ask("é"), { content: "b" }))}\n`, "latin1");
  const bad = Buffer.concat([Buffer.from(cases.map(([line]) => `${JSON.stringify(line)}\n`).join("")), torn]);
  const good = Buffer.from(jsonLines(logged(ask("Grüße"), { content: "Schön" })));
  const space = await emptyProject(t, {
    "some.jsonl": Buffer.concat([bad, good]),
    "none.jsonl": jsonLines(cases[1][0]),
  });
  const lines = (await space.run("import", "some.jsonl")).stderr.split("\n");
  for (const [index, [, cause]] of [...cases, [torn, /not valid UTF-8/]].entries()) {
    assert.match(lines[index], new RegExp(`^some\\.jsonl:${index + 1}: .*${cause.source}`));
  }
  assert.deepEqual(
    readJsonLines(space.at("tasks/data/some.jsonl")).map(({ expected }) => expected),
    ["Schön"],
  );

  assert.match(
    (await space.exits(2, ["import", "none.jsonl"])).stderr,
    /has no call that can be used\nnone\.jsonl:1: /,
  );
  assert.deepEqual(fs.readdirSync(space.at("tasks")), ["data", "some.json"]);
});

test("a system text beside the messages is kept, and reasoning in the reply is left out", async (t) => {
  const part = (text) => ({ type: "text", text });
  const reply = (content) => ({ role: "assistant", content, stop_reason: "end_turn" });
  const thought = { type: "thinking", thinking: "Hmm.", signature: "s" };
  const forms = [
    { request: { system: "Be brief.", ...ask("Hi") }, response: reply([part("Hello")]) },
    { request: { system: [part("Be brief.")], ...ask("Hi") }, response: reply([thought, part("Hello")]) },
    { system: "Be brief.", messages: [...ask("Hi").messages, reply("<think>Hmm.</think>\n\nHello")] },
  ];
  const space = await emptyProject(t, { "a.jsonl": jsonLines(forms) });
  assert.match((await space.run("import", "a.jsonl")).stdout, /1 call.*\n.*2 exact repeats and 0 bad/);
  const [{ messages, expected }] = readJsonLines(space.at("tasks/data/a.jsonl"));
  assert.deepEqual([messages, expected], [[{ role: "system", content: "Be brief." }, ...ask("Hi").messages], "Hello"]);
});

test("keys are masked in the dataset and in what is printed, and git does not take the dataset", async (t) => {
  const keys = ["sk-proj-Fake0123456789abcdefgh", "0f1e2d3c4b5a69788796", "madeUpPass", "ghp_Fake0123456789abcdefghij"];
  const [pasted, named, password, broken] = keys;
  const content = `Try\n${pasted}, with api_key="${named}" (so ${named}), on db://me:${password}@host. See sk-learn-based-pipelines.`;
  const lines = [
    jsonLines([logged(ask(content), { content: "Do not share keys." })]).trim(),
    JSON.stringify({ request: ask("a"), response: { error: { message: `Incorrect key: ${pasted}` } } }),
    `{"key": ${broken}}`,
  ];
  const space = await emptyProject(t, { "logs.jsonl": lines.join("\n") });
  const { stdout, stderr } = await space.run("import", "logs.jsonl");
  assert.equal(
    readJsonLines(space.at("tasks/data/logs.jsonl"))[0].messages[0].content,
    'Try\n[hidden], with api_key="[hidden]" (so [hidden]), on db://me:[hidden]@host. See sk-learn-based-pipelines.',
  );
  for (const key of keys) assert.ok(!(stdout + stderr).includes(key.slice(0, 10)), stderr);
  const git = (...args) => execFileSync("git", args, { cwd: space.folder, encoding: "utf8", stdio: "pipe" });
  git("init");
  assert.equal(git("ls-files", "--others", "--exclude-standard", "tasks"), "tasks/data/.gitignore\ntasks/logs.json\n");
});

test("a surplus call fails a logged tool call", async (t) => {
  const refund = ["refund", { n: 4, why: "late" }];
  const answer = ({ model }) => ({ calls: model === "acme/once" ? [refund] : [refund, refund] });
  const space = await emptyProject(t, { "logs.jsonl": jsonLines([loggedCall(4)]) }, answer);
  await space.run("import", "logs.jsonl");
  await space.run("--models", "acme/once,acme/twice");
  const statuses = space.records().map(({ model, status }) => `${model} ${status}`);
  assert.deepEqual(statuses.sort(), ["acme/once pass", "acme/twice fail"]);
});
