// Writes one pick as a line of an export format: an evaluation row, a rubric example, a fine-tuning chat or CSV.
import { stringify } from "csv-stringify/sync";
import { inlineRow } from "../judges/foundry/inline-row.ts";
import {
  type Interaction,
  interactionKey,
  joinContext,
  type Message,
  type Part,
  toContextMessages,
} from "../model/interaction.ts";
import { CHECKS, type Item, type Outcome, type Summary } from "../model/results.ts";
import { computeCaseId } from "../results/case-id.ts";
import { itemKey } from "../results/items.ts";
import { asText, replaceLoneSurrogates, shorten } from "../util/text.ts";
import { type ChatMessage, chatMessage, joinParallelCalls, toChatTools } from "./chat-messages.ts";

/** A pick and the run that made it. */
export interface Entry {
  summary: Summary;
  item: Item;
}

const toTextMessage = (role: Message["role"], text: string | undefined): Message[] =>
  text ? [{ role, parts: [{ type: "text", text }] }] : [];

/** Rebuilds the interaction from an item. If Foundry sampled it, only the request and the answer are known. */
export function toInteraction({ summary, item }: Entry): Interaction {
  const messages = item.messages?.length
    ? item.messages
    : [...toTextMessage("user", item.userText), ...toTextMessage("assistant", item.answer)];
  const request = messages.findLastIndex(({ role }) => role === "user");
  const turn = 1 + (request >= 0 ? request : messages.findLastIndex(({ role }) => role === "system"));
  const response = messages.slice(turn);
  return {
    traceId: item.traceId ?? item.responseId ?? "",
    key: item.key,
    traceIds: item.traceIds,
    spanIds: [],
    agentName: summary.agent,
    startedAt: Date.parse(item.startedAt ?? summary.window.from),
    itemCount: 1,
    query: messages.slice(0, turn),
    response,
    userText: item.userText ?? "",
    answer: item.answer ?? "",
    toolCalls: (item.traceIds ? messages : response)
      .flatMap(({ parts }) => parts)
      .flatMap((part) =>
        part.type === "tool_call" ? [{ name: part.name, arguments: part.arguments, outcome: "unknown" }] : [],
      ),
    toolDefinitions: item.toolDefinitions ?? [],
    context: item.context,
    expected: item.expected,
    failed: false,
  };
}

/** The query with its context after the instructions, for a format that holds only messages. */
export function withContext({ query, context }: Interaction): Message[] {
  const start = query.findIndex(({ role }) => role !== "system");
  return query.toSpliced(start < 0 ? query.length : start, 0, ...toContextMessages(context));
}

export const hasText = ({ query, response }: Interaction): boolean => query.length > 0 && response.length > 0;

/** A pick's outcome is the first of these that any judge gave, so it passes only if no verdict failed or is missing. */
const WORST_FIRST: Outcome[] = ["failed", "errored", "missing", "passed", "skipped"];

/** What each evaluator and free check said of a pick. */
const collectOutcomes = ({ results = {}, checks }: Pick<Item, "results" | "checks">): Map<string, Outcome> =>
  new Map<string, Outcome>([
    ...Object.entries(checks ?? {}),
    ...Object.entries(results).map(([name, { outcome }]) => [name, outcome] as const),
  ]);

/** Looks at the named evaluators and free checks, by default all evaluators. Undefined if none of them saw the pick. */
export function findWorstOutcome(
  item: Pick<Item, "results" | "checks">,
  names = Object.keys(item.results ?? {}),
): Outcome | undefined {
  const outcomes = collectOutcomes(item);
  return WORST_FIRST.find((outcome) => names.some((name) => outcomes.get(name) === outcome));
}

/** Checks that each tool call is answered before the conversation goes on, and that the agent speaks last. */
function isTrainable(messages: ChatMessage[]): boolean {
  const open = new Set<string | undefined>();
  for (const { role, tool_call_id, tool_calls = [] } of messages) {
    if (role === "tool" ? !open.delete(tool_call_id) : open.size > 0) return false;
    for (const { id } of tool_calls) open.add(id);
  }
  return messages.at(-1)?.role === "assistant" && messages.some(({ role }) => role === "user");
}

