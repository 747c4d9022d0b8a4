// Runs as the job stores them, for tests of what reads them.
import { refreshReport } from "../../src/report/report.ts";
import { convertSummary } from "../../src/results/convert.ts";
import { scoreItems } from "../../src/results/items.ts";
import { latestKey, serializeItems, summaryPrefix } from "../../src/results/repository.ts";
import { recordInRollups } from "../../src/results/rollups/record.ts";
import { HOUR, isoTime } from "../../src/util/time.ts";
import { say, traceId } from "./builders.ts";

export const START = Date.parse("2026-11-02T00:00:00Z");

export const PASSED = { outcome: "passed", score: 5, reason: "It answers the question." };
export const FAILED = { outcome: "failed", score: 1, reason: "It does not answer the question." };

export function anItem({ n = 1, userText = `Where is order ${n}?`, answer = "On its way.", ...rest } = {}) {
  return {
    format: 1,
    traceId: traceId(n),
    pickedAs: "random",
    weight: 10,
    version: "1",
    checks: { tool_arguments_valid: "skipped", tools_succeeded: "skipped", no_tool_loop: "skipped" },
    userText,
    answer,
    messages: [say("user", userText), say("assistant", answer)],
    results: { relevance: PASSED },
    ...rest,
  };
}

export const withoutText = ({ userText: _userText, answer: _answer, messages: _messages, results, ...item }) => ({
  ...item,
  results: Object.fromEntries(Object.entries(results).map(([name, { outcome, score }]) => [name, { outcome, score }])),
});

export const someItems = (passed, failed, { first = 1, ...rest } = {}) =>
  Array.from({ length: passed + failed }, (_, index) =>
    anItem({ n: first + index, results: { relevance: index < passed ? PASSED : FAILED }, ...rest }),
  );

/** The traffic is the sum of the items' weights, and `broken` traces of the first item's version. */
export function aRun({ agent = "support", hour = 0, items = someItems(9, 1), broken = 0, series = "a", ...rest } = {}) {
  const from = START + hour * HOUR;
  const versions = [...new Set(items.map((item) => item.version ?? null))].map((version, index) => {
    const own = items.filter((item) => (item.version ?? null) === version);
    const brokenTraffic = index === 0 ? broken : 0;
    const traffic = own.reduce((sum, item) => sum + (item.weight ?? 1), brokenTraffic);
    return { version, traffic, brokenTraffic, faultTraffic: brokenTraffic };
  });
  const found = Math.round(versions.reduce((sum, { traffic }) => sum + traffic, 0));
  const evaluators = Object.keys(items[0]?.results ?? {}).map((name) => ({ name, series, safety: false }));
  const diverse = items.filter((item) => item.pickedAs === "diverse").length;
  const [duplicates, failed] = [Math.floor((found - broken) * 0.3), Math.floor(found * 0.03)];
  const summary = {
    format: 1,
    agent,
    run: `${isoTime(from).replaceAll(/[-:]|\.000/g, "")}-60m`,
    kind: "live",
    mode: "traces",
    window: { from: isoTime(from), to: isoTime(from + HOUR) },
    finishedAt: isoTime(from + 1.25 * HOUR),
    status: items.length > 0 ? "completed" : "empty",
    notes: [],
    traffic: found,
    funnel: {
      found,
      thinned: 0,
      broken: broken > 0 ? { agent_error: broken } : {},
      duplicates,
      distinct: found - broken - duplicates,
      picked: { diverse, random: items.length - diverse },
    },
    brokenExamples: broken > 0 ? { agent_error: [traceId(0xbad000 + hour)] } : {},
    checks: {
      tool_arguments_valid: { passed: found, failed: 0, skipped: 0 },
      tools_succeeded: { passed: found - failed, failed, skipped: 0 },
      no_tool_loop: { passed: 0, failed: 0, skipped: found },
    },
    ...scoreItems(evaluators, items, versions),
    tokens: 1200 * items.length * evaluators.length,
    foundryRuns: [],
    alerts: [],
    ...rest,
  };
  return { summary: convertSummary(summary), items };
}

export const aSkippedRun = (overrides) =>
  aRun({ items: [], status: "skipped", funnel: null, checks: null, ...overrides });

/** Give an agent's runs oldest first: the last becomes its latest. */
export async function storeRuns(results, runs) {
  for (const { summary, items } of runs) {
    await results.write(`${summaryPrefix(summary)}items.jsonl`, serializeItems(items));
    await results.write(`${summaryPrefix(summary)}summary.json`, JSON.stringify(summary));
    if (summary.kind !== "adhoc") await results.write(latestKey(summary.agent), JSON.stringify(summary));
    await recordInRollups(results, [{ summary, items }]);
  }
  return results;
}

export const readReport = async (results, now) => (await refreshReport(results, now)).report;
