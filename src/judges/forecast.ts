// Says what judging some picks would cost, from the prompts that would be sent. Nothing is sent.
import type { Agent } from "../config/agent.ts";
import { evaluatorModel, evaluatorsByJudge } from "../config/evaluators.ts";
import type { Interaction } from "../model/interaction.ts";
import type { JudgeUsage } from "../model/results.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { DAY } from "../util/time.ts";
import { buildPrompt } from "./chat/prompt.ts";
import { countPieces } from "./chat/truncation.ts";
import { judgedRow } from "./foundry/inline-row.ts";
import { skipUnasked } from "./sources.ts";
import { addUsage, priceUsage } from "./usage.ts";

/** These were fitted to real prompts and answers: see "The judge" in docs/benchmarks.md. */
const TOKENS_PER_PIECE = 0.95;
const OUTPUT_TOKENS = { mistakes: 60, verdict: 35 };
/** A guess at the length of the prompts of Foundry's evaluators, which the service adds itself. */
const FOUNDRY_PROMPT_TOKENS = 2000;
const MONTH = 30 * DAY;

/** It counts on no cache and no retry, and leaves out a model's hidden reasoning. */
export interface Forecast extends JudgeUsage {
  picks: number;
  calls: number;
}

export const countTokens = (system: string, user: string): number => TOKENS_PER_PIECE * countPieces({ system, user });

export function addForecasts(parts: Forecast[]): Forecast {
  const usage = addUsage(parts.filter(({ calls }) => calls > 0)) ?? {
    inputTokens: 0,
    cachedTokens: 0,
    outputTokens: 0,
  };
  return { picks: sumBy(parts, ({ picks }) => picks), calls: sumBy(parts, ({ calls }) => calls), ...usage };
}

/** `isAsked` leaves out the evaluators that have a verdict already. */
export function forecastPick(agent: Agent, interaction: Interaction, isAsked = (_name: string) => true): Forecast[] {
  const calls = [...evaluatorsByJudge(agent)].flatMap(([judge, all]) => {
    const asked = all.filter((one) => isAsked(one.name) && !skipUnasked(one, interaction));
    // Foundry's safety evaluators use no model of the user's.
    const byModel = [...groupBy(asked, (one) => evaluatorModel(one, agent) ?? "")].filter(([model]) => model);
    return byModel.flatMap(([model, evaluators]) => {
      if (judge === "chat") {
        const { system, user, schema } = buildPrompt(evaluators, interaction);
        const input = countTokens(system, user + JSON.stringify(schema));
        return { model, input, output: OUTPUT_TOKENS.mistakes + evaluators.length * OUTPUT_TOKENS.verdict };
      }
      const input = FOUNDRY_PROMPT_TOKENS + countTokens("", JSON.stringify(judgedRow("", interaction)));
      const criteria = [...groupBy(evaluators, (one) => ("partOf" in one && one.partOf?.name) || one.name).values()];
      return criteria.map(({ length }) => ({ model, input, output: length * OUTPUT_TOKENS.verdict }));
    });
  });
  const usage = addUsage(
    calls.flatMap(({ model, input, output }) =>
      priceUsage({ [model]: { inputTokens: Math.round(input), cachedTokens: 0, outputTokens: output } }, agent.prices),
    ),
  );
  return usage ? [{ picks: 1, calls: calls.length, ...usage }] : [];
}

export const scaleForecast = ({ picks, calls, inputTokens, outputTokens, cost }: Forecast, by: number): Forecast => ({
  picks: Math.round(picks * by),
  calls: Math.round(calls * by),
  inputTokens: Math.round(inputTokens * by),
  cachedTokens: 0,
  outputTokens: Math.round(outputTokens * by),
  ...(cost !== undefined && { cost: cost * by }),
});

/** Thirty days of picks like those of `sample`, within the caps, if `traces` that can be judged came in every `ms`. */
export function forecastMonth(agent: Agent, sample: Forecast, traces: number, ms: number): Forecast {
  const { maxTraces, lookbackHours, maxTracesPerDay, maxTokensPerDay = Infinity } = agent;
  const tokensPerPick = (sample.inputTokens + sample.outputTokens) / sample.picks;
  const limits = [
    (traces * DAY) / ms,
    (maxTraces * 24) / lookbackHours,
    maxTracesPerDay,
    maxTokensPerDay / tokensPerPick,
  ];
  return scaleForecast(sample, sample.picks && (Math.min(...limits) * (MONTH / DAY)) / sample.picks);
}

export function describeForecast({ picks, calls, inputTokens, outputTokens, cost }: Forecast, advises = true): string {
  const format = (n: number) => n.toLocaleString("en");
  const round = (n: number) => n.toLocaleString("en", { maximumSignificantDigits: 2 });
  const money = cost === undefined ? "" : `, which cost about ${round(cost)}`;
  const advice = advises && cost === undefined && calls > 0 ? " For the cost, add the judge's model to prices." : "";
  return (
    `${format(picks)} ${picks === 1 ? "pick" : "picks"} in ${format(calls)} ${calls === 1 ? "call" : "calls"}: about ` +
    `${round(inputTokens)} input and ${round(outputTokens)} output tokens${money}.${advice}`
  );
}
