/** Grading in which judges may decide: which of them do, and their rulings in the record. */

import type {
  Answer,
  Check,
  CheckContext,
  Contestant,
  Plan,
  Plugins,
  Profile,
  Question,
  Task,
  Trial,
  TrialRecord,
} from "../../eval.ts";
import { flattenCheck, grade, hash, isOwnModel } from "../../eval.ts";
import { keepParticulars } from "./verdicts.ts";

declare module "../../eval.ts" {
  interface Checker {
    /** Makes it a paid check: what it asks the judges. */
    questions?(check: Check, answer: Answer, task: Task, author: Profile): Question[];
    /** It may guess. This is the right answer, for a judge that decides the guess. */
    reference?(check: Check): string;
    /** What the judges are asked if it does. */
    guessQuestion?(check: Check, answer: Answer, task: Task, author: Profile, guess?: boolean): Question;
  }
  interface CheckContext {
    /** The model that answered. A function under test has none. */
    author?: Profile;
    /** Puts a question to the judges that may decide on this answer. */
    consult?(question: Question): Promise<Ruling[]>;
  }
  interface Question {
    /** The answer's letter, if it is one of two. */
    side?: "A" | "B";
    /** The checker's guess, if the question is to decide one. It stands where no judge is asked. */
    guess?: boolean;
  }
}

export type AskJudge = Parameters<Plan["assess"]>[3];
export type Ruling = NonNullable<TrialRecord["rulings"]>[number];

/** What a judged trial's record keeps in `facts`. */
export interface JudgedFacts {
  /** By judge: whether it alone would have passed the answer. */
  votes?: Record<string, boolean>;
  comparison?: { outcome: "win" | "tie" | "loss"; order_decided: boolean };
}

/** A judge decides on its own model only if no other can. None is paid to decide a guess at a made-up answer. */
export function decidersFor(author: Profile, judges: Contestant[], { guess }: Question): Contestant[] {
  const able = judges.filter(({ profile }) => guess === undefined || !author.simulated || profile.simulated);
  const others = able.filter(({ profile }) => !isOwnModel(profile.model, author.model));
  return others.length > 0 ? others : able;
}

export const asksJudges = (check: Check | undefined, checkers: Plugins["checkers"]) =>
  flattenCheck(check).some(({ type }) => checkers[type]?.questions);

/** Whether it may guess, and so put a question to the judges if the run has any. */
export const mayGuess = (check: Check | undefined, checkers: Plugins["checkers"]) =>
  flattenCheck(check).some(({ type, strict }) => checkers[type]?.reference && !strict);

/** It has asked to be left out where there is no judge. */
export const isOptional = ({ checker }: Task) =>
  flattenCheck(checker).some(({ type, optional }) => type === "judge" && optional);

export type Consult = NonNullable<CheckContext["consult"]>;

export function consulting({ judges }: Plan, { profile }: Trial, ask: AskJudge): Consult {
  return async (question) => {
    const replies = await Promise.all(decidersFor(profile, judges, question).map((judge) => ask(judge, question)));
    return replies.map((reply) => ({ ...reply, question_hash: hash(question.messages), side: question.side }));
  };
}

/** An answer's outcome, with the rulings that it rests on. */
export async function gradeWithRulings({ plugins, settings }: Plan, trial: Trial, answer: Answer, consult?: Consult) {
  const rulings: Ruling[] = [];
  const noting: Consult = async (question) => {
    const given = (await consult?.(question)) ?? [];
    rulings.push(...given);
    return given;
  };
  const outcome = await grade(answer, trial.task, {
    checkers: plugins.checkers,
    sandbox: settings.sandbox,
    keep: keepParticulars,
    author: trial.profile,
    consult: consult && noting,
  });
  return Object.assign(outcome, { rulings: rulings.length > 0 ? rulings : undefined });
}
