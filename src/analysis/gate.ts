// The release gate: decides from an agent's newest stored results whether CI should pass.
import { extractFigures, findCheckFloor, findFloor } from "../alerts/figures.ts";
import { NEW_MONITOR, observe } from "../alerts/monitor.ts";
import { listOpenAlerts, listSingleRunAlerts } from "../alerts/open-alerts.ts";
import { UNTRUSTED_UNSCORED_SHARE } from "../alerts/outage-detectors.ts";
import { getCheckScores } from "../checks/scores.ts";
import type { Agent } from "../config/agent.ts";
import type { Alert, Summary } from "../model/results.ts";
import { skipUnreadable, summaryWindow } from "../results/repository.ts";
import type { Where } from "../results/where.ts";
import { unscoredShare } from "../stats/rate.ts";
import type { Store } from "../storage/store.ts";
import { HOUR, overlaps } from "../util/time.ts";
import type { Failure, GateCheck } from "./gate-check.ts";
import { addRunsOnSameTraces, correctNewestRates, type Current, DEFAULT_MAX_AGE, readLastWeek } from "./gate-runs.ts";
import { narrowGateRuns } from "./gate-slice.ts";
import { findFloorFailures, withListedRates } from "./release/floors.ts";

const DEFAULT_MAX_AGE_WINDOWS = 3;

/** Broken judging fails the gate because it means that results are missing. */
const ALWAYS_FAILING: Alert["kind"][] = ["regression", "floor", "judging_broken"];

export interface Rules {
  now: number;
  maxAgeMs?: number | undefined;
  floor?: Agent["floor"];
  /** A floor is held against the rate itself, and not its interval. */
  exact?: boolean | undefined;
  /** Only this slice counts. */
  where?: Where | undefined;
  /** Kinds of alert that fail the gate besides the usual ones. */
  failOn?: Alert["kind"][] | undefined;
  /** Checks that fail the gate with a regression, or in an adhoc run with any failure. */
  failOnChecks?: string[] | undefined;
}

const wasRead = ({ status }: Summary): boolean => status === "completed" || status === "partial" || status === "empty";
const hasRate = ({ evaluators }: Summary): boolean => Object.values(evaluators).some(({ successRate }) => successRate);
const hasTraces = ({ funnel }: Summary): boolean => Boolean(funnel?.found);
const formatHours = (ms: number): string => `${Number((ms / HOUR).toFixed(1))} hours`;

export function failForMissingResults(agent: string, problem?: string | null): GateCheck {
  const message = `There are no results.${problem ? ` The last tick said: ${problem}` : ""}`;
  return {
    agent,
    passed: false,
    run: null,
    failures: [{ kind: "missing", message }],
    warnings: [],
    scores: [],
    checkScores: [],
  };
}

function* findMissingOrStale(runs: Summary[], newest: Summary, { now, maxAgeMs }: Rules): Generator<Failure> {
  const read = runs.findLast(wasRead);
  if (!runs.some(({ status }) => status === "completed" || status === "partial")) {
    yield {
      kind: "missing",
      message: `No traces were judged: the last run is ${newest.status}. ${newest.notes.join(" ")}`.trim(),
    };
  }
  if (!read) return;
  const { from, to } = { from: Date.parse(read.window.from), to: Date.parse(read.window.to) };
  // A file's traces may be of any age; what matters is that they were judged for this change.
  const adhoc = read.kind === "adhoc";
  const age = now - (adhoc ? Date.parse(read.finishedAt) : to);
  const allowed = maxAgeMs ?? Math.max(DEFAULT_MAX_AGE, adhoc ? 0 : DEFAULT_MAX_AGE_WINDOWS * (to - from));
  if (age > allowed)
    yield { kind: "stale", message: `The results are ${formatHours(age)} old; the limit is ${formatHours(allowed)}.` };
}

