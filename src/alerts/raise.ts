// The entry point of the alerts: adds a finished run to the agent's stored alert state.
import type { Agent } from "../config/agent.ts";
import type { Alert, Item, Summary } from "../model/results.ts";
import { findMeasure } from "../results/measure.ts";
import { toRun } from "../results/run.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { DAY } from "../util/time.ts";
import { loadAdoption, recordAdoption } from "./adopted.ts";
import type { Diagnoser } from "./diagnosis.ts";
import { createExplainer, type Explainer } from "./explainer.ts";
import { type WindowFigures, extractFigures } from "./figures.ts";
import {
  type Monitor,
  replayUntil,
  NEW_MONITOR,
  NEW_TRACK,
  observe,
  canReplay,
  type Track,
  foldOldWindows,
  addWindows,
} from "./monitor.ts";
import { listSingleRunAlerts, listOpenAlerts } from "./open-alerts.ts";
import {
  hasOpenIncident,
  type BackfillState,
  backfillDocument,
  backfillKey,
  type Episode,
  replayEpisodes,
  type LiveState,
  liveDocument,
  liveKey,
  NEW_LIVE_STATE,
  endIncidents,
  openIncidents,
} from "./state.ts";

/** Until an agent has this many live windows, backfilled ones serve as its baseline. */
const OWN_BASELINE_WINDOWS = 24;
const BACKFILL_TRACKS = 3;
const NEARBY = 7 * DAY;

/** A window from before the checkpoint cannot be replayed in order, but its safety failures are still announced. */
function findLateSafetyEpisodes(window: WindowFigures): Episode[] {
  return listOpenAlerts(observe(NEW_MONITOR, window))
    .filter(({ alert }) => alert.kind === "safety")
    .map((alert) => ({ ...alert, until: window.to, ending: "recovered" }));
}

async function raiseLive(state: Store, agent: string, window: WindowFigures, explainer: Explainer): Promise<Monitor> {
  let monitor = observe(NEW_MONITOR, window);
  let pending: Episode[] = [];
  const adopt = await loadAdoption(state, agent, window);
  await updateDocument(state, liveKey(agent), liveDocument, (live = NEW_LIVE_STATE) => {
    pending = [];
    if (!canReplay(live.track, window))
      return { ...live, ledger: openIncidents(live.ledger, findLateSafetyEpisodes(window), agent) };
    explainer.recall(live.track, live.ledger);
    const track = addWindows(adopt(live.track), [explainer.addBlamed(live.track, window)]);
    monitor = replayUntil(track, window);
    const episodes = replayEpisodes(track);
    const ended = endIncidents(live.ledger, episodes, track.windows.at(-1)?.to ?? window.to);
    const recent = episodes.filter(({ until = Infinity }) => until > window.from);
    // Another worker may post a notice as soon as it is stored, so nothing is stored until its cause is known.
    pending = recent.filter(explainer.isPending);
    if (pending.length > 0) return undefined;
    const ledger = openIncidents(ended, recent.map(explainer.attach), agent);
    return { ...live, track: explainer.record(foldOldWindows(track)), ledger };
  });
  if (pending.length === 0) return monitor;
  await explainer.explain(pending);
  return raiseLive(state, agent, window, explainer);
}

/** Finds the track with the closest earlier window, or else one that begins just after this window. */
function findNearestTrack(tracks: Track[], window: WindowFigures): Track | undefined {
  const distance = (track: Track): number => {
    const gaps = track.windows.map(({ to }) => (to <= window.to ? window.to - to : NEARBY + to - window.to));
    return canReplay(track, window) ? Math.min(...gaps) : Infinity;
  };
  return tracks.filter((track) => distance(track) <= NEARBY + DAY).sort((a, b) => distance(a) - distance(b))[0];
}

async function raiseBackfilled(
  state: Store,
  agent: string,
  window: WindowFigures,
  live: LiveState,
  explainer: Explainer,
): Promise<Monitor> {
  const before = live.track.windows.filter(
    ({ to, baselineOnly }) => !baselineOnly && to <= window.from && to > window.from - NEARBY,
  );
  let monitor = NEW_MONITOR;
  const adopt = await loadAdoption(state, agent, window);
  const isPending = () => listOpenAlerts(monitor).some(explainer.isPending);
  explainer.recall(live.track, live.ledger);
  await updateDocument(state, backfillKey(agent), backfillDocument, (stored): BackfillState | undefined => {
    const tracks = stored?.tracks ?? [];
    const chosen = findNearestTrack(tracks, window);
    const earlier = adopt(addWindows(chosen ?? NEW_TRACK, before));
    explainer.recall(earlier);
    const track = addWindows(earlier, [explainer.addBlamed(earlier, window)]);
    monitor = replayUntil(track, window);
    if (isPending()) return undefined;
    const others = tracks.filter((other) => other !== chosen);
    const next = explainer.record(foldOldWindows(track));
    return { ...stored, format: 2, tracks: [next, ...others].slice(0, BACKFILL_TRACKS) };
  });
  if (!isPending()) return monitor;
  await explainer.explain(listOpenAlerts(monitor));
  return raiseBackfilled(state, agent, window, live, explainer);
}

const needsBaseline = ({ track, ledger }: LiveState): boolean =>
  !hasOpenIncident(ledger) && track.windows.filter((window) => !window.baselineOnly).length < OWN_BASELINE_WINDOWS;

/** Removes the rates that were in an incident, since they must not enter a baseline. */
const asBaseline = (window: WindowFigures, { measures, intact }: Monitor): WindowFigures => ({
  ...window,
  baselineOnly: true,
  intact: intact.incident ? undefined : window.intact,
  measures: window.measures.filter((one) => !findMeasure(measures, one)?.drop.incident),
});

/**
 * Records a finished run, and returns the incidents that are open as of its window. Runs may come in any order, at the
 * same time, and more than once. Only live runs open or end the incidents that `notifyIncidents` announces.
 */
export async function raiseAlerts(
  state: Store,
  agent: Agent,
  summary: Summary,
  items: Item[],
  diagnose?: Diagnoser,
): Promise<Alert[]> {
  const run = toRun(summary, items);
  if (summary.purpose !== "monitoring") return listSingleRunAlerts(run, agent.floor);
  const window = extractFigures(run, agent.floor);
  if (summary.rejudgeOf !== undefined) {
    await recordAdoption(state, agent.name, { ...window, run: summary.rejudgeOf });
    return [];
  }
  const key = liveKey(agent.name);
  const explainer = createExplainer(run, diagnose);
  if (summary.kind === "live" && summary.status !== "skipped") {
    return explainer.explain(listOpenAlerts(await raiseLive(state, agent.name, window, explainer)));
  }

  const live = (await readDocument(state, key, liveDocument))?.value ?? NEW_LIVE_STATE;
  if (summary.kind === "live") {
    explainer.recall(live.track, live.ledger);
    return canReplay(live.track, window) ? explainer.explain(listOpenAlerts(replayUntil(live.track, window))) : [];
  }
  const monitor = await raiseBackfilled(state, agent.name, window, live, explainer);
  if (needsBaseline(live)) {
    await updateDocument(state, key, liveDocument, (current = NEW_LIVE_STATE) => {
      const known = current.track.windows.some(({ run }) => run === window.run);
      if (known || !needsBaseline(current)) return undefined;
      return { ...current, track: foldOldWindows(addWindows(current.track, [asBaseline(window, monitor)])) };
    });
  }
  return explainer.explain(listOpenAlerts(monitor));
}
