// Writes a pick as the chat judge reads it, and finds the judge's quotes in it.
import type { Interaction, Message, Part, ToolDefinition } from "../../model/interaction.ts";
import { isRecord, sumBy } from "../../util/collections.ts";
import { digest } from "../../util/digest.ts";
import { asText } from "../../util/text.ts";

export type Exchange = Pick<
  Interaction,
  "query" | "response" | "toolDefinitions" | "context" | "traceIds" | "expected"
>;

/** A result that is shortened keeps at least this many characters, which is enough to show an error. */
const MIN_RESULT_CHARS = 200;

/** The most characters that each tool result or passage may keep, once their total has been halved so many times. */
export function findResultLimit({ query, response, context = [] }: Exchange, halvings: number): number {
  if (halvings === 0) return Infinity;
  const results = [...query, ...response].flatMap(({ parts }) => parts.filter(({ type }) => type === "tool_result"));
  const lengths = [...results.map(describePart), ...context].map(({ length }) => length);
  const total = (limit: number) => sumBy(lengths, (length) => Math.min(length, limit));
  const room = total(Infinity) / 2 ** halvings;
  let limit = lengths.reduce((a, b) => Math.max(a, b), 0);
  if (limit <= MIN_RESULT_CHARS) return Infinity;
  while (limit > MIN_RESULT_CHARS && total(limit) > room) limit = Math.floor(limit * 0.9);
  return Math.max(limit, MIN_RESULT_CHARS);
}

function keepEnds(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const start = text.slice(0, limit * 0.75).replace(/[\uD800-\uDBFF]$/, "");
  const end = text.slice(-limit * 0.25).replace(/^[\uDC00-\uDFFF]/, "");
  return `${start}[… ${text.length - start.length - end.length} characters left out …]${end}`;
}

function describePart(part: Part): string {
  if (part.type === "text") return part.text;
  return part.type === "tool_call" ? `${part.name} ${asText(part.arguments)}` : asText(part.result) || "(empty)";
}

const spell = (name: string): string => name.toLowerCase().replace(/[\s_-]/g, "");

/**
 * Writes a JSON Schema in about half the tokens. It leaves out only punctuation, and the titles that generators make
 * from the names. A keyword that it does not know stays as JSON.
 */
function describeSchema(schema: unknown, name = ""): string {
  if (!isRecord(schema)) return asText(schema);
  const { type, title, description, properties, required, items, anyOf, $defs, ...rest } = schema;
  const list = (members: unknown, isOptional: (key: string) => boolean): string =>
    isRecord(members)
      ? `{${Object.entries(members)
          .map(([key, one]) => `${key}${isOptional(key) ? "?" : ""}: ${describeSchema(one, key)}`)
          .join("; ")}}`
      : asText(members);
  return [
    properties ? list(properties, (key) => ![required].flat().includes(key)) : items ? "" : asText(type),
    items && `[${describeSchema(items)}]`,
    Array.isArray(anyOf) && anyOf.map((one) => describeSchema(one)).join(" | "),
    Object.keys(rest).length > 0 && JSON.stringify(rest),
    name && spell(asText(title)) !== spell(name) && asText(title),
    description && `(${asText(description)})`,
    $defs && `$defs ${list($defs, () => false)}`,
  ]
    .filter(Boolean)
    .join(" ");
}

const describeTool = ({ name, description, parameters }: ToolDefinition): string =>
  [name, describeSchema(parameters), description].filter(Boolean).join(" ");

/** Local servers read text such as <|im_end|> as the end of a message. */
const defuse = (text: string): string => text.replaceAll("<|", "< |");

export const tagWith =
  (code: string) =>
  (name: string, body: string | undefined): string =>
    body ? `<${name} ${code}>\n${body}\n</${name} ${code}>\n` : "";

/**
 * `shared` is the same for all picks of one agent, so that a provider can cache it. Each half has a code that depends on
 * its text, so that no text can hold the code and close its own section.
 */
export function describeRecord(exchange: Exchange, resultLimit: number) {
  const { query, response, toolDefinitions, context = [], traceIds, expected } = exchange;
  const instructions = query.flatMap(({ role, parts }) => (role === "system" ? parts.map(describePart) : []));
  const sharedCode = digest([instructions, toolDefinitions], 8);
  const code = digest([query, response, toolDefinitions, context, expected], 8);
  const [sharedTag, tag] = [tagWith(sharedCode), tagWith(code)];

  // Providers' call ids are long, and a number pairs a result with its call as well.
  const callNumbers = new Map<string, number>();
  function describeMessagePart(role: string, part: Part): string {
    if (part.type === "text") return `<${role === "assistant" ? "agent" : role} ${code}>\n${part.text}`;
    if (part.id && !callNumbers.has(part.id)) callNumbers.set(part.id, callNumbers.size + 1);
    const text = keepEnds(describePart(part), part.type === "tool_result" ? resultLimit : Infinity);
    return `<${part.type} ${code}>\n${part.id ? `[${callNumbers.get(part.id)}] ` : ""}${text}`;
  }
  const describe = (messages: Message[]): string =>
    messages.flatMap(({ role, parts }) => parts.map((part) => describeMessagePart(role, part))).join("\n");

  // The tools come first, because instructions often hold a date or a name that ends what picks share.
  const setup =
    sharedTag("tools", toolDefinitions.map(describeTool).join("\n")) +
    sharedTag("instructions", instructions.join("\n\n"));
  const own = [
    `From here on, the code of this record is ${code}.\n`,
    tag("context", context.map((passage) => tag("passage", keepEnds(passage, resultLimit))).join("")),
    tag("conversation", describe([...query.filter(({ role }) => role !== "system"), ...(traceIds ? response : [])])),
    traceIds ? "" : tag("response", describe(response) || "(none)"),
    tag("expected", expected),
  ];
  return { code, shared: defuse(setup && `The code is ${sharedCode}.\n${setup}`), own: defuse(own.join("")) };
}

/**
 * Finds a quote whatever its case, spacing and punctuation, as models drop Markdown and escapes. It gives the message's
 * own text, and never the model's version of it.
 */
export function findQuote({ query, response, traceIds }: Exchange, quote: string) {
  const words = quote.match(/[\p{L}\p{N}]+/gu);
  if (!words) return undefined;
  const pattern = new RegExp(words.join(String.raw`(?:\\[nrt]|[^\p{L}\p{N}]){1,40}`), "iu");
  // A user's words may come back in the agent's, and an earlier turn's in the one that is judged.
  const rank = (role: string, index: number): number =>
    (role === "system" || (!traceIds && index < query.length) ? 2 : 0) + (role === "assistant" ? 0 : 1);
  const texts = [...query, ...response]
    .flatMap(({ role, parts }, message) =>
      parts.map((part) => ({ message, text: describePart(part), rank: rank(role, message) })),
    )
    .sort((a, b) => a.rank - b.rank);
  for (const { message, text } of texts) {
    const found = text.includes(quote) ? quote : pattern.exec(text)?.[0];
    if (found) return { quote: found, message };
  }
  return undefined;
}
