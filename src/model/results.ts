import * as z from "zod";
import { defineDocument } from "./document.ts";

export const BROKEN_REASONS = [
  "no_content",
  "no_answer",
  "agent_error",
  "truncated",
  "malformed_tool_call",
  "too_large",
] as const;
export type BrokenReason = (typeof BROKEN_REASONS)[number];

/** Broken by the agent rather than by telemetry: `successRate` counts these as failures. */
export const AGENT_FAULTS: readonly BrokenReason[] = ["agent_error", "no_answer", "malformed_tool_call"];

export const CHECKS = ["tool_arguments_valid", "tools_succeeded", "no_tool_loop"] as const;
export type CheckName = (typeof CHECKS)[number];
export type CheckResults = Record<CheckName, "passed" | "failed" | "skipped">;

export const MODES = ["traces", "inline", "responses", "agent-filter", "smart-filter"] as const;
export type Mode = (typeof MODES)[number];

export const OUTCOMES = ["passed", "failed", "errored", "skipped", "missing"] as const;
export type Outcome = (typeof OUTCOMES)[number];

const count = z.int().nonnegative();

const rateSchema = z.object({
  estimate: z.number(),
  low: z.number().describe("The lower end of the 95% interval"),
  high: z.number(),
  effectiveSize: z.number().describe("The size of a plain random sample that would be as precise"),
  traffic: z.number().describe("The traffic that the rate speaks for: its weight when windows are pooled"),
});
export type Rate = z.infer<typeof rateSchema>;

const estimatesSchema = z.object({
  coverage: z.number().nullable().describe("The share of all traffic that passRate speaks for"),
  passRate: rateSchema.nullable().describe("Over judgeable traffic to which the evaluator applies"),
  successRate: rateSchema.nullable().describe("As passRate, with the agent's broken traces counted as failures"),
});
export type Estimates = z.infer<typeof estimatesSchema>;

const evaluatorSummarySchema = z.object({
  passed: count,
  failed: count,
  errored: count,
  skipped: count,
  missing: count,
  scored: count.describe("passed + failed"),
  series: z.string().describe("Changes with the evaluator's name, version, threshold, prompt or judge model"),
  safety: z.boolean(),
  meanScore: z.number().nullable(),
  samplePassRate: z.number().nullable().describe("Unweighted, so not an estimate of production's rate"),
  ...estimatesSchema.shape,
  cause: z.string().optional().describe("The commonest cause among errored and missing picks"),
});
export type EvaluatorSummary = z.infer<typeof evaluatorSummarySchema>;

export const funnelSchema = z
  .object({
    found: count,
    thinned: count,
    broken: z.partialRecord(z.enum(BROKEN_REASONS), count),
    duplicates: count,
    distinct: count,
    picked: z.object({ diverse: count, random: count, all: count.optional(), listed: count.optional() }),
  })
  .describe("Interactions: found = thinned + the sum of broken + duplicates + distinct");
export type Funnel = z.infer<typeof funnelSchema>;

export const checkCountsSchema = z.record(z.enum(CHECKS), z.object({ passed: count, failed: count, skipped: count }));
export type CheckCounts = z.infer<typeof checkCountsSchema>;

export const alertSchema = z.object({
  kind: z.enum(["regression", "floor", "safety", "broken_traces", "judging_broken", "poor_coverage", "silent"]),
  message: z.string(),
  evaluator: z.string().optional(),
  since: z.iso.datetime().optional().describe("The start of the window in which the incident opened"),
  traceIds: z.array(z.string()).optional(),
  floor: z.number().optional().describe("The floor that was breached"),
});
export type Alert = z.infer<typeof alertSchema>;

export const versionTrafficSchema = z.object({
  version: z.string().nullable(),
  traffic: z.number(),
  brokenTraffic: z.number(),
  faultTraffic: z.number().describe("The part of brokenTraffic that successRate counts as failures"),
  interactions: count.optional().describe("How many interactions of the pool these figures rest on"),
});
export type VersionTraffic = z.infer<typeof versionTrafficSchema>;

