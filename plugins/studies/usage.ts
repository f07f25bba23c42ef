/** Each model's counts, tokens and times. */

import { getOrInsertComputed } from "radashi";
import type { Study, TrialRecord } from "../../eval.ts";
import { listSome, percentile, sumKnown } from "../../eval.ts";

declare module "../../eval.ts" {
  interface ModelSummary {
    ttft_p50_s: number | null;
    latency_p99_s: number | null;
    input_tokens: number | null;
    output_tokens: number | null;
  }
}

class Usage {
  readonly firstTokens: number[] = [];
  readonly input: number[] = [];
  readonly output: number[] = [];
  readonly pipeline = new Set<string>();

  add({ latency_s, input_tokens, output_tokens, pipeline = [] }: TrialRecord): void {
    if (latency_s !== null) this.firstTokens.push(latency_s);
    if (input_tokens !== null) this.input.push(input_tokens);
    if (output_tokens !== null) this.output.push(output_tokens);
    for (const stage of pipeline) this.pipeline.add(stage);
  }
}

export function studyUsage(): Study {
  const byModel = new Map<string, Usage>();
  const usageOf = (model: string) => getOrInsertComputed(byModel, model, () => new Usage());
  return {
    add(record) {
      if (record.answered) usageOf(record.model).add(record);
    },
    conclude: (ranking) => ({
      models: ranking.map(({ model: { name }, tally }) => ({
        ttft_p50_s: percentile(usageOf(name).firstTokens, 0.5),
        latency_p99_s: percentile(tally.seconds, 0.99),
        input_tokens: sumKnown(usageOf(name).input),
        output_tokens: sumKnown(usageOf(name).output),
      })),
      warnings: ranking.flatMap(({ model: { name } }) => {
        const stages = listSome([...usageOf(name).pipeline]);
        return stages ? `OpenRouter ran ${stages} on calls to ${name}.` : [];
      }),
    }),
  };
}
