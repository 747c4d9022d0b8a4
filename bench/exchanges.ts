import type { Interaction, Message, Part } from "../src/model/interaction.ts";
import { type ClosedPool, createPool } from "../src/sampling/pool.ts";
import { shuffled } from "../src/sampling/random.ts";
import type { Exchange, TrafficTool } from "./support.ts";

function toPart(part: any): Part {
  if (part.type === "text") return { type: "text", text: part.content };
  if (part.type === "tool_call") return { type: "tool_call", name: part.name, arguments: part.arguments };
  return { type: "tool_result", result: part.response };
}

const toMessages = (messages: any[]): Message[] =>
  messages.map(({ role, parts }) => ({ role, parts: parts.map(toPart) }));

/** Builds the interaction that the exchange's trace would give, without going through a file. */
export function interactionOf(exchange: Exchange, traceId: string, itemCount = 1): Interaction {
  const response = toMessages(exchange.output);
  const parts = response.flatMap((message) => message.parts);
  return {
    traceId,
    spanIds: [],
    agentName: "support",
    startedAt: 0,
    itemCount,
    query: toMessages(exchange.input),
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

/** Each trace id in the pool is the index of its exchange in `traffic`. */
export function poolOf(traffic: Exchange[]): ClosedPool {
  const pool = createPool();
  traffic.forEach((exchange, index) => pool.add(interactionOf(exchange, String(index))));
  return pool.close({ found: traffic.length, traffic: traffic.length });
}

/**
 * Traffic in which no request recurs. Labels are skewed as in `drawTraffic`, until one runs out of requests. A corpus with
 * too few different requests is taken whole.
 */
export function drawDistinct(tool: TrafficTool, exchanges: Exchange[], count: number, seed: unknown): Exchange[] {
  const drawn = [...tool.drawTraffic(exchanges, 10 * count, seed), ...shuffled(exchanges, String(seed))];
  return [...new Map(drawn.map((one) => [one.text, one])).values()].slice(0, count);
}
