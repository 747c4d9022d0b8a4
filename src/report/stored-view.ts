// Each agent's part of the report is stored ready made, so that a refresh reads one small document in place of the
// agent's rollups and runs. Its figures follow the rollups at once. Its findings take every pick of a week to work out,
// so they are renewed only by a caller that has the time.
import type { Summary } from "../model/results.ts";
import { openRuns } from "../results/query.ts";
import {
  adhocRollups,
  historyRollups,
  labelFiles,
  latestSummaries,
  readSummary,
  skipUnreadable,
  viewRollups,
} from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { HOUR, type Window } from "../util/time.ts";
import type { AdhocRun, Findings, History } from "./model.ts";
import { buildAdhocView, buildHistory, type Room } from "./views.ts";

/** Raise this when the types in model.ts change, so that stored views are made again. */
const LAYOUT = 4;
const FINDINGS_LIFE_MS = 6 * HOUR;

/** Each `source` is the version of the rollup that the part was made from. */
export interface StoredView {
  format: 1;
  agent: string;
  layout: number;
  resourceId?: string | undefined;
  scheduled?: Scheduled | undefined;
  adhoc?: { source: string; runs: AdhocRun[] } | undefined;
}

interface Scheduled {
  source: string;
  /** What the findings knew of: their own source, and the open alerts and the labels. */
  found?: { source: string; basis: string } | undefined;
  history: History;
}

export interface Finder {
  /** `always`, once any result has `changed`, or when the findings are `due`. */
  when: "always" | "changed" | "due";
  inWeek: (week: Window, latest: Summary | undefined, room: number) => Promise<Findings | undefined>;
  inRun: (summary: Summary, room: number) => Promise<Findings | undefined>;
  resourceId: string | undefined;
}

interface Work {
  results: Store;
  file: string;
  room: Room;
  /** Gets the documents that cannot be read. The rest is still shown. */
  problems: string[];
  finder?: Finder;
}

/** A young agent's findings are renewed sooner, as each run adds much to them. */
const areFindingsStale = (findings: Window | undefined, week: Window): boolean =>
  !findings || week.to - findings.to >= Math.min(FINDINGS_LIFE_MS, (week.to - week.from) / 4);

async function renewScheduled(work: Work, old: StoredView | undefined, latest: Summary | undefined) {
  const { results, file, room, finder } = work;
  // Versions are read before what they stand for, so a change in between makes the view stale and never wrong.
  const [source, labels] = await Promise.all(
    [historyRollups, labelFiles].map(({ prefix }) => results.version(prefix + file)),
  );
  if (source === undefined) return undefined;
  const basis = JSON.stringify([latest?.alerts.map(({ kind, evaluator }) => [kind, evaluator]), labels]);
  const known = old?.scheduled;
  let found = known?.found;
  const isDue = (week: Window | undefined, findings: Window | undefined): boolean =>
    week !== undefined && (found?.basis !== basis || (found.source !== source && areFindingsStale(findings, week)));
  const wantsFindings = (week: Window | undefined): boolean =>
    finder !== undefined &&
    (finder.when === "always" ||
      (finder.when === "changed" && found?.source !== source) ||
      isDue(week, known?.history.findings));

  const problems: string[] = [];
  function find(week: Window) {
    if (!wantsFindings(week)) return known?.history.findings;
    found = { source: source!, basis };
    return finder!.inWeek(week, latest, room.scheduled);
  }
  const isCurrent = known?.source === source && !wantsFindings(known.history.past?.week.tally);
  const built = isCurrent
    ? { agent: old!.agent, history: known.history }
    : await buildHistory(results, file, { latest, room: room.scheduled, problems, find });
  work.problems.push(...problems);
  if (!built) return undefined;
  const { agent, history } = built;
  // Without a source, each refresh reads the rollups again, and so names those that are damaged.
  const part = isCurrent ? known : { source: problems.length > 0 ? "" : source, found, history };
  const week = history.past?.week.tally;
  const hasTraces = week !== undefined && (week.traffic > 0 || week.measures.some(({ failed }) => failed > 0));
  return { agent, part, isDue: hasTraces && isDue(week, history.findings) };
}

