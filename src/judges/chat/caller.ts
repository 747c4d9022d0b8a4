// Turns calls into verdicts, and tells a pick that the endpoint cannot judge from an outage of the endpoint. The first
// ends as `errored`. The second is thrown, so that the pipeline holds the window and tries again later.
import type { EvaluatorSetting } from "../../config/evaluator-schema.ts";
import { findBuiltIn } from "../../config/evaluators.ts";
import type { Verdict } from "../../model/verdict.ts";
import { shuffled } from "../../sampling/random.ts";
import { type ErrorCode, ServiceError } from "../../util/errors.ts";
import { SECOND } from "../../util/time.ts";
import type { Batch } from "../judge.ts";
import { skipWithoutSource } from "../sources.ts";
import { readVerdict } from "./answer.ts";
import { type Call, callId, OUTPUT_TOKENS } from "./checkpoint.ts";
import type { ChatApi, Completion } from "./client.ts";
import { toFilteredVerdict } from "./content-filter.ts";
import type { Lease } from "./lease.ts";
import { buildPrompt, buildTestPrompt, type Prompt, promptBytes } from "./prompt.ts";
import type { TokenMeter } from "./token-meter.ts";

/** A call that fails this often while the endpoint answers others is errored, so that it cannot hold up its window. */
const MAX_TRIES = 3;
/** Failures that come together share one test prompt. */
const TEST_LASTS_MS = 5 * SECOND;
const PICKS_FOR_MEDIAN = 15;

const errored = (cause: string, code?: ErrorCode): Verdict => ({ outcome: "errored", score: null, cause, code });

function toVerdict(evaluator: EvaluatorSetting, prompt: Prompt, completion: Completion): Verdict {
  const { content, cutOff, declined, filtered = [], truncated } = completion;
  if (declined === "content_filter") return toFilteredVerdict(evaluator, filtered);
  if (declined) return errored("The chat judge refused to answer.");
  if (truncated) {
    const cause = "The conversation is too long for the model: its server cut the prompt. Raise its context size.";
    return errored(cause, "too_long");
  }
  const verdict = readVerdict(content, prompt, !cutOff);
  if (verdict) return verdict;
  return cutOff
    ? errored("The chat judge reached its limit of tokens before it gave a verdict.", "cut_off")
    : errored("The chat judge's answer held no clear verdict of its own.");
}

/** Either the prompt or the endpoint may be the cause, and the error does not say which. */
const isAmbiguous = ({ kind, code }: ServiceError): boolean =>
  kind === "indeterminate" ||
  (kind === "permanent" && !code) ||
  code === "server_error" ||
  code === "throttled_long_prompt";

export class Caller {
  /** How many calls the endpoint has settled, with a verdict or with a reason that lies in the pick. */
  settled = 0;
  /** The endpoint has answered some call, if only the test prompt. */
  hasAnswered = false;

  readonly #batch: Batch;
  readonly #lease: Lease;
  readonly #meter: TokenMeter;
  readonly #api: (evaluator: EvaluatorSetting) => ChatApi;
  readonly #tests = new Map<EvaluatorSetting, { at: number; passed: Promise<boolean> }>();
  readonly #throttled: [Call, ServiceError][] = [];
  #lastCallFailed = false;

  constructor(batch: Batch, lease: Lease, meter: TokenMeter, api: (evaluator: EvaluatorSetting) => ChatApi) {
    this.#batch = batch;
    this.#lease = lease;
    this.#meter = meter;
    this.#api = api;
  }

