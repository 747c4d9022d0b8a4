// Finds the slices that fail more often than the rest of the traffic, beyond what chance explains. docs/reference/slices.md gives
// the method. A slice's rate comes from the same estimator as a run's, given the picks of all the runs at once.
import { listDimensionNames, NO_VALUE, OTHER_VALUES } from "../../model/dimensions.ts";
import type { Item, Rate, SliceFinding, SliceTraffic, VersionTraffic } from "../../model/results.ts";
import { logLikelihoodRatio } from "../../stats/history.ts";
import { poolRates, rateWithInterval, type Sample } from "../../stats/rate.ts";
import { compareText, getOwn, sumBy } from "../../util/collections.ts";
import { estimateRates } from "../items.ts";
import { findMeasure, type MeasureName } from "../measure.ts";
import type { Run } from "../run.ts";
import { listShares } from "./score.ts";

/** The most that the chance of naming any slice may be, where none differs. */
const ALPHA = 0.05;
/** A check sees so much traffic that it can prove a gap which matters to nobody. */
const MIN_GAP = 0.01;
/** A tool that has less than this share of its slice's failures is merely called beside the failing one. */
const MIN_OWN_FAILURES = 0.2;

type Traffic = Required<Pick<VersionTraffic, "traffic" | "brokenTraffic" | "faultTraffic" | "interactions">>;
const TRAFFIC_KEYS = ["traffic", "brokenTraffic", "faultTraffic", "interactions"] as const;

/** What the runs hold of some traffic. */
interface Evidence extends Traffic {
  /** Each pick, and the share of its weight that is in this traffic. */
  picks: Map<Item, number>;
  /** A check's rates, in the runs that counted it over their whole pool. Their picks are then not used. */
  rates: Rate[];
  failures: number;
  failuresOfOtherTools: number;
}

const createEvidence = (): Evidence => ({
  traffic: 0,
  brokenTraffic: 0,
  faultTraffic: 0,
  interactions: 0,
  picks: new Map(),
  rates: [],
  failures: 0,
  failuresOfOtherTools: 0,
});

function addTraffic(evidence: Evidence, part: Partial<Traffic>): void {
  for (const key of TRAFFIC_KEYS) evidence[key] += part[key] ?? (key === "interactions" ? part.traffic! : 0);
}

/** A narrowed run knows its traffic by version alone, since a summary does not count other dimensions by each other. */
function listCountedSlices(
  { summary, where, parts }: Run,
  dimension: string,
): Record<string, SliceTraffic> | undefined {
  if (!where && summary.dimensions) return getOwn(summary.dimensions, dimension);
  if (dimension !== "version") return undefined;
  return Object.fromEntries(
    parts.map(({ version, checkScores = {}, interactions, ...part }) => [
      version ?? NO_VALUE,
      {
        ...part,
        interactions: interactions ?? part.traffic,
        checks: checkScores as SliceTraffic["checks"] & typeof checkScores,
      },
    ]),
  );
}

function collectEvidence(runs: Run[], measure: MeasureName, dimension: string) {
  const whole = createEvidence();
  const byValue = new Map<string, Evidence>();
  const get = (value: string): Evidence => byValue.get(value) ?? byValue.set(value, createEvidence()).get(value)!;
  for (const run of runs) {
    const slices = listCountedSlices(run, dimension);
    // A run from before a dimension was set says nothing about it.
    if (!slices && !run.picks.some((pick) => getOwn(pick.dimensions, dimension))) continue;
    if (measure.source === "check" && slices) {
      whole.rates.push(...[findMeasure(run.measures, measure)?.rate ?? []].flat());
      for (const [value, { checks }] of Object.entries(slices)) {
        const { passRate, failed = 0, failedInOtherTools = 0 } = getOwn(checks, measure.name) ?? {};
        if (passRate) get(value).rates.push(passRate);
        get(value).failures += failed;
        get(value).failuresOfOtherTools += failedInOtherTools;
      }
      continue;
    }
    // Only an evaluator counts crashes.
    const counted = measure.source === "evaluator";
    for (const part of counted ? run.parts : []) addTraffic(whole, part);
    for (const [value, slice] of Object.entries(slices ?? {})) addTraffic(get(value), slice);
    for (const pick of run.picks) {
      whole.picks.set(pick, 1);
      if (!counted) addTraffic(whole, { traffic: pick.weight ?? 0 });
      for (const [value, share] of listShares(pick, dimension)) {
        get(value).picks.set(pick, share);
        if (!getOwn(slices, value)) addTraffic(get(value), { traffic: (pick.weight ?? 0) * share });
      }
    }
  }
  return { whole, byValue };
}

function estimateRate(evidence: Evidence, { source, name }: MeasureName): Rate | undefined {
  const picks = [...evidence.picks].map(([{ pickedAs, weight, certain, conversationId, checks, results }, share]) => {
    const result = source === "check" ? checks?.[name] && { outcome: checks[name], score: null } : results?.[name];
    const own = { pickedAs, weight: weight && weight * share, certain, conversationId };
    return { format: 1, traceId: null, ...own, results: result && { [name]: result } } satisfies Item;
  });
  const { successRate } = estimateRates(name, picks, [{ ...evidence, version: null }]);
  return poolRates([...evidence.rates, ...(successRate ? [successRate] : [])]) ?? undefined;
}

