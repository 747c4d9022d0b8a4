// Reads the values by which an interaction is sliced.
import type { TurnRules } from "../config/agent.ts";
import type { Dimensions } from "../model/dimensions.ts";
import type { Interaction } from "../model/interaction.ts";
import { digest } from "../util/digest.ts";
import type { OwnedSpans } from "./span-tree.ts";
import { type Attributes, getText, type Span } from "./span.ts";
import { digestInstructions, digestTools } from "./template.ts";
import { findModel } from "./usage.ts";

const MAX_VALUE_CHARS = 256;

/** A dataset's row has no attributes, and gives its dimensions by name. Its span holds them under these keys. */
export const toRowAttribute = (name: string): string => `spotcheck.dimension.${name}`;

/** With a dimension of this name, which no user can give, each attribute is read under this prefix. `init` needs them. */
export const EVERY_ATTRIBUTE = "*";

/** A long value becomes its digest. A prefix could join two values, or cut personal data so that it is not redacted. */
export const limitValue = (value: string): string => (value.length > MAX_VALUE_CHARS ? `#${digest(value)}` : value);

function findValue(places: (Attributes | undefined)[], key: string): string | undefined {
  for (const attributes of places) {
    const text = attributes && getText(attributes, key);
    if (text) return limitValue(text);
  }
  return undefined;
}

export function readDimensions(
  turn: Pick<Interaction, "version" | "toolCalls" | "query" | "userText" | "context" | "toolDefinitions">,
  owned: OwnedSpans,
  trace: Span[],
  attributeByName: TurnRules["dimensions"],
): Dimensions {
  const dimensions: Dimensions = {};
  const { version, toolCalls } = turn;
  const model = findModel(owned);
  const [instructions, tools] = [digestInstructions(turn.query, turn), digestTools(turn.toolDefinitions)];
  if (version !== undefined) dimensions.version = version;
  if (model) dimensions.model = limitValue(model);
  if (toolCalls.length > 0) dimensions.tool = [...new Set(toolCalls.map(({ name }) => limitValue(name)))].sort();
  if (instructions && !attributeByName?.instructions) dimensions.instructions = instructions;
  if (tools && !attributeByName?.tools) dimensions.tools = tools;
  if (!attributeByName) return dimensions;

  const spans = [...owned.spans, ...owned.tools, ...trace];
  const places = [...spans.map(({ attributes }) => attributes), ...owned.outermost.map(({ resource }) => resource)];
  const wanted = Object.hasOwn(attributeByName, EVERY_ATTRIBUTE)
    ? [...new Set(places.flatMap((one) => [...(one?.keys() ?? [])]))].map(
        (key) => [EVERY_ATTRIBUTE + key, key] as const,
      )
    : Object.entries(attributeByName);
  for (const [name, key] of wanted) {
    const value = findValue(places, key) ?? findValue(places, toRowAttribute(name));
    if (value !== undefined) dimensions[name] = value;
  }
  return dimensions;
}
