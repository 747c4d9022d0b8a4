// The workflows, agents and tools of OpenLLMetry (Traceloop). Its model calls follow the GenAI convention.
import { getText, parseJson, toArray, toText } from "../span.ts";
import { type Convention, toRecord, TRUNCATED_JSON } from "./convention.ts";
import { looksTruncated } from "./format.ts";
import { isPlaceholder } from "./parts.ts";

const [NAME, INPUT, OUTPUT] = ["traceloop.entity.name", "traceloop.entity.input", "traceloop.entity.output"];

/** A function's return value is always JSON, so text comes in quotes. */
function unquote(value: unknown): unknown {
  const parsed = typeof value === "string" && value.startsWith('"') ? parseJson(value) : undefined;
  return parsed ?? value;
}

/** A method's first argument is the print of its object. */
const isRequest = (argument: unknown): boolean => typeof argument === "string" && !isPlaceholder(argument);

export const openLlmetry: Convention = {
  kindAttribute: "traceloop.span.kind",
  agentKinds: ["workflow", "agent"],
  nameAttributes: [NAME],
  translate({ attributes }, kind) {
    if (kind !== "tool") return undefined;
    const call = toRecord(attributes.get(INPUT));
    // Positional arguments have lost their names.
    const named = toArray(call.args).length === 0 ? (call.inputs ?? call.kwargs) : undefined;
    return {
      operation: "execute_tool",
      toolName: attributes.get(NAME),
      toolArguments: named ?? attributes.get(INPUT),
      toolResult: unquote(attributes.get(OUTPUT)),
    };
  },
  translateAgent({ attributes }, hasModelCalls) {
    const conversationId = getText(attributes, "traceloop.association.properties.session_id");
    // Which of a function's arguments is the request is a guess, so the model calls are the better record.
    if (hasModelCalls) return { conversationId };
    const [input, output] = [attributes.get(INPUT), attributes.get(OUTPUT)];
    const { args, kwargs } = toRecord(input);
    const request = [...toArray(args), ...Object.values(toRecord(kwargs))].find(isRequest);
    return {
      input: looksTruncated(input) ? TRUNCATED_JSON : request && [{ role: "user", content: request }],
      output: looksTruncated(output) ? TRUNCATED_JSON : [{ role: "assistant", content: toText(unquote(output)) }],
      conversationId,
    };
  },
};
