/** `json_schema`: whether an answer's JSON fits a schema. */
import type { Schema } from "@cfworker/json-schema";
import type { ErrorObject } from "ajv";
import memoize from "memoize";
import type { Dict } from "../../eval.ts";
import {
  AnyDict,
  clip,
  defineChecker,
  lazyPackage,
  quote,
  suggest,
  unlessThrows,
  verdict,
  withTimeLimit,
} from "../../eval.ts";
import { findJson, type JsonKind, showJson } from "../lib/reading/marks.ts";

// The library that checks answers compiles nothing, so each row can bring its own schema.
const validators = lazyPackage<typeof import("@cfworker/json-schema")>("@cfworker/json-schema");
const ajv = lazyPackage<typeof import("ajv")>("ajv");
const draft7Schema = lazyPackage<Schema & { properties: Dict }>("ajv/dist/refs/json-schema-draft-07.json");

/** Keywords that say nothing about an answer. */
const NOTES = `$vocabulary $dynamicAnchor contentSchema deprecated writeOnly example discriminator externalDocs xml
  propertyOrdering markdownDescription enumDescriptions enumNames errorMessage`.split(/\s+/);

/** Draft 7's meta-schema, with the keywords of draft 4, later drafts and OpenAPI, and closed to all others. */
function metaSchema() {
  const { $id, $schema, ...draft7 } = draft7Schema();
  const { not: schema, allOf: schemas, definitions: named, maxItems: size, title: text, required } = draft7.properties;
  const [flag, bound] = [{ type: "boolean" }, { type: ["number", "boolean"] }];
  const properties = {
    ...draft7.properties,
    ...Object.fromEntries(NOTES.map((keyword) => [keyword, true])),
    ...{ id: text, exclusiveMinimum: bound, exclusiveMaximum: bound },
    ...{ $defs: named, $anchor: text, $recursiveRef: text, $recursiveAnchor: flag, prefixItems: schemas },
    ...{ minContains: size, maxContains: size, unevaluatedItems: schema, unevaluatedProperties: schema },
    ...{ dependentSchemas: named, dependentRequired: { type: "object", additionalProperties: required } },
    ...{ nullable: flag, components: { type: "object", properties: { schemas: named } } },
    enum: { type: "array", minItems: 1 },
  };
  return { ...draft7, properties, patternProperties: { "^x-": true }, additionalProperties: false };
}

const schemaValidator = memoize(() => {
  const { Ajv } = ajv();
  const regex = (pattern: string) => {
    try {
      return Boolean(new RegExp(pattern, "u"));
    } catch {
      return false;
    }
  };
  const formats = { regex, uri: true, "uri-reference": true } as const;
  return new Ajv({ meta: false, validateSchema: false, strict: false, verbose: true, formats }).compile(metaSchema());
});

/** The place and the cause of a schema's fault. Where it may take several forms, the deepest fault is the real one. */
function explain(errors: ErrorObject[]): { path: (string | number)[]; message: string } {
  const depth = ({ instancePath, params }: ErrorObject) => instancePath.length + Number("additionalProperty" in params);
  const { instancePath, params, message, data } = errors.reduce((a, b) => (depth(b) > depth(a) ? b : a));
  const keys = instancePath.split("/").slice(1);
  const path = keys.map((key) => (/^\d+$/.test(key) ? Number(key) : key.replaceAll("~1", "/").replaceAll("~0", "~")));
  const unknown = params.additionalProperty;
  if (unknown === undefined) {
    const cause = params.allowedValues ? `must be one of ${params.allowedValues.join(", ")}` : message;
    const given = clip(JSON.stringify(data), 80);
    return { path, message: `${params.format ? "must be a valid pattern" : cause}, not ${given}` };
  }
  const nearest = suggest(unknown, Object.keys(metaSchema().properties));
  const fix = nearest.startsWith("Did")
    ? nearest
    : 'Put a field under "properties", and start a note\'s name with "x-".';
  return { path: [...path, unknown], message: `unknown JSON Schema keyword ${quote(unknown)}. ${fix}` };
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

/** An upgraded copy of a schema, and its parts by address. Throws the faults that no meta-schema can see. */
function prepare(written: Dict): { schema: Schema; parts: Record<string, Schema | boolean> } {
  const schema = structuredClone(written);
  const parts = validators().dereference(schema);
  for (const part of Object.values(parts).filter((each) => typeof each === "object")) {
    const isDangling = part.__absolute_ref__ && !(part.__absolute_ref__ in parts);
    if (isDangling) throw new Error(`its $ref ${quote(part.$ref)} leads nowhere`);
    if (typeof part.format === "string") refuseMisspeltFormat(part.format);
    upgrade(part);
  }
  return { schema, parts };
}

const JsonSchema = AnyDict.superRefine((schema, context) => {
  const isValid = schemaValidator();
  if (isValid(schema)) unlessThrows(prepare)(schema, context);
  else context.addIssue({ code: "custom", ...explain(isValid.errors ?? []) });
});

function kindAskedFor({ type, properties, required, items }: Dict): JsonKind | undefined {
  if (type === "object" || type === "array") return type;
  if (typeof type === "string") return "scalar";
  return properties || required ? "object" : items ? "array" : undefined;
}

export const jsonSchema = defineChecker({ schema: JsonSchema }, (check, { text }) => {
  const found = findJson(text, kindAskedFor(check.schema));
  if (!found) return verdict(false, "found no valid JSON");
  const { schema, parts } = prepare(check.schema);
  const { valid, errors } = withTimeLimit(() => validators().validate(found.value, schema, "2020-12", parts));
  const read = showJson(found);
  if (valid) return { ...verdict(true, `${clip(read, 120)} in ${found.source} fits the schema`), read };
  const deepest = errors.reduce((a, b) => (b.instanceLocation.length > a.instanceLocation.length ? b : a));
  return { ...verdict(false, `the JSON in ${found.source}, at ${deepest.instanceLocation}: ${deepest.error}`), read };
});
