/** benchmark.yaml, in tourney's format: models, a prompt, a dataset and graders in one file. */

import path from "node:path";
import { isNullish, shake } from "radashi";
import { isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import type { z } from "zod";
import type { Source, Workspace } from "../../eval.ts";
import {
  Catalog,
  collect,
  describe,
  displayPath,
  InputError,
  isDict,
  quote,
  readText,
  throwIfAny,
  validate,
  within,
} from "../../eval.ts";
import { BenchmarkSchema } from "../lib/input-shapes.ts";
import { readVariants } from "./text-files.ts";

function readYaml(file: string): Source {
  const text = readText(file);
  const lineCounter = new LineCounter();
  const at = (offset: number) => {
    const { line, col } = lineCounter.linePos(offset);
    return `${displayPath(file)}:${line}:${col}`;
  };
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, logLevel: "error" });
  const faults = document.errors.map(({ pos, message }) => `${at(pos[0])}: invalid YAML: ${message}`);
  visit(document, {
    Pair(_, { key, value }) {
      if (isNode(key) && !isScalar(key)) {
        faults.push(`${at(key.range?.[0] ?? 0)}: a text that starts with {{ needs quotes around it`);
      }
      // YAML would turn a wanted 007 into 7.
      for (const wanted of /^values?$/.test(String(key)) ? (isSeq(value) ? value.items : [value]) : []) {
        const isRespelled =
          isScalar(wanted) && typeof wanted.value === "number" && String(wanted.value) !== wanted.source;
        if (isRespelled) wanted.value = wanted.source;
      }
    },
  });
  throwIfAny(faults);
  const place = (keys: PropertyKey[] = []): string => {
    const node = document.getIn(keys, true);
    if (isNode(node)) return at(node.range?.[0] ?? 0);
    return keys.length > 0 ? place(keys.slice(0, -1)) : at(0);
  };
  try {
    const value = JSON.parse(JSON.stringify(document.toJS()));
    // A key with nothing after it is left out.
    return { value: isDict(value) ? shake(value, isNullish) : value, place };
  } catch (error) {
    throw new InputError(`${at(0)}: invalid YAML: ${describe(error)}`);
  }
}

type Benchmark = z.infer<typeof BenchmarkSchema>;

function readModels({ models }: Benchmark, source: Source, { catalog }: Workspace, faults: string[]) {
  const field: Workspace["field"] = new Map();
  for (const [index, item] of models.entries()) {
    collect(faults, () => {
      const { name, ...rest } = isDict(item) ? item : { name: item };
      const at = within(source, ["models", index], rest);
      const entry = isDict(item) ? catalog.read(at) : { ...catalog.find(String(item), at.place()), enabled: true };
      const handle = String(name ?? entry.model ?? entry.provider);
      if (field.has(handle))
        throw new InputError(`${at.place()}: ${quote(handle)} is there twice. Give each a "name".`);
      field.set(handle, entry);
    });
  }
  return field;
}

/** The benchmark as a task with a dataset, whose faults are placed in the YAML. */
function asTask(
  name: string,
  { description, prompt, dataset, images, files, graders, threshold, rubric }: Benchmark,
  source: Source,
): Source {
  const checker = graders.length > 0 ? shake({ type: "mean", checks: graders, threshold }) : undefined;
  return {
    value: {
      id: name,
      category: name,
      system: prompt.system,
      prompt: prompt.user,
      description,
      dataset,
      images,
      files,
      checker,
      rubric,
    },
    place([key, ...rest] = []) {
      if (key === "checker") return source.place(["graders", ...rest.slice(1)]);
      if (key === "prompt" || key === "system") return source.place(["prompt", key === "prompt" ? "user" : key]);
      return source.place([key, ...rest]);
    },
  };
}

export function useBenchmarkFile(workspace: Workspace, file: string): Workspace {
  const source = readYaml(file);
  const benchmark = validate(BenchmarkSchema, source);
  const { name = path.parse(file).name, run: { timeout_s: timeout, ...pace } = {} } = benchmark;
  const faults = [...workspace.faults];
  const field = readModels(benchmark, source, workspace, faults);
  const placeOfVariant = (keys: PropertyKey[]) => source.place(["variants", ...keys]);
  const isReplaced = workspace.options.variants ?? workspace.options.system;
  return {
    ...workspace,
    name,
    faults,
    field,
    catalog: new Catalog(workspace.plugins, [...workspace.catalog, ...field]),
    options: { ...shake({ ...pace, timeout }), ...workspace.options, benchmark: file },
    variants: isReplaced ? workspace.variants : readVariants(benchmark.variants ?? [], file, placeOfVariant, faults),
    params: { ...benchmark.defaults, ...workspace.params },
    loadTasks: (loader) => loader.load(asTask(name, benchmark, source), file),
  };
}
