// When issues are called fixed and returned, whether the intervals of their shares hold, and what grouping costs.
import { join } from "node:path";
import { DEFAULTS } from "../src/config/agent.ts";
import { createSpotcheck } from "../src/index.ts";
import { advanceTracker, countInWindow, NEW_TRACKER } from "../src/issues/states.ts";
import { toIssueWindow } from "../src/issues/windows.ts";
import { measureIssues, RunIssues } from "../src/results/issues.ts";
import { poolMeasure } from "../src/results/measure.ts";
import { toRun } from "../src/results/run.ts";
import { drawSample } from "../src/sampling/draw.ts";
import { createPool } from "../src/sampling/pool.ts";
import { sumBy } from "../src/util/collections.ts";
import { HOUR, isoTime } from "../src/util/time.ts";
import { answerEach, startChat, verdictText } from "../test/stand-ins/chat.ts";
import { anInteraction } from "../test/support/builders.ts";
import { loadCorpus, loadTrafficTool, mean, printTable, range, type TrafficTool, withScratch } from "./support.ts";

const SEEDS = Number(process.env.BENCH_SEEDS ?? 20);
const [DAY, DRAWS, TRACES] = [24, 24, 500];
/** The share of the traffic that fails for causes of its own, which the model leaves in no issue. */
const OTHER_FAILURES = 0.05;
const percent = (share: number): string => `${(100 * share).toFixed(1)}%`;

const ISSUE = {
  id: "i1",
  title: "",
  source: "judge" as const,
  causes: ["i1"],
  foundBy: ["quality a"],
  firstSeen: "",
  lastSeen: "",
  changes: [],
};

/** Default draws from windows of real requests, so that the picks have the weights that they have in use. */
function drawWindows(tool: TrafficTool, dataDir: string) {
  const corpus = loadCorpus(tool, dataDir, "utterances/banking77");
  return range(DRAWS).map((seed) => {
    const pool = createPool();
    for (const [n, { text }] of tool.drawTraffic(corpus, TRACES, seed).entries())
      pool.add(anInteraction({ n, userText: text, answer: `Answer ${n}` }));
    const closed = pool.close({ found: TRACES, traffic: TRACES });
    const options = { budget: DEFAULTS.maxTraces, randomShare: DEFAULTS.randomShare, seed: String(seed), memory: [] };
    return { closed, picks: drawSample(closed, options) };
  });
}
type Draws = ReturnType<typeof drawWindows>;

/** A run in which each pick has the issue with this chance. */
function simulateRun({ closed, picks }: Draws[number], share: number, random: () => number) {
  const causes: [string, string[]][] = [];
  const items = picks.map((pick) => {
    const [has, fails] = [random() < share, random() < OTHER_FAILURES];
    if (has || fails) causes.push([pick.traceId, has ? ["i1"] : []]);
    return {
      ...pick,
      results: { quality: { outcome: has || fails ? "failed" : "passed" } },
      issues: has ? ["i1"] : undefined,
    };
  });
  const window = { from: isoTime(0), to: isoTime(HOUR) };
  const summary = { ...closed, purpose: "monitoring", run: "", window, evaluators: {} };
  const run = toRun(summary as never, items as never);
  run.summary.evaluators = { quality: { series: "a" } as never };
  return { run, known: new RunIssues([ISSUE], { format: 1, picks: causes, grouped: true }) };
}

/** Gives a window's counts at a share. They come from a stock of runs, since the estimator is too slow for millions. */
function createCounter(draws: Draws, random: () => number) {
  const stock = new Map<number, ReturnType<typeof countInWindow>[]>();
  function simulate(share: number) {
    return range(1000).map((index) => {
      const { run, known } = simulateRun(draws[index % DRAWS], share, random);
      return countInWindow(toIssueWindow(run, known), ISSUE);
    });
  }
  return (share: number) => {
    const own = stock.get(share) ?? stock.set(share, simulate(share)).get(share);
    return own[Math.floor(random() * own.length)];
  };
}