export const summarySchema = z.object({
  format: z.literal(1),
  agent: z.string(),
  run: z.string(),
  kind: z.enum(["live", "backfill", "adhoc"]),
  mode: z.enum(MODES),
  window: z.object({ from: z.iso.datetime(), to: z.iso.datetime() }),
  finishedAt: z.iso.datetime(),
  status: z.enum(["completed", "partial", "empty", "skipped", "failed", "planned"]),
  notes: z.array(z.string()),
  absentFrom: z.string().optional().describe("In an empty backfill from files: the digest of those files"),
  traffic: z.number().nullable().describe("found, scaled by itemCount; null where the window was not read"),
  funnel: funnelSchema.nullable(),
  brokenExamples: z.partialRecord(z.enum(BROKEN_REASONS), z.array(z.string())).describe("A few trace ids per reason"),
  checks: checkCountsSchema.nullable(),
  evaluators: z.record(z.string(), evaluatorSummarySchema),
  versions: z.array(versionTrafficSchema.extend({ evaluators: z.record(z.string(), estimatesSchema) })),
  tokens: count,
  foundryRuns: z.array(
    z.object({ evalId: z.string(), runId: z.string(), status: z.string(), reportUrl: z.string().nullable() }),
  ),
  alerts: z.array(alertSchema),
});
export const summaryDocument = defineDocument(summarySchema);
export type Summary = z.infer<typeof summarySchema>;

export const resultSchema = z.object({
  outcome: z.enum(OUTCOMES),
  score: z.number().nullable(),
  reason: z.string().optional().describe("The judge's words; absent with storeContent off"),
  cause: z.string().optional().describe("Why it is errored or missing; never users' text"),
});
export type Result = z.infer<typeof resultSchema>;

const messageSchema = z.object({
  role: z.enum(["system", "user", "assistant", "tool"]),
  parts: z.array(
    z.discriminatedUnion("type", [
      z.object({ type: z.literal("text"), text: z.string() }),
      z.object({ type: z.literal("tool_call"), id: z.string().optional(), name: z.string(), arguments: z.unknown() }),
      z.object({ type: z.literal("tool_result"), id: z.string().optional(), result: z.unknown() }),
    ]),
  ),
});

export const itemSchema = z.object({
  format: z.literal(1),
  traceId: z.string().nullable().describe("Null for a listed response id"),
  pickedAs: z.enum(["diverse", "random", "all", "listed", "foundry"]),
  weight: z.number().nullable().describe("The traffic that this item stands for; null where it enters no estimate"),
  duplicates: count.optional().describe("Other interactions of the pool with the same messages"),
  certain: z.boolean().optional().describe("A random pick so common that it was sure to be drawn"),
  why: z
    .object({ distance: z.number(), signals: z.array(z.string()).optional() })
    .optional()
    .describe("For a diverse pick: its distance from earlier picks, and its rare signals"),
  version: z.string().optional(),
  conversationId: z.string().optional(),
  responseId: z.string().optional(),
  startedAt: z.iso.datetime().optional(),
  checks: z.record(z.enum(CHECKS), z.enum(["passed", "failed", "skipped"])).optional(),
  userText: z.string().optional(),
  answer: z.string().optional(),
  messages: z.array(messageSchema).optional().describe("Instructions, history, the request, then this turn"),
  toolDefinitions: z
    .array(z.object({ name: z.string(), description: z.string().optional(), parameters: z.unknown().optional() }))
    .optional(),
  sentAs: z.enum(MODES).optional(),
  inlineBecause: z.string().optional().describe("Why a pick went inline in another mode"),
  toolDefinitionsInferred: z.boolean().optional(),
  reportUrl: z.string().optional(),
  results: z.record(z.string(), resultSchema).optional().describe("Absent from the picks that `sample` prints"),
});
export const itemDocument = defineDocument(itemSchema);
export type Item = z.infer<typeof itemSchema>;

/** How the agent's last tick went. A fault that keeps a window for later leaves no summary, but shows here. */
export const statusSchema = z.object({
  format: z.literal(1),
  agent: z.string(),
  checkedAt: z.iso.datetime(),
  problem: z.string().nullable(),
});
export const statusDocument = defineDocument(statusSchema);
export type AgentStatus = z.infer<typeof statusSchema>;