async function renewAdhoc({ results, file, room, problems, finder }: Work, old: StoredView | undefined) {
  const source = await results.version(adhocRollups.prefix + file);
  if (source === undefined) return undefined;
  const known = finder?.when === "always" ? undefined : old?.adhoc;
  const findsMore = finder !== undefined && finder.when !== "due";
  if (known?.source === source && !(findsMore && known.runs.some(({ findings }) => !findings))) {
    return { agent: old!.agent, part: known };
  }
  const stored = await skipUnreadable(adhocRollups.readFile(results, file), problems);
  if (!stored) return undefined;
  const share = room.adhoc / stored.runs.length;
  const runs: AdhocRun[] = [];
  for (const { run, from } of stored.runs) {
    const summary = (await skipUnreadable(readSummary(results, stored.agent, from, run), problems))?.value;
    const same = known?.runs.find((one) => one.run === run && one.finishedAt === summary?.finishedAt);
    if (same && (same.findings || !findsMore)) runs.push(same);
    else if (summary) {
      const [opened] = await openRuns(results, [summary], {}, problems);
      if (opened) runs.push(buildAdhocView(opened, findsMore ? await finder.inRun(summary, share) : undefined));
    }
  }
  return { agent: stored.agent, part: { source, runs } };
}

/** A view counts as absent if it is damaged or of another release, or if it quotes a run that retention has deleted. */
async function readView(results: Store, file: string): Promise<StoredView | undefined> {
  const view = (await skipUnreadable(viewRollups.readFile(results, file), [])) as StoredView | undefined;
  if (view?.layout !== LAYOUT) return undefined;
  const parts = [view.scheduled?.history, ...(view.adhoc?.runs ?? [])];
  const keys = parts.flatMap((part) => part?.findings?.oldestKey ?? []);
  return (await Promise.all(keys.map((key) => results.version(key)))).includes(undefined) ? undefined : view;
}

/** Has the agent's findings worked out again at the next chance, as after a change to its issues. */
export async function markFindingsDue(results: Store, agent: string): Promise<void> {
  await viewRollups.update(results, agent, (stored) => {
    const { scheduled } = (stored ?? {}) as Partial<StoredView>;
    return scheduled?.found && { ...stored!, scheduled: { ...scheduled, found: undefined } };
  });
}

/**
 * Brings an agent's view up to date, and stores it if it has changed. `isDue` says that it waits for a `finder`, and
 * `lostRace` that another writer stored one first.
 */
export async function renewStoredView(work: Work) {
  const { results, file, problems, finder } = work;
  const key = viewRollups.prefix + file;
  const version = await results.version(key);
  const [old, latest] = await Promise.all([
    version === undefined ? undefined : readView(results, file),
    skipUnreadable(latestSummaries.readFile(results, file), problems),
  ]);
  const [scheduled, adhoc] = [await renewScheduled(work, old, latest), await renewAdhoc(work, old)];
  const agent = (scheduled ?? adhoc)?.agent;
  if (agent === undefined) {
    if (version !== undefined) await results.remove(key, version);
    return { latest };
  }
  const resourceId = finder?.resourceId ?? old?.resourceId;
  const view: StoredView = {
    format: 1,
    agent,
    layout: LAYOUT,
    resourceId,
    scheduled: scheduled?.part,
    adhoc: adhoc?.part,
  };
  const isSame = view.scheduled === old?.scheduled && view.adhoc === old?.adhoc;
  // The write is conditional, so that text from a view which `erase` has replaced meanwhile does not come back.
  const lostRace = !isSame && !(await results.write(key, JSON.stringify(view), version ?? null));
  return { view, latest, isDue: scheduled?.isDue, lostRace };
}
