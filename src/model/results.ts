// The public result documents: summaries, items and status. `npm run schemas` publishes the first two in schemas/.
import * as z from "zod";
import { dimensionsSchema, performanceSchema, sharesSchema } from "./dimensions.ts";
import { defineDocument } from "./document.ts";
import { feedbackSchema } from "./feedback.ts";
import { openEnum, openObject, openRecord } from "./open-schemas.ts";

export const BROKEN_REASONS = [
  "no_content",
  "no_answer",
  "agent_error",
  "truncated",
  "malformed_tool_call",
  "too_large",
  "sampled",
] as const;
export type BrokenReason = (typeof BROKEN_REASONS)[number];

/** The reasons for which the agent is to blame, and not its telemetry. `successRate` counts them as failures. */
export const AGENT_FAULTS: readonly BrokenReason[] = ["agent_error", "no_answer", "malformed_tool_call"];

/**
 * The reasons that strike long traces and conversations. Those may be the failing ones, so intervals allow for any
 * outcome of theirs.
 */
export const TOO_LONG: readonly BrokenReason[] = ["truncated", "too_large", "sampled"];

/** The checks of tool calls. Their failures, and no other check's, steer the diverse picks. */
export const CHECKS = ["tool_arguments_valid", "tools_succeeded", "no_tool_loop"] as const;
export type CheckName = (typeof CHECKS)[number];
export type CheckOutcome = "passed" | "failed" | "skipped";
export type CheckResults = Record<CheckName, CheckOutcome>;
export const BUILT_IN_CHECKS: readonly string[] = [...CHECKS, "ids_grounded", "no_repeated_answer"];
/** A built-in check whose meaning changes needs a series of its own, so that its old trend ends. */
export const BUILT_IN_SERIES = "1";

export const UNITS = ["turn", "conversation"] as const;

export const MODES = ["traces", "inline", "responses", "agent-filter", "smart-filter"] as const;
export type Mode = (typeof MODES)[number];

/** Outcomes and run kinds decide how results are counted, so adding one to either list needs a new format. */
export const OUTCOMES = ["passed", "failed", "errored", "skipped", "missing"] as const;
export type Outcome = (typeof OUTCOMES)[number];

/**
 * Why a run was made, in the order in which runs count: a window of production's traffic, traces that someone chose,
 * cases that were replayed to try a fix, or stored picks that were judged again to try an evaluator.
 */
export const PURPOSES = ["monitoring", "suite", "replay", "trial"] as const;
export type Purpose = (typeof PURPOSES)[number];

/** Begins the name of each run of `replay`. */
export const REPLAY_PREFIX = "adhoc-replay-";

/** Begins the name of each run of `rejudge --adopt`. It has its window's picks, and counts as monitoring beside it. */
export const ADOPTED_PREFIX = "adhoc-adopted-";

/** The one run that counted a window's traffic, as against those that judged its picks again. */
export const isWindowRun = ({ purpose, rejudgeOf }: { purpose: Purpose; rejudgeOf?: string }): boolean =>
  purpose === "monitoring" && rejudgeOf === undefined;

export function findPurpose({ kind, run, rejudgeOf }: { kind: string; run: string; rejudgeOf?: string }): Purpose {
  if (kind !== "adhoc" || run.startsWith(ADOPTED_PREFIX)) return "monitoring";
  return rejudgeOf !== undefined ? "trial" : run.startsWith(REPLAY_PREFIX) ? "replay" : "suite";
}

export const ALERT_KINDS = [
  "regression",
  "floor",
  "safety",
  "broken_traces",
  "judging_broken",
  "poor_coverage",
  "silent",
  "check_regression",
  "crashing",
  "unjudged",
] as const;

const count = z.int().nonnegative();

export const rateSchema = openObject({
  estimate: z.number(),
  low: z.number().describe("The lower end of the 95% interval"),
  high: z.number(),
  effectiveSize: z.number().describe("The size of a simple random sample that would be as precise"),
  traffic: z.number().describe("The traffic that the rate represents, which is its weight when windows are pooled"),
  unjudged: openObject({ traffic: z.number(), share: z.number() })
    .optional()
    .describe("Traffic whose content kept it from getting a verdict. The interval holds however it would have scored"),
});
export type Rate = z.infer<typeof rateSchema>;

