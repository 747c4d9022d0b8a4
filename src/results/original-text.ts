// A rejudge stores verdicts and no conversations. Its picks get their text from the run that it judged, as they are read.
import { redactionSchema } from "../config/redaction.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { FormatError } from "../util/errors.ts";
import { pickIdentity } from "./items.ts";

type Text = Pick<Item, "userText" | "answer" | "messages" | "toolDefinitions" | "context" | "expected">;

/** The original may have been stored before `redact` was set. This gives its text as the rejudge's judge saw it. */
async function loadTextRedactor(settings: unknown): Promise<(text: Text) => Text> {
  const { loadRedactor, redactInteraction } = await import("../traces/redaction/redact.ts");
  const redactor = await loadRedactor(redactionSchema.parse(settings));
  return ({ messages, toolDefinitions, ...rest }) => {
    const content = {
      ...rest,
      query: messages ?? [],
      response: [],
      toolCalls: [],
      toolDefinitions: toolDefinitions ?? [],
    };
    const {
      userText,
      answer,
      query,
      context,
      expected,
      toolDefinitions: tools,
    } = redactInteraction(content as unknown as Interaction, redactor);
    return {
      userText,
      answer,
      context,
      expected,
      messages: messages && query,
      toolDefinitions: toolDefinitions && tools,
    };
  };
}

/** Both runs list their picks in the same order, though the original may have gained others since. */
export async function* addOriginalText(
  items: AsyncIterable<Item>,
  originals: AsyncGenerator<Item>,
  redact: unknown,
): AsyncGenerator<Item> {
  const redactText = redact === undefined ? undefined : await loadTextRedactor(redact);
  async function findOriginal(identity: string): Promise<Item | undefined> {
    for (;;) {
      // The verdicts are whole even if the original is damaged or deleted, and its own readers report that.
      const next = await originals.next().catch((error: unknown) => {
        if (!(error instanceof FormatError)) throw error;
      });
      if (!next || next.done) return undefined;
      if (pickIdentity(next.value) === identity) return next.value;
    }
  }
  try {
    for await (const item of items) {
      const original = await findOriginal(pickIdentity(item));
      if (!original || item.erased) yield item;
      else {
        const { userText, answer, messages, toolDefinitions, context, expected, why } = original;
        const text = { userText, answer, messages, toolDefinitions, context, expected };
        yield { ...item, ...(redactText ? redactText(text) : { ...text, why }) };
      }
    }
  } finally {
    await originals.return(undefined);
  }
}
