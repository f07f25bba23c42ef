import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import sqlite from "node-sqlite3-wasm";
import { withCases } from "../../../support/cases.ts";
import { assertVerdicts, check, fenced } from "../../../support/checking.ts";

const SCRIPT = `CREATE TABLE orders (id INTEGER, city TEXT, total REAL);
INSERT INTO orders VALUES (1, 'Oslo', 0.1), (2, 'Oslo', 0.2), (3, 'Lima; Peru', 0.3), (4, NULL, 5);`;
const sql = (value, more = {}) => ({ type: "sql", database: SCRIPT, value, ...more });
const CITIES = sql("SELECT city FROM orders");
const ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

test("other names, another order and a closing semicolon pass; missing duplicates fail", async () => {
  await assertVerdicts(CITIES, {
    pass: [
      "select city as town from orders order by id desc;",
      `Here it is:\n${fenced("-- all; of them\nSELECT o.city\nFROM orders o; -- done", "sql")}\n${fenced("Oslo", "")}`,
      "With this schema, use `SELECT city FROM orders` to list them.",
      "A plain SELECT will do:\nSELECT city FROM orders",
      "Query: SELECT city FROM orders;",
      "The query is:\n\nSELECT city\nFROM orders;\n\nThis lists each city.",
      "SELECT city FROM orders WHERE city IS NOT 'x;y' /* ; */",
    ],
    fail: ["SELECT DISTINCT city FROM orders", "SELECT city, id FROM orders", "SELECT town FROM orders", "No idea."],
  });
});

test("a query is found in a field or a tag, and the prose after it is left out", async () => {
  const query = "SELECT city FROM orders";
  const json = JSON.stringify({ reason: "Select the cities.", sql: query });
  await assertVerdicts(CITIES, {
    pass: [
      json,
      fenced(json, "json"),
      `<sql>\n${query}\n</sql>`,
      `<plan>select one column</plan> <answer>${query} WHERE id < 9 AND id > 0</answer>`,
      `${query};\n\nExplanation: picks the city.`,
      `${query}\n\n**Explanation:** it's the city.`,
      `${query} WHERE city IS NOT '; No' AND '["select 1"]' > ''; -- all\nDas sind alle Städte.`,
      `SQL: WITH t AS (\n${query})\nSELECT * FROM t`,
    ],
    fail: [`${query}; drop table orders`, `<sql>DELETE FROM orders</sql>`, '{"sql": "SELECT id FROM orders"}'],
  });
});

test("ordered holds the order too", async () => {
  await assertVerdicts(sql("SELECT id FROM orders ORDER BY id DESC", { ordered: true }), {
    pass: ["SELECT id FROM orders ORDER BY total DESC"],
    fail: ["SELECT id FROM orders"],
  });
});

test("columns are told by their place, and numbers by their value", async () => {
  await assertVerdicts(sql("SELECT 'Oslo', 2, 0.3, 9007199254740993"), {
    pass: [`SELECT city AS x, 2.0 AS x, sum(total) AS "1", 9007199254740993 FROM orders WHERE city = "Oslo"`],
    fail: ["SELECT 'Oslo', 2, 0.3, 9007199254740992", "SELECT 'Oslo', 2, 0.3001, 9007199254740993"],
  });
  await assertVerdicts(sql("SELECT NULL"), { fail: ["SELECT 'null'", "SELECT ''", "SELECT 0", "SELECT 1e999"] });
});

test("a failure shows the rows that differ", async () => {
  const { facts, check_detail } = await check(CITIES, "SELECT DISTINCT coalesce(city, '?') FROM orders");
  assert.deepEqual(facts.rows, { columns: ["city"], missing: [["Oslo"], [null]], extra: [["?"]] });
  assert.equal(check_detail, "2 rows missing of 4, and 1 extra");
});

test("an endless query fails, whether or not it gives rows, and the next is checked as usual", async () => {
  const limited = { ...CITIES, timeout_s: 2 };
  assert.match((await check(limited, `${ENDLESS} SELECT max(i) FROM n`)).check_detail, /timed out after 2 s/);
  assert.match((await check(CITIES, `${ENDLESS} SELECT i FROM n`)).check_detail, /far more than the 4 rows/);
  await assertVerdicts(CITIES, { pass: [CITIES.value] });
});

function writeDatabase(file, script) {
  const database = new sqlite.Database(file);
  database.exec(script);
  database.close();
}

test("a write and an ATTACH fail and change nothing, in a file or a script", async (t) => {
  const replies = {
    a: "DELETE FROM orders; SELECT city FROM orders",
    b: "SELECT city FROM orders; DROP TABLE orders",
    c: "WITH x AS (SELECT 1) DELETE FROM orders RETURNING city",
    d: "ATTACH 'other.db' AS other",
    e: "VACUUM INTO 'copy.db'",
    right: "SELECT city FROM orders",
  };
  for (const database of ["data/shop.db", "data/shop.sql"]) {
    const cases = Object.entries(replies).map(([id, reply]) => [id, { reply, checker: { ...CITIES, database } }]);
    const { run, space } = await withCases(t, Object.fromEntries(cases));
    space.write({ "tasks/data/shop.sql": SCRIPT });
    writeDatabase(space.at("tasks/data/shop.db"), `PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; ${SCRIPT}`);
    const files = () => [fs.readdirSync(space.at("tasks/data")), fs.readFileSync(space.at("tasks/data/shop.db"))];
    const before = files();
    const { statuses, stderr } = await run(["--concurrency", "1"]);
    assert.deepEqual(statuses, { a: "fail", b: "fail", c: "fail", d: "fail", e: "fail", right: "pass" }, stderr);
    assert.deepEqual([files(), fs.readdirSync(space.folder).sort()], [before, ["models.json", "runs", "tasks"]]);
  }
});

test("an edited database makes another task, whose stored answer is graded again", async (t) => {
  const { run, space, server } = await withCases(t, {
    a: { reply: "SELECT 4", checker: sql("SELECT count(*) FROM orders", { database: "shop.sql" }) },
  });
  space.write({ "shop.sql": SCRIPT });
  const { a: first } = (await run()).records;
  space.write({ "shop.sql": `${SCRIPT} DELETE FROM orders WHERE id = 4;` });
  const { a: second } = (await run()).records;
  assert.deepEqual([first.status, second.status, server.calls.length], ["pass", "fail", 1]);
  assert.notEqual(first.task_hash, second.task_hash);
});

test("a database that does not open, or a reference that does not run, is exit 2 before any call", async (t) => {
  for (const [more, cause] of [
    [{ database: "lost.db" }, /tasks\/a.json:\d+:\d+: the database "tasks\/lost.db" does not exist/],
    [{ database: "notes.txt" }, /neither a SQLite file nor a script/],
    [{ database: "torn.db" }, /opening the database failed: file is not a database/],
    [{ database: "CREATE TABLE t (a); INSERT INTO u VALUES (1)" }, /opening the database failed: no such table: u/],
    [{ value: "SELECT town FROM orders" }, /in a, the reference failed: no such column: town/],
  ]) {
    const { run, space, server } = await withCases(t, { a: { checker: { ...CITIES, ...more } } });
    space.write({ "notes.txt": "hello", "torn.db": `SQLite format 3\0${"x".repeat(200)}` });
    const { code, stderr } = await run();
    assert.deepEqual([code, server.calls.length], [2, 0]);
    assert.match(stderr, cause);
  }
});
