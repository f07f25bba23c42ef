/**
 * Checkers get an answer as it was said; files and judges get it with its secrets hidden. A stored answer notes a
 * fingerprint of each, so that where the secrets are known it can be graded again as it was said.
 */

import { scryptSync } from "node:crypto";
import escapeRegExp from "escape-string-regexp";
import memoize from "memoize";
import type { Answer, Contestant, Dict, Plan, Profile, TextSpan, Trial, TrialRecord } from "../../eval.ts";
import { asText, flattenCheck, isDict } from "../../eval.ts";
import { withEach } from "./plans.ts";
import type { AskJudge } from "./rulings.ts";
import { HIDDEN, hiding, patternOf, spellingsOf } from "./secrets.ts";

declare module "../../eval.ts" {
  interface Plan {
    /** What must not be stored of a model's answers. */
    secretsOf?(profile: Profile): string[];
  }
  interface TrialRecord {
    /** The fingerprint of what each "[hidden]" in the answer stands for, in their order. */
    hidden?: string[];
  }
}

const SAID = [
  "text",
  "reasoning",
  "tool_calls",
  "earlier_turns",
  "transcript",
  "state",
  "echo",
  "stop_reason",
] as const;
const TOLD = ["check_detail", "checks", "read", "facts", "error"] as const;

/** Slow to work out and short, so that it is of no use for guessing a password. */
const fingerprintOf = memoize((secret: string) => scryptSync(secret, "quillbench", 3).toString("hex"));

/** A copy with a change to every text in it, keys included. */
function withTexts<Value>(value: Value, change: (text: string) => string): Value {
  const within = (part: unknown) => withTexts(part, change);
  if (typeof value === "string") return change(value) as Value;
  if (Array.isArray(value)) return value.map(within) as Value;
  if (!isDict(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [change(key), within(part)])) as Value;
}

/** The same for what was said, whose own fields keep their names. */
const saidWith = (answer: Answer, change: (text: string) => string): Partial<Answer> =>
  Object.fromEntries(SAID.map((field) => [field, withTexts(answer[field], change)]));

/** A checker may quote a secret in another case, or cut short. Hides any piece that is a half, or 12 characters. */
function hidingPieces(secrets: string[]): (text: string) => string {
  const patterns = secrets.map((secret) => {
    const size = Math.min(12, secret.length, Math.max(6, Math.ceil(secret.length / 2)));
    const pieces = Array.from({ length: secret.length - size + 1 }, (_, at) => secret.slice(at, at + size));
    return new RegExp(`(?:(?=${pieces.map(escapeRegExp).join("|")}).)+.{${size - 1}}`, "gis");
  });
  return (text) => patterns.reduce((rest, pattern) => rest.replace(pattern, HIDDEN), text);
}

/** Where a span is once these matches are hidden. One that starts or ends inside a secret takes in all of it. */
function moved(span: TextSpan, matches: RegExpExecArray[]): TextSpan {
  return span.map((offset, side) => {
    let shift = 0;
    for (const { index, 0: secret } of matches.filter(({ index }) => index < offset)) {
      if (offset < index + secret.length) return index + shift + side * HIDDEN.length;
      shift += HIDDEN.length - secret.length;
    }
    return offset + shift;
  }) as TextSpan;
}

export class Concealer {
  /** An answer may say "[hidden]" itself, which then stands for itself. */
  private readonly spellings: string[];
  private readonly pattern: RegExp;

  constructor(secrets: string[] = []) {
    this.spellings = [...spellingsOf(secrets), HIDDEN];
    this.pattern = new RegExp(this.spellings.map(patternOf).join("|"), "g");
  }

  private hideIn(answer: Answer) {
    const found: string[] = [];
    const said = saidWith(answer, (text) =>
      text.replace(this.pattern, (secret) => {
        found.push(secret);
        return HIDDEN;
      }),
    );
    return { said, found, secrets: this.spellings.filter((each) => each !== HIDDEN && found.includes(each)) };
  }

  conceal = <Stored extends Answer & Partial<TrialRecord>>(stored: Stored): Stored => {
    if (this.spellings.length === 1) return stored;
    const { said, found, secrets } = this.hideIn(stored);
    if (secrets.length === 0) return stored;
    const told = TOLD.map((field) => [field, withTexts(stored[field], hidingPieces(secrets))]);
    const marks = stored.marks?.map((span) => moved(span, [...stored.text.matchAll(this.pattern)]));
    return { ...stored, ...said, ...Object.fromEntries(told), marks, hidden: found.map(fingerprintOf) };
  };

  /** The answer as it was said. Undefined if one of its secrets has changed, or is not known here. */
  reveal(answer: Answer, { hidden }: Pick<TrialRecord, "hidden">): Answer | undefined {
    if (!hidden) return answer;
    const secrets = hidden.map((print) => this.spellings.find((each) => fingerprintOf(each) === print));
    if (secrets.includes(undefined)) return undefined;
    return { ...answer, ...saidWith(answer, (text) => text.replaceAll(HIDDEN, () => secrets.shift() ?? HIDDEN)) };
  }

  /** A judge still sees what the task itself tells it, such as a customer's name in the prompt or the reference. */
  asking(ask: AskJudge, { task }: Trial, answer: Answer): AskJudge {
    const wanted = flattenCheck(task.checker).map(({ type, value, values, criteria }) =>
      type.startsWith("not_") ? [] : [value, values, criteria],
    );
    const told = asText([task.messages, task.follow_ups, task.expected, task.rubric, wanted]).toLowerCase();
    const secrets = this.hideIn(answer).secrets.filter((secret) => !told.includes(secret.toLowerCase()));
    if (secrets.length === 0) return ask;
    const pattern = new RegExp(spellingsOf(secrets).map(patternOf).join("|"), "g");
    const hide = (text: string) => text.replace(pattern, HIDDEN);
    return (judge, question) => ask(judge, { ...question, messages: withTexts(question.messages, hide) });
  }
}

/** A plan that hides these secrets of each model, beside those that it hides already. */
export function guardSecrets(given: Plan, more: (profile: Profile) => string[]): Plan {
  const secretsOf = memoize((profile: Profile) => [...(given.secretsOf?.(profile) ?? []), ...more(profile)]);
  const concealerOf = memoize((profile: Profile) => new Concealer(secretsOf(profile)));
  const guard = (each: Contestant): Contestant => {
    if (secretsOf(each.profile).length === 0) return each;
    const [{ provider }, concealer] = [each, concealerOf(each.profile)];
    const reread = (stored: Answer, line: Dict) => {
      const answer = concealer.reveal(stored, line);
      return answer && provider.reread ? provider.reread(answer, { ...line, hidden: undefined }) : answer;
    };
    return { ...each, provider: { ...provider, conceal: concealer.conceal, reread } };
  };
  const assess: Plan["assess"] = (plan, trial, answer, ask) => {
    const askJudge: AskJudge = async (judge, question) => {
      const reply = await ask(judge, question);
      const secrets = secretsOf(judge.profile);
      return reply.rationale && secrets.length > 0 ? { ...reply, rationale: hiding(secrets)(reply.rationale) } : reply;
    };
    const { profile } = trial;
    const guarded = secretsOf(profile).length > 0 ? concealerOf(profile).asking(askJudge, trial, answer) : askJudge;
    return given.assess(plan, trial, answer, guarded);
  };
  return { ...withEach(given, guard), secretsOf, assess };
}
