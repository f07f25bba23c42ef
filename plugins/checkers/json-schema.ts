/** `json_schema`: whether an answer's JSON fits a schema. */

import type { OutputUnit, Schema } from "@cfworker/json-schema";
import memoize from "memoize";
import { tryit, unique } from "radashi";
import type { Dict } from "../../eval.ts";
import { AnyDict, clip, defineChecker, describe, quote, suggest, verdict, withTimeLimit } from "../../eval.ts";
import { lazyPackage } from "../lib/packages.ts";
import { checkJson, type Fault, LONGEST_EXPLAINED, showFaults } from "../lib/reading/json.ts";
import { type JsonKind, showJson } from "../lib/reading/marks.ts";

// This library generates no code, so each row can bring its own schema.
const validators = lazyPackage<typeof import("@cfworker/json-schema")>("@cfworker/json-schema");

// The forms of a keyword's value. A title ends the sentence "must be …".
const TYPES = ["array", "boolean", "integer", "null", "number", "object", "string"];
const SCHEMA: Schema = { $ref: "#" };
const TEXT: Schema = { title: "string", type: "string" };
const FLAG: Schema = { title: "boolean", type: "boolean" };
const SIZE: Schema = { title: "a whole number, 0 or more", type: "integer", minimum: 0 };
const PATTERN: Schema = { title: "a valid pattern", type: "string", format: "regex" };
const NAMES: Schema = { title: "a list of distinct names", type: "array", items: TEXT, uniqueItems: true };
const SCHEMAS: Schema = { title: "a list of one or more schemas", type: "array", items: SCHEMA, minItems: 1 };
const TYPE: Schema = { title: `one of ${TYPES.join(", ")}`, enum: TYPES };
const objectOf = (values: Schema): Schema => ({ title: "object", type: "object", additionalProperties: values });
// biome-ignore lint/suspicious/noThenProperty: it is JSON Schema's keyword.
const listOr = (list: Schema, other: Schema): Schema => ({ if: { type: "array" }, then: list, else: other });

/** Keywords that say nothing about an answer. */
const NOTES = `default $vocabulary $dynamicAnchor contentSchema deprecated writeOnly example discriminator externalDocs
  xml propertyOrdering markdownDescription enumDescriptions enumNames errorMessage`;

const allAre = (keywords: string, form: Schema | true) =>
  Object.fromEntries(keywords.split(/\s+/).map((keyword) => [keyword, form]));

/** The keywords of drafts 4 to 2020-12 and of OpenAPI. */
const KEYWORDS: Record<string, Schema | boolean> = {
  ...allAre("$id id $schema $ref $anchor $recursiveRef $comment title description", TEXT),
  ...allAre("format contentMediaType contentEncoding", TEXT),
  ...allAre("uniqueItems nullable readOnly $recursiveAnchor", FLAG),
  ...allAre("minimum maximum", { title: "number", type: "number" }),
  ...allAre("exclusiveMinimum exclusiveMaximum", { title: "number or boolean", type: ["number", "boolean"] }),
  ...allAre("minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties", SIZE),
  ...allAre("not if then else contains propertyNames", SCHEMA),
  ...allAre("additionalItems additionalProperties unevaluatedItems unevaluatedProperties", SCHEMA),
  ...allAre("allOf anyOf oneOf prefixItems", SCHEMAS),
  ...allAre("properties definitions $defs dependentSchemas", objectOf(SCHEMA)),
  ...allAre(NOTES, true),
  type: listOr({ title: "a list of one or more distinct types", items: TYPE, minItems: 1, uniqueItems: true }, TYPE),
  const: true,
  enum: { title: "a list of one or more values", type: "array", minItems: 1 },
  examples: { title: "array", type: "array" },
  multipleOf: { title: "a number above 0", type: "number", exclusiveMinimum: 0 },
  pattern: PATTERN,
  patternProperties: { ...objectOf(SCHEMA), propertyNames: PATTERN },
  items: listOr(SCHEMAS, SCHEMA),
  required: NAMES,
  dependentRequired: objectOf(NAMES),
  dependencies: objectOf(listOr(NAMES, SCHEMA)),
  components: { title: "object", type: "object", properties: { schemas: objectOf(SCHEMA) } },
};

/** It is closed to other keywords, since a misspelt one would check nothing. */
const META_SCHEMA: Schema = {
  title: "a schema: an object, true or false",
  type: ["object", "boolean"],
  properties: KEYWORDS,
  patternProperties: { "^x-": true },
  additionalProperties: false,
};

// The library marks each part with its address, so it gets a copy in which no part stands twice.
const metaValidator = memoize(() => new (validators().Validator)(JSON.parse(JSON.stringify(META_SCHEMA)), "2020-12"));

const keysIn = (pointer: string) =>
  pointer
    .split("/")
    .slice(1)
    .map((key) => decodeURIComponent(key).replaceAll("~1", "/").replaceAll("~0", "~"));
const pathOf = (pointer: string) => keysIn(pointer).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
const valueAt = (root: unknown, keys: string[]) => keys.reduce((value, key) => (value as Dict)[key], root);

