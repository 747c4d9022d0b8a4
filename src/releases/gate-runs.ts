// Finds the stored runs that the gate decides on. A run that may decide it and cannot be read fails it as missing.
import type { Summary } from "../model/results.ts";
import { type Measure, ofSource } from "../results/measure.ts";
import { dropText } from "../results/items.ts";
import { checkWhere, newestFirst, openRuns, readResults, selectRuns } from "../results/query.ts";
import {
  adhocRollups,
  type Damage,
  findLatest,
  latestSummaries,
  listAgents,
  readAdhocRuns,
  requestedRuns,
  skipUnreadable,
  statuses,
  summaryWindow,
  withCurrentRates,
} from "../results/repository.ts";
import { type Run, toRun } from "../results/run.ts";
import type { Store } from "../storage/store.ts";
import { DAY, overlaps } from "../util/time.ts";
import type { GateCheck, Rules } from "./gate-check.ts";
import { checkRuns, DEFAULT_MAX_AGE, namesCriterion } from "./gate.ts";
import { isWhole, withListedRates } from "./floors.ts";

/** How far back a floor that was set after the runs is tested. */
const FLOOR_LOOKBACK = 7 * DAY;

/** The newest of what is stored about one agent. */
export interface Current {
  latest?: Summary;
  /** Newest first. One that a repeated command reused counts as finished at the time of that command. */
  suites?: Summary[];
  /** When `run` was last asked for a run, if that run has no result. */
  unfinished?: { run: string; at: string };
  /** What went wrong in the last tick. */
  problem?: string | null;
  /** Runs that could not be read, and that may be newer than the others. */
  damage?: Damage[];
}

async function readCurrent(results: Store, agent: string): Promise<Current> {
  const damage: Damage[] = [];
  const keep = (purpose: Summary["purpose"]) => (one: Damage) => one.purpose === purpose && damage.push(one);
  const stored = await skipUnreadable(latestSummaries.read(results, agent), []);
  const latest = stored
    ? await withCurrentRates(results, stored)
    : await findLatest(results, agent, keep("monitoring"));
  const unread: string[] = [];
  const requests = (await skipUnreadable(requestedRuns.read(results, agent), unread))?.runs ?? [];
  damage.push(...unread.map((message): Damage => ({ message, purpose: "suite" })));
  const findRequest = ({ run }: Summary) => requests.find((request) => request.run === run);
  const mayBeNewest = (one: Damage) =>
    !latest || requests.some(({ run, at }) => run === one.run && at >= latest.finishedAt);
  const suites = (await readAdhocRuns(results, agent, (one) => mayBeNewest(one) && keep("suite")(one)))
    .filter(({ purpose }) => purpose === "suite" || purpose === "replay")
    .map((summary) => ({ ...summary, finishedAt: [summary.finishedAt, findRequest(summary)?.at ?? ""].sort()[1]! }))
    .sort((a, b) => Number(b.run === requests[0]?.run) - Number(a.run === requests[0]?.run))
    .sort((a, b) => Date.parse(b.finishedAt) - Date.parse(a.finishedAt));
  const [last] = requests;
  const isOpen = last && !suites.some(({ run }) => run === last.run) && last.at >= (suites[0]?.finishedAt ?? "");
  const problem = (await skipUnreadable(statuses.read(results, agent), []))?.problem;
  return { latest, suites, unfinished: isOpen && damage.length === 0 ? last : undefined, problem, damage };
}

/** Takes the agents that have a status, a window or a suite, and those in `named`. */
export async function currentResults(results: Store, named: string[], now: number): Promise<Map<string, Current>> {
  const listings = [latestSummaries, statuses, adhocRollups, requestedRuns].map((folder) => folder.listAgents(results));
  const [scheduled = [], ...others] = await Promise.all(listings);
  const names = [...named, ...scheduled, ...others.flat(), ...(scheduled.length > 0 ? [] : await listAgents(results))];
  const agents = new Map<string, Current>();
  for (const agent of new Set(names)) {
    const current = await readCurrent(results, agent);
    const { latest, suites, problem, damage, unfinished } = current;
    // A request outlives its run's retention, so an old one must not keep an agent in the gate for good.
    const isAwaited = unfinished && now - Date.parse(unfinished.at) <= DEFAULT_MAX_AGE;
    if (latest || suites?.length || isAwaited || problem !== undefined || damage?.length) agents.set(agent, current);
  }
  return agents;
}

function failAsMissing(check: GateCheck, messages: string[]): GateCheck {
  const failures = [...check.failures, ...messages.map((message) => ({ kind: "missing" as const, message }))];
  return { ...check, passed: failures.length === 0, failures };
}

const nothingChecked = (agent: string): GateCheck => {
  return { agent, passed: true, run: null, failures: [], warnings: [], scores: [], checkScores: [] };
};

/** The alerts that a judged suite can raise without a floor. Naming any other holds it to nothing. */
const SUITE_ALERTS = ["safety", "poor_coverage", "judging_broken"];

/** A suite has no history, so without a floor, a baseline or a named check even 0% would pass. */
function requireCriterion(check: GateCheck, run: Run, rules: Rules, besideMonitoring: boolean): GateCheck {
  const matters = isWhole(run) || !besideMonitoring;
  const failOn = rules.failOn?.filter((kind) => check.scores.length > 0 && SUITE_ALERTS.includes(kind));
  if (namesCriterion({ ...rules, failOn }) || !matters || !check.passed || run.summary.purpose === "monitoring")
    return check;
  return failAsMissing(check, [
    "Nothing says how good this suite must be, so it cannot pass. Add --floor or --baseline.",
  ]);
}

