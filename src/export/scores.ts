// Turns a stored run into telemetry: an event for each verdict, and a metric for each of the window's rates.
import { EVALUATION, EVALUATION_EVENT, SCORE_ID } from "../model/evaluation-event.ts";
import type { Item, Rate, Summary } from "../model/results.ts";
import { isScored } from "../stats/rate.ts";
import { digest } from "../util/digest.ts";
import { itemKey } from "../results/items.ts";

/** An event, or a metric if it has a `value`. Properties that are `undefined` are not sent. */
export interface Score {
  name: string;
  value?: number;
  traceId?: string;
  spanId?: string;
  properties: { [SCORE_ID]: string } & Record<string, string | undefined>;
}

const ID_LENGTH = 32;

const describeRun = ({ agent, run, kind, unit, window }: Summary, agentName: string) => ({
  "gen_ai.agent.name": agentName,
  "spotcheck.agent": agent,
  "spotcheck.run": run,
  "spotcheck.kind": kind,
  "spotcheck.unit": unit ?? "turn",
  "spotcheck.window.from": window.from,
  "spotcheck.window.to": window.to,
});

/** Only passes and failures are written, because the portal's alert rule counts any other event as a failure. */
export function buildVerdictEvents(summary: Summary, item: Item, agentName: string, withReasons: boolean): Score[] {
  // Users drop repeated scores by their ids, so a trace must keep the id that earlier releases gave its score.
  const pick = `${itemKey(item)} ${item.startedAt?.slice(0, 16) ?? ""}${item.contentDigest ?? ""}`;
  return Object.entries(item.results ?? {}).flatMap(([evaluator, { outcome, score, reason }]) => {
    if (!isScored(outcome)) return [];
    const series = summary.evaluators[evaluator]?.series;
    const passed = outcome === "passed";
    const properties = {
      // The run is left out, so that a verdict which `rejudge` carries over keeps its id.
      [SCORE_ID]: digest([summary.agent, pick, evaluator, series, outcome], ID_LENGTH),
      [EVALUATION.name]: evaluator,
      [EVALUATION.value]: String(score ?? Number(passed)),
      [EVALUATION.label]: passed ? "pass" : "fail",
      [EVALUATION.explanation]: withReasons ? reason : undefined,
      [EVALUATION.responseId]: item.responseId,
      [EVALUATION.internal]: item.version && JSON.stringify({ "gen_ai.agent.version": item.version }),
      "gen_ai.conversation.id": item.conversationId,
      ...describeRun(summary, agentName),
      "spotcheck.series": series,
      "spotcheck.picked_as": item.pickedAs,
      "spotcheck.weight": item.weight?.toString(),
    };
    return { name: EVALUATION_EVENT, traceId: item.traceId ?? undefined, spanId: item.spanId, properties };
  });
}

export function buildRateMetrics(summary: Summary, agentName: string): Score[] {
  const { agent, run, finishedAt, evaluators, checkScores = {} } = summary;
  function toMetric(name: string, evaluator: string, series: string, rate: Rate | null | undefined): Score[] {
    if (!rate) return [];
    const properties = {
      [SCORE_ID]: digest([agent, run, finishedAt, name, evaluator], ID_LENGTH),
      [EVALUATION.name]: evaluator,
      ...describeRun(summary, agentName),
      "spotcheck.series": series,
      "spotcheck.low": String(rate.low),
      "spotcheck.high": String(rate.high),
      "spotcheck.traffic": String(rate.traffic),
    };
    return [{ name, value: rate.estimate, properties }];
  }
  return [
    ...Object.entries(evaluators).flatMap(([name, { series, passRate, successRate }]) => [
      ...toMetric("spotcheck.pass_rate", name, series, passRate),
      ...toMetric("spotcheck.success_rate", name, series, successRate),
    ]),
    ...Object.entries(checkScores).flatMap(([name, { series, passRate }]) =>
      toMetric("spotcheck.check_pass_rate", name, series, passRate),
    ),
  ];
}
