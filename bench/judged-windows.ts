import { DEFAULTS } from "../src/config/agent.ts";
import type { Outcome } from "../src/model/results.ts";
import { drawPivotal } from "../src/sampling/pivotal.ts";
import type { JudgedPick, Traffic } from "../src/stats/estimate.ts";
import { sumBy } from "../src/util/collections.ts";

export interface Conditions {
  /** The agent's underlying pass rate. */
  rate: number;
  budget: number;
  /** In the pool. */
  traces: number;
  /** Whether 60% of the traffic is copies of ten conversations. */
  heavy: boolean;
  /** The window's traffic over the pool's. */
  thinning: number;
  itemCounts: number[];
  missing: number;
  skipped: number;
  crashed: number;
  /** How often the judge gives the opposite verdict. */
  noise: number;
}

const OPPOSITE: Partial<Record<Outcome, Outcome>> = { passed: "failed", failed: "passed" };

interface Case {
  items: number;
  odd: boolean;
  outcome: Outcome;
}

/** Odd requests, which the diverse picks find, fail more often than the rest: the trap for a raw pass rate. */
const ODD_SHARE = 0.15;
const ODD_FACTOR = 1.5;
const USUAL_FACTOR = (1 - ODD_SHARE * ODD_FACTOR) / (1 - ODD_SHARE);
/** So do traces with a high `itemCount`: the trap for an estimate that ignores it. */
const countFactor = (itemCount: number) => 1 + itemCount / 20;

/** The ten commonest conversations, the first a fifth of the traffic. Each always ends the same way. */
function listCommonConversations({ heavy, rate, skipped }: Conditions): { share: number; outcome: Outcome }[] {
  const failing = rate > 0.95 ? [] : rate > 0.7 ? [9] : [1, 2, 3, 4, 9];
  const applying = [1, 5, 6, 9];
  return Array.from({ length: heavy ? 10 : 0 }, (_, rank) => ({
    share: 0.205 / (rank + 1),
    outcome: skipped > 0 && !applying.includes(rank) ? "skipped" : failing.includes(rank) ? "failed" : "passed",
  }));
}

/** The share of traffic that the evaluator applies to, and the failure rate of unique traces that gives `rate`. */
function deriveFailureModel(conditions: Conditions) {
  const heavy = listCommonConversations(conditions);
  const sumShares = (...outcomes: Outcome[]) => sumBy(heavy, (one) => (outcomes.includes(one.outcome) ? one.share : 0));
  const unique = (1 - sumShares("passed", "failed", "skipped")) * (1 - conditions.skipped);
  const applies = sumShares("passed", "failed") + unique;
  return { heavy, applies, failure: ((1 - conditions.rate) * applies - sumShares("failed")) / unique };
}

export function computeTrueRates(conditions: Conditions) {
  const applies = (1 - conditions.crashed) * deriveFailureModel(conditions).applies;
  const passRate = conditions.rate + conditions.noise * (1 - 2 * conditions.rate);
  return { passRate, successRate: (passRate * applies) / (applies + conditions.crashed) };
}

function simulatePool(conditions: Conditions, next: () => number): { cases: Case[]; faultItems: number } {
  const { heavy, failure } = deriveFailureModel(conditions);
  const { itemCounts } = conditions;
  const meanFactor = sumBy(itemCounts, (count) => count * countFactor(count)) / sumBy(itemCounts, (count) => count);
  const makeCase = (odd: boolean, outcome: Outcome): Case => ({ items: 0, odd, outcome });
  const cases = heavy.map(({ outcome }) => makeCase(false, outcome));
  let faultItems = 0;
  for (let trace = 0; trace < conditions.traces; trace++) {
    const items = itemCounts[Math.floor(next() * itemCounts.length)]!;
    if (next() < conditions.crashed) {
      faultItems += items;
      continue;
    }
    let point = next();
    let place = heavy.findIndex(({ share }) => (point -= share) < 0);
    if (place < 0) {
      const odd = next() < ODD_SHARE;
      const fails = next() < (failure * (odd ? ODD_FACTOR : USUAL_FACTOR) * countFactor(items)) / meanFactor;
      place = cases.push(makeCase(odd, next() < conditions.skipped ? "skipped" : fails ? "failed" : "passed")) - 1;
    }
    cases[place]!.items += items;
  }
  return { cases: cases.filter((one) => one.items > 0), faultItems };
}

/** The diverse picks go to odd requests, and the others that are odd have twice the chance in the pivotal draw. */
export function simulateWindow(conditions: Conditions, next: () => number): { picks: JudgedPick[]; traffic: Traffic } {
  const { budget, thinning, traces } = conditions;
  const { cases, faultItems } = simulatePool(conditions, next);
  const judge = (outcome: Outcome): Outcome =>
    conditions.noise > 0 && outcome !== "skipped" && next() < conditions.noise ? OPPOSITE[outcome]! : outcome;
  const makePick = (place: number, pickedAs: JudgedPick["pickedAs"], items: number, certain = false): JudgedPick => ({
    pickedAs,
    certain,
    weight: items * thinning,
    outcome: next() < conditions.missing ? "missing" : judge(cases[place]!.outcome),
  });
  const faultTraffic = faultItems * thinning;
  const all = sumBy(cases, (one) => one.items) * thinning + faultTraffic;
  const traffic = { traffic: all, brokenTraffic: faultTraffic, faultTraffic, interactions: traces };
  if (cases.length <= budget) return { picks: cases.map((one, place) => makePick(place, "all", one.items)), traffic };
  const randomCount = Math.round(budget * DEFAULTS.randomShare);
  const odd = cases
    .map((_, place) => place)
    .filter((place) => cases[place]!.odd)
    .slice(0, budget - randomCount);
  const candidates = cases
    .map(({ items, odd: isOdd }, index) => ({ index, items, size: isOdd ? 2 * items : items }))
    .filter(({ index }) => !odd.includes(index));
  const random = drawPivotal(candidates, randomCount, `${next()}`);
  const picks = [
    ...odd.map((place) => makePick(place, "diverse", cases[place]!.items)),
    ...random.map(({ index, items, certain }, place) => ({
      ...makePick(index, "random", items, certain),
      stratum: certain ? undefined : place,
    })),
  ];
  return { picks, traffic };
}