/** Today's floors decide, where there are any: one may have been set, raised or lowered since the run. */
function applyCurrentFloors(floor: Agent["floor"], runs: Summary[], newest: Summary): Alert[] {
  const stored = newest.alerts.filter(({ kind, evaluator = "", floor: breached = 0 }) => {
    if (kind !== "floor") return true;
    const isCheck = Object.hasOwn(newest.checks ?? {}, evaluator) && !Object.hasOwn(newest.evaluators, evaluator);
    // One rate for all evaluators replaces the floors by name, and sets none for a check.
    return !(isCheck && typeof floor === "number") && (findFloor(floor, evaluator) ?? Infinity) >= breached;
  });
  if (floor === undefined) return stored;
  const replayed = runs.map((run) => extractFigures(run, [], floor)).reduce(observe, NEW_MONITOR);
  const fresh = [
    ...listOpenAlerts(replayed).map(({ alert }) => alert),
    ...listSingleRunAlerts(runs.findLast(hasRate) ?? newest, [], floor),
    ...(runs.some(hasRate) ? [] : listSingleRunAlerts(runs.findLast(hasTraces) ?? newest, [], floor)),
  ];
  const all = [...stored, ...fresh.filter(({ kind }) => kind === "floor")];
  const findFirstOfKind = (alert: Alert) =>
    all.find(({ kind, evaluator }) => kind === alert.kind && evaluator === alert.evaluator);
  return all.filter((alert) => findFirstOfKind(alert) === alert);
}

/** A floor with no success rate to test fails the gate. */
function* findUnmeasuredFloors(
  floor: Agent["floor"],
  runs: Summary[],
  checks: GateCheck["checkScores"],
): Generator<Failure> {
  if (typeof floor === "number" && !runs.some(hasRate)) {
    yield { kind: "missing", message: "A floor is set, but there is no success rate to hold against it." };
  }
  for (const evaluator of typeof floor === "object" ? Object.keys(floor) : []) {
    if (runs.some(({ evaluators }) => evaluators[evaluator]?.successRate)) continue;
    if (checks.some((score) => score.check === evaluator && score.floor !== null)) continue;
    yield { kind: "missing", evaluator, message: `${evaluator} has a floor, but no success rate to hold against it.` };
  }
}

/** Leaves out a check that the newest run no longer has, and the rates of a rule that has changed since. */
function listCheckScores(runs: Summary[], floor: Agent["floor"]): GateCheck["checkScores"] {
  const newest = runs.findLast(({ checks }) => checks);
  const all = runs.map(getCheckScores);
  return Object.entries(newest ? getCheckScores(newest) : {}).flatMap(([check, { series }]) => {
    const passRate = all
      .map((scores) => scores[check])
      .findLast((one) => one?.series === series && one.passRate)?.passRate;
    return passRate ? { check, passRate, floor: findCheckFloor(floor, check, newest!) ?? null } : [];
  });
}

/** An adhoc run has no history to regress from. A check that guards the gate must not pass it by erroring, either. */
function* findFailedChecks(run: Summary, { floor, failOnChecks = [] }: Rules): Generator<Failure> {
  const scores = getCheckScores(run);
  for (const evaluator of failOnChecks.filter((name) => !Object.hasOwn(scores, name))) {
    yield { kind: "missing", evaluator, message: `The check ${evaluator} did not run.` };
  }
  for (const [evaluator, { passed, failed, errored }] of Object.entries(scores)) {
    const isNamed = failOnChecks.includes(evaluator);
    if (isNamed && run.kind === "adhoc" && failed > 0) {
      yield {
        kind: "check",
        evaluator,
        message: `${failed} of ${passed + failed} traces failed the check ${evaluator}.`,
      };
    }
    const isGuard = isNamed || findCheckFloor(floor, evaluator, run) !== undefined;
    if (isGuard && unscoredShare({ scored: passed + failed, unscored: errored }) >= UNTRUSTED_UNSCORED_SHARE) {
      yield { kind: "missing", evaluator, message: `The check ${evaluator} errored on ${errored} of the traces.` };
    }
  }
}

/** Checks one adhoc run, or an agent's recent windows, oldest first. */
export function checkRuns(stored: Summary[], rules: Rules): GateCheck {
  const runs = stored.map(withListedRates);
  const newest = runs.at(-1)!;
  const alerts = applyCurrentFloors(rules.floor, runs, newest);
  const fails = ({ kind, evaluator = "" }: Alert): boolean =>
    ALWAYS_FAILING.includes(kind) ||
    Boolean(rules.failOn?.includes(kind)) ||
    (kind === "check_regression" && Boolean(rules.failOnChecks?.includes(evaluator)));
  const checkScores = listCheckScores(runs, rules.floor);
  const rated = runs.findLast(hasRate) ?? newest;
  const scores = Object.entries(rated.evaluators).map(([evaluator, { successRate, passed, failed }]) => ({
    evaluator,
    successRate,
    floor: findFloor(rules.floor, evaluator) ?? null,
    passed,
    failed,
  }));
  const failures = [
    ...alerts.filter(fails),
    ...findFloorFailures(rated, { scores, checkScores }, rules.exact),
    ...findMissingOrStale(runs, newest, rules),
    ...findUnmeasuredFloors(rules.floor, runs, checkScores),
    ...findFailedChecks(runs.findLast(hasTraces) ?? newest, rules),
  ];
  const { agent, run, kind, window, status } = newest;
  return {
    agent,
    passed: failures.length === 0,
    run: { run, kind, window, status },
    failures,
    warnings: alerts.filter((alert) => !fails(alert)),
    scores,
    checkScores,
  };
}

