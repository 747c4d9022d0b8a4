import { countCheckIncidents, measureCheckDelay } from "../test/alerts/check-simulation.ts";
import { median, seasonal, steady, stepAt, WEEK } from "../test/alerts/simulation.ts";
import { mean, printTable, range } from "./support.ts";

const RUNS = Number(process.env.BENCH_AGENTS ?? 30) * 2;
/** The evaluators' figures are for four of them together, so these are too. */
const CHECKS = 4;

const HEALTHY = {
  "90%, steady": { rate: steady(0.9) },
  "99.5%, wander 0.5": { rate: steady(0.995), wander: 0.005 },
  "97%, wander 1.5": { rate: steady(0.97), wander: 0.015 },
  "90%, swing, wander 2": { rate: seasonal(steady(0.9), 0.03), wander: 0.02 },
  "90%, wander 3": { rate: steady(0.9), wander: 0.03 },
  "90%, wander 3, new each hour": { rate: steady(0.9), wander: 0.03, memory: 0.1 },
  "90%, wander 2 over a week": { rate: steady(0.9), wander: 0.02, memory: WEEK },
  "70%, wander 4": { rate: steady(0.7), wander: 0.04 },
  "90%, wander 2, conversations of 20": { rate: steady(0.9), wander: 0.02, turns: 20, ids: true },
  "the same without conversation ids": { rate: steady(0.9), wander: 0.02, turns: 20 },
  "97%, a failing caller in 2% of hours": { rate: steady(0.97), bursts: 0.02, ids: true },
  "the same without ids": { rate: steady(0.97), bursts: 0.02 },
  "90%, wander 2, 30 turns an hour in conversations of 5": {
    rate: steady(0.9),
    wander: 0.02,
    traffic: 30,
    turns: 5,
    ids: true,
  },
};

const DROPS = [
  [0.9, 0.6, 0.02],
  [0.9, 0.8, 0],
  [0.9, 0.8, 0.02],
  [0.9, 0.85, 0],
  [0.9, 0.75, 0.03],
  [0.99, 0.9, 0.005],
  [1, 0.97, 0],
];

export function checkAlerts(): void {
  printTable(
    `False alarms of ${CHECKS} checks in an agent's first 90 days, from ${RUNS} simulated checks`,
    Object.entries(HEALTHY).map(([check, scenario]) => ({
      check,
      alarms: (CHECKS * mean(range(RUNS).map((seed) => countCheckIncidents(seed, scenario, 90 * 24)))).toFixed(2),
    })),
  );
  const rows = DROPS.map(([before, after, wander]) => {
    const delay = (seed, at) => measureCheckDelay(seed, { rate: stepAt(at, before, after), wander }, at);
    const withHistory = (hours) => median(range(RUNS).map((seed) => delay(seed, hours + (seed % 24))));
    return { before, after, wander, "after a week": withHistory(WEEK), "after a day": withHistory(24) };
  });
  printTable(`Median windows until the alert, of ${RUNS} checks`, rows);
}
