/** A stream that breaks off names no cost, but is billed. OpenRouter can tell for how much. */

import { noop, retry } from "radashi";
import { z } from "zod";
import type { Answer, Contestant, Provider } from "../../eval.ts";
import { CallError, totalOf } from "../../eval.ts";
import { fetchData } from "../lib/openrouter.ts";
import { ANY_SERVICE, replyIds } from "./dialects.ts";

const Figure = z.number().min(0).nullable().default(null);
const GenerationSchema = z.object({
  total_cost: z.number().min(0),
  is_byok: z.boolean().nullish(),
  upstream_inference_cost: Figure,
  native_tokens_prompt: Figure,
  native_tokens_completion: Figure,
  native_tokens_cached: Figure,
  native_tokens_reasoning: Figure,
});

/** The record of a call is there only a moment after its end. */
const PATIENCE = { times: 3, delay: 750 };

async function withBill(answer: Answer, id: string | undefined, access: Contestant, signal: AbortSignal) {
  // A timeout's reason is a text. An error is the user's second Ctrl-C, which waits for nothing.
  if (!id || answer.cost_usd !== null || answer.input_tokens !== null || signal.reason instanceof Error) return answer;
  const route = `/generation?id=${encodeURIComponent(id)}`;
  const bill = await retry(PATIENCE, () => fetchData(access, route, GenerationSchema)).catch(noop);
  if (!bill) return answer;
  return {
    ...answer,
    cost_usd: totalOf([bill.total_cost, bill.is_byok ? bill.upstream_inference_cost : 0]),
    input_tokens: bill.native_tokens_prompt,
    output_tokens: bill.native_tokens_completion,
    cached_tokens: bill.native_tokens_cached,
    reasoning_tokens: bill.native_tokens_reasoning,
  };
}

export const askWithLateBill: Provider["ask"] = (contestant, request, signal) =>
  ANY_SERVICE.ask(contestant, request, signal).then(
    // A stream can also break off between the answer's end and its usage.
    (answer) => withBill(answer, replyIds.get(answer), contestant, signal),
    async (error) => {
      const { billed, replyId } = error instanceof CallError ? error.advice : {};
      if (!billed || !replyId) throw error;
      throw new CallError(error.message, {
        ...error.advice,
        billed: await withBill(billed, replyId, contestant, signal),
      });
    },
  );
