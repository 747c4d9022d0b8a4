// An agent's settings: first as the pipeline uses them, then as a user may write them.
import * as z from "zod";
import { BUILT_IN_DIMENSIONS, DIMENSION_NAME } from "../model/dimensions.ts";
import { MODES, UNITS } from "../model/results.ts";
import { isRecord } from "../util/collections.ts";
import { type CheckSetting, checksSchema } from "./check-schema.ts";
import { DEFAULT_EVALUATORS, type EvaluatorSetting, evaluatorSettingSchema, JUDGES } from "./evaluator-schema.ts";
import { redactionSchema, redactSettingSchema } from "./redaction.ts";

/** Which spans are an agent's. All that is given must hold. */
const agentMatchSchema = z.object({
  /** Exactly this `gen_ai.agent.id`. */
  id: z.string().optional(),
  /** This agent name, or an id that is this name with or without `:version`. */
  name: z.string().optional(),
  /** Exactly this `service.name`, which Application Insights calls the cloud role. */
  service: z.string().optional(),
  attributes: z.record(z.string(), z.string()).optional(),
});
export type AgentMatch = z.infer<typeof agentMatchSchema>;

/**
 * One agent's settings, as the pipeline uses them and a plan stores them. A key that an older plan lacks gets its
 * default. Only types are checked here, so that a range which a later release narrows cannot strand a stored plan.
 */
export const agentSchema = z.object({
  name: z.string(),
  match: agentMatchSchema,
  mode: z.enum(MODES).default("traces"),
  unit: z.enum(UNITS).default("turn"),
  /** How long a conversation must have had no turn to count as ended. */
  idleMinutes: z.number().default(15),
  lookbackHours: z.number().default(1),
  settleMinutes: z.number().default(10),
  horizonHours: z.number().default(24),
  maxTraces: z.number().default(50),
  randomShare: z.number().default(0.84),
  /** The share of the budget that goes to what end users disliked. */
  feedbackShare: z.number().default(0),
  readFeedback: z.boolean().default(true),
  /** The evaluation names that are end users' feedback, even where the event has no sign that a person gave it. */
  feedbackNames: z.array(z.string()).optional(),
  maxPool: z.number().default(5000),
  maxTracesPerDay: z.number().default(2000),
  seed: z.string().default("1"),
  evaluators: z
    .array(z.custom<EvaluatorSetting>((setting) => isRecord(setting) && typeof setting.name === "string"))
    .default(DEFAULT_EVALUATORS),
  checks: z.array(z.custom<CheckSetting>(isRecord)).optional(),
  projectEndpoint: z.string().optional(),
  appInsightsResourceId: z.string().optional(),
  judgeModel: z.string().optional(),
  /** The judge of the evaluators that name none. By default Foundry where its endpoint is set, else the chat judge. */
  judge: z.enum(JUDGES).optional(),
  /** The chat judge's base URL and model. They are set only where an evaluator uses that judge. */
  judgeUrl: z.string().optional(),
  chatModel: z.string().optional(),
  judgeConcurrency: z.number().default(4),
  /** The chat judge's `service_tier`, such as `flex`. */
  serviceTier: z.string().optional(),
  maxTokensPerDay: z.number().optional(),
  /** Exceptions that are no crash, besides the built-in ones. */
  harmlessErrors: z.array(z.string()).optional(),
  /** Tools whose arguments are the answer, besides the built-in ones. */
  outputTools: z.array(z.string()).optional(),
  /** Tools whose result is the answer. */
  returnDirectTools: z.array(z.string()).optional(),
  /** The attribute that each of the user's own dimensions is read from. */
  dimensions: z.record(z.string(), z.string()).optional(),
  /** Money for a million tokens, by model. */
  prices: z
    .record(z.string(), z.object({ input: z.number(), cachedInput: z.number().optional(), output: z.number() }))
    .optional(),
  /** Has the judge's model group its failures into issues. */
  issues: z.boolean().default(true),
  storeContent: z.boolean().default(true),
  redact: redactionSchema.optional(),
  /** The most rows or ids in one Foundry run. */
  rowsPerRun: z.number().default(100),
  runDeadlineHours: z.number().default(6),
  /** The type name of the `smart-filter` data source, for a project that knows it by another. */
  traceSourceType: z.string().default("azure_ai_trace_data_source"),
  /** The lowest acceptable `successRate`: one for every evaluator, or by the name of an evaluator or check. */
  floor: z.union([z.number(), z.record(z.string(), z.number())]).optional(),
  /** The name of the setting that holds its own webhook's URL. The URL is a secret, and plans store these keys. */
  webhookSetting: z.string().optional(),
});
export type Agent = z.infer<typeof agentSchema>;
/** The keys that say how a turn may end well, and what else is read from its spans. */
export type TurnRules = Pick<Agent, "harmlessErrors" | "outputTools" | "returnDirectTools" | "dimensions" | "prices"> &
  Partial<Pick<Agent, "unit" | "idleMinutes">>;

