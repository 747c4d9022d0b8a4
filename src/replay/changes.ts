// Sets a replay against its baseline, case by case: what it fixes and breaks, and what that would do to production's rate.
import {
  CASE,
  type Case as Tally,
  findInputKey,
  hasScore,
  INPUT,
  readTrials,
  scoreCase,
  tallyCases,
  type Trial,
} from "../releases/cases.ts";
import { subtractScores } from "../releases/pairs.ts";
import type { Summary } from "../model/results.ts";
import { findWorstOutcome } from "../export/formats.ts";
import { toRun } from "../results/run.ts";
import { type Difference, ROUNDING } from "../stats/difference.ts";
import { pairedDifference } from "../stats/paired.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import type { Case } from "./case.ts";

export const CHANGES = ["fixed", "newlyFailing", "stillFailing", "stillPassing", "unscored"] as const;
export type Change = (typeof CHANGES)[number];

export interface CaseChange {
  /** The case's `id` in the suite, and its issues' ids. */
  case: string | undefined;
  issues: string[];
  change: Change;
  /** Of this run: an attempt that failed, or else any. One on which the target crashed has no trace id. */
  traceId?: string | null;
  request?: string;
  reason?: string;
}

export interface Changes extends Record<Change, number> {
  /** The baseline's name. */
  run: string;
  /** The most cases first. The row of the cases that are in no issue has no id. */
  issues: ({ id: string | null; title: string | null } & Record<Change, number>)[];
  cases: CaseChange[];
  /** The change in the share of production's traffic that passes every evaluator, if the cases stand for it. */
  production: Difference | null;
  /** The share of its sample's traffic that the cases with a verdict on both sides stand for. */
  coverage: number | null;
}

/** With less of the traffic than this, the cases are a selection and no sample. */
const LEAST_COVERAGE = 0.9;
const ALL = { name: "all", source: "evaluator" } as const;

function tallyOverall(trials: Trial[], listMeasures: (trial: Trial) => string[]): Map<string, Tally> {
  const overall = trials.map((trial) => {
    const names = listMeasures(trial);
    const worst = findWorstOutcome(trial, names) ?? "missing";
    // An attempt to which no check applies has failed none.
    const outcome = worst === "skipped" && !names.some((name) => trial.results?.[name]) ? "passed" : worst;
    const name = names.find((one) => findWorstOutcome(trial, [one]) === outcome) ?? "";
    return {
      ...trial,
      results: { all: { score: null, reason: `${name}: ${outcome}`, ...trial.results?.[name], outcome } },
    };
  });
  return tallyCases(overall, ALL).byId;
}

/** The cases of the suite's newest sample that is nearly whole, or else of the sample that is most nearly so. */
function findSample<T extends { one: Case }>(scored: T[], all: Case[]) {
  const total = all.every(({ sample, weight }) => weight && !sample) && sumBy(all, ({ weight }) => weight!);
  const samples = [...groupBy(scored, ({ one }) => JSON.stringify(one.sample ?? null))].flatMap(([key, own]) => {
    const traffic = own[0]!.one.sample?.traffic ?? total;
    const coverage = traffic && sumBy(own, ({ one }) => one.weight ?? 0) / traffic;
    // Weights that add up to more than their traffic come from two draws of it.
    return coverage && coverage < 1.001 ? { key, own, coverage: Math.min(1, coverage) } : [];
  });
  const rank = ({ coverage }: { coverage: number }): number => Math.min(coverage, LEAST_COVERAGE);
  return samples.sort((a, b) => rank(b) - rank(a) || compareText(b.key, a.key))[0];
}

/** The interval holds however the traffic that has no pair would have changed. */
export function estimateChange(tasks: { difference: number; weight: number }[], coverage: number): Difference {
  const { estimate, low, high } = pairedDifference(
    tasks.map(({ difference }) => difference),
    tasks.map(({ weight }) => weight),
  );
  return { estimate, low: low * coverage - (1 - coverage), high: high * coverage + (1 - coverage) };
}

