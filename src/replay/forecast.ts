// Says what a replay would cost if the target made the calls that were recorded. Nothing is sent.
import type { Agent } from "../config/agent.ts";
import { addForecasts, countTokens, type Forecast, forecastPick, scaleForecast } from "../judges/forecast.ts";
import { priceUsage } from "../judges/usage.ts";
import { sumBy } from "../util/collections.ts";
import { asText } from "../util/text.ts";
import type { Case, CaseMessage } from "./case.ts";
import { buildRequest } from "./endpoint-target.ts";
import { toReplayed } from "./source.ts";

/** A case does not hold its recorded answer, so this stands in for one of a usual length. */
const ANSWER: CaseMessage = { role: "assistant", content: "word ".repeat(100) };

export interface ReplayForecast {
  /** Null for a command, whose use of models is its own. */
  target: Forecast | null;
  judge: Forecast;
}

const listRecorded = ({ tool_results }: Case): CaseMessage[] => [
  ...tool_results
    .filter(({ later }) => !later)
    .flatMap(({ name, arguments: given, result }, index) => [
      { role: "assistant", tool_calls: [{ id: String(index), function: { name, arguments: asText(given ?? {}) } }] },
      { role: "tool", tool_call_id: String(index), content: asText(result) },
    ]),
  ANSWER,
];

function forecastTarget(agent: Agent, model: string, one: Case): Forecast {
  const count = (value: unknown): number => Math.round(countTokens("", JSON.stringify(value)));
  let sent = count(buildRequest(one, one.messages));
  const calls = listRecorded(one).flatMap((message) => {
    const call = { input: sent, output: count(message) };
    sent += call.output;
    return message.role === "assistant" ? call : [];
  });
  const usage = {
    inputTokens: sumBy(calls, ({ input }) => input),
    cachedTokens: 0,
    outputTokens: sumBy(calls, ({ output }) => output),
  };
  return { picks: 1, calls: calls.length, ...priceUsage({ [model]: usage }, agent.prices)[0]! };
}

export function forecastReplay(agent: Agent, cases: Case[], trials: number, model: string | undefined): ReplayForecast {
  const addUp = (parts: Forecast[]): Forecast => scaleForecast(addForecasts(parts), trials);
  const play = (one: Case) =>
    toReplayed({ agent, version: "", startedAt: 0 }, { case: one, traceId: "case", messages: listRecorded(one) });
  return {
    target: model === undefined ? null : addUp(cases.map((one) => forecastTarget(agent, model, one))),
    judge: addUp(cases.flatMap((one) => forecastPick(agent, play(one)))),
  };
}
