import { notifyIncidents } from "../../src/alerts/notify.ts";
import { raiseAlerts } from "../../src/alerts/raise.ts";
import { convertSummary } from "../../src/results/convert.ts";
import { scoreItems } from "../../src/results/items.ts";
import { HOUR, isoTime } from "../../src/util/time.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";
import { anAgent, traceId } from "../support/builders.ts";
import { START } from "./simulation.ts";

export const timeOf = (hour) => START + hour * HOUR;
export const hours = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

export const GOOD = { passed: 23, failed: 2 };
export const BAD = { passed: 12, failed: 13 };

/** One hour's run whose pool was judged whole, with these numbers of each outcome. */
export function aRun(hour, options = {}) {
  const { passed = 0, failed = 0, errored = 0, broken = 0, length = 1, version = "1", ...more } = options;
  const { names = ["intent"], series = "one", safety = false, conversationOf, ...rest } = more;
  const outcomes = Object.entries({ passed, failed, errored }).flatMap(([outcome, n]) => Array(n).fill(outcome));
  const items = outcomes.map((outcome, n) => {
    const result = {
      outcome,
      score: null,
      reason: "The user's secret",
      cause: outcome === "errored" ? "No quota" : undefined,
    };
    const results = Object.fromEntries(names.map((name) => [name, result]));
    const conversationId = conversationOf?.(outcome, n);
    return {
      format: 1,
      traceId: traceId(n),
      pickedAs: "all",
      weight: 1,
      version,
      userText: "My secret",
      conversationId,
      results,
    };
  });
  const found = items.length + broken;
  const evaluators = items.length > 0 ? names.map((name) => ({ name, series, safety })) : [];
  const summary = {
    format: 1,
    agent: "support",
    run: `${rest.kind === "adhoc" ? "adhoc" : "run"}-${String(hour).padStart(5, "0")}`,
    kind: "live",
    mode: "inline",
    window: { from: isoTime(timeOf(hour)), to: isoTime(timeOf(hour + length)) },
    finishedAt: isoTime(timeOf(hour + length)),
    status: found === 0 ? "empty" : errored === 0 ? "completed" : passed + failed > 0 ? "partial" : "failed",
    notes: [],
    traffic: found,
    funnel: {
      found,
      thinned: 0,
      broken: { truncated: broken },
      duplicates: 0,
      distinct: items.length,
      picked: { diverse: 0, random: 0, all: items.length },
    },
    brokenExamples: {},
    checks: null,
    ...scoreItems(
      evaluators,
      items,
      found > 0 ? [{ version, traffic: found, brokenTraffic: broken, faultTraffic: 0 }] : [],
    ),
    tokens: 0,
    foundryRuns: [],
    alerts: [],
    ...rest,
  };
  return { summary: convertSummary(summary), items };
}

/** An agent whose runs are finished as the job does it: raise, then notify. */
export function monitoredAgent(settings = {}) {
  const state = memoryStore();
  const [logged, posted] = [[], []];
  const agent = anAgent(settings);
  const log = (level, entry) => void logged.push({ level, ...entry });
  const notify = (options = {}) =>
    notifyIncidents({
      state,
      agent: agent.name,
      log,
      webhook: async (notice) => void posted.push(notice),
      now: 0,
      ...options,
    });
  const raise = (hour, options) => {
    const { summary, items } = aRun(hour, options);
    return raiseAlerts(state, agent, summary, items);
  };
  async function finish(hourList, options) {
    let alerts;
    for (const hour of [hourList].flat()) {
      alerts = await raise(hour, typeof options === "function" ? options(hour) : options);
      await notify();
    }
    return alerts;
  }
  const listNotices = () => posted.map(({ kind, ending }) => [kind, ending ?? "opened"].join(" "));
  return { state, agent, logged, posted, notify, raise, finish, listNotices };
}

export const listKinds = (alerts) => alerts.map(({ kind }) => kind);
