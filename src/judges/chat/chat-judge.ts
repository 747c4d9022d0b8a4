// Judges a batch with a chat model: one call for each subject and evaluator. A step is a slice of time, in which one
// worker holds a lease, keeps `judgeConcurrency` calls in flight, and saves verdicts as they come.
import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import * as z from "zod";
import type { EvaluatorSetting } from "../../config/evaluator-schema.ts";
import { evaluatorModel, findBuiltIn } from "../../config/evaluators.ts";
import { defineDocument } from "../../model/document.ts";
import { type Checkpoint, type Judged, type Verdict, withoutWords } from "../../model/verdict.ts";
import { shuffled } from "../../sampling/random.ts";
import { isScored } from "../../stats/rate.ts";
import { checkDocument } from "../../storage/documents.ts";
import { groupBy } from "../../util/collections.ts";
import { type ErrorCode, ServiceError } from "../../util/errors.ts";
import { DAY, HOUR, SECOND } from "../../util/time.ts";
import type { Batch, CheckpointStore, Judge, JudgeDone, JudgeWaiting, Subject } from "../judge.ts";
import { readVerdict, wasPromptCut } from "./answer.ts";
import type { ChatApi, Completion } from "./client.ts";
import { buildPrompt, type Prompt } from "./prompt.ts";

/** The lease is short, so that work resumes soon after a kill. It is renewed with each save, and while calls are slow. */
const LEASE_MS = 15 * SECOND;
const RENEW_AFTER_MS = 5 * SECOND;
/** Where a failing or throttled endpoint names no wait. */
const PAUSE_MS = 2 * SECOND;
/** A call that keeps failing in the endpoint ends as errored, so that one prompt cannot hold up its window. */
const MAX_FAILURES = 3;
const SUBJECTS_PER_LOAD = 25;
/** The second limit is for models that spend the first on reasoning. */
const OUTPUT_TOKENS = { first: 2048, raised: 8192 };
/** Allows for the tokens with which a server frames the messages and the schema. */
const FRAMING_TOKENS = 200;

const stateSchema = z.object({
  format: z.literal(1).default(1),
  lease: z.object({ by: z.string(), until: z.number() }).optional(),
  /** The endpoint asked us to wait until then. */
  notBefore: z.number().default(0),
  tokens: z.number().default(0),
  outputTokens: z.number().default(OUTPUT_TOKENS.first),
  /** How often each call has failed, by `callId`. */
  failures: z.record(z.string(), z.number()).default({}),
  /** Which daily cap left no room for the calls that have no verdict. */
  capped: z.string().optional(),
});
type State = z.infer<typeof stateSchema>;
export const chatStateDocument = defineDocument(stateSchema);

const readState = (checkpoint: Checkpoint | undefined): State =>
  checkDocument("The record of a plan's chat judge", checkpoint?.state ?? {}, chatStateDocument);

interface Call {
  subject: Subject;
  evaluator: EvaluatorSetting;
}

const callId = ({ subject, evaluator }: Call): string => `${subject.key} ${evaluator.name}`;

/** The calls that have no verdict yet, those that have failed before last. */
function openCalls({ id, subjects, agent }: Batch, checkpoint: Checkpoint | undefined): Call[] {
  const judged = new Map(checkpoint?.judged.map(({ key, verdicts }) => [key, verdicts]));
  const { failures } = readState(checkpoint);
  // Where a cap may end the calls early, a random order keeps that from biasing the rate. Otherwise the
  // subjects keep their own order, in which their conversations are stored.
  return (agent.maxTokensPerDay === undefined ? subjects : shuffled(subjects, id))
    .flatMap((subject) => agent.evaluators.map((evaluator) => ({ subject, evaluator })))
    .filter(({ subject, evaluator }) => !Object.hasOwn(judged.get(subject.key) ?? {}, evaluator.name))
    .sort((a, b) => (failures[callId(a)] ?? 0) - (failures[callId(b)] ?? 0));
}

const hasScore = ({ verdicts }: Judged): boolean => Object.values(verdicts).some(({ outcome }) => isScored(outcome));

