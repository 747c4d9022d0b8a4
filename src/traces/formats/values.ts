// Many emitters record what went into a span and what came out as any value: text, a graph's state, or a function's
// arguments. On the span that stands for the agent, these say what the user asked and read.
import { isRecord } from "../../util/collections.ts";
import { isTooDeep, parseJson, toArray, toText } from "../span.ts";
import { type Content, decodeJson, type Format, looksTruncated, missingContent, readContent } from "./format.ts";
import { unwrapMessage } from "./messages.ts";
import { isPlaceholder } from "./parts.ts";

type Speaker = "user" | "assistant";

/** The attributes of the input and the output, by emitter. */
export const VALUE_ATTRIBUTES = {
  openInference: ["input.value", "output.value"],
  langfuse: ["langfuse.observation.input", "langfuse.observation.output"],
  mlflow: ["mlflow.spanInputs", "mlflow.spanOutputs"],
  openLlmetry: ["traceloop.entity.input", "traceloop.entity.output"],
  mastra: ["mastra.agent_run.input", "mastra.agent_run.output"],
} as const;

/** The fields that hold a speaker's words, or an object that does. The first that has any counts. */
const FIELDS = {
  user: "messages input question query query_str user_msg user_input user_message message task prompt inputs kwargs",
  assistant: "messages output answer response result text raw outputs",
};

/** LlamaIndex prints its events and templates, such as `StopEvent(result=…`. */
const PRINTED_OBJECT = /^[A-Z]\w+\((\w+=|\))/;

const isMessage = (value: unknown): boolean => isRecord(value) && !!unwrapMessage(value).role;

/** Returns the value as a list of messages, if it is clearly one or holds one. */
function findMessages(value: unknown, speaker: Speaker): unknown[] | undefined {
  if (typeof value === "string")
    return value && !PRINTED_OBJECT.test(value) ? [{ role: speaker, content: value }] : undefined;
  if (Array.isArray(value)) return value.some(isMessage) ? value.filter(isRecord) : undefined;
  if (!isRecord(value)) return undefined;
  if (isMessage(value)) return [value];
  if (Array.isArray(value.choices)) return toArray(value.choices);
  return FIELDS[speaker]
    .split(" ")
    .map((field) => findMessages(value[field], speaker))
    .find(Boolean);
}

/** A function's request is taken to be its first argument that has messages, several words, or else any text. */
function guessRequest(value: unknown): unknown[] | undefined {
  const given = isRecord(value)
    ? Object.values(value).flatMap((one) => (isRecord(one) ? Object.values(one) : one))
    : value;
  const args = Array.isArray(given) ? given.filter((one) => !isPlaceholder(one)) : [];
  const found = args.flatMap((one) => [findMessages(one, "user") ?? []]).filter(({ length }) => length > 0);
  return found.find((messages) => toText(messages).includes(" ")) ?? found[0];
}

export function readValue(attribute: unknown, speaker: Speaker): Content | undefined {
  if (looksTruncated(attribute)) return missingContent("truncated");
  const isJson = typeof attribute === "string" && /^\s*[[{"]|^null$/.test(attribute);
  const parsed = isJson ? parseJson(attribute) : undefined;
  const value = parsed === undefined ? attribute : parsed;
  if (isTooDeep(value)) return missingContent("too_large");
  if (value === undefined || value === null) return undefined;
  const messages = findMessages(value, speaker);
  // One word may be a status that a function returns, and JSON that cannot be parsed may have been cut.
  const isSure = messages && (typeof value !== "string" || (/\s/.test(value) && decodeJson(value).gap === "pointer"));
  const returned = Object.keys(value).length > 0 ? [{ role: speaker, content: toText(value) }] : [];
  const content = readContent(messages ?? (speaker === "user" ? guessRequest(value) : returned), speaker);
  return content && { ...content, isGuess: !isSure };
}

export const agentValues: Format = {
  readContent({ attributes }) {
    const keys = Object.values(VALUE_ATTRIBUTES).find((pair) => pair.some((key) => attributes.has(key)));
    if (!keys || attributes.get("gen_ai.operation.name") !== "invoke_agent") return {};
    const output = readValue(attributes.get(keys[1]), "assistant");
    // A graph's final state holds the whole thread, where its input has only the new message.
    const isThread = output?.messages.some(({ role }) => role === "user");
    return { input: isThread ? undefined : readValue(attributes.get(keys[0]), "user"), output };
  },
};
