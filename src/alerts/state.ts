// A late window can change what a replay shows. The ledger remembers what people were told, so that each incident
// is announced once and ended once all the same.
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { openObject } from "../model/open-schemas.ts";
import { type Alert, alertSchema } from "../model/results.ts";
import { keySegment } from "../storage/store.ts";
import { digest } from "../util/digest.ts";
import type { Figures } from "./figures.ts";
import { NEW_TRACK, observe, type Track, trackSchema } from "./monitor.ts";
import { type Keyed, openAlerts } from "./open-alerts.ts";
import { outlasted } from "./rate-detectors.ts";

const KEPT_ENDED_INCIDENTS = 100;
/** Months of notices. Beyond this, a webhook that stays down loses the oldest. */
const MAX_WAITING_NOTICES = 500;

const endingSchema = z.enum(["recovered", "new_level", "settings_changed", "withdrawn"]);
export type Ending = z.infer<typeof endingSchema>;

const incidentSchema = openObject({
  id: z.string(),
  key: z.string(),
  since: z.number(),
  until: z.number().optional(),
  alert: alertSchema,
});
type Incident = z.infer<typeof incidentSchema>;

const waitingSchema = openObject({
  incident: z.string(),
  alert: alertSchema,
  ending: endingSchema.optional(),
  logged: z.boolean().optional(),
});
export type Waiting = z.infer<typeof waitingSchema>;

export const ledgerSchema = openObject({
  opened: z.number(),
  incidents: z.array(incidentSchema),
  waiting: z.array(waitingSchema),
});
export type Ledger = z.infer<typeof ledgerSchema>;

export const NEW_LEDGER: Ledger = { opened: 0, incidents: [], waiting: [] };

/** An incident as a replay shows it. */
export interface Episode extends Keyed {
  until?: number;
  ending?: Ending;
}

function endingOf({ key, since, alert }: Keyed, window: Figures): Ending {
  if (alert.kind === "regression" || alert.kind === "floor" || alert.kind === "safety") {
    const now = window.evaluators.find(({ name }) => name === alert.evaluator);
    if (!now || (alert.kind !== "safety" && !key.endsWith(`${JSON.stringify(now.series)}]`))) return "settings_changed";
    if (alert.kind === "floor" && now.floor !== alert.floor) return "settings_changed";
  }
  const isDrop = alert.kind === "regression" || alert.kind === "broken_traces";
  return isDrop && outlasted(since, window) ? "new_level" : "recovered";
}

export function episodesOf(track: Track): Episode[] {
  const ended: Episode[] = [];
  let monitor = track.checkpoint;
  let open = openAlerts(monitor);
  for (const window of track.windows) {
    monitor = observe(monitor, window);
    const next = openAlerts(monitor);
    const gone = open.filter(({ key }) => !next.some((alert) => alert.key === key));
    ended.push(...gone.map((alert) => ({ ...alert, until: window.to, ending: endingOf(alert, window) })));
    open = next;
  }
  return [...ended, ...open];
}

const overlap = (a: Episode, b: Episode): boolean =>
  a.key === b.key && a.since < (b.until ?? Infinity) && b.since < (a.until ?? Infinity);

const isOpen = ({ until }: Episode): boolean => until === undefined;

/** Ends the incidents that a replay of all kept windows no longer shows as open. */
export function withEndings(ledger: Ledger, episodes: Episode[], now: number): Ledger {
  const waiting = [...ledger.waiting];
  const incidents = ledger.incidents.map((incident): Incident => {
    if (!isOpen(incident)) return incident;
    const last = episodes.findLast((episode) => overlap(episode, incident));
    if (last && isOpen(last)) return incident;
    waiting.push({ incident: incident.id, alert: incident.alert, ending: last?.ending ?? "withdrawn" });
    return { ...incident, until: last?.until ?? now };
  });
  return { ...ledger, incidents, waiting };
}

/** Announces the episodes that are news. One that was over before anyone saw it is announced and ended at once. */
export function withOpenings(ledger: Ledger, episodes: Episode[], agent: string): Ledger {
  let { opened } = ledger;
  const incidents = [...ledger.incidents];
  const waiting = [...ledger.waiting];
  for (const episode of episodes) {
    if (incidents.some((known) => overlap(known, episode) && (isOpen(known) || !isOpen(episode)))) continue;
    const { key, since, until, alert, ending } = episode;
    const id = digest([agent, key, since, opened++]);
    incidents.push({ id, key, since, until, alert });
    waiting.push({ incident: id, alert }, ...(ending ? [{ incident: id, alert, ending }] : []));
  }
  const ended = incidents.filter((incident) => !isOpen(incident)).slice(-KEPT_ENDED_INCIDENTS);
  return { opened, incidents: [...ended, ...incidents.filter(isOpen)], waiting: waiting.slice(-MAX_WAITING_NOTICES) };
}

export const anyOpen = (ledger: Ledger): boolean => ledger.incidents.some(isOpen);

export const alertsOf = (alerts: Keyed[]): Alert[] => alerts.map(({ alert }) => alert);

export const liveKey = (agent: string): string => `alerts/${keySegment(agent)}/live.json`;
export const backfillKey = (agent: string): string => `alerts/${keySegment(agent)}/backfill.json`;

/** One document, so that an incident and its notice are stored by the same write. */
export const liveSchema = openObject({
  format: z.literal(1),
  track: trackSchema,
  ledger: ledgerSchema,
  /** Who is sending the waiting notices. */
  claim: openObject({ by: z.string(), until: z.number() }).optional(),
});
export const liveDocument = defineDocument(liveSchema);
export type Live = z.infer<typeof liveSchema>;

export const NEW_LIVE: Live = { format: 1, track: NEW_TRACK, ledger: NEW_LEDGER };

/** A track for each stretch of the past that was backfilled of late, the last used first. */
export const backfillSchema = openObject({ format: z.literal(1), tracks: z.array(trackSchema) });
export const backfillDocument = defineDocument(backfillSchema);
export type Backfill = z.infer<typeof backfillSchema>;
