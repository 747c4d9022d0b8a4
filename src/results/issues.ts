// Reads the issues of a run: which of them each pick is in, and each one's share of the traffic as a `Measure`.
import { NO_VALUE, OTHER_VALUES } from "../model/dimensions.ts";
import { ISSUE, type RunCauses, type StoredIssue } from "../model/issues.ts";
import type { Item, Rate, Result, Summary, Symptom } from "../model/results.ts";
import { allowForUnjudged, rateWithInterval } from "../stats/rate.ts";
import type { Store } from "../storage/store.ts";
import { getOwn, sumBy } from "../util/collections.ts";
import { estimateRates, hasVerdict, itemKey, listFailedNames } from "./items.ts";
import type { RunMeasure } from "./measure.ts";
import { issueFiles, readRunCauses, skipUnreadable, summaryWindow } from "./repository.ts";
import { measureTraffic, type Part, type Run } from "./run.ts";
import type { Where } from "./where.ts";

/** The name of the measure of the failures that are in no issue. */
export const REMAINDER = NO_VALUE;
/** In `foundBy`, for an issue that is a crash. */
export const CRASHES = "crashes";

export const nameSeries = (name: string, { series }: { series: string }): string => `${name} ${series}`;

export const listFailedEvaluators = ({ results }: Item): string[] => listFailedNames({ results });

export const isInRemainder = (pick: Item): boolean => !pick.issues && listFailedNames(pick).length > 0;

export const readIssues = async (results: Store, agent: string, problems: string[] = []): Promise<StoredIssue[]> =>
  (await skipUnreadable(issueFiles.read(results, agent), problems))?.issues ?? [];

/** Finds an issue by its id, or by that of one which was merged into it. */
export const findIssue = (issues: StoredIssue[], id: string): StoredIssue | undefined =>
  issues.find(({ causes }) => causes.includes(id));

/** The issues of an annotated pick. */
export const nameIssues = (issues: StoredIssue[], pick: Item): Pick<StoredIssue, "id" | "title">[] =>
  issues.filter(({ id }) => pick.issues?.includes(id)).map(({ id, title }) => ({ id, title }));

/** What is known of the issues of one run's picks. */
export class RunIssues {
  readonly issues: StoredIssue[];
  readonly #causes: Map<string, string[]>;
  readonly #grouped: boolean;
  readonly #idByCause: Map<string, string>;

  constructor(issues: StoredIssue[], stored: RunCauses | undefined) {
    this.issues = issues;
    this.#causes = new Map(stored?.picks);
    this.#grouped = stored?.grouped ?? false;
    this.#idByCause = new Map(issues.flatMap(({ id, causes }) => causes.map((cause) => [cause, id])));
  }

