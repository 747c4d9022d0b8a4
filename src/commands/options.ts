// Validates the options of commands, for library callers and for the command line alike.
import * as z from "zod";
import { type Agent, type AgentEntry, sharedKeysSchema } from "../config/agent.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import { Problems } from "../config/problems.ts";
import { type ParseOptions, parseSettings, type Settings } from "../config/settings.ts";
import { BUILT_IN_DIMENSIONS, DIMENSION_NAME } from "../model/dimensions.ts";
import type { Period } from "../results/repository.ts";
import type { Where } from "../results/where.ts";
import { limitValue } from "../traces/dimensions.ts";
import { groupBy, isRecord } from "../util/collections.ts";
import type { Environment } from "../util/credential.ts";
import { UsageError } from "../util/errors.ts";
import { suggestion } from "../util/suggest.ts";
import { isValidTime, parseTime } from "../util/time.ts";

/** Throws one `UsageError` that names every bad option by its flag. Each schema's `error` says what is allowed. */
export function parseOptions<Schema extends z.ZodObject>(schema: Schema, options: unknown): z.output<Schema> {
  if (!isRecord(options)) throw new UsageError("The options must be an object.");
  const problems = new Problems();
  const known = Object.keys(schema.shape);
  for (const key of Object.keys(options).filter((one) => !known.includes(one))) {
    problems.add(`There is no option "${key}".${suggestion(key, known)} Allowed: ${known.join(", ")}.`);
  }
  for (const [key, field] of Object.entries<z.ZodType>(schema.shape)) {
    problems.check(`--${key.replace(/[A-Z]/g, "-$&").toLowerCase()}`, options[key], field);
  }
  problems.throwIfAny();
  return schema.parse(options);
}

export const flag = z.boolean({ error: "true or false" }).optional();
export const text = z.string({ error: "text" });
export const oneOf = <const T extends readonly string[]>(values: T) => z.enum(values, { error: values.join(", ") });

export function listOf<T extends z.ZodType>(element: T) {
  const error = "a list of one or more";
  return z.array(element, { error }).min(1, { error }).optional();
}

function toMilliseconds(value: unknown): number {
  if (typeof value === "number") return value;
  if (typeof value !== "string") return parseTime(value) ?? NaN;
  // Date.parse would roll 30 February over into March.
  if (!z.iso.date().safeParse(value.slice(0, 10)).success) return NaN;
  return parseTime(value.length === 10 ? `${value}T00:00` : value) ?? NaN;
}

/** A Date, Unix milliseconds, or an ISO 8601 date or time, which is UTC unless it has an offset. */
export const time = z
  .custom<string | number | Date>()
  .transform(toMilliseconds)
  .refine(isValidTime, { error: "a date such as 2026-12-01, or a time such as 2026-12-01T08:00Z" });

export const periodOptions = {
  /** Only windows that start at or after this time. */
  from: time.optional(),
  /** Only windows that start before this time. */
  to: time.optional(),
};

const WHERE = "NAME=VALUE, such as tenant=acme";
const condition = z
  .string({ error: WHERE })
  .refine((one) => /^[^=]+=./s.test(one) && DIMENSION_NAME.test(one.split("=", 1)[0]!), { error: WHERE });

function parseWhere(conditions: string[]): Where {
  const byName = groupBy(conditions, (one) => one.split("=", 1)[0]!);
  return new Map(
    [...byName].map(([name, group]) => [name, group.map((one) => limitValue(one.slice(name.length + 1)))]),
  );
}

export const whereOptions = {
  /** Only this slice, as `["tenant=acme"]`. Every name must match, each with any of the values given for it. */
  where: z
    .preprocess(
      (value: string | string[]) => (typeof value === "string" ? [value] : value),
      z.array(condition, { error: WHERE }).min(1, { error: WHERE }),
    )
    .transform(parseWhere)
    .optional(),
};

const PAIR_BY = { error: "input, or the name of a dimension that tells the tasks apart" };

export const pairOptions = {
  /** Both sides ran the same tasks: the dimension that names a task, or `input` for the request itself. */
  pairBy: z
    .string(PAIR_BY)
    .refine((name) => DIMENSION_NAME.test(name) && !BUILT_IN_DIMENSIONS.includes(name), PAIR_BY)
    .optional(),
};

export function checkPeriod({ from = -Infinity, to = Infinity }: Period): void {
  if (from >= to) throw new UsageError("--from must be before --to.");
}

const OVERRIDES = {
  maxTraces: true,
  randomShare: true,
  maxPool: true,
  mode: true,
  seed: true,
  judgeModel: true,
} as const;

/** The options of every command that reads traces. Those that share a name with a setting override it. */
export const traceOptions = sharedKeysSchema.pick(OVERRIDES).extend({
  /** Judge with the chat model at this base URL. */
  judgeUrl: text.optional(),
  /** Files to read instead of Application Insights. */
  traces: listOf(text),
  /** How to read a date such as 3/4/2026 in a CSV. */
  dateOrder: oneOf(["day-first", "month-first"]).optional(),
  /** Only these agents. */
  agent: listOf(text),
});
export type TraceOptions = z.output<typeof traceOptions>;

const pickOverrides = (options: TraceOptions): ParseOptions["overrides"] & {} =>
  Object.fromEntries(
    Object.entries(options).filter(([key, value]) => (key in OVERRIDES || key === "judgeUrl") && value !== undefined),
  );

/** Files and overrides make an adhoc run, which does not move the cursor. */
export const isAdhoc = (options: TraceOptions): boolean =>
  options.traces !== undefined || Object.keys(pickOverrides(options)).length > 0;

/** The settings with the command's overrides applied, narrowed to the agents that the `agent` option names. */
export function loadSettings(env: Environment, options: TraceOptions, fallbackAgents: AgentEntry[] = []): Settings {
  const wanted = [...new Set(options.agent)];
  const named = wanted.map((name) => fallbackAgents.find((entry) => entry.name === name) ?? { name });
  const settings = parseSettings(env, {
    overrides: pickOverrides(options),
    defaultMode: options.traces ? "inline" : undefined,
    fallbackAgents: wanted.length > 0 ? named : fallbackAgents,
  });
  if (wanted.length === 0) return settings;
  const known = settings.agents.map((agent) => agent.name);
  const unknown = wanted.find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new UsageError(`--agent is "${unknown}".${suggestion(unknown, known)} Allowed: ${known.join(", ")}.`);
  }
  return { ...settings, agents: settings.agents.filter((agent) => wanted.includes(agent.name)) };
}

/** The settings of an agent that has stored results: its own, else those of the first agent that is set, else the defaults. */
export const findAgent = (env: Environment, name: string): Agent | undefined =>
  parseSettings(env).agents.find((agent) => agent.name === name) ?? loadSettings(env, {}, [{ name }]).agents[0];

/** Reading results needs no settings, so an agent that they do not describe simply has no current series. */
export function listCurrentSeries(env: Environment, agent: string): string[] {
  try {
    return loadSettings(env, { agent: [agent] })
      .agents.flatMap(describeEvaluators)
      .map(({ series }) => series);
  } catch (error) {
    if (error instanceof UsageError) return [];
    throw error;
  }
}
