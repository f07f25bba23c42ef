/** Services that are called without OpenRouter: OpenAI, Anthropic and any compatible server. */

import type { Contestant, Dict, Params, Plan, Plugin, Provider } from "../../eval.ts";
import { calledIn, paramSetsIn } from "../lib/plans.ts";
import { withoutUnserved } from "../lib/unserved.ts";
import { ANY_SERVICE } from "./dialects.ts";
import { TOOLS_FIX } from "./stopping.ts";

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

/** From GPT-5.6 on, OpenAI's chat completions take tools only from a model that does not reason. */
function refusesTools({ entry, profile }: Contestant, asked: Dict): boolean {
  const [major, minor = 0] = /^gpt-([\d.]+)/.exec(profile.model)?.[1].split(".").map(Number) ?? [0];
  const { tools, effort, extra_body }: Dict = { ...profile.params, ...asked };
  const isNew = entry.provider === "openai" && (major > 5 || (major === 5 && minor >= 6));
  return isNew && tools === true && (effort ?? (extra_body as Dict)?.reasoning_effort) !== "none";
}

function checkDirect(plan: Plan): Plan {
  const paramSetsOf = paramSetsIn(plan);
  const direct = calledIn(plan).filter(({ entry }) => entry.provider !== "openrouter");
  const faults = direct.flatMap((contestant) => {
    const { entry, profile, provider } = contestant;
    const sent = Object.assign({}, profile.params, ...paramSetsOf(contestant));
    const ignored = IGNORED_BY_ANTHROPIC.filter((name) => entry.provider === "anthropic" && name in sent);
    const policies = (["data_collection", "zdr"] as const).filter((key) => entry[key] !== undefined);
    const isUnbounded = plan.settings.maxCost !== undefined && !entry.price && !provider.isFree;
    return [
      ...(isUnbounded ? ['its cost cannot be known, so --max-cost cannot hold. Give it a "price".'] : []),
      ...ignored.map((name) => `Anthropic's endpoint would ignore "${name}". Remove it, or use OpenRouter.`),
      ...policies.map((key) => `only OpenRouter obeys "${key}". Remove it, or use OpenRouter.`),
    ].map((fault) => `model ${profile.handle}: ${fault}`);
  });
  const toolless = direct.filter((each) => paramSetsOf(each).some((asked) => refusesTools(each, asked)));
  const causes = toolless.map((each): [Contestant, string[]] => [
    each,
    [`OpenAI's chat completions refuse tools while ${each.profile.model} reasons. ${TOOLS_FIX}`],
  ]);
  return withoutUnserved({ ...plan, faults: [...(plan.faults ?? []), ...faults] }, new Map(causes));
}

export const directProviders: Plugin = {
  providers: {
    openai: serviceAt("https://api.openai.com/v1", "OPENAI_API_KEY"),
    anthropic: serviceAt("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    openai_compat: serviceAt(),
  },
  planSteps: [checkDirect],
};
