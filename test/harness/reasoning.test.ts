import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { benchmark } from "../../plugins/commands/benchmark-function.ts";
import { splitThinking } from "../../plugins/lib/reading/thinking.ts";
import { assertVerdicts, fenced } from "../support/checking.ts";

test("reasoning before the answer is parted from it, however it is tagged", async () => {
  const replies = [
    "<think>Maybe Bergen.</think>Oslo",
    "\n<think>\nMaybe Bergen.\n</think>\n\nOslo",
    "Maybe Bergen.\n</think>\n\nOslo",
    "Maybe Bergen.</think>Oslo",
    "Maybe Bergen. </think> Oslo",
    "[THINK]Maybe Bergen.[/THINK]Oslo",
    "Maybe Bergen.[/THINK]Oslo",
    "<thinking>Maybe Bergen.</thinking>\nOslo",
    "<reasoning>Maybe Bergen.</reasoning>Oslo",
    "<|channel|>analysis<|message|>Maybe Bergen.<|end|><|start|>assistant<|channel|>final<|message|>Oslo<|return|>",
    "analysisMaybe Bergen.assistantfinalOslo",
    "◁think▷Maybe Bergen.◁/think▷Oslo",
    "<think></think>\n<think>Maybe Bergen.</think>Oslo",
    "<think>Maybe Bergen.</think>\n</think>\nOslo",
  ];
  for (const reply of replies)
    assert.deepEqual(splitThinking(reply), { text: "Oslo", thinking: "Maybe Bergen." }, reply);
  await assertVerdicts({ type: "exact", value: "Oslo" }, { pass: replies.map((reply) => splitThinking(reply).text) });
});

test("reasoning that is never closed, or that no answer follows, leaves no answer", () => {
  for (const reply of ["<think>Maybe", "[THINK]Maybe", "<|channel|>analysis<|message|>Maybe", "Maybe\n</think>\n\n"]) {
    assert.deepEqual(splitThinking(reply), { text: "", thinking: "Maybe" }, reply);
  }
});

test("reasoning may quote its own closing tag", () => {
  assert.deepEqual(splitThinking("<think>Is it `</think>`?</think>Yes"), {
    text: "Yes",
    thinking: "Is it `</think>`?",
  });
});

test("a tag that an answer only talks about stays", () => {
  const answers = [
    "Use <think>pong</think>",
    "The model ends its reasoning with </think> and then answers.",
    "Split the text on `</think>`.",
    'Call text.split("</think>") first.',
    "Strip everything up to </think>\nThen trim the rest.",
    "The closing tag is:\n</think>\nIt comes last.",
    "</think>",
    "</think> is the closing tag.",
    "<think> is the tag that opens the reasoning.",
    "<think> and </think> wrap the reasoning.",
    "<think>...</think> tags hold the reasoning.",
    "Mistral writes [THINK] and [/THINK] around it.",
    `A reply looks like this.\n${fenced("Hmm.\n</think>\nOslo", "text")}`,
    "An example.\n<think>\nHmm.\n</think>\nOslo",
    "<reasoning>As asked.</reasoning><answer>Oslo</answer>",
  ];
  for (const text of answers) assert.deepEqual(splitThinking(text), { text, thinking: "" });
});

test("an answer that has been parted from its reasoning is not changed again", () => {
  const piece = fc.constantFrom(
    "<think>",
    "</think>",
    "[THINK]",
    "[/THINK]",
    "a",
    " is",
    " ",
    "\n",
    ".",
    ":",
    "`",
    "```",
  );
  const property = fc.property(fc.array(piece, { maxLength: 12 }), (pieces) => {
    const { text } = splitThinking(pieces.join(""));
    assert.ok(pieces.join("").endsWith(text));
    assert.deepEqual(splitThinking(text), { text, thinking: "" });
  });
  fc.assert(property, { seed: 11, numRuns: 5000 });
});

test("2 MB of repeated tags are parted from the answer", () => {
  for (const fragment of ["<think>a</think>", "a\n</think>\n"]) {
    assert.equal(splitThinking(`${fragment.repeat(2_000_000 / fragment.length)}Oslo`).text, "Oslo");
  }
});

test("benchmark() checks a response without its reasoning, and returns it whole", async () => {
  const response = "<think>Braga?</think>Porto";
  const cases = [{ input: "", expected: "Porto" }];
  const [result] = (await benchmark({ target: () => response, cases, evaluators: [{ type: "exact" }] })).results;
  assert.deepEqual([result.passed, result.response], [true, response]);
});
