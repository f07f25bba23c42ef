/** One start of a task's MCP server: its process, its scratch folder, and the official client's talk with it. */

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { CallToolResult, Transport } from "@modelcontextprotocol/client";
import {
  Client,
  ProtocolError,
  ReadBuffer,
  SdkError,
  SdkErrorCode,
  serializeMessage,
} from "@modelcontextprotocol/client";
import { CfWorkerJsonSchemaValidator } from "@modelcontextprotocol/client/validators/cf-worker";
import { mapValues, noop, tryit } from "radashi";
import type { Dict } from "../../../eval.ts";
import { asText, describe, isDict, parseJson } from "../../../eval.ts";
import { parseExactly } from "../../lib/expected.ts";
import { lastWords, startWatched } from "../../lib/programs.ts";
import { hiding } from "../../lib/secrets.ts";
import type { Program } from "./settings.ts";
import { SCRATCH } from "./settings.ts";

/** What a model knows the scratch folder as. Its real name is new in each trial, and no turn could be reused. */
const SHOWN_FOLDER = "/scratch";
const SHOWN_PATH = /(?<=^|[\s"'`=(]|file:\/\/)\/scratch(?![\w-]|\.\w)/g;
const KEPT_CHARACTERS = 20_000;

function mapTexts<Value>(value: Value, change: (text: string) => string): Value {
  if (typeof value === "string") return change(value) as Value;
  if (Array.isArray(value)) return value.map((item) => mapTexts(item, change)) as Value;
  return isDict(value) ? (mapValues(value, (part) => mapTexts(part, change)) as Value) : value;
}

type Child = ReturnType<typeof startWatched>["child"];

/** The client's own transport starts a process that would outlive us, and ends none of that process's children. */
function transportOver({ stdin, stdout }: Child, abandon: () => void): Transport {
  const buffer = new ReadBuffer();
  const read = (piece: Buffer) => {
    const [overflow] = tryit(() => buffer.append(piece))();
    if (overflow) return abandon();
    for (;;) {
      const [stray, message] = tryit(() => buffer.readMessage())(); // A server may print its log here too.
      if (message) transport.onmessage?.(message);
      else if (!stray) return;
    }
  };
  const transport: Transport = {
    start: async () => void stdout.on("data", read),
    send: async (message) => void stdin.write(serializeMessage(message)),
    close: async () => transport.onclose?.(),
  };
  stdin.on("error", noop);
  return transport;
}

/** A tool's message can hold only text. */
function textIn({ content = [], structuredContent }: CallToolResult): string {
  const texts = content.map((part) => {
    if (part.type === "text") return part.text;
    if (part.type === "resource" && "text" in part.resource) return part.resource.text;
    return part.type === "resource_link" ? asText(part) : `[${part.type} left out]`;
  });
  return texts.join("\n") || asText(structuredContent);
}

interface ToolResult {
  text: string;
  value: unknown;
  isError: boolean;
}

function readResult(result: CallToolResult): ToolResult {
  const [text, structured, isError] = [textIn(result), result.structuredContent, result.isError === true];
  const parsed = /^\s*[[{]/.test(text) ? parseJson(text) : undefined;
  // Servers also wrap a plain text in an object, under a key of their own choice.
  const isWrapper = isDict(structured) && asText(Object.values(structured)) === asText([text]);
  const saysMore = structured !== undefined && !isWrapper && !isDeepStrictEqual(structured, parsed);
  if (saysMore) return { text, isError, value: structured };
  return { text, isError, value: parsed ? parseExactly(text) : text };
}

export class Server {
  private readonly client = new Client(
    { name: "quillbench", version: "1" },
    { jsonSchemaValidator: new CfWorkerJsonSchemaValidator() },
  );
  private readonly folder?: string;
  private readonly process: ReturnType<typeof startWatched>;
  /** Resolves to how the server came to its end. */
  private readonly ended: Promise<string>;
  private readonly connected: Promise<void>;
  private printed = "";

  constructor(private readonly program: Program) {
    const { command, env, usesScratch, seed, timeout_s } = program;
    const folder = path.join(fs.realpathSync(os.tmpdir()), `quillbench-${randomBytes(8).toString("hex")}`);
    const fill = () => (seed ? fs.cpSync(seed, folder, { recursive: true, dereference: true }) : undefined);
    const named = mapTexts({ command, env }, (text) => text.replaceAll(SCRATCH, () => folder));
    this.folder = usesScratch ? folder : undefined;
    this.process = startWatched(named.command, named.env, usesScratch ? { folder, fill } : undefined);
    const { child } = this.process;
    child.stderr.setEncoding("utf8").on("data", (text) => {
      this.printed = (this.printed + text).slice(-KEPT_CHARACTERS);
    });
    let abandon: () => void = noop;
    this.ended = new Promise((end) => {
      abandon = () => end("sent a message that is too long");
      child.on("error", (error) => end(`could not be started (${describe(error)})`));
      // Its last words may still be in the pipe, which a child of its own could hold open.
      child.on("exit", async (status, signal) => {
        await Promise.race([once(child, "close"), sleep(1000, undefined, { ref: false })]);
        end(signal ? `was killed by ${signal}` : `exited with ${status}`);
      });
    });
    this.connected = this.client.connect(transportOver(child, abandon), { timeout: timeout_s * 1000 });
    this.connected.catch(noop);
  }

  private shown<Value>(value: Value): Value {
    const { folder } = this;
    return folder ? mapTexts(value, (text) => text.replaceAll(folder, SHOWN_FOLDER)) : value;
  }

  /** Throws, with the server's own words, if it dies or hangs first. */
  private async ask<Reply>(subject: string, request: (options: { timeout: number }) => Promise<Reply>) {
    const { timeout_s, env, withheld, secrets } = this.program;
    const asking = this.connected.then(() => request({ timeout: timeout_s * 1000 }));
    const outcome = await Promise.race([
      this.ended,
      asking.then(
        (reply) => ({ reply }),
        (error) =>
          error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout
            ? `gave no reply in ${timeout_s} s`
            : `failed (${describe(error)})`,
      ),
    ]);
    if (typeof outcome !== "string") return this.shown(outcome.reply);
    const hide = (text: string) => hiding(secrets.inErrors)(this.shown(text));
    const words = lastWords(hide(this.printed), env, withheld);
    throw new Error(`the MCP server ${hide(outcome)} ${subject}${words && `: ${words}`}`);
  }

  async listTools() {
    return (await this.ask("at its start", (options) => this.client.listTools(undefined, options))).tools;
  }

  /** A call that the server turns down has a result too: the model may well mend it. */
  async call(name: string, args: Dict): Promise<ToolResult> {
    const { folder } = this;
    const given = folder ? mapTexts(args, (text) => text.replace(SHOWN_PATH, () => folder)) : args;
    const asResult = (error: unknown): CallToolResult => {
      if (!(error instanceof ProtocolError)) throw error;
      return { content: [{ type: "text", text: error.message }], isError: true };
    };
    const calling = (options: { timeout: number }) =>
      this.client.callTool({ name, arguments: given }, options).catch(asResult);
    return readResult(await this.ask(`in ${name}`, calling));
  }

  /** The end of its input tells a server to stop, and it has a moment to tidy up. */
  async close(): Promise<void> {
    await this.client.close();
    const { child, end } = this.process;
    child.stdin.end();
    await Promise.race([this.ended, sleep(500, undefined, { ref: false })]);
    end();
    for (const stream of [child.stdout, child.stderr]) stream.destroy();
  }
}
