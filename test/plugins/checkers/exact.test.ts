import assert from "node:assert/strict";
import { test } from "node:test";
import { assertVerdicts, check } from "../../support/checking.ts";

test("exact forgives outer white space only, and case when told to", async () => {
  await assertVerdicts(
    { type: "exact", value: "New York" },
    { pass: ["New York", "\n New York\r\n"], fail: ["new york", "New York.", "**New York**", "New  York", ""] },
  );
  await assertVerdicts({ type: "exact", value: "Été", ignore_case: true }, { pass: ["éTÉ"], fail: ["ete"] });
  await assertVerdicts({ type: "exact", value: 7 }, { pass: ["7"], fail: ["007", "7.0"] });
});

test("typography is not content", async () => {
  await assertVerdicts(
    { type: "exact", value: "It's 10-12 km" },
    { pass: ["It’s 10–12\u202fkm"], fail: ["Its 10-12 km"] },
  );
  await assertVerdicts({ type: "exact", value: "l’été\nb" }, { pass: ["l'e\u0301te\u0301\r\nb"] });
});

test("a failure says what was read, and whether only its decoration was wrong", async () => {
  const checker = { type: "exact", value: "billing" };
  const { check_detail, read, facts } = await check(checker, " refunds\n");
  assert.match(check_detail, /"billing".*"refunds"/);
  assert.deepEqual([read, facts], ["refunds", undefined]);
  for (const answer of ["Billing.", "**billing**", "Category: billing"]) {
    assert.deepEqual((await check(checker, answer)).facts, { decorated: true }, answer);
  }
  for (const answer of ["billing", "not billing"])
    assert.equal((await check(checker, answer)).facts, undefined, answer);
});
