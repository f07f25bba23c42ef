/** Reads a task's SQLite database, and runs a query on it in a thread that can be ended. */

import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import { Worker } from "node:worker_threads";
import { LRUCache } from "lru-cache";
import memoize from "memoize";
import pLimit from "p-limit";
import { asset, decodeText, digest, InputError, isFile, MB, quote, startTimer } from "../../../eval.ts";
import { readToSend } from "../../lib/workspace-files.ts";

const DATABASE_BYTES = 1024 * MB;
const SIGNATURE = "SQLite format 3\0";

/** Either the bytes of a file, which the threads share, or a script. */
export interface Database {
  id: string;
  bytes: Uint8Array;
  script?: string;
}

export const isScript = (written: string) => /\bcreate\s+(\w+\s+)?table\s/i.test(written);

function read(written: string): Database {
  const ofScript = (script: string) => ({ id: digest(script), bytes: new Uint8Array(), script });
  if (isScript(written)) return ofScript(written);
  const refuse = (cause: string) => new InputError(`the database ${quote(written)} ${cause}`);
  const content = readToSend(written, DATABASE_BYTES, refuse);
  if (content.toString("latin1", 0, SIGNATURE.length) !== SIGNATURE) {
    const script = content.subarray(0, 4096).includes("\0\0") ? "" : decodeText(content, written);
    if (isScript(script)) return ofScript(script);
    throw refuse("is neither a SQLite file nor a script that creates a table");
  }
  if (isFile(`${written}-wal`) && fs.statSync(`${written}-wal`).size > 0) {
    throw refuse("has changes that are only in its -wal file. Close the program that has it open.");
  }
  const bytes = new Uint8Array(new SharedArrayBuffer(content.length));
  bytes.set(content);
  bytes.fill(1, 18, 20); // These say whether it keeps a write-ahead log, which would need further files.
  return { id: digest(content), bytes };
}

/** `written` is a script, or the path of a file from the workspace. */
export const readDatabase = memoize(read, {
  cacheKey: ([written]) => {
    const { ino, size, mtimeMs } = (isFile(written) && fs.statSync(written)) || {};
    return [written, ino, size, mtimeMs].join();
  },
  cache: new LRUCache({ max: 200, maxSize: 2 * DATABASE_BYTES, sizeCalculation: ({ data }) => data.bytes.length + 1 }),
});

export type Cell = string | number | bigint | Uint8Array | null;
export type Table = { columns: string[]; rows: Cell[][]; hasMore?: boolean };
export type Failure = { error: string; isOpen?: boolean };

const slots = pLimit(os.availableParallelism());
const idle: Worker[] = [];

/** SQLite cannot be interrupted here, so a query that runs on takes its thread with it. */
export function runQuery(database: Database, query: string, mostRows: number, seconds: number) {
  return slots(async (): Promise<Table | Failure> => {
    const worker = idle.pop() ?? new Worker(asset("resources/sql-worker.js"), { execArgv: [] });
    const timeUp = new AbortController();
    const cancelTimer = startTimer(seconds, () => timeUp.abort());
    try {
      worker.postMessage({ database, query, mostRows });
      const [reply] = await once(worker, "message", { signal: timeUp.signal });
      worker.unref();
      idle.push(worker);
      return reply;
    } catch (error) {
      await worker.terminate();
      if (timeUp.signal.aborted) return { error: `timed out after ${seconds} s` };
      throw error;
    } finally {
      cancelTimer();
    }
  });
}
