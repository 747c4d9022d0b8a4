import {
  type Interaction,
  joinContext,
  type Message,
  type Part,
  toContextMessages,
  type ToolDefinition,
} from "../../model/interaction.ts";
import { groupBy, isRecord } from "../../util/collections.ts";
import { asText } from "../../util/text.ts";

type Content =
  | { type: "text"; text: string }
  | { type: "tool_call"; tool_call_id: string; name: string; arguments: Record<string, unknown> }
  | { type: "tool_result"; tool_result: unknown };

interface RowMessage {
  role: Message["role"];
  tool_call_id?: string;
  content: string | Content[];
}

/** An interaction in Foundry's message form. Every row has every column, so one mapping fits any batch. */
export interface InlineRow {
  /** Not `trace_id`: the service writes that column itself. */
  row_key: string;
  query: RowMessage[];
  response: RowMessage[];
  tool_calls: Content[];
  tool_definitions: Required<ToolDefinition>[];
}

const asArguments = (value: unknown): Record<string, unknown> =>
  isRecord(value) ? value : value === undefined || value === null || value === "" ? {} : { input: value };

/** Foundry pairs calls and results by id. Where an emitter gave none, a result answers the oldest open call. */
function callIds() {
  const open = new Set<string>();
  let made = 0;
  const newId = () => `spotcheck_call_${++made}`;
  return {
    ofCall(id = newId()): string {
      open.add(id);
      return id;
    },
    ofResult(id = open.values().next().value ?? newId()): string {
      open.delete(id);
      return id;
    },
    /** A call that an earlier turn left unanswered must not take this turn's result. */
    newTurn: () => open.clear(),
  };
}

function rowMessages({ role, parts }: Message, ids: ReturnType<typeof callIds>): RowMessage[] {
  if (role === "user") ids.newTurn();
  if (role === "system") return [{ role, content: joinText(parts) }];
  const content: Content[] = [];
  const results: RowMessage[] = [];
  for (const part of parts) {
    if (part.type === "text") content.push({ type: "text", text: part.text });
    else if (part.type === "tool_call") {
      const { id, name } = part;
      content.push({ type: "tool_call", tool_call_id: ids.ofCall(id), name, arguments: asArguments(part.arguments) });
    } else results.push(toolMessage(ids.ofResult(part.id), part.result));
  }
  if (content.length === 0) return results;
  if (role !== "tool") return [{ role, content }, ...results];
  return results.length > 0 ? results : [toolMessage(ids.ofResult(), joinText(parts))];
}

const joinText = (parts: Part[]): string =>
  parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");

const toolMessage = (id: string, result: unknown): RowMessage => ({
  role: "tool",
  tool_call_id: id,
  content: [{ type: "tool_result", tool_result: result ?? "" }],
});

const jsonType = (value: unknown): string => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);

/** The names and types that the calls used. Nothing is marked as required, as calls cannot show that. */
function inferredDefinitions({ toolCalls }: Interaction): ToolDefinition[] {
  return [...groupBy(toolCalls, (call) => call.name)].map(([name, calls]) => {
    const given = calls.flatMap((call) => Object.entries(asArguments(call.arguments)));
    const properties = [...groupBy(given, ([key]) => key)].map(([key, uses]): [string, unknown] => {
      const types = [...new Set(uses.map(([, value]) => jsonType(value)))];
      return [key, { type: types.length === 1 ? types[0] : types }];
    });
    return { name, parameters: { type: "object", properties: Object.fromEntries(properties) } };
  });
}

export const infersToolDefinitions = ({ toolCalls, toolDefinitions }: Interaction): boolean =>
  toolDefinitions.length === 0 && toolCalls.length > 0;

export function inlineRow(key: string, interaction: Interaction): InlineRow {
  const ids = callIds();
  const query = interaction.query.flatMap((message) => rowMessages(message, ids));
  const response = interaction.response.flatMap((message) => rowMessages(message, ids));
  const definitions = infersToolDefinitions(interaction)
    ? inferredDefinitions(interaction)
    : interaction.toolDefinitions;
  return {
    row_key: key,
    query,
    response,
    tool_calls: response.flatMap(({ content }) =>
      typeof content === "string" ? [] : content.filter(({ type }) => type === "tool_call"),
    ),
    tool_definitions: definitions.map(({ name, description = "", parameters }) => ({
      name,
      description,
      parameters: isRecord(parameters) ? parameters : { type: "object", properties: {} },
    })),
  };
}

const OPENED_BY_AGENT = "(The assistant spoke first.)";

/**
 * Microsoft's evaluators keep only the last system message, and lose or garble the history unless a user opens it. So the
 * system messages are merged, and a history that the assistant opens gets a user's message that says so. The
 * context joins them, since most evaluators have no other input for it.
 */
function normalizeQuery({ query, response, context }: Interaction): Message[] {
  const isSystem = ({ role }: Message) => role === "system";
  const instructions = [...query, ...response, ...toContextMessages(context)]
    .filter(isSystem)
    .flatMap(({ parts }) => parts);
  const history = query.filter((message) => !isSystem(message));
  const opener: Message = { role: "user", parts: [{ type: "text", text: OPENED_BY_AGENT }] };
  return [
    ...(joinText(instructions) ? [{ role: "system" as const, parts: instructions }] : []),
    ...(history[0] && history[0].role !== "user" ? [opener] : []),
    ...history,
  ];
}

const listResults = (messages: Message[]): string[] =>
  messages.flatMap(({ role, parts }) =>
    parts.flatMap((part) =>
      part.type === "tool_result" ? asText(part.result) : role === "tool" ? joinText([part]) : [],
    ),
  );

const TEXT_COLUMNS = {
  ground_truth: ({ expected = "" }: Interaction) => expected,
  query_text: ({ userText }: Interaction) => userText,
  context_text: ({ userText, response, context = [] }: Interaction) =>
    joinContext([userText, ...context, ...listResults(response)]),
  retrieved_text: ({ context = [] }: Interaction) => joinContext(context),
  // Given a context, groundedness accepts no other source, so the tools' results are part of it.
  context: ({ query, response, context = [] }: Interaction) =>
    joinContext([...context, ...listResults([...query, ...response])]),
  response_text: ({ response }: Interaction) =>
    joinText(response.flatMap(({ role, parts }) => (role === "assistant" ? parts : []))),
};
export type TextColumn = keyof typeof TEXT_COLUMNS;

type ConversationRow = Pick<InlineRow, "row_key" | "tool_definitions"> & { messages: RowMessage[] };

/** The row that Foundry is sent. The exports keep `inlineRow`, which is the conversation as it was. */
export function judgedRow(
  key: string,
  interaction: Interaction,
  textColumns: TextColumn[] = [],
): InlineRow | ConversationRow {
  const response = interaction.response.filter(({ role }) => role !== "system");
  const row = inlineRow(key, { ...interaction, query: normalizeQuery(interaction), response });
  if (interaction.traceIds)
    return { row_key: key, messages: [...row.query, ...row.response], tool_definitions: row.tool_definitions };
  return {
    ...row,
    ...Object.fromEntries(textColumns.map((column) => [column, TEXT_COLUMNS[column](interaction)])),
  };
}

export const rowBytes = (row: InlineRow | ConversationRow): number => Buffer.byteLength(JSON.stringify({ item: row }));
