import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check } from "../support/checking.ts";

const calling = (...calls) => ({ tool_calls: calls.map(([name, given]) => ({ name, arguments: given })) });
const lookUp = (given) => calling(["lookup", given]);
const cities = (...names) => names.map((city) => lookUp({ city }));

/** tool_not_called must be the exact opposite of tool_called. */
async function assertMatches(options, { pass, fail }) {
  await assertVerdicts({ type: "tool_called", tool: "lookup", ...options }, { pass, fail });
  await assertVerdicts({ type: "tool_not_called", tool: "lookup", ...options }, { pass: fail, fail: pass });
}

test("only a real call of that very tool counts", async () => {
  await assertMatches(
    {},
    {
      pass: [lookUp({}), calling(["search", {}], ["lookup", { city: "Bern" }])],
      fail: ['I would call lookup({"city": "Bern"}).', calling(["lookup_all", {}])],
    },
  );
});

test("arg_match substring finds the text anywhere, ignoring case", async () => {
  await assertMatches(
    { args: { city: "Bern" }, arg_match: "substring" },
    {
      pass: [...cities("BERN, Switzerland", "Berne", ["Oslo", "Bern"]), lookUp({ city: "Bern", units: "C" })],
      fail: [...cities("Ber", "", null), lookUp({ town: "Bern" })],
    },
  );
});

test("by default an argument must hold the whole word", async () => {
  await assertMatches(
    { args: { city: "Bern" } },
    { pass: cities("bern", "Bern, CH", "New Bern"), fail: cities("Berne", "Bernè") },
  );
});

test("arg_match exact needs the whole value", async () => {
  await assertMatches(
    { args: { city: "Bern" }, arg_match: "exact" },
    { pass: cities("BERN"), fail: cities("Bern, CH") },
  );
});

test("one call must match all the arguments", async () => {
  await assertMatches(
    { args: { from: "Bern", to: "Oslo" } },
    {
      pass: [calling(["lookup", { from: "Rome", to: "Oslo" }], ["lookup", { to: "Oslo", from: "Bern" }])],
      fail: [calling(["lookup", { from: "Bern", to: "Rome" }], ["lookup", { from: "Rome", to: "Oslo" }])],
    },
  );
});

test("numbers and booleans match by value", async () => {
  const given = (...pairs) => pairs.map(([days, dry]) => lookUp({ days, dry }));
  await assertMatches(
    { args: { days: 5, dry: false } },
    { pass: given([5, false], ["5.0", "False"]), fail: given([50, false], [-5, false], [0.5, false], [5, true]) },
  );
});

test("an object argument matches whatever the order of its keys", async () => {
  await assertMatches(
    { args: { near: { lat: 47, lon: 7 } }, arg_match: "exact" },
    { pass: [lookUp({ near: { lon: 7, lat: 47 } })], fail: [lookUp({ near: { lat: 7, lon: 47 } })] },
  );
});

test("arguments that are not an object match nothing", async () => {
  await assertVerdicts(
    { type: "tool_called", tool: "lookup", args: { city: "Bern" } },
    { fail: ['{"city": "Bern', null, ["Bern"]].map(lookUp) },
  );
});

test("a failure shows the calls that were made", async () => {
  const checker = { type: "tool_called", tool: "lookup", args: { city: "Bern" } };
  assert.match((await check(checker, lookUp({ city: "Oslo" }))).check_detail, /Bern.*Oslo/);
});

test("a value is not found inside a longer one", async () => {
  const rows = [
    ["active", ["Active"], ["inactive", { active: false }]],
    ["K-12", ["k-12", "K‑12"], ["K-120", "K-12.5", "XK-12"]],
    ["Paris", ["Paris, France", { name: "Paris" }], ["Parisian"]],
    ["5", [5, "5"], [50, -5, 0.5, "5,000"]],
    ["12.50", [12.5], [12]],
    ["007", ["007"], [7, "7"]],
    ["2026-03-17", ["2026-03-17T14:00:00Z"], ["2026-03-170"]],
    ["O'Brien", ["O’Brien"], ["OBrien"]],
    [true, [true, "True"], ["not true", false]],
    ["", [""], ["Bern"]],
  ];
  for (const [city, pass, fail] of rows) {
    await assertMatches({ args: { city } }, { pass: cities(...pass), fail: cities(...fail) });
  }
});

test("a list matches item by item, whatever the order of its objects' keys", async () => {
  for (const arg_match of ["word", "substring", "exact"]) {
    await assertMatches(
      { args: { city: [{ a: 1, b: 2 }, "x"] }, arg_match },
      {
        pass: cities([{ b: 2, a: 1 }, "X"], '[{"b": 2, "a": 1}, "x"]'),
        fail: cities([{ a: 2, b: 1 }, "x"], [{ a: 1, b: 2 }], [{ a: 1, b: 2 }, "x", "y"], ["x", { a: 1, b: 2 }]),
      },
    );
  }
  await assertMatches({ args: { city: '["a","b"]' } }, { pass: cities(["a", "b"]), fail: cities(["a"]) });
});

test("half an answer cannot pass by a call that it lacks", async () => {
  const cut = { ...calling(["search", {}]), truncated: true };
  await assertVerdicts({ type: "tool_not_called", tool: "lookup" }, { fail: [cut] });
  await assertVerdicts({ type: "tool_called", tool: "search" }, { pass: [cut] });
});
