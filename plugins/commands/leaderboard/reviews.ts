/** Published results follow reviews.jsonl, also in a clone that lacks the runs behind them. */

import { hash, messagesFor } from "../../../eval.ts";
import { indexReviews, type Review } from "../../lib/reviews/store.ts";
import type { Model } from "./board.ts";
import { withVerdict } from "./results.ts";
import type { Today } from "./today.ts";

/** A short answer could be guessed from its plain hash. A seal mixes in the prompt, which a board does not publish. */
export function sealerFor({ variant }: Model, { tasks }: Today) {
  const definitions = new Map(tasks.map((task) => [task.hash, task.definition]));
  return ({ task, answer }: Pick<Review, "task" | "answer">) => {
    const definition = definitions.get(task);
    return definition && hash([messagesFor(definition, variant), answer]).slice(0, 12);
  };
}

/** A published review of which the file knows nothing stands. */
export function followReviews(model: Model, reviews: Review[], today: Today): void {
  const sealOf = sealerFor(model, today);
  const verdicts = new Map(Array.from(indexReviews(reviews).values(), ([newest]) => [sealOf(newest), newest.passed]));
  for (const [key, result] of model.results) {
    const passed = result.seal ? verdicts.get(result.seal) : undefined;
    if (passed !== undefined) model.results.set(key, withVerdict(result, passed));
  }
}
