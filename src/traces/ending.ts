// Finds the answer of a turn that ends well without closing text: in an output tool, before a hosted tool, a hand-off or a pause.
import type { TurnRules } from "../config/agent.ts";
import type { Part, ToolCall, ToolDefinition } from "../model/interaction.ts";
import type { Conversation } from "./conversation.ts";
import { readError } from "./errors.ts";
import { readToolSpan } from "./formats/index.ts";
import { getAgentIdentity, getAgentName, isAgentSpan, OPERATION } from "./match.ts";
import type { OwnedSpans } from "./span-tree.ts";
import { getText, type Span, toText } from "./span.ts";
import { joinToolCalls, type ToolActivity } from "./tool-calls.ts";

/** The tools through which Pydantic AI, Google ADK, smolagents, LiteLLM and Semantic Kernel take a run's output. */
const OUTPUT_TOOL =
  /^(final_result(_\w+)?|set_model_response|finish_task|final_answer|json_tool_call|Handoff-complete_task)$/;
/** An output tool may be named after the user's schema. Pydantic AI, LangChain, Strands and Claude's SDK reply like this. */
const OUTPUT_ACCEPTED =
  /^(Final result processed\.|Returning structured response: |Successfully validated \S+ structured output|Structured output provided successfully)/;
const OUTPUT_REJECTED = /^Output tool not used|Fix the errors and try again\.$/;
/** With these, Google ADK and Strands wait for a person, or leave a loop. */
const STOP_TOOL = /^(adk_request_(confirmation|credential|input)|get_user_choice|exit_loop|handoff_to_user)$/;
const HANDOFF_TOOL = /(^|-)(transfer|hand_?off|hand_?over|escalate)_?(back_?)?to/i;

/** Returns the arguments of an output tool, or the result of a tool that returns it directly. */
function findToolAnswer(lastCalls: ToolCall[], { outputTools, returnDirectTools }: TurnRules): string {
  for (const { name, arguments: args, result, outcome } of lastCalls.toReversed()) {
    const reply = typeof result === "string" ? result : "";
    if (outcome === "failed" || OUTPUT_REJECTED.test(reply)) continue;
    if (returnDirectTools?.includes(name)) return toText(result);
    if (OUTPUT_TOOL.test(name) || OUTPUT_ACCEPTED.test(reply) || outputTools?.includes(name)) return toText(args);
  }
  return "";
}

const toWords = (text: string): string => ` ${text.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ")} `;

/** Returns the span of the agent to which the turn was handed: the one that the call names, or else the next to start. */
function findReceiver(lastCalls: ToolCall[], owned: OwnedSpans, trace: Span[]): Span | undefined {
  const call = lastCalls.find(({ name, outcome }) => HANDOFF_TOOL.test(name) && outcome !== "failed");
  const handoff = owned.spans.findLast(({ attributes }) => getText(attributes, OPERATION) === "agent_handoff");
  if (!call && !handoff) return undefined;
  const own = new Set(owned.spans);
  const since = owned.outermost.at(-1)?.startedAt ?? Infinity;
  const getName = (span: Span): string => getAgentName(getAgentIdentity(span));
  const others = trace.filter(
    (span) => span.startedAt >= since && !own.has(span) && isAgentSpan(span) && getName(span),
  );
  const target = toWords(toText([call?.name, call?.arguments, handoff?.attributes.get("gen_ai.handoff.to_agent")]));
  const lastStart = [...owned.spans, ...owned.tools].reduce((last, span) => Math.max(last, span.startedAt), since);
  const later = others.filter(({ startedAt }) => startedAt >= lastStart);
  const isTarget = (span: Span): boolean => target.includes(toWords(getName(span)));
  return later.find(isTarget) ?? others.find(isTarget) ?? later.find(({ startedAt }) => startedAt > since);
}

interface TurnSoFar {
  owned: OwnedSpans;
  conversation: Conversation;
  activity: ToolActivity;
}

/** Only the model's last reply can end the turn. It may hold several calls, and `said` is the step before them. */
function findLastReply({ steps, calls }: ToolActivity): { lastCalls: ToolCall[]; said?: Part } {
  const end = steps.findLastIndex(({ type }) => type === "tool_call");
  const start = steps.findLastIndex(({ type }, i) => i < end && type !== "tool_call");
  return { lastCalls: calls.slice(start - end), said: steps[start] };
}

