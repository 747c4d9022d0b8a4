import type { AgentMatch } from "../../config/agent.ts";
import type { Interaction } from "../../model/interaction.ts";
import type { Window } from "../../util/time.ts";

export interface TraceScope {
  match: AgentMatch;
  /** In ingestion time. An interaction belongs to the window in which its agent's first span was ingested. */
  window: Window;
  /** How far before the window to look for that first span, and for the trace's other spans. */
  horizonMs: number;
}

/** Interactions of this earlier stretch were read at `readAt`; a span ingested after that was never seen. */
export interface EarlierRead extends Window {
  readAt: number;
}

export interface ScanRequest extends TraceScope {
  /** Above this, only the interactions with the smallest `hash_sha256(traceId)`, as hex text, are handed over. */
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
  /** Unreadable spans, the agents seen in an empty window, a role that seems to be missing. */
  notes: string[];
}

export interface TraceSource {
  /** Hands each interaction of the pool to `take` once and keeps none. Throws rather than give a partial pool. */
  scan(request: ScanRequest, take: (interaction: Interaction) => void): Promise<ScanResult>;
  /** Reads these traces in full, wherever in window or horizon they began. Ids that are not found are left out. */
  read(scope: TraceScope & { signal?: AbortSignal }, traceIds: string[]): Promise<Interaction[]>;
}
