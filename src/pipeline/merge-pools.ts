// Adds up the counts of two pools that share no trace, as if they had been read together.
import { NO_VALUE, OTHER_VALUES } from "../model/dimensions.ts";
import type { Rate, SliceSummary } from "../model/results.ts";
import { poolPerformance } from "../stats/performance.ts";
import { poolRates } from "../stats/rate.ts";
import { getOwn, groupBy, isRecord, mapValues, sumBy } from "../util/collections.ts";
import type { PoolSummary } from "./plan.ts";

const NOT_COUNTS = ["passRate", "latencyMs", "usage", "cost"];

/** Adds numbers key by key, and pools rates and measurements. Of any other value, the first counts. */
function addUp<T>(all: (T | undefined)[]): T {
  const parts = all.filter((part) => part !== undefined);
  if (typeof parts[0] === "number") return sumBy(parts, Number) as T;
  if (!isRecord(parts[0])) return parts[0]!;
  // A check whose rule has changed measures something else.
  const records = (parts as Record<string, unknown>[]).filter((one, _, [first]) => one.series === first!.series);
  const entries = [...new Set(records.flatMap(Object.keys))].map((key) => {
    const values = records.map((record) => getOwn(record, key));
    if (!NOT_COUNTS.includes(key) || values.some((value) => isRecord(value) && "passed" in value))
      return [key, addUp(values)];
    if (key === "passRate") return [key, poolRates(values.filter(Boolean) as Rate[])];
    return [key, getOwn<unknown>(poolPerformance(values.map((value) => ({ [key]: value }))), key)];
  });
  return Object.fromEntries(entries) as T;
}

/** A value that one pool lists and the other may have pooled with its rare ones is pooled in both. */
function mergeSlices<T>(all: Record<string, T>[], merge: (parts: T[]) => T): Record<string, T> {
  const isListed = (value: string) => all.every((own) => getOwn(own, value) ?? !getOwn(own, OTHER_VALUES));
  const byValue = groupBy(all.flatMap(Object.entries<T>), ([value]) => (isListed(value) ? value : OTHER_VALUES));
  return Object.fromEntries([...byValue].map(([value, parts]) => [value, merge(parts.map(([, part]) => part))]));
}

export function mergePools(...pools: [PoolSummary, PoolSummary]): PoolSummary {
  const byVersion = groupBy(
    pools.flatMap(({ versions }) => versions),
    ({ version }) => version,
  );
  function mergeDimension(name: string): Record<string, SliceSummary> {
    // A pool with one version does not divide its slices by version.
    const divided = pools.map(({ dimensions, versions: [only] }) =>
      mapValues(dimensions![name]!, ({ evaluators: _rates, versions, ...whole }) => ({
        ...whole,
        evaluators: {},
        versions: versions ?? { [only?.version ?? NO_VALUE]: whole },
      })),
    );
    return mergeSlices<SliceSummary>(divided, (parts) => {
      const versions = mergeSlices(
        parts.map((part) => part.versions!),
        addUp,
      );
      const whole = addUp(parts.map((part) => ({ ...part, versions: undefined })));
      return { ...whole, versions: byVersion.size > 1 && name !== "version" ? versions : undefined };
    });
  }
  const [first, second] = pools;
  const names = Object.keys(first.dimensions ?? {}).filter((name) => getOwn(second.dimensions, name));
  return {
    ...addUp(pools.map((pool) => ({ ...pool, dimensions: undefined }))),
    versions: [...byVersion.values()].map(addUp),
    dimensions: Object.fromEntries(names.map((name) => [name, mergeDimension(name)])),
  };
}
