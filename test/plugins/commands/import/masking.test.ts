import assert from "node:assert/strict";
import test from "node:test";
import { maskKeys } from "../../../../plugins/commands/import/masking.ts";

const masked = (value) => JSON.parse(maskKeys(JSON.stringify(value), [])[0]);

test("a secret is hidden whole, whatever signs it holds", () => {
  for (const [text, wanted] of [
    ["Authorization: Basic dXNlcjpwYXNz", "Authorization: Basic [hidden]"],
    ["Use token=abcd1234efgh5678.", "Use token=[hidden]."],
    ["my password is Tr0ub4dor&3xyz! Help", "my password is [hidden] Help"],
    ['SECRET_KEY = "django-insecure-a1$3k#(1zz9"', 'SECRET_KEY = "[hidden]"'],
  ])
    assert.equal(masked(text), wanted);
});

test("code, plain words and numbers stay", () => {
  const kept = ["password = sha256(raw_password)", "The password is case-sensitive.", { secret: 123456789012 }];
  assert.deepEqual(masked(kept), kept);
});
