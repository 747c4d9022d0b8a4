import type { AgentMatch } from "../../../config/agent.ts";
import { compareText } from "../../../util/collections.ts";
import { digest } from "../../../util/digest.ts";
import type { Window } from "../../../util/time.ts";
import { agentNameOf } from "../../match.ts";
import { emptyWindowNote } from "../../notes.ts";
import type { TraceSource } from "../source.ts";
import { indexFiles, type TraceFileOptions } from "./index-files.ts";
import { fileSource, seenIn } from "./scan.ts";
import { openShelf } from "./shelf.ts";
import { TraceIndex } from "./trace-index.ts";

export interface TraceFiles extends TraceSource {
  /** Of the files' contents, whatever their names and order. */
  digest: string;
  /** The range that holds every span's end; undefined if there is no span. */
  window: Window | undefined;
  /** Every agent in the files, by name. */
  agents: { name: string; match: AgentMatch }[];
  /** Why there is no agent, if there is none. */
  notes: string[];
  close(): Promise<void>;
}

function agentsIn(index: TraceIndex): TraceFiles["agents"] {
  const names = new Set<string>();
  for (const { sightings } of index.traces.values()) for (const sighting of sightings) names.add(agentNameOf(sighting));
  names.delete("");
  return [...names].sort(compareText).map((name) => ({ name, match: { name } }));
}

/** Opens exported traces, in any mix of the known forms, as one source. Throws UsageError for a file it cannot read. */
export async function openTraceFiles(paths: string[], options: TraceFileOptions = {}): Promise<TraceFiles> {
  const shelf = openShelf();
  const index = new TraceIndex(shelf);
  const digests = await indexFiles(index, shelf, paths, options).catch((error: unknown) => {
    shelf.close();
    throw error;
  });
  const window = index.window();
  const agents = agentsIn(index);
  const whyNone = (): string =>
    window ? emptyWindowNote({}, seenIn(index, window)) : `There are no spans in ${paths.join(", ")}.`;
  return {
    ...fileSource(index, options.progress),
    // The same dates give another window under another --date-order.
    digest: digest([digests, window]),
    window,
    agents,
    notes: agents.length > 0 ? [] : [whyNone(), ...index.notes()],
    close: async () => shelf.close(),
  };
}