const estimatesSchema = openObject({
  coverage: z.number().nullable().describe("The share of all traffic that passRate represents"),
  passRate: rateSchema.nullable().describe("Over judgeable traffic to which the evaluator applies"),
  successRate: rateSchema.nullable().describe("As passRate, with the agent's broken traces counted as failures"),
  unjudgedTraffic: z.number().optional().describe("As a rate's unjudged traffic, where there is no rate"),
  varianceRatio: z
    .number()
    .optional()
    .describe(
      "successRate's variance as a share of what the picks' weights alone would give. The intervals allow for it",
    ),
  designEffect: z
    .number()
    .optional()
    .describe("What both effective sizes were divided by, as turns of a conversation fail together; absent if 1"),
});
export type Estimates = z.infer<typeof estimatesSchema>;

const evaluatorSummarySchema = openObject({
  passed: count,
  failed: count,
  errored: count,
  skipped: count,
  missing: count,
  scored: count.describe("passed + failed"),
  series: z.string().describe("Changes with the evaluator's name, version, threshold, prompt or judge model"),
  safety: z.boolean(),
  examples: z.array(z.string()).optional().describe("The trace ids of the examples that a rubric shows to the judge"),
  meanScore: z.number().nullable(),
  samplePassRate: z.number().nullable().describe("Unweighted, so not an estimate of production's rate"),
  ...estimatesSchema.shape,
  cause: z.string().optional().describe("The most common cause among errored and missing picks"),
});
export type EvaluatorSummary = z.infer<typeof evaluatorSummarySchema>;

export const funnelSchema = openObject({
  found: count,
  resumed: count.optional().describe("The conversations among found of which an earlier window had a part"),
  thinned: count,
  broken: openRecord(BROKEN_REASONS, count),
  duplicates: count,
  distinct: count,
  picked: openObject({
    diverse: count,
    random: count,
    feedback: count.optional(),
    all: count.optional(),
    listed: count.optional(),
  }),
}).describe("Interactions: found = thinned + the sum of broken + duplicates + distinct");
export type Funnel = z.infer<typeof funnelSchema>;

const checkCountSchema = openObject({ passed: count, failed: count, skipped: count });
export const checkCountsSchema = z.record(openEnum(BUILT_IN_CHECKS), checkCountSchema);
export type CheckCounts = z.infer<typeof checkCountsSchema>;

const checkScoreSchema = openObject({
  series: z.string().describe("Changes with the check's rule, or with its module's file"),
  passed: count,
  failed: count,
  errored: count.describe("The part of the skipped traces on which the check threw or ran out of time"),
  passRate: rateSchema.nullable().describe("Over the traffic that passed or failed the check"),
});
export type CheckScore = z.infer<typeof checkScoreSchema>;
export const checkScoresSchema = z.record(z.string(), checkScoreSchema);
export type CheckScores = z.infer<typeof checkScoresSchema>;

const sliceTrafficSchema = openObject({
  traffic: z.number(),
  brokenTraffic: z.number(),
  faultTraffic: z.number(),
  tooLongTraffic: z.number().optional(),
  interactions: count,
  checks: z
    .record(
      z.string(),
      checkCountSchema.extend({
        errored: count.optional(),
        failedInOtherTools: count.optional().describe("In a tool's slice: the failures in which its own calls passed"),
        passRate: rateSchema.nullable(),
      }),
    )
    .describe("The checks that applied to any of it"),
  ...performanceSchema.shape,
});
export type SliceTraffic = z.infer<typeof sliceTrafficSchema>;

const sliceSummarySchema = sliceTrafficSchema.extend({
  evaluators: z.record(z.string(), estimatesSchema.pick({ successRate: true })),
  versions: z.record(z.string(), sliceTrafficSchema).optional().describe("Only in a window with several versions"),
});
export type SliceSummary = z.infer<typeof sliceSummarySchema>;

const sliceFindingSchema = openObject({
  evaluator: z.string(),
  check: z.boolean().optional().describe("The evaluator is a free check"),
  dimension: z.string(),
  value: z.string(),
  inside: rateSchema.describe("The slice's success rate, or its pass rate for a check"),
  outside: rateSchema.describe("The same for the rest of the traffic"),
  shareOfFailures: z.number(),
});
export type SliceFinding = z.infer<typeof sliceFindingSchema>;

