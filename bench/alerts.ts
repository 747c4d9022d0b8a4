import { rateDifference } from "../src/stats/difference.ts";
import {
  measureDelay,
  countIncidents,
  median,
  poisson,
  randomFrom,
  scatteredWeekly,
  steady,
  stepAt,
  seasonal,
  WEEK,
} from "../test/alerts/simulation.ts";
import { mean, printTable, range } from "./support.ts";

const AGENTS = Number(process.env.BENCH_AGENTS ?? 30);
const DAYS_90 = 90 * 24;

const about = (perHour) => (_hour, random) => poisson(random, perHour);
const tenfold = (low) => (hour) => (hour % 24 < 12 ? low : 10 * low);
const officeHours = (perHour) => (hour, random) => (hour % 24 >= 8 && hour % 24 < 18 ? poisson(random, perHour) : 0);
const swing = seasonal(steady(0.9), 0.03);

/** Every count starts on the agent's first day, so it includes the time when only one day of history was there. */
const HEALTHY = {
  ...Object.fromEntries([0.5, 0.7, 0.9, 0.97, 0.99].map((rate) => [`${rate * 100}%`, { rate: steady(rate) }])),
  "90%, daily swing of ±3 points": { rate: swing },
  "97%, the same swing": { rate: seasonal(steady(0.97), 0.03) },
  "90%, swing, 200 picks": { rate: swing, budget: 200 },
  "90%, swing, volume 500 and 5,000": { rate: swing, traffic: tenfold(500) },
  "90%, swing, volume 5 and 50, judged whole": { rate: swing, traffic: tenfold(5) },
  "90%, 2 traces an hour": { rate: steady(0.9), traffic: about(2) },
  "90%, swing, 30 turns an hour in conversations of 5": { rate: swing, traffic: about(30), turns: 5 },
  "the same without conversation ids": { rate: swing, traffic: about(30), turns: 5, ids: false },
  "90%, swing, volume 20 and 200, conversations of 5": { rate: swing, traffic: tenfold(20), turns: 5 },
  "90%, swing, 65% of failures in one subject": { rate: swing, failingSubject: steady(0.065) },
  "90%, 90% of failures in one subject, scattered each week": {
    rate: steady(0.9),
    failingSubject: scatteredWeekly(0.09),
  },
  "70%, 90% of failures in one subject, scattered each week": {
    rate: steady(0.7),
    failingSubject: scatteredWeekly(0.27),
  },
  "floor 90%, rate 90%, a failing subject": {
    kind: "floor",
    floor: 0.9,
    rate: steady(0.9),
    failingSubject: steady(0.065),
  },
  "floor 90%, rate 90%": { kind: "floor", floor: 0.9, rate: steady(0.9) },
  ...Object.fromEntries(
    Object.entries({
      "broken traces, 2% of 1,000": { kind: "broken_traces", traffic: steady(1000), broken: steady(0.02) },
      "broken traces, 0 to 6% by the hour": {
        kind: "broken_traces",
        traffic: steady(1000),
        broken: (_, random) => 0.06 * random(),
      },
      "silence, 1 trace in 2 hours": { kind: "silent", traffic: about(0.5) },
      "silence, 3 an hour": { kind: "silent", traffic: about(3) },
      "silence, office hours only": { kind: "silent", traffic: officeHours(20) },
    }).map(([name, scenario]) => [name, { ...scenario, rate: steady(0.9), evaluators: 0 }]),
  ),
};

const drop =
  (from, to, rest = {}) =>
  (at) => ({ rate: stepAt(at, from, to), ...rest });
const stops = (traffic) => (at) => ({
  kind: "silent",
  rate: steady(0.9),
  traffic: (hour, random) => (hour < at ? traffic(hour, random) : 0),
});