type Finished = Pick<Summary, "finishedAt">;

export type GateKind = "live" | "adhoc";

/** A run that may decide the gate and cannot be read counts as missing. */
function failForDamage(check: GateCheck, messages: string[]): GateCheck {
  const failures = [...check.failures, ...messages.map((message) => ({ kind: "missing" as const, message }))];
  return { ...check, passed: failures.length === 0, failures };
}

/** A run is not failed for lacking a rate that another run on the same traffic answers for. */
function narrowFloor(floor: Agent["floor"], run: Summary, others: Summary[]): Agent["floor"] {
  if (typeof floor !== "object") return hasRate(run) || run.funnel || !others.some(hasRate) ? floor : undefined;
  const measures = (name: string) => (one: Summary) => one.evaluators[name]?.successRate;
  return Object.fromEntries(
    Object.entries(floor).filter(
      ([name]) =>
        (run.funnel && Object.hasOwn(run.evaluators, name)) || measures(name)(run) || !others.some(measures(name)),
    ),
  );
}

/** A run that is named is the one that is meant, however old it is. */
export async function gateRun(results: Store, run: Summary, rules: Rules): Promise<GateCheck> {
  const unread: string[] = [];
  const runs = await narrowGateRuns(results, await correctNewestRates(results, [run]), rules.where, unread);
  return failForDamage(checkRuns(runs, { ...rules, maxAgeMs: rules.maxAgeMs ?? Infinity }), unread);
}

/** Without a `kind`, an adhoc run counts if it is the newest result, and it never hides what the live ones show. */
export async function gateAgent(
  results: Store,
  agent: string,
  { latest, adhoc, earlierAdhoc = [], problem, damage = [], unfinished }: Current,
  rules: Rules & { kind?: GateKind | undefined; series?: string[] },
): Promise<GateCheck[]> {
  const checks: GateCheck[] = [];
  const unread = damage
    .filter((one) => !one.rejudge && rules.kind !== (one.adhoc ? "live" : "adhoc"))
    .map(({ message }) => message);
  const narrow = async (runs: Summary[]) =>
    narrowGateRuns(results, await correctNewestRates(results, runs), rules.where, unread);
  let week: Summary[] = [];
  if (latest && rules.kind !== "adhoc") {
    // Only a floor is held against the earlier windows.
    week = await readLastWeek(results, latest, ({ message }) => rules.floor !== undefined && unread.push(message));
    checks.push(checkRuns(await narrow(week), rules));
  }
  const isNewest = (run: Finished) => !latest || Date.parse(run.finishedAt) >= Date.parse(latest.finishedAt);
  const counts = (run: Finished) => (rules.kind ? rules.kind === "adhoc" : isNewest(run));
  const isFresh = (run: Finished) => rules.now - Date.parse(run.finishedAt) <= (rules.maxAgeMs ?? DEFAULT_MAX_AGE);
  if (unfinished && [counts, isFresh].every((holds) => holds({ finishedAt: unfinished.at }))) {
    const advice = unfinished.run ? `Repeat its command to finish ${unfinished.run}.` : "Its files had no agent.";
    unread.push(`The last \`run\` left no result. ${advice}`);
  }
  if (adhoc && counts(adhoc)) {
    const earlier = earlierAdhoc.filter(counts).filter(isFresh);
    const runs = (await skipUnreadable(addRunsOnSameTraces(results, adhoc, earlier, rules.series ?? []), unread)) ?? [
      adhoc,
    ];
    const others = [...runs, ...week.filter((run) => overlaps(summaryWindow(run), summaryWindow(adhoc)))];
    for (const run of runs.map(withListedRates))
      checks.push(checkRuns(await narrow([run]), { ...rules, floor: narrowFloor(rules.floor, run, others) }));
  }
  const [first = failForMissingResults(agent, problem), ...rest] = checks;
  return [failForDamage(first, [...new Set(unread)]), ...rest];
}
