// The spans of MLflow Tracing. It writes every attribute as JSON, so a span's type comes in quotes.
import { toText, unquote } from "../span.ts";
import { type Convention, translateCall } from "./convention.ts";
import { VALUE_ATTRIBUTES } from "./values.ts";

const [INPUT, OUTPUT] = VALUE_ATTRIBUTES.mlflow;

export const withQuotes = (...kinds: string[]): string[] => kinds.flatMap((kind) => [`"${kind}"`, kind]);

export const mlflow: Convention = {
  kindAttribute: "mlflow.spanType",
  agentKinds: withQuotes("AGENT", "CHAIN", "WORKFLOW", "UNKNOWN"),
  namedKinds: withQuotes("AGENT"),
  nameAttributes: [],
  translate: ({ name, attributes }, kind) =>
    translateCall({
      name,
      kind: toText(unquote(kind)),
      input: attributes.get(INPUT),
      output: attributes.get(OUTPUT),
      model: attributes.get("mlflow.llm.model"),
      usage: attributes.get("mlflow.chat.tokenUsage"),
    }),
};
