import type { Interaction } from "../model/interaction.ts";
import type { BrokenReason } from "../model/results.ts";

/**
 * Returns why an interaction cannot be judged, if it cannot. A crash is checked first, so that missing content never
 * hides it. Telemetry faults come next, so that an answer that we cannot see is never held against the agent.
 */
export function brokenReason({ failed, damage, withheld, userText, answer }: Interaction): BrokenReason | undefined {
  if (failed) return "agent_error";
  if (damage === "too_large" || damage === "truncated") return damage;
  if (withheld || !userText) return "no_content";
  return damage ?? (answer ? undefined : "no_answer");
}
