// The difference between two sides that ran the same tasks.
import { sumBy } from "../util/collections.ts";
import type { Difference } from "./difference.ts";
import { Z } from "./rate.ts";

const BISECTIONS = 40;

/**
 * The weighted mean of the tasks' differences, each from -1 to 1, with a 95% interval for a single look. The interval holds
 * each value that a score test accepts; for passes and failures and a value of 0, that is McNemar's test with its
 * continuity correction. A sign test would not do: where the sides have unequal numbers of trials, equal sides do not
 * win equally often.
 */
export function pairedDifference(differences: number[], weights = differences.map(() => 1)): Difference {
  // Scaled like this, the weights and their squares both add up to Kish's effective sample size.
  const scale = sumBy(weights, Number) / sumBy(weights, (weight) => weight ** 2);
  const tasks = differences.map((difference, index) => ({ difference, weight: scale * weights[index]! }));
  const count = sumBy(tasks, ({ weight }) => weight);
  const estimate = sumBy(tasks, ({ difference, weight }) => weight * difference) / count;
  function isAccepted(value: number): boolean {
    // A true difference needs tasks that differ, so a sample in which none did is not certain.
    const leastVariance = count * Math.abs(value) * (1 - Math.abs(value));
    const squares = sumBy(tasks, ({ difference, weight }) => (weight * (difference - value)) ** 2);
    const variance = Math.max(squares, leastVariance);
    return count * Math.abs(estimate - value) - 1 <= Z * Math.sqrt(variance);
  }
  function findBound(limit: number): number {
    let [inside, outside] = [estimate, limit];
    for (let step = 0; step < BISECTIONS; step++) {
      const middle = (inside + outside) / 2;
      if (isAccepted(middle)) inside = middle;
      else outside = middle;
    }
    return outside;
  }
  return { estimate, low: findBound(-1), high: findBound(1) };
}

/** A task's two pass rates, each from at least `trials` independent trials. */
export interface RepeatedTask {
  before: number;
  after: number;
  trials: number;
}

/** McNemar's test with its continuity correction, one-sided at 2.5%, on the trials of each task paired at random. */
export function didTrialsFall(tasks: RepeatedTask[]): boolean {
  const worse = sumBy(tasks, ({ before, after, trials }) => trials * before * (1 - after));
  const better = sumBy(tasks, ({ before, after, trials }) => trials * after * (1 - before));
  return worse - better - 1 > Z * Math.sqrt(worse + better);
}