export const DEFAULTS = agentSchema.omit({ name: true, match: true }).parse({});

const LOOPBACK = /^(localhost|127\.\d+\.\d+\.\d+|\[::1\])$/;

/** HTTPS, or plain HTTP to this machine. */
export function isSafeUrl(text: string): boolean {
  if (!URL.canParse(text)) return false;
  const { protocol, hostname } = new URL(text);
  return protocol === "https:" || (protocol === "http:" && LOOPBACK.test(hostname));
}

function number(low: number, high: number) {
  const error = `a number from ${low} to ${high}`;
  return z.number({ error }).min(low, { error }).max(high, { error });
}

export function wholeNumber(low: number, high: number) {
  const error = `a whole number from ${low} to ${high}`;
  return z.int({ error }).min(low, { error }).max(high, { error });
}

const TEXT = "text of 1 to 256 characters, on one line";
const text = z.string({ error: TEXT }).regex(/^[^\p{Cc}\p{Cs}]{1,256}$/u, { error: TEXT });

const ENDPOINT = "https://<account>.services.ai.azure.com/api/projects/<project> (plain HTTP for loopback only)";
const projectEndpoint = z
  .string({ error: ENDPOINT })
  .transform((url) => url.replace(/\/$/, ""))
  .refine((url) => isSafeUrl(url) && /^https?:\/\/[^?#@]+\/api\/projects\/[^/?#]+$/.test(url), { error: ENDPOINT });

const RESOURCE = "/subscriptions/<id>/resourceGroups/<group>/providers/Microsoft.Insights/components/<name>";
const appInsightsResourceId = z
  .string({ error: RESOURCE })
  .regex(
    /^\/?subscriptions\/[^/?#]+\/resourceGroups\/[^/?#]+\/providers\/Microsoft\.Insights\/components\/[^/?#]+\/?$/i,
    {
      error: RESOURCE,
    },
  )
  .transform((id) => id.replace(/\/$/, ""));

const JUDGE_URL =
  "the base URL of an OpenAI-compatible API, such as http://localhost:11434/v1, with no key or query in it";
export const judgeUrlSchema = z
  .string({ error: JUDGE_URL })
  .refine((url) => URL.canParse(url) && /^https?:\/\/[^?#@]+$/i.test(url), { error: JUDGE_URL })
  .transform((url) => url.replace(/(\/chat\/completions)?\/*$/, ""));

export const matchSchema = z.strictObject(
  {
    id: text.optional(),
    name: text.optional(),
    service: text.optional(),
    attributes: z
      .record(text, z.union([z.string(), z.number(), z.boolean()], { error: "text" }).transform(String), {
        error: "an object of attribute names and values",
      })
      .optional(),
  },
  { error: 'an object with "id", "name", "service" or "attributes"' },
);

/** `--pair-by input` stands for the request itself, so no dimension may have that name. */
const RESERVED_NAMES = [...BUILT_IN_DIMENSIONS, "input"];
const MAX_DIMENSIONS = 10;
const DIMENSIONS =
  `up to ${MAX_DIMENSIONS} names, each with its attribute, such as { "tenant": "app.tenant" }. A name starts with a ` +
  `letter, holds only letters, digits, "_", "." and "-", and is none of ${RESERVED_NAMES.join(", ")}`;
const isFreeName = (name: string): boolean => DIMENSION_NAME.test(name) && !RESERVED_NAMES.includes(name);
const dimensions = z
  .record(z.string(), text, { error: DIMENSIONS })
  .refine((all) => Object.keys(all).length <= MAX_DIMENSIONS && Object.keys(all).every(isFreeName), {
    error: DIMENSIONS,
  });

const SETTING_NAME = { error: "the name of an app setting that holds the URL, such as BILLING_WEBHOOK" };

const PRICES = 'money for a million tokens, by model, such as { "gpt-4o": { "input": 2.5, "output": 10 } }';
const price = z.strictObject(
  { input: number(0, 1e9), cachedInput: number(0, 1e9).optional(), output: number(0, 1e9) },
  { error: PRICES },
);

/** The keys that SPOTCHECK_DEFAULTS and each agent may set. A message completes "Allowed: …". */
export const sharedKeysSchema = z
  .strictObject(
    {
      mode: z.enum(MODES, { error: MODES.join(", ") }),
      unit: z.enum(UNITS, { error: UNITS.join(", ") }),
      idleMinutes: number(0.1, 1440),
      lookbackHours: number(0.001, 168),
      settleMinutes: number(0, 1440),
      horizonHours: number(0, 168),
      maxTraces: wholeNumber(1, 10_000),
      randomShare: number(0, 1),
      // It has no effect. Refusing it would stop a deployed app whose settings have it.
      stratify: z.boolean({ error: "true or false" }),
      feedbackShare: number(0, 1),
      readFeedback: z.boolean({ error: "true or false" }),
      feedbackNames: z.array(text, { error: "a list of evaluation names" }),
      maxPool: wholeNumber(1, 1_000_000),
      maxTracesPerDay: wholeNumber(0, 10_000_000),
      seed: z.union([text, z.number()], { error: "text or a number" }).transform(String),
      evaluators: z.array(evaluatorSettingSchema, { error: "a list of evaluators" }).min(1, "one evaluator or more"),
      checks: checksSchema,
      projectEndpoint,
      appInsightsResourceId,
      judgeModel: text,
      judge: z.enum(JUDGES, { error: JUDGES.join(", ") }),
      judgeConcurrency: wholeNumber(1, 64),
      serviceTier: text,
      maxTokensPerDay: wholeNumber(0, 1_000_000_000_000),
      harmlessErrors: z.array(text, { error: "a list of exception types" }),
      outputTools: z.array(text, { error: "a list of tool names" }),
      returnDirectTools: z.array(text, { error: "a list of tool names" }),
      dimensions,
      prices: z.record(text, price, { error: PRICES }),
      issues: z.boolean({ error: "true or false" }),
      storeContent: z.boolean({ error: "true or false" }),
      redact: redactSettingSchema,
      rowsPerRun: wholeNumber(1, 1000),
      runDeadlineHours: number(0.001, 72),
      traceSourceType: text,
      floor: z.union([number(0, 1), z.record(text, number(0, 1))], {
        error: "a rate from 0 to 1, or an object of such rates by evaluator or check name",
      }),
      webhookSetting: z.string(SETTING_NAME).regex(/^[A-Za-z_]\w*$/, SETTING_NAME),
    },
    { error: "a JSON object" },
  )
  .partial();
export type SharedKeys = z.infer<typeof sharedKeysSchema>;

export const agentEntrySchema = z.strictObject(
  { name: text, match: matchSchema.optional(), ...sharedKeysSchema.shape },
  { error: "an agent's name, or an object with at least a name" },
);
export type AgentEntry = z.infer<typeof agentEntrySchema>;
