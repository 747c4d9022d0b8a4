// Agents whose true rates are known, seen through the real estimator. The benchmark runs these at length.
import { DEFAULTS } from "../../src/config/agent.ts";
import { toRun } from "../../src/results/run.ts";
import { extractFigures } from "../../src/alerts/figures.ts";
import { NEW_MONITOR, observe } from "../../src/alerts/monitor.ts";
import { listOpenAlerts } from "../../src/alerts/open-alerts.ts";
import { mix } from "../../src/sampling/random.ts";
import { estimate } from "../../src/stats/estimate.ts";
import { HOUR, isoTime } from "../../src/util/time.ts";

/** A Monday. */
export const START = Date.parse("2026-09-07T00:00:00Z");
export const WEEK = 168;

export function randomFrom(seed) {
  let state = mix(seed + 1);
  return () => (mix((state = (state + 0x9e3779b9) | 0)) >>> 0) / 2 ** 32;
}

export function poisson(random, mean) {
  let count = 0;
  for (let time = -Math.log(1 - random()); time < mean; time -= Math.log(1 - random())) count++;
  return count;
}

const BUDGET = 50;
const estimates = new Map();

/** Picks of one kind weigh the same, so their counts decide the estimate, and it need be computed only once. */
function summariseScores(items, name, traffic) {
  const passing = items.filter((item) => item.results[name].outcome === "passed");
  const failing = items.flatMap((item) => (item.results[name].outcome === "failed" ? (item.stratum ?? []) : []));
  const key = [
    // In the balanced draw it also matters how many failures are neighbours, or at an end.
    items.at(-1).stratum,
    failing.filter((stratum, i) => failing[i + 1] === stratum + 1).length,
    failing[0] === 0,
    failing.at(-1) === items.at(-1).stratum,
    traffic,
    items.length,
    passing.length,
    passing.filter((item) => item.pickedAs === "random").length,
  ].join();
  if (!estimates.has(key)) {
    const picks = items.map((item) => ({ ...item, outcome: item.results[name].outcome }));
    estimates.set(key, estimate(picks, { traffic, brokenTraffic: 0, faultTraffic: 0 }));
  }
  const [passed, failed] = [passing.length, items.length - passing.length];
  return { passed, failed, errored: 0, missing: 0, series: "one", safety: false, ...estimates.get(key) };
}

const countRandom = (budget) => Math.round(budget * DEFAULTS.randomShare);

function makePick(index, traffic, budget) {
  if (traffic <= budget) return { pickedAs: "all", weight: 1 };
  const diverse = budget - countRandom(budget);
  if (index < diverse) return { pickedAs: "diverse", weight: 1 };
  return { pickedAs: "random", weight: (traffic - diverse) / countRandom(budget), stratum: index - diverse };
}

/**
 * Gives a function from the hour to that window's summary and items.
 * `rate`, `traffic` and `broken` are functions of the hour. With `turns`, traffic comes in conversations of that mean
 * length whose turns all pass or all fail, and which may run on into the next window. `failingSubject` gives the
 * share of traffic that is on one subject, so that its picks are neighbours, and that always fails.
 */
export function simulatedAgent(seed, scenario) {
  const { rate, traffic = () => 5000, broken = () => 0, evaluators = 4, budget = BUDGET, turns, ids = true } = scenario;
  const random = randomFrom(seed);
  const names = ["a", "b", "c", "d"].slice(0, evaluators);
  let conversation = { id: 0, results: undefined };
  return (hour) => {
    const found = traffic(hour, random);
    const p = rate(hour);
    const known = scenario.failingSubject?.(hour);
    const offsets = known === undefined ? [] : names.map(random);
    const items = Array.from({ length: Math.min(found, budget) }, (_, index) => {
      const { pickedAs, weight, stratum } = makePick(index, found, budget);
      const findChance = (i) =>
        stratum === undefined || !known
          ? p
          : (stratum + offsets[i]) / countRandom(budget) < known
            ? 0
            : p / (1 - known);
      if (!turns || !conversation.results || random() < 1 / turns) {
        const results = {};
        for (const [i, name] of names.entries())
          results[name] = { outcome: random() < findChance(i) ? "passed" : "failed" };
        conversation = { id: conversation.id + 1, results };
      }
      return {
        pickedAs,
        weight,
        stratum,
        conversationId: turns && ids ? `${conversation.id}` : undefined,
        results: conversation.results,
      };
    });
    const summary = {
      run: `${hour}`,
      kind: "live",
      purpose: "monitoring",
      traffic: found,
      versions: [],
      brokenExamples: {},
      status: found === 0 ? "empty" : "completed",
      window: { from: isoTime(START + hour * HOUR), to: isoTime(START + (hour + 1) * HOUR) },
      funnel: {
        found,
        thinned: 0,
        broken: { truncated: Math.min(found, poisson(random, found * broken(hour, random))) },
      },
      evaluators: Object.fromEntries(
        found === 0 ? [] : names.map((name) => [name, summariseScores(items, name, found)]),
      ),
    };
    return { summary, items };
  };
}

/** The kinds and subjects of the alerts that are open after each hour. */
export function* alertsByHour(seed, scenario, hours) {
  const windowAt = simulatedAgent(seed, scenario);
  let monitor = NEW_MONITOR;
  for (let hour = 0; hour < hours; hour++) {
    const { summary, items } = windowAt(hour);
    monitor = observe(monitor, extractFigures(toRun(summary, items), scenario.floor));
    yield { hour, open: listOpenAlerts(monitor).filter(({ alert }) => alert.kind === (scenario.kind ?? "regression")) };
  }
}

export function countIncidents(seed, scenario, hours) {
  const seen = new Set();
  for (const { open } of alertsByHour(seed, scenario, hours)) for (const { key, since } of open) seen.add(key + since);
  return seen.size;
}

/** How many windows from `changeAt` on it takes until an alert is open, or with `open` false until none is. */
export function measureDelay(seed, scenario, changeAt, { open: wanted = true, limit = 2 * WEEK } = {}) {
  for (const { hour, open } of alertsByHour(seed, { ...scenario, evaluators: 1 }, changeAt + limit)) {
    if (hour >= changeAt && open.length > 0 === wanted) return hour - changeAt + 1;
  }
  return Infinity;
}

export const steady = (rate) => () => rate;
export const stepAt = (changeAt, before, after) => (hour) => (hour < changeAt ? before : after);
export const seasonal = (rate, amplitude) => (hour) =>
  Math.min(1, rate(hour) + amplitude * Math.sin((2 * Math.PI * hour) / 24));
/** A failing subject whose failures a weekly release scatters, and that takes three days to form again. */
export const scatteredWeekly = (share) => (hour) => share * Math.min(1, (hour % WEEK) / 72);
export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
