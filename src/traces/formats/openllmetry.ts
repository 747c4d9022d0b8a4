// The workflows, agents and tools of OpenLLMetry (Traceloop). Its model calls follow the GenAI convention.
import { getText, unquote } from "../span.ts";
import { type Convention, readNamedArguments } from "./convention.ts";
import { VALUE_ATTRIBUTES } from "./values.ts";

const NAME = "traceloop.entity.name";
const [INPUT, OUTPUT] = VALUE_ATTRIBUTES.openLlmetry;

export const openLlmetry: Convention = {
  kindAttribute: "traceloop.span.kind",
  agentKinds: ["workflow", "agent"],
  nameAttributes: [NAME],
  translate({ attributes }, kind) {
    // A retrieval is a task like any other, so only its name shows it.
    if (kind === "task" && /retriev(e|er)$/i.test(getText(attributes, NAME) ?? "")) return { operation: "retrieval" };
    if (kind !== "tool") return undefined;
    return {
      operation: "execute_tool",
      toolName: attributes.get(NAME),
      toolArguments: readNamedArguments(attributes.get(INPUT)),
      toolResult: unquote(attributes.get(OUTPUT)),
    };
  },
  translateAgent: ({ attributes }) => ({
    conversationId: getText(attributes, "traceloop.association.properties.session_id"),
  }),
};
