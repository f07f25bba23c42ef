/** The provider `recorded`: answers that exist already, in a dataset's rows. It spends nothing, yet has their cost. */

import memoize from "memoize";
import { getOrInsertComputed, mapValues, pick, shake, unique } from "radashi";
import { z } from "zod";
import type {
  Answer,
  Contestant,
  Dict,
  Draft,
  ModelEntry,
  ModelRequest,
  Plan,
  Plugin,
  Provider,
  Task,
} from "../../eval.ts";
import {
  asText,
  CallError,
  collect,
  InputError,
  isDict,
  isEmpty,
  laterTurnsOf,
  listSome,
  newAnswer,
  parseJson,
  Text,
  throwIfAny,
  validate,
} from "../../eval.ts";
import { untype } from "../lib/expected.ts";
import { withThinkingApart } from "../lib/reading/thinking.ts";
import { fromCell } from "../lib/tables/cells.ts";
import { compileTemplate } from "../lib/templates/templates.ts";

declare module "../../eval.ts" {
  interface Provider {
    /** Its answer, where that is known with no call. */
    recall?(request: ModelRequest): Answer;
  }
}

/** Under a symbol, a row follows its task's copies, and is neither hashed nor stored. */
const ROW = Symbol("row");
type WithRow = Task & { [ROW]?: Draft["row"] };

const Figure = z.coerce.number("must be a number").min(0).nullable();
/** As an answer has it, or as OpenAI's API does. */
const CallSchema = z.preprocess(
  (call) => (isDict(call) && call.function) || call,
  z.object({
    name: z.string(),
    arguments: z.preprocess((given) => parseJson(asText(given) || "{}") ?? given, z.unknown()),
  }),
);
const FieldsSchema = z
  .object({
    text: z.string().nullable(),
    tool_calls: z.array(CallSchema).nullable(),
    cost_usd: Figure,
    latency_s: Figure,
    input_tokens: Figure,
    cached_tokens: Figure,
    output_tokens: Figure,
  })
  .partial();

const Template = z
  .union([Text, z.number().min(0)], 'must be a number or a template, such as "{{ column }}"')
  .optional();
const KEYS = mapValues(FieldsSchema.shape, () => Template);
const templatesIn = (entry: ModelEntry) => shake(pick({ ...entry } as Dict, Object.keys(KEYS)));

const compileEntry = memoize((entry: ModelEntry) =>
  mapValues(templatesIn(entry), (template, key) => compileTemplate(String(template), entry.place([key]), new Set())),
);

function answerIn(task: WithRow, entry: ModelEntry): Partial<Answer> {
  const row = task[ROW];
  if (!row) throw new InputError(`${entry.place()}: it answers only a dataset's rows`);
  if (laterTurnsOf(task)) throw new InputError(`${entry.place()}: it cannot answer a task of several turns`);
  const value = mapValues(compileEntry(entry), (fill, key) => {
    // A sheet may show a cost of 0.004 as $0.00.
    const { text } = fill(key === "text" ? row.shown : { ...row.shown, ...row.numbers });
    return isEmpty(text) ? null : key === "tool_calls" ? untype(fromCell(text), "number") : text;
  });
  const place = (keys: PropertyKey[] = []) => entry.place(keys.slice(0, 1));
  const { text, tool_calls, latency_s, ...figures } = validate(FieldsSchema, { value, place });
  return { ...figures, text: text ?? "", tool_calls: tool_calls ?? [], wall_clock_s: latency_s };
}

const recall = ({ script }: ModelRequest) => withThinkingApart(newAnswer(script as Partial<Answer>));

const provider: Provider = {
  isFree: true,
  recall,
  identity: templatesIn,
  ask: async (_, request) => {
    const answer = recall(request);
    if (answer.text.trim() === "" && answer.tool_calls.length === 0) throw new CallError("its row has no answer");
    return answer;
  },
};

/** Not by its provider's name, which a user's plug-in may have taken. */
const isRecorded = ({ provider }: Contestant) => provider.recall === recall;

function findFaults({ contestants, judges, tasks }: Plan): string[] {
  const misplaced = [...contestants, ...judges].flatMap(({ entry }) =>
    Object.entries(entry.provider === "recorded" ? {} : templatesIn(entry))
      .filter(([key, value]) => key !== "latency_s" || typeof value !== "number")
      .map(([key]) => `${entry.place([key])}: this "${key}" is only for "provider": "recorded"`),
  );
  const tasksByFault = new Map<string, string[]>();
  for (const { entry } of contestants.filter(isRecorded)) {
    if (!("text" in entry || "tool_calls" in entry)) return [`${entry.place()}: "text" is missing`];
    for (const task of tasks) {
      const faults: string[] = [];
      collect(faults, () => answerIn(task, entry));
      for (const fault of faults) getOrInsertComputed(tasksByFault, fault, () => []).push(task.id);
    }
  }
  return [
    ...misplaced,
    ...judges.filter(isRecorded).map(({ entry }) => `${entry.place()}: recorded answers cannot judge`),
    ...Array.from(tasksByFault, ([fault, ids]) => `${fault} (in ${listSome(ids, 3)})`),
  ];
}

/** No variant can change what was recorded, so it takes part once. */
export function prepareRecorded(plan: Plan): Plan {
  const { catalog, params } = plan.workspace;
  const plain = plan.contestants.map((each) =>
    isRecorded(each) ? catalog.contestant(each.profile.handle, "--models", params) : each,
  );
  const contestants = unique(plain, ({ profile }) => profile.name);
  throwIfAny(findFaults({ ...plan, contestants }));
  return { ...plan, contestants };
}

export const recorded: Plugin = {
  providers: { recorded: provider },
  modelKeys: KEYS,
  taskSteps: [
    async (draft, _, next) =>
      (await next(draft)).map((task) => (draft.row ? Object.assign(task, { [ROW]: draft.row }) : task)),
  ],
  // The answer is a part of the request's identity, so an edited row is never answered from the cache.
  requestSteps: [(request, to, task) => (isRecorded(to) ? { ...request, script: answerIn(task, to.entry) } : request)],
};