  /** Gives `undefined` if the call is left for a later step. */
  async judge(call: Call): Promise<Verdict | undefined> {
    const { subject, evaluator } = call;
    const interaction = (await this.#batch.load([subject]))[0]?.interaction;
    if (!interaction)
      return { outcome: "missing", score: null, cause: "Its conversation could not be read from the traces." };
    if (findBuiltIn(evaluator)?.kind === "tool" && interaction.toolCalls.length === 0)
      return { outcome: "skipped", score: null };
    const skipped = skipWithoutSource(evaluator, interaction);
    if (skipped) return skipped;

    // After a throttled call no test may follow at once, so the test comes before its last try instead.
    const isLastTry = (this.#lease.state.throttles[callId(call)] ?? 0) >= MAX_TRIES - 1;
    if (isLastTry && !(await this.#testEndpoint(evaluator))) return undefined;
    try {
      const verdict = await this.#ask(evaluator, buildPrompt(evaluator, interaction), this.#lease.state.outputTokens);
      if (verdict) this.settled++;
      return verdict;
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      if (isAmbiguous(error)) return this.#countFailure(call, error);
      if (error.kind !== "permanent") throw error;
      this.settled++;
      return errored(error.message, error.code);
    }
  }

  /** Gives up the calls that the endpoint has turned away in several steps in a row, though it took the test prompt. */
  settleThrottled(): [Call, Verdict][] {
    const { throttles } = this.#lease.state;
    return this.#throttled.flatMap(([call, { message }]): [Call, Verdict][] => {
      // Where other calls got through, this one may only have lost the race for the rate limit.
      const tries = this.settled > 0 ? 1 : (throttles[callId(call)] ?? 0) + 1;
      throttles[callId(call)] = Math.min(tries, MAX_TRIES - 1);
      if (tries < MAX_TRIES || !this.#tests.has(call.evaluator) || !this.hasAnswered) return [];
      return [[call, errored(`${message} It answers shorter prompts, so this one may exceed its quota.`, "too_long")]];
    });
  }

  async #countFailure(call: Call, error: ServiceError): Promise<Verdict | undefined> {
    if (error.retryAfterMs !== undefined || error.code === "throttled_long_prompt") {
      this.#throttled.push([call, error]);
      throw error;
    }
    const { failures } = this.#lease.state;
    const earlier = failures[callId(call)] ?? 0;
    // A lone failure is common, and is simply tried again. Any further one counts only if the endpoint is working.
    const needsTest = earlier > 0 || this.#lastCallFailed;
    this.#lastCallFailed = true;
    if (needsTest && !(await this.#testEndpoint(call.evaluator))) return undefined;
    failures[callId(call)] = earlier + 1;
    return earlier + 1 >= MAX_TRIES ? errored(error.message) : undefined;
  }

  /** Throws if the endpoint fails on a harmless prompt too. Gives `false` if the worker stopped before it could ask. */
  #testEndpoint(evaluator: EvaluatorSetting): Promise<boolean> {
    const [last, at] = [this.#tests.get(evaluator), this.#batch.now()];
    if (last && at < last.at + TEST_LASTS_MS) return last.passed;
    const passed = this.#send(evaluator, buildTestPrompt(evaluator), OUTPUT_TOKENS.first).then(
      (completion) => completion !== undefined,
      (error: unknown) => {
        this.#lease.state.throttles = {};
        if (!(error instanceof ServiceError && error.kind === "permanent")) throw error;
        const advice = "It refuses even a short test prompt: check its spend limit and its own logs.";
        throw new ServiceError("transient", `${error.message} ${advice}`);
      },
    );
    this.#tests.set(evaluator, { at, passed });
    return passed;
  }

  async #ask(evaluator: EvaluatorSetting, prompt: Prompt, outputTokens: number): Promise<Verdict | undefined> {
    const completion = await this.#send(evaluator, prompt, outputTokens);
    const verdict = completion && toVerdict(evaluator, prompt, completion);
    if (verdict?.code !== "cut_off" || outputTokens >= OUTPUT_TOKENS.raised) return verdict;
    // A model with a small context refuses the higher limit, so that limit is kept only once it has helped.
    const second = await this.#ask(evaluator, prompt, OUTPUT_TOKENS.raised).catch((error: unknown) => {
      if (error instanceof ServiceError && error.kind === "permanent") return verdict;
      throw error;
    });
    if (second && second.outcome !== "errored") this.#lease.state.outputTokens = OUTPUT_TOKENS.raised;
    return second;
  }

  async #send(evaluator: EvaluatorSetting, prompt: Prompt, outputTokens: number): Promise<Completion | undefined> {
    const completion = await this.#meter.call({
      promptBytes: promptBytes(prompt),
      outputTokens,
      measureMedianBytes: () => this.#measureMedianBytes(evaluator),
      send: () => this.#api(evaluator).complete(prompt, outputTokens, this.#batch.now),
    });
    if (completion) [this.hasAnswered, this.#lastCallFailed] = [true, false];
    return completion;
  }

  async #measureMedianBytes(evaluator: EvaluatorSetting): Promise<number> {
    const { subjects, id } = this.#batch;
    const some = new Set(shuffled(subjects, id).slice(0, PICKS_FOR_MEDIAN));
    const sizes = (await this.#batch.load(subjects.filter((subject) => some.has(subject))))
      .flatMap(({ interaction }) => (interaction ? promptBytes(buildPrompt(evaluator, interaction)) : []))
      .sort((a, b) => a - b);
    return sizes[Math.floor((sizes.length - 1) / 2)] ?? Infinity;
  }
}
