import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Terminal } from "../cli/terminal.ts";
import type { Agent } from "../config/agent.ts";
import type { Batch, Judge, RunRef, RunState, Subject, Verdict } from "../judges/judge.ts";
import { ServiceError } from "../util/errors.ts";
import { MINUTE, SECOND, type Window } from "../util/time.ts";

const DEADLINE_MS = 10 * MINUTE;
const LONGEST_WAIT_MS = 15 * SECOND;

export interface Trial {
  agent: Agent;
  batch: Batch;
  subjects: Subject[];
  window: Window;
}

export interface TrialResult {
  state: RunState;
  verdicts: Record<string, Verdict>;
}

const isPassing = (error: unknown): error is ServiceError => error instanceof ServiceError && error.kind === "transient";

async function waitFor(judge: Judge, run: RunRef, { now, progress }: Terminal): Promise<RunState> {
  const giveUpAt = now() + DEADLINE_MS;
  for (let waitMs = SECOND; now() < giveUpAt; waitMs = Math.min(2 * waitMs, LONGEST_WAIT_MS)) {
    progress("Waiting for the judge");
    try {
      const state = await judge.poll(run);
      if (state.status !== "running") return state;
    } catch (error) {
      if (!isPassing(error)) throw error;
    }
    await sleep(waitMs);
  }
  await judge.cancel(run);
  throw new ServiceError(
    "transient",
    `The run had not ended after ${DEADLINE_MS / MINUTE} minutes, and was cancelled. Check the judge model's quota.`,
  );
}

async function runOnce(judge: Judge, evalId: string, trial: Trial, terminal: Terminal): Promise<TrialResult> {
  const name = `spotcheck-doctor-${randomUUID()}`;
  const run = { evalId, runId: await judge.start({ ...trial, evalId, name, maxTraces: 1, now: terminal.now() }) };
  const state = await waitFor(judge, run, terminal);
  const [judged] = state.status === "completed" ? await judge.collect(run, trial.agent, trial.batch) : [];
  return { state, verdicts: judged?.verdicts ?? {} };
}

/** One paid run. A second follows only if the first taught the judge that this project needs another definition. */
export async function trialRun(judge: Judge, trial: Trial, terminal: Terminal): Promise<TrialResult> {
  const evalId = await judge.define(trial.agent, trial.batch);
  const first = await runOnce(judge, evalId, trial, terminal).catch((error: unknown) => {
    if (isPassing(error) && error.retryAfterMs === 0) return undefined;
    throw error;
  });
  const nextId = await judge.define(trial.agent, trial.batch);
  return first && nextId === evalId ? first : runOnce(judge, nextId, trial, terminal);
}
