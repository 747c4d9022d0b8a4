// Short, seeded runs of the simulations in bench/alerts.ts.
import { expect, test } from "vitest";
import { sumBy } from "../../src/util/collections.ts";
import {
  measureDelay,
  countIncidents,
  median,
  poisson,
  scatteredWeekly,
  steady,
  stepAt,
  seasonal,
  WEEK,
} from "./simulation.ts";
import { countCheckIncidents, measureCheckDelay } from "./check-simulation.ts";
import { hours as seeds } from "./windows.ts";

const swing = seasonal(steady(0.9), 0.03);

test.each([
  ["a daily swing and tenfold volume", { rate: swing, traffic: (hour) => (hour % 24 < 12 ? 500 : 5000) }],
  ["turns in conversations", { rate: swing, traffic: (_, random) => poisson(random, 30), turns: 5 }],
  ["failures in one subject, with a swing", { rate: swing, failingSubject: steady(0.065) }],
  [
    "failures in one subject, which a release scatters each week",
    { rate: steady(0.7), failingSubject: scatteredWeekly(0.27) },
  ],
  ["a rate right at its floor", { kind: "floor", rate: steady(0.9), floor: 0.9 }],
])("%s: under one false alarm per agent in 90 days", (_, scenario) => {
  expect(sumBy(seeds(0, 3), (seed) => countIncidents(seed, scenario, 90 * 24))).toBeLessThan(3);
});

test.each([
  [0.8, 6],
  [0.6, 3],
])("a drop from 0.9 to %d is caught in a median of %d windows or fewer", (after, windows) => {
  const delays = seeds(0, 61).map((seed) => measureDelay(seed, { rate: stepAt(WEEK, 0.9, after) }, WEEK));
  expect(median(delays)).toBeLessThanOrEqual(windows);
});

test("that alert is no later where the old failures are in one subject", () => {
  const scenario = { rate: stepAt(WEEK, 0.9, 0.8), failingSubject: steady(0.08) };
  expect(median(seeds(0, 61).map((seed) => measureDelay(seed, scenario, WEEK)))).toBeLessThanOrEqual(6);
});

test("an agent with two traces an hour is served too", () => {
  const scenario = { rate: stepAt(WEEK, 0.9, 0.6), traffic: (_, random) => poisson(random, 2) };
  expect(median(seeds(0, 21).map((seed) => measureDelay(seed, scenario, WEEK)))).toBeLessThanOrEqual(24);
});

test.each([
  ["wanders by 3 points", { rate: steady(0.9), wander: 0.03 }],
  ["has a failing caller now and then", { rate: steady(0.97), bursts: 0.02 }],
])("a check that %s: at most one false alarm for four checks in 90 days", (_, scenario) => {
  expect(sumBy(seeds(0, 4), (seed) => countCheckIncidents(seed, scenario, 90 * 24))).toBeLessThanOrEqual(1);
});

test("a wandering check that drops from 0.9 to 0.8 is caught as fast as an evaluator", () => {
  const scenario = { rate: stepAt(WEEK, 0.9, 0.8), wander: 0.02 };
  expect(median(seeds(0, 21).map((seed) => measureCheckDelay(seed, scenario, WEEK)))).toBeLessThanOrEqual(10);
});
