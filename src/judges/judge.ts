import type { Agent } from "../config/agent.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Mode, Result } from "../model/results.ts";
import type { Window } from "../util/time.ts";

/** Something to be judged. A listed id may come without its interaction. */
export interface Subject {
  /** The trace id, or the response id where there is no trace. Results are joined by it. */
  key: string;
  traceId?: string;
  responseId?: string;
  interaction?: Interaction;
}

export interface BatchRow {
  key: string;
  /** What Foundry's rows call it, where that is not the key: the response id. */
  joinOn?: string;
  /** Where a trace gives several rows, only those of these spans count. */
  spanIds?: string[];
  /** The agent as those spans name it, which need not be as the settings do: an id may be a GUID. */
  agentId?: string;
  agentName?: string;
  inlineBecause?: string;
  toolDefinitionsInferred?: boolean;
  /** The turn called no tool, so tool evaluators do not apply to it. */
  noToolCalls?: boolean;
}

/** What one paid run judges. Plain JSON without users' text, as plans store it. */
export interface Batch {
  sentAs: Mode;
  /** Empty where Foundry samples. */
  rows: BatchRow[];
  /** The names of the agent's evaluators that this run uses. */
  evaluators: string[];
}

export interface RunRef {
  evalId: string;
  runId: string;
}

export interface RunRequest {
  evalId: string;
  /** Unique to the batch, so that the run can be found again. */
  name: string;
  agent: Agent;
  batch: Batch;
  subjects: Subject[];
  window: Window;
  /** The most traces that Foundry may pick, where it samples. */
  maxTraces: number;
  now: number;
}

export interface RunState {
  /** An unknown status is `running`. */
  status: "running" | "completed" | "failed" | "canceled";
  tokens: number;
  reportUrl: string | null;
  /** Foundry does not know the run. */
  absent?: boolean;
  /** For a failed run. `no_traces` and `passing` deserve another try; `setup` does once someone has mended it. */
  failure?: { kind: "no_traces" | "transient" | "setup" | "permanent"; cause: string };
}

export interface Verdict extends Result {
  /** Errored for a passing cause. */
  retry?: boolean;
}

/** All that a run said of one subject, merged over its rows. Text is there only with `storeContent`. */
export interface Judged {
  key: string;
  /** By evaluator name; an evaluator that gave nothing is absent. */
  verdicts: Record<string, Verdict>;
  /** What the row shows, for subjects that Spotcheck has not read itself. */
  seen?: { traceId?: string; responseId?: string; conversationId?: string; userText?: string; answer?: string };
}

/** One Foundry project. Failures are `ServiceError`s, and every call has a deadline. */
export interface Judge {
  /** The id of the eval definition that this batch needs, made if it is not there yet. Free. */
  define(agent: Agent, batch: Batch): Promise<string>;
  /**
   * Starts a paid run: one POST, never repeated, ended within `START_DEADLINE_MS`. Gives the run id.
   * If `define` would now answer differently (the eval was deleted, say), it fails as `passing` with `retryAfterMs` 0.
   */
  start(request: RunRequest): Promise<string>;
  /** The runs of this name made at or after `since`, oldest first. The list may lag by seconds. */
  find(evalId: string, name: string, since: number): Promise<string[]>;
  poll(run: RunRef): Promise<RunState>;
  /** The batch's subjects that came back, joined by id; where Foundry samples, all that it chose. */
  collect(run: RunRef, agent: Agent, batch: Batch): Promise<Judged[]>;
  /** Cancelling a run that has ended or is gone does nothing. */
  cancel(run: RunRef): Promise<void>;
}

export const START_DEADLINE_MS = 30_000;
