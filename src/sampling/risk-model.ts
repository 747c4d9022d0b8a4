// Predicts which units an evaluator will fail, by online logistic regression on hashed features. A prediction only
// orders the random draw (strata.ts), so a wrong one can cost precision but cannot bias a rate.
import { mix } from "./random.ts";
import type { Signals } from "./signals.ts";

/** One evaluator's model: a coefficient for each bucket of features, in steps of 1/64. */
export type Coefficients = Int8Array;

// Stored models depend on the buckets, the steps and the features. To change one, give their document a new format.
export const BUCKETS = 2 ** 15;
const STEPS_PER_UNIT = 64;

const LEARNING_RATE = 0.15;
/**
 * The values of the features that every unit has, in the order of `findFeatures`. The whole request weighs so much
 * that one verdict is enough to know it again.
 */
const FIXED_VALUES = [5, 2, 1, 1];
/** The words and word pairs share this squared length, so that a long request moves the model no more than a short one. */
const WORDS_SQUARED_LENGTH = 20;
/** A longer request is read only at its two ends, because a template may fill either. */
const MAX_WORDS = 128;

const features = new Uint16Array(FIXED_VALUES.length + 2 * MAX_WORDS);
const isListed = new Uint8Array(BUCKETS);

const toBucket = (hash: number, salt: number): number => mix((Math.imul(salt, 0x9e3779b1) + hash) | 0) & (BUCKETS - 1);

function addFeature(bucket: number, count: number): number {
  if (isListed[bucket]) return count;
  isListed[bucket] = 1;
  features[count] = bucket;
  return count + 1;
}

/** Writes a unit's buckets into `features`, and returns their count. */
function findFeatures({ block, start, end, failedChecks, answerStart, answerLength }: Signals): number {
  let count = FIXED_VALUES.length;
  let request = 0;
  for (let at = start; at < end; at++) {
    const signal = block[at]!;
    request = mix(request ^ signal);
    if (at >= start + MAX_WORDS / 2 && at < end - MAX_WORDS / 2) continue;
    count = addFeature(toBucket(signal, 0), count);
    if (at > start) count = addFeature(toBucket(signal, block[at - 1]!), count);
  }
  for (let i = FIXED_VALUES.length; i < count; i++) isListed[features[i]!] = 0;
  features[0] = toBucket(request, 1);
  features[1] = toBucket(failedChecks, 2);
  features[2] = toBucket(answerStart, 3);
  features[3] = toBucket(Math.round(2 * Math.log2(1 + answerLength)), 4);
  return count;
}

const getWordValue = (count: number): number =>
  Math.sqrt(WORDS_SQUARED_LENGTH / Math.max(1, count - FIXED_VALUES.length));

function computeRisk(model: Coefficients, buckets: Uint16Array, count: number): number {
  let fixed = 0;
  let words = 0;
  for (let i = 0; i < FIXED_VALUES.length; i++) fixed += FIXED_VALUES[i]! * model[buckets[i]!]!;
  for (let i = FIXED_VALUES.length; i < count; i++) words += model[buckets[i]!]!;
  return 1 / (1 + Math.exp(-(fixed + words * getWordValue(count)) / STEPS_PER_UNIT));
}

/** For each model, the chance that each unit fails. */
export function predictRisks(models: Coefficients[], units: { signals: Signals }[]): Float32Array[] {
  const risks = models.map(() => new Float32Array(units.length));
  if (models.length === 0) return risks;
  units.forEach(({ signals }, index) => {
    const count = findFeatures(signals);
    for (let i = 0; i < models.length; i++) risks[i]![index] = computeRisk(models[i]!, features, count);
  });
  return risks;
}

/** A pick's features, to be kept until its verdicts are in. They are sorted, so that they give away no word order. */
export function encodeFeatures(signals: Signals): string {
  const own = features.slice(0, findFeatures(signals));
  own.subarray(FIXED_VALUES.length).sort();
  return Buffer.from(own.buffer).toString("base64");
}

/** Takes one step of gradient descent, in place. Features that `encodeFeatures` cannot have given are ignored. */
export function learnVerdict(model: Coefficients, encoded: string, failed: boolean): void {
  const bytes = new Uint8Array(Buffer.from(encoded, "base64"));
  const buckets = new Uint16Array(bytes.buffer, 0, bytes.length >> 1);
  if (buckets.length < FIXED_VALUES.length || buckets.some((bucket) => bucket >= BUCKETS)) return;
  const step = LEARNING_RATE * STEPS_PER_UNIT * (Number(failed) - computeRisk(model, buckets, buckets.length));
  const wordValue = getWordValue(buckets.length);
  buckets.forEach((bucket, i) => {
    model[bucket] = Math.max(-127, Math.min(127, Math.round(model[bucket]! + step * (FIXED_VALUES[i] ?? wordValue))));
  });
}
