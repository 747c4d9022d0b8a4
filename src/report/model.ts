// What the page is given. Every statistic is worked out before this point: the browser only chooses and draws.
import type { Alert, Summary } from "../model/results.ts";
import type { Example, Tally } from "../results/rollups/schema.ts";

/** Times are minutes before the end of the trend, to keep thousands of points small. */
export type Point = [
  from: number,
  to: number,
  /** Points are joined by a line only within a segment, which ends at a gap or a new series. */
  segment: number,
  passed: number,
  failed: number,
  /** Left out where the sample gives no estimate. */
  estimate?: number,
  low?: number,
  high?: number,
  successRate?: number,
];

export interface Line {
  evaluator: string;
  /** How long a time each point pools. */
  stepMs: number;
  points: Point[];
  seriesChanges: number[];
}

export interface Trend {
  /** Left out for all versions together. */
  version?: string | null;
  lines: Line[];
  /** The free checks' lines. Their counts are of traces and not of picks. */
  checks: Line[];
  broken: [from: number, to: number, brokenTraffic: number, readTraffic: number][];
}

/** A period of an agent's history. The tally holds only each evaluator's most recent series. */
export interface Period {
  tally: Tally;
  trends: Trend[];
  versionChanges: { at: number; version: string }[];
}

/** The failures of a group that a filter cannot tell apart. */
export interface FailurePart {
  failed: string[];
  version: string | null;
  traffic: number;
}

export interface Failures {
  /** False where picks carry no weight, so that `traffic` counts picks. */
  weighted: boolean;
  groups: { parts: FailurePart[]; examples: Example[] }[];
  /** The groups for which the page has no room. */
  rest: FailurePart[];
}

export interface Details {
  notes: string[];
  brokenExamples: Summary["brokenExamples"];
  failures: Failures;
  sample: Example[];
}

export type AgentState = "alerting" | "failing" | "stale" | "skipped" | "quiet" | "waiting" | "ok";

export interface AgentView extends Details {
  name: string;
  state: AgentState;
  problems: string[];
  alerts: Alert[];
  lastRun?: Pick<Summary, "finishedAt" | "window" | "mode">;
  /** These all end where the agent's newest window does, however long ago that is. */
  past?: { day: Tally; week: Period; quarter: Period };
}

export interface AdhocView extends Details, Pick<Summary, "run" | "status" | "finishedAt" | "mode" | "alerts"> {
  name: string;
  tally: Tally;
}

export interface Report {
  madeAt: number;
  agents: AgentView[];
  adhoc: AdhocView[];
  /** Stored documents that could not be read. */
  problems: string[];
}

const roundNumbers = (_key: string, value: unknown): unknown =>
  typeof value === "number" && !Number.isInteger(value) ? Number(value.toFixed(5)) : value;

/** JSON that is safe inside a script element: without a `<`, no text can end the element or open a comment. */
export const toEmbeddedJson = (value: unknown): string =>
  JSON.stringify(value, roundNumbers).replaceAll("<", "\\u003c");

/** The number of bytes that a value adds to the page. */
export const measureBytes = (value: unknown): number => Buffer.byteLength(toEmbeddedJson(value));
