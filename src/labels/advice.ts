// Says in words whether a judge can be trusted, and what to know about a corrected rate.
import { summaryWindow } from "../results/repository.ts";
import type { Agreement, Pair } from "../stats/agreement.ts";
import { pairedDifference } from "../stats/paired.ts";
import { groupBy } from "../util/collections.ts";
import { percent } from "../util/text.ts";
import { DAY } from "../util/time.ts";
import { type CorrectionResult, type ScoredPick, sumWeights } from "./correction.ts";

export interface Trust {
  level: "trusted" | "partly" | "untrusted" | "unknown";
  message: string;
}

const MIN_LABELS = 30;
const MIN_OF_EACH = 5;
/** These are Landis and Koch's bounds of moderate and of substantial agreement. */
const [MODERATE_KAPPA, SUBSTANTIAL_KAPPA] = [0.4, 0.6];

/** Only the `drawn` labels are a fair sample, so only they tell whether the judge is lenient or harsh. */
export function assessTrust(graded: Agreement, drawn: Pair[]): Trust {
  const { labelled, kappa, sensitivity, specificity, counts } = graded;
  const fails = counts.bothFailed + counts.onlyJudgePassed;
  const differences = drawn.map((pair) => Number(pair.judgePassed) - Number(pair.personPassed));
  const {
    estimate: gap,
    low,
    high,
  } = drawn.length > 0 ? pairedDifference(differences) : { estimate: 0, low: 0, high: 0 };
  const isOff = low > 0 || high < 0;
  const bias = isOff
    ? ` It is ${gap > 0 ? "more lenient" : "harsher"} than people by about ${Math.abs(100 * gap).toFixed(0)} points, so quote the corrected rate.`
    : "";
  if (labelled < MIN_LABELS || Math.min(fails, labelled - fails) < MIN_OF_EACH) {
    const message =
      `It is too early to say whether this judge can be trusted. That takes ${MIN_LABELS} labels with ${MIN_OF_EACH} ` +
      `of each kind, and people have passed ${labelled - fails} and failed ${fails}.${bias}`;
    return { level: "unknown", message };
  }
  const facts = `it fails ${percent(specificity!)} of what people fail, and passes ${percent(sensitivity!)} of what they pass.${bias}`;
  if (kappa! < MODERATE_KAPPA) {
    const advice = "Read the disagreements, change its prompt or model, and try that with `spotcheck rejudge`.";
    return { level: "untrusted", message: `This judge cannot be trusted: ${facts} ${advice}` };
  }
  return kappa! < SUBSTANTIAL_KAPPA || isOff
    ? { level: "partly", message: `This judge can be trusted only in part: ${facts}` }
    : { level: "trusted", message: `This judge can be trusted: ${facts}` };
}

export interface CalibrationNote {
  code:
    | "no_labels"
    | "no_estimate"
    | "volunteered"
    | "examples"
    | "other_series"
    | "partly_labelled"
    | "selective_labels"
    | "unreviewed_traffic"
    | "other_version"
    | "old_labels"
    | "people"
    | "left_out";
  message: string;
}

/** A version, or traffic that no review covers, is worth a note from this share up. */
const NOTABLE_SHARE = 0.1;
const OLD_AFTER_DAYS = 7;

const findEnd = (picks: ScoredPick[]): number =>
  picks.reduce((end, { summary }) => Math.max(end, summaryWindow(summary).to), 0);

/** Says how far the labels behind a corrected rate are from the `picks` whose rate they correct. */
function* noteDistance(picks: ScoredPick[], { drawn, reviewedShare }: CorrectionResult): Generator<CalibrationNote> {
  const nameVersion = ({ version }: ScoredPick): string => version ?? "(none)";
  const labelled = new Set(drawn.map(nameVersion));
  const others = [...groupBy(picks, nameVersion)]
    .filter(([version, own]) => !labelled.has(version) && sumWeights(own) >= NOTABLE_SHARE * sumWeights(picks))
    .map(([version]) => version);
  if (others.length > 0) {
    const message = `The labels are from another version: ${[...labelled].join(", ")}, and not ${others.join(", ")}. A judge can err differently on each.`;
    yield { code: "other_version", message };
  }
  const days = Math.floor((findEnd(picks) - findEnd(drawn)) / DAY);
  if (days >= OLD_AFTER_DAYS) {
    const message = `The labels are old: the newest is of traffic from ${days} days before the end of this range.`;
    yield { code: "old_labels", message };
  }
  if (1 - reviewedShare >= NOTABLE_SHARE) {
    const message = `No labelled review covers ${percent(1 - reviewedShare)} of this traffic. The corrected rate assumes that the judge errs there as it did where people looked, and its interval does not allow for a change.`;
    yield { code: "unreviewed_traffic", message };
  }
}

export function* noteCorrection(picks: ScoredPick[], result: CorrectionResult): Generator<CalibrationNote> {
  const { correction, drawn, skipped, selective } = result;
  const progress = `${drawn.length} of ${drawn.length + skipped} drawn picks have a label`;
  const advice = "`spotcheck review --pending` writes the others again.";
  if (selective) {
    const message = `There is no corrected rate: ${progress}, and the judge's verdicts show that they are not a random part of the draw. ${advice}`;
    yield { code: "selective_labels", message };
  }
  if (!correction) return;
  if (skipped > 0) {
    const message = `${progress}. The corrected rate holds unless the others were skipped for what they say, such as for being hard. ${advice}`;
    yield { code: "partly_labelled", message };
  }
  yield* noteDistance(picks, result);
}
