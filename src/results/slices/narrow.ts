// Narrows a stored run to the slice that `--where` names, so that whatever reads runs can read a slice.
import { getCheckScores, getVersionCheckScores } from "../../checks/scores.ts";
import { BUILT_IN_DIMENSIONS, NO_VALUE, OTHER_VALUES } from "../../model/dimensions.ts";
import type { CheckScore, CheckScores, Item, SliceSummary, SliceTraffic, Summary } from "../../model/results.ts";
import { poolPerformance } from "../../stats/performance.ts";
import { poolRates, rateWithInterval } from "../../stats/rate.ts";
import { mapValues, sumBy } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { suggestion } from "../../util/suggest.ts";
import { scoreItems } from "../items.ts";
import type { Where } from "../where.ts";
import { narrowItems } from "./score.ts";

export interface Run {
  summary: Summary;
  items: Item[];
}

export const getOwn = <T>(record: Record<string, T> | undefined, key: string): T | undefined =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;

export const listDimensions = (summaries: Summary[]): string[] => [
  ...new Set([...BUILT_IN_DIMENSIONS, ...summaries.flatMap(({ dimensions = {} }) => Object.keys(dimensions))]),
];

/** Refuses a dimension that none of the runs has. */
export function checkWhere(where: Where | undefined, summaries: Summary[]): void {
  const known = listDimensions(summaries);
  const unknown = [...(where?.keys() ?? [])].find((name) => !known.includes(name));
  if (unknown === undefined || summaries.length === 0) return;
  throw new UsageError(
    `--where names "${unknown}".${suggestion(unknown, known)} These runs have: ${known.join(", ")}. ` +
      "The key dimensions adds others to later runs.",
  );
}

export const ESTIMATED_SLICE =
  "Some runs do not count this slice over their whole pool, so its traffic and checks there are estimated from the " +
  "picks, its share of crashes is that of the traffic around it, and its latency, tokens and cost are left out.";

type Version = Summary["versions"][number];

/** Returns a version's part in each of the slices. It is undefined if the summary has pooled one with others. */
function findParts(summary: Summary, version: string, name: string, values: readonly string[]) {
  const look = <T>(all: Record<string, T> | undefined, key: string): T[] | undefined => {
    const found = getOwn(all, key);
    return found ? [found] : all && !getOwn(all, OTHER_VALUES) ? [] : undefined;
  };
  const ofVersion = (slice: SliceSummary) =>
    name === "version" || summary.versions.length === 1 ? [slice] : look(slice.versions, version);
  const parts = values.flatMap((value) => look(getOwn(summary.dimensions, name), value)?.map(ofVersion) ?? [undefined]);
  return parts.every((part) => part !== undefined) ? parts.flat<SliceTraffic[][]>() : undefined;
}

function countVersion(summary: Summary, version: string, conditions: [string, readonly string[]][]) {
  const [[name, values] = ["version", [version]], ...more] = conditions;
  // A subject may call several tools, so their slices overlap.
  const addsUp = more.length === 0 && (name !== "tool" || values.length === 1);
  return addsUp ? findParts(summary, version, name, [...new Set(values)]) : undefined;
}

