// Reads what became of each case in a run. A case is a value of the `--pair-by` dimension, or a request, and each of
// its traces is one trial of it.
import { NO_VALUE } from "../model/dimensions.ts";
import { ISSUE } from "../model/issues.ts";
import { AGENT_FAULTS, type Item, type Outcome, type Summary } from "../model/results.ts";
import { computeCaseId } from "../results/case-id.ts";
import { readRunIssues } from "../results/issues.ts";
import { itemKey } from "../results/items.ts";
import type { MeasureName } from "../results/measure.ts";
import { readItems } from "../results/repository.ts";
import type { Run } from "../results/run.ts";
import { listValues, matchesWhere, type Sliced } from "../results/where.ts";
import type { Store } from "../storage/store.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { shorten } from "../util/text.ts";

/** The value of `--pair-by` that stands for the request itself. */
export const INPUT = "input";
/** The dimension that says of which case a replay's attempt is. */
export const CASE = "case";

/** Two cases may have the same request, which is all that traces can be paired by. Replays know their cases. */
export const findInputKey = (summaries: Summary[]): typeof CASE | typeof INPUT =>
  summaries.every(({ purpose }) => purpose === "replay") ? CASE : INPUT;

const REQUEST_CHARS = 200;

export interface Trial extends Sliced, Pick<Item, "results" | "checks" | "conversationId"> {
  /** Absent if the trace has no value to pair by. */
  caseId: string | undefined;
  weight: number;
  /** The pick whose verdicts it has. A broken trace has none. */
  key?: string;
  /** The user had spoken before this request. */
  isFollowUp?: boolean;
  traceId?: string | null;
  request?: string;
  broken?: string;
}

export const isAgentFault = (reason: string | undefined): boolean => AGENT_FAULTS.some((fault) => fault === reason);

/** The run's picks, and those of its broken traces and duplicates that its summary describes. */
export async function readTrials(results: Store, { summary, parts, where }: Run, pairBy: string): Promise<Trial[]> {
  function findCase(subject: Sliced, requestId: () => string | undefined): string | undefined {
    const [value] = pairBy === INPUT ? [requestId()] : listValues(subject, pairBy);
    return value === NO_VALUE ? undefined : value;
  }
  const issues = where?.has(ISSUE) ? await readRunIssues(results, summary) : undefined;
  const picks = await readItems(results, summary, (item): Trial & { key: string } => {
    const { traceId, version, dimensions, conversationId, results, checks, userText } = item;
    return {
      key: itemKey(item),
      traceId,
      version,
      dimensions,
      issues: issues?.annotate(item, where).issues,
      conversationId,
      results,
      checks,
      caseId: findCase(item, () => computeCaseId(item.messages)),
      weight: item.weight ?? 1,
      isFollowUp: (item.messages ?? []).filter(({ role }) => role === "user").length > 1,
      request: userText && shorten(userText, REQUEST_CHARS),
    };
  });
  const byKey = new Map(picks.map((pick) => [pick.key, pick]));
  const others = (summary.unpicked ?? []).map(({ broken, duplicateOf, weight, ...entry }): Trial => {
    const pick = duplicateOf === undefined ? undefined : byKey.get(duplicateOf);
    // A pick's weight includes its duplicates.
    if (pick) pick.weight -= weight;
    const caseId = findCase(entry, () => pick?.caseId ?? entry.caseId);
    return { ...pick, version: entry.version, dimensions: entry.dimensions, caseId, broken, weight };
  });
  // A sampled run knows how much traffic crashed, and not on which tasks.
  const crashes = (summary.unpicked ? [] : parts)
    .filter(({ faultTraffic }) => faultTraffic > 0)
    .map(({ version, faultTraffic: weight }) => ({ version: version ?? undefined, weight }));
  const hasVersion = ({ version }: Trial) =>
    !summary.funnel || parts.some((part) => part.version === (version ?? null));
  const known = [...picks, ...others].filter((trial) => hasVersion(trial) && matchesWhere(trial, where));
  return [...known, ...crashes.map((crash) => ({ ...crash, caseId: undefined, broken: "agent_error" }))];
}

/** As in the success rate, a crash fails every evaluator. */
function getOutcome({ broken, results, checks }: Trial, { name, source }: MeasureName): Outcome {
  const isCheck = source === "check";
  if (broken) return !isCheck && isAgentFault(broken) ? "failed" : "missing";
  return isCheck ? (checks?.[name] ?? "missing") : (results?.[name]?.outcome ?? "missing");
}

/** The weights of a case's trials by outcome. All are 0 if the evaluator applied to none. */
export interface Case {
  passed: number;
  failed: number;
  unscored: number;
  /** The scored trials that were judged apart, and how many conversations they come from. */
  verdicts: number;
  conversations: number;
  conversationId: string | undefined;
  isFollowUp: boolean;
  /** A trial that failed, or else any. */
  example: Pick<Trial, "traceId" | "request"> & { reason?: string };
}

export interface Cases {
  byId: Map<string, Case>;
  /** How many trials belong to no case. */
  unplaced: number;
  /** The share of the traffic that crashed and belongs to no case. */
  unplacedFaultShare: number;
}

function tallyCase(trials: Trial[], measure: MeasureName): Case {
  const select = (...outcomes: Outcome[]) => trials.filter((trial) => outcomes.includes(getOutcome(trial, measure)));
  const [passed, failed, unscored] = [select("passed"), select("failed"), select("errored", "missing")];
  const { traceId, request, broken, results } = failed[0] ?? unscored[0] ?? trials[0]!;
  const result = measure.source === "check" ? undefined : results?.[measure.name];
  const countDistinct = (identify: (trial: Trial) => unknown): number =>
    sumBy(groupBy([...passed, ...failed], identify).values(), ([first]) => (first!.broken ? first!.weight : 1));
  return {
    verdicts: countDistinct((trial) => trial.key ?? trial),
    conversations: countDistinct((trial) => trial.conversationId ?? trial.key ?? trial),
    isFollowUp: trials.some((trial) => trial.isFollowUp),
    passed: sumWeights(passed),
    failed: sumWeights(failed),
    unscored: sumWeights(unscored),
    conversationId: trials.find((trial) => trial.conversationId)?.conversationId,
    example: {
      traceId,
      request,
      reason: broken ? `The trace is broken: ${broken}.` : (result?.reason ?? result?.cause),
    },
  };
}

const sumWeights = (trials: Trial[]): number => sumBy(trials, ({ weight }) => weight);

export function tallyCases(trials: Trial[], measure: MeasureName): Cases {
  const groups = groupBy(trials, ({ caseId }) => caseId);
  const unplaced = groups.get(undefined) ?? [];
  const faults = sumWeights(unplaced.filter(({ broken }) => isAgentFault(broken)));
  return {
    byId: new Map([...groups].flatMap(([id, own]) => (id === undefined ? [] : [[id, tallyCase(own, measure)]]))),
    unplaced: unplaced.length,
    unplacedFaultShare: faults && faults / sumWeights(trials),
  };
}

export const hasScore = (one: Case | undefined): one is Case => one !== undefined && one.passed + one.failed > 0;
export const applies = ({ passed, failed, unscored }: Case): boolean => passed + failed + unscored > 0;
export const scoreCase = ({ passed, failed }: Case): number => passed / (passed + failed);
/** The score if every trial without a verdict had failed, or had passed. */
export const scoreAtWorst = ({ passed, failed, unscored }: Case): number => passed / (passed + failed + unscored);
export const scoreAtBest = ({ passed, failed, unscored }: Case): number => 1 - failed / (passed + failed + unscored);
