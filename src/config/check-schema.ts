// The user's own checks, as written under the key `checks`. Patterns, schemas and modules are tried in src/checks/.
import * as z from "zod";
import { BUILT_IN_CHECKS } from "../model/results.ts";

const TEXT_FIELDS = ["answer", "userText", "toolCalls"] as const;
const NUMBER_FIELDS = ["latencyMs", "tokens", "steps"] as const;
const TEXT_TESTS = ["matches", "notMatches", "contains", "notContains", "jsonSchema"] as const;
const NUMBER_TESTS = ["atMost", "atLeast"] as const;
const FIELDS = [...TEXT_FIELDS, ...NUMBER_FIELDS];
const MAX_CHECKS = 50;

const NAME = "up to 64 letters, digits, _ and -, starting with a letter";
const TEXT = "text of 1 to 2,000 characters";
const text = z.string({ error: TEXT }).min(1, TEXT).max(2000, TEXT).optional();
const limit = z.number({ error: "a number" }).optional();

export const checkKeysSchema = z.strictObject(
  {
    // Results are objects keyed by the name, so it must not be one that every object has.
    name: z.string({ error: NAME }).refine((name) => /^[a-z][\w-]{0,63}$/i.test(name) && !(name in {}), NAME),
    on: z.enum(FIELDS, { error: FIELDS.join(", ") }).optional(),
    matches: text,
    notMatches: text,
    contains: text,
    notContains: text,
    jsonSchema: z.record(z.string(), z.unknown(), { error: "a JSON Schema object" }).optional(),
    atMost: limit,
    atLeast: limit,
    module: text,
    version: z.union([z.string(), z.number()], { error: "text or a number" }).optional(),
  },
  { error: 'an object with a "name", and with "on" and a test or with "module"' },
);
export type CheckSetting = z.infer<typeof checkKeysSchema>;

/** Returns what is allowed, if the check's keys do not go together. */
function findMisfit(check: CheckSetting): string | undefined {
  const { name, on, module, atLeast = -Infinity, atMost = Infinity } = check;
  const tests = [...TEXT_TESTS, ...NUMBER_TESTS].filter((test) => check[test] !== undefined);
  if (BUILT_IN_CHECKS.includes(name)) return "a name that no built-in check has";
  if (module !== undefined) return on || tests.length > 0 ? '"module" without "on" and without a test' : undefined;
  if (!on) return `either "module", or "on" with one of ${FIELDS.join(", ")}`;
  const fitting: readonly string[] = NUMBER_FIELDS.some((field) => field === on) ? NUMBER_TESTS : TEXT_TESTS;
  if (tests.length === 0 || tests.some((test) => !fitting.includes(test)))
    return `on ${on}, one or more of ${fitting.join(", ")}`;
  return atLeast > atMost ? "an atLeast that is not above atMost" : undefined;
}

export const checksSchema = z
  .array(
    checkKeysSchema.superRefine((check, context) => {
      const message = findMisfit(check);
      if (message && context.issues.length === 0) context.addIssue({ code: "custom", message });
    }),
    { error: "a list of checks" },
  )
  .max(MAX_CHECKS, `at most ${MAX_CHECKS} checks`)
  .refine((checks) => new Set(checks.map(({ name }) => name)).size === checks.length, "each name once");

export const listCheckNames = ({ checks = [] }: { checks?: CheckSetting[] }): string[] => [
  ...BUILT_IN_CHECKS,
  ...checks.map(({ name }) => name),
];