const CHANGES = {
  "90% to 80%": drop(0.9, 0.8),
  ...Object.fromEntries(
    [40, 90].map((share) => [
      `90% to 80%, ${share}% of the old failures in one subject`,
      drop(0.9, 0.8, { failingSubject: steady(share / 1000) }),
    ]),
  ),
  "90% to 60%": drop(0.9, 0.6),
  "90% to 85%": drop(0.9, 0.85),
  "99% to 90%": drop(0.99, 0.9),
  "50% to 40%": drop(0.5, 0.4),
  "90% to 80%, with the swing": (at) => ({ rate: seasonal(stepAt(at, 0.9, 0.8), 0.03) }),
  "90% to 60%, 2 traces an hour": drop(0.9, 0.6, { traffic: about(2) }),
  "90% to 60%, 30 turns an hour in conversations of 5": drop(0.9, 0.6, { traffic: about(30), turns: 5 }),
  "90% to 70% under a floor of 80%": drop(0.9, 0.7, { kind: "floor", floor: 0.8 }),
  "broken traces, 2% to 15%": (at) => ({
    kind: "broken_traces",
    rate: steady(0.9),
    traffic: steady(1000),
    broken: stepAt(at, 0.02, 0.15),
  }),
  "silence, busy agent": stops(steady(1000)),
  "silence, 1 trace in 2 hours": stops(about(0.5)),
};

function falseAlarms() {
  const rows = Object.entries(HEALTHY).map(([name, scenario]) => {
    const perAgent = (hours) => mean(range(AGENTS).map((seed) => countIncidents(seed, scenario, hours)));
    const [firstWeek, all] = [perAgent(WEEK), perAgent(WEEK + DAYS_90)];
    const fromDayOne = firstWeek + ((all - firstWeek) * 84) / 90;
    return { agent: name, "after a week": (all - firstWeek).toFixed(2), "after a day": fromDayOne.toFixed(2) };
  });
  printTable(`False alarms per agent in 90 days, mean of ${AGENTS} agents`, rows);
}

function delays() {
  const rows = Object.entries(CHANGES).map(([change, scenarioAt]) => {
    // Each agent's change comes at another time of day.
    const after = (history) =>
      median(
        range(8 * AGENTS).map((seed) => measureDelay(seed, scenarioAt(history + (seed % 24)), history + (seed % 24))),
      );
    return { change, "after a week": after(WEEK), "after a day": after(24) };
  });
  const fixed = { rate: (hour) => (hour >= WEEK && hour < WEEK + 48 ? 0.8 : 0.9) };
  const recovery = median(range(8 * AGENTS).map((seed) => measureDelay(seed, fixed, WEEK + 48, { open: false })));
  rows.push({ change: "recovery from 80% to 90%", "after a week": recovery, "after a day": "" });
  printTable(`Median windows until the alert, of ${8 * AGENTS} agents`, rows);
}

/** The window after which the interval first leaves out 0, if it does. */
function decidedAfter(seed, rates, windows) {
  const random = randomFrom(seed);
  const passes = [0, 0];
  for (let size = 25; size <= 25 * windows; size += 25) {
    const [a, b] = rates.map((rate, side) => {
      for (let pick = 0; pick < 25; pick++) passes[side] += Number(random() < rate);
      return { estimate: passes[side] / size, effectiveSize: size };
    });
    const { low, high } = rateDifference(a, b);
    if (low > 0 || high < 0) return size / 25;
  }
  return Infinity;
}

function comparisons() {
  const rows = [
    [0.5, 0.5],
    [0.9, 0.9],
    [0.99, 0.99],
    [0.9, 0.85],
    [0.9, 0.8],
    [0.9, 0.6],
  ].map((rates) => {
    const windows = range(20 * AGENTS).map((seed) => decidedAfter(seed, rates, 720));
    const ever = mean(windows.map((window) => Number(window < Infinity)));
    return {
      "true rates": rates.join(" and "),
      "ever a verdict": `${(100 * ever).toFixed(1)}%`,
      "median windows": median(windows),
    };
  });
  printTable(`compare, repeated after each of 720 windows of 25 picks a side, ${20 * AGENTS} times`, rows);
}

export function alerts() {
  falseAlarms();
  delays();
  comparisons();
}
