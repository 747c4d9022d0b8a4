// Shortens a pick into an example for the report.
import { joinContext, type Message, type Part } from "../model/interaction.ts";
import type { Item, Summary } from "../model/results.ts";
import { listFailedNames } from "../results/items.ts";
import { reportsError } from "../traces/tool-calls.ts";
import { sumBy } from "../util/collections.ts";
import { asText, shorten } from "../util/text.ts";
import type { Example, TranscriptEntry } from "./model.ts";

const REQUEST_CHARS = 240;
const NAME_CHARS = 80;
const MAX_SIGNALS = 6;
const MAX_TRACE_IDS = 20;

/** How much of a pick an example holds: a number of entries, and characters for the rest. */
const SHORT = { entries: 14, instructions: 160, conversation: 2400, reasons: 1000 };
export const LONG: typeof SHORT = { entries: 120, instructions: 600, conversation: 24_000, reasons: 6000 };

/** Finds the length at which to cut texts so that they fit a budget together. Short texts leave room to long ones. */
function findLengthLimit(texts: string[], budget: number): number {
  const lengths = texts.map((text) => text.length).sort((a, b) => a - b);
  for (const [index, length] of lengths.entries()) {
    const share = Math.floor(budget / (lengths.length - index));
    if (length > share) return Math.max(share, 1);
    budget -= length;
  }
  return Infinity;
}

/** A pick on its own page is not shortened. */
export const WHOLE: typeof SHORT = {
  entries: Infinity,
  instructions: Infinity,
  conversation: Infinity,
  reasons: Infinity,
};

function toEntry(role: Message["role"], part: Part): TranscriptEntry {
  if (part.type === "tool_call") {
    return { kind: "call", tool: shorten(part.name, NAME_CHARS), text: asText(part.arguments) };
  }
  if (part.type === "tool_result")
    return { kind: "result", text: asText(part.result), ...(reportsError(part.result) && { failed: true }) };
  return { kind: role === "tool" ? "result" : role, text: part.text };
}

export const listEntries = (messages: Message[]): TranscriptEntry[] =>
  messages.flatMap(({ role, parts }) => parts.map((part) => toEntry(role, part)));

const gap = (steps: number): TranscriptEntry[] => (steps > 0 ? [{ kind: "gap", text: String(steps) }] : []);

/** Drops the history first and then the middle of the turn, so that the request and the answer always stay. */
function limitEntries(steps: TranscriptEntry[], most: number): TranscriptEntry[] {
  if (steps.length <= most) return steps;
  const request = steps.findLastIndex((step) => step.kind === "user");
  const start = Math.max(0, Math.min(request, steps.length - most));
  const turn = steps.slice(start);
  const half = most / 2;
  return [...gap(start), ...turn.slice(0, half), ...gap(turn.length - most), ...turn.slice(-half)];
}

const cutEntry = (step: TranscriptEntry, length: number): TranscriptEntry =>
  step.kind === "gap" || step.text.length <= length ? step : { ...step, text: shorten(step.text, length), cut: true };

/** The last request and the answer are what a verdict is about, so they take this share of the room before the rest. */
const EXCHANGE_SHARE = 0.8;

function limitTexts(steps: TranscriptEntry[], budget: number): TranscriptEntry[] {
  const exchange = ["user", "assistant"].flatMap((kind) => steps.findLast((step) => step.kind === kind) ?? []);
  const listTexts = (some: TranscriptEntry[]) => some.map((step) => step.text);
  const others = listTexts(steps.filter((step) => !exchange.includes(step)));
  const first = findLengthLimit(
    listTexts(exchange),
    Math.max(budget * EXCHANGE_SHARE, budget - sumBy(others, (text) => text.length)),
  );
  const second = findLengthLimit(others, budget - sumBy(exchange, ({ text }) => Math.min(text.length, first)));
  return steps.map((step) => cutEntry(step, exchange.includes(step) ? first : second));
}

/** A tool can fail by its span's status alone. The check then tells of it, and a turn's only result must be that one. */
function markFailedResult(steps: TranscriptEntry[], { checks }: Item): TranscriptEntry[] {
  const turn = steps.slice(steps.findLastIndex((step) => step.kind === "user") + 1);
  const isOneCall = turn.filter((step) => step.kind === "call").length === 1;
  if (checks?.tools_succeeded !== "failed" || !isOneCall) return steps;
  return steps.map((step) => (step.kind === "result" && turn.includes(step) ? { ...step, failed: true } : step));
}

function buildTranscript(item: Item, limits = SHORT): TranscriptEntry[] {
  const { messages, userText, answer } = item;
  const textOnly: TranscriptEntry[] = [
    { kind: "user", text: userText ?? "" },
    { kind: "assistant", text: answer ?? "" },
  ];
  const all = messages?.length ? listEntries(messages) : textOnly.filter((step) => step.text);
  const request = all.findLastIndex((step) => step.kind === "user");
  if (item.context) all.splice(request + 1, 0, { kind: "context", text: joinContext(item.context) });
  const steps = limitEntries(markFailedResult(all, item), limits.entries);
  return limitTexts(
    steps.map((step) => (step.kind === "system" ? cutEntry(step, limits.instructions) : step)),
    limits.conversation,
  );
}

/** Where room is short, only the reasons for failures are kept. */
function shortenVerdicts(item: Item, chars: number): Example["verdicts"] {
  const verdicts = Object.entries(item.results ?? {}).map(([name, { outcome, score, reason, cause }]) => ({
    name,
    outcome,
    score,
    reason: outcome === "failed" || chars === Infinity ? (reason ?? cause) : cause,
  }));
  const reasons = verdicts.map((verdict) => verdict.reason ?? "");
  const length = findLengthLimit(reasons, chars);
  return verdicts.map((verdict) => ({ ...verdict, reason: verdict.reason && shorten(verdict.reason, length) }));
}

function shortenMistakes({ mistakes }: Item, chars: number): Example["mistakes"] {
  const length = findLengthLimit(mistakes?.flatMap(({ what, quote = "" }) => [what, quote]) ?? [], chars);
  return mistakes?.map(({ what, quote, serious }) => ({
    what: shorten(what, length),
    quote: quote && shorten(quote, length),
    serious,
  }));
}

/** The clone keeps a shortened text, which is a substring, from holding the whole text in memory. */
export function toExample(summary: Summary, item: Item, limits = SHORT): Example {
  const onlyRun = summary.foundryRuns.length === 1 ? summary.foundryRuns[0] : undefined;
  return structuredClone({
    key: item.key,
    dimensions: item.dimensions,
    feedback: item.feedback,
    traceIds: item.traceIds?.slice(0, MAX_TRACE_IDS),
    run: summary.run,
    unit: summary.unit,
    id: shorten(item.traceId ?? item.responseId ?? "", 2 * NAME_CHARS),
    at: Date.parse(item.startedAt ?? summary.window.from),
    pickedAs: item.pickedAs,
    weight: item.weight,
    version: item.version ?? null,
    why: item.why && {
      distance: item.why.distance,
      signals: item.why.signals?.slice(0, MAX_SIGNALS).map((signal) => shorten(signal, NAME_CHARS)),
    },
    request: shorten(item.userText ?? "", REQUEST_CHARS),
    steps: buildTranscript(item, limits),
    failed: listFailedNames(item),
    verdicts: shortenVerdicts(item, limits.reasons),
    mistakes: shortenMistakes(item, limits.reasons),
    reportUrl: item.reportUrl ?? onlyRun?.reportUrl ?? undefined,
  });
}