/** A verdict that is stored already stays. */
function addVerdicts(judged: Judged[], added: [Call, Verdict][]): Judged[] {
  const byKey = new Map(judged.map((one) => [one.key, one]));
  for (const [{ subject, evaluator }, verdict] of added) {
    const verdicts = { [evaluator.name]: verdict, ...byKey.get(subject.key)?.verdicts };
    byKey.set(subject.key, { key: subject.key, verdicts, delivery: { sentAs: "inline" } });
  }
  return [...byKey.values()];
}

const errored = (cause: string, code?: ErrorCode): Verdict => ({ outcome: "errored", score: null, cause, code });

function toVerdict(prompt: Prompt, { content, cutOff, declined, promptTokens = 0 }: Completion): Verdict {
  if (declined === "content_filter") return errored("The chat judge's content filter blocked its answer.", declined);
  if (declined) return errored("The chat judge refused to answer.");
  if (wasPromptCut(prompt, promptTokens)) {
    return errored(
      "The conversation is too long for the model: its server cut the prompt. Raise its context size.",
      "too_long",
    );
  }
  const verdict = readVerdict(content, prompt, !cutOff);
  if (verdict) return verdict;
  return cutOff
    ? errored("The chat judge reached its limit of tokens before it gave a verdict.", "cut_off")
    : errored("The chat judge's answer held no clear verdict of its own.");
}

/** One worker's turn at a batch. It keeps what has not been saved yet, and ends at the first reason to stop. */
class Slice {
  readonly #id = randomUUID();
  readonly #batch: Batch;
  readonly #checkpoint: CheckpointStore;
  readonly #api: (evaluator: EvaluatorSetting) => ChatApi;
  readonly #saving = pLimit(1);
  readonly #reserving = pLimit(1);
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #unsaved: [Call, Verdict][] = [];
  #state: State;
  /** What this slice has taken from the cap: the tokens it has used, and the most that its calls in flight can use. */
  #tokens = 0;
  /** The UTC day for which the caps were charged. */
  #day = 0;
  #stopped = false;
  /** What ended the slice early. */
  error: unknown;
  verdicts = 0;

  constructor(batch: Batch, checkpoint: CheckpointStore, api: (evaluator: EvaluatorSetting) => ChatApi) {
    this.#batch = batch;
    this.#checkpoint = checkpoint;
    this.#api = api;
    this.#state = readState(checkpoint.current);
  }

