import { setImmediate } from "node:timers/promises";
import type { Interaction } from "../../../model/interaction.ts";
import { sumBy } from "../../../util/collections.ts";
import type { Progress } from "../../../util/log.ts";
import type { Window } from "../../../util/time.ts";
import { assemble } from "../../assemble.ts";
import { identityMatches, matchesAgent } from "../../match.ts";
import { emptyWindowNote, poolNotes, type Seen } from "../../notes.ts";
import { thin } from "../../thinning.ts";
import type { TraceScope, TraceSource } from "../source.ts";
import { type IndexedTrace, sightingOf, type TraceIndex } from "./trace-index.ts";

/** Between batches the progress line is drawn and an abort is noticed. */
const TRACES_PER_BATCH = 500;

const holds = ({ from, to }: Window, instant: number): boolean => instant >= from && instant < to;

export function seenIn(index: TraceIndex, window: Window): Seen {
  const sightings = [...index.traces.values()].flatMap((trace) => trace.sightings);
  return {
    agents: sightings
      .filter(({ endedAt }) => holds(window, endedAt))
      .map(({ id, name, label }) => ({ id, name: name || label })),
    spans: sumBy(index.spanEnds, (end) => Number(holds(window, end))),
  };
}

/** The traffic that a trace stands for, or 0 if its agent's first span did not end in the window. */
function trafficOf(index: TraceIndex, trace: IndexedTrace, { match, window, horizonMs }: TraceScope): number {
  let sightings = trace.sightings.filter((sighting) => identityMatches(sighting, match));
  if (!sightings.some(({ endedAt }) => holds(window, endedAt))) return 0;
  if (match.attributes) {
    sightings = index
      .spansOf(trace)
      .filter((span) => matchesAgent(span, match))
      .map(sightingOf);
  }
  const recent = sightings.filter(({ endedAt }) => endedAt >= window.from - horizonMs);
  const beganHere =
    recent.some(({ endedAt }) => endedAt < window.to) && recent.every(({ endedAt }) => endedAt >= window.from);
  return beganHere ? recent.reduce((most, { itemCount }) => Math.max(most, itemCount), 1) : 0;
}

/** Serves indexed files as the Logs API would, with a span's end for its ingestion time. */
export function fileSource(index: TraceIndex, progress?: Progress): TraceSource {
  async function assembleEach(
    traces: IndexedTrace[],
    { match, window, horizonMs, signal }: TraceScope & { signal?: AbortSignal },
    take: (interaction: Interaction) => void,
  ): Promise<void> {
    for (const [done, trace] of traces.entries()) {
      if (done % TRACES_PER_BATCH === 0) {
        if (done > 0) progress?.("Reading interactions", done, traces.length);
        await setImmediate();
        signal?.throwIfAborted();
      }
      const spans = index.spansOf(trace).filter(({ endedAt }) => endedAt >= window.from - horizonMs);
      const interaction = assemble(spans, match);
      if (interaction) take(interaction);
    }
  }

  return {
    async scan(request, take) {
      const found: IndexedTrace[] = [];
      let traffic = 0;
      for (const trace of index.traces.values()) {
        const count = trafficOf(index, trace, request);
        if (count > 0) found.push(trace);
        traffic += count;
      }
      const pool = poolNotes();
      await assembleEach(thin(found, request.maxPool), request, (interaction) => {
        pool.add(interaction);
        take(interaction);
      });
      const notes = found.length > 0 ? pool.notes() : [emptyWindowNote(request.match, seenIn(index, request.window))];
      // Every span of a file is there from the start, so none comes after its interaction was read.
      return { found: found.length, traffic, lateSpans: 0, notes: [...notes, ...index.notes()] };
    },

    async read(scope, traceIds) {
      const interactions: Interaction[] = [];
      const traces = [...new Set(traceIds)].flatMap((id) => index.traces.get(id) ?? []);
      await assembleEach(traces, scope, (interaction) => interactions.push(interaction));
      return interactions;
    },
  };
}
