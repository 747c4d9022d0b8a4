// Reads some of an agent's traces for `init`, and keeps only counts and names.
import type { Agent } from "../config/agent.ts";
import { REDACTION_KINDS, type RedactionKind } from "../config/redaction.ts";
import { type Interaction, NO_TIME } from "../model/interaction.ts";
import { EVERY_ATTRIBUTE } from "../traces/dimensions.ts";
import { DETECTORS } from "../traces/redaction/detectors.ts";
import type { TraceSource } from "../traces/sources/source.ts";
import { digest } from "../util/digest.ts";
import { asText } from "../util/text.ts";
import { HOUR, type Window } from "../util/time.ts";

const TURNS_READ = 500;

export interface AgentSurvey {
  /** The turns in the period, and how many of them were read. The counts below are of those read. */
  found: number;
  read: number;
  /** False if the traces give no times, as in a file of conversations. */
  hasTimes: boolean;
  withConversationId: number;
  /** Turns that follow another in their conversation. */
  followUps: number;
  withTools: number;
  withContext: number;
  personalData: Set<RedactionKind>;
  /** For each attribute, how many turns have each value. */
  attributes: Map<string, Map<string, number>>;
  notes: string[];
}

const listTexts = ({ query, response, context = [] }: Interaction): string[] => [
  // An address in the instructions is the operator's own.
  ...[...query, ...response]
    .filter(({ role }) => role !== "system")
    .flatMap(({ parts }) => parts)
    .map((part) => asText(part.type === "text" ? part.text : part.type === "tool_call" ? part.arguments : part.result)),
  ...context,
];

export async function surveyAgent(source: TraceSource, agent: Agent, window: Window): Promise<AgentSurvey> {
  const detectors = await Promise.all(REDACTION_KINDS.map(async (kind) => ({ kind, detect: await DETECTORS[kind]() })));
  const counts = { read: 0, withConversationId: 0, followUps: 0, withTools: 0, withContext: 0, hasTimes: false };
  const personalData = new Set<RedactionKind>();
  const attributes: AgentSurvey["attributes"] = new Map();
  const [conversations, searched] = [new Set<string>(), new Set<string>()];

  function add(turn: Interaction): void {
    const { conversationId, query, toolCalls, context, dimensions = {}, startedAt } = turn;
    counts.read++;
    counts.hasTimes ||= startedAt >= NO_TIME + HOUR;
    counts.withTools += Number(toolCalls.length > 0);
    counts.withContext += Number(context !== undefined);
    if (conversationId !== undefined) {
      counts.withConversationId++;
      const hasHistory = query.filter(({ role }) => role === "user").length > 1;
      counts.followUps += Number(hasHistory || conversations.has(conversationId));
      conversations.add(conversationId);
    }
    // Each turn repeats the history of its conversation.
    for (const text of listTexts(turn).filter((one) => !searched.has(digest(one)))) {
      searched.add(digest(text));
      for (const { kind, detect } of detectors)
        if (!personalData.has(kind) && [...detect(text, "")].length > 0) personalData.add(kind);
    }
    for (const [name, value] of Object.entries(dimensions).filter(([name]) => name.startsWith(EVERY_ATTRIBUTE))) {
      const key = name.slice(EVERY_ATTRIBUTE.length);
      const values = attributes.get(key) ?? attributes.set(key, new Map()).get(key)!;
      values.set(String(value), (values.get(String(value)) ?? 0) + 1);
    }
  }

  const rules = { ...agent, unit: "turn", dimensions: { [EVERY_ATTRIBUTE]: "" } } as const;
  const scope = { match: agent.match, rules, window, horizonMs: agent.horizonHours * HOUR };
  const { found, notes } = await source.scan({ ...scope, maxPool: TURNS_READ, earlierReads: [] }, add);
  return { ...counts, found, personalData, attributes, notes };
}
