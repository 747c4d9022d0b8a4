// The stored alert state. A late window can change what a replay shows, so a ledger records which incidents were
// announced, and each is opened once and ended once.
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { openEnum, openObject } from "../model/open-schemas.ts";
import { ALERT_KINDS, alertSchema } from "../model/results.ts";
import { ofSource } from "../results/measure.ts";
import { keySegment } from "../storage/store.ts";
import { digest } from "../util/digest.ts";
import type { WindowFigures } from "./figures.ts";
import { joinMeasures } from "./migrate.ts";
import { type Monitor, NEW_TRACK, observe, type Track, trackSchema } from "./monitor.ts";
import { listOpenAlerts, type OpenAlert } from "./open-alerts.ts";
import { hasBecomeBaseline } from "./rate-detectors.ts";

const KEPT_ENDED_INCIDENTS = 100;
/** This is months of notices. Beyond it, the oldest are lost if the webhook stays down. */
const MAX_WAITING_NOTICES = 500;

const endingSchema = openEnum(["recovered", "new_level", "settings_changed", "withdrawn"]);
export type Ending = z.infer<typeof endingSchema>;

const incidentSchema = openObject({
  id: z.string(),
  key: z.string(),
  since: z.number(),
  until: z.number().optional(),
  alert: alertSchema,
  /** Set while an outage of the judge keeps the incident open, whatever a replay shows. */
  outageSince: z.number().optional(),
});
type Incident = z.infer<typeof incidentSchema>;

const pendingNoticeSchema = openObject({
  incident: z.string(),
  alert: alertSchema,
  ending: endingSchema.optional(),
  until: z.number().optional(),
  logged: z.boolean().optional(),
});
export type PendingNotice = z.infer<typeof pendingNoticeSchema>;

export const ledgerSchema = openObject({
  /** How many incidents were ever opened, which makes their ids unique. */
  opened: z.number(),
  incidents: z.array(incidentSchema),
  waiting: z.array(pendingNoticeSchema),
});
export type Ledger = z.infer<typeof ledgerSchema>;

export const NEW_LEDGER: Ledger = { opened: 0, incidents: [], waiting: [] };

/** An incident as a replay shows it. */
export interface Episode extends OpenAlert {
  until?: number;
  ending?: Ending;
}

function classifyEnding({ key, since, alert }: OpenAlert, window: WindowFigures, before: Monitor): Ending {
  if (alert.kind === "broken_traces" && window.unit !== before.unit) return "settings_changed";
  if (["regression", "check_regression", "floor", "safety"].includes(alert.kind)) {
    const candidates = alert.kind === "check_regression" ? ofSource(window.measures, "check") : window.measures;
    const now = candidates.find(({ name }) => name === alert.evaluator);
    if (!now || (alert.kind !== "safety" && !key.endsWith(`${JSON.stringify(now.series)}]`))) return "settings_changed";
    if (alert.kind === "floor" && now.floor !== alert.floor) return "settings_changed";
  }
  const isDrop = ["regression", "check_regression", "broken_traces"].includes(alert.kind);
  return isDrop && hasBecomeBaseline(since, window) ? "new_level" : "recovered";
}

export function replayEpisodes(track: Track): Episode[] {
  const ended: Episode[] = [];
  let monitor = track.checkpoint;
  let open = listOpenAlerts(monitor);
  for (const window of track.windows) {
    const before = monitor;
    monitor = observe(before, window);
    const next = listOpenAlerts(monitor);
    const gone = open.filter(({ key }) => !next.some((alert) => alert.key === key));
    // A further drop ends as the first one does.
    const findFirst = ({ alert }: OpenAlert) =>
      gone.find((one) => one.alert.kind === alert.kind && one.alert.evaluator === alert.evaluator)!;
    ended.push(
      ...gone.map((alert) => ({
        ...alert,
        until: window.to,
        ending: classifyEnding(findFirst(alert), window, before),
      })),
    );
    open = next;
  }
  return [...ended, ...open];
}

const overlap = (a: Episode, b: Episode): boolean =>
  a.key === b.key && a.since < (b.until ?? Infinity) && b.since < (a.until ?? Infinity);

const isOpen = ({ until }: Episode): boolean => until === undefined;

/** Ends the incidents that a replay of all kept windows no longer shows as open. */
export function endIncidents(ledger: Ledger, episodes: Episode[], now: number): Ledger {
  const waiting = [...ledger.waiting];
  const incidents = ledger.incidents.map((incident): Incident => {
    // A kind from a later release has no detector here, so no replay can show that it has ended.
    if (!isOpen(incident) || !ALERT_KINDS.some((kind) => kind === incident.alert.kind)) return incident;
    if (incident.outageSince !== undefined) return incident;
    const last = episodes.findLast((episode) => overlap(episode, incident));
    if (last && isOpen(last)) return incident;
    const until = last?.until ?? now;
    waiting.push({ incident: incident.id, alert: incident.alert, ending: last?.ending ?? "withdrawn", until });
    return { ...incident, until };
  });
  return { ...ledger, incidents, waiting };
}

/** Opens an incident for each new episode. One that is already over is opened and ended at once. */
export function openIncidents(ledger: Ledger, episodes: Episode[], agent: string): Ledger {
  let { opened } = ledger;
  const incidents = [...ledger.incidents];
  const waiting = [...ledger.waiting];
  for (const episode of episodes) {
    if (incidents.some((known) => overlap(known, episode) && (isOpen(known) || !isOpen(episode)))) continue;
    const { key, since, until, alert, ending } = episode;
    const id = digest([agent, key, since, opened++]);
    incidents.push({ id, key, since, until, alert });
    waiting.push({ incident: id, alert }, ...(ending ? [{ incident: id, alert, ending, until }] : []));
  }
  const ended = incidents.filter((incident) => !isOpen(incident)).slice(-KEPT_ENDED_INCIDENTS);
  return {
    ...ledger,
    opened,
    incidents: [...ended, ...incidents.filter(isOpen)],
    waiting: waiting.slice(-MAX_WAITING_NOTICES),
  };
}

export const hasOpenIncident = (ledger: Ledger): boolean => ledger.incidents.some(isOpen);

const ALERTS_PREFIX = "alerts/";
export const liveKey = (agent: string): string => `${ALERTS_PREFIX}${keySegment(agent)}/live.json`;
export const adoptedKey = (agent: string): string => `${ALERTS_PREFIX}${keySegment(agent)}/adopted.json`;
export const backfillKey = (agent: string): string => `${ALERTS_PREFIX}${keySegment(agent)}/backfill.json`;

/** The live state is one document, so that an incident and its notice are stored by the same write. */
export const liveSchema = openObject({
  format: z.literal(2),
  track: trackSchema,
  ledger: ledgerSchema,
  /** The lease of the worker that is sending the waiting notices. */
  claim: openObject({ by: z.string(), until: z.number() }).optional(),
});
export const liveDocument = defineDocument(liveSchema, [joinMeasures]);
export type LiveState = z.infer<typeof liveSchema>;

export const NEW_LIVE_STATE: LiveState = { format: 2, track: NEW_TRACK, ledger: NEW_LEDGER };

/** One track for each period that was recently backfilled, the most recently used first. */
export const backfillSchema = openObject({ format: z.literal(2), tracks: z.array(trackSchema) });
export const backfillDocument = defineDocument(backfillSchema, [joinMeasures]);
export type BackfillState = z.infer<typeof backfillSchema>;