  async takeLease(): Promise<boolean> {
    await this.#checkpoint.update((stored) => {
      const [state, now] = [readState(stored), this.#batch.now()];
      if (state.capped || now < Math.max(state.notBefore, state.lease?.until ?? 0)) return undefined;
      return { judged: [], ...stored, state: { ...state, lease: { by: this.#id, until: now + LEASE_MS } } };
    });
    this.#state = readState(this.#checkpoint.current);
    return this.#state.lease?.by === this.#id;
  }

  #stop(error?: unknown): void {
    this.#stopped = true;
    this.error ??= error;
  }

  /** A worker that has lost its lease still saves its verdicts, as they are paid for, and then stops. */
  #save(release = false): Promise<void> {
    return this.#saving(async () => {
      const until = this.#batch.now() + LEASE_MS;
      const isRecent = until - (this.#state.lease?.until ?? 0) < RENEW_AFTER_MS;
      if (!release && isRecent && this.#unsaved.length === 0) return;
      const added = [...this.#unsaved];
      const lease = release ? undefined : { by: this.#id, until };
      await this.#checkpoint.update((stored) => {
        const judged = addVerdicts(stored?.judged ?? [], added);
        const state = readState(stored).lease?.by === this.#id ? { ...this.#state, lease } : stored?.state;
        return { judged, state, committed: judged.some(hasScore) };
      });
      this.#unsaved.splice(0, added.length);
      this.#state.lease = lease;
      if (readState(this.#checkpoint.current).lease?.by !== this.#id) this.#stop();
    }).catch((error: unknown) => this.#stop(error));
  }

  /** Calls in flight have reserved more than they will use, so the cap is reached only once none is left. */
  async #reserve(tokens: number): Promise<boolean> {
    while (!this.#stopped) {
      const settled = this.#inFlight.size === 0;
      const answer = await this.#batch.chargeTokens({ key: this.#id, day: this.#day, tokens: this.#tokens + tokens });
      if (answer === "granted") return !this.#stopped;
      if (!settled) await Promise.all(this.#inFlight);
      else {
        if (answer === "later") this.#state.notBefore = this.#batch.now() + PAUSE_MS;
        else this.#state.capped = `maxTokensPerDay (${this.#batch.agent.maxTokensPerDay})`;
        this.#stop();
      }
    }
    return false;
  }

  async #call(evaluator: EvaluatorSetting, prompt: Prompt, outputTokens: number, reserve: number): Promise<Verdict> {
    this.#tokens += reserve;
    try {
      const completion = await this.#api(evaluator).complete(prompt, outputTokens, this.#batch.now);
      this.#tokens -= reserve - (completion.tokens ?? reserve);
      this.#state.tokens += completion.tokens ?? 0;
      return toVerdict(prompt, completion);
    } catch (error) {
      if (error instanceof ServiceError && error.kind !== "indeterminate") this.#tokens -= reserve;
      throw error;
    }
  }

  /** Gives `undefined` if the slice stopped before the call could be made. */
  async #ask(evaluator: EvaluatorSetting, prompt: Prompt, outputTokens: number): Promise<Verdict | undefined> {
    // No tokenizer makes more than one token of a byte.
    const most = Buffer.byteLength(prompt.system + prompt.user) + FRAMING_TOKENS + outputTokens;
    const started = await this.#reserving(async () => {
      // Checked last, since both caps were charged for a day that may have ended while this worker waited.
      if (!(await this.#reserve(most)) || this.#batch.now() >= this.#day + DAY) return undefined;
      const call = this.#call(evaluator, prompt, outputTokens, most);
      const settled: Promise<unknown> = Promise.allSettled([call]).then(() => this.#inFlight.delete(settled));
      this.#inFlight.add(settled);
      return { call };
    });
    const verdict = await started?.call;
    if (verdict?.code !== "cut_off" || outputTokens >= OUTPUT_TOKENS.raised) return verdict;
    const second = await this.#ask(evaluator, prompt, OUTPUT_TOKENS.raised);
    // Only once it has helped, since a model with a small context refuses the higher limit.
    if (second && second.outcome !== "errored") this.#state.outputTokens = OUTPUT_TOKENS.raised;
    return second;
  }

  async #judge(call: Call): Promise<Verdict | undefined> {
    const { subject, evaluator } = call;
    const { interaction } = subject;
    if (!interaction)
      return { outcome: "missing", score: null, cause: "Its conversation could not be read from the traces." };
    if (findBuiltIn(evaluator)?.kind === "tool" && interaction.toolCalls.length === 0)
      return { outcome: "skipped", score: null };
    try {
      return await this.#ask(evaluator, buildPrompt(evaluator, interaction), this.#state.outputTokens);
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      const { failures } = this.#state;
      if (error.kind === "indeterminate") failures[callId(call)] = (failures[callId(call)] ?? 0) + 1;
      const hopeless = error.kind === "permanent" || (failures[callId(call)] ?? 0) >= MAX_FAILURES;
      if (hopeless) return errored(error.message, error.code);
      this.#state.notBefore = Math.max(
        this.#state.notBefore,
        this.#batch.now() + Math.min(error.retryAfterMs ?? 0, HOUR),
      );
      throw error;
    }
  }