/** Takes the slice to crash as often as the worst of the counted slices that it lies in. */
function estimateVersion(summary: Summary, whole: Version, conditions: [string, readonly string[]][], picks: Item[]) {
  const around = conditions.flatMap(([name, values]) => {
    const slices = getOwn(summary.dimensions, name);
    return values.flatMap((value) => getOwn(slices, value) ?? getOwn(slices, OTHER_VALUES) ?? []);
  });
  const faultShare = ({ faultTraffic, traffic }: SliceTraffic | Version) => faultTraffic / traffic;
  const share = Math.min(0.99, Math.max(...(around.length > 0 ? around : [whole]).map(faultShare)));
  const traffic = sumBy(picks, ({ weight }) => weight ?? 0) / (1 - share);
  const checks = mapValues(getCheckScores(summary), (_, name) => {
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

type CheckParts = Record<string, Omit<CheckScore, "series" | "errored"> & { errored?: number }>;

const poolChecks = (summary: Summary, parts: CheckParts[]): CheckScores =>
  mapValues(getCheckScores(summary), ({ series }, name) => {
    const own = parts.flatMap((part) => getOwn(part, name) ?? []);
    return {
      series,
      passed: sumBy(own, ({ passed }) => passed),
      failed: sumBy(own, ({ failed }) => failed),
      errored: sumBy(own, ({ errored = 0 }) => errored),
      passRate: poolRates(own.flatMap(({ passRate }) => passRate ?? [])),
    };
  });

/** Spells each value as this run stores it. */
function findStoredValues({ summary, items }: Run, where: Where): Where {
  const toStored = (name: string, value: string): string => {
    const hash = where.hashes?.get(value) ?? value;
    const isListed = getOwn(getOwn(summary.dimensions, name), hash);
    return isListed || narrowItems(items, name, (one) => one === hash).length > 0 ? hash : value;
  };
  return new Map([...where].map(([name, values]) => [name, values.map((value) => toStored(name, value))]));
}

/**
 * Returns the run as if the slice were all its traffic, with no alerts. `estimated` says that `ESTIMATED_SLICE` applies.
 * Of its dimensions only `version` is left, since a summary does not count the others by each other.
 */
export function narrowRun({ summary, items: all }: Run, given: Where): Run & { estimated: boolean } {
  const where = findStoredValues({ summary, items: all }, given);
  const items = [...where].reduce(
    (left, [name, values]) => narrowItems(left, name, (one) => values.includes(one)),
    all,
  );
  const conditions = [...where].filter(([name]) => name !== "version");
  let estimated = false;
  const parts = summary.versions.flatMap((whole) => {
    const { version } = whole;
    if (where.get("version")?.includes(version ?? NO_VALUE) === false) return [];
    let own: SliceTraffic[] | undefined = countVersion(summary, version ?? NO_VALUE, conditions);
    if (!own && conditions.length === 0) {
      const checks = mapValues(getVersionCheckScores(summary, whole), (score) => ({ ...score, skipped: 0 }));
      own = [{ ...whole, interactions: whole.interactions ?? Math.round(whole.traffic), checks }];
    }
    estimated ||= !own;
    const picks = items.filter((item) => (item.version ?? null) === version);
    own ??= [estimateVersion(summary, whole, conditions, picks)];
    const add = (key: "traffic" | "brokenTraffic" | "faultTraffic" | "tooLongTraffic" | "interactions") =>
      sumBy(own, (one) => one[key] ?? 0);
    const counts = {
      traffic: add("traffic"),
      brokenTraffic: add("brokenTraffic"),
      faultTraffic: add("faultTraffic"),
      tooLongTraffic: add("tooLongTraffic"),
      interactions: add("interactions"),
    };
    const checkScores = poolChecks(
      summary,
      own.map(({ checks }) => checks),
    );
    return counts.traffic > 0 ? [{ version, counts, checkScores, performance: poolPerformance(own) }] : [];
  });

  const evaluators = Object.entries(summary.evaluators).map(([name, { series, safety }]) => ({ name, series, safety }));
  const versions = parts.map(({ version, counts, checkScores }) => ({ version, ...counts, checkScores }));
  const found = sumBy(versions, ({ interactions }) => interactions);
  const checkScores = poolChecks(
    summary,
    versions.map((part) => part.checkScores),
  );
  const toCounts = (scores: CheckScores, size: number) =>
    mapValues(scores, ({ passed, failed }) => ({ passed, failed, skipped: Math.max(0, size - passed - failed) }));
  const byVersion = parts.map(({ version, counts, checkScores: scores, performance }): [string, SliceSummary] => {
    const checks = mapValues(toCounts(scores, counts.interactions), (own, name) => ({ ...own, ...scores[name]! }));
    return [version ?? NO_VALUE, { ...counts, ...performance, checks, evaluators: {} }];
  });
  const { latencyMs, usage, cost } = poolPerformance(parts.map(({ performance }) => performance));
  const scores = scoreItems(evaluators, items, summary.funnel && versions);
  const isEmpty = versions.length + items.length === 0 && ["completed", "partial"].includes(summary.status);
  const pool = summary.funnel && {
    traffic: sumBy(versions, ({ traffic }) => traffic),
    funnel: { ...summary.funnel, found, thinned: 0, broken: {}, duplicates: 0, distinct: found },
    checks: toCounts(checkScores, found),
    checkScores,
    dimensions: { version: Object.fromEntries(byVersion) },
  };
  const status = isEmpty ? "empty" : summary.status;
  return { summary: { ...summary, ...pool, ...scores, latencyMs, usage, cost, status, alerts: [] }, items, estimated };
}
