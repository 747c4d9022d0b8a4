import { DEFAULTS } from "../src/config/agent.ts";
import type { Rate } from "../src/model/results.ts";
import { drawSample } from "../src/sampling/draw.ts";
import { estimate as estimateRates } from "../src/stats/estimate.ts";
import { poolRates, wilsonBounds } from "../src/stats/rate.ts";
import { poolOf } from "./exchanges.ts";
import { type Conditions, simulateWindow, computeTrueRates } from "./judged-windows.ts";
import { type Exchange, loadCorpus, loadTrafficTool, mean, printTable, range, type TrafficTool } from "./support.ts";

const WINDOWS = Number(process.env.BENCH_DRAWS ?? 10_000);
const POOLS = 10_000;
const CORPUS_WINDOWS = WINDOWS / 10;
export const CORPORA = ["utterances/banking77", "utterances/clinc150", "utterances/hint3_curekart"];
const RATES = [0.5, 0.9, 0.99];
const BUDGETS = [50, 100];

const PLAIN = {
  traces: 1000,
  heavy: false,
  thinning: 1,
  itemCounts: [1],
  missing: 0,
  skipped: 0,
  crashed: 0,
  noise: 0,
};
const HARD = { heavy: true, thinning: 20, itemCounts: [1, 1, 4, 10], missing: 0.1, skipped: 0.7, crashed: 0.05 };
const CASES: Record<string, Partial<Conditions>> = {
  plain: {},
  "heavy duplicates": { heavy: true },
  "heavy, judge errs 3%": { heavy: true, noise: 0.03 },
  "heavy, judge errs 10%": { heavy: true, noise: 0.1 },
  "heavy, judge errs 25%": { heavy: true, noise: 0.25 },
  "thinned, itemCount": { thinning: HARD.thinning, itemCounts: HARD.itemCounts },
  "10% missing": { missing: HARD.missing },
  "70% skipped": { skipped: HARD.skipped },
  "5% crash, 10% missing": { crashed: HARD.crashed, missing: HARD.missing },
  "5% crash, 70% skipped": { crashed: HARD.crashed, skipped: HARD.skipped },
  "heavy, 10% missing": { heavy: true, missing: HARD.missing },
  "all at once": HARD,
};

export const points = (share: number): string => (100 * share).toFixed(2);

export function measureAccuracy(rates: (Rate | null)[], truth: number) {
  const given = rates.filter((rate) => rate !== null);
  return {
    bias: points(mean(given.map((rate) => rate.estimate)) - truth),
    held: (100 * mean(given.map(({ low, high }) => Number(low <= truth && truth <= high)))).toFixed(1),
  };
}

function judge(conditions: Conditions, next: () => number) {
  const { picks, traffic } = simulateWindow(conditions, next);
  const scored = picks.filter(({ outcome }) => outcome === "passed" || outcome === "failed");
  const passedShare = (some: typeof picks) => mean(some.map(({ outcome }) => Number(outcome === "passed")));
  const random = scored.filter((pick) => pick.pickedAs === "random");
  const wilson = random.length > 0 ? wilsonBounds(passedShare(random), random.length) : undefined;
  return { ...estimateRates(picks, traffic), raw: passedShare(scored), wilson };
}

type Judged = ReturnType<typeof judge>;

function windowFigures(results: Judged[], conditions: Conditions) {
  const truth = computeTrueRates(conditions);
  const pass = measureAccuracy(
    results.map((one) => one.passRate),
    truth.passRate,
  );
  const success = measureAccuracy(
    results.map((one) => one.successRate),
    truth.successRate,
  );
  const both = results.filter((one) => one.passRate && one.wilson);
  const width = (of: "passRate" | "wilson") => mean(both.map((one) => one[of]!.high - one[of]!.low));
  return {
    "raw bias": points(mean(both.map((one) => one.raw)) - truth.passRate),
    bias: pass.bias,
    "held %": pass.held,
    "width ×": (width("passRate") / width("wilson")).toFixed(2),
    "success bias": success.bias,
    "success held %": success.held,
    "no rate": results.filter((one) => !one.passRate).length,
  };
}

