// Holds one worker's calls to `maxTokensPerDay`: the most that a call can cost is reserved before it starts.
import pLimit from "p-limit";
import { ServiceError } from "../../util/errors.ts";
import { DAY, SECOND } from "../../util/time.ts";
import { type Batch, waitForCap } from "../judge.ts";
import type { Completion } from "./client.ts";
import type { Lease } from "./lease.ts";

/** Allows for the tokens with which a server frames the messages. */
const FRAMING_TOKENS = 200;
const LATER_MS = 2 * SECOND;

export interface MeteredCall {
  /** No tokenizer makes more than one token of a byte. */
  promptBytes: number;
  outputTokens: number;
  /** The size of the batch's ordinary prompts. It is asked for only if this one does not fit. */
  measureMedianBytes: () => Promise<number>;
  send: () => Promise<Completion>;
}

export class TokenMeter {
  readonly #batch: Batch;
  readonly #lease: Lease;
  /** The UTC day for which the caps were charged. */
  readonly #day: number;
  readonly #reserving = pLimit(1);
  readonly #inFlight = new Set<Promise<unknown>>();
  /** The tokens that were used, and the most that the calls in flight can use. */
  #taken = 0;

  constructor(batch: Batch, lease: Lease, day: number) {
    this.#batch = batch;
    this.#lease = lease;
    this.#day = day;
  }

  /** Gives `undefined` if the worker stopped before the call could start. */
  async call(call: MeteredCall): Promise<Completion | undefined> {
    const most = call.promptBytes + FRAMING_TOKENS + call.outputTokens;
    const started = await this.#reserving(async () => {
      const isReserved = await this.#reserve(call, most);
      // Both caps were charged for a day that may have ended while this worker waited.
      if (this.#batch.now() >= this.#day + DAY) this.#lease.stop();
      if (!isReserved || this.#lease.stopped) return undefined;
      const completion = this.#send(call, most);
      const settled: Promise<unknown> = Promise.allSettled([completion]).then(() => this.#inFlight.delete(settled));
      this.#inFlight.add(settled);
      return { completion };
    });
    return started?.completion;
  }

  /** Gives back what was reserved and not used. */
  async close(): Promise<void> {
    await this.#batch.chargeTokens({ key: this.#lease.id, day: this.#day, tokens: this.#taken, final: true });
  }

  #charge(tokens: number) {
    return this.#batch.chargeTokens({ key: this.#lease.id, day: this.#day, tokens: this.#taken + tokens });
  }

  async #reserve(call: MeteredCall, most: number): Promise<boolean> {
    const lease = this.#lease;
    const cap = `maxTokensPerDay (${this.#batch.agent.maxTokensPerDay})`;
    while (!lease.stopped) {
      const wasIdle = this.#inFlight.size === 0;
      const answer = await this.#charge(most);
      if (answer === "granted") return true;
      // Calls in flight have reserved more than they will use, so the cap is reached only once none is left.
      if (!wasIdle) {
        await Promise.all(this.#inFlight);
        continue;
      }
      if (await this.#isTooLong(call, most, answer)) {
        throw new ServiceError("permanent", `The conversation is too long for what ${cap} leaves.`, {
          code: "too_long",
        });
      }
      if (answer === "later") lease.state.notBefore = this.#batch.now() + LATER_MS;
      if (answer === "refused") lease.state.capped = cap;
      lease.stop(answer === "postponed" ? waitForCap(cap) : undefined);
    }
    return false;
  }

  /** Whether the call's own length is what keeps it out, so that the batch's other calls should go on. */
  async #isTooLong(call: MeteredCall, most: number, answer: "later" | "postponed" | "refused"): Promise<boolean> {
    const { maxTokensPerDay = Infinity } = this.#batch.agent;
    const overhead = most - call.promptBytes;
    // A delayed batch shares each day with new windows, so it would wait in vain for more than half of the cap.
    const limit = answer === "postponed" ? maxTokensPerDay / 2 : maxTokensPerDay;
    if (most > limit) return 2 * overhead < limit;
    return answer === "refused" && (await this.#charge(overhead + (await call.measureMedianBytes()))) === "granted";
  }

  async #send({ send }: MeteredCall, reserved: number): Promise<Completion> {
    this.#taken += reserved;
    try {
      const completion = await send();
      this.#taken -= reserved - (completion.tokens ?? reserved);
      this.#lease.state.tokens += completion.tokens ?? 0;
      return completion;
    } catch (error) {
      if (error instanceof ServiceError && error.kind !== "indeterminate") this.#taken -= reserved;
      throw error;
    }
  }
}
