// A stored run as its readers see it: whole, or narrowed to the slice that `--where` names.
import { NO_VALUE, OTHER_VALUES, type Performance } from "../model/dimensions.ts";
import { ISSUE } from "../model/issues.ts";
import type { CheckScores, Item, SliceSummary, SliceTraffic, Summary, VersionTraffic } from "../model/results.ts";
import { poolPerformance } from "../stats/performance.ts";
import { poolRates, rateWithInterval } from "../stats/rate.ts";
import { getOwn, mapValues, sumBy } from "../util/collections.ts";
import { pickIdentity, scoreItems } from "./items.ts";
import { listMeasures, poolMeasures, type RunMeasure } from "./measure.ts";
import { summaryWindow } from "./repository.ts";
import { narrowItems } from "./slices/score.ts";
import type { Where } from "./where.ts";

/** One version's part of a run's traffic. */
export type Part = VersionTraffic & Performance;

export interface Run {
  /** As it is stored, even where the rest is narrowed to a slice. */
  summary: Summary;
  /** Without their conversations. Empty if the reader did not need them. */
  picks: Item[];
  /** Names the traffic of the whole run. Two runs that share a name hold some of the same traces. */
  holds: string[];
  measures: RunMeasure[];
  /** Empty where Spotcheck did not read the traffic itself. */
  parts: Part[];
  /** The slice that it was narrowed to. */
  where?: Where;
  /** The summary does not count that slice, so its traffic and checks are estimated from the picks. */
  isEstimated?: boolean;
}

export function toRun(summary: Summary, picks: Item[] = []): Run {
  const parts = summary.versions.map((part): Part => {
    const { latencyMs, usage, cost } = getOwn(summary.dimensions?.version, part.version ?? NO_VALUE) ?? {};
    return { ...part, latencyMs, usage, cost };
  });
  const { purpose, run, rejudgeOf = run, brokenExamples } = summary;
  const traces = picks.length > 0 ? picks.map(pickIdentity) : Object.values(brokenExamples).flat();
  const holds = purpose === "monitoring" ? [rejudgeOf] : traces;
  return { summary, picks, holds, parts, measures: listMeasures(summary, summaryWindow(summary)) };
}

export const measureTraffic = ({ parts }: Pick<Run, "parts">): number => sumBy(parts, ({ traffic }) => traffic);

/** Narrows a whole run to some of its versions. A summary has each version's rates, so this needs no picks. */
export function narrowToVersions(run: Run, isWanted: (version: string | null) => boolean): Run {
  const { summary } = run;
  const picks = run.picks.filter(({ version = null }) => isWanted(version));
  const parts = run.parts.filter(({ version }) => isWanted(version));
  if (run.where) return { ...run, picks, parts, measures: measureParts(summary, picks, parts) };
  const byVersion = summary.versions.flatMap((part) => {
    if (!isWanted(part.version)) return [];
    const own = picks.filter(({ version = null }) => version === part.version);
    const counted = scoreItems(describeEvaluators(summary), own, null).evaluators;
    const evaluators = mapValues(run.picks.length > 0 ? counted : summary.evaluators, (one, name) => ({
      ...one,
      ...NO_RATES,
      ...part.evaluators[name],
    }));
    return listMeasures({ ...part, evaluators }, summaryWindow(summary));
  });
  return { ...run, picks, parts, measures: parts.length > 1 ? poolMeasures(byVersion) : byVersion };
}

const NO_RATES = {
  passRate: null,
  successRate: null,
  unjudgedTraffic: undefined,
  designEffect: undefined,
  varianceRatio: undefined,
};

const describeEvaluators = ({ evaluators }: Summary) =>
  Object.entries(evaluators).map(([name, { series, safety }]) => ({ name, series, safety }));

function measureParts(summary: Summary, picks: Item[], parts: Part[]): RunMeasure[] {
  const { evaluators } = scoreItems(describeEvaluators(summary), picks, summary.funnel && parts);
  const checkScores = poolChecks(
    summary,
    parts.map((part) => part.checkScores ?? {}),
  );
  return listMeasures({ evaluators, checkScores, traffic: measureTraffic({ parts }) }, summaryWindow(summary));
}

type Conditions = [dimension: string, values: readonly string[]][];

/** A version's part of the slice as the summary counts it, or undefined if the summary cannot tell. */
function countPart(summary: Summary, version: string, conditions: Conditions): SliceTraffic[] | undefined {
  const [[name, values] = ["version", [version]], ...more] = conditions;
  // A subject may call several tools, so their slices overlap.
  if (more.length > 0 || (name === "tool" && values.length > 1)) return undefined;
  // A value that is not listed has no traffic, unless the summary pools some values as (other).
  const look = <T>(all: Record<string, T> | undefined, key: string): T[] | undefined => {
    const found = getOwn(all, key);
    return found ? [found] : all && !getOwn(all, OTHER_VALUES) ? [] : undefined;
  };
  const ofVersion = (slice: SliceSummary) =>
    name === "version" || summary.versions.length === 1 ? [slice] : look(slice.versions, version);
  const parts = [...new Set(values)].flatMap(
    (value) => look(getOwn(summary.dimensions, name), value)?.map(ofVersion) ?? [undefined],
  );
  return parts.every((part) => part !== undefined) ? parts.flat<SliceTraffic[][]>() : undefined;
}

