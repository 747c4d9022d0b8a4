import type { Attributes, Span } from "../span.ts";
import { textOf } from "../values.ts";
import { type Side, sideOf, type Sides, spokenBy } from "./side.ts";

export const INSTRUCTIONS = "gen_ai.system_instructions";
export const INPUT = "gen_ai.input.messages";
export const OUTPUT = "gen_ai.output.messages";

function instructionsOf(attribute: unknown): Side | undefined {
  const side = sideOf(attribute, "system");
  // The convention asks for a list of parts, but plain text is common.
  return side?.gap === "pointer" ? spokenBy("system", textOf(attribute)) : side;
}

function readAttributes(attributes: Attributes): Sides {
  return {
    instructions: instructionsOf(attributes.get(INSTRUCTIONS)),
    input: sideOf(attributes.get(INPUT), "user"),
    output: sideOf(attributes.get(OUTPUT), "assistant"),
  };
}

/** Today's GenAI convention, on the span. */
export const readConvention = (span: Span): Sides => readAttributes(span.attributes);

/** The same attributes on the span's `gen_ai.client.inference.operation.details` event. */
export function readDetailsEvent({ events }: Span): Sides {
  const carriers = events.filter(({ attributes }) => [INPUT, OUTPUT].some((key) => attributes.has(key)));
  return carriers.length > 0 ? readAttributes(new Map(carriers.flatMap(({ attributes }) => [...attributes]))) : {};
}
