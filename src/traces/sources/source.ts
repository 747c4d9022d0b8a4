// The port through which the pipeline reads traces. files/ and logs/ implement it.
import { createHash } from "node:crypto";
import type { AgentMatch, TurnRules } from "../../config/agent.ts";
import type { Interaction } from "../../model/interaction.ts";
import { compareText } from "../../util/collections.ts";
import type { Window } from "../../util/time.ts";

export interface TraceScope {
  match: AgentMatch;
  rules?: TurnRules;
  /** The window is in ingestion time. An interaction belongs to the one in which its first agent span was ingested. */
  window: Window;
  /** How far before the window to look for that first span, and for the trace's other spans. */
  horizonMs: number;
}

/** An earlier window, and when it was read. A span of its interactions that was ingested after that was never seen. */
export interface EarlierRead extends Window {
  readAt: number;
}

export interface ScanRequest extends TraceScope {
  /** Above this many interactions, only those with the smallest `hash_sha256(traceId)` are returned. */
  maxPool: number;
  earlierReads: EarlierRead[];
  signal?: AbortSignal;
}

export interface ScanResult {
  /** Interactions in the window, before thinning. */
  found: number;
  /** The sum of their `itemCount`. */
  traffic: number;
  /** The agent's spans ingested in this window after their interaction had been read. */
  lateSpans: number;
  /** Notes for the user, such as unreadable spans, the agents seen in an empty window, or a missing role. */
  notes: string[];
}

export interface TraceSource {
  /** Passes each interaction of the pool to `take` once, and keeps none. It throws rather than give a partial pool. */
  scan(request: ScanRequest, take: (interaction: Interaction) => void): Promise<ScanResult>;
  /** Passes `take` each of these traces that is found in window or horizon, in full and in any order, and keeps none. */
  read(
    scope: TraceScope & { signal?: AbortSignal },
    traceIds: string[],
    take: (interaction: Interaction) => void,
  ): Promise<void>;
}

/** Keeps the traces whose ids have the smallest SHA-256, as `hash_sha256` does in the Logs query. */
export function thin<T extends { traceId: string }>(traces: T[], maxPool: number): T[] {
  if (traces.length <= maxPool) return traces;
  return traces
    .map((trace) => ({ trace, hash: createHash("sha256").update(trace.traceId).digest("hex") }))
    .sort((a, b) => compareText(a.hash, b.hash))
    .slice(0, maxPool)
    .map(({ trace }) => trace);
}