const causeSchema = sliceFindingSchema.extend({
  change: openEnum(["new", "drop", "mix"]).describe("The slice is new, its own rate fell, or only its share rose"),
  shareOfTraffic: z.number(),
  before: openObject({ inside: rateSchema.nullable(), shareOfTraffic: z.number() }),
});
export type Cause = z.infer<typeof causeSchema>;

export const CHANGEABLE = ["version", "model", "instructions", "tools"] as const;

/** A change in what the agent runs on. Its lines may be users' text, so it is worked out from the items when needed. */
export interface Change {
  /** When it was first seen. */
  at: string;
  what: (typeof CHANGEABLE)[number];
  /** Lines of the instructions or of the tools' definitions, or the names of models or versions. */
  added: string[];
  removed: string[];
}

export const alertSchema = openObject({
  kind: openEnum([...ALERT_KINDS, "issue"]).describe("Only a notice is of the kind issue, and no summary's alert"),
  message: z.string(),
  evaluator: z.string().optional(),
  since: z.iso.datetime().optional().describe("When it began, which for a drop is an estimate"),
  traceIds: z.array(z.string()).optional(),
  floor: z.number().optional().describe("The floor that was breached"),
  issue: z.string().optional().describe("In a notice: the issue that is fixed or has returned"),
  issues: z.array(z.string()).optional().describe("In a notice of a drop: the issues that grew"),
  cause: causeSchema.optional().describe("The slice that best explains a regression"),
  changes: z
    .array(openObject({ at: z.iso.datetime(), what: openEnum(CHANGEABLE) }))
    .optional()
    .describe("What changed when the drop began"),
});
export type Alert = z.infer<typeof alertSchema>;

const symptomSchema = openObject({
  check: z.string().optional(),
  tool: z.string().optional(),
  crash: openEnum(AGENT_FAULTS).optional(),
  exception: z.string().optional().describe("The type of a crash's exception"),
  traffic: z.number(),
  conversations: count,
  conversation: z.string().optional().describe("A hash of the conversation, if there is only one"),
  traceIds: z.array(z.string()).describe("A few of its traces"),
  firstSeen: z.iso.datetime(),
  lastSeen: z.iso.datetime(),
});
export type Symptom = z.infer<typeof symptomSchema>;

export const versionTrafficSchema = openObject({
  version: z.string().nullable(),
  traffic: z.number(),
  brokenTraffic: z.number(),
  faultTraffic: z.number().describe("The part of brokenTraffic that successRate counts as failures"),
  tooLongTraffic: z.number().optional().describe("The part of brokenTraffic that is truncated, too large or sampled"),
  interactions: count.optional().describe("How many interactions of the pool these figures are based on"),
  checkScores: checkScoresSchema.optional(),
  symptoms: z
    .record(z.string(), symptomSchema)
    .optional()
    .describe("The commonest kinds of failed check and crash, each under a digest, and the rest pooled as (other)"),
});
export type VersionTraffic = z.infer<typeof versionTrafficSchema>;

const unpickedSchema = openObject({
  broken: openEnum(BROKEN_REASONS).optional(),
  duplicateOf: z.string().optional().describe("The key or trace id of the pick that has the same messages"),
  weight: z.number().describe("How many such traces there were"),
  version: z.string().optional(),
  dimensions: dimensionsSchema.optional(),
  caseId: z.string().optional().describe("A digest of a broken trace's request; absent with storeContent off"),
});
export type Unpicked = z.infer<typeof unpickedSchema>;

export const judgeUsageSchema = openObject({
  inputTokens: count,
  cachedTokens: count.describe("The part of inputTokens that the provider read from its cache"),
  cacheWriteTokens: count.optional().describe("The part of inputTokens that it billed as written to its cache"),
  outputTokens: count,
  cost: z.number().optional().describe("Absent unless `prices` lists every model that judged"),
});
export type JudgeUsage = z.infer<typeof judgeUsageSchema>;

