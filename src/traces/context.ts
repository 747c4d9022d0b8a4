// Reads what the model was given to answer from: the passages that were retrieved, and what the app added to its prompt.
import { type Message, NOTHING_RETRIEVED, RETRIEVAL_NOT_RECORDED, type ToolCall } from "../model/interaction.ts";
import { isRecord } from "../util/collections.ts";
import type { Conversation } from "./conversation.ts";
import { toRecord } from "./formats/convention.ts";
import { unflatten } from "./formats/flattened.ts";
import { decodeJson, unwrapJson } from "./formats/format.ts";
import { isText } from "./formats/messages.ts";
import { isPlaceholder } from "./formats/parts.ts";
import { readValue, VALUE_ATTRIBUTES } from "./formats/values.ts";
import { DOCUMENTS } from "./span-tree.ts";
import { type Span, toText, unquote } from "./span.ts";
import { getUserText, isSystem, isUser } from "./threads.ts";

const VALUES = Object.values(VALUE_ATTRIBUTES);
const RESULT_KEYS = [DOCUMENTS, "gen_ai.retriever.results", ...VALUES.map(([, output]) => output)];
const QUERY_KEYS = ["gen_ai.retrieval.query.text", "gen_ai.retriever.query", ...VALUES.map(([input]) => input)];

interface Passage {
  text: string;
  /** The document's id, title or address, which an answer may cite. */
  source?: string;
}

/** Reads text, a document, or any object that lists documents. One that has only an id and a score has no text. */
function readPassages(given: unknown): Passage[] {
  const value = unwrapJson(given);
  if (Array.isArray(value)) return value.flatMap(readPassages);
  if (!isRecord(value)) return [{ text: isPlaceholder(value) ? "" : toText(value).trim() }];
  const inner = value.documents ?? value.nodes ?? value.citations ?? value.results ?? value.node ?? value.kwargs;
  if (inner) return readPassages(inner);
  const { id = value.id_, score: _score, metadata, ...rest } = value;
  const { title, source = value.url ?? value.doc_uri, url, doc_uri, file_name } = { ...value, ...toRecord(metadata) };
  const content = rest.page_content ?? rest.pageContent ?? rest.content ?? rest.text;
  const text = toText(content ?? (Object.keys(rest).length > 0 ? rest : "")).trim();
  const names = new Set([id, title, source, url, doc_uri, file_name].map(toText).filter(Boolean));
  return [{ text: isPlaceholder(text) ? "" : text, source: [...names].join(", ") }];
}

/** A passage with no text stands for a result that was not recorded, or was cut. */
function readRetrieval({ attributes }: Span): Passage[] {
  const flattened = unflatten("retrieval.documents", attributes).map((fields) => ({
    id: fields["document.id"],
    content: fields["document.content"],
    metadata: fields["document.metadata"],
  }));
  if (flattened.length > 0) return readPassages(flattened);
  const result = RESULT_KEYS.map((key) => attributes.get(key)).find(Boolean) ?? "";
  const decoded = decodeJson(result);
  return readPassages(decoded.gap === "pointer" ? unquote(result) : decoded.gap ? "" : decoded.value);
}

const listTexts = (messages: Message[]): string[] =>
  messages.flatMap(({ parts }) => parts.filter(isText).map(({ text }) => text.trim()));

/**
 * Where only the model call records the request, the app has wrapped it in its passages. The retrieval's query is then the
 * user's own words, if it stands in the prompt on a line of its own or after a label.
 */
function unwrapRequest(query: Message[], retrievals: Span[], passages: Passage[]): Message[] {
  const request = getUserText(query);
  if (!passages.some(({ text }) => text && request.includes(text))) return query;
  const text = retrievals
    .flatMap(({ attributes }) =>
      QUERY_KEYS.map((key) => getUserText(readValue(attributes.get(key), "user")?.messages ?? [])),
    )
    .find((asked) => asked && ["\n", ": "].some((before) => `\n${request}\n`.includes(`${before}${asked}\n`)));
  return text ? query.with(query.findLastIndex(isUser), { role: "user", parts: [{ type: "text", text }] }) : query;
}

/** A shorter text stays where it is, since it may occur elsewhere by chance. */
const MIN_OMITTED_CHARS = 20;

/** Returns what a text of the prompt adds to the `known` texts, with an ellipsis in place of each of those. */
function findAddition(text: string, known: string[]): string[] {
  if (known.some((one) => one.includes(text))) return [];
  const rest = known.reduce((left, one) => (one.length < MIN_OMITTED_CHARS ? left : left.replace(one, "…")), text);
  return /[\p{L}\p{N}]/u.test(known.reduce((left, one) => left.replace(one, ""), text)) ? [rest] : [];
}

export function readContext(
  conversation: Conversation,
  retrievals: Span[],
  toolCalls: ToolCall[],
): { query: Message[]; context?: string[] } {
  if (retrievals.length === 0 && !conversation.prompt) return { query: conversation.query };
  const found = retrievals.flatMap(readRetrieval);
  const query = unwrapRequest(conversation.query, retrievals, found);
  const prompt = conversation.prompt ?? (query === conversation.query ? [] : conversation.query);
  const lastReply = prompt.findLastIndex((message) => !isUser(message) && !isSystem(message));
  const given = listTexts(prompt.filter((message, i) => i > lastReply || isSystem(message)));

  // An app may pass on only the best passages, and the others cannot have grounded the answer.
  const readable = found.filter(({ text }) => text);
  const seen = readable.length > 0 ? [...given, ...toolCalls.map(({ result }) => toText(result))].join("\n") : "";
  const used = readable.filter(({ text }) => seen.includes(text));
  const passages = used.length > 0 ? used : readable;
  const known = [
    ...passages.map(({ text }) => text),
    ...listTexts(query.filter((one) => isUser(one) || isSystem(one))),
  ];
  known.sort((a, b) => b.length - a.length);
  const context = [
    ...passages.map(({ text, source }) => (source ? `${text}\n(Source: ${source})` : text)),
    ...given.flatMap((text) => findAddition(text, known)),
  ];
  if (retrievals.length > 0 && found.length === 0) context.unshift(NOTHING_RETRIEVED);
  // A recorded prompt or tool result shows what the model saw, whatever the retrieval's own span lacks.
  else if (readable.length < found.length && prompt.length + toolCalls.length === 0)
    context.push(RETRIEVAL_NOT_RECORDED);
  return context.length > 0 ? { query, context: [...new Set(context)] } : { query };
}
