/** Real tools: a task's MCP server runs the model's calls, and tells the state that they leave. */

import path from "node:path";
import memoize from "memoize";
import type { LimitFunction } from "p-limit";
import pLimit from "p-limit";
import { getOrInsertComputed, omit, shake, unique } from "radashi";
import { z } from "zod";
import type { Answer, Draft, Loader, ModelRequest, Plan, Plugin, Plugins, Task } from "../../../eval.ts";
import {
  asText,
  DEFAULTS,
  describe,
  hash,
  InputError,
  isDict,
  quote,
  suggest,
  throwIfAny,
  validate,
} from "../../../eval.ts";
import { ToolCallSchema } from "../../lib/chat-shapes.ts";
import { guardSecrets } from "../../lib/concealing.ts";
import type { Examples } from "../../lib/examples.ts";
import { examplesOf } from "../../lib/examples.ts";
import { checksState } from "../../lib/shared-keys.ts";
import { hasTemplate } from "../../lib/templates/syntax.ts";
import type { Ask, ResultOf } from "../conversations.ts";
import { cannedResult, converse } from "../conversations.ts";
import type { Server } from "./server.ts";
import type { McpSettings, Program } from "./settings.ts";
import { McpSchema, readProgram } from "./settings.ts";

const KEYS = { mcp: McpSchema, state: ToolCallSchema };
const WrittenSchema = z.object(KEYS).partial({ state: true });
type StateCall = z.infer<typeof ToolCallSchema>;
type Call = Answer["tool_calls"][number];

async function withServer<Result>(program: Program, use: (server: Server) => Promise<Result>): Promise<Result> {
  const server = new (await import("./server.ts")).Server(program);
  return use(server).finally(() => server.close());
}

/** A task's `environment`. What a run stores of it holds no variable's value. */
class Environment {
  constructor(
    readonly program: Program,
    /** The server's name for each tool that the model is offered. */
    private readonly names: Map<string, string>,
    readonly stateCall: StateCall | undefined,
    /** Each model has workers of its own, and a server for every one of them would fill the memory. */
    private readonly slots: LimitFunction,
  ) {}

  toJSON = () => ({ mcp: this.program.identity, state: this.stateCall });

  /** A new server for `act`, which is given the way to run a call. Its answer comes back with the state. */
  perform<Acted>(task: Task, act: (resultOf: ResultOf) => Promise<Acted>) {
    const work = async (server: Server) => {
      const acted = await act(async (call) => this.run(server, task, call));
      if (!this.stateCall) return acted;
      const { text, value, isError } = await server.call(this.stateCall.tool, this.stateCall.args);
      return { ...acted, state: isError ? { tool_error: text } : value };
    };
    return this.slots(() => withServer(this.program, work));
  }

  private async run(server: Server, task: Task, call: Call): Promise<unknown> {
    const { name, arguments: given } = call;
    const own = this.names.get(name);
    if (!own && task.tools?.some((tool) => tool.name === name)) return cannedResult(task, call);
    if (!own) return `Error: there is no tool ${quote(name)}.`;
    if (!isDict(given)) return "Error: the arguments are not a JSON object.";
    const { text, isError } = await server.call(own, given);
    return isError && !/^(MCP )?error/i.test(text) ? `Error: ${text}` : text;
  }
}

const environmentOf = ({ environment }: Task) => (environment instanceof Environment ? environment : undefined);

/** Starts the server once, to learn its tools. */
async function surveyServer(settings: McpSettings, draft: Draft, { workspace }: Loader) {
  const { place } = draft.source;
  const program = readProgram(settings, draft, workspace);
  const listed = await withServer(program, (server) => server.listTools()).catch((error) => {
    throw new InputError(`${place(["mcp"])}: ${describe(error)}`);
  });
  return { program, listed };
}
type Survey = Awaited<ReturnType<typeof surveyServer>>;

/** What the tasks of one run share. A dataset's rows start their server once between them. */
const sharedBy = memoize(
  ({ workspace }: Loader) => ({
    slots: pLimit(workspace.options.concurrency ?? DEFAULTS.concurrency),
    surveys: new Map<string, Promise<Survey>>(),
  }),
  { cache: new WeakMap() },
);

function requireTools({ only = [] }: McpSettings, state: StateCall | undefined, { listed }: Survey, { source }: Draft) {
  const known = listed.map(({ name }) => name);
  const unknown = (name: string, keys: PropertyKey[]) =>
    known.includes(name)
      ? []
      : [`${source.place(keys)}: the server has no tool ${quote(name)}. ${suggest(name, known)}`];
  const needed = listed.find(({ name }) => name === state?.tool)?.inputSchema.required ?? [];
  const lacking = needed.filter((key) => state?.args[key] === undefined);
  throwIfAny([
    ...(known.length === 0 ? [`${source.place(["mcp"])}: the server has no tools`] : []),
    ...only.flatMap((name, index) => unknown(name, ["mcp", "only", index])),
    ...(state ? unknown(state.tool, ["state", "tool"]) : []),
    ...lacking.map((key) => `${source.place(["state"])}: ${state?.tool} needs ${quote(key)} in "args"`),
  ]);
}