/** A run that is named is the one that is meant, however old it is. */
export async function gateRun(results: Store, summary: Summary, rules: Rules): Promise<GateCheck> {
  const unread: string[] = [];
  const [run] = await openRuns(results, [summary], rules, unread);
  if (!run) return failAsMissing(nothingChecked(summary.agent), unread);
  checkWhere(rules.where, [run]);
  return requireCriterion(checkRuns([run], { ...rules, maxAgeMs: rules.maxAgeMs ?? Infinity }), run, rules, false);
}

/**
 * Trying other evaluators on the same traces must not hide what an earlier suite found. So beside the newest, those are
 * checked that have a series which no newer one has. Where the settings name series, only those count.
 */
function keepOwnSeries([newest, ...earlier]: Run[], { currentSeries = [] }: Rules): Run[] {
  const runs = newest ? [newest] : [];
  for (const run of earlier.filter(({ holds }) => holds.some((one) => newest!.holds.includes(one)))) {
    // A list of ids has no rate, so it cannot replace a sample.
    const newer = runs
      .filter(({ summary }) => summary.funnel || !run.summary.funnel)
      .flatMap(({ measures }) => measures);
    const isOwn = ({ series }: Measure) =>
      (currentSeries.length === 0 || currentSeries.includes(series)) && !newer.some((one) => one.series === series);
    if (ofSource(run.measures, "evaluator").some(isOwn)) runs.push(run);
  }
  return runs;
}

/** A run is not failed for lacking a rate that another run on the same traffic has. */
function narrowFloor(floor: Rules["floor"], run: Run, others: Run[]): Rules["floor"] {
  const rates = (one: Run, name?: string) =>
    ofSource(withListedRates(one).measures, "evaluator").some(
      (measure) => measure.rate && measure.name === (name ?? measure.name),
    );
  const isOwn = (name?: string) =>
    (run.summary.funnel && (!name || Object.hasOwn(run.summary.evaluators, name))) ||
    rates(run, name) ||
    !others.some((other) => rates(other, name));
  if (typeof floor !== "object") return isOwn() ? floor : undefined;
  return Object.fromEntries(Object.entries(floor).filter(([name]) => isOwn(name)));
}

/** Without a `kind`, a suite counts if it is the newest result, and it never hides what monitoring shows. */
export async function gateAgent(results: Store, agent: string, current: Current, rules: Rules): Promise<GateCheck[]> {
  const { latest, suites = [], problem, damage = [], unfinished } = current;
  const checks: GateCheck[] = [];
  const unread = damage.flatMap(({ purpose, message }) =>
    rules.kind === (purpose === "suite" ? "live" : "adhoc") ? [] : message,
  );

  let week: Run[] = [];
  if (latest && rules.kind !== "adhoc") {
    const to = summaryWindow(latest).from;
    const earlier = await readResults(results, {
      agent,
      from: to - FLOOR_LOOKBACK,
      to,
      purpose: "monitoring",
      where: rules.where,
    });
    // Without a floor or a slice, the earlier windows decide nothing.
    if ((rules.floor ?? rules.where) !== undefined) unread.push(...earlier.problems);
    // Where a window was judged again and adopted, the run that shares more series with the latest one counts.
    const countShared = ({ measures }: Run) =>
      measures.filter(({ name, series }) => latest.evaluators[name]?.series === series).length;
    week = [...selectRuns(earlier.runs, countShared), ...(await openRuns(results, [latest], rules, unread))].sort(
      (a, b) => newestFirst(b, a),
    );
    checkWhere(rules.where, week);
    checks.push(checkRuns(week.length > 0 ? week : [toRun(latest)], rules));
  }

  const counts = (at: string) => (rules.kind ? rules.kind === "adhoc" : !latest || at >= latest.finishedAt);
  const isFresh = (at: string) => rules.now - Date.parse(at) <= (rules.maxAgeMs ?? DEFAULT_MAX_AGE);
  if (unfinished && counts(unfinished.at) && isFresh(unfinished.at)) {
    const advice = unfinished.run ? `Repeat its command to finish ${unfinished.run}.` : "Its files had no agent.";
    unread.push(`The last \`run\` left no result. ${advice}`);
  }
  const counted = suites.filter(({ finishedAt }, index) => counts(finishedAt) && (index === 0 || isFresh(finishedAt)));
  const opened = await openRuns(results, counted, { where: rules.where, picks: dropText }, unread);
  const runs = keepOwnSeries(opened, rules);
  checkWhere(rules.where, runs.slice(0, 1));
  const others = [
    ...runs,
    ...week.filter(({ summary }) => runs[0] && overlaps(summaryWindow(summary), summaryWindow(runs[0].summary))),
  ];
  for (const run of runs) {
    const check = checkRuns([run], { ...rules, floor: narrowFloor(rules.floor, run, others) });
    checks.push(requireCriterion(check, run, rules, week.length > 0));
  }
  if (checks.length === 0) unread.unshift(`There are no results.${problem ? ` The last tick said: ${problem}` : ""}`);
  const [first = nothingChecked(agent), ...rest] = checks;
  return [failAsMissing(first, [...new Set(unread)]), ...rest];
}
