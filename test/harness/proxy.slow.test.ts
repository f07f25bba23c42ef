import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { pipeline } from "node:stream";
import { test } from "node:test";
import tls from "node:tls";
import { assertFields } from "../support/cases.ts";
import { standIn } from "../support/stand-in.ts";
import { catalog, KEY, pingTasks, workspace } from "../support/workspace.ts";

const certificates = workspace();
const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -keyout key.pem -out cert.pem -subj /CN=localhost";
const openssl = spawnSync("openssl", [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"], {
  cwd: certificates.folder,
});
const withTls = { skip: openssl.error && "openssl is not installed, so TLS is untested" };
const trusting = { NODE_EXTRA_CA_CERTS: certificates.at("cert.pem") };

const portOf = (url) => Number(new URL(url).port);
const join = (socket, port) => pipeline(socket, net.connect(port, "127.0.0.1"), socket, () => {});

async function listen(t, server) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return `127.0.0.1:${server.address().port}`;
}

/** The stand-in behind TLS. */
async function secureStandIn(t) {
  const server = await standIn(t);
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => fs.readFileSync(certificates.at(name)));
  const front = tls.createServer({ key, cert }, (socket) => join(socket, portOf(server.url)));
  return { calls: server.calls, url: `https://${await listen(t, front)}/api/v1` };
}

/** A proxy that leads to `target` alone, whatever it is asked for. `onConnect` replaces the tunnel. */
async function proxyTo(t, target, onConnect = undefined) {
  const seen = [];
  const port = portOf(target.url);
  const proxy = http.createServer((incoming, response) => {
    const { method, url, headers } = incoming;
    seen.push({ method, url, headers });
    const onward = http.request({ host: "127.0.0.1", port, method, headers, path: new URL(url).pathname }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    pipeline(incoming, onward, () => {});
  });
  proxy.on("connect", ({ method, url, headers }, socket) => {
    seen.push({ method, url, headers });
    if (onConnect) return onConnect(socket);
    socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
    join(socket, port);
  });
  const host = await listen(t, proxy);
  return { seen, host, url: `http://${host}` };
}

async function runThrough(server, env, ...args) {
  const space = workspace({ "models.json": catalog("alpha"), ...pingTasks(3) }, server);
  const result = await space.start(["--retries", "0", "--concurrency", "2", ...args], { env }).ended;
  return { ...result, records: space.records(), stored: space.readRun("run.json") + space.readRun("results.jsonl") };
}

test("HTTPS_PROXY tunnels every request; the proxy gets its password and never the key", withTls, async (t) => {
  const server = await secureStandIn(t);
  const proxy = await proxyTo(t, server);
  const env = { ...trusting, HTTPS_PROXY: `http://user:hunter2@${proxy.host}` };
  const { code, stderr, stored } = await runThrough(server, env);
  assert.equal(code, 0, stderr);
  assert.doesNotMatch(stderr, /unchecked/);
  assert.ok(proxy.seen.length > 0);
  for (const { method, url, headers } of proxy.seen) {
    assert.deepEqual([method, url], ["CONNECT", new URL(server.url).host]);
    assert.equal(headers["proxy-authorization"], `Basic ${btoa("user:hunter2")}`);
  }
  assert.ok(!JSON.stringify(proxy.seen).includes(KEY));
  assert.deepEqual(
    server.calls.map(({ headers }) => [headers.authorization, headers["proxy-authorization"]]),
    Array(3).fill([`Bearer ${KEY}`, undefined]),
  );
  assert.doesNotMatch(stored, /hunter2/);
});

test("a certificate that is not trusted gets no request, and the error says why", withTls, async (t) => {
  const server = await secureStandIn(t);
  const proxy = await proxyTo(t, server);
  for (const env of [{}, { https_proxy: proxy.url }]) {
    const { code, records } = await runThrough(server, env);
    assert.equal(code, 3);
    assert.match(records[0].error, /CERT/i);
  }
  assert.ok(proxy.seen.length > 0);
  assert.deepEqual(server.calls, []);
});

test("a proxy that refuses the tunnel is an error, and is not bypassed", withTls, async (t) => {
  const server = await secureStandIn(t);
  const refuse = (socket) => socket.end("HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n");
  const proxy = await proxyTo(t, server, refuse);
  const { code, records } = await runThrough(server, { ...trusting, HTTPS_PROXY: proxy.url });
  assert.equal(code, 3);
  assertFields(records[0], { status: "error", error: /407/ });
  assert.deepEqual(server.calls, []);
});

test("--timeout ends a call whose proxy never answers", withTls, async (t) => {
  const server = await secureStandIn(t);
  const proxy = await proxyTo(t, server, () => {});
  const models = { local: { provider: "openai_compat", model: "tiny", base_url: server.url } };
  const space = workspace({ "models.json": models, ...pingTasks(1) });
  const { child, ended } = space.start(["--retries", "0", "--timeout", "0.5"], { env: { HTTPS_PROXY: proxy.url } });
  const guard = setTimeout(() => child.kill("SIGKILL"), 30_000); // Only so that a hang fails the test.
  const { code } = await ended;
  clearTimeout(guard);
  assert.equal(code, 3);
  assertFields(space.records()[0], { status: "error", error: /timed out/ });
});

test("HTTP_PROXY carries plain requests, look-ups included", async (t) => {
  const server = await standIn(t);
  const proxy = await proxyTo(t, server);
  const { code, stderr } = await runThrough(server, { HTTP_PROXY: proxy.url });
  assert.equal(code, 0, stderr);
  assert.deepEqual(
    proxy.seen.map(({ method, url }) => `${method} ${url}`),
    [`GET ${server.url}/models/acme/alpha-1/endpoints`, ...Array(3).fill(`POST ${server.url}/chat/completions`)],
  );
});

test("a host in NO_PROXY, or of the other scheme, is reached directly", async (t) => {
  const server = await standIn(t);
  const proxy = await proxyTo(t, server);
  for (const env of [{ HTTP_PROXY: proxy.url, NO_PROXY: "localhost, 127.0.0.1" }, { HTTPS_PROXY: proxy.url }]) {
    assert.equal((await runThrough(server, env)).code, 0);
  }
  assert.deepEqual([proxy.seen, server.calls.length], [[], 6]);
});
