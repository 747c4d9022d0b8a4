// Decides how each subject is sent to Foundry (by trace id, by response id or inline), and packs them into runs.
import * as z from "zod";
import type { Agent } from "../../config/agent.ts";
import { FOUNDRY_LIMITS, judgeSamples } from "../../config/modes.ts";
import type { Interaction } from "../../model/interaction.ts";
import { type Mode, MODES } from "../../model/results.ts";
import { groupBy } from "../../util/collections.ts";
import { HOUR } from "../../util/time.ts";
import type { Subject } from "../judge.ts";
import { infersToolDefinitions, judgedRow, rowBytes, type TextColumn } from "./inline-row.ts";

const runRowSchema = z.object({
  key: z.string(),
  /** What Foundry's rows call it, where that is not the key: the response id. */
  joinOn: z.string().optional(),
  /** Where a trace gives several rows, only those of these spans count. */
  spanIds: z.array(z.string()).optional(),
  /** The agent as those spans name it, which need not be as the settings do: an id may be a GUID. */
  agentId: z.string().optional(),
  agentName: z.string().optional(),
  inlineBecause: z.string().optional(),
  toolDefinitionsInferred: z.boolean().optional(),
  /** The turn called no tool, so tool evaluators do not apply to it. */
  noToolCalls: z.boolean().optional(),
});
export type RunRow = z.infer<typeof runRowSchema>;

/** What one paid run judges. It is stored in the plan, so it holds no users' text. */
export const runInputSchema = z.object({
  sentAs: z.enum(MODES),
  /** Empty where Foundry samples. */
  rows: z.array(runRowSchema),
  /** The names of the agent's evaluators that this run uses. */
  evaluators: z.array(z.string()),
  /** Its rows have the column `context`. Those without go in other runs, because a run has one mapping. */
  hasContext: z.boolean().optional(),
});
export type RunInput = z.infer<typeof runInputSchema>;

export interface SplitOptions {
  now: number;
  /** For a second try: whatever has an interaction goes inline. */
  inline?: boolean;
  /** Only these of the agent's evaluators. */
  evaluators?: string[];
  /** They count towards the size of an inline row. */
  textColumns?: TextColumn[];
}

/** How a subject goes, without its text. */
export interface Routed {
  sentAs: Mode;
  row: RunRow;
  bytes: number;
  hasContext?: boolean;
  /** The names of the evaluators that are skipped for it. */
  skipped?: string[];
}

/** The lookback is sent with an hour to spare, and a plan may wait another before it starts. */
const OLDEST_BY_ID_MS = (FOUNDRY_LIMITS.lookbackHours - 2) * HOUR;

function inlineReason(mode: Mode, interaction: Interaction, responseId: string | undefined, options: SplitOptions) {
  if (interaction.context) return "retrieved_context";
  if (interaction.expected) return "expected_answer";
  if (mode === "responses") return responseId ? undefined : "no_response_id";
  return interaction.obstacle ?? (options.now - interaction.startedAt > OLDEST_BY_ID_MS ? "too_old" : undefined);
}

export function routeSubject(mode: Mode, subject: Subject, options: SplitOptions): Routed {
  const { key, interaction } = subject;
  const traceId = subject.traceId ?? interaction?.traceId;
  const responseId = subject.responseId ?? interaction?.responseId;
  const row: RunRow = { key, ...(interaction?.toolCalls.length === 0 && { noToolCalls: true }) };

  if (interaction) {
    if (mode !== "inline") {
      const because = inlineReason(mode, interaction, responseId, options) ?? (options.inline ? "retry" : undefined);
      if (because) row.inlineBecause = because;
    }
    if (mode === "inline" || row.inlineBecause) {
      if (infersToolDefinitions(interaction)) row.toolDefinitionsInferred = true;
      const bytes = rowBytes(judgedRow(key, interaction, options.textColumns));
      return { sentAs: "inline", row, bytes, ...(interaction.context && { hasContext: true }) };
    }
    row.spanIds = interaction.spanIds;
    if (interaction.agentId) row.agentId = interaction.agentId;
    if (interaction.agentName) row.agentName = interaction.agentName;
  }
  // A pick that could not be read again is left out when its run starts. It never goes by id against the mode.
  if (mode === "inline" && subject.wasRead) return { sentAs: "inline", row, bytes: 0 };
  const byResponse = responseId !== undefined && (mode === "responses" || traceId === undefined);
  const id = (byResponse ? responseId : traceId) ?? key;
  if (id !== key) row.joinOn = id;
  return { sentAs: byResponse ? "responses" : "traces", row, bytes: 0 };
}

/** First fit. A row past the row limit gets a run of its own, so that its refusal takes no others with it. */
function pack(routed: Routed[], maxRows: number): RunRow[][] {
  const bins: { rows: RunRow[]; room: number }[] = [];
  const open: typeof bins = [];
  for (const { row, bytes } of routed) {
    if (bytes > FOUNDRY_LIMITS.bytesPerRow) {
      bins.push({ rows: [row], room: 0 });
      continue;
    }
    let bin = open.find(({ room }) => room >= bytes);
    if (!bin) {
      bin = { rows: [], room: FOUNDRY_LIMITS.inlineBytesPerRun };
      bins.push(bin);
      open.push(bin);
    }
    bin.room -= bytes;
    if (bin.rows.push(row) >= maxRows) open.splice(open.indexOf(bin), 1);
  }
  return bins.map(({ rows }) => rows);
}

/** Puts each subject in one run, unless all its evaluators are skipped. Subjects given in a mode where Foundry samples go as in `traces`. */
export function splitIntoRuns(agent: Agent, routed: Routed[], options: SplitOptions): RunInput[] {
  const evaluators = agent.evaluators
    .map(({ name }) => name)
    .filter((name) => options.evaluators?.includes(name) ?? true);
  if (judgeSamples(agent.mode) && routed.length === 0) return [{ sentAs: agent.mode, rows: [], evaluators }];
  const groups = groupBy(routed, ({ sentAs, hasContext, skipped }) => JSON.stringify([sentAs, hasContext, skipped]));
  return [...groups.values()].flatMap((group) => {
    const { sentAs, hasContext, skipped = [] } = group[0]!;
    const asked = evaluators.filter((name) => !skipped.includes(name));
    if (asked.length === 0) return [];
    const maxRows = Math.min(
      agent.rowsPerRun,
      sentAs === "traces" ? FOUNDRY_LIMITS.traceIdsPerRun : FOUNDRY_LIMITS.rowsPerRun,
    );
    return pack(group, maxRows).map((rows) => ({ sentAs, rows, evaluators: asked, ...(hasContext && { hasContext }) }));
  });
}
