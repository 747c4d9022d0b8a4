import type { Span } from "../span.ts";
import { readConvention, readDetailsEvent } from "./convention.ts";
import { readFlattened } from "./flattened.ts";
import { readAdk, readPydanticAi, readSemanticKernel } from "./frameworks.ts";
import { readMessageEvents } from "./message-events.ts";
import { lost, type Side, type Sides } from "./side.ts";

/** What one agent or model span was given, and what it gave back. */
export interface Exchange {
  span: Span;
  instructions: Side;
  input: Side;
  output: Side;
  /** Some of it is elsewhere than in the convention's attributes on the span. */
  elsewhere: boolean;
}

const OTHER_FORMS = [readDetailsEvent, readMessageEvents, readFlattened, readAdk, readPydanticAi, readSemanticKernel];
const NOTHING: Side = { messages: [] };

const speaks = (side: Side | undefined): boolean => side !== undefined && side.messages.length > 0;

/** The first side with messages, or else the first that says why it has none. */
const better = (first: Side | undefined, second: Side | undefined): Side | undefined =>
  speaks(first) || (first?.gap && !speaks(second)) ? first : second;

/** Undefined if the span holds no content, nor a trace of any. */
export function exchangeOf(span: Span): Exchange | undefined {
  const standard: Sides = readConvention(span);
  let { instructions, input, output } = standard;
  for (const read of OTHER_FORMS) {
    if (speaks(input) && speaks(output)) break;
    const other = read(span);
    instructions = better(instructions, other.instructions);
    input = better(input, other.input);
    output = better(output, other.output);
  }
  if (span.attributesCut) [input, output] = [better(input, lost("truncated")), better(output, lost("truncated"))];
  if (![input, output].some((side) => speaks(side) || side?.gap)) return undefined;
  return {
    span,
    instructions: instructions ?? NOTHING,
    input: input ?? NOTHING,
    output: output ?? NOTHING,
    elsewhere: (speaks(input) && input !== standard.input) || (speaks(output) && output !== standard.output),
  };
}
