// One worker's hold on a batch's checkpoint: it keeps other workers out, and saves the verdicts as they come.
import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { type Judged, withoutWords } from "../../model/verdict.ts";
import { mapValues } from "../../util/collections.ts";
import { SECOND } from "../../util/time.ts";
import type { Batch, CheckpointStore } from "../judge.ts";
import { addVerdicts, hasScore, readState, type State } from "./checkpoint.ts";

/** The lease is short, so that work resumes soon after a kill. Each save renews it. */
const LEASE_MS = 15 * SECOND;
export const SAVE_INTERVAL_MS = 5 * SECOND;
/** A save writes the whole plan. A fixed number of saves keeps their cost in proportion to the number of calls. */
const SAVES_PER_BATCH = 50;

export class Lease {
  readonly id = randomUUID();
  /** The worker changes this freely. It is stored with each save, as long as the lease holds. */
  state: State;
  /** No more calls may start. */
  stopped = false;
  /** The first failure that stopped the worker. */
  error: unknown;

  readonly #batch: Batch;
  readonly #checkpoint: CheckpointStore;
  readonly #saving = pLimit(1);
  readonly #unsaved: Judged[] = [];
  #beingSaved = 0;

  constructor(batch: Batch, checkpoint: CheckpointStore) {
    this.#batch = batch;
    this.#checkpoint = checkpoint;
    this.state = readState(checkpoint.current);
  }

  async take(): Promise<boolean> {
    await this.#checkpoint.update((stored) => {
      const [state, now] = [readState(stored), this.#batch.now()];
      if (state.capped || now < Math.max(state.notBefore, state.lease?.until ?? 0)) return undefined;
      return { judged: [], ...stored, state: { ...state, lease: { by: this.id, until: now + LEASE_MS } } };
    });
    this.state = readState(this.#checkpoint.current);
    return this.state.lease?.by === this.id;
  }

  stop(error?: unknown): void {
    this.stopped = true;
    this.error ??= error;
  }

  /** After a pause the lease may have passed to another worker, which a save finds out. */
  async renewIfExpired(): Promise<void> {
    if (this.#batch.now() >= (this.state.lease?.until ?? 0)) await this.save();
  }

  /** Waits while a full group of verdicts is queued behind a save, which bounds the calls that a kill repeats. */
  async add(judged: Judged): Promise<void> {
    const { agent, subjects } = this.#batch;
    const groupSize = Math.ceil(subjects.length / SAVES_PER_BATCH);
    const isGroupFull = () => this.#unsaved.length - this.#beingSaved >= groupSize;
    const { verdicts } = judged;
    this.#unsaved.push(
      agent.storeContent ? judged : { ...judged, verdicts: mapValues(verdicts, withoutWords), mistakes: undefined },
    );
    if (!isGroupFull()) return;
    await new Promise<void>((started) => {
      void this.#saving(() => {
        started();
        return isGroupFull() ? this.#write(false) : undefined;
      });
    });
  }

  /** Saves what there is and renews the lease, unless there is nothing and the lease is fresh. */
  save(): Promise<void> {
    return this.#saving(() => {
      const isFresh = this.#batch.now() + LEASE_MS - (this.state.lease?.until ?? 0) < SAVE_INTERVAL_MS;
      return isFresh && this.#unsaved.length === 0 ? undefined : this.#write(false);
    });
  }

  release(): Promise<void> {
    return this.#saving(() => this.#write(true));
  }

  /** A worker that has lost its lease still saves its verdicts, as they are paid for, and then stops. */
  async #write(release: boolean): Promise<void> {
    const added = [...this.#unsaved];
    const lease = release ? undefined : { by: this.id, until: this.#batch.now() + LEASE_MS };
    this.#beingSaved = added.length;
    try {
      await this.#checkpoint.update((stored) => {
        const judged = addVerdicts(stored?.judged ?? [], added);
        const current = readState(stored);
        const state = current.lease?.by === this.id ? { ...this.state, lease } : current;
        return { judged, state, committed: judged.some(hasScore) };
      });
      this.#unsaved.splice(0, added.length);
      this.state.lease = lease;
      if (readState(this.#checkpoint.current).lease?.by !== this.id) this.stop();
    } catch (error) {
      this.stop(error);
    }
    this.#beingSaved = 0;
  }
}