  async *#withConversations(calls: Call[]): AsyncGenerator<Call> {
    const groups = [...groupBy(calls, ({ subject }) => subject)];
    for (let i = 0; i < groups.length && !this.#stopped; i += SUBJECTS_PER_LOAD) {
      const some = groups.slice(i, i + SUBJECTS_PER_LOAD);
      const loaded = await this.#batch.load(some.map(([subject]) => subject));
      for (const [n, subject] of loaded.entries()) {
        for (const { evaluator } of some[n]?.[1] ?? []) yield { subject, evaluator };
      }
    }
  }

  async #work(calls: AsyncGenerator<Call>): Promise<void> {
    const { now, agent, until } = this.#batch;
    let saved: Promise<void> | undefined;
    for (let next = await calls.next(); !next.done; next = await calls.next()) {
      // After a pause the lease may have passed to another worker, which a save finds out.
      if (now() >= (this.#state.lease?.until ?? 0)) await this.#save();
      if (this.#stopped || now() >= until) return;
      const verdict = await this.#judge(next.value);
      if (!verdict) return;
      this.verdicts++;
      this.#unsaved.push([next.value, agent.storeContent ? verdict : withoutWords(verdict)]);
      // The next call overlaps this verdict's save and no more, so a kill repeats at most two calls of each worker.
      await saved;
      saved = this.#save();
    }
  }

  async run(): Promise<void> {
    const batch = this.#batch;
    const open = openCalls(batch, this.#checkpoint.current);
    const traces = new Set(open.map(({ subject }) => subject)).size;
    const renewal = setInterval(() => this.#saving.activeCount === 0 && void this.#save(), RENEW_AFTER_MS).unref();
    try {
      const day = await batch.charge({ key: `${batch.id} chat`, traces, prepaid: true });
      if (day === undefined) this.#state.capped = `maxTracesPerDay (${batch.agent.maxTracesPerDay})`;
      else {
        const calls = this.#withConversations(open);
        this.#day = day;
        const work = () => this.#work(calls).catch((error: unknown) => this.#stop(error));
        await Promise.all(Array.from({ length: batch.agent.judgeConcurrency }, work));
        await batch.chargeTokens({ key: this.#id, day, tokens: this.#tokens, final: true });
      }
    } catch (error) {
      this.#stop(error);
    }
    clearInterval(renewal);
    await this.#save(true);
  }
}

function describeProgress(batch: Batch, checkpoint: Checkpoint | undefined): JudgeWaiting | JudgeDone {
  const { tokens, capped, notBefore, lease } = readState(checkpoint);
  const open = openCalls(batch, checkpoint);
  const cause = batch.givenUp ?? (capped && `${capped} left no room for ${open.length} calls to the chat judge.`);
  if (open.length > 0 && !cause) {
    const total = batch.subjects.length * batch.agent.evaluators.length;
    const leaseMs = (lease?.until ?? 0) - batch.now();
    const status = leaseMs > 0 ? "Waiting for another worker, or for the lease of one that was stopped" : "Judging";
    const waitMs = Math.max(0, leaseMs, notBefore - batch.now());
    return { done: false, status, progress: { done: total - open.length, total }, waitMs };
  }
  const missing = open.map((call): [Call, Verdict] => [call, { outcome: "missing", score: null, cause }]);
  return {
    done: true,
    judged: addVerdicts(checkpoint?.judged ?? [], missing),
    tokens,
    notes: cause && open.length > 0 ? [cause] : [],
    runs: [],
    nothingJudged: capped && !checkpoint?.judged.some(hasScore) ? "capped" : undefined,
  };
}

export const chatJudge = (apiFor: (url: string, model: string) => ChatApi): Judge => ({
  async step(batch, checkpoint) {
    const { agent } = batch;
    const before = describeProgress(batch, checkpoint.current);
    if (before.done || batch.published || batch.now() >= batch.until) return before;

    const slice = new Slice(batch, checkpoint, (evaluator) =>
      apiFor(agent.judgeUrl ?? "", evaluatorModel(evaluator, agent) ?? ""),
    );
    if (await slice.takeLease()) await slice.run();
    const after = describeProgress(batch, checkpoint.current);
    if (slice.error === undefined) return after;
    // An endpoint that gave verdicts before it failed is throttled or flaky, so backing off further would only stall.
    const goesOn = slice.verdicts > 0 && slice.error instanceof ServiceError && slice.error.kind !== "setup";
    if (!goesOn) throw slice.error;
    return after.done ? after : { ...after, waitMs: after.waitMs || PAUSE_MS };
  },
});