/** A model's API allows fewer characters in a name than MCP does. */
const offeredName = (name: string) => name.replace(/[^\w-]/g, "_").slice(0, 64);

const addServer: Plugins["taskSteps"][number] = async (draft, loader, next) => {
  const { value, place } = draft.source;
  if (value.mcp === undefined && value.state === undefined) return next(draft);
  const { mcp, state } = validate(WrittenSchema, draft.source);
  if (draft.dataFolder && hasTemplate(asText(mcp))) {
    throw new InputError(`${place(["mcp"])}: is not a template, since a row may not choose the program`);
  }
  const { slots, surveys } = sharedBy(loader);
  const survey = await getOrInsertComputed(surveys, asText([mcp, path.dirname(draft.file)]), () =>
    surveyServer(mcp, draft, loader),
  );
  requireTools(mcp, state, survey, draft);
  const offered = survey.listed.filter(({ name }) => mcp.only?.includes(name) ?? true);
  const tools = offered.map(({ name, description, inputSchema }) =>
    shake({ name: offeredName(name), description, parameters: omit(inputSchema, ["$schema"]) }),
  );
  const names = new Map(offered.map(({ name }) => [offeredName(name), name]));
  const environment = new Environment(survey.program, names, state, slots);
  const tasks = await next({
    ...draft,
    source: { value: { ...value, tools: [value.tools ?? [], tools].flat() }, place },
  });
  return tasks.map((task) => {
    const twice = task.tools?.find(({ name }, index, all) => all.findIndex((each) => each.name === name) < index);
    if (twice) throw new InputError(`${place(["mcp"])}: two tools are named ${quote(twice.name)}. Use "only".`);
    return { ...task, environment, hash: hash([task.hash, environment]).slice(0, 12) };
  });
};

/** The first turn needs no server, so none is started for a trial that a stop or a failed call ends there. */
async function converseWithServer(task: Task, environment: Environment, opening: ModelRequest, ask: Ask) {
  const first = await ask(opening);
  const askOn: Ask = async (request) => (request.messages.length === opening.messages.length ? first : ask(request));
  return environment.perform(task, (resultOf) => converse(task, opening, askOn, resultOf));
}

/** Only an application, a plug-in or a simulation can tell a state of its own. */
function requireStates({ tasks, contestants }: Plan): undefined {
  const model = contestants.find(({ provider }) => provider.service)?.profile.handle;
  const lacking = tasks.filter((task) => model && checksState(task.checker) && !environmentOf(task)?.stateCall);
  throwIfAny(
    lacking.map(({ file }) => `${file}: a checker is "of" the state, but the task has no "state" for ${model}`),
  );
}

/** A dry run grades each example on the state that its calls really leave. */
async function withExampleStates(plan: Plan): Promise<Plan> {
  const actOut = async (task: Task): Promise<Task> => {
    const [environment, examples] = [environmentOf(task), examplesOf(task)];
    if (!environment?.stateCall || !examples) return task;
    const act = (example: Examples["pass"][number]) =>
      environment.perform(task, async (resultOf) => {
        for (const call of example.tool_calls) await resultOf(call);
        return example;
      });
    const [pass, fail] = await Promise.all([examples.pass, examples.fail].map((each) => Promise.all(each.map(act))));
    return { ...task, examples: { pass, fail } };
  };
  const refusing = (task: Task) =>
    actOut(task).catch((error) => Promise.reject(new InputError(`${task.file}: in its examples, ${describe(error)}`)));
  return plan.isDryRun ? { ...plan, tasks: await Promise.all(plan.tasks.map(refusing)) } : plan;
}

function hideSecrets(plan: Plan): Plan {
  const secrets = unique(plan.tasks.flatMap((task) => environmentOf(task)?.program.secrets.inAnswers ?? []));
  return secrets.length > 0 ? guardSecrets(plan, () => secrets) : plan;
}

export const mcp: Plugin = {
  taskKeys: KEYS,
  taskSteps: [addServer],
  planSteps: [hideSecrets, requireStates, withExampleStates],
  conversations: [
    (task, opening, ask) => {
      const environment = environmentOf(task);
      return environment && converseWithServer(task, environment, opening, ask);
    },
  ],
};
