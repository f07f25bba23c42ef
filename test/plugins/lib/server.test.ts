import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { InputError } from "../../../eval.ts";
import { startServer } from "../../../plugins/lib/server.ts";

async function started(t) {
  const written = [];
  const save = (body) => {
    if (body.bad) throw new InputError("that will not do");
    written.push(body);
  };
  const pages = { "/": "<p>home</p>", "/dot": { type: "image/gif", body: "GIF8" } };
  const { server, url } = await startServer({ read: (route) => pages[route], writes: { "/save": save } }, 0);
  t.after(() => server.close());
  const ask = async (path, options = {}, body = undefined) => {
    const [response] = await once(http.request(url, { path, agent: false, ...options }).end(body), "response");
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  };
  const own = { origin: new URL(url).origin, "content-type": "application/json" };
  const post = (headers, body = '{"n":1}', path = "/save") => ask(path, { method: "POST", headers }, body);
  return { server, port: Number(new URL(url).port), ask, post, own, written };
}

test("pages are served on loopback, under their type, and cannot be framed", async (t) => {
  const { server, ask } = await started(t);
  assert.equal(server.address().address, "127.0.0.1");
  const { body, headers } = await ask("/?x=1");
  assert.deepEqual(
    [body, headers["content-type"], headers["content-security-policy"]],
    ["<p>home</p>", "text/html; charset=utf-8", "frame-ancestors 'none'"],
  );
  assert.equal((await ask("/dot")).headers["content-type"], "image/gif");
  assert.equal((await ask("/other")).status, 404);
  assert.equal((await ask("/", { headers: { host: "example.test" } })).status, 403);
});

test("only JSON from the server's own origin is written", async (t) => {
  const { port, post, own, written } = await started(t);
  const refused = [
    [403, { "content-type": "application/json" }],
    [403, { ...own, origin: "null" }],
    [403, { ...own, origin: `http://127.0.0.1:${port + 1}` }],
    [403, { ...own, origin: "http://example.test", host: "example.test" }],
    [415, { ...own, "content-type": "text/plain" }],
    [413, { ...own, "content-length": 2 ** 21 }],
    [400, own, "[1]"],
    [405, own, "{}", "/"],
  ];
  for (const [status, ...request] of refused) assert.equal((await post(...request)).status, status, String(status));
  assert.deepEqual(written, []);
  assert.equal((await post(own)).status, 200);
  assert.deepEqual(written, [{ n: 1 }]);
});

test("a refused write tells the page why", async (t) => {
  const { post, own } = await started(t);
  const { status, body } = await post(own, '{"bad":true}');
  assert.deepEqual([status, body], [400, "that will not do"]);
});

test("a port that is taken, or is no port, is bad input", async (t) => {
  const { port } = await started(t);
  for (const given of [port, 70_000, "abc"]) {
    await assert.rejects(startServer({ read: () => "" }, given), { name: "InputError", message: /^--port: cannot/ });
  }
});
