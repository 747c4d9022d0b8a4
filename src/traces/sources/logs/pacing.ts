import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { ServiceError } from "../../../util/errors.ts";
import { SECOND } from "../../../util/time.ts";

const MOST_TRIES = 4;
const FIRST_WAIT_MS = 500;

/**
 * The service allows an identity 5 queries at once and 200 in 30 seconds, so every source in the process shares this line.
 * A scan has one query in it at a time, which makes the order of arrival a fair one. The extra second covers the jitter
 * between our clock and the service's.
 */
const line = new PQueue({ concurrency: 5, intervalCap: 200, interval: 31 * SECOND, strict: true });

interface Limits {
  deadlineMs: number;
  signal: AbortSignal | undefined;
}

/** Runs one try when its turn comes. The deadline runs from then, and `spent` hears how much of it was used. */
async function inTurn<T>(
  attempt: (signal: AbortSignal) => Promise<T>,
  { deadlineMs, signal }: Limits,
  spent: (ms: number) => void,
): Promise<T> {
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  let started: number | undefined;
  let timer: NodeJS.Timeout | undefined;
  signal?.throwIfAborted();
  signal?.addEventListener("abort", abort);
  try {
    const start = (): Promise<T> => {
      started = performance.now();
      timer = setTimeout(abort, deadlineMs);
      return attempt(stop.signal);
    };
    return await line.add(start, { signal: stop.signal });
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
    if (started !== undefined) spent(performance.now() - started);
  }
}

/** The one layer that retries. A query waits for its next try outside the line, so that it holds nobody up. */
export async function paced<T>(attempt: (signal: AbortSignal) => Promise<T>, limits: Limits): Promise<T> {
  const { signal } = limits;
  let leftMs = limits.deadlineMs;
  const outOfTime = (retryAfterMs?: number): ServiceError =>
    new ServiceError("transient", "Log Analytics did not answer before the deadline.", { retryAfterMs });

  for (let tries = 1; ; tries++) {
    try {
      return await inTurn(attempt, { deadlineMs: leftMs, signal }, (ms) => (leftMs -= ms));
    } catch (error) {
      // An attempt fails with a ServiceError, so anything else is the line giving up on it.
      if (!(error instanceof ServiceError)) throw outOfTime();
      const waitMs = error.retryAfterMs ?? FIRST_WAIT_MS * 2 ** (tries - 1) * (0.5 + Math.random());
      if (error.kind !== "transient" || tries === MOST_TRIES || waitMs >= leftMs) throw error;
      leftMs -= waitMs;
      await sleep(waitMs, undefined, { signal }).catch(() => {
        throw outOfTime(error.retryAfterMs);
      });
    }
  }
}
