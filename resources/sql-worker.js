/** A thread that runs queries for the `sql` checker. It is ended from outside when one takes too long. */

import fs from "node:fs";
import { parentPort } from "node:worker_threads";
import sqlite from "node-sqlite3-wasm";

const MOST_CHARACTERS = 50_000_000;
const NAME = "database";

/** @type {{ id: string, bytes: Uint8Array, connection?: sqlite.Database }} */
let current = { id: "", bytes: new Uint8Array() };

/** @param {string} name */
function requireOwn(name) {
  if (!name.endsWith(NAME)) throw new Error("there is no such file");
  return 1;
}

// This build of SQLite cannot open bytes, and its lock on a real file would outlast a query that is cut short. So, in
// this thread alone, its file system holds one file, which is in memory and cannot be written.
Object.assign(fs, {
  openSync: requireOwn,
  accessSync: requireOwn,
  fstatSync: () => ({ size: current.bytes.length }),
  /** @type {(file: number, into: Uint8Array, start: number, length: number, position: bigint) => number} */
  readSync(_, into, __, length, position) {
    const piece = current.bytes.subarray(Number(position), Number(position) + length);
    into.set(piece);
    return piece.length;
  },
  writeSync: () => requireOwn(""),
  ...Object.fromEntries(["closeSync", "mkdirSync", "rmdirSync", "unlinkSync"].map((name) => [name, () => {}])),
});

/** @param {import("../plugins/checkers/agents/databases.ts").Database} database */
function connect({ id, bytes, script }) {
  if (current.id === id && current.connection) return current.connection;
  current.connection?.close();
  current = { id, bytes };
  const connection = script === undefined ? new sqlite.Database(NAME, { readOnly: true }) : new sqlite.Database();
  connection.exec(script ?? "SELECT 1 FROM sqlite_schema");
  current.connection = connection;
  return connection;
}

/**
 * Only a query can be a view, so nothing else is ever run. A view also tells apart columns of the same name.
 * @param {sqlite.Database} connection
 * @param {string} query
 * @param {number} mostRows
 */
function select(connection, query, mostRows) {
  connection.exec("DROP VIEW IF EXISTS temp.quillbench_answer");
  connection.run(`CREATE TEMP VIEW quillbench_answer AS ${query}`);
  const columns = connection.all("PRAGMA temp.table_info(quillbench_answer)").map(({ name }) => String(name));
  const numbered = columns.map((name, index) => `"${name.replaceAll('"', '""')}" AS c${index}`);
  const statement = connection.prepare(`SELECT ${numbered.join(", ")} FROM temp.quillbench_answer`);
  const rows = [];
  let characters = 0;
  try {
    for (const row of statement.iterate()) {
      const cells = Object.values(row);
      for (const cell of cells) characters += cell?.length ?? 8;
      if (rows.length === mostRows || characters > MOST_CHARACTERS) return { columns, rows, hasMore: true };
      rows.push(cells);
    }
    return { columns, rows };
  } finally {
    try {
      statement.finalize();
    } catch {} // It repeats the query's own error.
  }
}

parentPort?.on("message", ({ database, query, mostRows }) => {
  try {
    parentPort?.postMessage(select(connect(database), query, mostRows));
  } catch (error) {
    parentPort?.postMessage({ error: /** @type {Error} */ (error).message, isOpen: current.connection !== undefined });
  }
});
