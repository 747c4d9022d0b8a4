// Shortens picks into examples for the report, and chooses which failures a rollup keeps.
import type { Message, Part } from "../../model/interaction.ts";
import type { Item, Summary } from "../../model/results.ts";
import { groupBy } from "../../util/collections.ts";
import { digest } from "../../util/digest.ts";
import { asText, shorten } from "../../util/text.ts";
import type { Example, TranscriptEntry } from "./schema.ts";

const REQUEST_CHARS = 240;
const NAME_CHARS = 80;
const INSTRUCTIONS_CHARS = 160;
const CONVERSATION_CHARS = 2400;
const REASONS_CHARS = 1000;
const MAX_ENTRIES = 14;
const MAX_SIGNALS = 6;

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

function toEntry(role: Message["role"], part: Part): TranscriptEntry {
  if (part.type === "tool_call") {
    return { kind: "call", tool: shorten(part.name, NAME_CHARS), text: asText(part.arguments) };
  }
  if (part.type === "tool_result") return { kind: "result", text: asText(part.result) };
  if (role === "system") return { kind: role, text: shorten(part.text, INSTRUCTIONS_CHARS) };
  return { kind: role === "tool" ? "result" : role, text: part.text };
}

const gap = (steps: number): TranscriptEntry[] => (steps > 0 ? [{ kind: "gap", text: String(steps) }] : []);

/** Drops the history first and then the middle of the turn, so that the request and the answer always stay. */
function limitEntries(steps: TranscriptEntry[]): TranscriptEntry[] {
  if (steps.length <= MAX_ENTRIES) return steps;
  const request = steps.findLastIndex((step) => step.kind === "user");
  const start = Math.max(0, Math.min(request, steps.length - MAX_ENTRIES));
  const turn = steps.slice(start);
  const half = MAX_ENTRIES / 2;
  return [...gap(start), ...turn.slice(0, half), ...gap(turn.length - MAX_ENTRIES), ...turn.slice(-half)];
}

function buildTranscript({ messages, userText, answer }: Item): TranscriptEntry[] {
  const textOnly: TranscriptEntry[] = [
    { kind: "user", text: userText ?? "" },
    { kind: "assistant", text: answer ?? "" },
  ];
  const steps = limitEntries(
    messages?.length
      ? messages.flatMap(({ role, parts }) => parts.map((part) => toEntry(role, part)))
      : textOnly.filter((step) => step.text),
  );
  const texts = steps.map((step) => step.text);
  const length = findLengthLimit(texts, CONVERSATION_CHARS);
  return steps.map((step) => ({ ...step, text: shorten(step.text, length) }));
}

/** Only the reasons for failures are kept. The others can be found in the run's items. */
function shortenVerdicts(item: Item): Example["verdicts"] {
  const verdicts = Object.entries(item.results ?? {}).map(([name, { outcome, score, reason, cause }]) => ({
    name,
    outcome,
    score,
    reason: outcome === "failed" ? reason : cause,
  }));
  const reasons = verdicts.map((verdict) => verdict.reason ?? "");
  const length = findLengthLimit(reasons, REASONS_CHARS);
  return verdicts.map((verdict) => ({ ...verdict, reason: verdict.reason && shorten(verdict.reason, length) }));
}

/** The evaluators and free checks that a pick failed. */
export const listFailedNames = (item: Pick<Item, "results" | "checks">): string[] => [
  ...Object.entries(item.results ?? {}).flatMap(([name, result]) => (result.outcome === "failed" ? [name] : [])),
  ...Object.entries(item.checks ?? {}).flatMap(([name, outcome]) => (outcome === "failed" ? [name] : [])),
];

/** An item whose conversation is cut to what an example shows of it. */
type AbridgedItem = Item & { steps?: Example["steps"] };

/** The clone keeps a shortened text, which is a substring, from holding the whole text in memory. */
export function abridgeItem(item: Item): AbridgedItem {
  const { messages: _messages, toolDefinitions: _toolDefinitions, answer: _answer, userText, ...rest } = item;
  return structuredClone({
    ...rest,
    userText: userText && shorten(userText, REQUEST_CHARS),
    steps: buildTranscript(item),
  });
}

export function toExample(summary: Summary, item: AbridgedItem): Example {
  const onlyRun = summary.foundryRuns.length === 1 ? summary.foundryRuns[0] : undefined;
  return {
    run: summary.run,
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
    steps: item.steps ?? buildTranscript(item),
    failed: listFailedNames(item),
    verdicts: shortenVerdicts(item),
    reportUrl: item.reportUrl ?? onlyRun?.reportUrl ?? undefined,
  };
}

/** The limit is for each evaluator and check, so that common failures never displace a rare safety failure. */
export const KEPT_PER_DAY = 15;
export const KEPT_PER_ADHOC_RUN = 60;

export interface WeightedFailure {
  example: Example;
  /** Its own traffic, and its share of that of the failures that were not kept. */
  traffic: number;
}

const getWeight = (example: Example): number => example.weight ?? 1;

function drawPriority(example: Example): number {
  const uniform = (Number.parseInt(digest([example.run, example.id], 12), 16) + 1) / 2 ** 48;
  return getWeight(example) / uniform;
}

/** Sorts failures by priority. A failure's threshold is the lowest among the evaluators and checks that it failed. */
function rankFailures(failures: Example[], size: number): { example: Example; priority: number; threshold: number }[] {
  const sorted = failures
    .map((example) => ({ example, priority: drawPriority(example) }))
    .sort((a, b) => b.priority - a.priority);
  const byName = groupBy(
    sorted.flatMap(({ example, priority }) => example.failed.map((name) => ({ name, priority }))),
    ({ name }) => name,
  );
  return sorted.map((entry) => ({
    ...entry,
    threshold: Math.min(...entry.example.failed.map((name) => byName.get(name)?.[size]?.priority ?? 0)),
  }));
}

/**
 * Priority sampling (Duffield, Lund and Thorup): keeps the top `size` failures under each name, and the next one, whose
 * priority is the threshold. The traffic of any group of failures can be estimated from them without bias, and what is
 * kept does not depend on the order in which runs arrive.
 */
export const keepFailures = (failures: Example[], size: number): Example[] =>
  rankFailures(failures, size)
    .filter(({ priority, threshold }) => priority >= threshold)
    .map(({ example }) => example);

export const weighFailures = (kept: Example[], size: number): WeightedFailure[] =>
  rankFailures(kept, size)
    .filter(({ priority, threshold }) => priority > threshold)
    .map(({ example, threshold }) => ({ example, traffic: Math.max(getWeight(example), threshold) }));
