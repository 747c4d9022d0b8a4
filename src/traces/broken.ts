import type { Interaction } from "../model/interaction.ts";
import { AGENT_FAULTS, type BrokenReason } from "../model/results.ts";

/**
 * Returns why an interaction cannot be judged, if it cannot. A crash is checked first, so that missing content never
 * hides it. Telemetry faults come next, so that an answer that we cannot see is never held against the agent. A whole
 * conversation is as broken as its worst turn.
 */
export function brokenReason({
  failed,
  damage,
  withheld,
  userText,
  answer,
  turns,
}: Interaction): BrokenReason | undefined {
  if (turns) {
    // A greeting or a nudge has no request, and is whole as long as the user speaks in some other turn.
    const isUnprompted = (turn: Interaction): boolean => !!userText && !turn.query.some(({ role }) => role === "user");
    const reasons = turns.flatMap(
      (turn) => brokenReason(isUnprompted(turn) && turn.answer ? { ...turn, userText } : turn) ?? [],
    );
    return AGENT_FAULTS.find((fault) => reasons.includes(fault)) ?? reasons[0] ?? damage;
  }
  if (failed) return "agent_error";
  if (damage && damage !== "malformed_tool_call") return damage;
  if (withheld || !userText) return "no_content";
  return damage ?? (answer ? undefined : "no_answer");
}
