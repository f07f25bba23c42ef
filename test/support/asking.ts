/** Grading of an answer to a prompt, with no run. */
import { grade, loadBuiltIns, newAnswer } from "../../eval.ts";
import { keepParticulars } from "../../plugins/lib/verdicts.ts";
import { loadChecker } from "./checking.ts";

const { checkers } = await loadBuiltIns();

export function checkAsked(checker, text, prompt = "") {
  const task = { checker: loadChecker(checker), messages: [{ role: "user", content: prompt }] };
  return grade(newAnswer({ text }), task, { checkers, sandbox: true, keep: keepParticulars });
}