  listCauses = (pick: Item): string[] => [...(pick.symptoms ?? []), ...(this.#causes.get(itemKey(pick)) ?? [])];

  /** Gives the pick with the ids of its issues. `where` may ask for one by an id that has since been merged away. */
  annotate = (pick: Item, where?: Where): Item => {
    const ids = new Set(this.listCauses(pick).flatMap((cause) => this.#idByCause.get(cause) ?? []));
    const asked = where?.get(ISSUE)?.filter((id) => ids.has(this.#idByCause.get(id) ?? "")) ?? [];
    return ids.size > 0 ? { ...pick, issues: [...new Set([...ids, ...asked])] } : pick;
  };

  /** The failures that the model has not been offered. Until there is none, the run says nothing of its issues. */
  listUngrouped = (picks: Item[]): Item[] =>
    picks.filter(
      (pick) => listFailedEvaluators(pick).length > 0 && !(this.#grouped && this.#causes.has(itemKey(pick))),
    );

  isGrouped = (picks: Item[]): boolean => this.#grouped && this.listUngrouped(picks).length === 0;
}

/** Pass `issues` if they are known, to save a read for each run. */
export async function readRunIssues(
  results: Store,
  summary: Summary,
  issues?: StoredIssue[],
  problems: string[] = [],
): Promise<RunIssues> {
  const all = issues ?? (await readIssues(results, summary.agent, problems));
  return new RunIssues(all, await skipUnreadable(readRunCauses(results, summary), problems));
}

/** The rate, by the shared estimator, at which the judgeable traffic is free of something. */
export function estimateFreeRate(run: Run, decide: (pick: Item) => Omit<Result, "score">) {
  const picks = run.picks.map((pick) => ({ ...pick, results: { issue: { ...decide(pick), score: null } } }));
  return { picks, passRate: estimateRates(ISSUE, picks, run.summary.funnel && run.parts).passRate };
}

/** The outcome of a pick that is not in an issue: it is free of it only if one of these evaluators gave a verdict. */
export function observe({ results }: Item, evaluators: string[]): Omit<Result, "score"> {
  const own = evaluators.flatMap((name) => getOwn(results, name) ?? []);
  return own.some(hasVerdict) ? { outcome: "passed" } : (own[0] ?? { outcome: "missing" });
}

type Figures = Pick<RunMeasure, "passed" | "failed" | "lost" | "rate" | "passRate">;

/** Crashes have no picks. They are part of all traffic, and have none of the issues that picks show. */
function addCrashes(passRate: Rate, { parts }: Run): Rate {
  const crashed = sumBy(parts, (part) => part.faultTraffic);
  if (crashed === 0) return passRate;
  const { estimate, effectiveSize, traffic, unjudged } = passRate;
  const judged = traffic / (traffic + crashed);
  return allowForUnjudged(
    rateWithInterval(1 - judged * (1 - estimate), effectiveSize / judged, traffic + crashed),
    unjudged,
  );
}

function measurePicks(run: Run, decide: (pick: Item) => Omit<Result, "score">): Figures {
  const { picks, passRate } = estimateFreeRate(run, decide);
  const count = (outcome: string) => picks.filter(({ results }) => results.issue.outcome === outcome).length;
  const [passed, failed] = [count("passed"), count("failed")];
  return {
    passed,
    failed,
    lost: picks.length - passed - failed,
    passRate,
    rate: passRate && addCrashes(passRate, run),
  };
}

/** An issue's symptoms in a version's part of the pool, or undefined if they were not counted there. */
export function countSymptoms(
  { symptoms, checkScores = {}, faultTraffic }: Part,
  causes: string[],
): Symptom[] | undefined {
  if (!symptoms) return faultTraffic === 0 && Object.values(checkScores).every((one) => !one.failed) ? [] : undefined;
  const found = causes.flatMap((cause) => getOwn(symptoms, cause) ?? []);
  return found.length === 0 && getOwn(symptoms, OTHER_VALUES) ? undefined : found;
}

function measurePool({ parts, where }: Run, { causes, source }: StoredIssue): Figures | undefined {
  const counted = parts.map((part) => countSymptoms(part, causes));
  const isSliced = [...(where?.keys() ?? [])].some((name) => name !== "version");
  if (isSliced || counted.includes(undefined)) return undefined;
  const symptoms = counted.flatMap((own) => own!);
  // Traffic whose content was not recorded is taken to be like the rest. A crash shows without it.
  const all = measureTraffic({ parts });
  const traffic = all - (source === "crash" ? 0 : sumBy(parts, (part) => part.brokenTraffic - part.faultTraffic));
  const [hit, failed] = [sumBy(symptoms, (one) => one.traffic), sumBy(symptoms, (one) => one.conversations)];
  if (!(Math.max(traffic, hit) > 0)) return undefined;
  const share = Math.min(1, hit / traffic);
  const read = (sumBy(parts, (part) => part.interactions ?? part.traffic) * traffic) / all;
  // The turns of one conversation count as one observation.
  const size = share > 0 ? Math.min(read, failed / share) : read;
  const rate = rateWithInterval(1 - share, Math.max(1, size), all);
  return { passed: Math.max(0, Math.round(size) - failed), failed, lost: 0, rate, passRate: rate };
}

/**
 * Gives a measure for each issue that the run can tell of, and one for the remainder. Its rate is the share of the
 * traffic that is free of it. The remainder's `skipped` counts the failures that were never grouped. `allPicks` are
 * the run's picks before it was narrowed.
 */
export function measureIssues(run: Run, known: RunIssues, allPicks: Item[]): RunMeasure[] {
  const { summary, picks } = run;
  const isGrouped = known.isGrouped(allPicks);
  // Most issues are absent from most windows, and those with the same evaluators then have the same figures.
  const absent = new Map<string, Figures>();

  function measure(issue: StoredIssue): Figures | undefined {
    const has = (pick: Item) => pick.issues?.includes(issue.id) === true;
    const finders = Object.entries((issue.source === "judge" ? summary.evaluators : summary.checkScores) ?? {})
      .filter(([name, one]) => issue.foundBy.includes(nameSeries(name, one)))
      .map(([name]) => name);
    if (issue.source === "crash") return measurePool(run, issue);
    if (finders.length === 0) return undefined;
    if (issue.source === "check") {
      const isKnown = (pick: Item) =>
        known.listCauses(pick).length > 0 || listFailedNames({ checks: pick.checks }).length === 0;
      const fromPicks = () => measurePicks(run, (pick) => ({ outcome: has(pick) ? "failed" : "passed" }));
      return measurePool(run, issue) ?? (picks.every(isKnown) ? fromPicks() : undefined);
    }
    if (!isGrouped) return undefined;
    const estimate = () => measurePicks(run, (pick) => (has(pick) ? { outcome: "failed" } : observe(pick, finders)));
    const key = finders.join();
    return picks.some(has) ? estimate() : (absent.get(key) ?? absent.set(key, estimate()).get(key));
  }

  const evaluators = Object.keys(summary.evaluators);
  const remainder = measurePicks(run, (pick) => {
    const outcome = evaluators.length > 0 ? observe(pick, evaluators) : ({ outcome: "passed" } as const);
    return outcome.outcome === "passed" && isInRemainder(pick) ? { outcome: "failed" } : outcome;
  });
  const common = { ...summaryWindow(summary), series: "", traffic: measureTraffic(run), skipped: 0, unscoredShare: 0 };
  const named = known.issues.flatMap((issue) => {
    const figures = measure(issue);
    return figures ? { name: issue.id, ...figures } : [];
  });
  return [...named, { name: REMAINDER, ...remainder, skipped: known.listUngrouped(picks).length }].map((one) => ({
    source: "issue",
    ...common,
    ...one,
  }));
}
