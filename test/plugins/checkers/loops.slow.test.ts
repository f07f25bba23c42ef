/** A model that is stuck repeats a fragment until its tokens run out. */
import { test } from "node:test";
import { assertSurvivesLoops, assertVerdicts, fenced } from "../../support/checking.ts";

test("terms get through 2 MB of a repeated fragment", async () => {
  const checker = { type: "not_contains_in_section", value: "bacon", whole_word: true, negation_aware: true };
  await assertSurvivesLoops(checker, ["no bacon ", "bacon", "’", "# a\n", " "], "\nAdd bacon.", "fail");
});

test("short_answer gets through 2 MB of a repeated fragment", async () => {
  const options = ["Billing", "Refunds", "Technical support", "Billing dispute", "Other"];
  const fragments = ["a", " ", "*", ". ", "(", "a: ", "\n", "not billing ", "refunds ", "Answer: ", "**a** ", "1"];
  await assertSurvivesLoops({ type: "short_answer", value: "billing", options }, fragments, "", "fail");
  const more = ["x and ", "$1", "不是京都", "1,", '{"answer": "', "\\boxed{", "\r"];
  const values = ["京都", "a^2", "Laius and Jocasta"];
  await assertSurvivesLoops({ type: "short_answer", values }, [...fragments, ...more], "", "fail");
});

test("choice gets through 2 MB of a repeated fragment", async () => {
  const fragments = ["A ", "B, ", "answer ", "\nB) x", "(", " ", "\\text", "**B** "];
  await assertSurvivesLoops({ type: "choice", value: "C" }, fragments, "\nAnswer: C", "pass");
  await assertSurvivesLoops({ type: "choice", value: "C" }, ["B x ", "**B** x. ", "Answer: "], "", "fail");
});

test("numeric gets through 2 MB of a repeated fragment", async () => {
  const fragments = ["1", "1,", ",111", "1.", "-", " ", "(1 ", "**1** ", "Answer: ", "wait ", "\n", "Check: 1 = 1 "];
  await assertSurvivesLoops({ type: "numeric", value: 42 }, fragments, "\n\nSo it is 42", "pass");
  await assertSurvivesLoops({ type: "numeric", value: 42 }, ["\\boxed{", "1/", "9"], "", "fail");
});

test("json_schema gets through 2 MB of a repeated fragment", async () => {
  const checker = { type: "json_schema", schema: { const: [7] } };
  await assertSurvivesLoops(
    checker,
    ["[", '{"a":', "[1] ", '{"', "[ ", " ", "\\"],
    `\n${fenced("[7]", "json")}`,
    "pass",
  );
  await assertSurvivesLoops(checker, ["[", '{"a":', '{"a"} ', '{"a":1} ', "{ ", "[1", "\n"], "", "fail");
});

test("json_fields gets through 2 MB of a repeated fragment", async () => {
  const checker = { type: "json_fields", value: [{ sku: 1 }, { sku: 2 }] };
  await assertSurvivesLoops(checker, ["[", '{"a":', '["', "1"], "", "fail");
  const endless = JSON.stringify(Array(90_000).fill({ sku: 1 }));
  await assertVerdicts(checker, { fail: [endless, "[".repeat(1e6) + "]".repeat(1e6)] });
});
