import type { Span } from "../span.ts";
import { attributeText, isTooDeep } from "../values.ts";
import { argumentsOf, callIdOf } from "./parts.ts";
import { hasCutLength } from "./side.ts";

/** What an `execute_tool` span says. */
export interface ToolRun {
  id?: string;
  name: string;
  arguments: unknown;
  result: unknown;
  /** The error's type, if the span ended in one. */
  error?: string;
  cut: boolean;
}

export const errorOf = ({ failed, attributes }: Span): string | undefined =>
  attributeText(attributes, "error.type") ?? (failed ? "error" : undefined);

export function toolRunOf(span: Span): ToolRun {
  const { attributes } = span;
  const given = attributes.get("gen_ai.tool.call.arguments") ?? attributes.get("gcp.vertex.agent.tool_call_args");
  const result = attributes.get("gen_ai.tool.call.result") ?? attributes.get("gcp.vertex.agent.tool_response");
  const tooDeep = isTooDeep(given) || isTooDeep(result);
  return {
    id: callIdOf(attributes.get("gen_ai.tool.call.id")),
    name: attributeText(attributes, "gen_ai.tool.name") ?? span.name.replace(/^execute_tool /, ""),
    arguments: tooDeep ? null : argumentsOf(given),
    result: tooDeep ? undefined : result,
    error: errorOf(span),
    cut: tooDeep || hasCutLength(given) || hasCutLength(result) || (!!span.attributesCut && result === undefined),
  };
}
