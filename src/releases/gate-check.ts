// What the gate is asked, and what it says of one agent's run, as `gate --json` prints it.
import type { Alert, Rate, Summary } from "../model/results.ts";
import type { Agent } from "../config/agent.ts";
import type { Where } from "../results/where.ts";
import type { Difference } from "../stats/difference.ts";
import type { EvaluatorComparison, Pairs } from "./compare.ts";
import type { Case } from "./cases.ts";

export interface Rules {
  now: number;
  maxAgeMs?: number | undefined;
  floor?: Agent["floor"];
  /** A floor is held against the rate itself, and not its interval. */
  exact?: boolean | undefined;
  /** Only this slice counts. */
  where?: Where | undefined;
  /** Kinds of alert that fail the gate besides the usual ones. */
  failOn?: Alert["kind"][] | undefined;
  /** Checks that fail the gate with a regression, or in a suite with any failure. */
  failOnChecks?: string[] | undefined;
  hasBaseline?: boolean;
  pairBy?: string | undefined;
  /** The most cases that passed in the baseline and may fail now. */
  maxNewlyFailing?: number | undefined;
  /** Only monitoring (`live`), or only suites (`adhoc`). */
  kind?: "live" | "adhoc" | undefined;
  /** The series of today's settings. */
  currentSeries?: string[];
}

export type Failure = Alert | { kind: "stale" | "missing" | "check" | "baseline"; message: string; evaluator?: string };

export type ChangedCase = Case["example"] & { case: string };

export interface BaselineRow {
  /** An evaluator, or a check that the gate was told to hold. */
  evaluator: string;
  before: Rate;
  after: Rate;
  /** The run minus the baseline, with what the run lost counted as failed. */
  difference: Difference;
  verdict: EvaluatorComparison["verdict"];
  pairs?: Pairs;
  newlyFailing: ChangedCase[];
  fixed: ChangedCase[];
  /** With `pairBy`: cases that have a score in the baseline, and that the run lacks or could not score. */
  lost: ChangedCase[];
}

export interface BaselineResult {
  run: string;
  pairBy?: string;
  evaluators: BaselineRow[];
}

export interface GateCheck {
  agent: string;
  passed: boolean;
  /** The newest run that was looked at. */
  run: Pick<Summary, "run" | "kind" | "window" | "status"> | null;
  failures: Failure[];
  /** Open alerts that do not fail the gate. */
  warnings: Alert[];
  /** The rates of the newest run that has any. */
  scores: { evaluator: string; successRate: Rate | null; floor: number | null; passed: number; failed: number }[];
  /** The newest rate of each check that applied to any trace. */
  checkScores: { check: string; passRate: Rate; floor: number | null }[];
  baseline?: BaselineResult;
}
