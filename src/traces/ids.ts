// The attributes that name a span's conversation and its end user. sources/logs/conversations.ts reads the same in KQL.
import type { Message } from "../model/interaction.ts";
import { type OwnedSpans, walkDown } from "./span-tree.ts";
import { getText, MAX_ID_CHARS, type Span } from "./span.ts";

const CONVERSATION_ID = ["gen_ai.conversation.id", "azure.ai.agentserver.conversation_id"];
/** A session may be a whole visit, so it stands for the conversation only where there is no conversation id. */
const SESSION_ID = [
  "microsoft.gen_ai.main_agent.conversation_id",
  "gcp.vertex.agent.session_id",
  "langfuse.session.id",
  "traceloop.association.properties.session_id",
  "ai.telemetry.metadata.sessionId",
  "ai.settings.context.sessionId",
  "session.id",
];
export const CONVERSATION_MARKS = [...CONVERSATION_ID, ...SESSION_ID];

const USER_ID = [
  "enduser.id",
  "user.id",
  "langfuse.user.id",
  "traceloop.association.properties.user_id",
  "ai.telemetry.metadata.userId",
  "ai.settings.context.userId",
  "enduser.pseudo.id",
];

export function findFirstId(spans: Span[], keys: string[]): string | undefined {
  for (const { attributes } of spans) {
    for (const key of keys) {
      const text = getText(attributes, key)?.trim();
      if (text && text.length <= MAX_ID_CHARS) return text;
    }
  }
  return undefined;
}

const listOnce = (ids: string[]): string[] | undefined => (ids.length > 0 ? [...new Set(ids)] : undefined);

export const joinUserIds = (parts: { userIds?: string[] }[]): string[] | undefined =>
  listOnce(parts.flatMap(({ userIds }) => userIds ?? []));

const ID_KEYS = new Set([...CONVERSATION_MARKS, ...USER_ID]);

export function hasId({ attributes }: Span): boolean {
  for (const key of attributes.keys()) if (ID_KEYS.has(key)) return true;
  return false;
}

/** The agent's `own` spans come first. An app often sets these ids only on its request's span, among the `others`. */
export function findIds(own: Span[], others: Span[]): { conversationId?: string; userIds?: string[] } {
  if (!own.some(hasId) && !others.some(hasId)) return { conversationId: undefined, userIds: undefined };
  return {
    conversationId:
      findFirstId(own, CONVERSATION_ID) ?? findFirstId(own, SESSION_ID) ?? findFirstId(others, CONVERSATION_MARKS),
    userIds: listOnce(USER_ID.flatMap((key) => findFirstId(own, [key]) ?? findFirstId(others, [key]) ?? [])),
  };
}

/** Without a limit, the work on a deep chain of spans would grow with the square of its length. */
const MAX_CALLERS = 10;

/**
 * Gives, by span id, the conversation and session ids on each span and on the spans above it. Of spans with one name only
 * the nearest counts, because an app that never leaves a span's context makes each request the child of the one before.
 */
export function findEnclosingConversations(trace: Span[]): Map<string, string[]> {
  const bySpan = new Map<string, string[]>();
  walkDown<{ name: string; ids: string[] }[]>(trace, (span, above = []) => {
    const ids = CONVERSATION_MARKS.flatMap((key) => findFirstId([span], [key]) ?? []);
    const callers = above.filter(({ name }) => name !== span.name).slice(-MAX_CALLERS);
    if (ids.length > 0) callers.push({ name: span.name, ids });
    bySpan.set(
      span.spanId,
      callers.flatMap((caller) => caller.ids),
    );
    return callers;
  });
  return bySpan;
}

export const listOtherIds = (ids: (string | undefined)[], own: string | undefined): string[] | undefined =>
  listOnce(ids.flatMap((id) => (id === undefined || id === own ? [] : id)));

const PREVIOUS_RESPONSE = ["gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id"];

/** Whether the turn's first model call shows that the model saw more of earlier turns than the trace records. */
export function omitsHistory({ outermost, levels }: OwnedSpans, query: Message[]): boolean {
  const first = levels[2][0]?.span ?? outermost[0];
  if (!first) return false;
  const read = (key: string): string => getText(first.attributes, key) ?? "";
  // The instrumentation of OpenAI Agents drops earlier tool calls and results from what the Responses API is given.
  const dropsTools = read("gen_ai.agent.name") === "OpenAI Agent" && read("gen_ai.response.id").startsWith("resp_");
  return (
    PREVIOUS_RESPONSE.some(read) ||
    /"previous_response_id": ?"/.test(read("llm.invocation_parameters")) ||
    (dropsTools && query.some(({ role }) => role === "assistant"))
  );
}
