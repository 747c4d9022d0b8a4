// Presents a replay's attempts as traces, so that they are checked, judged and stored like any suite.
import type { Agent } from "../config/agent.ts";
import type { Interaction } from "../model/interaction.ts";
import { CASE } from "../releases/cases.ts";
import { assembleRequest } from "../traces/assemble.ts";
import { readTranscript } from "../traces/sources/files/transcripts.ts";
import type { TraceSource } from "../traces/sources/source.ts";
import type { Span } from "../traces/span.ts";
import { groupBy } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { asText } from "../util/text.ts";
import type { Played } from "./attempt.ts";

/** Like `[image]`, this stands for what has no text, so that a judge does not take the turn for a broken one. */
const DIVERGED = {
  role: "assistant",
  content:
    "[The replay stops here, as no result was recorded for this call. That is no fault of the agent's: " +
    "judge what it did up to and including the call.]",
};

export interface Replay {
  agent: Agent;
  version: string;
  startedAt: number;
}

export function toReplayed({ agent, version, startedAt }: Replay, played: Played): Interaction {
  const { case: one, traceId, messages, diverged, failure } = played;
  const row = {
    id: traceId,
    agent: agent.name,
    version,
    system: one.instructions ?? undefined,
    query: one.messages,
    tools: one.tools,
    conversation_id: one.conversation_id,
    dimensions: one.dimensions,
    response: diverged === undefined ? messages : [...messages, DIVERGED],
  };
  const trace: Span[] = [];
  readTranscript(row, {
    take: (read) => read?.kind === "span" && trace.push(read.span),
    nextTranscript: () => ({ place: 0, agent: agent.name }),
    openTranscripts: new Set(),
  });
  const { interaction } = assembleRequest({ trace, agents: trace, promoted: false }, agent);
  return {
    ...interaction,
    startedAt,
    latencyMs: undefined,
    dimensions: { ...interaction.dimensions, [CASE]: digest([one.id, one.messages]) },
    expected: asText(one.expected ?? "") || undefined,
    context: one.context?.length ? one.context : undefined,
    // The target's whole reply is known, so an empty one is the target's fault and not that of its telemetry.
    withheld: undefined,
    failed: failure !== undefined,
    replay: { of: one.trace_id, diverged },
  };
}

export function replaySource(replay: Replay, played: Played[]): TraceSource {
  const byId = new Map(played.map((one) => [one.traceId, one]));
  return {
    async scan(_request, take) {
      for (const one of played) take(toReplayed(replay, one));
      const failures = played.flatMap(({ failure }) => failure ?? []);
      const notes = [...groupBy(failures, String)].map(
        ([why, { length }]) => `The target failed ${length} of ${played.length} attempts: ${why}.`,
      );
      return { found: played.length, traffic: played.length, lateSpans: 0, notes };
    },
    async read(_scope, traceIds, take) {
      for (const one of new Set(traceIds.flatMap((id) => byId.get(id) ?? []))) take(toReplayed(replay, one));
    },
  };
}
