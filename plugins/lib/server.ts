/** The loopback server of `serve` and `review`. Only this machine reads its pages, and only they can write. */

import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { type Dict, describe, InputError, isDict, MB, networkCause, parseJson } from "../../eval.ts";

/** HTML, or a body of another media type. */
type Content = string | Buffer | { type: string; body: string | Buffer };

/** A route is an address's path as it was sent. An InputError's message goes to the page, under status 400. */
export interface Site {
  /** Undefined if there is no such page. */
  read(route: string, cookies: string): Content | undefined | Promise<Content | undefined>;
  /** By route: what a POST of a JSON object does. What it returns goes back as JSON. */
  writes?: Record<string, (body: Dict) => unknown>;
}

const BODY_BYTES = MB;
const HEADERS = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff",
  // A page that framed ours could have its visitor press our buttons.
  "content-security-policy": "frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
};

export const asJson = (value: unknown) => ({ type: "application/json", body: JSON.stringify(value ?? null) });

type Reply = [status: number, content: Content];
const plain = (status: number, body: string): Reply => [status, { type: "text/plain; charset=utf-8", body }];

/** A browser names the page behind every POST in `Origin`, and no script can change that. */
async function write(request: http.IncomingMessage, act: (body: Dict) => unknown): Promise<Reply> {
  const { origin, host, "content-type": type = "", "content-length": length } = request.headers;
  if (origin !== `http://${host}`) return plain(403, "Only this server's own pages can write.");
  if (!/^application\/json\b/i.test(type)) return plain(415, "Only JSON is taken.");
  if (!(Number(length) <= BODY_BYTES)) return plain(413, `A write must state its length, up to ${BODY_BYTES / MB} MB.`);
  const body = parseJson(await text(request));
  if (!isDict(body)) return plain(400, "A write must be one JSON object.");
  return [200, asJson(await act(body))];
}

async function answer(request: http.IncomingMessage, { read, writes = {} }: Site): Promise<Reply> {
  // Another name for this address is a web page trying to reach it by DNS rebinding.
  if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/i.test(request.headers.host ?? "")) return plain(403, "Unknown host.");
  const [route] = (request.url ?? "").split("?");
  if (request.method === "POST" && Object.hasOwn(writes, route)) return write(request, writes[route]);
  if (request.method !== "GET" && request.method !== "HEAD") return plain(405, "Only GET is served here.");
  const content = await read(route, request.headers.cookie ?? "");
  return content === undefined ? plain(404, "No such page.") : [200, content];
}

/** Listens on 127.0.0.1, at `port` as it was typed after --port. Port 0 is any free one. */
export async function startServer(site: Site, port: unknown): Promise<{ server: http.Server; url: string }> {
  const server = http.createServer({ maxHeaderSize: BODY_BYTES }, async (request, response) => {
    const [status, content] = await answer(request, site).catch((error) =>
      plain(error instanceof InputError ? 400 : 500, describe(error)),
    );
    const isHtml = typeof content === "string" || Buffer.isBuffer(content);
    const { type, body } = isHtml ? { type: "text/html; charset=utf-8", body: content } : content;
    response.writeHead(status, { ...HEADERS, "content-type": type }).end(body);
  });
  try {
    await once(server.listen({ port, host: "127.0.0.1" }), "listening");
  } catch (error) {
    throw new InputError(`--port: cannot listen on ${port} (${networkCause(error)}). Choose another, up to 65535.`);
  }
  return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/` };
}
