// Keeps in the rollups what a report needs to show slices for any range: the busiest values, and figures that pool.
import { NO_VALUE, OTHER_VALUES } from "../../model/dimensions.ts";
import { getCheckScores } from "../../checks/scores.ts";
import type { Rate, Summary } from "../../model/results.ts";
import { poolPerformance, roundFigure } from "../../stats/performance.ts";
import { poolRates, rateWithInterval } from "../../stats/rate.ts";
import { groupBy, sumBy } from "../../util/collections.ts";
import { findBusiest } from "../slices/slicer.ts";
import type { DimensionSlice, SliceRate } from "./schema.ts";

const MAX_VALUES = 8;
/** Four buckets in one keep a slice's percentiles within about 11%, in a quarter of the space. */
const BUCKET_WIDTH = 4;

const packRate = (name: string, series: string, { estimate, effectiveSize, traffic }: Rate): SliceRate => [
  name,
  series,
  Number(estimate.toFixed(4)),
  Number(effectiveSize.toPrecision(4)),
  roundFigure(traffic),
];

export const unpackRate = ([, , estimate, size, traffic]: SliceRate): Rate => rateWithInterval(estimate, size, traffic);

/** Rates of different series are never pooled. */
const poolSliceRates = (rates: SliceRate[]): SliceRate[] =>
  [...groupBy(rates, ([name, series]) => `${series} ${name}`).values()].flatMap((parts) => {
    if (parts.length === 1) return parts;
    // Pooling does not read the parts' intervals, which are slow to compute.
    const pooled = poolRates(
      parts.map(([, , estimate, effectiveSize, traffic]) => ({ estimate, low: 0, high: 1, effectiveSize, traffic })),
    );
    return pooled ? [packRate(parts[0]![0], parts[0]![1], pooled)] : [];
  });

/** Pools the slices of any runs or days. The result can be pooled again. */
export function poolDimensionSlices(all: DimensionSlice[]): DimensionSlice[] {
  return [...groupBy(all, ({ dimension }) => dimension)].flatMap(([dimension, slices]) => {
    const traffic = new Map<string, number>();
    for (const slice of slices) traffic.set(slice.value, (traffic.get(slice.value) ?? 0) + slice.traffic);
    const busiest = findBusiest(traffic, sumBy(traffic.values(), Number), MAX_VALUES);
    const byValue = groupBy(slices, ({ value }) => (busiest.has(value) ? value : OTHER_VALUES));
    return [...busiest, ...(byValue.has(OTHER_VALUES) ? [OTHER_VALUES] : [])].map((value) => {
      const parts = byValue.get(value)!;
      return {
        dimension,
        value,
        traffic: roundFigure(sumBy(parts, (part) => part.traffic)),
        evaluators: poolSliceRates(parts.flatMap((part) => part.evaluators)),
        checks: poolSliceRates(parts.flatMap((part) => part.checks)),
        ...poolPerformance(parts, BUCKET_WIDTH),
      };
    });
  });
}

/** Leaves out `version`, which a tally has already, and a dimension for which no trace has a value. */
export function listDimensionSlices(summary: Summary): DimensionSlice[] {
  const checkScores = getCheckScores(summary);
  const slices = Object.entries(summary.dimensions ?? {})
    .filter(([dimension, values]) => dimension !== "version" && Object.keys(values).join() !== NO_VALUE)
    .flatMap(([dimension, values]) =>
      Object.entries(values).map(([value, { traffic, evaluators, checks, latencyMs, usage, cost }]) => ({
        dimension,
        value,
        traffic,
        evaluators: Object.entries(evaluators).flatMap(([name, { successRate }]) =>
          successRate ? [packRate(name, summary.evaluators[name]?.series ?? "", successRate)] : [],
        ),
        checks: Object.entries(checks).flatMap(([name, { passRate }]) =>
          passRate ? [packRate(name, checkScores[name]?.series ?? "", passRate)] : [],
        ),
        latencyMs,
        usage,
        cost,
      })),
    );
  return poolDimensionSlices(slices);
}
