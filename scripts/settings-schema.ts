// The settings file as an editor sees it. The parser's own schemas hide their shorthands in code, so they are spelt out here.
import * as z from "zod";
import { DEFAULTS, matchSchema, type SharedKeys, sharedKeysSchema } from "../src/config/agent.ts";
import { BUILT_INS } from "../src/config/built-in-evaluators.ts";
import { CRITERION_TYPES, FORMS } from "../src/config/evaluator-schema.ts";
import { redactOptionsSchema } from "../src/config/redaction.ts";
import { asText } from "../src/util/text.ts";

/** In Markdown, for the manual and for editors. A new key does not compile until it is here. */
const DESCRIPTIONS: Record<keyof SharedKeys, string> = {
  mode: "Who samples, and what Foundry is sent: see [modes](judging.md)",
  unit: "What is counted and judged: see [conversations](conversations.md)",
  idleMinutes: "How long a conversation must be idle to have ended",
  lookbackHours: "The length of a window",
  settleMinutes: "How long after its end a window is read",
  horizonHours: "How far back an interaction's first span is looked for",
  maxTraces: "Traces judged per window",
  randomShare: "The part of them that is [drawn at random](sampling.md). With 0 there is no rate",
  feedbackShare: "The part of them that goes to what users [disliked](feedback.md)",
  stratify: "Has no effect",
  readFeedback: "Whether to read feedback and annotations",
  feedbackNames: "Evaluation names that count as end users' feedback",
  maxPool: "Traces read per window",
  maxTracesPerDay: "The cap on judged traces per UTC day",
  maxTokensPerDay: "The same for the chat judge's tokens",
  seed: "Changes the sample",
  evaluators: "[What is judged](judging.md)",
  checks: "Your own [free checks](checks.md)",
  floor: "The lowest acceptable `successRate`, or such rates by evaluator or check",
  webhookSetting: "The app setting that holds the agent's own [webhook](alerts.md)",
  dimensions: "More [dimensions](slices.md), each with its attribute",
  prices: "By model, money for a million `input`, `output` and `cachedInput` tokens",
  issues: "Whether the judge's model groups failures into [issues](issues.md)",
  storeContent: "Whether users' text and judges' reasons are stored",
  redact: "`true`, or `kinds` and `patterns`: [replaces personal data](privacy.md)",
  harmlessErrors: "More exception types that are [no crash](traces.md)",
  outputTools: "More tools whose arguments are the answer",
  returnDirectTools: "Tools whose result is the answer",
  projectEndpoint: "In place of `AZURE_AI_PROJECT_ENDPOINT`",
  appInsightsResourceId: "In place of `APPINSIGHTS_RESOURCE_ID`",
  judgeModel: "The judge's model, in place of the app setting",
  judge: "By default Foundry where its endpoint is set",
  judgeConcurrency: "The chat judge's calls in flight",
  serviceTier: "The chat judge's `service_tier`, such as `flex`",
  rowsPerRun: "The most rows in one Foundry run",
  runDeadlineHours: "A run that takes longer is cancelled",
  traceSourceType: "The data source's name in `smart-filter`",
};

const withoutLinks = (markdown: string): string => markdown.replace(/\[(.*?)\]\(.*?\)/g, "$1");

const rubricFile = z.strictObject({ file: z.string().describe("A path from the folder of this file") });
const evaluator = z
  .union([
    z.enum([...BUILT_INS.keys()]),
    z.string().regex(/^builtin\./),
    ...Object.values({ ...FORMS, rubric: FORMS.rubric.extend({ criteria: z.union([z.string(), rubricFile]) }) }),
    z.looseObject({ type: z.enum(CRITERION_TYPES), name: z.string() }),
    z.looseObject({ type: z.enum(["label_model", "score_model"]), name: z.string(), input: z.array(z.unknown()) }),
  ])
  .meta({ id: "evaluator" });

const shape: Record<string, z.ZodType> = {
  ...sharedKeysSchema.shape,
  evaluators: z.array(evaluator).min(1).optional(),
  redact: z.union([z.boolean(), redactOptionsSchema]).optional(),
};
const keys = Object.fromEntries(
  Object.entries(shape).map(([id, schema]) => [
    id,
    schema.meta({ id, description: withoutLinks(Reflect.get(DESCRIPTIONS, id)), default: Reflect.get(DEFAULTS, id) }),
  ]),
);

const agent = z.strictObject({
  name: z
    .union([z.string(), z.number()])
    .describe("Names the results. Without match, it is also the agent to look for"),
  match: matchSchema.optional().describe("Which spans are the agent's"),
  ...keys,
});

export const settingsSchema = z.strictObject({
  defaults: z.strictObject(keys).nullish().describe("Keys for every agent"),
  agents: z
    .array(z.union([z.string(), agent]))
    .nullish()
    .describe("The agents to watch"),
});

function formatRow([key, meaning]: [string, string]): string {
  const { minimum, maximum, enum: names } = z.toJSONSchema(shape[key]!, { io: "input" });
  const allowed = names?.map((name) => `\`${String(name)}\``).join(", ") ?? (maximum ? `${minimum} to ${maximum}` : "");
  const value: unknown =
    key === "evaluators" ? DEFAULTS.evaluators.map(({ name }) => name) : Reflect.get(DEFAULTS, key);
  const given = [value ?? []].flat().map((one) => `\`${asText(one)}\``);
  return `| \`${key}\` | ${given.join(", ")} | ${allowed} | ${meaning} |`;
}

/** The table that ends the section "Keys" of docs/reference/settings.md. */
export const KEYS_TABLE = [
  "| Key | Default | Allowed | Meaning |",
  "| - | - | - | - |",
  ...Object.entries(DESCRIPTIONS).map(formatRow),
].join("\n");
