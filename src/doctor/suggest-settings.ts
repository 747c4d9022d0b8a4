// Turns what was seen of an agent into its settings, each with the reason for it, and writes them as YAML. It is pure.
import { Document, isScalar, visit, YAMLMap, YAMLSeq } from "yaml";
import { type Agent, sharedKeysSchema } from "../config/agent.ts";
import { DEFAULT_CONVERSATION_EVALUATORS, DEFAULT_EVALUATORS } from "../config/evaluator-schema.ts";
import { chosenJudge, judgingProblems, splitComposite } from "../config/evaluators.ts";
import { toRowAttribute } from "../traces/dimensions.ts";
import { compareText, sumBy } from "../util/collections.ts";
import { percent } from "../util/text.ts";
import type { AgentSurvey } from "./survey-agent.ts";

export interface Suggestion {
  key: "name" | "match" | "unit" | "evaluators" | "dimensions" | "redact" | "lookbackHours";
  value: unknown;
  why?: string;
}

/** A turn without a conversation id is judged by itself, so a few do no harm. */
const MIN_SHARE_WITH_ID = 0.8;
const MIN_SHARE_OF_FOLLOW_UPS = 0.25;

function suggestUnit({ read, withConversationId, followUps }: AgentSurvey): Suggestion[] {
  if (followUps === 0 || withConversationId < MIN_SHARE_WITH_ID * read || followUps < MIN_SHARE_OF_FOLLOW_UPS * read)
    return [];
  const why = `${percent(followUps / read)} of the turns continue a conversation, so conversations are judged whole.`;
  return [{ key: "unit", value: "conversation", why }];
}

function suggestEvaluators(agent: Agent, { read, withTools, withContext }: AgentSurvey): Suggestion {
  const countProblems = (name: string) => judgingProblems({ ...agent, evaluators: splitComposite({ name }) }).length;
  const runs = (name: string) => countProblems(name) <= countProblems("task_completion");
  const usual =
    agent.unit === "conversation"
      ? DEFAULT_CONVERSATION_EVALUATORS[chosenJudge({ name: "" }, agent)]
      : DEFAULT_EVALUATORS;
  const names = [
    ...usual.map(({ name }) => name).filter((name) => name !== "tool_call_accuracy"),
    // Foundry runs only the second on a whole conversation.
    ...(withTools > 0 ? [runs("tool_call_accuracy") ? "tool_call_accuracy" : "tool_use_quality"] : []),
    ...(withContext > 0 ? ["groundedness", "retrieval"].filter(runs) : []),
  ];
  const describe = (count: number) => (count > 0 ? percent(count / read) : "none");
  const why = `Of the turns, ${describe(withTools)} call tools and ${describe(withContext)} have retrieved context.`;
  return { key: "evaluators", value: [...new Set(names)], why };
}

/** What frameworks record of their own work, and what names one person or request. */
const NOT_A_SLICE =
  /^(gen_ai|llm|ai|traceloop|mlflow|openinference|gcp|logfire|pydantic_ai|otel|telemetry|exception|error|code|tool|input|output|retrieval|http|url|server|process|thread|host|event_loop|_MS)\.|^langfuse\.(observation|internal)\.|(user|session|conversation|thread|instance|request|run)[._]?(id|name)$|token|e-?mail|phone|address/i;
const MAX_DIMENSIONS = 3;
const MAX_VALUES = 20;
const MIN_TURNS_PER_VALUE = 5;

function suggestDimensions({ read, attributes }: AgentSurvey): Suggestion[] {
  const dimensions = new Map<string, string>();
  const reasons: string[] = [];
  const fitting = [...attributes]
    .map(([key, values]) => ({ key, size: values.size, turns: sumBy(values.values(), Number) }))
    .filter(({ key, size, turns }) => size > 1 && turns >= read / 2 && !NOT_A_SLICE.test(key))
    .filter(({ size, turns }) => size <= Math.min(MAX_VALUES, turns / MIN_TURNS_PER_VALUE))
    .sort((a, b) => b.turns - a.turns || compareText(a.key, b.key));
  for (const { key, size } of fitting) {
    const attribute = key.replace(toRowAttribute(""), "");
    const name = [
      attribute
        .replace(/\.(id|name)$/, "")
        .split(".")
        .at(-1)!,
      attribute,
    ].find((one) => !dimensions.has(one) && sharedKeysSchema.shape.dimensions.safeParse({ [one]: attribute }).success);
    if (name === undefined || dimensions.size === MAX_DIMENSIONS) continue;
    dimensions.set(name, attribute);
    reasons.push(`${name} has ${size} values`);
  }
  const why = `Rates are also given by these attributes: ${reasons.join(", ")}.`;
  return dimensions.size > 0 ? [{ key: "dimensions", value: Object.fromEntries(dimensions), why }] : [];
}

function suggestRedaction({ personalData }: AgentSurvey): Suggestion[] {
  const why = `Personal data was seen (${[...personalData].sort().join(", ")}). It is replaced before judging and storing.`;
  return personalData.size > 0 ? [{ key: "redact", value: true, why }] : [];
}

/** All but the window, which depends on the unit. */
export function suggestSettings(agent: Agent, survey: AgentSurvey): Suggestion[] {
  const { name, match } = agent;
  const identity: Suggestion[] = [{ key: "name", value: name }];
  if (JSON.stringify(match) !== JSON.stringify({ name })) identity.push({ key: "match", value: match });
  if (survey.read === 0) return identity;
  const unit = suggestUnit(survey);
  const judged: Agent = { ...agent, mode: "inline", unit: unit.length > 0 ? "conversation" : "turn" };
  return [
    ...identity,
    ...unit,
    suggestEvaluators(judged, survey),
    ...suggestDimensions(survey),
    ...suggestRedaction(survey),
  ];
}

/** A longer window would delay an alert by more than a day. */
const WINDOW_HOURS = [1, 2, 3, 6, 12, 24];

/** The shortest window that fills the budget. `perHour` counts the agent's unit. */
export function suggestWindow({ maxTraces, unit }: Agent, perHour: number): Suggestion & { value: number } {
  const hours = WINDOW_HOURS.find((one) => one * perHour >= maxTraces) ?? WINDOW_HOURS.at(-1)!;
  const size = Number((hours * perHour).toPrecision(2)).toLocaleString("en");
  const why = `A window has about ${size} ${unit}s, of which up to ${maxTraces} are judged.`;
  return { key: "lookbackHours", value: hours, why };
}

/** A comment may hold a name from the traces, which must not end its line. */
const toComment = (lines: string[]): string =>
  lines.map((line) => ` ${line.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, " ")}`).join("\n");

export function formatSettingsFile(header: string[], agents: { about: string[]; settings: Suggestion[] }[]): string {
  const document = new Document({});
  const list = new YAMLSeq();
  for (const [index, { about, settings }] of agents.entries()) {
    const entry = Object.assign(new YAMLMap(), { commentBefore: toComment(about), spaceBefore: index > 0 });
    for (const { key, value, why } of settings) {
      const pair = document.createPair(key, value);
      if (why && isScalar(pair.key)) pair.key.commentBefore = toComment([why]);
      entry.add(pair);
    }
    visit(entry, { Seq: (_, node) => void (node.flow = true) });
    list.add(entry);
  }
  document.commentBefore = toComment(header);
  document.set("agents", list);
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}
