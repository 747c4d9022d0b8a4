// The port between the pipeline and a judge. The pipeline owns plans, budgets and verdicts; how a service is called,
// and how it is kept from being paid twice, is the judge's own business.
import type { Agent } from "../config/agent.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Summary } from "../model/results.ts";
import type { Checkpoint, Judged, UsageByModel } from "../model/verdict.ts";
import { ServiceError } from "../util/errors.ts";
import type { Log } from "../util/log.ts";
import { HOUR, type Window } from "../util/time.ts";

/** Something to be judged. */
export interface Subject {
  /** The trace id, or the response id where there is no trace. Verdicts are joined by it. */
  key: string;
  traceId?: string;
  responseId?: string;
  /** When its trace began, if Spotcheck has read it. */
  startedAt?: number;
  /** In inline mode it must never go by its id. Only a listed id that Spotcheck could not read may, and not with `redact`. */
  wasRead?: boolean;
  /** Present only after `Batch.load`, and only if the trace could be read again. */
  interaction?: Interaction;
}

export interface TokenCharge {
  key: string;
  /** The UTC day, as `Batch.charge` gave it. */
  day: number;
  /** The key's total, so that repeating a request changes nothing. Lowering it is always granted. */
  tokens: number;
  /** These were used. Otherwise some are only reserved for calls in flight. */
  final?: boolean;
}

/** One window's subjects for one judge, and what the pipeline lends the judge to work with. */
export interface Batch {
  /** Unique to the plan, and the same at every step. */
  id: string;
  /** Its `evaluators` are those that this judge runs. */
  agent: Agent;
  window: Window;
  /** Empty in the modes where the judge samples. */
  subjects: Subject[];
  /** How many traces the daily cap has granted. */
  maxTraces: number;
  /** A judge whose own calls do the judging starts none after this time, and leaves the rest to its next step. */
  until: number;
  /** Set once the pipeline has given up: the judge must start nothing, and end all open work with this cause. */
  givenUp?: string;
  /** The results are stored already: only `unconfirmed` requests are left to look into. */
  published?: boolean;

  /** Adds their conversations. They may be large, so ask for a few at a time: in the subjects' order that is cheap. */
  load(subjects: Subject[]): Promise<Subject[]>;
  /** Leaves out those that have been erased by now. Call it, or `load`, which gives them no conversation, just before sending. */
  dropErased(subjects: Subject[]): Promise<Subject[]>;
  /**
   * Takes traces from the daily cap, all or none, and gives the start of the UTC day for which that holds.
   * `prepaid` work is covered by the plan's own grant until midnight, and then taken from the new day's cap. Asking
   * again under one key costs nothing. Where an outage has delayed the batch, it throws `waitForCap` instead of refusing.
   */
  charge(request: { key: string; traces: number; prepaid: boolean }): Promise<number | undefined>;
  /**
   * Sets how much of `maxTokensPerDay` is taken under a key. `later` means that others may soon give some back.
   * `postponed` takes the place of `refused` where an outage has delayed the batch: the judge then throws `waitForCap`.
   */
  chargeTokens(request: TokenCharge): Promise<"granted" | "later" | "postponed" | "refused">;
  /** The ids of the service's runs that the window's stored summary rests on, if it has one. */
  publishedRuns(): Promise<string[]>;
  now: () => number;
  log: Log;
}

/** Keeps a batch that an outage delayed until the day's new windows leave room for it under a cap. */
export const waitForCap = (cap: string): ServiceError =>
  new ServiceError("transient", `An outage of the judge delayed this window, and it now waits for room under ${cap}.`, {
    code: "waiting_for_cap",
    retryAfterMs: HOUR,
  });

/** The stored checkpoint. Any number of workers may step one batch at once, and any of them may die at any point. */
export interface CheckpointStore {
  /** As last read or written. Undefined before the first write. */
  readonly current: Checkpoint | undefined;
  /**
   * Applies `change` to what is stored now, by a conditional write, and says whether it changed anything. `change`
   * may run several times, and returns `undefined` to write nothing. Throws `BatchGoneError` once the plan is gone.
   */
  update(change: (stored: Checkpoint | undefined) => Checkpoint | undefined): Promise<boolean>;
}

/** Another worker has finished the batch's plan, or put a new one in its place. */
export class BatchGoneError extends Error {
  override name = "BatchGoneError";
}

export async function ignoreGone<T>(work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof BatchGoneError) return undefined;
    throw error;
  }
}

export interface JudgeWaiting {
  done: false;
  /** For a person who waits, such as "Foundry is judging". */
  status: string;
  progress?: { done: number; total: number };
  /** When to come back. Without it, the judge waits for its service and is polled with backoff. */
  waitMs?: number;
  /** Some work cannot begin before this time. Such a step does not show that the service is working. */
  blockedUntil?: number;
}

export interface JudgeDone {
  done: true;
  judged: Judged[];
  tokens: number;
  usage?: UsageByModel;
  notes: string[];
  /** The runs that the service keeps, if it keeps any. */
  runs: Summary["foundryRuns"];
  /** Why there is no verdict at all, where that is no failure: the cap left no room, or the judge found no traces. */
  nothingJudged?: "capped" | "no_traces";
}

export interface Judge {
  /**
   * Does what can be done without waiting, and saves its progress in the checkpoint. It is called again until it is
   * done, and gives the same answer from then on. A failure is a `ServiceError`, whose `kind` says what happens next.
   */
  step(batch: Batch, checkpoint: CheckpointStore): Promise<JudgeWaiting | JudgeDone>;
}
