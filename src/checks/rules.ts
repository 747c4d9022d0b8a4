// Turns a check that the user wrote as a rule into a function of an interaction.
import { RE2JS } from "re2js";
import type { CheckSetting } from "../config/check-schema.ts";
import type { Interaction } from "../model/interaction.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import { asText } from "../util/text.ts";
import { findSchemaProblem, fitsSchema } from "./tool-schema.ts";

/** Why a check gave no outcome. The cause is stored and logged, so it never holds users' text. */
export interface CheckError {
  cause: string;
  /** The check ran out of time, which is too costly to repeat for every trace. */
  timedOut?: boolean;
}

/** Returns true for a pass, false for a failure, and undefined where the check does not apply. */
export type Check = (interaction: Interaction) => boolean | undefined | CheckError;

/** With no answer and no call, or with damaged content, the trace does not show which tools were called. */
const showsCalls = ({ answer, toolCalls, damage }: Interaction): boolean =>
  !damage && (answer !== "" || toolCalls.length > 0);

function readNumber(interaction: Interaction, on: CheckSetting["on"]): number | undefined {
  const { latencyMs, usage, toolCalls } = interaction;
  if (on === "steps") return showsCalls(interaction) ? toolCalls.length : undefined;
  return on === "tokens" ? usage && usage.inputTokens + usage.outputTokens : latencyMs;
}

function readText(interaction: Interaction, on: "answer" | "userText" | "toolCalls"): string | undefined {
  if (on !== "toolCalls") return interaction.withheld ? undefined : interaction[on] || undefined;
  if (!showsCalls(interaction)) return undefined;
  return interaction.toolCalls.map((call) => `${call.name} ${asText(call.arguments)}`).join("\n");
}

function checkJson(read: () => unknown, schema: object): ReturnType<Check> {
  try {
    return fitsSchema(read(), schema) ?? { cause: "took too many steps to validate" };
  } catch {
    // Text that is not JSON fits no schema.
    return false;
  }
}

/** RE2 matches in linear time, so no text that a user types can stall a run. */
function compilePattern(key: string, pattern: string | undefined): RE2JS | undefined {
  try {
    return pattern === undefined ? undefined : RE2JS.compile(pattern);
  } catch (error) {
    throw new UsageError(
      `${key} is ${JSON.stringify(pattern)} (${errorMessage(error)}). ` +
        "Allowed: a pattern in RE2's syntax, which has no lookaround and no backreference.",
    );
  }
}

/** Throws a `UsageError` for a pattern or a schema that cannot be used. A rule passes if all of its tests do. */
export function compileRule(rule: CheckSetting): Check {
  const { on, contains, notContains, jsonSchema, atLeast = -Infinity, atMost = Infinity } = rule;
  if (on !== "answer" && on !== "userText" && on !== "toolCalls") {
    return (interaction) => {
      const value = readNumber(interaction, on);
      return value === undefined ? undefined : value >= atLeast && value <= atMost;
    };
  }
  const matches = compilePattern("matches", rule.matches);
  const notMatches = compilePattern("notMatches", rule.notMatches);
  const problem = jsonSchema && findSchemaProblem(jsonSchema);
  if (problem) throw new UsageError(`jsonSchema ${problem}.`);

  return (interaction) => {
    const text = readText(interaction, on);
    if (text === undefined) return undefined;
    if (contains !== undefined && !text.includes(contains)) return false;
    if (notContains !== undefined && text.includes(notContains)) return false;
    if (matches?.test(text) === false || notMatches?.test(text)) return false;
    const listCalls = () => interaction.toolCalls.map((call) => ({ name: call.name, arguments: call.arguments }));
    return !jsonSchema || checkJson(on === "toolCalls" ? listCalls : (): unknown => JSON.parse(text), jsonSchema);
  };
}
