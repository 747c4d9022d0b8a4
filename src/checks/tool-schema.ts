// Validates tool arguments in bounded time. A tool's schema comes from a trace, so it may be wrong or hostile. The
// validator gets a copy that has only safe keywords, and that counts every visit against a step budget.
import { dereference, format, type Schema, validate } from "@cfworker/json-schema";
import { RE2JS } from "re2js";
import { isRecord, sumBy } from "../util/collections.ts";
import { memoize } from "../util/memoize.ts";

const MAX_SCHEMA_CHARS = 200_000;
const MAX_PATTERN_CHARS = 500;
/** The step budget for one call is a base plus an allowance for each character of the arguments. */
const BASE_STEPS = 20_000;
const STEPS_PER_CHAR = 200;
const STEPS_PER_VISIT = 20;

const TYPES = new Set(["object", "array", "string", "number", "integer", "boolean", "null"]);
const LIMITS = /^((min|max)(imum|Length|Items|Properties|Contains)|exclusiveM(in|ax)imum|multipleOf)$/;
const SUBSCHEMAS = /^((all|any|one)Of|not|if|then|else|contains|propertyNames|items|prefixItems|additional\w+)$/;
const SCHEMA_MAPS = /^(properties|\$defs|definitions|dependentSchemas)$/;
const PATTERN_FORMAT = "spotcheck-pattern";

// Validation is synchronous, so one meter serves every schema.
const meter = { steps: 0, chars: 0, pattern: "" };

function charge(steps: number): void {
  meter.steps -= steps;
  if (meter.steps < 0) throw new RangeError("The schema takes too long to check");
}

/** RE2 matches in linear time. A pattern that it cannot compile, such as one with lookahead, is not checked. */
const compilePattern = memoize((pattern) => {
  try {
    return RE2JS.compile(RE2JS.translateRegExp(pattern));
  } catch {
    return undefined;
  }
});

// The validator would run `pattern` on the backtracking RegExp engine, so we pass patterns as a custom format.
format[PATTERN_FORMAT] = (text) => {
  const compiled = compilePattern(meter.pattern);
  charge(((compiled?.programSize() ?? 0) * (text.length + STEPS_PER_VISIT)) / STEPS_PER_VISIT);
  return compiled?.matcher(text).find() ?? true;
};

/** Gemini writes types in capitals, and OpenAPI uses `nullable`. A type that JSON does not have allows any value. */
function normalizeTypes({ type, nullable }: Record<string, unknown>): string[] | undefined {
  const types = [type].flat().map((name) => (typeof name === "string" ? name.toLowerCase() : ""));
  if (!types.every((name) => TYPES.has(name))) return undefined;
  return [...new Set(nullable === true ? [...types, "null"] : types)];
}

function copyKeyword(key: string, value: unknown): unknown {
  if (SUBSCHEMAS.test(key)) return Array.isArray(value) ? value.map(copyWithMeter) : copyWithMeter(value);
  if (SCHEMA_MAPS.test(key) && isRecord(value)) {
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, copyWithMeter(inner)]));
  }
  if (LIMITS.test(key)) return typeof value === "number" ? value : undefined;
  if (key === "enum" || key === "required") return Array.isArray(value) ? value : undefined;
  return key === "const" || key === "$ref" || key === "uniqueItems" ? value : undefined;
}

function copyWithMeter(schema: unknown): Schema | boolean {
  if (!isRecord(schema)) return schema !== false;
  const kept = Object.entries(schema).map(([key, value]) => [key, copyKeyword(key, value)] as const);
  const copy = Object.fromEntries(kept.filter(([, value]) => value !== undefined));
  // Without the patterns, the properties that they allow would count as additional.
  if (schema.patternProperties) delete copy.additionalProperties;

  const listed = JSON.stringify([copy.enum, copy.const, copy.required, Object.keys(copy.properties ?? {})]).length;
  const width = sumBy([copy.allOf, copy.anyOf, copy.oneOf], (list) => (Array.isArray(list) ? list.length : 0));
  const pattern = typeof schema.pattern === "string" && schema.pattern.length <= MAX_PATTERN_CHARS && schema.pattern;
  const inner = pattern && {
    get format(): string {
      meter.pattern = pattern;
      return PATTERN_FORMAT;
    },
  };
  if (inner) copy.allOf = [copy.allOf ?? [], inner].flat();

  const types = normalizeTypes(schema);
  // The validator reads `type` once each time that it visits a schema.
  return Object.defineProperty(copy, "type", {
    get() {
      const comparisons = copy.uniqueItems ? (meter.chars / STEPS_PER_VISIT) ** 2 : 0;
      charge(STEPS_PER_VISIT + width + listed / STEPS_PER_VISIT + comparisons);
      return types;
    },
  });
}

const prepareSchema = memoize((text) => {
  const schema = copyWithMeter(JSON.parse(text));
  return { schema, lookup: dereference(schema) };
});
const schemaTexts = new WeakMap<object, string>();

/** Returns undefined if the schema is broken, refers to an outside document, or takes too long to check. */
export function fitsSchema(value: unknown, schema: object): boolean | undefined {
  try {
    const text = schemaTexts.get(schema) ?? JSON.stringify(schema);
    schemaTexts.set(schema, text);
    if (text.length > MAX_SCHEMA_CHARS) return undefined;
    const ready = prepareSchema(text);
    meter.chars = JSON.stringify(value).length;
    meter.steps = BASE_STEPS + STEPS_PER_CHAR * meter.chars;
    return validate(value, ready.schema, "2019-09", ready.lookup).valid;
  } catch {
    return undefined;
  }
}

const ANNOTATIONS = /^(\$schema|\$id|\$comment|title|description|default|examples|deprecated|nullable)$/;

function findKeywordProblem(schema: unknown, root: object): string | undefined {
  if (typeof schema === "boolean") return undefined;
  if (!isRecord(schema)) return `has ${JSON.stringify(schema)} in place of a schema`;
  for (const [key, value] of Object.entries(schema)) {
    const inner =
      SCHEMA_MAPS.test(key) && isRecord(value) ? Object.values(value) : SUBSCHEMAS.test(key) ? [value].flat() : [];
    const problem = inner.map((one) => findKeywordProblem(one, root)).find(Boolean);
    if (problem) return problem;
    if (!isSupported(key, value, root))
      return `has ${JSON.stringify(key)}: ${JSON.stringify(value)}, which is not supported`;
  }
  return undefined;
}

function isSupported(key: string, value: unknown, root: object): boolean {
  if (key === "type") return normalizeTypes({ type: value }) !== undefined;
  if (key === "pattern")
    return typeof value === "string" && value.length <= MAX_PATTERN_CHARS && !!compilePattern(value);
  if (key !== "$ref") return ANNOTATIONS.test(key) || copyKeyword(key, value) !== undefined;
  if (typeof value !== "string" || !value.startsWith("#")) return false;
  return Object.keys(prepareSchema(JSON.stringify(root)).lookup).some((uri) => value === "#" || uri.endsWith(value));
}

/** `fitsSchema` ignores what it cannot check. In a schema that the user wrote, that would be a test that never fails. */
export const findSchemaProblem = (schema: object): string | undefined => findKeywordProblem(schema, schema);