/** An example for chat fine-tuning, or `undefined` if it would make the service refuse the whole file. */
export function chatExample(interaction: Interaction): object | undefined {
  // Without its context, the example would teach a model to make the answer up.
  const row = inlineRow(interaction.traceId, { ...interaction, query: withContext(interaction) });
  // Only what was judged is trained on: this turn, or a whole conversation.
  const history = row.query
    .map(chatMessage)
    .map((one): ChatMessage => (one.role === "assistant" && !interaction.traceIds ? { ...one, weight: 0 } : one));
  const messages = joinParallelCalls([...history, ...row.response.map(chatMessage)]);
  if (!isTrainable(messages)) return undefined;
  const tools = toChatTools(row);
  return { messages, tools: tools.length > 0 ? tools : undefined };
}

/** Excel's limit, less the apostrophe. It spills a longer cell into the rows below. */
const CELL_CHARS = 32_766;

/** What a spreadsheet would run as a formula, or turn into a number, a date, a truth value or an error. */
const NOT_TEXT = /^\s*[=+\-@＝＋－＠]|^[\t\r]|^(?=.*\d)[\d\s.,:/%$€£()e+-]+$|^\s*(true|false|#[\w/]+[!?]?)\s*$/is;

/** CSV has no escapes, and a terminal would act on these. */
const CONTROL_CHARACTER = /(?![\t\r\n])\p{Cc}/gu;

type Cell = string | number | null | undefined;

/** A leading apostrophe is the one mark of text that every spreadsheet leaves alone. */
function asCell(value: Cell): Cell {
  if (typeof value !== "string") return value;
  const text = shorten(value, CELL_CHARS).replace(CONTROL_CHARACTER, "\uFFFD");
  return NOT_TEXT.test(text) ? `'${text}` : text;
}

export const csvRow = (cells: Cell[]): string =>
  stringify([cells.map(asCell)], { quoted_string: true, record_delimiter: "windows" });

/** The judge's mistakes, each with the whole of the message that it quotes. */
const describeMistakes = ({ mistakes, messages }: Item) =>
  mistakes?.map((one) => {
    const quoted = messages?.[one.message ?? -1];
    return { ...one, quoted_message: quoted && formatTranscript([quoted]) };
  });

const formatMistakes = ({ mistakes = [] }: Item): string =>
  mistakes
    .map(({ what, quote, serious }) => `${serious ? "Serious: " : ""}${what}${quote ? ` "${quote}"` : ""}`)
    .join("\n");

const COLUMNS: Record<string, (entry: Entry) => Cell> = {
  agent: ({ summary }) => summary.agent,
  version: ({ item }) => item.version,
  run: ({ summary }) => summary.run,
  started_at: ({ item }) => item.startedAt,
  trace_id: ({ item }) => item.traceId,
  response_id: ({ item }) => item.responseId,
  picked_as: ({ item }) => item.pickedAs,
  weight: ({ item }) => item.weight,
  outcome: ({ item }) => findWorstOutcome(item),
  user_text: ({ item }) => item.userText,
  answer: ({ item }) => item.answer,
  tools_called: (entry) =>
    toInteraction(entry)
      .toolCalls.map(({ name }) => name)
      .join(", "),
};

/** The names that get columns after the fixed ones. */
export interface CsvColumns {
  checks: string[];
  evaluators: string[];
}

const RESULT_FIELDS = ["outcome", "score", "reason"] as const;

/** Further checks come last, so that the columns before them keep their places when a check is added. */
function orderCells<T>(
  { checks, evaluators }: CsvColumns,
  forCheck: (name: string) => T,
  forResult: (name: string, field: (typeof RESULT_FIELDS)[number]) => T,
): T[] {
  const cells = checks.map(forCheck);
  const results = evaluators.flatMap((name) => RESULT_FIELDS.map((field) => forResult(name, field)));
  return cells.toSpliced(CHECKS.length, 0, ...results);
}

/** The byte order mark makes Excel read UTF-8. */
export const csvHeader = (columns: CsvColumns): string =>
  `\uFEFF${csvRow([
    ...Object.keys(COLUMNS),
    ...orderCells(
      columns,
      (name) => name,
      (name, field) => `${name}_${field}`,
    ),
    "mistakes",
  ])}`;

export function csvLine(entry: Entry, columns: CsvColumns): string {
  const checkOutcomes = new Map(Object.entries(entry.item.checks ?? {}));
  const results = new Map(Object.entries(entry.item.results ?? {}));
  return csvRow([
    ...Object.values(COLUMNS).map((readCell) => readCell(entry)),
    ...orderCells<string | number | null | undefined>(
      columns,
      (name) => checkOutcomes.get(name),
      (name, field) => results.get(name)?.[field],
    ),
    formatMistakes(entry.item) || undefined,
  ]);
}

export const EXPORT_FORMATS = ["eval", "rubric", "chat", "csv", "case"] as const;
/** The formats in which a pick makes a line by itself. A case also depends on the rest of its suite. */
export type Format = Exclude<(typeof EXPORT_FORMATS)[number], "case">;

export function describePart(role: Message["role"], part: Part): string {
  if (part.type === "text") return `${role}: ${part.text}`;
  return part.type === "tool_call"
    ? `tool call: ${part.name} ${asText(part.arguments)}`
    : `tool result: ${asText(part.result)}`;
}

export const formatTranscript = (messages: Message[]): string =>
  messages.flatMap(({ role, parts }) => parts.map((part) => describePart(role, part))).join("\n");

/** What makes a line a test case: an id that a replay keeps, where it came from, and why it failed. */
function describeCase({ summary, item }: Entry, { query }: Interaction) {
  const reasons = Object.values(item.results ?? {}).flatMap((one) => (one.outcome === "failed" && one.reason) || []);
  return {
    case_id: computeCaseId(query),
    agent: summary.agent,
    conversation_id: item.conversationId,
    dimensions: { version: item.version, ...item.dimensions },
    failed: [...collectOutcomes(item)].flatMap(([name, outcome]) => (outcome === "failed" ? name : [])),
    reason: reasons.join("\n") || undefined,
    mistakes: describeMistakes(item),
    ground_truth: item.expected,
  };
}

/** Plain text with the verdicts beside it, for a person or a model to read while writing criteria. */
const rubricExample = ({ summary, item }: Entry, interaction: Interaction) => ({
  id: itemKey(item),
  agent: summary.agent,
  version: item.version,
  query: interaction.userText,
  response: interaction.answer,
  transcript: formatTranscript([...withContext(interaction), ...interaction.response]),
  outcome: findWorstOutcome(item),
  mistakes: describeMistakes(item),
  results: item.results,
  checks: item.checks,
});

/** `JSON.stringify` leaves the control characters from U+007F on as they are, and some terminals act on those too. */
export const jsonLine = (value: object | undefined): string | undefined =>
  value && `${JSON.stringify(value).replace(/\p{Cc}/gu, (found) => `\\u00${found.charCodeAt(0).toString(16)}`)}\n`;

/** An entry's line with its ending, or `undefined` if the format cannot hold it. */
export function formatLine(format: Format, { summary, item }: Entry, columns: CsvColumns): string | undefined {
  // This comes first, because a tool's arguments and results become JSON within the JSON.
  const entry = { summary, item: JSON.parse(replaceLoneSurrogates(JSON.stringify(item))) as Item };
  const interaction = toInteraction(entry);
  switch (format) {
    case "eval":
      return jsonLine({
        ...inlineRow(interactionKey(interaction), interaction),
        context: item.context && joinContext(item.context),
        ...describeCase(entry, interaction),
      });
    case "rubric":
      return jsonLine(rubricExample(entry, interaction));
    case "chat":
      return jsonLine(chatExample(interaction));
    case "csv":
      return csvLine(entry, columns);
  }
}
