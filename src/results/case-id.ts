import type { Message } from "../model/interaction.ts";
import { digest } from "../util/digest.ts";

/**
 * Identifies a request by what the user said, in this turn and before it. The instructions and the agent's own words
 * are left out, because they change with its version. Users keep these ids, so the recipe must not change.
 */
export function computeCaseId(messages: Message[] = []): string | undefined {
  const texts = messages
    .filter(({ role }) => role === "user")
    .flatMap(({ parts }) => parts.flatMap((part) => (part.type === "text" ? part.text : [])));
  const words = texts.join(" ").replace(/\s+/g, " ").trim();
  return words ? digest(words) : undefined;
}