function measureStates(draws: Draws, random: () => number): void {
  const count = createCounter(draws, random);
  const follow = (hours: number, shareAt: (hour: number) => number) =>
    range(hours)
      .reduce(
        (tracker, hour) =>
          advanceTracker(tracker, count(shareAt(hour)), { from: hour * HOUR, to: (hour + 1) * HOUR, live: true }),
        NEW_TRACKER,
      )
      .changes.map(({ at }) => at / HOUR);

  const delays = [6, DAY, 7 * DAY].map((age) => {
    const all = range(50 * SEEDS).map(() =>
      follow(age + 3 * DAY, (hour) => (hour < age || hour >= age + 2 * DAY ? 0.1 : 0)),
    );
    const describe = (index: number, start: number, limit: number) => {
      const waits = all.map((changes) => (changes[index] ?? Infinity) - start).sort((a, b) => a - b);
      return `${percent(mean(waits.map((wait) => Number(wait > 0 && wait <= limit))))}, median ${waits[waits.length >> 1]}`;
    };
    return {
      "hours at 10%": age,
      "fixed within 24": describe(0, age, DAY),
      "returned within 6": describe(1, age + 2 * DAY, 6),
    };
  });
  printTable("Windows until an issue that falls from 10% to none is fixed, and until its return is caught", delays);

  const steady: Record<string, [shareAt: (hour: number) => number, trueChanges: number]> = {
    "steady at 10%": [() => 0.1, 0],
    "steady at 1%": [() => 0.01, 0],
    "steady at 0.2%": [() => 0.002, 0],
    "10% for 8 hours a day, else none": [(hour) => (hour % DAY < 8 ? 0.1 : 0), 0],
    "10% by day, 1% by night": [(hour) => (hour % DAY < 12 ? 0.1 : 0.01), 0],
    "fixed after a day at 10%, with 0.2% left": [(hour) => (hour < DAY ? 0.1 : 0.002), 1],
  };
  printTable(
    `Wrong changes of state in 90 days, for an agent with ten such issues (${SEEDS} agents)`,
    Object.entries(steady).map(([issue, [shareAt, trueChanges]]) => {
      const wrong = range(10 * SEEDS).map(() => Math.max(0, follow(90 * DAY, shareAt).length - trueChanges));
      return { issue, wrong: (10 * mean(wrong)).toFixed(2) };
    }),
  );
}

function measureIntervals(draws: Draws, random: () => number): void {
  const rows = [0.01, 0.03, 0.1, 0.3].map((share) => {
    const days = range(20 * SEEDS).map(() =>
      draws.map((draw) => {
        const { run, known } = simulateRun(draw, share, random);
        return measureIssues(run, known, run.picks)[0];
      }),
    );
    const cover = (all: (typeof days)[number]) =>
      percent(mean(all.map(({ rate }) => Number(rate.low <= 1 - share && 1 - share <= rate.high))));
    return { share: percent(share), "a window": cover(days.flat()), "a day": cover(days.map(poolMeasure)) };
  });
  printTable("How often the 95% interval holds an issue's share", rows);
}

const WHAT =
  "The agent changed the booking without first listing the details and getting the user's consent, and charged for it.";

/** Runs hour after hour at default settings. A third of the failures fit no issue, and the rest one of ten. */
async function measureCost(tool: TrafficTool, dataDir: string, corpus: string, failureRate: number) {
  const random = tool.random(corpus);
  const bytes = { judging: 0, grouping: 0 };
  const meter = <T>(key: keyof typeof bytes, answer: T): T => ((bytes[key] += JSON.stringify(answer).length), answer);
  function answer({ user }) {
    const fails = random() < failureRate;
    const mistakes = fails ? [{ what: `${WHAT} ${Math.floor(random() * 15)}`, quote: "", serious: true }] : [];
    return meter(
      "judging",
      answerEach(user, () => verdictText(fails ? "fail" : "pass", WHAT), mistakes),
    );
  }
  function group({ issues, failures }) {
    const all = range(10).map((kind) => {
      const title = `Changes a booking of kind ${"abcdefghij"[kind]} without listing the details or getting consent`;
      const own = failures.filter(({ text }) => text.endsWith(` ${kind}`)).map(({ id }) => id);
      return { id: issues.find((one) => one.title === title)?.id ?? "", title, failures: own, duplicates: [] };
    });
    return meter(
      "grouping",
      all.filter(({ failures: own }) => own.length > 0),
    );
  }
  const chat = await startChat({ answer, group });
  await withScratch(async (out) => {
    const [spotcheck, exchanges] = [createSpotcheck({ out, env: chat.env }), loadCorpus(tool, dataDir, corpus)];
    for (const hour of range(8)) {
      const traces = join(out, `${hour}.jsonl`);
      tool.writeTraffic(traces, tool.drawTraffic(exchanges, 100, hour), { seed: hour });
      await spotcheck.run({ traces: [traces] });
    }
  }).finally(() => chat.close());
  const sent = (calls: any[]) =>
    sumBy(calls, ({ body }) => JSON.stringify([body.messages, body.response_format]).length);
  const share = (sent(chat.groupings) + bytes.grouping) / (sent(chat.requests) + bytes.judging);
  return { traffic: corpus, "picks that fail": percent(failureRate), "grouping, of judging": percent(share) };
}

/** BENCH_PART runs one of states, intervals and cost. */
export async function issues(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const wants = (part: string) => (process.env.BENCH_PART ?? part) === part;
  if (wants("states")) measureStates(drawWindows(tool, dataDir), tool.random("states"));
  if (wants("intervals")) measureIntervals(drawWindows(tool, dataDir), tool.random("intervals"));
  if (!wants("cost")) return;
  const rows = [];
  for (const corpus of ["agents/tau_airline_gpt-4o", "utterances/banking77"])
    for (const rate of [0.1, 0.4]) rows.push(await measureCost(tool, dataDir, corpus, rate));
  printTable("The text sent and received for grouping, in eight default windows", rows);
}
