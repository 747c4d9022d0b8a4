// A window that an outage of the judge holds has no summary, so no detector sees it. The pipeline reports the outage
// here instead. It shares its incident with the detector of `judging_broken`, so that one outage is announced once.
import { updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { isoTime } from "../util/time.ts";
import {
  type Episode,
  endIncidents,
  type Ledger,
  liveDocument,
  liveKey,
  type LiveState,
  NEW_LIVE_STATE,
  openIncidents,
  replayEpisodes,
} from "./state.ts";

const KEY = JSON.stringify(["judging_broken"]);

export interface Outage {
  /** The start of the oldest window that it holds. */
  since: number;
  cause: string;
}

const markOpenIncident = (ledger: Ledger, outageSince: number | undefined): Ledger => ({
  ...ledger,
  incidents: ledger.incidents.map((one) =>
    one.key === KEY && one.until === undefined ? { ...one, outageSince } : one,
  ),
});

function openOutage({ ledger }: LiveState, { since, cause }: Outage, agent: string): Ledger {
  const message = `Judging is broken: windows are held, and will be judged when the judge answers again. Cause: ${cause}`;
  const episode: Episode = { key: KEY, since, alert: { kind: "judging_broken", message, since: isoTime(since) } };
  return markOpenIncident(openIncidents(ledger, [episode], agent), since);
}

/** Held plans also stop failing while they wait for a cap, so only a window with scores proves a recovery. */
function endOutage({ ledger, track }: LiveState, incident: Episode, since: number): Ledger | undefined {
  const until = track.windows.findLast(
    ({ to, measures, baselineOnly }) =>
      to > since && !baselineOnly && measures.some(({ source, scored }) => source === "evaluator" && scored > 0),
  )?.to;
  if (until === undefined) return undefined;
  const episodes: Episode[] = [{ ...incident, until, ending: "recovered" }, ...replayEpisodes(track)];
  return endIncidents(markOpenIncident(ledger, undefined), episodes, until);
}

/** Pass `undefined` when no plan meets an outage. Says whether anything changed, so that a notice may be waiting. */
export async function updateOutageIncident(state: Store, agent: string, outage: Outage | undefined): Promise<boolean> {
  let changed = false;
  await updateDocument(state, liveKey(agent), liveDocument, (live = NEW_LIVE_STATE) => {
    const incident = live.ledger.incidents.find(({ outageSince }) => outageSince !== undefined);
    let ledger: Ledger | undefined;
    if (outage && !incident) ledger = openOutage(live, outage, agent);
    if (!outage && incident) ledger = endOutage(live, incident, incident.outageSince!);
    changed = ledger !== undefined;
    return ledger && { ...live, ledger };
  });
  return changed;
}
