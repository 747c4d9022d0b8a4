// What the page is given. Every statistic is worked out before this point: the browser only chooses and draws.
import type { Issue } from "../issues/list.ts";
import type { Dimensions } from "../model/dimensions.ts";
import type { Label } from "../model/labels.ts";
import type { Alert, Change, Item, Outcome, Rate, SliceFinding, Summary } from "../model/results.ts";
import type { Tally } from "../results/rollups/schema.ts";
import type { JudgeView } from "./judges.ts";

/** Times are minutes before the end of the trend, to keep thousands of points small. */
export type Point = [
  from: number,
  to: number,
  /** Points are joined by a line only within a segment, which ends at a gap or a new series. */
  segment: number,
  passed: number,
  failed: number,
  /** The success rate, or a check's pass rate. Left out where the sample gives no estimate. */
  estimate?: number,
  low?: number,
  high?: number,
];

export interface Line {
  evaluator: string;
  /** How long a time each point pools. */
  stepMs: number;
  points: Point[];
  seriesChanges: number[];
}

/** A figure that is counted and not estimated. What `value` and `second` are depends on the kind. */
export interface Figure {
  kind: "broken" | "latency" | "tokens" | "cost" | "feedback";
  points: [from: number, to: number, value: number, second: number][];
  /** The same for the whole period. */
  overall: [value: number, second: number];
}

export interface Trend {
  /** Left out for all versions together. */
  version?: string | null;
  lines: Line[];
  /** The free checks' lines. Their counts are of traces and not of picks. */
  checks: Line[];
  figures: Figure[];
}

/** A period of an agent's history. The tally holds only each evaluator's most recent series. */
export interface Period {
  tally: Tally;
  trends: Trend[];
  versionChanges: { at: number; version: string }[];
}

/** An issue, or the failures that are in none. */
export interface IssueView extends Pick<Issue, "id" | "title" | "share" | "picks" | "versions"> {
  state?: Issue["state"];
  /** About when it came into that state. */
  since?: string;
  /** The evaluators and checks that its picks failed. */
  failed: string[];
  /** The `exampleKey`s of some of its picks. The page may have no room for all of them. */
  examples: string[];
  /** For an issue that has no pick, such as a crash: some of its traces. */
  traceIds?: string[];
}

/** What `compare` says of two versions, for one evaluator or check. Without a difference, the note says why. */
export interface VersionChange {
  evaluator: string;
  before: { version: string; rate?: number };
  after: { version: string; rate?: number };
  difference?: Bounded;
  verdict: "better" | "worse" | "cannot tell yet";
  correctedDifference?: Bounded;
  note?: string;
}
export type Bounded = Pick<Rate, "estimate" | "low" | "high">;

/** What `calibrate` says of one evaluator. */
export interface CalibrationView {
  evaluator: string;
  labelled: number;
  agreement: number | null;
  kappa: number | null;
  passRate: Rate | null;
  correctedRate: Rate | null;
  trust: { level: string; message: string };
  notes: string[];
}

/** One entry of a shortened conversation. In a `gap`, the text is the number of entries left out. */
export interface TranscriptEntry {
  kind: "system" | "context" | "user" | "assistant" | "call" | "result" | "gap";
  tool?: string;
  /** The result of a tool call that ended in an error. */
  failed?: boolean;
  cut?: boolean;
  text: string;
}

/** Finds a stored pick. `from` is the start of its run's window, and `revision` changes if the run is stored again. */
export interface PickReference {
  run: string;
  from: number;
  revision: number;
  key: string;
}

/** A pick, shortened for reading. */
export interface Example extends Pick<Item, "pickedAs" | "weight" | "why" | "reportUrl" | "mistakes"> {
  run: string;
  unit?: Summary["unit"];
  /** The trace id, or else the response id. */
  id: string;
  /** By this, the next page finds it in this one. */
  reference?: string;
  at: number;
  version: string | null;
  request: string;
  steps: TranscriptEntry[];
  /** The evaluators and free checks that it failed. */
  failed: string[];
  verdicts: { name: string; outcome: string; score: number | null; reason?: string }[];
  /** Tells a request from an earlier one in the same trace. */
  key?: string;
  dimensions?: Dimensions;
  /** A whole conversation's traces, or the first of them. */
  traceIds?: string[];
  feedback?: string;
  /** Only the server gives these. */
  labels?: Label[];
}

/** A pick in a list. */
export interface PickRow extends Pick<Item, "traceId" | "version" | "userText"> {
  /** Names the pick in a link. It is the trace id, unless an earlier request has the same or there is none. */
  key: string;
  run: string;
  startedAt: string;
  outcome?: Outcome | undefined;
  failed: string[];
  /** The judge's worst mistake and the words that show it, or else the start of its reason for the first failure. */
  reason?: string | undefined;
  quote?: string | undefined;
}

