import { z } from "zod";
import {
  AnyDict,
  clip,
  type Dict,
  defineChecker,
  findFences,
  findJsonTexts,
  foldCase,
  lazyPackage,
  longest,
  type Plugins,
  parseJson,
  quote,
  Term,
  unlessThrows,
  verdict,
  withTimeLimit,
} from "../../eval.ts";

const jsonSchema = lazyPackage<typeof import("@cfworker/json-schema")>("@cfworker/json-schema");
/** The whole answer, else its last fence that holds JSON, else the longest JSON in its prose. */
function extractJson(text: string): unknown {
  const blocks = [...findFences(text).map(({ code }) => code), text];
  const whole = blocks.findLast((block) => parseJson(block) !== undefined);
  return parseJson(whole ?? longest(findJsonTexts(text)) ?? "");
}

const MAGNITUDE = [
  String.raw`[1-9]\d{0,2}(?:,\d{2,3}){0,8},\d{3}(?!\d)(?:\.\d+)?`, // 1,234.5 and 1,23,456
  String.raw`[1-9]\d{0,2}(?:\.\d{3}){1,8},\d+`, // 1.234,5
  String.raw`(?<!\d,)(?:0,\d+|\d+,\d{1,2})(?![,.]?\d)`, // A decimal comma, unless it is part of a list.
  String.raw`(?:\d+(?:\.\d+)?|(?<![\p{L}\d.])\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?`,
].join("|");
// A dash straight after a word or a number is a hyphen, a range or a subtraction.
const NUMBER = new RegExp(String.raw`((?<![\p{L}\d)%-])[-−–]\\?\p{Sc}?)?(${MAGNITUDE})`, "gu");

