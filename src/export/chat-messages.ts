// Messages in the form of OpenAI's chat completions, for fine-tuning files and test cases.
import type { InlineRow } from "../judges/foundry/inline-row.ts";
import { asText } from "../util/text.ts";

export interface ChatMessage {
  role: "system" | "user" | "assistant" | "tool";
  content?: string;
  tool_calls?: { id: string; type: "function"; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
  /** 0 keeps a message as context, and out of training. */
  weight?: 0;
}

export function chatMessage({ role, content, tool_call_id }: InlineRow["query"][number]): ChatMessage {
  if (typeof content === "string") return { role, content };
  const texts = content.flatMap((part) =>
    part.type === "text" ? [part.text] : part.type === "tool_result" ? [asText(part.tool_result)] : [],
  );
  const calls = content
    .filter((part) => part.type === "tool_call")
    .map(({ tool_call_id: id, name, arguments: given }) => ({
      id,
      type: "function" as const,
      function: { name, arguments: JSON.stringify(given) },
    }));
  return {
    role,
    content: texts.length > 0 ? texts.join("\n") : undefined,
    tool_calls: calls.length > 0 ? calls : undefined,
    tool_call_id,
  };
}

/** Some emitters write parallel calls as one message each, but nothing may come between a call and its result. */
export function joinParallelCalls(messages: ChatMessage[]): ChatMessage[] {
  const joined: ChatMessage[] = [];
  for (const message of messages) {
    const last = joined.at(-1);
    if (last?.tool_calls && message.tool_calls) {
      last.tool_calls.push(...message.tool_calls);
      last.content = [last.content, message.content].filter(Boolean).join("\n") || undefined;
    } else joined.push(message);
  }
  return joined;
}

export const toChatTools = ({ tool_definitions }: InlineRow) =>
  tool_definitions.map((definition) => ({ type: "function", function: definition }));