/** One page of the picks that match a search. */
export interface PickList {
  total: number;
  picks: PickRow[];
  /** The traffic of the same period and slice in which the agent crashed or gave no answer, so that it has no pick. */
  crashed: { total: number; traceIds: string[] };
  /** The slices to choose from, each as NAME=VALUE. */
  slices: string[];
  problems: string[];
}

export interface SliceView {
  /** Absent if the slice has no traffic. */
  period?: Period | undefined;
  notes: string[];
}

/** Picks to label, with nothing that tells what the judge made of them. */
export interface ReviewPage {
  agent: string;
  /** What the judge was given to judge. Absent for turns. */
  unit?: Summary["unit"];
  questions: { evaluator: string; criteria?: string | undefined }[];
  picks: {
    traceId: string;
    run: string;
    evaluators: string[];
    isSecondOpinion?: boolean | undefined;
    steps: TranscriptEntry[];
  }[];
  /** How many judged picks no review has drawn yet. */
  remaining: number;
}

export const exampleKey = ({ key, id }: Example): string => key ?? id;

/** What takes every pick of a range to work out, and so is not made again for each run. */
export interface Findings {
  from: number;
  to: number;
  /** How many picks there are, and how many of them failed any evaluator or check. */
  picks: { all: number; failed: number };
  /** The newest first. */
  versions: string[];
  /** The most traffic first, and then the remainder. */
  issues: IssueView[];
  slices: SliceFinding[];
  changes: VersionChange[];
  /** The `changes` of `explain`, newest first. An adhoc run has none. */
  diffs?: Change[];
  calibrations: CalibrationView[];
  judges?: JudgeView[];
  /** The most wanted first. */
  examples: PickReference[];
  /** The runs that could not be read. */
  problems: string[];
  /** The items that were written first. Once retention has deleted them, these findings must go too. */
  oldestKey: string;
}

export interface Details {
  unit?: Summary["unit"];
  /** The Application Insights resource that holds the traces, where that is known. */
  resourceId?: string;
  brokenExamples: Summary["brokenExamples"];
  findings?: Findings;
  /** The picks to show, each list with the most wanted first. */
  wanted: {
    found: PickReference[];
    /** The failures that are newer than the findings. */
    recent: PickReference[];
    /** Picks that need not have failed. */
    sample: PickReference[];
  };
}

export interface Examples {
  failures: Example[];
  sample: Example[];
}

/** On the page, the examples take the place of the references to them. */
export type Shown<T extends Details> = Omit<T, "wanted"> & { examples: Examples };

export interface History extends Details {
  /** These all end where the agent's newest window does, however long ago that is. */
  past?: { day: Tally; week: Period; quarter: Period };
}

/** The most urgent first. */
export const AGENT_STATES = [
  "alerting",
  "failing",
  "crashing",
  "unreadable",
  "stale",
  "low",
  "skipped",
  "quiet",
  "waiting",
  "ok",
] as const;
export type AgentState = (typeof AGENT_STATES)[number];

export interface AgentView extends Shown<History> {
  name: string;
  state: AgentState;
  problems: string[];
  notes: string[];
  alerts: Alert[];
  lastRun?: Pick<Summary, "finishedAt" | "window" | "mode">;
}

export interface AdhocRun
  extends Details, Pick<Summary, "run" | "purpose" | "status" | "finishedAt" | "mode" | "alerts" | "notes"> {
  name: string;
  tally: Tally;
}

export type AdhocView = Shown<AdhocRun>;

/** Who is looking at a served page. */
export interface Session {
  user: string;
  canLabel: boolean;
}

export interface Report {
  madeAt: number;
  /** Absent from the stored file, which can ask no server for more than it holds. */
  session?: Session;
  /** The results' folder, for the commands that the page offers. */
  folder?: string | undefined;
  agents: AgentView[];
  adhoc: AdhocView[];
  /** Stored documents that could not be read. */
  problems: string[];
}

const roundNumbers = (_key: string, value: unknown): unknown =>
  typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(7)) : value;

/** JSON that is safe inside a script element: without a `<`, no text can end the element or open a comment. */
export const toEmbeddedJson = (value: unknown): string =>
  JSON.stringify(value, roundNumbers).replaceAll("<", "\\u003c");

/** The number of bytes that a value adds to the page. */
export const measureBytes = (value: unknown): number => Buffer.byteLength(toEmbeddedJson(value));

/** The first examples that fit. */
export const takeFitting = <T>(examples: T[], bytes: number): T[] =>
  examples.filter((example) => (bytes -= measureBytes(example) + 1) >= 0);

export function isInSlice(
  pick: { dimensions?: Dimensions; version?: string | null },
  dimension: string,
  value: string,
): boolean {
  const own = Object.entries({ version: pick.version, ...pick.dimensions }).find(([name]) => name === dimension)?.[1];
  const values = [own ?? []].flat();
  return values.length > 0 ? values.includes(value) : value === "(none)";
}

export const findWorstMistake = ({ mistakes }: Pick<Item, "mistakes">) =>
  mistakes?.find(({ serious }) => serious) ?? mistakes?.[0];
