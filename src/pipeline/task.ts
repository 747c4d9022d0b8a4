// What is asked of the pipeline, and the one way in which a run gets its picks. picks.ts has the sources that read
// traces. stored-picks.ts, rejudge.ts and added-traces.ts have those that build on a stored run.
import type { Agent } from "../config/agent.ts";
import type { Summary } from "../model/results.ts";
import type { EarlierRead } from "../traces/sources/source.ts";
import type { Window } from "../util/time.ts";
import type { FeedbackRead } from "./feedback.ts";
import type { Job } from "./job.ts";
import type { Plan } from "./plan.ts";
import type { Sample } from "./sample.ts";

/** One agent and one window, to be turned into a result. */
export interface Task {
  agent: Agent;
  window: Window;
  kind: Summary["kind"];
  run: string;
  /** Where the timer's earlier windows left off, after a change of `idleMinutes` or `unit`. */
  lastTurnsFrom?: number;
  /** By default a sample of the window. */
  picks?: PickSource;
  /** If the run is stored already, judge those of its picks that lack a verdict. */
  retryFailed?: boolean;
  signal?: AbortSignal;
}

export interface PickRequest {
  /** Nothing may be stored. */
  isPreview?: boolean;
  earlierReads: EarlierRead[];
  /** The signatures of recent picks. It is empty for an adhoc run. */
  memory: string[];
  /** Takes up to `wanted` picks from the daily cap, or none if it cannot give `least`, and says how many. Call it once. */
  takeFromCap: (wanted: number, least: number) => Promise<number>;
}

export interface Picks extends Sample {
  /** Users' ratings, which are still to be joined to the picks. */
  feedback?: FeedbackRead;
  /** What the plan must know beyond its picks. */
  plan?: Partial<Pick<Plan, "agent" | "rejudgeOf" | "extendsRun" | "feedback" | "countedFiles">>;
}

/** A pick that comes with a result for an evaluator is not sent to that evaluator's judge. */
export interface PickSource {
  take(job: Job, task: Task, request: PickRequest): Promise<Picks>;
  /** Whether it adds to the run that is stored under the task's name. A source that has this keeps that run's verdicts. */
  improves?(stored: Summary): boolean;
}

export const NO_PICKS: Picks = { pool: null, notes: [], picks: [], drawn: [] };
