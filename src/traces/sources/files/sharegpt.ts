// Reads ShareGPT's form of a transcript, which many fine-tuning datasets use: `conversations` of `from` and `value`.
import { isRecord } from "../../../util/collections.ts";
import { parseJson, toArray, toText } from "../../span.ts";
import type { RecordSink } from "./trace-index.ts";
import { readTranscript } from "./transcripts.ts";

function toMessage(message: unknown): unknown {
  if (!isRecord(message) || !message.from) return message;
  const { from, value, ...rest } = message;
  return from === "function_call"
    ? { role: "assistant", tool_calls: [parseJson(toText(value)) ?? {}].flat() }
    : { ...rest, role: from, content: value };
}

export function readShareGpt(row: Record<string, unknown>, sink: RecordSink): boolean {
  const messages = toArray(row.conversations ?? row.conversation).map(toMessage);
  const tools = typeof row.tools === "string" ? parseJson(row.tools) : row.tools;
  return (
    messages.some((message) => isRecord(message) && message.role) && readTranscript({ ...row, messages, tools }, sink)
  );
}