/** The sizes of the windows that are pooled, and by how much each one's traffic exceeds its pool. */
const POOLINGS: Record<string, Partial<Conditions>[]> = {
  "24 alike": range(24).map(() => ({})),
  "24, tenfold swings": range(24).map((hour) => ({ thinning: hour % 6 === 0 ? 10 : 1 })),
  "96 of 1 to 5 traces": range(96).map((i) => ({ traces: 1 + (i % 5), missing: 0.1, crashed: 0.05 })),
  "24, all at once": range(24).map(() => HARD),
};

function pooledFigures(parts: Conditions[], next: () => number) {
  // Simulating every window of every pool anew would take hours, so each kind of window is simulated many times, once.
  const kinds = [...new Set(parts.map((part) => JSON.stringify(part)))];
  const stock = kinds.map((kind) => range(WINDOWS).map(() => judge(JSON.parse(kind), next)));
  const windowsByPart = parts.map((part) => stock[kinds.indexOf(JSON.stringify(part))]!);
  const pools = range(POOLS).map(() =>
    windowsByPart.map((candidates) => candidates[Math.floor(next() * candidates.length)]!),
  );
  const inTwoSteps = (rates: (Rate | null)[]) =>
    poolRates(range(4).flatMap((part) => poolRates(rates.flatMap((rate, i) => (i % 4 === part && rate) || [])) ?? []));
  const measurePools = (name: "passRate" | "successRate") =>
    measureAccuracy(
      pools.map((pool) => inTwoSteps(pool.map((one) => one[name]))),
      computeTrueRates(parts[0]!)[name],
    );
  const [pass, success] = [measurePools("passRate"), measurePools("successRate")];
  return { bias: pass.bias, "held %": pass.held, "success bias": success.bias, "success held %": success.held };
}

/** The whole sampler on real requests, whose outcome is that of an intent classifier or of a recorded conversation. */
function corpusFigures(tool: TrafficTool, exchanges: Exchange[]) {
  const source = tool.drawTraffic(exchanges, 200_000, "source");
  const truth = mean(source.map(({ passed }) => Number(passed)));
  const next = tool.random("windows");
  const results = range(CORPUS_WINDOWS).map((seed) => {
    const traffic = range(PLAIN.traces).map(() => source[Math.floor(next() * source.length)]!);
    const picks = drawSample(poolOf(traffic), {
      budget: 50,
      randomShare: DEFAULTS.randomShare,
      seed: `${seed}`,
      memory: [],
    }).map((pick) => ({ ...pick, outcome: traffic[Number(pick.traceId)]!.passed ? "passed" : "failed" }) as const);
    const { passRate } = estimateRates(picks, { traffic: traffic.length, brokenTraffic: 0, faultTraffic: 0 });
    return { passRate, raw: mean(picks.map(({ outcome }) => Number(outcome === "passed"))) };
  });
  const { bias, held } = measureAccuracy(
    results.map((one) => one.passRate),
    truth,
  );
  return {
    rate: truth.toFixed(3),
    "raw bias": points(mean(results.map((one) => one.raw)) - truth),
    bias,
    "held %": held,
  };
}

export async function estimate(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const next = tool.random("estimate");
  const windows = Object.entries(CASES).flatMap(([name, changes]) =>
    RATES.flatMap((rate) =>
      BUDGETS.map((budget) => {
        const conditions = { ...PLAIN, ...changes, rate, budget };
        const results = range(WINDOWS).map(() => judge(conditions, next));
        return { case: name, rate, budget, ...windowFigures(results, conditions) };
      }),
    ),
  );
  printTable(`${WINDOWS} simulated windows a row. Bias in points; width against Wilson on the random picks`, windows);
  const pooled = Object.entries(POOLINGS).flatMap(([name, parts]) =>
    RATES.map((rate) => {
      const conditions = parts.map((changes) => ({ ...PLAIN, ...changes, rate, budget: 50 }));
      return { windows: name, rate, ...pooledFigures(conditions, next) };
    }),
  );
  printTable(`${POOLS} pools a row, each pooled in four parts and then again`, pooled);
  const real = CORPORA.map((corpus) => ({ corpus, ...corpusFigures(tool, loadCorpus(tool, dataDir, corpus)) }));
  printTable(`${CORPUS_WINDOWS} windows of ${PLAIN.traces} real requests a row, at a budget of 50`, real);
}
