// Strands writes message events with Bedrock's blocks, and puts them on its other spans too, with other meanings.
import { getText, type Span } from "../span.ts";
import { type Format, readToolDefinition } from "./format.ts";

/** Such a span mixes the input, output and results of the spans under it, which have them all in order. */
export const isStrandsCycle = ({ name }: Span): boolean => name === "execute_event_loop_cycle";

export const strands: Format = {
  readToolCall({ events }) {
    const find = (event: string, key: string) => events.find(({ name }) => name === event)?.attributes.get(key);
    return { arguments: find("gen_ai.tool.message", "content"), result: find("gen_ai.choice", "message") };
  },
  readToolDefinitions({ attributes }) {
    const parameters = attributes.get("gen_ai.tool.json_schema");
    if (!parameters) return undefined;
    const [name, description] = [getText(attributes, "gen_ai.tool.name"), attributes.get("gen_ai.tool.description")];
    return readToolDefinition({ name, description, parameters });
  },
};
