/** A user's HTTP application, on loopback. */
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";

/** The user's application. `reply(call, response)` gives a body, or writes the response itself. */
export async function application(t, reply) {
  const calls = [];
  const server = http.createServer(async (request, response) => {
    const call = { body: JSON.parse(await text(request)), headers: request.headers, url: request.url };
    calls.push(call);
    const body = reply(call, response);
    if (typeof body === "string") response.end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { calls, entry: { provider: "http", url: `http://127.0.0.1:${server.address().port}/chat` } };
}
