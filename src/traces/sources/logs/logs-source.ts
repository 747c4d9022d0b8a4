import type { Interaction } from "../../../model/interaction.ts";
import { emptyWindowNote, poolNotes } from "../../notes.ts";
import type { TraceScope, TraceSource } from "../source.ts";
import { asking } from "./asking.ts";
import { idBatchesOf } from "./batches.ts";
import { fetchInteractions } from "./fetching.ts";
import { listTraces } from "./listing.ts";
import { logsClient, type LogsOptions } from "./logs-client.ts";
import { seenIn } from "./seen.ts";

export type { LogsOptions } from "./logs-client.ts";
export { surveyTraces, type TraceSurvey } from "./survey.ts";

const withHorizon = ({ window, horizonMs }: TraceScope) => ({ from: window.from - horizonMs, to: window.to });

/** Reads the traces of one Application Insights resource. */
export function logsSource(options: LogsOptions): TraceSource {
  const client = logsClient(options);
  return {
    async scan(request, take) {
      const { match, window, maxPool, earlierReads, signal } = request;
      const reach = withHorizon(request);
      const { ask, notes } = asking(client, reach, signal);
      const selection = { match, window, since: reach.from, limit: maxPool, earlierReads };
      const listing = await listTraces(ask, selection);
      const pool = poolNotes();
      const fetchNotes = await fetchInteractions(ask, listing, selection, (interaction) => {
        pool.add(interaction);
        take(interaction);
      });
      const { found, traffic, lateSpans } = listing;
      const explained = found === 0 ? [emptyWindowNote(match, await seenIn(ask, window))] : pool.notes();
      return { found, traffic, lateSpans, notes: [...fetchNotes, ...explained, ...notes] };
    },

    async read(scope, wanted) {
      const window = withHorizon(scope);
      const { ask } = asking(client, window, scope.signal);
      const read = new Map<string, Interaction>();
      const ids = [...new Set(wanted)];
      for (const traceIds of idBatchesOf(ids)) {
        const selection = { match: scope.match, window, since: window.from, limit: traceIds.length, traceIds };
        const listing = await listTraces(ask, { ...selection, earlierReads: [] });
        await fetchInteractions(ask, listing, selection, (one) => read.set(one.traceId, one));
      }
      return ids.flatMap((id) => read.get(id) ?? []);
    },
  };
}
