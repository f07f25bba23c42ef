/** The benchmark's server, in a process of its own: answers of 400 characters in 20 chunks. */
import http from "node:http";
import { json } from "node:stream/consumers";
import { chunk, endpoint, event, usage } from "../support/stand-in.ts";

const PROSE = "The total is worked out line by line. ".repeat(11).slice(0, 397).concat(" 42");
const CODE = `def answer():\n    return 42\n`.padEnd(400, "#");

const streamOf = (text) => [
  ...text.match(/.{20}/gs).map((content) => event(chunk({ content }))),
  event(chunk({}, "stop", usage(0.0001))),
  event("[DONE]"),
];
const streams = { prose: streamOf(PROSE), code: streamOf(CODE) };

/** How long each delayed answer really took here, by prompt: the truth that latencies are held against. */
let truth = {};

const server = http.createServer(async (request, response) => {
  if (request.url === "/truth") {
    response.end(JSON.stringify(truth));
    truth = {};
    return;
  }
  if (request.method === "GET") return response.end(JSON.stringify({ data: { endpoints: [endpoint()] } }));
  const arrivedAt = performance.now();
  const { model, messages } = await json(request);
  const [, kind, delayMs] = /(prose|code)-(\d+)$/.exec(model);
  const send = () => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const piece of streams[kind]) response.write(piece);
    response.end();
    if (Number(delayMs) > 0) truth[messages[0].content] = (performance.now() - arrivedAt) / 1000;
  };
  if (Number(delayMs) > 0) setTimeout(send, Number(delayMs));
  else send();
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
