import type { Agent } from "../config/agent.ts";
import type { Alert, Item, Summary } from "../model/results.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { DAY } from "../util/time.ts";
import { type Figures, figuresOf } from "./figures.ts";
import {
  type Monitor,
  monitorAfter,
  NEW_MONITOR,
  NEW_TRACK,
  observe,
  reaches,
  type Track,
  trimmed,
  withWindows,
} from "./monitor.ts";
import { alertsOfOneRun, openAlerts } from "./open-alerts.ts";
import {
  alertsOf,
  anyOpen,
  type Backfill,
  backfillDocument,
  backfillKey,
  type Episode,
  episodesOf,
  type Live,
  liveDocument,
  liveKey,
  NEW_LIVE,
  withEndings,
  withOpenings,
} from "./state.ts";

/** Until an agent has this many live windows, backfilled ones serve as its baseline. */
const OWN_BASELINE_WINDOWS = 24;
const BACKFILL_TRACKS = 3;
const NEARBY = 7 * DAY;

/** A window from before the checkpoint can no longer be tested in order, but an unsafe answer is still news. */
function lateEpisodes(window: Figures): Episode[] {
  return openAlerts(observe(NEW_MONITOR, window))
    .filter(({ alert }) => alert.kind === "safety")
    .map((alert) => ({ ...alert, until: window.to, ending: "recovered" }));
}

async function raiseLive(state: Store, agent: string, window: Figures): Promise<Monitor> {
  let monitor = observe(NEW_MONITOR, window);
  await updateDocument(state, liveKey(agent), liveDocument, (live = NEW_LIVE) => {
    if (!reaches(live.track, window))
      return { ...live, ledger: withOpenings(live.ledger, lateEpisodes(window), agent) };
    const track = withWindows(live.track, [window]);
    monitor = monitorAfter(track, window);
    const episodes = episodesOf(track);
    const ended = withEndings(live.ledger, episodes, track.windows.at(-1)?.to ?? window.to);
    const news = episodes.filter(({ until = Infinity }) => until > window.from);
    return { ...live, track: trimmed(track), ledger: withOpenings(ended, news, agent) };
  });
  return monitor;
}

/** The track that holds the closest earlier window; failing that, one that begins just after. */
function trackFor(tracks: Track[], window: Figures): Track | undefined {
  const distance = (track: Track): number => {
    const gaps = track.windows.map(({ to }) => (to <= window.to ? window.to - to : NEARBY + to - window.to));
    return reaches(track, window) ? Math.min(...gaps) : Infinity;
  };
  return tracks.filter((track) => distance(track) <= NEARBY + DAY).sort((a, b) => distance(a) - distance(b))[0];
}

async function raiseBackfilled(state: Store, agent: string, window: Figures, live: Live): Promise<Monitor> {
  const before = live.track.windows.filter(
    ({ to, baselineOnly }) => !baselineOnly && to <= window.from && to > window.from - NEARBY,
  );
  let monitor = NEW_MONITOR;
  await updateDocument(state, backfillKey(agent), backfillDocument, (stored): Backfill => {
    const tracks = stored?.tracks ?? [];
    const chosen = trackFor(tracks, window);
    const track = withWindows(chosen ?? NEW_TRACK, [...before, window]);
    monitor = monitorAfter(track, window);
    const others = tracks.filter((other) => other !== chosen);
    return { format: 1, tracks: [trimmed(track), ...others].slice(0, BACKFILL_TRACKS) };
  });
  return monitor;
}

const needsBaseline = ({ track, ledger }: Live): boolean =>
  !anyOpen(ledger) && track.windows.filter((window) => !window.baselineOnly).length < OWN_BASELINE_WINDOWS;

/** The window without the rates that were in an incident, which are no baseline. */
function asBaseline(window: Figures, { evaluators, intact }: Monitor): Figures {
  const regressed = (name: string) => evaluators.some((watch) => watch.name === name && watch.drop.incident);
  return {
    ...window,
    baselineOnly: true,
    intact: intact.incident ? undefined : window.intact,
    evaluators: window.evaluators.filter(({ name }) => !regressed(name)),
  };
}

/**
 * Records a finished run, and gives the incidents that are open as of its window. Runs may come in any order, at the
 * same time, and more than once. Only live runs open or end the incidents that `notifyIncidents` announces.
 */
export async function raiseAlerts(state: Store, agent: Agent, summary: Summary, items: Item[]): Promise<Alert[]> {
  if (summary.kind === "adhoc") return alertsOfOneRun(summary, items, agent.floor);
  const window = figuresOf(summary, items, agent.floor);
  const key = liveKey(agent.name);
  if (summary.kind === "live" && summary.status !== "skipped") {
    return alertsOf(openAlerts(await raiseLive(state, agent.name, window)));
  }

  const live = (await readDocument(state, key, liveDocument))?.value ?? NEW_LIVE;
  if (summary.kind === "live") {
    return reaches(live.track, window) ? alertsOf(openAlerts(monitorAfter(live.track, window))) : [];
  }
  const monitor = await raiseBackfilled(state, agent.name, window, live);
  if (needsBaseline(live)) {
    await updateDocument(state, key, liveDocument, (current = NEW_LIVE) => {
      const known = current.track.windows.some(({ run }) => run === window.run);
      if (known || !needsBaseline(current)) return undefined;
      return { ...current, track: trimmed(withWindows(current.track, [asBaseline(window, monitor)])) };
    });
  }
  return alertsOf(openAlerts(monitor));
}
