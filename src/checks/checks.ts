// The built-in checks of tool calls.
import type { Interaction, ToolCall, ToolDefinition } from "../model/interaction.ts";
import { type CheckOutcome, type CheckResults, CHECKS } from "../model/results.ts";
import { groupBy, isRecord, mapValues } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { fitsSchema } from "./tool-schema.ts";

/** The same call this many times in one turn is a loop. Twice is just a retry. */
const LOOP_CALLS = 3;

/** A check fails if any call fails it, and is skipped if no call could be checked. */
const combineCalls = (calls: (boolean | undefined)[]): CheckOutcome =>
  calls.includes(false) ? "failed" : calls.includes(true) ? "passed" : "skipped";

function checkArguments(calls: ToolCall[], definitions: ToolDefinition[]): CheckOutcome {
  const schemas = new Map(definitions.map(({ name, parameters }) => [name, parameters]));
  return combineCalls(
    calls.map(({ name, arguments: args }) => {
      const schema = schemas.get(name);
      // Null means that the arguments were not recorded. Text is a tool's own rendering, which no schema describes.
      return isRecord(schema) && args !== null && typeof args !== "string" ? fitsSchema(args, schema) : undefined;
    }),
  );
}

function checkNoLoop(calls: ToolCall[]): CheckOutcome {
  const recorded = calls.filter((call) => call.arguments !== null);
  if (recorded.length < LOOP_CALLS) return calls.length < LOOP_CALLS || recorded.length > 0 ? "passed" : "skipped";
  const repeats = groupBy(recorded, (call) => digest([call.name, call.arguments]));
  return combineCalls([...repeats.values()].map((same) => same.length < LOOP_CALLS));
}

/** A conversation fails a check if any of its turns does, and is skipped if all of them are. */
export function combineTurns<T extends Record<string, CheckOutcome>>(turns: T[]): T {
  const combine = (name: string) =>
    combineCalls(turns.map(({ [name]: outcome }) => (outcome === "skipped" ? undefined : outcome === "passed")));
  return mapValues(turns[0]!, (_, name) => combine(name)) as T;
}

/** Runs every check on the tool calls of the interaction's turn. */
export function runChecks({ toolCalls, toolDefinitions, turns }: Interaction): CheckResults {
  if (turns) return combineTurns(turns.map(runChecks));
  if (toolCalls.length === 0) {
    return { tool_arguments_valid: "skipped", tools_succeeded: "skipped", no_tool_loop: "skipped" };
  }
  return {
    tool_arguments_valid: checkArguments(toolCalls, toolDefinitions),
    tools_succeeded: combineCalls(
      toolCalls.map(({ outcome }) => (outcome === "unknown" ? undefined : outcome === "succeeded")),
    ),
    no_tool_loop: checkNoLoop(toolCalls),
  };
}

/** For each check that the interaction failed, the tools whose own calls passed it or were not checked. */
export function listBlamelessTools(
  interaction: Interaction,
  outcomes: CheckResults,
): Map<string, string[]> | undefined {
  const failed = CHECKS.filter((check) => outcomes[check] === "failed");
  if (failed.length === 0) return undefined;
  const keepTool = (one: Interaction, tool: string): Interaction => ({
    ...one,
    toolCalls: one.toolCalls.filter(({ name }) => name === tool),
    turns: one.turns?.map((turn) => keepTool(turn, tool)),
  });
  const tools = [...new Set(interaction.toolCalls.map(({ name }) => name))].sort();
  const byTool = new Map(tools.map((tool) => [tool, runChecks(keepTool(interaction, tool))]));
  return new Map(failed.map((check) => [check, tools.filter((tool) => byTool.get(tool)![check] !== "failed")]));
}
