// The default sample of windows in which no request recurs, with no history, beside a wholly random one.
import { extractFigures } from "../src/alerts/figures.ts";
import { type Monitor, NEW_MONITOR, observe } from "../src/alerts/monitor.ts";
import { DEFAULTS } from "../src/config/agent.ts";
import { toRun } from "../src/results/run.ts";
import { arrangeCandidates, drawBalanced } from "../src/sampling/balanced.ts";
import { drawSample, type Pick } from "../src/sampling/draw.ts";
import type { ClosedPool } from "../src/sampling/pool.ts";
import { indexTerms } from "../src/sampling/profile.ts";
import { shuffled } from "../src/sampling/random.ts";
import { estimate } from "../src/stats/estimate.ts";
import { intervalBounds } from "../src/stats/rate.ts";
import { groupBy, sumBy } from "../src/util/collections.ts";
import { HOUR, isoTime } from "../src/util/time.ts";
import { median, START, WEEK } from "../test/alerts/simulation.ts";
import { drawDistinct, poolOf } from "./exchanges.ts";
import { type Exchange, loadCorpus, loadTrafficTool, mean, printTable, range, type TrafficTool } from "./support.ts";

const CORPORA = [
  "utterances/banking77",
  "utterances/clinc150",
  "utterances/hint3_curekart",
  "utterances/crosswoz_zh",
  "agents/tau2_gpt-4.1",
  "agents/intercode_sql_gpt-4",
  // These two were not used in tuning.
  "utterances/xsid_de",
  "agents/tau_airline_gpt-4o",
];
const POOLS = Number(process.env.BENCH_POOLS ?? 40);
const DRAWS = 75;
const TRACES = 1000;
const BUDGET = DEFAULTS.maxTraces;
const AGENTS = 150;

/** Ranks from 0 to 1 by the mean TF-IDF cosine to the ten nearest requests. It shares no code with the sampler. */
function rankByDensity(tool: TrafficTool, traffic: Exchange[]): number[] {
  const words = traffic.map(({ text }) => [...new Set(tool.vocabularyOf(text))]);
  const uses = groupBy(
    words.flatMap((own, index) => own.map((word) => ({ word, index }))),
    ({ word }) => word,
  );
  const square = (word: string) => Math.log(traffic.length / uses.get(word)!.length) ** 2;
  const norms = words.map((own) => Math.sqrt(sumBy(own, square)) || 1);
  const densities = words.map((own, from) => {
    const cosines = new Float64Array(traffic.length);
    for (const word of own) {
      const part = square(word) / norms[from]!;
      for (const { index } of uses.get(word)!) cosines[index]! += part / norms[index]!;
    }
    return sumBy(cosines.sort().subarray(-11, -1), Number);
  });
  const sorted = Float64Array.from(densities).sort();
  return densities.map((own) => sorted.indexOf(own) / sorted.length);
}

function listFailures(tool: TrafficTool, traffic: Exchange[], next: () => number): Record<string, boolean[]> {
  const ranks = rankByDensity(tool, traffic);
  return {
    recorded: traffic.map(({ passed }) => !passed),
    "densest 15%": ranks.map((rank) => rank >= 0.85),
    "half of the densest 30%": ranks.map((rank) => rank >= 0.7 && next() < 0.5),
    "sparsest 15%": ranks.map((rank) => rank < 0.15),
    "15% at random": traffic.map(() => next() < 0.15),
  };
}

const estimateRates = (picks: Pick[], traffic: number, fails: (index: number) => boolean) =>
  estimate(
    picks.map((pick) => ({ ...pick, outcome: fails(Number(pick.traceId)) ? "failed" : "passed" })),
    { traffic, brokenTraffic: 0, faultTraffic: 0 },
  );

/** Draws as `drawSample` does, but chooses the diverse picks and arranges the candidates once, as those cost the most. */
function drawRepeatedly(pool: ClosedPool, seed: string): Pick[][] {
  const { units } = pool;
  const first = drawSample(pool, { ...DEFAULTS, budget: BUDGET, seed, memory: [] });
  const diverse = first.filter(({ pickedAs }) => pickedAs === "diverse");
  const taken = new Set(diverse.map((pick) => units.findIndex(({ traceId }) => traceId === pick.traceId)));
  const count = BUDGET - diverse.length;
  const candidates = arrangeCandidates(units, indexTerms(units), taken, count, seed);
  return range(DRAWS).map((n) => [
    ...diverse,
    ...drawBalanced(units, candidates, count, `${seed} ${n}`).map(({ index, items, ...place }) => ({
      ...({ pickedAs: "random", traceId: units[index]!.traceId, weight: items } as Pick),
      ...place,
    })),
  ]);
}