/** The rate of all the traffic but a slice. */
function estimateRest(whole: Evidence, slice: Evidence, measure: MeasureName): Rate | undefined {
  const rest = createEvidence();
  for (const key of TRAFFIC_KEYS) rest[key] = Math.max(0, whole[key] - slice[key]);
  for (const pick of whole.picks.keys()) {
    const share = 1 - (slice.picks.get(pick) ?? 0);
    if (share > 1e-6) rest.picks.set(pick, share);
  }
  // A counted rate's rest is taken to be as precise, for its traffic, as the whole.
  const [all, own] = [poolRates(whole.rates), poolRates(slice.rates) ?? { traffic: 0, estimate: 0 }];
  const traffic = all ? all.traffic - own.traffic : 0;
  if (all && traffic > all.traffic * 1e-4) {
    const estimate = Math.min(1, Math.max(0, (all.estimate * all.traffic - own.estimate * own.traffic) / traffic));
    rest.rates.push(rateWithInterval(estimate, (all.effectiveSize * traffic) / all.traffic, traffic));
  }
  return estimateRate(rest, measure);
}

/** The rates inside and outside one slice. Either is undefined where nothing is known of it. */
export function measureSlice(runs: Run[], measure: MeasureName, dimension: string, value: string) {
  const { whole, byValue } = collectEvidence(runs, measure, dimension);
  const slice = byValue.get(value) ?? createEvidence();
  return { inside: estimateRate(slice, measure), outside: estimateRest(whole, slice, measure) };
}

/** The log-likelihood ratio of two rates against one. By Chernoff's bound, chance takes it past `t` once in e^t. */
function measureEvidence(inside: Sample, outside: Sample): number {
  if (!(inside.rate < outside.rate)) return 0;
  const common = (inside.rate * inside.size + outside.rate * outside.size) / (inside.size + outside.size);
  return sumBy([inside, outside], ({ rate, size }) => size * logLikelihoodRatio(rate, rate, common));
}

const toSample = ({ estimate, effectiveSize }: Rate): Sample => ({ rate: estimate, size: effectiveSize });

/** Crashes are counted over the whole pool, so they can prove a gap that the verdicts are too few for. */
function measureCrashEvidence(whole: Evidence, slice: Evidence): number {
  const intact = (traffic: number, faults: number, size: number): Sample => ({ rate: 1 - faults / traffic, size });
  return measureEvidence(
    intact(slice.traffic, slice.faultTraffic, slice.interactions),
    intact(
      whole.traffic - slice.traffic,
      whole.faultTraffic - slice.faultTraffic,
      whole.interactions - slice.interactions,
    ),
  );
}

const countFailures = ({ estimate, traffic }: Rate): number => (1 - estimate) * traffic;

/** The slice's failures beyond those at the overall rate. Of two slices with the same failures, the smaller has more. */
const countExcess = ({ inside, outside }: SliceFinding): number =>
  ((outside.estimate - inside.estimate) * inside.traffic * outside.traffic) / (inside.traffic + outside.traffic);

/** Returns the worst first. Each measure has its own runs, with their picks, which must all be of its series. */
export function findSlices(measures: (MeasureName & { runs: Run[] })[]): SliceFinding[] {
  const families = measures
    .flatMap((measure) =>
      listDimensionNames(measure.runs.map(({ summary }) => summary)).map((dimension) => ({
        measure,
        dimension,
        ...collectEvidence(measure.runs, measure, dimension),
      })),
    )
    .filter(({ whole, byValue }) => byValue.size > 1 && whole.traffic + whole.rates.length > 0);

  const findings = families.flatMap(({ measure, dimension, whole, byValue }) => {
    const isCheck = measure.source === "check";
    // Bonferroni's correction. An evaluator's slice is tested twice: by its rate, and by its crashes.
    const threshold = Math.log((families.length * byValue.size * (isCheck ? 1 : 2)) / ALPHA);
    const overall = estimateRate(whole, measure);
    return [...byValue].flatMap(([value, slice]): SliceFinding[] => {
      // A crash often keeps a value from being recorded, so the lack of one is a symptom and no cause.
      if (!overall || value === OTHER_VALUES || value === NO_VALUE) return [];
      if (slice.failuresOfOtherTools > (1 - MIN_OWN_FAILURES) * slice.failures) return [];
      const byCrashes = measureCrashEvidence(whole, slice);
      // A slice that has crashes and no verdict is taken to do as well as the whole where it does not crash.
      const unbroken = (1 - slice.faultTraffic / slice.traffic) / (1 - whole.faultTraffic / whole.traffic);
      const guess = () => rateWithInterval(Math.min(1, overall.estimate * unbroken), 1, slice.traffic);
      const inside = estimateRate(slice, measure) ?? (byCrashes >= threshold ? guess() : undefined);
      // The rest is slow to estimate, and beside a small slice it is much like the whole.
      const isSmall = inside && inside.traffic < overall.traffic / 20;
      if (
        !inside ||
        (isSmall && Math.max(byCrashes, measureEvidence(toSample(inside), toSample(overall))) < threshold / 2)
      )
        return [];
      const outside = estimateRest(whole, slice, measure);
      if (!outside || outside.estimate - inside.estimate < MIN_GAP) return [];
      if (Math.max(byCrashes, measureEvidence(toSample(inside), toSample(outside))) < threshold) return [];
      const shareOfFailures = countFailures(inside) / (countFailures(inside) + countFailures(outside));
      return [
        {
          evaluator: measure.name,
          ...(isCheck && { check: true }),
          dimension,
          value,
          inside,
          outside,
          shareOfFailures,
        },
      ];
    });
  });
  // A version and a model that cover the same traffic tie, and the version is the one to act on.
  const rank = (finding: SliceFinding) => Number(countExcess(finding).toPrecision(4));
  const isVersion = ({ dimension }: SliceFinding) => Number(dimension === "version");
  return findings.sort((a, b) => rank(b) - rank(a) || isVersion(b) - isVersion(a) || compareText(a.value, b.value));
}