export const summarySchema = openObject({
  format: z.literal(1),
  agent: z.string(),
  run: z.string(),
  kind: z.enum(["live", "backfill", "adhoc"]),
  purpose: z.enum(PURPOSES).optional().describe("Decides which runs count; absent from what earlier releases stored"),
  mode: openEnum(MODES),
  unit: openEnum(UNITS).optional().describe("What is counted and judged; absent for turns"),
  window: openObject({ from: z.iso.datetime(), to: z.iso.datetime() }),
  finishedAt: z.iso.datetime(),
  status: openEnum(["completed", "partial", "empty", "skipped", "failed", "planned"]),
  notes: z.array(z.string()),
  fromFiles: z.boolean().optional().describe("It is an adhoc run of files or cases, and read nothing of production"),
  absentFrom: z.string().optional().describe("In an empty backfill from files: the digest of those files"),
  rejudgeOf: z.string().optional().describe("In a run of `rejudge`: the run whose picks it judged"),
  textFromOriginal: openObject({ redact: z.unknown().optional() })
    .optional()
    .describe("Its items hold no conversations: each is that of the same pick in rejudgeOf, redacted as this says"),
  countedFiles: z
    .array(z.string())
    .optional()
    .describe("In a backfill from files: a digest of each set that it counts"),
  traffic: z.number().nullable().describe("found, scaled by itemCount; null where the window was not read"),
  funnel: funnelSchema.nullable(),
  brokenExamples: openRecord(BROKEN_REASONS, z.array(z.string())).describe("A few trace ids per reason"),
  unpicked: z
    .array(unpickedSchema)
    .optional()
    .describe("In a suite that was judged whole: its broken traces, and duplicates with dimensions of their own"),
  checks: checkCountsSchema.nullable(),
  checkScores: checkScoresSchema.optional(),
  evaluators: z.record(z.string(), evaluatorSummarySchema),
  versions: z.array(versionTrafficSchema.extend({ evaluators: z.record(z.string(), estimatesSchema) })),
  dimensions: z
    .record(z.string(), z.record(z.string(), sliceSummarySchema))
    .optional()
    .describe("By dimension, then by value: the busiest values, (none), and the rest pooled as (other)"),
  ...performanceSchema.shape,
  feedback: feedbackSchema.optional().describe("End users' ratings; absent if the window has none"),
  tokens: count,
  judgeUsage: judgeUsageSchema.optional().describe("Absent where the judge reported none"),
  foundryRuns: z.array(
    openObject({ evalId: z.string(), runId: z.string(), status: z.string(), reportUrl: z.string().nullable() }),
  ),
  alerts: z.array(alertSchema),
});
export type Summary = z.infer<typeof summarySchema> & { purpose: Purpose };

export const resultSchema = openObject({
  outcome: z.enum(OUTCOMES),
  score: z.number().nullable(),
  reason: z.string().optional().describe("The judge's explanation; absent with storeContent off"),
  kind: z.string().optional().describe("The sort of failure, in the chat judge's words; absent with storeContent off"),
  cause: z.string().optional().describe("Why it is errored or missing; never users' text"),
  serviceFault: z.boolean().optional().describe("It is errored for a cause that has nothing to do with its content"),
});
export type Result = z.infer<typeof resultSchema>;

export const mistakeSchema = openObject({
  what: z.string().describe("What the agent did wrong and what came of it, in the judge's words"),
  quote: z.string().optional().describe("Words of the conversation that show it; absent unless they were found there"),
  serious: z.boolean().describe("It harmed the user, the operator or the outcome"),
  message: count
    .optional()
    .describe("The quoted message's index in messages, which is the pick's query followed by its response"),
});
export type Mistake = z.infer<typeof mistakeSchema>;

const messageSchema = openObject({
  role: z.enum(["system", "user", "assistant", "tool"]),
  parts: z.array(
    z.discriminatedUnion("type", [
      openObject({ type: z.literal("text"), text: z.string() }),
      openObject({ type: z.literal("tool_call"), id: z.string().optional(), name: z.string(), arguments: z.unknown() }),
      openObject({ type: z.literal("tool_result"), id: z.string().optional(), result: z.unknown() }),
    ]),
  ),
});

