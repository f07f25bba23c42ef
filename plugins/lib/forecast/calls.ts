/** The calls that a trial would make, found without making any. */

import type { Answer, Contestant, PaidAnswers, Plan, Question, Trial } from "../../../eval.ts";
import { flattenCheck, grade, requestOf, scoreRubric } from "../../../eval.ts";
import { asksJudges, decidersFor, mayGuess } from "../rulings.ts";

/** Each question that judges would be asked about an answer. Of a stored one, the free checks can rule some out. */
async function questionsAbout(
  plan: Plan,
  trial: Trial,
  answer: Answer,
  isStored: boolean,
): Promise<[Contestant[], Question][]> {
  const [{ judges, settings, plugins }, { task, profile }] = [plan, trial];
  if (judges.length === 0 || answer.refusal) return [];
  const deciding: Question[] = [];
  if (!isStored) {
    // An answer that has not been given may turn out to be a guess.
    for (const check of flattenCheck(task.checker)) {
      const { questions, guessQuestion } = plugins.checkers[check.type];
      if (guessQuestion && !check.strict) deciding.push(guessQuestion(check, answer, task, profile));
      deciding.push(...(questions?.(check, answer, task, profile) ?? []));
    }
  } else if (asksJudges(task.checker, plugins.checkers) || mayGuess(task.checker, plugins.checkers)) {
    const consult = async (question: Question) => {
      deciding.push(question);
      return [];
    };
    await grade(answer, task, { checkers: plugins.checkers, sandbox: settings.sandbox, author: profile, consult });
  }
  const asked = deciding.map((question): [Contestant[], Question] => [
    decidersFor(profile, judges, question),
    question,
  ]);
  const scoring: typeof asked = [];
  await scoreRubric(plan, trial, answer, async (judge, question) => {
    scoring.push([[judge], question]);
    return { judge: judge.profile.name, rationale: null, cost_usd: null, error: "not asked" };
  });
  return [...scoring, ...asked];
}

/** The contestant's call, and then its judges'. They are asked about `typical` if the answer is not stored. */
export async function callsFor(plan: Plan, paid: PaidAnswers, contestant: Contestant, trial: Trial, typical: Answer) {
  const opening = requestOf(plan, contestant, trial);
  const { request } = opening;
  const asker = { task: trial.task.id, model: trial.profile.name };
  const answer = paid.find(opening, asker, contestant) ?? contestant.provider.recall?.(request);
  const calls = [{ to: contestant, request, isPaid: answer !== undefined }];
  for (const [judges, question] of await questionsAbout(plan, trial, answer ?? typical, answer !== undefined)) {
    for (const judge of judges) {
      const asked = requestOf(plan, judge, trial, question);
      calls.push({
        to: judge,
        request: asked.request,
        isPaid: Boolean(answer && paid.find(asked, asker, judge)),
      });
    }
  }
  return calls;
}
