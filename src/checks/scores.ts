// Turns the outcomes of checks into pass rates with intervals.
import { type CheckScore, type CheckScores } from "../model/results.ts";
import { rateWithInterval } from "../stats/rate.ts";
import { sumBy } from "../util/collections.ts";
import type { CheckedInteraction, Checker } from "./checker.ts";

/** The running sums of one check over some traffic. `squares` and `cubes` are of the conversations' weights. */
interface Sums {
  name: string;
  passed: number;
  failed: number;
  errored: number;
  weight: number;
  passedWeight: number;
  squares: number;
  cubes: number;
  weightByConversation?: Map<number, number>;
}

/** The sums of each of a checker's checks, in its order. */
export type CheckSums = Sums[];

export const createCheckSums = ({ checks }: Checker): CheckSums =>
  checks.map(({ name }) => ({
    name,
    passed: 0,
    failed: 0,
    errored: 0,
    weight: 0,
    passedWeight: 0,
    squares: 0,
    cubes: 0,
  }));

/** `conversation` is a hash of the conversation's id. A turn without one stands alone. */
export function addOutcomes(
  all: CheckSums,
  { outcomes, errored }: CheckedInteraction,
  weight: number,
  conversation: number | undefined,
): void {
  for (const sums of all) {
    const outcome = outcomes[sums.name]!;
    if (outcome === "skipped") {
      if (errored.includes(sums.name)) sums.errored++;
      continue;
    }
    sums[outcome]++;
    sums.weight += weight;
    if (outcome === "passed") sums.passedWeight += weight;
    let before = 0;
    if (conversation !== undefined) {
      before = (sums.weightByConversation ??= new Map<number, number>()).get(conversation) ?? 0;
      sums.weightByConversation.set(conversation, before + weight);
    }
    sums.squares += (before + weight) ** 2 - before ** 2;
    sums.cubes += (before + weight) ** 3 - before ** 3;
  }
}

/**
 * Scores the parts together. The effective size takes the turns of a conversation to pass or fail together, by the
 * formula of `measureWorstCaseSize`. `scale` is the window's traffic divided by the pool's.
 */
export function scoreChecks({ checks }: Checker, parts: CheckSums[], scale: number): CheckScores {
  const scores = checks.map(({ name, series }, index): [string, CheckScore] => {
    const sum = (key: Exclude<keyof Sums, "name" | "weightByConversation">) =>
      sumBy(parts, (part) => part[index]![key]);
    const weight = sum("weight");
    const size = (weight * sum("squares")) / sum("cubes");
    const passRate = weight > 0 ? rateWithInterval(sum("passedWeight") / weight, size, weight * scale) : null;
    return [name, { series, passed: sum("passed"), failed: sum("failed"), errored: sum("errored"), passRate }];
  });
  return Object.fromEntries(scores);
}
