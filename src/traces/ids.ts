// The attributes that name a span's conversation and its end user. sources/logs/conversations.ts reads the same in KQL.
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
      const text = getText(attributes, key);
      if (text && text.length <= MAX_ID_CHARS) return text;
    }
  }
  return undefined;
}

const listOnce = (ids: string[]): string[] | undefined => (ids.length > 0 ? [...new Set(ids)] : undefined);

export const joinUserIds = (parts: { userIds?: string[] }[]): string[] | undefined =>
  listOnce(parts.flatMap(({ userIds }) => userIds ?? []));

const ID_KEYS = new Set([...CONVERSATION_MARKS, ...USER_ID]);

function hasId({ attributes }: Span): boolean {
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
