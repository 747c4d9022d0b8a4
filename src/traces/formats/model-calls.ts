// Plain model calls, as an instrumented client of OpenAI or another provider writes them in an app with no framework.
import { getText, type Span } from "../span.ts";
import { withQuotes } from "./mlflow.ts";

/** The values that mark a model call, by attribute. */
export const MODEL_CALL_MARKS: [attribute: string, values: string[]][] = [
  ["gen_ai.operation.name", ["chat", "text_completion", "generate_content", "chat.completions"]],
  ["openinference.span.kind", ["LLM"]],
  ["llm.request.type", ["chat", "completion"]],
  ["langfuse.observation.type", ["generation"]],
  ["mlflow.spanType", withQuotes("CHAT_MODEL", "LLM")],
];

/** A call with one of these is a step of an agent that has its own span, even if that span has not arrived yet. */
export const OWNER_ATTRIBUTES = [
  "gen_ai.agent.name",
  "gen_ai.agent.id",
  "microsoft.gen_ai.main_agent.name",
  "traceloop.workflow.name",
];

/** The text that shows that a call ended on a tool call, by attribute. A streamed call may have no finish reason. */
export const TOOL_CALL_MARKS: [attribute: string, text: string][] = [
  ["gen_ai.response.finish_reasons", "tool"],
  ["gen_ai.completion.0.finish_reason", "tool"],
  ["llm.finish_reason", "tool"],
  ["gen_ai.output.messages", '"tool_call"'],
  ...["langfuse.observation.output", "mlflow.spanOutputs"].flatMap((key): [string, string][] => [
    [key, '"tool_calls": [{'],
    [key, '"tool_calls":[{'],
  ]),
];

export const isModelCall = ({ attributes }: Span): boolean =>
  MODEL_CALL_MARKS.some(([key, values]) => values.includes(getText(attributes, key) ?? ""));

/**
 * Without a span for the request, each call is a trace of its own. One that ends on a tool call is then only a step:
 * the next call replays it, and stands for the request.
 */
export const isLoneStep = ({ parentId, attributes }: Span): boolean =>
  !parentId && TOOL_CALL_MARKS.some(([key, text]) => getText(attributes, key)?.includes(text));

export const isStepOfAnother = (span: Span): boolean =>
  OWNER_ATTRIBUTES.some((key) => getText(span.attributes, key)) || isLoneStep(span);
