// The port through which the pipeline reads traces. files/ and logs/ implement it.
import { createHash } from "node:crypto";
import type { AgentMatch, TurnRules } from "../../config/agent.ts";
import { type Interaction, interactionKey } from "../../model/interaction.ts";
import { compareText, sumBy } from "../../util/collections.ts";
import { HOUR, type Window } from "../../util/time.ts";
import type { FoundFeedback } from "../evaluation-events.ts";
import { createPoolNotes } from "../notes.ts";
import type { AgentRequest } from "../requests.ts";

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
  /** Above this many interactions, only those of the traces with the smallest `hash_sha256(traceId)` are returned. */
  maxPool: number;
  earlierReads: EarlierRead[];
  signal?: AbortSignal;
}

export interface ScanResult {
  /** Interactions in the window, before thinning. */
  found: number;
  /** The sum of their `itemCount`. */
  traffic: number;
  /** With the unit `conversation`: how many of those found had a part in an earlier window. */
  resumed?: number;
  /** The agent's spans ingested in this window after their interaction had been read. */
  lateSpans: number;
  /** Notes for the user, such as unreadable spans, the agents seen in an empty window, or a missing role. */
  notes: string[];
}

export interface FeedbackRequest extends TraceScope {
  /** The agent's `feedbackNames`. */
  names: string[];
  /** Asks for the `unsigned` events too. */
  findsUnsigned?: boolean;
  signal?: AbortSignal;
}

export interface TraceSource {
  /** Passes each interaction of the pool to `take` once, and keeps none. It throws rather than give a partial pool. */
  scan(request: ScanRequest, take: (interaction: Interaction) => void): Promise<ScanResult>;
  /** Passes `take` each interaction of these traces that is found in window or horizon, in full and in any order, and keeps none. */
  read(
    scope: TraceScope & { signal?: AbortSignal },
    traceIds: string[],
    take: (interaction: Interaction) => void,
  ): Promise<void>;
  /** Finds the ratings that were ingested within the horizon on either side of the window. A source may lack it. */
  readFeedback?(request: FeedbackRequest): Promise<FoundFeedback>;
}

/** Keeps the values whose keys have the smallest SHA-256, as `hash_sha256` does in the Logs query. */
export function thin<T>(values: T[], limit: number, getKey: (value: T) => string): T[] {
  return values
    .map((value) => ({ value, hash: createHash("sha256").update(getKey(value)).digest("hex") }))
    .sort((a, b) => compareText(a.hash, b.hash))
    .slice(0, limit)
    .map(({ value }) => value);
}

/**
 * Returns from when on a trace's spans are read. An agent's span that began before `since` is very late or very long,
 * and the spans that came before it show whether its interaction is new.
 */
export const findLookBack = (since: number, startedAt: number): number =>
  startedAt < since ? startedAt - HOUR : since;

const getRequestKey = ({ interaction }: AgentRequest): string => interactionKey(interaction);

/** What the first count of a window took a trace for, or all of them together. */
export type FirstCount = Omit<ScanResult, "notes" | "resumed">;

/**
 * A source first counts one interaction for each trace in which the agent began in the window, since only a trace's
 * content tells its requests apart. This takes the pool's traces, passes on the requests that began in the window, and
 * corrects that count. If the traces were thinned, the correction is scaled up from the pool.
 */
export function createPoolCounter({ window, maxPool }: ScanRequest, take: (interaction: Interaction) => void) {
  const poolNotes = createPoolNotes();
  const extra: FirstCount = { found: 0, traffic: 0, lateSpans: 0 };
  let [traces, taken] = [0, 0];
  return {
    notes: () => poolNotes.notes(),
    add(counted: FirstCount, requests: AgentRequest[]): void {
      traces++;
      const here = requests.filter(({ ingestedAt }) => ingestedAt >= window.from && ingestedAt < window.to);
      extra.found += here.length - counted.found;
      extra.traffic += sumBy(here, ({ interaction }) => interaction.itemCount) - counted.traffic;
      // The spans of a new request are not late.
      if (here.length > 0) extra.lateSpans -= counted.lateSpans;
      for (const { interaction } of here.length > maxPool - taken ? thin(here, maxPool - taken, getRequestKey) : here) {
        taken++;
        poolNotes.add(interaction);
        take(interaction);
      }
    },
    /** `active` is the number of traces with a span of the agent in the window, before thinning. */
    correct(total: FirstCount, active: number): FirstCount {
      const add = (key: keyof FirstCount): number => total[key] + Math.round((extra[key] * active) / (traces || 1));
      return { found: add("found"), traffic: add("traffic"), lateSpans: Math.max(0, add("lateSpans")) };
    },
  };
}
