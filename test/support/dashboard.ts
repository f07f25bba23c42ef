/** `serve` as a program of its own, and runs that are caught in the middle. */
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const NIGHTLY = {
  "b.yaml":
    "name: nightly\nmodels: [alpha]\nprompt: '{{ ask }}'\ndataset: rows.jsonl\ngraders: [{type: contains, value: pong}]\n",
  "rows.jsonl": '{"ask": "Go"}\n',
};

/** Stops with the test `t`. `ask` gives a request's status and body. */
export async function serve(t, space) {
  const { child, output, ended } = space.start(["serve", "--port", "0"]);
  t.after(() => child.kill());
  while (!/http:.*\n/.test(output.stdout)) {
    const { code, stderr } = await Promise.race([once(child.stdout, "data"), ended]);
    assert.equal(code, undefined, stderr);
  }
  const url = /http:\S+/.exec(output.stdout)[0];
  const ask = async (path, { body = undefined, ...options } = {}) => {
    const [response] = await once(http.request(url, { path, agent: false, ...options }).end(body), "response");
    return { status: response.statusCode, body: await text(response) };
  };
  return { url, ask, child };
}

/** Starts a run whose calls wait. `answer(text)` replies to the next one, and waits until that trial is stored. */
export async function heldRun(t, space, ...args) {
  const waiting = [];
  space.server.answer = () => new Promise((reply) => waiting.push(reply));
  const { child, ended } = space.start(["--no-cache", "--concurrency", "1", ...args]);
  t.after(() => child.kill("SIGKILL"));
  const until = async (holds) => {
    while (!holds()) await sleep(10);
  };
  await until(() => waiting.length > 0);
  const id = space.runs().at(-1);
  const stored = () => space.readRun("results.jsonl", id).split("\n").length;
  return {
    id,
    ended,
    async answer(reply) {
      const before = stored();
      await until(() => waiting.length > 0);
      waiting.shift()(reply);
      await until(() => stored() > before);
    },
    kill() {
      child.kill("SIGKILL");
      space.server.answer = () => "pong";
      return ended;
    },
  };
}
