import type { Message, Part } from "../../model/interaction.ts";
import type { Item, Summary } from "../../model/results.ts";
import { groupBy } from "../../util/collections.ts";
import { digest } from "../../util/digest.ts";
import { asText, shorten } from "../../util/text.ts";
import type { Example, Step } from "./schema.ts";

const REQUEST_CHARS = 240;
const NAME_CHARS = 80;
const INSTRUCTIONS_CHARS = 160;
const CONVERSATION_CHARS = 2400;
const REASONS_CHARS = 1000;
const MAX_STEPS = 14;
const MAX_SIGNALS = 6;

/** The length to cut texts at so that they fit a budget together: what short ones leave goes to the long ones. */
function fairLength(texts: string[], budget: number): number {
  const lengths = texts.map((text) => text.length).sort((a, b) => a - b);
  for (const [index, length] of lengths.entries()) {
    const share = Math.floor(budget / (lengths.length - index));
    if (length > share) return Math.max(share, 1);
    budget -= length;
  }
  return Infinity;
}

function stepOf(role: Message["role"], part: Part): Step {
  if (part.type === "tool_call") {
    return { kind: "call", tool: shorten(part.name, NAME_CHARS), text: asText(part.arguments) };
  }
  if (part.type === "tool_result") return { kind: "result", text: asText(part.result) };
  if (role === "system") return { kind: role, text: shorten(part.text, INSTRUCTIONS_CHARS) };
  return { kind: role === "tool" ? "result" : role, text: part.text };
}

const gap = (steps: number): Step[] => (steps > 0 ? [{ kind: "gap", text: String(steps) }] : []);

/** Drops the history first and then the middle of the turn, so that the request and the answer always stay. */
function fewSteps(steps: Step[]): Step[] {
  if (steps.length <= MAX_STEPS) return steps;
  const request = steps.findLastIndex((step) => step.kind === "user");
  const start = Math.max(0, Math.min(request, steps.length - MAX_STEPS));
  const turn = steps.slice(start);
  const half = MAX_STEPS / 2;
  return [...gap(start), ...turn.slice(0, half), ...gap(turn.length - MAX_STEPS), ...turn.slice(-half)];
}

function stepsOf({ messages, userText, answer }: Item): Step[] {
  const bare: Step[] = [
    { kind: "user", text: userText ?? "" },
    { kind: "assistant", text: answer ?? "" },
  ];
  const steps = fewSteps(
    messages?.length
      ? messages.flatMap(({ role, parts }) => parts.map((part) => stepOf(role, part)))
      : bare.filter((step) => step.text),
  );
  const texts = steps.map((step) => step.text);
  const length = fairLength(texts, CONVERSATION_CHARS);
  return steps.map((step) => ({ ...step, text: shorten(step.text, length) }));
}

/** Only a failure's reason is kept: it is what a reader came for, and the rest are in the run's items. */
function verdictsOf(item: Item): Example["verdicts"] {
  const verdicts = Object.entries(item.results ?? {}).map(([name, { outcome, score, reason, cause }]) => ({
    name,
    outcome,
    score,
    reason: outcome === "failed" ? reason : cause,
  }));
  const reasons = verdicts.map((verdict) => verdict.reason ?? "");
  const length = fairLength(reasons, REASONS_CHARS);
  return verdicts.map((verdict) => ({ ...verdict, reason: verdict.reason && shorten(verdict.reason, length) }));
}

/** The evaluators and free checks that a pick failed. */
export const failedBy = (item: Item): string[] => [
  ...Object.entries(item.results ?? {}).flatMap(([name, result]) => (result.outcome === "failed" ? [name] : [])),
  ...Object.entries(item.checks ?? {}).flatMap(([name, outcome]) => (outcome === "failed" ? [name] : [])),
];

export function toExample(summary: Summary, item: Item): Example {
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
    steps: stepsOf(item),
    failed: failedBy(item),
    verdicts: verdictsOf(item),
    reportUrl: item.reportUrl ?? onlyRun?.reportUrl ?? undefined,
  };
}

// Priority sampling (Duffield, Lund and Thorup): a bounded set of failures from which the traffic of any group of them
// can be estimated without bias. What is kept does not depend on the order in which runs arrive.

/** Failures kept for each evaluator and check, so that a rare safety failure never gives way to common ones. */
export const KEPT_PER_DAY = 15;
export const KEPT_PER_ADHOC_RUN = 60;

export interface Weighed {
  example: Example;
  /** Its own traffic, and its share of that of the failures that were not kept. */
  traffic: number;
}

const weightOf = (example: Example): number => example.weight ?? 1;

function priorityOf(example: Example): number {
  const uniform = (Number.parseInt(digest([example.run, example.id], 12), 16) + 1) / 2 ** 48;
  return weightOf(example) / uniform;
}

/** Gives each failure, highest priority first, with the priority that it had to beat under any name it failed. */
function ranked(failures: Example[], size: number): { example: Example; priority: number; bar: number }[] {
  const sorted = failures
    .map((example) => ({ example, priority: priorityOf(example) }))
    .sort((a, b) => b.priority - a.priority);
  const byName = groupBy(
    sorted.flatMap(({ example, priority }) => example.failed.map((name) => ({ name, priority }))),
    ({ name }) => name,
  );
  return sorted.map((entry) => ({
    ...entry,
    bar: Math.min(...entry.example.failed.map((name) => byName.get(name)?.[size]?.priority ?? 0)),
  }));
}

/** The `size` of highest priority under each name, and the next one, whose priority is the bar. */
export const keepFailures = (failures: Example[], size: number): Example[] =>
  ranked(failures, size)
    .filter(({ priority, bar }) => priority >= bar)
    .map(({ example }) => example);

export const weighFailures = (kept: Example[], size: number): Weighed[] =>
  ranked(kept, size)
    .filter(({ priority, bar }) => priority > bar)
    .map(({ example, bar }) => ({ example, traffic: Math.max(weightOf(example), bar) }));
