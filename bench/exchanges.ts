import type { Interaction, Message, Part } from "../src/model/interaction.ts";
import { type ClosedPool, createPool } from "../src/sampling/pool.ts";
import type { Exchange } from "./support.ts";

function partOf(part: any): Part {
  if (part.type === "text") return { type: "text", text: part.content };
  if (part.type === "tool_call") return { type: "tool_call", name: part.name, arguments: part.arguments };
  return { type: "tool_result", result: part.response };
}

const messagesOf = (messages: any[]): Message[] =>
  messages.map(({ role, parts }) => ({ role, parts: parts.map(partOf) }));

/** The interaction that the exchange's trace would give, without the way through a file. */
export function interactionOf(exchange: Exchange, traceId: string, itemCount = 1): Interaction {
  const response = messagesOf(exchange.output);
  const parts = response.flatMap((message) => message.parts);
  return {
    traceId,
    spanIds: [],
    agentName: "support",
    startedAt: 0,
    itemCount,
    query: messagesOf(exchange.input),
    response,
    userText: exchange.text,
    answer: parts.findLast((part) => part.type === "text")?.text ?? "",
    toolCalls: parts
      .filter((part) => part.type === "tool_call")
      .map(({ name }) => ({ name, arguments: {}, outcome: "unknown" })),
    toolDefinitions: [],
    failed: false,
  };
}

/** A pick's trace id is its exchange's place in `traffic`. */
export function poolOf(traffic: Exchange[]): ClosedPool {
  const pool = createPool();
  traffic.forEach((exchange, place) => pool.add(interactionOf(exchange, String(place))));
  return pool.close({ found: traffic.length, traffic: traffic.length });
}
