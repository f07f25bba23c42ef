/** The `init` command: a workspace that runs with no key. */

import fs from "node:fs";
import { mapValues } from "radashi";
import { z } from "zod";
import type { Command, Dict, Plugins } from "../../eval.ts";
import { AnyDict, asset, listFolder, PROGRAM, strict, Text, writeFile } from "../../eval.ts";
import { keepOutOfGit } from "../lib/git.ts";
import { BenchmarkSchema } from "../lib/input-shapes.ts";

const SAMPLE_TASKS = [
  "advice-incident-update",
  "data-refund-total",
  "data-ticket-routing",
  "extraction-invoice",
  "support-policy-answer",
];
const SAMPLE_DATA = "tasks/data/tickets.csv";
const SIMULATED_MODELS = ["demo-small", "demo-medium", "demo-large"];

const TEMPLATE = z.string().regex(/^\s*\{\{.*\}\}\s*$/);

/** As a file may have it before it is loaded: with any value left to a row, and some texts to a file. */
function asWritten(shape: z.ZodRawShape, fileKeys: string[] = []) {
  const forms = (key: string) => (fileKeys.includes(key) ? [TEMPLATE, z.strictObject({ file: Text })] : [TEMPLATE]);
  const entries = Object.entries(shape).map(([key, schema]) => [key, z.union([schema, ...forms(key)])]);
  return z.strictObject(Object.fromEntries(entries)).partial();
}

function editorSchemas(plugins: Plugins): [string, unknown][] {
  const nested = { checks: z.array(AnyDict.meta({ $ref: "#" })) };
  const checkers = Object.entries(plugins.checkers).map(([type, { schema, fileKeys }]) =>
    asWritten(schema.shape, fileKeys).extend({ type: z.literal(type), ...("checks" in schema.shape && nested) }),
  );
  const model = strict(plugins.modelKeys);
  const models = z.array(z.union([Text, model.extend({ name: Text.optional() })]));
  const schemas = {
    task: asWritten(strict(plugins.taskKeys).partial().shape),
    checker: z.union(checkers),
    models: z.object({ $schema: z.string().optional() }).catchall(model),
    benchmark: BenchmarkSchema.extend({ models }),
  };
  // zod shows only the full form of a value that has a shorthand, so other forms are let through.
  const override = ({ zodSchema, jsonSchema }: { zodSchema: z.core.$ZodTypes; jsonSchema: Dict }) => {
    const { def } = zodSchema._zod;
    if (def.type !== "pipe" || def.in._zod.def.type !== "transform") return;
    for (const key of ["type", "items", "minItems"]) delete jsonSchema[key];
  };
  return Object.entries(
    mapValues(schemas, (schema: z.ZodType) =>
      z.toJSONSchema(schema, { io: "input", unrepresentable: "any", override }),
    ),
  );
}

const asJson = (value: unknown) => `${JSON.stringify(value, null, 2)}\n`;
const shipped = (name: string) => fs.readFileSync(asset(name), "utf8");

/** By name in the workspace. Only the simulated models are enabled. */
function starterFiles(plugins: Plugins): [name: string, text: string][] {
  const models = Object.entries(JSON.parse(shipped("models.json")) as Record<string, Dict>)
    .filter(([handle, entry]) => !("pass_rate" in entry) || SIMULATED_MODELS.includes(handle))
    .map(([handle, entry]) => [handle, { ...entry, enabled: SIMULATED_MODELS.includes(handle) }]);
  const tasks = SAMPLE_TASKS.map((id): [string, string] => [
    `tasks/${id}.json`,
    asJson({ $schema: "../schemas/task.schema.json", ...JSON.parse(shipped(`tasks/${id}.json`)) }),
  ]);
  // npm leaves every .gitignore out of a package, so ours is kept without its dot.
  const copied = listFolder(asset("resources/starter")).map((name): [string, string] => [
    name.replace(/^gitignore$/, ".gitignore"),
    shipped(`resources/starter/${name}`),
  ]);
  return [
    ["models.json", asJson({ $schema: "schemas/models.schema.json", ...Object.fromEntries(models) })],
    ...tasks,
    [SAMPLE_DATA, shipped(SAMPLE_DATA)],
    ...copied,
    ...editorSchemas(plugins).map(([name, schema]): [string, string] => [
      `schemas/${name}.schema.json`,
      asJson(schema),
    ]),
  ];
}

export const initCommand: Command["action"] = async (_, __, { plugins, print }) => {
  for (const [file, text] of starterFiles(plugins)) {
    const exists = fs.lstatSync(file, { throwIfNoEntry: false });
    if (!exists) writeFile(file, text);
    await print(`${exists ? "kept   " : "created"} ${file}\n`);
  }
  if (keepOutOfGit(".env")) await print("added   .env to .gitignore\n");
  await print(
    `\nTry it with simulated models: ${PROGRAM}\nThen put OPENROUTER_API_KEY in .env, and add real ones: ${PROGRAM} models --shortlist --add\n`,
  );
};
