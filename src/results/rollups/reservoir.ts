// Priority sampling (Duffield, Lund and Thorup): a bounded set of failures from which the traffic of any group of them
// can be estimated without bias. What is kept does not depend on the order in which runs arrive.
import { groupBy } from "../../util/collections.ts";
import { digest } from "../../util/digest.ts";
import type { Example } from "./schema.ts";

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