function extractNumber(text: string): number | undefined {
  const plain = text
    .replace(/(?<=\d)(?:\{,\}|\\,|,\\!|['’\u00a0\u2009\u202f])(?=\d{3})/g, ",")
    .replace(/(?<=\d) ?(?:\\times|\\cdot|[×x*]) ?10\^[{(]?(-?\d+)/g, "e$1")
    .replace(/(?<=\p{L}\}?)\^\{?-?\d/gu, ""); // The power on a unit, as in cm^2.
  const [, sign, digits] = [...plain.matchAll(NUMBER)].at(-1) ?? [];
  const size = digits ? parseNumber(digits) : undefined;
  return sign && size ? -size : size;
}

/** A number as people type it. "1,234" is read as thousands; datasets settle that case beforehand. */
export function parseNumber(typed: string): number | undefined {
  const text = typed.replace(/[\s'’\p{Sc}%]/gu, "").replace(/^[−–]/, "-");
  if (/^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i.test(text)) return Number(text);
  if (/^[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?$/.test(text)) return Number(text.replaceAll(",", ""));
  if (/^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$/.test(text)) {
    return Number(text.replaceAll(".", "").replace(",", "."));
  }
}

const LONE_CAPITAL = String.raw`(?<![\p{L}\d'’/-]|\b\p{Lu}\.)([A-Z])(?![\p{L}\d'’/]|[-.]\p{L})`;
// "A" and "I" before a word are English, unless that word goes on to explain a choice.
const LETTER = String.raw`(?![AI] (?!(?:is|because|since|as|and|given|based)\b)\p{Ll})${LONE_CAPITAL}`;
const SMALL_LETTER = String.raw`([a-z])(?=[).]?[ \t]*(?:\n|$)|\))`;
const ANSWER = "(?:[Aa]nswer|ANSWER|(?:[Cc]orrect|[Bb]est|[Ff]inal|[Mm]y) (?:option|choice))";
const LEAD_IN = String.raw`[\s:=\-–—(\["“]{1,12}(?:(?:[Oo]ption|[Cc]hoice|[Ll]etter) [(\["“]?)?`;
/** From the plainest statement of a choice to the faintest. The last match of the first that fits wins. */
const CHOICE_FORMS = [
  String.raw`^[(\[]?([A-Za-z])[)\].:]{0,2}$`, // b
  // Answer: B
  `(?:${ANSWER}(?: is| would be| must be)?|boxed)${LEAD_IN}(?:${LETTER}|${SMALL_LETTER}|(?<=(?:is|be) )(A) )`,
  String.raw`(?:\bI(?:['’]\w+| \w+)? (?:choose|pick|select)|\b[Gg]o(?:ing)? with)${LEAD_IN}${LETTER}`, // I choose B
  String.raw`\n[(\[]?([A-Z])[)\].]{0,2}$`, // B alone on the last line
  String.raw`^[(\[]?([A-Z])[)\].]{0,2} *\n`, // B alone on the first line
  String.raw`${LETTER}\)? is (?:the )?(?:correct|right|best|answer)`, // B is correct
  String.raw`^\(?([A-Z])(?:[).:]| [-–—]) (?!.*\n\s*\(?[A-Z][).:] )`, // B) Paris, unless it opens a list of all options
  String.raw`(?<!\b(?:not|than) (?:option )?\(?)${LETTER}`, // any lone B, but "not B"
].map((source) => new RegExp(source, "gu"));

function extractChoice(text: string): string | undefined {
  const plain = text.replace(/\\(?:text|math)\w*|[*_`$\\}#]/g, "").replaceAll("{", " ");
  for (const form of CHOICE_FORMS) {
    const match = [...plain.trim().matchAll(form)].at(-1);
    if (match) return match.slice(1).find(Boolean)?.toUpperCase();
  }
}

const JSON_TYPES = ["string", "number", "integer", "boolean", "object", "array", "null"] as const;
const JsonType = z.enum(JSON_TYPES);
/** The validator checks no schema, and a mistyped one would pass or fail every answer. */
const JsonSchemaSchema: z.ZodType = z.lazy(() => {
  const inner = z.preprocess((schema) => (typeof schema === "boolean" ? {} : schema), JsonSchemaSchema);
  const [named, listed] = [z.record(z.string(), inner), z.array(inner)];
  return z
    .looseObject({
      type: z.union([JsonType, z.array(JsonType)], `must be one of ${JSON_TYPES.join(", ")}`),
      required: z.array(z.string()),
      enum: z.array(z.unknown()),
      pattern: z.string().superRefine(unlessThrows((pattern) => new RegExp(pattern, "u"))),
      items: z.preprocess((items) => [items].flat(), listed),
      properties: named,
      $defs: named,
      definitions: named,
      anyOf: listed,
      allOf: listed,
      oneOf: listed,
    })
    .partial();
});

/** A `$ref` that leads nowhere would make an error of every trial. */
function resolveReferences(schema: Dict): void {
  const known = jsonSchema().dereference(structuredClone(schema));
  for (const part of Object.values(known)) {
    const isDangling = typeof part === "object" && part.$ref && !((part.__absolute_ref__ ?? part.$ref) in known);
    if (isDangling) throw new Error(`its $ref ${quote(part.$ref)} leads nowhere`);
  }
}

const JsonSchema = AnyDict.superRefine(unlessThrows(resolveReferences)).superRefine((schema, context) => {
  for (const issue of JsonSchemaSchema.safeParse(schema).error?.issues ?? []) {
    context.addIssue({ code: "custom", path: issue.path, message: issue.message });
  }
});

export const VALUE_CHECKERS: Plugins["checkers"] = {
  exact: defineChecker({ value: Term, ignore_case: z.boolean().default(false) }, (check, answer) => {
    const fold = (text: string) => (check.ignore_case ? foldCase(text) : text.normalize()).trim();
    const detail = `expected ${quote(check.value)}, got ${quote(answer.text.trim())}`;
    return verdict(fold(answer.text) === fold(check.value), detail);
  }),

  numeric: defineChecker(
    {
      value: z.preprocess(
        (value) => (typeof value === "string" ? (parseNumber(value) ?? value) : value),
        z.number({ error: ({ input }) => `${quote(input)} is not a number` }),
      ),
      tolerance: z.number().min(0).default(0),
    },
    ({ value, tolerance }, { text }) => {
      const found = extractNumber(text);
      if (found === undefined) return verdict(false, `expected ${value}, got no number`);
      const rounding = tolerance && Number.EPSILON * Math.max(Math.abs(value), tolerance) * 4;
      return verdict(Math.abs(found - value) <= tolerance + rounding, `expected ${value}, got ${found}`);
    },
  ),

  choice: defineChecker(
    { value: z.string().regex(/^\W*[A-Za-z]\W*$/, "must be one letter") },
    ({ value }, { text }) => {
      const [wanted, found] = [value.replace(/\W/g, "").toUpperCase(), extractChoice(text)];
      return verdict(found === wanted, `expected ${wanted}, got ${found ?? "no letter"}`);
    },
  ),

  json_schema: defineChecker({ schema: JsonSchema }, async ({ schema }, { text }) => {
    const value = extractJson(text);
    if (value === undefined) return verdict(false, "found no valid JSON");
    const validator = new (jsonSchema().Validator)(schema, "2020-12");
    const { valid, errors } = withTimeLimit(() => validator.validate(value));
    if (valid) return verdict(true, `${clip(JSON.stringify(value), 120)} fits the schema`);
    const deepest = errors.reduce((a, b) => (b.instanceLocation.length > a.instanceLocation.length ? b : a));
    return verdict(false, `at ${deepest.instanceLocation}: ${deepest.error}`);
  }),
};
VALUE_CHECKERS.numeric.takesNumbers = true;
