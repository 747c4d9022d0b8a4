import type { Interaction } from "../model/interaction.ts";
import type { BrokenReason } from "../model/results.ts";

/**
 * Why an interaction cannot be judged. A crash comes first, so that missing content never hides it. Faults of
 * telemetry come next, so that an answer we cannot see is never held against the agent.
 */
export function brokenReason({ failed, damage, withheld, userText, answer }: Interaction): BrokenReason | undefined {
  if (failed) return "agent_error";
  if (damage === "too_large" || damage === "truncated") return damage;
  if (withheld || !userText) return "no_content";
  return damage ?? (answer ? undefined : "no_answer");
}
