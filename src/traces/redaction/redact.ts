// Replaces personal data with placeholders such as <CARD_1>. Within one subject a value always gets the same one, so a
// judge can still tell that the card in the request is the card in the tool call.
import type { Redaction } from "../../config/redaction.ts";
import type { Interaction, Message, Part } from "../../model/interaction.ts";
import { memoize } from "../../util/memoize.ts";
import { joinText } from "../formats/messages.ts";
import { parseJson } from "../span.ts";
import { type Detector, DETECTORS, type Match, nameRequestedCode, patternDetector } from "./detectors.ts";

/** Gives a copy of any JSON value, with each of its strings, numbers and keys redacted. */
export type Redact = <T>(value: T) => T;

/** Looks through all of a subject's values, and gives the function that redacts each of them. */
export type Redactor = (values: unknown[]) => Redact;

type Found = Match & { kind: string };

const JSON_TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[\d.eE+-]*|[{}]/g;
/** Secrets have no shape by which to know them again, so this many are searched for as they are. */
const MOST_SECRETS_SOUGHT = 50;

function isJson(text: string): boolean {
  return /^\s*[[{"]/.test(text) && parseJson(text) !== undefined;
}

/**
 * Passes each string, number and key of a JSON text to `change`, also where a string holds JSON in turn. Going token by
 * token keeps the text valid, and keeps the digits of a number that is too long for a double.
 */
function mapJson(json: string, change: (text: string, field: string) => string, field = ""): string {
  // What the open objects are called. In {"phone": {"number": …}} and {"name": "phone", "value": …} that names the value.
  const objects: { field: string; name?: string }[] = [];
  return json.replace(JSON_TOKEN, (token, quoted?: string, colon?: string) => {
    if (token === "{" || token === "}") {
      if (token === "{") objects.push({ field });
      else ({ field } = objects.pop()!);
      return token;
    }
    const text = quoted ? (JSON.parse(quoted) as string) : token;
    const changed = colon
      ? change(text, "")
      : quoted && isJson(text)
        ? mapJson(text, change, field)
        : change(text, field);
    const object = objects.at(-1);
    if (object && colon)
      field = /^(value|number)$/i.test(text) ? `${object.field} ${object.name ?? ""}`.trim().slice(-64) : text;
    else if (object && /^(name|key|type)$/i.test(field)) object.name = text;
    return changed === text ? token : JSON.stringify(changed) + (colon ?? "");
  });
}

function createRedactor(detectors: [kind: string, Detector][]): Redactor {
  return (values) => {
    // A subject repeats its texts: the request is in its messages too.
    const searched = new Map<string, Found[]>();
    function search(text: string, field: string): Found[] {
      const key = `${field}\n${text}`;
      const found =
        searched.get(key) ??
        detectors.flatMap(([kind, detect]) => [...detect(text, field)].map((one) => ({ ...one, kind })));
      searched.set(key, found);
      return found;
    }

    const [known, secrets] = [new Set<string>(), new Set<string>()];
    const json = JSON.stringify(values);
    mapJson(json, (text, field) => {
      for (const { kind, value } of search(text, field).filter(({ sure }) => sure)) {
        known.add(`${kind} ${value}`);
        // The word after "password:" may be only the next of a sentence, and must then stay in all the others.
        const isWord = value !== text && /^\p{L}+[.!?]?$/u.test(value);
        if (kind === "secret" && value.length >= 6 && !isWord && secrets.size < MOST_SECRETS_SOUGHT) secrets.add(value);
      }
      return text;
    });

    const [placeholders, counts] = [new Map<string, string>(), new Map<string, number>()];
    // Text that was redacted before, by the app or with other settings, has placeholders for other values.
    for (const [, kind = "", count] of json.matchAll(/<(\w{1,32})_(\d{1,4})>/g)) {
      counts.set(kind, Math.max(counts.get(kind) ?? 0, Number(count)));
    }
    function placeholder({ kind, value }: Found): string {
      const key = `${kind} ${value}`;
      if (!placeholders.has(key)) {
        const name = kind.toUpperCase();
        counts.set(name, (counts.get(name) ?? 0) + 1);
        placeholders.set(key, `<${name}_${counts.get(name)}>`);
      }
      return placeholders.get(key)!;
    }

    function redactText(text: string, field: string): string {
      const found = search(text, field).filter(({ kind, value }) => known.has(`${kind} ${value}`));
      for (const value of secrets) {
        for (let start = text.indexOf(value); start >= 0; start = text.indexOf(value, start + value.length)) {
          found.push({ kind: "secret", value, start, end: start + value.length, sure: true });
        }
      }
      let [redacted, reached] = ["", 0];
      // Matches that overlap go together, under the placeholder of the first.
      for (const match of found.sort((a, b) => a.start - b.start)) {
        if (match.start >= reached) redacted += text.slice(reached, match.start) + placeholder(match);
        reached = Math.max(reached, match.end);
      }
      return redacted + text.slice(reached);
    }
    return <T>(value: T) =>
      value === undefined ? value : (JSON.parse(mapJson(JSON.stringify(value), redactText)) as T);
  };
}

const loadOnce = memoize(async (settings) => {
  const { kinds, patterns } = JSON.parse(settings) as Redaction;
  const detectors = Object.entries(patterns).map(([name, pattern]): [string, Detector] => [
    name,
    patternDetector(pattern),
  ]);
  for (const [kind, load] of Object.entries(DETECTORS)) {
    if (kinds.some((one) => one === kind)) detectors.push([kind, await load()]);
  }
  return createRedactor(detectors);
});

export const loadRedactor = (settings: Redaction): Promise<Redactor> => loadOnce(JSON.stringify(settings));

/** Applies `change` to all that an interaction holds of what was said and done, and leaves its structure alone. */
function mapContent(interaction: Interaction, change: Redact): Interaction {
  const mapPart = (part: Part): Part => {
    if (part.type === "text") return { ...part, text: change(part.text) };
    return part.type === "tool_call"
      ? { ...part, arguments: change(part.arguments) }
      : { ...part, result: change(part.result) };
  };
  const mapMessages = (messages: Message[]) =>
    messages.map((message) => ({ ...message, parts: message.parts.map(mapPart) }));
  const { query, response, userText, answer, toolCalls, toolDefinitions, context, expected } = interaction;
  return {
    ...interaction,
    query: mapMessages(query),
    response: mapMessages(response),
    userText: change(userText),
    answer: change(answer),
    toolCalls: toolCalls.map((call) => ({ ...call, arguments: change(call.arguments), result: change(call.result) })),
    toolDefinitions: toolDefinitions.map((tool) => ({
      ...tool,
      description: change(tool.description),
      parameters: change(tool.parameters),
    })),
    ...(context && { context: context.map(change) }),
    ...(expected && { expected: change(expected) }),
  };
}

function listContent(interaction: Interaction): unknown[] {
  const values: unknown[] = [];
  mapContent(interaction, (value) => (values.push(value), value));
  const said = [...interaction.query, ...interaction.response].map(({ parts }) => joinText(parts));
  return [...values, ...said.flatMap((text, index) => nameRequestedCode(said[index - 1] ?? "", text))];
}

export const redactInteraction = (interaction: Interaction, redactor: Redactor): Interaction =>
  mapContent(interaction, redactor(listContent(interaction)));

/** For texts that may quote an interaction. They lose what it loses, even without its cue, to the same placeholders. */
export function createQuoteRedactor(
  quotes: unknown[],
  interaction: Interaction | undefined,
  redactor: Redactor,
): Redact {
  const redact = redactor([...(interaction ? listContent(interaction) : []), ...quotes]);
  // Placeholders are numbered as they are first used.
  if (interaction) mapContent(interaction, redact);
  return redact;
}
