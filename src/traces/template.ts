// Instructions are templates, filled in for each request. This tells their own words from what was filled in, as far as
// one prompt can show that. src/results/changes/ learns the rest by comparing many.
import type { Interaction, Message, ToolDefinition } from "../model/interaction.ts";
import { compareText } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { memoize } from "../util/memoize.ts";

const DIGEST_CHARS = 8;
/** A shorter passage or request may occur in the instructions by chance. */
const MIN_QUOTED_CHARS = 20;

const DAY_OR_MONTH =
  "(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun|January|February|March|April|May|June|" +
  "July|August|September|October|November|December|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\\b";
const TIME = new RegExp(`\\b${DAY_OR_MONTH}|\\d[-/:]\\d|\\d\\.\\d\\d?\\.\\d|\\d ?[ap]m\\b`);

/** An address, a word with a digit, a day or a month, or a capitalised word that does not begin its sentence. */
const WORD = [
  String.raw`(?<![^\s(<"'=])[^\s(<"'=@]{1,64}@[\w-]+(?:\.[\w-]+)+`,
  String.raw`(?<![\p{L}\p{N}_#+-])(?:[\p{L}_#+-]{0,40}\p{N}[\p{L}\p{N}_-]*(?: ?[ap]m\b| [AP]M\b)?|[\da-f]{8}-[\da-f-]{27})`,
  `\\b${DAY_OR_MONTH}`,
  // After a colon, a word that the sentence goes on from is its first, as in "Note: Never guess".
  String.raw`(?<=: )\p{Lu}\p{Ll}[\p{L}'’-]*(?![\p{L}'’-]| \p{Ll})`,
  String.raw`(?<=[\p{L}\p{N},][ (="'*]{1,3})(?:\p{Ll}{2,3} (?<= (?:van|von|de|da|del|der|al|bin) ))?\p{Lu}['’]?\p{Lu}?\p{Ll}[\p{L}'’-]*`,
].join("|");
/** Several in a row are one value, since names and dates differ in their number of words. */
const VALUE = new RegExp(`((?:${WORD})(?:[ ,./:+]{1,2}(?:${WORD})){0,12})`, "u");

const SUBJECT =
  "(?:user|customer|client|caller|member|guest|patient|employee|account|tenant|session|order|current|today|local)";
const FIELD = "(?:name|id|e-?mail|phone|date|time|timezone|locale|location|city|country|address|plan|tier)";
/** A line such as `Customer name: …`, whose value may be any text. */
const FIELD_LINE = new RegExp(
  `^([-*\\s"]{0,8}(?:${SUBJECT}(?:['’]s)?(?:[ _]?${FIELD})?|${FIELD})[*"]{0,2} ?[:=] ?)(.{1,120})$`,
  "i",
);

const DATA =
  "(?:(?:retrieved|relevant|related|reference|additional|user|customer|conversation|chat)[ _-]){0,2}" +
  "(?:context|documents?|docs?|passages?|sources?|excerpts?|snippets?|articles?|knowledge(?:[ _-]base)?|" +
  "search[ _-]results?|memor(?:y|ies)|profile|history|summary)|(?:retrieved|relevant)(?:[ _-]\\w+){0,3}";
