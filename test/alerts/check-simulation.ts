// Agents whose checks have known true rates. bench/checkAlerts.ts runs these at length.
import { NEW_MONITOR, observe } from "../../src/alerts/monitor.ts";
import { listOpenAlerts } from "../../src/alerts/open-alerts.ts";
import { HOUR } from "../../src/util/time.ts";
import { poisson, randomFrom, START } from "./simulation.ts";

const drawNormal = (random) => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());

/** The window's rate, and its effective size as `scoreChecks` gives it. Without ids, every turn counts as independent. */
function drawSample(random, p, { traffic = 2000, turns = 1, ids = false, bursts = 0 }) {
  let [size, failed, squares, cubes] = [0, 0, 0, 0];
  function add(length, fails) {
    size += length;
    failed += fails ? length : 0;
    squares += length ** 2;
    cubes += length ** 3;
  }
  if (turns === 1) {
    // Drawing each of thousands of traces would take hours, so the count of failures is drawn at once.
    const mean = traffic * Math.max(0, 1 - p);
    failed = mean < 30 ? poisson(random, mean) : Math.round(mean + Math.sqrt(mean * p) * drawNormal(random));
    size = squares = cubes = traffic;
  }
  while (size < traffic) add(1 + Math.floor(Math.log(1 - random()) / Math.log(1 - 1 / turns)), random() >= p);
  if (random() < bursts) add(traffic / 5, true);
  return { rate: 1 - failed / size, size: ids ? (size * squares) / cubes : size };
}

/**
 * Yields the alerts that are open on one check after each hour. Its true rate is `rate(hour)` plus a random walk that
 * has the standard deviation `wander` and forgets in `memory` hours. Traces come in conversations with a mean of `turns`
 * that pass or fail whole. In a share `bursts` of the hours, one caller adds a fifth to the traffic, all of it failing.
 */
function* alertsByHour(seed, scenario, hours) {
  const { rate, wander = 0, memory = 24 } = scenario;
  const random = randomFrom(seed);
  const kept = Math.exp(-1 / memory);
  let offset = wander * drawNormal(random);
  let monitor = NEW_MONITOR;
  for (let hour = 0; hour < hours; hour++) {
    offset = kept * offset + Math.sqrt(1 - kept ** 2) * wander * drawNormal(random);
    const sample = drawSample(random, rate(hour) + offset, scenario);
    const measures = [{ source: "check", name: "a", series: "one", scored: 0, unscored: 0, unscoredShare: 0, sample }];
    const from = START + hour * HOUR;
    monitor = observe(monitor, { run: `${hour}`, from, to: from + HOUR, measures });
    yield { hour, open: listOpenAlerts(monitor).filter(({ alert }) => alert.kind === "check_regression") };
  }
}

export function countCheckIncidents(seed, scenario, hours) {
  const seen = new Set();
  for (const { open } of alertsByHour(seed, scenario, hours)) for (const { since } of open) seen.add(since);
  return seen.size;
}

/** How many windows from `changeAt` on it takes until an alert is open. */
export function measureCheckDelay(seed, scenario, changeAt, limit = 168) {
  for (const { hour, open } of alertsByHour(seed, scenario, changeAt + limit)) {
    if (hour >= changeAt && open.length > 0) return hour - changeAt + 1;
  }
  return Infinity;
}
