/** `exact`: the whole answer, letter for letter. */

import { z } from "zod";
import { clip, defineChecker, foldCase, foldTypography, quote, Term, verdict } from "../../eval.ts";
import { readShortAnswer } from "./short-answer.ts";

export const exact = defineChecker(
  { value: Term, ignore_case: z.boolean().default(false) },
  ({ value, ignore_case }, { text }) => {
    const fold = (given: string) => {
      const plain = foldTypography(given).replaceAll("\r\n", "\n").trim();
      return ignore_case ? foldCase(plain) : plain.normalize();
    };
    const passed = fold(text) === fold(value);
    const reading = passed ? undefined : readShortAnswer(text, [value]);
    const isDecorated = reading?.passed && !reading.isGuess;
    return {
      ...verdict(passed, `expected ${quote(value)}, read ${quote(text.trim())} as the whole answer`),
      read: clip(text.trim(), 120),
      facts: isDecorated ? { decorated: true } : undefined,
    };
  },
);
