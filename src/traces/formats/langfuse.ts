// The spans of Langfuse's SDKs. sources/files/langfuse.ts turns Langfuse's exports into the same.
import { type Convention, translateCall } from "./convention.ts";
import { VALUE_ATTRIBUTES } from "./values.ts";

const [INPUT, OUTPUT] = VALUE_ATTRIBUTES.langfuse;

export const langfuse: Convention = {
  kindAttribute: "langfuse.observation.type",
  agentKinds: ["agent", "chain", "span"],
  namedKinds: ["agent"],
  nameAttributes: [],
  translate: ({ name, attributes }, kind) =>
    translateCall({
      name,
      kind,
      input: attributes.get(INPUT),
      output: attributes.get(OUTPUT),
      model: attributes.get("langfuse.observation.model.name"),
      usage: attributes.get("langfuse.observation.usage_details"),
    }),
};
