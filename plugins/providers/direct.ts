/** Services that are called without OpenRouter: OpenAI, Anthropic and any compatible server. */

import type { Contestant, Params, Plan, Plugin, Provider } from "../../eval.ts";
import { throwIfAny } from "../../eval.ts";
import { calledIn, paramSetsIn } from "../lib/plans.ts";
import { ANY_SERVICE } from "./dialects.ts";

const isAzure = ({ address = "" }: Contestant) => /\.openai\.azure\.com\b|[?&]api-version=/.test(address);

function serviceAt(address?: string, keyName?: string): Provider {
  const body = (contestant: Contestant, { effort, max_tokens }: Params) => {
    const limit =
      contestant.entry.provider === "openai" || isAzure(contestant) ? "max_completion_tokens" : "max_tokens";
    return { [limit]: max_tokens, reasoning_effort: effort, stream_options: { include_usage: true } };
  };
  const headers = (contestant: Contestant): Record<string, string> =>
    contestant.key && isAzure(contestant) ? { "api-key": contestant.key } : {};
  return { ...ANY_SERVICE, service: { address: address ? () => address : undefined, keyName, headers, body } };
}

const IGNORED_BY_ANTHROPIC = [
  "effort",
  "seed",
  "response_format",
  "frequency_penalty",
  "presence_penalty",
  "logit_bias",
];

function refuseIgnored(plan: Plan): undefined {
  const paramSetsOf = paramSetsIn(plan);
  const faults = calledIn(plan).flatMap((contestant) => {
    const { entry, profile } = contestant;
    const sent = Object.assign({}, profile.params, ...paramSetsOf(contestant));
    return IGNORED_BY_ANTHROPIC.filter((name) => entry.provider === "anthropic" && name in sent).map(
      (name) => `model ${profile.handle}: Anthropic's endpoint would ignore "${name}". Remove it, or use OpenRouter.`,
    );
  });
  throwIfAny(faults);
}

export const directProviders: Plugin = {
  providers: {
    openai: serviceAt("https://api.openai.com/v1", "OPENAI_API_KEY"),
    anthropic: serviceAt("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    openai_compat: serviceAt(),
  },
  planSteps: [refuseIgnored],
};
