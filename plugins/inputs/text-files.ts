/** `{"file": "prompts/support.md"}` in the place of a text: in tasks, in variants and as `--system`. */

import path from "node:path";
import { group } from "d3-array";
import { mapValues, shake, unique } from "radashi";
import { z } from "zod";
import type { Dict, Plugin, Plugins, Workspace } from "../../eval.ts";
import { collect, displayPath, InputError, isDict, LIMITS, quote, Text, throwIfAny, validate } from "../../eval.ts";
import type { Variant } from "../lib/input-shapes.ts";
import { FileSchema, orFile, WrittenVariantSchema } from "../lib/input-shapes.ts";
import { Derived, hasTemplate } from "../lib/templates/syntax.ts";
import { findFile, isFileName, readToSend, toPlainText } from "../lib/workspace-files.ts";

declare module "../../eval.ts" {
  interface RunOptions {
    variants?: z.infer<typeof WrittenVariantSchema>[];
    /** Files, each of which is the system text of one variant. */
    system?: string[];
  }
}

/** A variant whose texts have been read, with the files that they came from. */
type ReadVariant = Variant & { files?: Dict };

/** The line ends that an editor adds to a file are not part of its text. */
function readTextFile(name: string, namer: string, place: string, dataFolder?: string): string {
  const refuse = (cause: string) => new InputError(`${place}: the file ${quote(name)} ${cause}`);
  const file = findFile(name, namer, place, dataFolder);
  const text = toPlainText(
    readToSend(file, LIMITS.taskFileBytes, refuse),
    file,
    refuse,
    'is not plain text. "files" can send a PDF.',
  );
  const end = text.indexOf("\n", text.trimEnd().length);
  return end < 0 ? text : text.slice(0, end);
}

function refuseFileName(text: unknown, namer: string, place: () => string): void {
  if (!isFileName(text, namer)) return;
  const form = `{"file": ${JSON.stringify(String(text).trim())}}`;
  throw new InputError(`${place()}: this would send the name of a file. To send its text, write ${form}.`);
}

/** `namer` is the file that the variants are written in. Faults go to `faults`, and leave a variant without that text. */
export function readVariants(
  variants: z.infer<typeof WrittenVariantSchema>[],
  namer: string,
  placeOf: (keys: PropertyKey[]) => string,
  faults: string[],
): ReadVariant[] {
  return variants.map(({ system, prompt, ...rest }, index) => {
    const files: Dict = {};
    const read = (text: typeof system, key: string) => {
      const place = placeOf([index, key]);
      refuseFileName(text, namer, () => place);
      if (!isDict(text)) return text;
      files[key] = text.file;
      return readTextFile(text.file, namer, place);
    };
    const texts = mapValues({ system, prompt }, (text, key) => collect(faults, () => read(text, key)));
    return { ...rest, ...shake(texts), files };
  });
}

/** Each is named after its file alone, so that it has the same name in every run. */
function variantsOfFiles(files: string[], faults: string[]) {
  return Array.from(
    group(unique(files), (file) => path.parse(file).name),
    ([name, own]) => {
      if (own.length > 1)
        faults.push(`--system: ${own.join(" and ")} would both be the variant ${quote(name)}. Rename one.`);
      return { name, system: { file: own[0] } };
    },
  );
}

/** The options keep the files' names, so that whatever takes them up later reads today's text. */
function useVariantFiles(workspace: Workspace): Workspace {
  const { variants, system } = workspace.options;
  if (!variants && !system) return workspace;
  const faults = [...workspace.faults];
  const read = [
    ...readVariants(variants ?? [], "options", ([index, key]) => `variants[${String(index)}].${String(key)}`, faults),
    ...readVariants(variantsOfFiles(system ?? [], faults), "options", () => "--system", faults),
  ];
  return { ...workspace, faults, variants: read };
}

const TEXT_PLACES = /^(prompt|system|messages\.\d+\.content|follow_ups\.\d+(\.prompt)?)$/;
const CHECK_PLACE = /^(follow_ups\.\d+\.)?checker(\.checks\.\d+)*\.\w+$/;
/** A file may stand here too, and a file's name may be sent as it is. */
const PART_PLACE = /^messages\.\d+\.content\.\d+\.text$/;

const readTaskFiles: Plugins["taskSteps"][number] = (draft, loader, next) => {
  const { source, file: namer, variants } = draft;
  const faults: string[] = [];
  const fileAt = new Map<string, string>();
  const readAt = (reference: Dict, keys: PropertyKey[]) => {
    const place = source.place(keys);
    const { file } = validate(FileSchema, { value: reference, place: () => place });
    if (source.value.dataset && hasTemplate(file)) {
      return new Derived(file, (name, dataFolder) => readTextFile(name, namer, place, dataFolder));
    }
    fileAt.set(keys.join("."), file);
    loader.dataFiles.add(displayPath(findFile(file, namer, place)));
    return readTextFile(file, namer, place);
  };
  const visit = (value: unknown, keys: PropertyKey[], holder?: Dict): unknown => {
    const place = keys.join(".");
    const fileKeys = CHECK_PLACE.test(place) ? loader.plugins.checkers[String(holder?.type)]?.fileKeys : [];
    const isText = TEXT_PLACES.test(place) || fileKeys?.includes(String(keys.at(-1)));
    if (isDict(value) && "file" in value && (isText || PART_PLACE.test(place))) {
      return collect(faults, () => readAt(value, keys));
    }
    if (isText) collect(faults, () => refuseFileName(value, namer, () => source.place(keys)));
    if (!/^($|messages|follow_ups|checker)/.test(place) || /\.(value|values|schema|args)$/.test(place)) return value;
    if (Array.isArray(value)) return value.map((item, index) => visit(item, [...keys, index]));
    return isDict(value) ? mapValues(value, (part, key) => visit(part, [...keys, key], value)) : value;
  };
  const value = visit(source.value, []) as Dict;
  throwIfAny(faults);
  const place = (keys: PropertyKey[] = []) => {
    const [first, index, key] = keys;
    const variant: ReadVariant | undefined = first === "variants" ? variants[Number(index)] : undefined;
    const file = variant?.files?.[String(key)] ?? fileAt.get(keys.join("."));
    return file ? `${file} (in ${namer})` : source.place(keys);
  };
  return next({ ...draft, source: { value, place } });
};

export const textFiles: Plugin = {
  optionKeys: {
    variants: z.array(WrittenVariantSchema),
    system: z.array(Text.transform(displayPath)).min(1, "needs at least one file"),
  },
  taskKeys: { system: orFile(z.string()), prompt: orFile(z.string()) },
  workspaceSteps: [useVariantFiles],
  taskSteps: [readTaskFiles],
};
