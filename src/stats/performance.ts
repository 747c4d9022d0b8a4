// Measures latency, tokens and cost, in a form that pools across windows. A mean of percentiles is no percentile, so
// each latency keeps a histogram.
import type { Performance } from "../model/dimensions.ts";
import { sumBy } from "../util/collections.ts";

/** A bucket is 4.4% wide, so its middle is within 2.2% of each latency in it. Stored histograms depend on this. */
const BUCKETS_PER_DOUBLING = 16;

export const roundFigure = (value: number): number => Number(value.toPrecision(6));

/** Traffic by latency, or by bucket. */
type Distribution = Map<number, number>;

const addTo = (all: Distribution, key: number, traffic: number) => all.set(key, (all.get(key) ?? 0) + traffic);
const sortKeys = (all: Distribution): Float64Array => Float64Array.from(all.keys()).sort();

function findPercentile(all: Distribution, share: number): number {
  let left = share * sumBy(all.values(), Number) * (1 - 1e-9);
  return sortKeys(all).find((key) => (left -= all.get(key)!) <= 0) ?? 0;
}

/** Writes `step:traffic` for each bucket in use, where the step is its distance from the one before. */
const encodeHistogram = (buckets: Distribution): string =>
  [...sortKeys(buckets)]
    .map((bucket, index, all) => `${bucket - (all[index - 1] ?? 0)}:${Number(buckets.get(bucket)!.toPrecision(4))}`)
    .join(" ");

/** Adds histograms up. */
function decodeHistograms(histograms: string[]): Distribution {
  const buckets: Distribution = new Map();
  for (const histogram of histograms) {
    let bucket = 0;
    for (const pair of histogram.split(" ")) {
      const [step = 0, traffic = 0] = pair.split(":").map(Number);
      addTo(buckets, (bucket += step), traffic);
    }
  }
  return buckets;
}

export interface Measurement {
  weight: number;
  /** Each is -1 where the trace does not give it. */
  latencyMs: number;
  inputTokens: number;
  outputTokens: number;
  cost: number;
}

export function createPerformanceMeter() {
  const latencies: Distribution = new Map();
  const sums = { withUsage: 0, input: 0, output: 0, priced: 0, cost: 0 };
  return {
    add({ weight, latencyMs, inputTokens, outputTokens, cost }: Measurement): void {
      if (latencyMs >= 0) addTo(latencies, latencyMs, weight);
      if (inputTokens >= 0) {
        sums.withUsage += weight;
        sums.input += weight * inputTokens;
        sums.output += weight * outputTokens;
      }
      if (cost >= 0) {
        sums.priced += weight;
        sums.cost += weight * cost;
      }
    },

    /** `scale` is the window's traffic divided by the pool's. */
    read(scale: number): Performance {
      const buckets: Distribution = new Map();
      for (const [ms, weight] of latencies) {
        addTo(buckets, Math.round(BUCKETS_PER_DOUBLING * Math.log2(Math.max(1, ms))), weight * scale);
      }
      const [p50, p95] = [findPercentile(latencies, 0.5), findPercentile(latencies, 0.95)];
      return {
        ...(latencies.size > 0 && { latencyMs: { p50, p95, histogram: encodeHistogram(buckets) } }),
        ...toMeans(sums.input * scale, sums.output * scale, sums.withUsage * scale),
        ...toCost(sums.cost * scale, sums.priced * scale),
      };
    },
  };
}

function toMeans(input: number, output: number, traffic: number): Performance {
  const [inputTokens, outputTokens] = [roundFigure(input / traffic), roundFigure(output / traffic)];
  return traffic > 0 ? { usage: { inputTokens, outputTokens, traffic: roundFigure(traffic) } } : {};
}

const toCost = (total: number, traffic: number): Performance =>
  traffic > 0
    ? { cost: { mean: roundFigure(total / traffic), total: roundFigure(total), traffic: roundFigure(traffic) } }
    : {};

function poolLatencies(parts: NonNullable<Performance["latencyMs"]>[]): Performance {
  if (parts.length === 0) return {};
  const buckets = decodeHistograms(parts.map(({ histogram }) => histogram));
  // The percentile of the whole lies between those of its parts, so parts that agree give an exact one.
  const find = (key: "p50" | "p95", share: number): number => {
    const own = parts.map((part) => part[key]).sort((a, b) => a - b);
    const ms = Math.round(2 ** (findPercentile(buckets, share) / BUCKETS_PER_DOUBLING));
    return Math.min(Math.max(ms, own[0]!), own.at(-1)!);
  };
  return { latencyMs: { p50: find("p50", 0.5), p95: find("p95", 0.95), histogram: encodeHistogram(buckets) } };
}

/** The result can be pooled again. */
export function poolPerformance(parts: Performance[]): Performance {
  const usages = parts.flatMap(({ usage }) => usage ?? []);
  const costs = parts.flatMap(({ cost }) => cost ?? []);
  return {
    ...poolLatencies(parts.flatMap(({ latencyMs }) => latencyMs ?? [])),
    ...toMeans(
      sumBy(usages, ({ inputTokens, traffic }) => inputTokens * traffic),
      sumBy(usages, ({ outputTokens, traffic }) => outputTokens * traffic),
      sumBy(usages, ({ traffic }) => traffic),
    ),
    ...toCost(
      sumBy(costs, ({ total }) => total),
      sumBy(costs, ({ traffic }) => traffic),
    ),
  };
}
