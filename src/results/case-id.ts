import type { Message } from "../model/interaction.ts";
import { digest } from "../util/digest.ts";

/** Redaction numbers its placeholders through the instructions and the agent's words too, so they are numbered afresh. */
function renumberPlaceholders(text: string): string {
  const byKind = new Map<string, Map<string, number>>();
  return text.replace(/<([A-Z]\w*)_\d+>/g, (placeholder, kind: string) => {
    const seen = byKind.get(kind) ?? new Map<string, number>();
    byKind.set(kind, seen.set(placeholder, seen.get(placeholder) ?? seen.size + 1));
    return `<${kind}_${seen.get(placeholder)}>`;
  });
}

/**
 * Identifies a request by what the user said, in this turn and before it. The instructions and the agent's own words
 * are left out, because they change with its version. Users keep these ids, so the recipe must not change.
 */
export function computeCaseId(messages: Message[] = []): string | undefined {
  const texts = messages
    .filter(({ role }) => role === "user")
    .flatMap(({ parts }) => parts.flatMap((part) => (part.type === "text" ? part.text : [])));
  const words = texts.join(" ").replace(/\s+/g, " ").trim();
  return words ? digest(renumberPlaceholders(words)) : undefined;
}
