// Names the slice that best explains a drop, by comparing the runs since the change with those before it.
import { DIGEST_DIMENSIONS } from "../model/dimensions.ts";
import type { Cause, SliceFinding } from "../model/results.ts";
import type { MeasureName } from "../results/measure.ts";
import type { Run } from "../results/run.ts";
import { findSlices, measureSlice } from "../results/slices/find.ts";
import { singleLookDifference } from "../stats/difference.ts";
import { percent, shorten } from "../util/text.ts";

/** A slice is new if its share of the traffic was this much smaller. The time of the change is only an estimate. */
const NEW_SHARE_RATIO = 0.15;
const MOST_TRAFFIC = 0.8;
/** A cause must account for this much of the drop. */
const MIN_EXPLAINED = 1 / 3;

/** Splits the drop into what the slice's own rate did, beyond what the rest did too, and what its share did. */
function assess(finding: SliceFinding, measure: MeasureName, before: Run[], after: Run[], standsOut: boolean) {
  const { dimension, value } = finding;
  const [then, now] = [before, after].map((runs) => {
    const { inside, outside } = measureSlice(runs, measure, dimension, value);
    const share = inside ? inside.traffic / (inside.traffic + (outside?.traffic ?? 0)) : 0;
    return { inside, outside, share, rate: share * (inside?.estimate ?? 0) + (1 - share) * (outside?.estimate ?? 0) };
  });
  if (!then?.outside || !now?.inside) return [];
  const restFell = Math.max(0, then.outside.estimate - (now.outside ?? then.outside).estimate);
  const isNew = !then.inside || then.share < now.share * NEW_SHARE_RATIO;
  const usual = then.inside?.estimate ?? then.rate;
  const byMix = (now.share - then.share) * (then.outside.estimate - usual);
  const byRate = now.share * (usual - now.inside.estimate - restFell);
  // A tenant that always did badly and now sends more is a shift in the mix, however little it sent before.
  const wasWorse = dimension !== "version" && then.inside && then.inside.high < then.outside.estimate && byMix > byRate;
  const change = isNew && !wasWorse ? "new" : byMix > byRate ? "mix" : "drop";
  const explained = change === "new" ? byMix + byRate : Math.max(byMix, byRate);
  if ((change === "drop" && !standsOut) || explained < MIN_EXPLAINED * (then.rate - now.rate)) return [];
  const { inside } = now;
  // While a good part of the traffic is still outside a new slice, that part must be seen to do better.
  if (change === "new" && now.share < MOST_TRAFFIC && singleLookDifference(now.outside!, inside).high >= 0) return [];
  const cause: Cause = {
    ...finding,
    inside,
    outside: now.outside ?? then.outside,
    shareOfFailures: Math.min(1, (now.share * (1 - inside.estimate)) / (1 - now.rate) || 0),
    change,
    shareOfTraffic: now.share,
    before: { inside: then.inside ?? null, shareOfTraffic: then.share },
  };
  return [{ cause, explained }];
}

export type Slice = Pick<Cause, "dimension" | "value">;

/**
 * A slice that is suspected before any data is seen needs only a plain test against the rest. One that allows for all
 * slices would often leave the first alert of a bad release, or of a relapse, without its cause.
 */
function testSuspect(measure: MeasureName, runs: Run[], { dimension, value }: Slice): SliceFinding[] {
  const { inside, outside } = measureSlice(runs, measure, dimension, value);
  if (!inside || !outside || singleLookDifference(outside, inside).high >= 0) return [];
  const check = measure.source === "check" && { check: true };
  return [{ evaluator: measure.name, ...check, dimension, value, inside, outside, shareOfFailures: 0 }];
}

/** The suspects are the newest version, and the slices that were `blamed` for earlier drops. */
export function findCause(measure: MeasureName, before: Run[], after: Run[], blamed: Slice[] = []): Cause | undefined {
  const runs = [...before, ...after];
  const versions = new Set(runs.flatMap(({ summary }) => summary.versions.flatMap(({ version }) => version ?? [])));
  const since = [
    ...findSlices([{ ...measure, runs: after }]),
    ...blamed.flatMap((one) => testSuspect(measure, after, one)),
  ];
  // A version that took all the traffic at once has no rest to differ from, except in the runs before it.
  const overall = [
    ...findSlices([{ ...measure, runs }]),
    ...[...versions].slice(-1).flatMap((value) => testSuspect(measure, runs, { dimension: "version", value })),
  ];
  const candidates = [...since, ...overall].flatMap((one) => assess(one, measure, before, after, since.includes(one)));
  const isNewVersion = ({ dimension, change }: Cause) => Number(dimension === "version" && change !== "drop");
  return candidates.sort((a, b) => isNewVersion(b.cause) - isNewVersion(a.cause) || b.explained - a.explained)[0]
    ?.cause;
}

export function describeCause({ dimension, value, inside, outside, change, shareOfTraffic, before }: Cause): string {
  const isDigest = DIGEST_DIMENSIONS.some((name) => name === dimension);
  const slice = isDigest ? `${dimension} (${shorten(value, 80)})` : `${dimension} ${shorten(value, 80)}`;
  const rates = `${percent(inside.estimate)} against ${percent(outside.estimate)} for the rest`;
  if (change === "new") return `Likeliest cause: the new ${slice}, at ${rates}.`;
  if (change === "drop") {
    return `Likeliest cause: a drop within ${slice}, from ${percent(before.inside?.estimate ?? 0)} to ${rates}.`;
  }
  const shares = `${percent(before.shareOfTraffic)} to ${percent(shareOfTraffic)}`;
  return `Likeliest cause: a shift in the mix of traffic. The share of ${slice} rose from ${shares}, and it is at ${rates}.`;
}
