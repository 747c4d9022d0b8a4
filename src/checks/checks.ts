import type { Interaction, ToolCall, ToolDefinition } from "../model/interaction.ts";
import type { CheckResults } from "../model/results.ts";
import { groupBy, isRecord } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { fitsSchema } from "./tool-schema.ts";

type Verdict = CheckResults[keyof CheckResults];

/** The same call this often in one turn is a loop; twice is a retry. */
const LOOP_CALLS = 3;

/** Fails if any call does, and is skipped if none could be checked. */
const verdictOf = (calls: (boolean | undefined)[]): Verdict =>
  calls.includes(false) ? "failed" : calls.includes(true) ? "passed" : "skipped";

function argumentsValid(calls: ToolCall[], definitions: ToolDefinition[]): Verdict {
  const schemas = new Map(definitions.map(({ name, parameters }) => [name, parameters]));
  return verdictOf(
    calls.map(({ name, arguments: given }) => {
      const schema = schemas.get(name);
      // Null arguments were not recorded, and text is a tool's own way of printing them.
      return isRecord(schema) && given !== null && typeof given !== "string" ? fitsSchema(given, schema) : undefined;
    }),
  );
}

function noLoop(calls: ToolCall[]): Verdict {
  const recorded = calls.filter((call) => call.arguments !== null);
  if (recorded.length < LOOP_CALLS) return calls.length < LOOP_CALLS || recorded.length > 0 ? "passed" : "skipped";
  const repeats = groupBy(recorded, (call) => digest([call.name, call.arguments]));
  return verdictOf([...repeats.values()].map((same) => same.length < LOOP_CALLS));
}

/** The free checks of this turn's tool calls. */
export function runChecks({ toolCalls, toolDefinitions }: Interaction): CheckResults {
  if (toolCalls.length === 0) {
    return { tool_arguments_valid: "skipped", tools_succeeded: "skipped", no_tool_loop: "skipped" };
  }
  return {
    tool_arguments_valid: argumentsValid(toolCalls, toolDefinitions),
    tools_succeeded: verdictOf(
      toolCalls.map(({ outcome }) => (outcome === "unknown" ? undefined : outcome === "succeeded")),
    ),
    no_tool_loop: noLoop(toolCalls),
  };
}