function drawWindow(tool: TrafficTool, exchanges: Exchange[], seed: string) {
  const traffic = drawDistinct(tool, exchanges, TRACES, seed);
  const pool = poolOf(traffic);
  const samples = drawRepeatedly(pool, seed);
  // The split of release 0.2: half farthest-first, and half plainly random.
  const diverse = drawSample(pool, { budget: BUDGET / 2, randomShare: 0, seed, memory: [] }).map(
    ({ traceId }) => traffic[Number(traceId)]!,
  );
  const orders = range(DRAWS / 3).map((n) => shuffled(traffic, `${seed} ${n}`));
  return {
    traffic,
    samples,
    failures: listFailures(tool, traffic, tool.random(seed)),
    ours: samples.map((picks) => picks.map(({ traceId }) => traffic[Number(traceId)]!)),
    random: orders.map((order) => order.slice(0, BUDGET)),
    halves: orders.map((order) => [...new Set([...diverse, ...order])].slice(0, BUDGET)),
  };
}
type Window = ReturnType<typeof drawWindow>;

function measureError(windows: Window[], failing: string) {
  const draws = windows.flatMap(({ traffic: { length }, samples, failures }) => {
    const truth = 1 - mean(failures[failing]!.map(Number));
    return samples.map((picks) => ({
      truth,
      randomVariance: ((truth * (1 - truth)) / BUDGET) * ((length - BUDGET) / (length - 1)),
      random: intervalBounds(truth, BUDGET),
      ...estimateRates(picks, length, (index) => failures[failing]![index]!).passRate!,
    }));
  });
  const average = (figure: (one: (typeof draws)[number]) => number) => mean(draws.map(figure));
  const variance = average((one) => (one.estimate - one.truth) ** 2);
  return {
    "error ×": Math.sqrt(variance / average((one) => one.randomVariance)).toFixed(2),
    bias: (100 * average((one) => one.estimate - one.truth)).toFixed(2),
    "± s.e.": (100 * Math.sqrt(variance / draws.length)).toFixed(2),
    "held %": (100 * average(({ low, high, truth }) => Number(low <= truth && truth <= high))).toFixed(1),
    "width ×": (average(({ low, high }) => high - low) / average(({ random }) => random.high - random.low)).toFixed(2),
  };
}

function measureDiversity(tool: TrafficTool, windows: Window[]) {
  function compare(figure: (sample: Exchange[]) => number): string {
    const average = (kind: "ours" | "halves" | "random") => mean(windows.flatMap((one) => one[kind]).map(figure));
    return `${(average("ours") / average("random")).toFixed(2)} (${(average("halves") / average("random")).toFixed(2)})`;
  }
  return {
    "labels ×": compare((sample) => new Set(sample.map(({ label }) => label)).size),
    "vocabulary ×": compare((sample) => new Set(sample.flatMap(({ text }) => tool.vocabularyOf(text))).size),
    "length ×": compare((sample) => sumBy(sample, ({ text }) => text.length)),
  };
}

/** Each hour takes one of the samples again, with new verdicts that have nothing to do with the request. */
function measureDelay(windows: Window[], next: () => number): number {
  const oneOf = <T>(values: T[]) => values[Math.floor(next() * values.length)]!;
  let monitor: Monitor = NEW_MONITOR;
  for (const hour of range(2 * WEEK)) {
    const { traffic, samples } = oneOf(windows);
    const rates = estimateRates(oneOf(samples), traffic.length, () => next() < (hour < WEEK ? 0.1 : 0.2));
    const summary: any = {
      run: `${hour}`,
      purpose: "monitoring",
      funnel: null,
      versions: [],
      brokenExamples: {},
      window: { from: isoTime(START + hour * HOUR), to: isoTime(START + (hour + 1) * HOUR) },
      evaluators: { judge: { passed: BUDGET, failed: 0, errored: 0, missing: 0, series: "one", ...rates } },
    };
    monitor = observe(monitor, extractFigures(toRun(summary), undefined));
    if (monitor.measures[0]!.drop.incident) return hour - WEEK + 1;
  }
  return Infinity;
}

export async function draw(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const all: Window[] = [];
  for (const corpus of CORPORA.filter((name) => name.includes(process.env.BENCH_CORPUS ?? ""))) {
    const exchanges = loadCorpus(tool, dataDir, corpus);
    const windows = range(POOLS).map((pool) => drawWindow(tool, exchanges, `draw ${pool}`));
    all.push(...windows);
    printTable(
      `${corpus}: ${POOLS * DRAWS} samples of ${windows[0]!.traffic.length} requests, against a random ${BUDGET}. Bias in points`,
      Object.keys(windows[0]!.failures).map((failures) => ({ failures, ...measureError(windows, failures) })),
    );
    printTable("In brackets, 25 diverse and 25 plainly random picks", [measureDiversity(tool, windows)]);
  }
  const delays = range(AGENTS).map((agent) => measureDelay(all, tool.random(`agent ${agent}`)));
  const caught = delays.filter((delay) => delay > 0);
  printTable(`${AGENTS} agents whose rate drops from 90% to 80% after a week`, [
    {
      "median windows to the alert": median(caught),
      "within six, %": (100 * mean(caught.map((delay) => Number(delay <= 6)))).toFixed(0),
      "false alarms before": AGENTS - caught.length,
    },
  ]);
}
