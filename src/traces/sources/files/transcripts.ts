// Reads a conversation that comes with no spans: a chat transcript, or a row of an evaluation dataset. These are also
// what `spotcheck export` writes. Each becomes a trace of one agent span.
import { NO_TIME } from "../../../model/interaction.ts";
import { isRecord } from "../../../util/collections.ts";
import { digest } from "../../../util/digest.ts";
import { isValidTime } from "../../../util/time.ts";
import { toRowAttribute } from "../../dimensions.ts";
import { readRole, unwrapMessage } from "../../formats/messages.ts";
import { AGENT_NAME, INVOKE_AGENT, OPERATION } from "../../match.ts";
import { isTooDeep, MAX_FILE_NESTING, toArray, toText } from "../../span.ts";
import { TOO_DEEP, unreadable } from "../records.ts";
import { toNanoseconds } from "./span-list.ts";
import type { RecordSink } from "./trace-index.ts";

type Raw = Record<string, unknown>;

const hasRole = (message: unknown): boolean => !!unwrapMessage(message).role;
const getRole = (message: unknown): string => readRole(unwrapMessage(message).role, "assistant");

/** An evaluation row has a result's id on its message, where the readers look for it on the part. */
function moveCallId(message: unknown): unknown {
  if (!isRecord(message) || !message.tool_call_id || !Array.isArray(message.content)) return message;
  const { tool_call_id } = message;
  return {
    ...message,
    content: message.content.map((part: unknown) => (isRecord(part) ? { tool_call_id, ...part } : part)),
  };
}

function readColumn(column: unknown, role: string): unknown[] | undefined {
  if (typeof column === "string") return [{ role, content: column }];
  return Array.isArray(column) ? column.map(moveCallId) : undefined;
}

function splitTurn({ messages, query, response, choices, completion }: Raw): unknown[] {
  if (!Array.isArray(messages) || !messages.some(hasRole))
    return [readColumn(query, "user"), readColumn(response, "assistant")];
  // A log of model calls has the reply beside the messages, as text or as the provider returned it.
  const reply = getRole(messages.at(-1)) === "assistant" ? undefined : (response ?? choices ?? completion);
  if (reply) return [messages, readColumn(reply, "assistant") ?? reply];
  const end = 1 + messages.findLastIndex((message) => getRole(message) === "user");
  return [messages.slice(0, end), messages.slice(end)];
}

export function readTranscript(value: Raw, sink: RecordSink): boolean {
  const row = isRecord(value.request) && value.request.messages ? { ...value.request, ...value } : value;
  const [input, output] = splitTurn(row);
  if (!input || !output) return false;
  if (isTooDeep(row, MAX_FILE_NESTING)) {
    sink.take(unreadable(TOO_DEEP));
    return true;
  }
  // Equal conversations are traffic too, so the id depends on the place in the file.
  const { place, agent } = sink.nextTranscript();
  const ownId = digest([place, input, output], 32);
  const traceId = toText(row.row_key ?? row.trace_id ?? row.id) || ownId;
  const time = Math.round(toNanoseconds(row.timestamp ?? row.created_at) / 1e3) / 1e3;
  const startedAt = isValidTime(time) ? Math.floor(time) : NO_TIME;
  const tools = toArray(row.tools ?? row.tool_definitions ?? row.functions);
  const attributes = new Map<string, unknown>([
    [OPERATION, INVOKE_AGENT],
    [AGENT_NAME, typeof row.agent === "string" && row.agent ? row.agent : agent],
    ["gen_ai.agent.version", row.version],
    ["gen_ai.conversation.id", row.conversation_id],
    ["enduser.id", row.user_id ?? row.userId ?? (isRecord(row.metadata) ? row.metadata.user_id : undefined)],
    ["user.id", isRecord(row.user) ? row.user.id : row.user],
    ["enduser.pseudo.id", row.safety_identifier],
    ["gen_ai.system_instructions", row.system],
    ["gen_ai.input.messages", input],
    ["gen_ai.output.messages", output],
  ]);
  if (tools.length > 0) attributes.set("gen_ai.tool.definitions", tools);
  for (const [name, value] of Object.entries(isRecord(row.dimensions) ? row.dimensions : {})) {
    attributes.set(toRowAttribute(name), value);
  }
  const span = { traceId, spanId: ownId.slice(0, 16), name: INVOKE_AGENT, startedAt, endedAt: startedAt };
  sink.take({ kind: "span", traceId, span: { ...span, failed: false, itemCount: 1, attributes, events: [] } });
  return true;
}