/** A case with what the runs know it by: its value of the dimension `case`, and the digest of its request. */
export interface KnownCase {
  one: Case;
  ids: Record<typeof CASE | typeof INPUT, string>;
}

const subtract = ([before, after]: Map<string, Tally>[], id: string): number | undefined =>
  before!.has(id) ? subtractScores(before!.get(id)!, after!.get(id)) : undefined;

export async function compareReplays(
  results: Store,
  summaries: [baseline: Summary, run: Summary],
  evaluators: string[],
  cases: KnownCase[],
): Promise<Changes> {
  const pairBy = findInputKey(summaries);
  const sides = await Promise.all(summaries.map((summary) => readTrials(results, toRun(summary), pairBy)));
  const tally = (listMeasures: (trial: Trial) => string[]) => sides.map((trials) => tallyOverall(trials, listMeasures));
  const listForRate = ({ checks = {} }: Trial) => (evaluators.length > 0 ? evaluators : Object.keys(checks));
  // A case that only checks failed is not fixed while they still do.
  const checksById = new Map(
    cases.map(({ one: { failed = [] }, ids }) => [
      ids[pairBy],
      failed.every((name) => summaries[1].checks?.[name]) ? failed : [],
    ]),
  );
  const forRate = tally(listForRate);
  const overall = tally((trial) => [...listForRate(trial), ...(checksById.get(trial.caseId ?? "") ?? [])]);
  const byEvaluator = evaluators.map((name) => tally(() => [name]));
  const compared = cases.map(({ one, ids: { [pairBy]: id } }) => {
    const [was, is] = overall.map((side) => side.get(id));
    // As in the gate, a case is newly failing if any evaluator says so, even one that another had failed before.
    const worse = [...byEvaluator, overall].find((pair) => (subtract(pair, id) ?? 0) < -ROUNDING)?.[1];
    function classify(): Change {
      if (worse) return "newlyFailing";
      if (!hasScore(was) || !hasScore(is)) return "unscored";
      return subtract(overall, id)! > ROUNDING ? "fixed" : scoreCase(is) < 1 ? "stillFailing" : "stillPassing";
    }
    const { example } = worse?.get(id) ?? is ?? {};
    const request = example?.request ?? was?.example.request;
    return { one, id, difference: subtract(forRate, id), change: classify(), example: { ...example, request } };
  });
  const count = (own: typeof compared) =>
    Object.fromEntries(CHANGES.map((kind) => [kind, own.filter(({ change }) => change === kind).length])) as Record<
      Change,
      number
    >;
  const inIssues = compared.flatMap((row) =>
    (row.one.issues?.length ? row.one.issues : [{ id: null, title: null }]).map((issue) => ({ ...row, issue })),
  );
  const issues = [...groupBy(inIssues, ({ issue }) => issue.id).values()]
    .sort((a, b) => Number(!a[0]!.issue.id) - Number(!b[0]!.issue.id) || b.length - a.length)
    .map((own) => ({ ...own[0]!.issue, ...count(own) }));
  const sample = findSample(
    compared.filter(({ difference }) => difference !== undefined),
    cases.map(({ one }) => one),
  );
  // The turns of one conversation change together.
  const tasks = [...groupBy(sample?.own ?? [], ({ one, id }) => one.conversation_id ?? id).values()].map((own) => {
    const weight = sumBy(own, ({ one }) => one.weight ?? 0);
    return {
      weight,
      difference: weight && sumBy(own, ({ one, difference }) => (one.weight ?? 0) * difference!) / weight,
    };
  });
  return {
    run: summaries[0].run,
    ...count(compared),
    issues,
    cases: compared.map(({ one, change, example }) => ({
      case: one.id,
      issues: one.issues?.map(({ id }) => id) ?? [],
      change,
      ...example,
    })),
    production: sample && sample.coverage >= LEAST_COVERAGE ? estimateChange(tasks, sample.coverage) : null,
    coverage: sample?.coverage ?? null,
  };
}
