// A test case: a conversation up to a user's turn, with what the tools answered from there on.
import * as z from "zod";
import { runChecks } from "../checks/checks.ts";
import { type ChatMessage, chatMessage, joinParallelCalls, toChatTools } from "../export/chat-messages.ts";
import { type Entry, toInteraction } from "../export/formats.ts";
import { inlineRow } from "../judges/foundry/inline-row.ts";
import { dimensionsSchema } from "../model/dimensions.ts";
import type { Interaction, Message } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { itemKey, listFailedNames } from "../results/items.ts";
import { parseJson } from "../traces/span.ts";
import { reportsError } from "../traces/tool-calls.ts";
import { digest } from "../util/digest.ts";

/** Unknown keys stay, because some providers want their own fields back in the next call. */
export const chatMessageSchema = z.looseObject({
  role: z.string().default("assistant"),
  content: z.unknown().optional(),
  tool_calls: z
    .array(
      z.looseObject({
        id: z.string().nullish(),
        function: z.looseObject({ name: z.string(), arguments: z.unknown().optional() }),
      }),
    )
    .nullish(),
  tool_call_id: z.string().nullish(),
});
export type CaseMessage = z.infer<typeof chatMessageSchema>;

/** People edit cases and write their own, so only `messages` is needed. */
export const caseSchema = z.looseObject({
  id: z.coerce.string().optional(),
  agent: z.string().optional(),
  instructions: z.string().nullish(),
  messages: z
    .array(chatMessageSchema)
    .refine((messages) => messages.at(-1)?.role === "user", { error: "the last message must be the user's" }),
  context: z.array(z.string()).optional(),
  tools: z.array(z.unknown()).optional(),
  /** A call without a result ended the recorded turn. One that is `later` was made in a later turn. */
  tool_results: z
    .array(
      z.object({
        name: z.string(),
        arguments: z.unknown().optional(),
        result: z.unknown().optional(),
        later: z.boolean().optional(),
      }),
    )
    .default([]),
  expected: z.unknown().optional(),
  /** The key of the pick that it was made from. */
  trace_id: z.string().optional(),
  conversation_id: z.string().optional(),
  dimensions: dimensionsSchema.optional(),
  /** The evaluators and checks that failed its pick. */
  failed: z.array(z.string()).optional(),
  issues: z.array(z.object({ id: z.string(), title: z.string() })).optional(),
  weight: z.number().nonnegative().nullish(),
  /** The results that it was drawn from. Cases whose weights add up to that traffic stand for all of it. */
  sample: z.object({ period: z.string(), traffic: z.number().positive() }).optional(),
});
export type Case = z.infer<typeof caseSchema>;
export type ToolResult = Case["tool_results"][number];

export const parseArguments = (given: unknown): unknown =>
  typeof given === "string" ? (parseJson(given.trim() || "{}") ?? given) : (given ?? {});

/** Each call with the message that answers it. An id may be used again in a later turn, or be absent. */
export function pairResults<M extends CaseMessage | ChatMessage>(messages: M[]) {
  const pairs: { call: NonNullable<M["tool_calls"]>[number]; at: number; answer?: M }[] = [];
  let open: typeof pairs = [];
  for (const [at, message] of messages.entries()) {
    if (message.role === "user") open = [];
    const answered = open.find(({ call, answer }) => !answer && (message.tool_call_id ?? call.id) === call.id);
    if (message.role === "tool" && answered) answered.answer = message;
    const calls = (message.tool_calls ?? []).map((call) => ({ call, at }));
    for (const list of [pairs, open]) list.push(...calls);
  }
  return pairs;
}

export const listToolResults = (messages: (CaseMessage | ChatMessage)[]): ToolResult[] =>
  pairResults(messages).map(({ call: { function: called }, answer }) => ({
    name: called.name,
    arguments: parseArguments(called.arguments),
    result: answer && (answer.content ?? ""),
  }));

/** Endpoints refuse a history in which anything but its results follows a call. */
function placeResults(messages: ChatMessage[]): ChatMessage[] {
  const pairs = pairResults(messages);
  return messages.flatMap((message, index): ChatMessage[] => {
    const results = pairs
      .filter(({ at }) => at === index)
      .map(({ call, answer }) => answer ?? { role: "tool" as const, content: "[Not recorded]", tool_call_id: call.id });
    return message.role === "tool" ? [] : [message, ...results];
  });
}

function toChat(interaction: Interaction, messages: Message[]): ChatMessage[] {
  return joinParallelCalls(inlineRow("", { ...interaction, query: messages, response: [] }).query.map(chatMessage));
}

/** The index of the user's message at which a case ends, or -1 if the user never speaks. */
function findCut(item: Item, interaction: Interaction, messages: Message[]): number {
  const requests = messages.flatMap(({ role }, index) => (role === "user" ? index : []));
  const findFirst = (mistakes: Item["mistakes"] = []) =>
    requests.find((start, turn) =>
      mistakes.some(({ message = -1 }) => message >= start && message < (requests[turn + 1] ?? Infinity)),
    );
  function failsCheck(start: number, turn: number): boolean {
    const toolCalls = listToolResults(toChat(interaction, messages.slice(start, requests[turn + 1]))).map((call) => ({
      ...call,
      arguments: call.arguments,
      outcome: reportsError(call.result) ? ("failed" as const) : ("unknown" as const),
    }));
    return Object.values(runChecks({ ...interaction, toolCalls })).includes("failed");
  }
  // Only a whole conversation has other turns that were judged.
  const hasFailedTurn = item.traceIds && listFailedNames(item).length > 0;
  return (
    findFirst(item.mistakes?.filter(({ serious }) => serious)) ??
    (hasFailedTurn ? (findFirst(item.mistakes) ?? requests.find(failsCheck)) : undefined) ??
    requests.at(-1) ??
    -1
  );
}

/** Cuts a pick before the agent first went wrong, so that the case does not already hold the failure. */
export function toCase(entry: Entry): Case & { id: string } {
  const [{ item, summary }, interaction] = [entry, toInteraction(entry)];
  const all = [...interaction.query, ...interaction.response];
  const cut = findCut(item, interaction, all);
  const start = all.findIndex(({ role }) => role !== "system");
  const next = all.findIndex(({ role }, index) => index > cut && role === "user");
  const end = next < 0 ? all.length : next;
  const messages = placeResults(toChat(interaction, all.slice(start, cut + 1))).map((one) => ({ ...one }));
  const toolResults = [
    ...listToolResults(toChat(interaction, all.slice(cut + 1, end))),
    ...listToolResults(toChat(interaction, all.slice(end))).map((call) => ({ ...call, later: true })),
  ];
  const tools = toChatTools(inlineRow("", interaction));
  const reasons = Object.values(item.results ?? {}).flatMap((one) => (one.outcome === "failed" && one.reason) || []);
  const instructions = toChat(interaction, all.slice(0, start)).map(({ content }) => content);
  return {
    id: digest([messages, toolResults, item.context]),
    agent: summary.agent,
    trace_id: itemKey(item),
    failed: listFailedNames(item),
    reason: item.mistakes?.find(({ serious }) => serious)?.what ?? reasons[0],
    weight: item.weight,
    messages,
    tool_results: toolResults,
    context: item.context,
    instructions: instructions.join("\n\n") || undefined,
    tools: tools.length > 0 ? tools : undefined,
    conversation_id: item.conversationId,
    dimensions: item.dimensions,
  };
}
