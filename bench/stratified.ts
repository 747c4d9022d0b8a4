// What the risk model gains on real requests. Agents share each window's pool and diverse picks, which cost the most,
// and each has its own outcomes, models and random draw.
import { toRun } from "../src/results/run.ts";
import { extractFigures } from "../src/alerts/figures.ts";
import { type Monitor, NEW_MONITOR, observe } from "../src/alerts/monitor.ts";
import { MIN_VERDICTS } from "../src/pipeline/risk-models.ts";
import { drawInProportion, drawSample, updateMemory } from "../src/sampling/draw.ts";
import { shuffled } from "../src/sampling/random.ts";
import { BUCKETS, type Coefficients, encodeFeatures, learnVerdict } from "../src/sampling/risk-model.ts";
import { estimate } from "../src/stats/estimate.ts";
import { groupBy, sumBy } from "../src/util/collections.ts";
import { HOUR, isoTime } from "../src/util/time.ts";
import { median, START, WEEK } from "../test/alerts/simulation.ts";
import { poolOf } from "./exchanges.ts";
import { type Exchange, loadCorpus, loadTrafficTool, mean, printTable, range, type TrafficTool } from "./support.ts";

const CORPORA = ["utterances/banking77", "utterances/clinc150", "agents/intercode_sql_gpt-4"];
const SEEDS = Number(process.env.BENCH_SEEDS ?? 4);
const TRACES = 1000;
const BUDGET = 50;
/** Each seed measures on this many new windows, and draws from each several times. */
const TEST_WINDOWS = 16;
const DRAWS = 40;
const ALERT_AGENTS = 4;
const DROPS = 10;

type Failing = Set<Exchange>;
interface Agent {
  /** For each evaluator, the exchanges that it fails. Figures are the first one's. */
  failing: Failing[];
  models: Coefficients[];
  verdicts: number;
  monitor: Monitor;
}

const createAgent = (failing: Failing[], stratify = true): Agent => ({
  failing,
  models: stratify ? failing.map(() => new Int8Array(BUCKETS)) : [],
  verdicts: 0,
  monitor: NEW_MONITOR,
});

function createWindow(source: Exchange[], next: () => number, memory: string[]) {
  const traffic = range(TRACES).map(() => source[Math.floor(next() * source.length)]!);
  const pool = poolOf(traffic);
  const picks = drawSample(pool, { budget: BUDGET, randomShare: 0.5, seed: `${next()}`, memory });
  const places = new Map(pool.units.map((unit, index) => [unit.traceId, index]));
  const diverse = picks.filter(({ pickedAs }) => pickedAs === "diverse").map(({ traceId }) => places.get(traceId)!);
  return { traffic, units: pool.units, diverse, memory: updateMemory(memory, picks) };
}
type Window = ReturnType<typeof createWindow>;

function drawPicks({ traffic, units, diverse }: Window, { models, verdicts }: Agent, seed: string) {
  const random = drawInProportion(units, new Set(diverse), BUDGET / 2, seed, verdicts >= MIN_VERDICTS ? models : []);
  return [
    ...diverse.map((index) => ({ index, items: units[index]!.items, pickedAs: "diverse" })),
    ...random.map((pick) => ({ ...pick, pickedAs: "random" })),
  ].map(({ index, items, ...pick }) => {
    const { traceId, copies, signals } = units[index]!;
    return { ...pick, weight: items, duplicates: copies - 1, signals, exchange: traffic[Number(traceId)]! };
  });
}
type Picks = ReturnType<typeof drawPicks>;

const estimateRates = (picks: Picks, failing: Failing) =>
  estimate(
    picks.map((pick) => ({ ...pick, outcome: failing.has(pick.exchange) ? "failed" : "passed" })),
    { traffic: TRACES, brokenTraffic: 0, faultTraffic: 0 },
  );

/** Draws, judges, learns and watches for a regression, as the pipeline does. */
function playWindow(agent: Agent, window: Window, hour: number, seed: string): Picks {
  const picks = drawPicks(window, agent, `${seed} ${hour}`);
  for (const { signals, exchange } of picks)
    agent.models.forEach((model, i) => learnVerdict(model, encodeFeatures(signals), agent.failing[i]!.has(exchange)));
  agent.verdicts += picks.length;
  const counts = { passed: picks.length, failed: 0, errored: 0, missing: 0, series: "one" };
  const summary: any = {
    run: `${hour}`,
    funnel: null,
    window: { from: isoTime(START + hour * HOUR), to: isoTime(START + (hour + 1) * HOUR) },
    evaluators: { judge: { ...counts, ...estimateRates(picks, agent.failing[0]!) } },
  };
  agent.monitor = observe(
    agent.monitor,
    extractFigures(toRun({ ...summary, purpose: "monitoring", versions: [], brokenExamples: {} }), undefined),
  );
  return picks;
}

const findPassRate = (traffic: Exchange[], failing: Failing) => mean(traffic.map((one) => Number(!failing.has(one))));

/** Errors are against the window's own traffic, and intervals are held against the source's rate. */
function measureDraws(agent: Agent, windows: Window[], source: Exchange[], failing: Failing) {
  const truth = findPassRate(source, failing);
  return windows.flatMap((window, hour) => {
    const own = findPassRate(window.traffic, failing);
    return range(DRAWS).map((draw) => {
      const rate = estimateRates(drawPicks(window, agent, `${truth} ${hour} ${draw}`), failing).passRate!;
      return {
        error: rate.estimate - own,
        randomVariance: ((own * (1 - own)) / BUDGET) * ((TRACES - BUDGET) / (TRACES - 1)),
        held: Number(rate.low <= truth && truth <= rate.high),
        width: rate.high - rate.low,
      };
    });
  });
}

