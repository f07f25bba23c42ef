/** Stops a model once its calls show that it cannot be served, so that not every trial fails in the same way. */

import type { Contestant, Plan, Provider } from "../../eval.ts";
import { CallError, clip, redact } from "../../eval.ts";
import { withEach } from "../lib/plans.ts";

export const TOOLS_FIX = 'Give it "effort": "none", or call it through OpenRouter.';
const MODEL_FIX = "Check its name and its pin, or choose another model.";

/** What a service says when it will refuse every call like this one, and the fix. */
const KNOWN_REFUSALS: [said: RegExp, fix: string][] = [
  [
    /data policy|privacy_restricted/i,
    'Pin a provider that meets your data policy. If this one may keep and train on your tasks, give the entry "data_collection": "allow" and no "zdr".',
  ],
  [/function tools .*\/v1\/responses/i, TOOLS_FIX],
  [/no endpoints found for|not a valid model|no_endpoints|model_deprecated|model_not_found/i, MODEL_FIX],
];

/** Any other 404 may be about its one request, until this many have come in a row. */
const MOST_NOT_FOUND = 3;

function stoppingIfUnserved(contestant: Contestant): Contestant {
  const { provider } = contestant;
  if (!provider.service) return contestant;
  let notFound = 0;
  let reason: string | undefined;
  const ask: Provider["ask"] = async (...call) => {
    try {
      const answer = await provider.ask(...call);
      notFound = 0;
      return answer;
    } catch (error) {
      if (!(error instanceof CallError && error.advice.fault) || error.advice.retry) throw error;
      const { fault, billed } = error.advice;
      const [, known] = KNOWN_REFUSALS.find(([said]) => said.test(JSON.stringify(fault))) ?? [];
      const fix = known ?? (fault.status === 404 && ++notFound >= MOST_NOT_FOUND && MODEL_FIX);
      if (!fix) throw error;
      reason ??= `${clip(redact(error.message, contestant), 500).replace(/\.$/, "")}. ${fix}`;
      throw new CallError(reason, { stops: "model", billed });
    }
  };
  return { ...contestant, provider: { ...provider, ask }, unserved: () => reason };
}

export const stopUnserved = (plan: Plan) => withEach(plan, stoppingIfUnserved);
