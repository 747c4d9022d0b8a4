import { decideVerdict, describeVerdict } from "../src/releases/compare.ts";
import { tallyCases } from "../src/releases/cases.ts";
import { findPairedDrop } from "../src/releases/drop.ts";
import { comparePairs } from "../src/releases/pairs.ts";
import { estimateRates } from "../src/results/items.ts";
import { rateDifference, singleLookDifference } from "../src/stats/difference.ts";
import { pairedDifference } from "../src/stats/paired.ts";
import { rateWithInterval } from "../src/stats/rate.ts";
import { recordedPairs } from "./recorded-pairs.ts";
import { loadTrafficTool, mean, printTable, range } from "./support.ts";

const DRAWS = Number(process.env.BENCH_DRAWS ?? 2000);
const POWER = 0.8;
const MEASURE = { name: "judge", source: "evaluator" } as const;

type Random = () => number;
const percent = (share: number): string => `${(100 * share).toFixed(1)}%`;

/** With the chance `fixed`, a task's difficulty decides every attempt at it. Otherwise each attempt is its own luck. */
function drawTask(random: Random, fixed: number): (rate: number) => number {
  const difficulty = random() < fixed ? random() : undefined;
  return (rate) => Number((difficulty ?? random()) < rate);
}

const EQUAL_SIDES = [
  { tasks: 20, rate: 0.7, fixed: 0.4 },
  { tasks: 100, rate: 0.5, fixed: 0 },
  { tasks: 100, rate: 0.7, fixed: 0.4 },
  { tasks: 100, rate: 0.95, fixed: 0.4 },
  { tasks: 500, rate: 0.7, fixed: 0.4 },
  { tasks: 50, rate: 0.7, fixed: 0.4, maxTurns: 8 },
  { tasks: 50, rate: 0.7, fixed: 0.4, trials: [4, 4] },
  { tasks: 50, rate: 0.9, fixed: 0, trials: [1, 4] },
  { tasks: 5, rate: 0.7, fixed: 0, trials: [20, 20] },
];

/** Each trial is a conversation, whose turns share its outcome. */
function drawSides(
  random: Random,
  { tasks, rate, fixed, maxTurns = 1, trials = [1, 1] }: (typeof EQUAL_SIDES)[number],
) {
  const attempts = range(tasks).map(() => drawTask(random, fixed));
  return trials.map((count) =>
    attempts.flatMap((attempt, task) =>
      range(count).flatMap((trial) => {
        const results = { judge: { outcome: attempt(rate) ? "passed" : "failed" } };
        const turn = { caseId: `${task}`, conversationId: `${task} ${trial}`, pickedAs: "all", weight: 1, results };
        return range(1 + Math.floor(random() * maxTurns)).map((): any => ({ ...turn }));
      }),
    ),
  );
}

function rateSide(items: any[]) {
  const versions = [{ version: null, traffic: items.length, brokenTraffic: 0, faultTraffic: 0 }];
  return { successRate: estimateRates("judge", items, versions).successRate!, runs: 1, unscoredShare: 0 };
}

function equalSides(random: Random): void {
  const rows = EQUAL_SIDES.map((suite) => {
    const draws = range(DRAWS).map(() => {
      const [a, b] = drawSides(random, suite) as [any[], any[]];
      const [ofA, ofB] = [rateSide(a), rateSide(b)];
      return [
        comparePairs(tallyCases(a, MEASURE), tallyCases(b, MEASURE), "task").verdict,
        describeVerdict(singleLookDifference(ofA.successRate, ofB.successRate)),
        decideVerdict(ofA, ofB).verdict,
        findPairedDrop(tallyCases(a, MEASURE), tallyCases(b, MEASURE), "task")!.isWorse ? "worse" : "cannot tell yet",
      ];
    });
    const decided = (method: number) => percent(mean(draws.map((one) => Number(one[method] !== "cannot tell yet"))));
    const { tasks, rate, fixed, maxTurns = 1, trials = [1, 1] } = suite;
    const shape = { tasks, rate, fixed, "most turns": maxTurns, trials: trials.join(" and ") };
    return {
      ...shape,
      paired: decided(0),
      "gate, unpaired": decided(1),
      "compare, unpaired": decided(2),
      "gate fails, paired": decided(3),
    };
  });
  printTable(`Equal sides that get a verdict, of ${DRAWS} suites`, rows);
}

const toRate = (outcomes: number[]) => rateWithInterval(mean(outcomes), outcomes.length, outcomes.length);
const METHODS: Record<string, (a: number[], b: number[]) => { low: number }> = {
  paired: (a, b) => pairedDifference(b.map((outcome, task) => outcome - a[task]!)),
  "gate, unpaired": (a, b) => singleLookDifference(toRate(a), toRate(b)),
  "compare, unpaired": (a, b) => rateDifference(toRate(a), toRate(b)),
};

/** Bisects for the fewest tasks, in tens, with which `isFound` holds often enough. */
function countTasksNeeded(isFound: (tasks: number) => boolean): number {
  let [tooFew, enough] = [0, 128];
  while (enough - tooFew > 1) {
    const tens = (tooFew + enough) / 2;
    if (mean(range(DRAWS).map(() => Number(isFound(10 * tens)))) >= POWER) enough = tens;
    else tooFew = tens;
  }
  return 10 * enough;
}

function gains(random: Random): void {
  const rows = [0, 0.4, 0.8].map((fixed) => {
    const needed = Object.entries(METHODS).map(([name, subtract]) => [
      name,
      countTasksNeeded((tasks) => {
        const attempts = range(tasks).map(() => drawTask(random, fixed));
        const run = (rate: number) => attempts.map((attempt) => attempt(rate));
        return subtract(run(0.7), run(0.8)).low > 0;
      }),
    ]);
    // Two lucky attempts differ with the chance 0.7 × 0.2 + 0.3 × 0.8, and two fixed ones only by the gain.
    return { fixed, "tasks that change": percent((1 - fixed) * 0.38 + fixed * 0.1), ...Object.fromEntries(needed) };
  });
  printTable(`Tasks with which a gain from 70% to 80% is found ${percent(POWER)} of the time`, rows);
}

export async function pairs(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  equalSides(tool.random("equal sides"));
  gains(tool.random("gains"));
  await recordedPairs(dataDir);
}
