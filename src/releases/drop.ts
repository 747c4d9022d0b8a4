// Decides whether a run is worse than its baseline on one measure. Whatever the run lost counts against it, so that
// crashing, dropping a case or breaking the judge never serves better than a wrong answer.
import type { Rate } from "../model/results.ts";
import { type Difference, ROUNDING, singleLookDifference } from "../stats/difference.ts";
import { didTrialsFall, pairedDifference, type RepeatedTask } from "../stats/paired.ts";
import { rateWithInterval } from "../stats/rate.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { applies, type Case, type Cases, hasScore, INPUT, scoreAtWorst } from "./cases.ts";

export interface Drop {
  difference: Difference;
  isWorse: boolean;
  /** No test could have told even a fall to 0% from chance, so any fall counted. */
  isExact: boolean;
}

/** `test` gives the difference and the test's answer, for the run as it is or as if it had failed everything. */
function decide(test: (allFailed: boolean) => Omit<Drop, "isExact">): Drop {
  const { difference, isWorse } = test(false);
  const isExact = !test(true).isWorse;
  return { difference, isExact, isWorse: isWorse || (isExact && difference.estimate < -ROUNDING) };
}

/** `judged` is the share of the baseline's scored traffic that the run scored too. */
export const findUnpairedDrop = (before: Rate, after: Rate, judged: number): Drop =>
  decide((allFailed) => {
    const rate = rateWithInterval(allFailed ? 0 : after.estimate * judged, after.effectiveSize, after.traffic);
    // The baseline's interval is taken without its unjudged traffic, which would only excuse a drop.
    const difference = singleLookDifference(
      rateWithInterval(before.estimate, before.effectiveSize, before.traffic),
      rate,
    );
    return { difference, isWorse: difference.high < 0 };
  });

/** An id that this share of the cases have, none of them with a history, names a test session and no conversation. */
const SESSION_SHARE = 0.1;

/** A case that the evaluator does not apply to counts as failed, on either side, if it has a score on the other. */
const scoreOrZero = (one: Case | undefined): number => (one && applies(one) ? scoreAtWorst(one) : 0);

/**
 * Two tests can fail a run. One takes each task once, so that copies of an easy case hide nothing. The other takes each
 * trial, so that a suite with few tasks, one session id, or requests that redaction made alike can still fail.
 */
export function findPairedDrop(a: Cases, b: Cases, pairBy: string): Drop | undefined {
  const cases = [...a.byId]
    .map(([id, before]) => ({ before, after: b.byId.get(id) }))
    .filter(({ before, after }) => hasScore(before) || (!applies(before) && hasScore(after)));
  if (cases.length === 0) return undefined;
  const findConversation = ({ before, after }: (typeof cases)[number]) =>
    pairBy === INPUT ? (before.conversationId ?? after?.conversationId) : undefined;
  const tasks = [...groupBy(cases, (one) => findConversation(one) ?? one).values()];
  const countTrials = (one: Case | undefined): number =>
    hasScore(one) ? (pairBy === INPUT ? one.verdicts : one.conversations) : Infinity;

  return decide((allFailed) => {
    const toTrials = ({ before, after }: (typeof cases)[number]): RepeatedTask => ({
      before: scoreOrZero(before),
      after: allFailed ? 0 : scoreOrZero(after),
      trials: Math.min(countTrials(before), countTrials(after)),
    });
    const average = (own: typeof cases): RepeatedTask => ({
      before: sumBy(own, (one) => toTrials(one).before) / own.length,
      after: sumBy(own, (one) => toTrials(one).after) / own.length,
      trials: 1,
    });
    const difference = pairedDifference(tasks.map(average).map(({ before, after }) => after - before));
    const isSession = (own: typeof cases) =>
      own.length >= SESSION_SHARE * cases.length && !own.some(({ before }) => before.isFollowUp);
    const trials = tasks.flatMap((own) => (own.length === 1 || isSession(own) ? own.map(toTrials) : average(own)));
    return { difference, isWorse: difference.high < 0 || didTrialsFall(trials) };
  });
}