export const itemSchema = openObject({
  format: z.literal(1),
  traceId: z.string().nullable().describe("Null for a listed response id"),
  key: z.string().optional().describe("Identifies a request that shares its trace id with an earlier one"),
  sharesTrace: z.boolean().optional().describe("Its trace holds other requests to the agent too"),
  traceIds: z.array(z.string()).optional().describe("Every trace of a whole conversation"),
  pickedAs: openEnum(["diverse", "random", "feedback", "all", "listed", "foundry"]),
  weight: z.number().nullable().describe("The traffic that this item stands for; null where it enters no estimate"),
  duplicates: count.optional().describe("Other interactions of the pool with the same messages"),
  certain: z.boolean().optional().describe("A random pick so common that it was sure to be drawn"),
  stratum: count
    .optional()
    .describe("A random pick's place in the draw, in which like requests are neighbours, from 0"),
  why: openObject({ distance: z.number(), signals: z.array(z.string()).optional() })
    .optional()
    .describe("For a diverse pick: its distance from earlier picks, and its rare signals"),
  version: z.string().optional(),
  dimensions: dimensionsSchema.optional(),
  shares: sharesSchema
    .optional()
    .describe("Where its duplicates differ in a dimension: each value's share of its weight"),
  conversationId: z.string().optional(),
  responseId: z.string().optional(),
  spanId: z.string().optional().describe("The agent's span, under which scores are written to Application Insights"),
  startedAt: z.iso.datetime().optional(),
  contentDigest: z
    .string()
    .optional()
    .describe("For a dataset's row: tells it from other files' rows with the same id"),
  checks: z.record(openEnum(BUILT_IN_CHECKS), z.enum(["passed", "failed", "skipped"])).optional(),
  symptoms: z.array(z.string()).optional().describe("The digests of the kinds of failed check that it has"),
  issues: z.array(z.string()).optional().describe("The ids of its issues. Readers add them, as no run stores them"),
  feedback: openEnum(["positive", "negative"])
    .optional()
    .describe("Its end user's rating, if that was known before its run was stored"),
  userHashes: z
    .array(z.string())
    .optional()
    .describe("Keyed hashes of the end user's ids, by which `erase --user` finds the item"),
  otherConversationHashes: z
    .array(z.string())
    .optional()
    .describe(
      "Keyed hashes of its callers' conversation and session ids, by which `erase --conversation` finds it too",
    ),
  replay: openObject({
    of: z.string().optional().describe("The key of the pick that its case was made from"),
    diverged: z.string().optional().describe("The tool whose call the recording could not answer"),
  }).optional(),
  erased: z.boolean().optional().describe("Its text and the judge's reasons were removed by `erase`"),
  userText: z.string().optional(),
  answer: z.string().optional(),
  messages: z.array(messageSchema).optional().describe("Instructions, history, the request, then this turn"),
  toolDefinitions: z
    .array(openObject({ name: z.string(), description: z.string().optional(), parameters: z.unknown().optional() }))
    .optional(),
  context: z.array(z.string()).optional().describe("The passages that were retrieved, or added to the model's prompt"),
  expected: z.string().optional().describe("The reference answer that the judge was given"),
  sentAs: openEnum(MODES).optional(),
  inlineBecause: z.string().optional().describe("Why a pick went inline in another mode"),
  toolDefinitionsInferred: z.boolean().optional(),
  shortened: z.boolean().optional().describe("It was too long, so the judge saw only the ends of long tool results"),
  reportUrl: z.string().optional(),
  mistakes: z.array(mistakeSchema).optional().describe("What the chat judge found; absent with storeContent off"),
  results: z.record(z.string(), resultSchema).optional().describe("Absent from the picks that `sample` prints"),
});
export const itemDocument = defineDocument(itemSchema);
export type Item = z.infer<typeof itemSchema>;

/** The adhoc runs that `run` was last asked for, newest first. */
const requestedRunsSchema = openObject({
  format: z.literal(1),
  agent: z.string(),
  runs: z.array(openObject({ run: z.string(), at: z.iso.datetime() })),
});
export const requestedRunsDocument = defineDocument(requestedRunsSchema);
export type RequestedRuns = z.infer<typeof requestedRunsSchema>;

/** How the agent's last tick went. An error that postpones a window leaves no summary, so it shows only here. */
export const statusSchema = openObject({
  format: z.literal(1),
  agent: z.string(),
  checkedAt: z.iso.datetime(),
  problem: z.string().nullable(),
  /** The deployed app wrote it, and not the command line. */
  byTimer: z.boolean().optional(),
});
export const statusDocument = defineDocument(statusSchema);
export type AgentStatus = z.infer<typeof statusSchema>;