/** Estimates the part from its picks. It is taken to crash as often as the worst of the counted slices that it lies in. */
function estimatePart(summary: Summary, whole: Part, conditions: Conditions, picks: Item[]): SliceTraffic {
  const around = conditions.flatMap(([name, values]) => {
    const slices = getOwn(summary.dimensions, name);
    return values.flatMap((value) => getOwn(slices, value) ?? getOwn(slices, OTHER_VALUES) ?? []);
  });
  const faultShare = ({ faultTraffic, traffic }: SliceTraffic | Part) => faultTraffic / traffic;
  // An issue's slice is made of picks, and no crash is picked.
  const isIssue = conditions.some(([name]) => name === ISSUE && !getOwn(summary.dimensions, name));
  const share = isIssue ? 0 : Math.min(0.99, Math.max(...(around.length > 0 ? around : [whole]).map(faultShare)));
  const traffic = sumBy(picks, ({ weight }) => weight ?? 0) / (1 - share);
  const checks = mapValues(summary.checkScores ?? {}, (_, name) => {
    const withOutcome = (outcome: string) => picks.filter((pick) => pick.weight && pick.checks?.[name] === outcome);
    const [passed, failed] = [withOutcome("passed"), withOutcome("failed")];
    const weigh = (some: Item[], power = 1) => sumBy(some, ({ weight }) => weight! ** power);
    const total = weigh(passed) + weigh(failed);
    const size = total ** 2 / (weigh(passed, 2) + weigh(failed, 2));
    const passRate = total > 0 ? rateWithInterval(weigh(passed) / total, size, total) : null;
    return { passed: passed.length, failed: failed.length, skipped: 0, passRate };
  });
  const interactions = Math.round((traffic * (whole.interactions ?? whole.traffic)) / whole.traffic);
  return { traffic, brokenTraffic: traffic * share, faultTraffic: traffic * share, interactions, checks };
}

type CheckCounts = Record<string, Pick<CheckScores[string], "passed" | "failed" | "passRate"> & { errored?: number }>;

const poolChecks = (summary: Summary, parts: CheckCounts[]): CheckScores =>
  mapValues(summary.checkScores ?? {}, ({ series }, name) => {
    const own = parts.flatMap((part) => getOwn(part, name) ?? []);
    return {
      series,
      passed: sumBy(own, ({ passed }) => passed),
      failed: sumBy(own, ({ failed }) => failed),
      errored: sumBy(own, ({ errored = 0 }) => errored),
      passRate: poolRates(own.flatMap(({ passRate }) => passRate ?? [])),
    };
  });

/** A personal value is stored as its hash, so each value is taken in the form that this run has. */
function spellAsStored({ summary, picks }: Run, where: Where): Where {
  const toStored = (name: string, value: string): string => {
    const hash = where.hashes?.get(value) ?? value;
    const isListed = getOwn(getOwn(summary.dimensions, name), hash);
    return isListed || narrowItems(picks, name, (one) => one === hash).length > 0 ? hash : value;
  };
  return new Map([...where].map(([name, values]) => [name, values.map((value) => toStored(name, value))]));
}

/** Narrows a whole run, which must have its picks, as if the slice were all of its traffic. */
export function narrowRun(whole: Run, given: Where): Run {
  const { summary } = whole;
  const where = spellAsStored(whole, given);
  const run = narrowToVersions(whole, (version) => where.get("version")?.includes(version ?? NO_VALUE) ?? true);
  const conditions = [...where].filter(([name]) => name !== "version");
  if (conditions.length === 0 && summary.funnel) return { ...run, where: given };

  const picks = conditions.reduce(
    (left, [name, values]) => narrowItems(left, name, (one) => values.includes(one)),
    run.picks,
  );
  let isEstimated = false;
  const parts = run.parts.map((part): Part => {
    const counted = countPart(summary, part.version ?? NO_VALUE, conditions);
    isEstimated ||= !counted;
    const ownPicks = picks.filter(({ version = null }) => version === part.version);
    const own = counted ?? [estimatePart(summary, part, conditions, ownPicks)];
    const add = (key: Exclude<keyof VersionTraffic, "version" | "checkScores" | "symptoms">) =>
      sumBy(own, (one) => one[key] ?? 0);
    return {
      version: part.version,
      traffic: add("traffic"),
      brokenTraffic: add("brokenTraffic"),
      faultTraffic: add("faultTraffic"),
      tooLongTraffic: add("tooLongTraffic"),
      interactions: add("interactions"),
      checkScores: poolChecks(
        summary,
        own.map(({ checks }) => checks),
      ),
      ...poolPerformance(own),
    };
  });
  const present = parts.filter(({ traffic }) => traffic > 0);
  return {
    ...whole,
    picks,
    parts: present,
    measures: measureParts(summary, picks, present),
    where: given,
    isEstimated,
  };
}
