// Reads a conversation that comes with no spans: a chat transcript, or a row of an evaluation dataset. These are also
// what `spotcheck export` writes. Each becomes a trace of one agent span, which earlier-turns.ts splits into turns.
import { NO_TIME } from "../../../model/interaction.ts";
import { isRecord } from "../../../util/collections.ts";
import { digest } from "../../../util/digest.ts";
import { isValidTime } from "../../../util/time.ts";
import { toRowAttribute } from "../../dimensions.ts";
import { EARLIER_TURNS, findContext } from "../../earlier-turns.ts";
import { toRecord } from "../../formats/convention.ts";
import { readMessages, readRole, unwrapMessage } from "../../formats/messages.ts";
import { AGENT_NAME, INVOKE_AGENT, OPERATION } from "../../match.ts";
import { DOCUMENTS, EXPECTED } from "../../span-tree.ts";
import { isTooDeep, MAX_FILE_NESTING, toArray, toText } from "../../span.ts";
import { MAX_TURNS } from "../conversations.ts";
import { TOO_DEEP, unreadable } from "../records.ts";
import { toNanoseconds } from "./span-list.ts";
import type { RecordSink } from "./trace-index.ts";

type Raw = Record<string, unknown>;
type Sink = Pick<RecordSink, "take" | "nextTranscript" | "openTranscripts">;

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

/** A message in the user's name may be a tool's result, or a framework's notice. */
function isRequest(message: unknown, before: unknown): boolean {
  if (getRole(message) !== "user") return false;
  const read = readMessages([{ role: "user", content: "?" }, before ?? "", message], "assistant", {});
  return read.findLastIndex(({ role }) => role === "user") > 0;
}

/** Returns where each reply to a request starts and ends. A last request with no reply, such as a goodbye, has none. */
function findReplies(messages: unknown[]): [start: number, end: number][] {
  const requests = messages.flatMap((message, i) => (isRequest(message, messages[i - 1]) ? i : []));
  return requests
    .map((at, i): [number, number] => [at + 1, requests[i + 1] ?? messages.length])
    .filter((range) => messages.slice(...range).some((message) => getRole(message) !== "system"));
}

interface Turns {
  input?: unknown[];
  /** The last turn's reply. It is absent if the row has no reply at all. */
  output?: unknown;
  earlier?: [start: number, end: number][];
}

function splitTurns(row: Raw): Turns {
  const { messages: all, query, question, user_input, input, response, choices, completion } = row;
  if (!Array.isArray(all) || !all.some(hasRole)) {
    const output = readColumn(response ?? row.answer ?? row.actual_output, "assistant");
    return { input: output && readColumn(query ?? question ?? user_input ?? input, "user"), output };
  }
  // A log of model calls has the reply beside the messages, as text or as the provider returned it.
  const reply = getRole(all.at(-1)) === "assistant" ? undefined : (response ?? choices ?? completion);
  if (reply) return { input: all, output: readColumn(reply, "assistant") ?? reply };
  const earlier = findReplies(all);
  const hasReply = earlier.length > 0;
  const messages = all.slice(0, earlier.pop()?.[1]);
  const end = 1 + messages.findLastIndex((message) => getRole(message) === "user");
  // A fine-tuning file marks its history with a weight of 0.
  const isHistory = ([start]: [number, number]): boolean => toRecord(messages[start]).weight === 0;
  return {
    input: messages.slice(0, end),
    output: end < messages.length || hasReply ? messages.slice(end) : undefined,
    earlier: earlier.filter((range) => !isHistory(range)),
  };
}

/** A log may repeat the conversation so far on each line. A line then adds only its last turn to the line that it continues. */
function listNewTurns(row: Raw, { input = [], output, earlier }: Turns, { openTranscripts }: Sink) {
  if (!earlier) return [];
  const identify = (messages: unknown[]): string => digest([row.agent, row.version, row.conversation_id, messages]);
  const continues = earlier.length > 0 && openTranscripts.delete(identify(input.slice(0, earlier.at(-1)![1])));
  openTranscripts.add(identify([...input, ...toArray(output)]));
  return continues ? [] : earlier.slice(-MAX_TURNS);
}

/** The names that Foundry, Ragas, DeepEval and MLflow give a row's retrieved text. */
const CONTEXT_COLUMNS = ["retrieved_contexts", "retrieval_context", "retrieved_context", "context", "contexts"];

const EXPECTED_COLUMNS = ["expected", "ground_truth", "reference", "expected_output"];

export function readTranscript(value: Raw, sink: Sink): boolean {
  const row = isRecord(value.request) && value.request.messages ? { ...value.request, ...value } : value;
  const turns = splitTurns(row);
  const { input, output } = turns;
  if (!input) return false;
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
  const earlier = listNewTurns(row, turns, sink);
  const context = CONTEXT_COLUMNS.map((column) => row[column]).find(Boolean) ?? findContext(toArray(output));
  const attributes = new Map<string, unknown>([
    [OPERATION, INVOKE_AGENT],
    [AGENT_NAME, typeof row.agent === "string" && row.agent ? row.agent : agent],
    ["gen_ai.agent.version", row.version],
    ["gen_ai.conversation.id", row.conversation_id ?? (earlier.length > 0 ? traceId : undefined)],
    ["enduser.id", row.user_id ?? row.userId ?? (isRecord(row.metadata) ? row.metadata.user_id : undefined)],
    ["user.id", isRecord(row.user) ? row.user.id : row.user],
    ["enduser.pseudo.id", row.safety_identifier],
    ["gen_ai.system_instructions", row.system],
    ["gen_ai.input.messages", input],
    ["gen_ai.output.messages", output],
  ]);
  if (earlier.length > 0) attributes.set(EARLIER_TURNS, earlier);
  const expected = EXPECTED_COLUMNS.map((column) => toText(row[column] ?? "")).find(Boolean);
  if (expected) attributes.set(EXPECTED, expected);
  if (context) attributes.set(DOCUMENTS, [context]);
  if (tools.length > 0) attributes.set("gen_ai.tool.definitions", tools);
  for (const [name, value] of Object.entries(isRecord(row.dimensions) ? row.dimensions : {})) {
    attributes.set(toRowAttribute(name), value);
  }
  const span = { traceId, spanId: ownId.slice(0, 16), name: INVOKE_AGENT, startedAt, endedAt: startedAt };
  sink.take({ kind: "span", traceId, span: { ...span, failed: false, itemCount: 1, attributes, events: [] } });
  return true;
}