/** The place and the cause of a schema's fault. Errors run from the outside in, so the last is the real one. */
function explain(schema: Dict, errors: OutputUnit[]): { path: (string | number)[]; message: string } {
  const { keyword, keywordLocation, instanceLocation } = errors[errors.length - 1];
  const keys = keysIn(instanceLocation);
  const path = pathOf(instanceLocation);
  const name = keys[keys.length - 1];
  if (keyword === "false") {
    const nearest = suggest(name, Object.keys(KEYWORDS));
    const fix = nearest.startsWith("Did")
      ? nearest
      : 'Put a field under "properties", and start a note\'s name with "x-".';
    return { path, message: `unknown JSON Schema keyword ${quote(name)}. ${fix}` };
  }
  // Each reference that was followed leads back to the top of the meta-schema.
  const rule = keysIn(keywordLocation.replace(/^.*(?<!\/properties)\/\$ref/, "#")).slice(0, -1);
  const { title } = valueAt(META_SCHEMA, rule) as Schema;
  const given = rule.at(-1) === "propertyNames" ? name : valueAt(schema, keys);
  return { path, message: `must be ${title}, not ${clip(JSON.stringify(given), 80)}` };
}

/** An unknown format checks nothing. That is right for "int64", and not for a misspelt "date-time". */
function refuseMisspeltFormat(format: string): void {
  const known = Object.keys(validators().format);
  if (known.includes(format) || format.startsWith("iri")) return;
  const distinctive = known.filter((name) => name.length > 4 || name === format.toLowerCase());
  const nearest = suggest(format, distinctive);
  if (nearest.startsWith("Did")) throw new Error(`unknown format ${quote(format)}. ${nearest}`);
}

/** Respells OpenAPI's `nullable` and draft 4's exclusive bounds as draft 2020-12 has them. */
function upgrade(part: Schema): void {
  if (part.nullable === true && part.type) part.type = [part.type, "null" as const].flat();
  for (const [exclusive, bound] of Object.entries({ exclusiveMinimum: "minimum", exclusiveMaximum: "maximum" })) {
    if (typeof part[exclusive] !== "boolean") continue;
    if (part[bound] === undefined) throw new Error(`"${exclusive}" must be a number, or stand beside "${bound}"`);
    part[exclusive] = part[exclusive] ? part[bound] : undefined;
  }
}

/**
 * An upgraded copy of a schema, and its parts by address. Throws the faults that no meta-schema can see.
 * It takes the schema's JSON, so that all the rows and answers with one schema share the work.
 */
const compile = memoize((json: string) => {
  const schema: Schema = JSON.parse(json);
  const parts = validators().dereference(schema);
  for (const part of Object.values(parts).filter((each) => typeof each === "object")) {
    const isDangling = part.__absolute_ref__ && !(part.__absolute_ref__ in parts);
    if (isDangling) throw new Error(`its $ref ${quote(part.$ref)} leads nowhere`);
    if (typeof part.format === "string") refuseMisspeltFormat(part.format);
    upgrade(part);
  }
  return { schema, parts };
});

const faultIn = memoize((json: string) => {
  const schema: Dict = JSON.parse(json);
  const { valid, errors } = metaValidator().validate(schema);
  return valid ? undefined : explain(schema, errors);
});

const JsonSchema = AnyDict.superRefine((schema, context) => {
  const json = JSON.stringify(schema);
  const fault = faultIn(json);
  if (fault) return context.addIssue({ code: "custom", ...fault, path: [...fault.path] });
  const [error] = tryit(compile)(json);
  if (error) context.addIssue(`cannot be used: ${describe(error)}`);
});

function kindAskedFor({ type, properties, required, items }: Dict): JsonKind | undefined {
  if (type === "object" || type === "array") return type;
  if (typeof type === "string") return "scalar";
  return properties || required ? "object" : items ? "array" : undefined;
}

/** These only say that something inside them is wrong. */
const OUTER_KEYWORD =
  /^(?:\$ref|allOf|if|dependentSchemas|(?:pattern|additional|unevaluated|prefix)?(?:properties|items))$/i;

/** One for each wrong or missing field, the deepest first. */
function faultsOf(errors: OutputUnit[]): Fault[] {
  const inner = errors.filter(({ keyword }) => !OUTER_KEYWORD.test(keyword));
  const placeOf = ({ instanceLocation, keyword, error }: OutputUnit) =>
    instanceLocation + (keyword === "required" ? error : "");
  return unique(inner.length > 0 ? inner : errors, placeOf)
    .map(({ instanceLocation, keyword, error }) => ({
      detail: `at ${instanceLocation}: ${keyword === "false" ? "The schema does not allow it." : error}`,
      path: pathOf(instanceLocation),
    }))
    .sort((a, b) => b.path.length - a.path.length);
}

export const jsonSchema = defineChecker({ schema: JsonSchema }, (check, { text }) =>
  checkJson(text, kindAskedFor(check.schema), (found) => {
    if (!found) return verdict(false, "");
    const { schema, parts } = compile(JSON.stringify(check.schema));
    const stopsAtFirst = found.json.length > LONGEST_EXPLAINED;
    const { valid, errors } = withTimeLimit(() =>
      validators().validate(found.value, schema, "2020-12", parts, stopsAtFirst),
    );
    const read = showJson(found);
    if (valid) return { ...verdict(true, `${clip(read, 120)} in ${found.source} fits the schema`), read };
    const faults = faultsOf(errors);
    return {
      ...verdict(false, `the JSON in ${found.source}, ${faults[0].detail}`),
      read,
      ...showFaults(text, found, faults),
    };
  }),
);