const DATA_START = new RegExp(`^(?:<(${DATA})(?: [^>]*)?>|[#*=\\[ -]{0,8}(?:${DATA})[*=\\] -]{0,8}(?::|$))`, "i");
const HEADING = /^(?:#{1,6} |<\w+>$|[*]{0,2}\p{Lu}[\p{L} ]{2,30}:[*]{0,2}$)/u;

export interface Line {
  text: string;
  /** It is in a section such as `Context:` or `<documents>`, which is most often filled in. */
  isData: boolean;
}

/** Single spaces are not matched, since replacing each would take most of the time. */
const squeeze = (text: string): string => text.replace(/\s{2,}|[^\S ]/g, " ").trim();

function splitLines(prompt: string): Line[] {
  const lines: Line[] = [];
  let endsData: ((text: string) => boolean) | undefined;
  let isTagged = false;
  for (const text of prompt.split("\n").map(squeeze)) {
    if (!text) continue;
    if (!isTagged && endsData?.(text)) endsData = undefined;
    const start = endsData ? null : DATA_START.exec(text);
    if (start) {
      isTagged = start[1] !== undefined;
      endsData = isTagged ? (line) => line.includes(`</${start[1]}>`) : (line) => HEADING.test(line);
    }
    lines.push({ text, isData: endsData !== undefined });
    if (isTagged && endsData?.(text)) endsData = undefined;
  }
  return lines;
}

type Prompt = Partial<Pick<Interaction, "context" | "userText">>;

/** The system messages that open a conversation, without the passages and the request that are known to be in them. */
function joinInstructions(messages: Message[], { context = [], userText = "" }: Prompt): string {
  const end = messages.findIndex(({ role }) => role !== "system");
  const texts = messages
    .slice(0, end < 0 ? undefined : end)
    .flatMap(({ parts }) => parts.flatMap((part) => (part.type === "text" ? part.text : [])));
  if (texts.length === 0) return "";
  return [...context.map((passage) => passage.replace(/\n\(Source: .*\)$/, "")), userText]
    .filter((quoted) => quoted.length >= MIN_QUOTED_CHARS)
    .reduce((left, quoted) => left.replaceAll(quoted, ""), texts.join("\n"));
}

export const listInstructionLines = (messages: Message[], prompt: Prompt): Line[] =>
  splitLines(joinInstructions(messages, prompt));

/** The order in which tools are listed is no change, so they are sorted. */
export const listToolLines = (tools: ToolDefinition[]): Line[] =>
  tools
    .toSorted((a, b) => compareText(a.name, b.name))
    .flatMap(({ name, description, parameters }) => [
      description ? `${name}: ${squeeze(description)}` : name,
      ...(parameters ? [`${name} takes ${JSON.stringify(parameters)}`] : []),
    ])
    .map((text) => ({ text, isData: false }));

/** Splits a sentence so that the pieces at odd places are the values that may have been filled in. */
export const splitValues = (sentence: string): string[] => FIELD_LINE.exec(sentence)?.slice(1) ?? sentence.split(VALUE);

/** Whether a sentence's values are sure to be filled in. Any other, such as a limit of $50, may be the author's own. */
export const isFilledIn = (sentence: string): boolean => FIELD_LINE.test(sentence) || TIME.test(sentence);

export const splitSentences = (line: string): string[] =>
  FIELD_LINE.test(line) ? [line] : line.split(/(?<=[.!?])(?<!\b(?:Mr|Mrs|Ms|Dr|\p{L}|\d{1,2})\.) |(?<=。)/u);

/** A sentence without its values. */
export const maskValues = (sentence: string): string =>
  splitValues(sentence)
    .filter((_, index) => index % 2 === 0)
    .join("…");

const maskLine = memoize((line) => splitSentences(line).map(maskValues).join(" "));

// A numbered list of passages leaves one bare number for each, so lines without a letter do not count.
const maskLines = (lines: Line[]): string[] =>
  lines.flatMap(({ text, isData }) => (isData ? [] : maskLine(text))).filter((line) => /\p{L}/u.test(line));

const digestText = memoize((text) => digest(maskLines(splitLines(text)), DIGEST_CHARS));

export function digestInstructions(messages: Message[], prompt: Prompt): string | undefined {
  const text = joinInstructions(messages, prompt);
  return text ? digestText(text) : undefined;
}

/** Traces that define the same tools share one parsed list. */
const toolDigests = new WeakMap<ToolDefinition[], string>();

export function digestTools(tools: ToolDefinition[]): string | undefined {
  if (tools.length === 0) return undefined;
  if (!toolDigests.has(tools)) {
    const names = tools.map(({ name }) => name).sort(compareText);
    toolDigests.set(tools, digest([names, maskLines(listToolLines(tools))], DIGEST_CHARS));
  }
  return toolDigests.get(tools);
}