function playSeed(tool: TrafficTool, exchanges: Exchange[], seed: string) {
  const source = tool.drawTraffic(exchanges, 100_000, seed);
  const copies = groupBy(source, (one) => one);
  const all = [...copies.keys()];
  /** Adds exchanges in random order, until they are this share of the traffic. */
  function addFailures(failing: Failing, share: number, salt: string, candidates = all): Failing {
    const result = new Set(failing);
    let room = share * source.length - sumBy(failing, (one) => copies.get(one)!.length);
    for (const one of shuffled(candidates, `${seed} ${salt}`)) {
      if (result.has(one) || copies.get(one)!.length > room) continue;
      result.add(one);
      room -= copies.get(one)!.length;
    }
    return result;
  }
  const real = new Set(all.filter(({ passed }) => !passed));
  const failureRate = 1 - findPassRate(source, real);
  const unrelated = range(4).map((i) => addFailures(new Set(), failureRate, `unrelated ${i}`));
  const [plain, one, four] = [
    createAgent([real], false),
    createAgent([real]),
    createAgent([real, ...unrelated.slice(1)]),
  ];
  const watched = range(ALERT_AGENTS).flatMap((i) => {
    const failing = addFailures(addFailures(new Set(), 0.1, `healthy ${i}`, [...real]), 0.1, "rest");
    return [false, true].map((stratify) => createAgent([failing], stratify));
  });

  const next = tool.random(`windows ${seed}`);
  const judged = new Set<Exchange>();
  let memory: string[] = [];
  let afterDay = one;
  for (const hour of range(WEEK)) {
    const window = createWindow(source, next, memory);
    memory = window.memory;
    for (const { exchange } of playWindow(one, window, hour, seed)) judged.add(exchange);
    [four, ...watched].forEach((agent, i) => playWindow(agent, window, hour, `${seed} ${i}`));
    if (hour === 23) afterDay = structuredClone(one);
  }

  const createWindows = (from: Exchange[]) => range(TEST_WINDOWS).map(() => createWindow(from, next, memory));
  const windows = createWindows(source);
  const unseen = source.filter((exchange) => !judged.has(exchange));
  const draws = {
    "not stratified": measureDraws(plain, windows, source, real),
    "after a day": measureDraws(afterDay, windows, source, real),
    "after a week": measureDraws(one, windows, source, real),
    "beside three unrelated evaluators": measureDraws(four, windows, source, real),
    "a release adds 10 points of failures": measureDraws(
      one,
      windows,
      source,
      addFailures(real, failureRate + 0.1, "more"),
    ),
    "a release changes every failure": measureDraws(one, windows, source, unrelated[0]!),
    "only requests never judged":
      new Set(unseen).size < TRACES ? [] : measureDraws(one, createWindows(unseen), unseen, real),
  };
  const delays = watched.flatMap((healthy, i) =>
    range(DROPS).map((drop) => {
      const agent = {
        ...structuredClone({ ...healthy, failing: [] }),
        failing: [addFailures(healthy.failing[0]!, 0.2, `drop ${i >> 1} ${drop}`)],
      };
      const index = shuffled(windows, `${drop}`).findIndex((window, hour) => {
        playWindow(agent, window, WEEK + hour, `${seed} ${i} ${drop}`);
        return agent.monitor.evaluators[0]!.drop.incident !== undefined;
      });
      return { stratified: healthy.models.length > 0, windows: index < 0 ? Infinity : index + 1 };
    }),
  );
  return {
    draws,
    delays,
    falseAlarms: watched.filter(
      ({ monitor }) => monitor.evaluators[0]!.drop.settledUntil > 0 || monitor.evaluators[0]!.drop.incident,
    ).length,
  };
}

export async function stratified(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const results = CORPORA.map((corpus) => {
    const exchanges = loadCorpus(tool, dataDir, corpus);
    return { corpus, seeds: range(SEEDS).map((seed) => playSeed(tool, exchanges, `stratified ${seed}`)) };
  });
  const accuracy = results.flatMap(({ corpus, seeds }) =>
    Object.keys(seeds[0]!.draws).flatMap((name) => {
      const draws = seeds.flatMap((seed) => seed.draws[name]);
      const average = (value: (draw: (typeof draws)[number]) => number) => mean(draws.map(value));
      if (draws.length === 0) return [];
      return {
        corpus,
        case: name,
        "error ×": Math.sqrt(average(({ error }) => error ** 2) / average((draw) => draw.randomVariance)).toFixed(2),
        bias: (100 * average(({ error }) => error)).toFixed(2),
        "held %": (100 * average(({ held }) => held)).toFixed(1),
        width: (100 * average(({ width }) => width)).toFixed(1),
      };
    }),
  );
  printTable(
    `${SEEDS * TEST_WINDOWS * DRAWS} draws a row. Error against a wholly random ${BUDGET}; bias and width in points`,
    accuracy,
  );
  const delays = results.map(({ corpus, seeds }) => {
    const all = seeds.flatMap((seed) => seed.delays);
    const find = (wanted: boolean) =>
      median(all.filter((one) => one.stratified === wanted).map(({ windows }) => windows));
    return {
      corpus,
      "not stratified": find(false),
      stratified: find(true),
      "false alarms before": sumBy(seeds, (seed) => seed.falseAlarms),
    };
  });
  printTable(
    `Median windows until the alert, of ${SEEDS * ALERT_AGENTS * DROPS} drops from 90% to 80% after a week`,
    delays,
  );
}