/** Like `[image]`, this stands for what has no text, so that a judge does not take the turn for a broken one. */
export const STOP_NOTE = "[The run stops here on purpose, such as to wait for a person: ";
const describeStop = (cause: string): Part => ({ type: "text", text: `${STOP_NOTE}${cause}]` });

/** A tool that is put off may leave a span with no result, or with an error of which Application Insights keeps nothing. */
function showsOutcome(span: Span): boolean {
  const { result, truncated, error } = readToolSpan(span);
  const isExplained = span.exceptions?.length || span.statusMessage || span.attributes.has("error.type");
  return result !== undefined || truncated || (!!error && (!span.failed || !!isExplained));
}

/** An app may record an exception that it caught, or a stream that was closed, without failing the span. */
const showsError = ({ failed, exceptions, attributes }: Span): boolean =>
  failed || !!exceptions?.length || attributes.has("error.type");

/**
 * Finds a pause that nothing names, as in LangGraph, OpenAI Agents and for a client's own tool: the run returns without
 * an error while its model waits for a tool. Returns the activity in which that call has no outcome, and the ending.
 */
export function findPause(
  { owned, conversation }: Omit<TurnSoFar, "activity">,
  definitions: ToolDefinition[],
  harmlessErrors: TurnRules["harmlessErrors"],
): [ToolActivity, Part[]] | undefined {
  const last = owned.levels[2].at(-1);
  const asksForTool = last?.output.messages.at(-1)?.parts.some(({ type }) => type === "tool_call");
  if (!last || !asksForTool || owned.spans.some((span) => showsError(span) || span.standsFor)) return;
  const tools = owned.tools.filter((span) => span.startedAt < last.span.startedAt || showsOutcome(span));
  const activity = joinToolCalls(conversation, tools, definitions, harmlessErrors);
  // Where tools run without a span that shows it, the last may have run too, in a loop that then gave up.
  if (!tools.some(showsOutcome) && activity.calls.some(({ outcome }) => outcome === "succeeded")) return;
  // Of calls that were asked for together, one that threw may have kept the others from running.
  if (tools.some((span) => span.startedAt >= last.span.startedAt && readToolSpan(span, harmlessErrors).error)) return;
  const waiting = findLastReply(activity).lastCalls.find(({ outcome }) => outcome === "unknown");
  return waiting && !activity.malformed ? [activity, [describeStop(waiting.name)]] : undefined;
}

/** Returns the parts that close the turn, or the span of the agent that took it over, or undefined if it just broke off. */
export function findEnding(turn: TurnSoFar, trace: Span[], rules: TurnRules): Part[] | Span | undefined {
  const { owned, conversation, activity } = turn;
  const { lastCalls, said } = findLastReply(activity);
  const text = findToolAnswer(lastCalls, rules);
  if (text) return [{ type: "text", text }];
  const receiver = findReceiver(lastCalls, owned, trace);
  if (receiver) return receiver;

  const { pending, isFinished } = conversation;
  const cause =
    [...owned.outermost.slice(-1), ...owned.spans.slice(-1)]
      .map((span) => readError(span, rules.harmlessErrors).stoppedBy)
      .find(Boolean) ??
    activity.stoppedBy ??
    lastCalls.find(({ name, outcome }) => STOP_TOOL.test(name) && outcome !== "failed")?.name ??
    (pending && "approval request") ??
    // The receiver is a person, or an agent in another trace.
    lastCalls.find(({ name, outcome }) => HANDOFF_TOOL.test(name) && outcome === "succeeded")?.name;
  if (!cause) {
    // Gemini also says "stop" when it waits for the app to run a tool, so a call that has a span does not count.
    return isFinished && said?.type === "text" && !activity.addedFromSpans ? [said] : undefined;
  }
  const note = describeStop(cause);
  const isNew = pending?.type === "tool_call" && pending.name && !lastCalls.some(({ name }) => name === pending.name);
  return isNew ? [pending, note] : [note];
}
