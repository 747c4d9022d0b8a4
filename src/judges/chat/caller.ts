// Turns calls into verdicts, and tells a pick that the endpoint cannot judge from an outage of the endpoint. The first
// ends as `errored`. The second is thrown, so that the pipeline holds the window and tries again later.
import { evaluatorModel } from "../../config/evaluators.ts";
import type { Interaction } from "../../model/interaction.ts";
import type { Judged, Verdict } from "../../model/verdict.ts";
import { shuffled } from "../../sampling/random.ts";
import { type ErrorCode, ServiceError } from "../../util/errors.ts";
import { SECOND } from "../../util/time.ts";
import type { Batch } from "../judge.ts";
import { skipUnasked } from "../sources.ts";
import { addUsage } from "../usage.ts";
import { readAnswer } from "./answer.ts";
import { type Call, callId, OUTPUT_TOKENS, settleAll } from "./checkpoint.ts";
import type { Completion, JudgeApi } from "./client.ts";
import { toFilteredVerdict } from "./content-filter.ts";
import type { Lease } from "./lease.ts";
import { buildPrompt, buildTestPrompt, type JudgePrompt } from "./prompt.ts";
import { findResultLimit } from "./record.ts";
import { promptBytes } from "./request.ts";
import type { TokenMeter } from "./token-meter.ts";

/** A call that fails this often while the endpoint answers others is errored, so that it cannot hold up its window. */
const MAX_TRIES = 3;
/** Failures that come together share one test prompt. */
const TEST_LASTS_MS = 5 * SECOND;
const PICKS_FOR_MEDIAN = 15;

const UNREAD: Verdict = {
  outcome: "missing",
  score: null,
  cause: "Its conversation could not be read from the traces.",
};
const CUT_PROMPT = "The conversation is too long for the model: its server cut the prompt. Raise its context size.";

const errored = (cause: string, code?: ErrorCode): Verdict => ({ outcome: "errored", score: null, cause, code });

/** Either the prompt or the endpoint may be the cause, and the error does not say which. */
const isAmbiguous = ({ kind, code }: ServiceError): boolean =>
  kind === "indeterminate" ||
  (kind === "permanent" && !code) ||
  code === "server_error" ||
  code === "throttled_long_prompt";

type Reply = Completion & ReturnType<typeof readAnswer>;

const isEmpty = ({ verdicts }: Reply): boolean => Object.keys(verdicts).length === 0;

/** What one call has settled, and the calls that should follow it at once. Whatever is in neither waits for a later step. */
interface Progress {
  judged?: Judged;
  next?: Call[];
}

const askSingly = ({ subject, evaluators }: Call): Call[] => evaluators.map((one) => ({ subject, evaluators: [one] }));

export class Caller {
  /** How many calls the endpoint has settled, with a verdict or with a reason that lies in the pick. */
  settled = 0;
  /** The endpoint has answered some call, if only the test prompt. */
  hasAnswered = false;

  readonly #batch: Batch;
  readonly #lease: Lease;
  readonly #meter: TokenMeter;
  readonly #api: (model: string) => JudgeApi;
  /** By model. */
  readonly #tests = new Map<string, { at: number; passed: Promise<boolean> }>();
  readonly #throttled: [Call, Interaction, ServiceError][] = [];
  #lastCallFailed = false;

  constructor(batch: Batch, lease: Lease, meter: TokenMeter, api: (model: string) => JudgeApi) {
    this.#batch = batch;
    this.#lease = lease;
    this.#meter = meter;
    this.#api = api;
  }

  async judge({ subject, evaluators }: Call): Promise<Progress> {
    const interaction = (await this.#batch.load([subject]))[0]?.interaction;
    if (!interaction) return { judged: settleAll({ subject, evaluators }, () => UNREAD) };
    const skipped = evaluators.filter((one) => skipUnasked(one, interaction));
    const call = { subject, evaluators: evaluators.filter((one) => !skipped.includes(one)) };
    const { judged, next } = call.evaluators.length > 0 ? await this.#makeCall(call, interaction) : ({} as Progress);
    if (skipped.length === 0) return { judged, next };
    const { key, verdicts } = settleAll({ subject, evaluators: skipped }, (one) => skipUnasked(one, interaction)!);
    return { judged: { ...judged, key, verdicts: { ...verdicts, ...judged?.verdicts } }, next };
  }

  /** Gives up the calls that the endpoint has turned away in several steps in a row, though it took the test prompt. */
  settleThrottled(): Judged[] {
    const { throttles } = this.#lease.state;
    return this.#throttled.flatMap(([call, interaction, { message }]) => {
      // Where other calls got through, this one may only have lost the race for the rate limit.
      const tries = this.settled > 0 ? 1 : (throttles[callId(call)] ?? 0) + 1;
      throttles[callId(call)] = Math.min(tries, MAX_TRIES - 1);
      if (tries < MAX_TRIES || !this.#tests.has(this.#model(call)) || !this.hasAnswered) return [];
      const cause = `${message} It answers shorter prompts, so this one may exceed its quota.`;
      return this.#shorten(call, interaction, cause).judged ?? [];
    });
  }

  #model({ evaluators }: Call): string {
    return evaluatorModel(evaluators[0]!, this.#batch.agent) ?? "";
  }

  async #makeCall(call: Call, interaction: Interaction): Promise<Progress> {
    const { split, halvings, throttles, outputTokens } = this.#lease.state;
    const { key } = call.subject;
    if (
      call.evaluators.length > 1 &&
      (Object.hasOwn(split, key) || !(await this.#api(this.#model(call)).takesGroups()))
    )
      return { next: askSingly(call) };

    // After a throttled call no test may follow at once, so the test comes before its last try instead.
    const isLastTry = (throttles[callId(call)] ?? 0) >= MAX_TRIES - 1;
    if (isLastTry && !(await this.#testEndpoint(call))) return {};
    try {
      const prompt = buildPrompt(call.evaluators, interaction, halvings[callId(call)]);
      const reply = await this.#ask(call, prompt, outputTokens);
      if (!reply) return {};
      this.settled++;
      if (reply.truncated) return this.#shorten(call, interaction, CUT_PROMPT);
      // llama.cpp takes a prompt that nearly fills its context, and then stops the answer short of our limit.
      const isCramped =
        reply.cutOff && isEmpty(reply) && (reply.tokens ?? Infinity) - (reply.promptTokens ?? 0) < outputTokens;
      const shorter = isCramped ? this.#shorten(call, interaction, CUT_PROMPT) : {};
      return shorter.next ? shorter : await this.#settle(call, reply);
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      if (isAmbiguous(error)) return this.#countFailure(call, interaction, error);
      if (error.kind !== "permanent") throw error;
      this.settled++;
      if (error.code === "too_long") return this.#shorten(call, interaction, error.message);
      return { judged: settleAll(call, () => errored(error.message, error.code)) };
    }
  }

  /** Has the call made again with half as much of its tool results, or errors it if they are as short as they get. */
  #shorten(call: Call, interaction: Interaction, cause: string): Progress {
    const { halvings } = this.#lease.state;
    const done = halvings[callId(call)] ?? 0;
    if (findResultLimit(interaction, done + 1) === findResultLimit(interaction, done))
      return { judged: settleAll(call, () => errored(cause, "too_long")) };
    for (const single of askSingly(call)) halvings[callId(single)] = done + 1;
    return { next: [call] };
  }

  async #settle(call: Call, { verdicts, mistakes, declined, filtered = [], cutOff }: Reply): Promise<Progress> {
    if (declined === "content_filter") return { judged: settleAll(call, (one) => toFilteredVerdict(one, filtered)) };
    if (declined) return { judged: settleAll(call, () => errored("The chat judge refused to answer.")) };
    const { split, halvings } = this.#lease.state;
    const [{ key }, api] = [call.subject, this.#api(this.#model(call))];
    const open = call.evaluators.filter(({ name }) => !Object.hasOwn(verdicts, name));
    const answered = call.evaluators.length - open.length;
    if (call.evaluators.length > 1) {
      if (answered > 1) await api.recordGroup(true);
      if (open.length > 0) split[key] = answered <= 1;
    } else if (answered === 0) {
      const verdict = cutOff
        ? errored("The chat judge reached its limit of tokens before it gave a verdict.", "cut_off")
        : errored("The chat judge's answer held no clear verdict of its own.");
      return { judged: settleAll(call, () => verdict) };
    } else if (split[key] === true) {
      split[key] = false;
      await api.recordGroup(false);
    }
    const delivery = halvings[callId(call)] ? { shortened: true } : undefined;
    return {
      judged: answered > 0 ? { key, verdicts, mistakes, delivery } : undefined,
      next: askSingly({ ...call, evaluators: open }),
    };
  }

  async #countFailure(call: Call, interaction: Interaction, error: ServiceError): Promise<Progress> {
    if (error.retryAfterMs !== undefined || error.code === "throttled_long_prompt") {
      this.#throttled.push([call, interaction, error]);
      throw error;
    }
    const { failures } = this.#lease.state;
    const earlier = failures[callId(call)] ?? 0;
    // A lone failure is common, and is simply tried again. Any further one counts only if the endpoint is working.
    const needsTest = earlier > 0 || this.#lastCallFailed;
    this.#lastCallFailed = true;
    if (needsTest && !(await this.#testEndpoint(call))) return {};
    failures[callId(call)] = earlier + 1;
    return earlier + 1 >= MAX_TRIES ? { judged: settleAll(call, () => errored(error.message)) } : {};
  }

  /** Throws if the endpoint fails on a harmless prompt too. Gives `false` if the worker stopped before it could ask. */
  #testEndpoint(call: Call): Promise<boolean> {
    const [last, at] = [this.#tests.get(this.#model(call)), this.#batch.now()];
    if (last && at < last.at + TEST_LASTS_MS) return last.passed;
    const passed = this.#send(call, buildTestPrompt(call.evaluators), OUTPUT_TOKENS.first).then(
      (completion) => completion !== undefined,
      (error: unknown) => {
        this.#lease.state.throttles = {};
        if (!(error instanceof ServiceError && error.kind === "permanent")) throw error;
        const advice = "It refuses even a short test prompt: check its spend limit and its own logs.";
        throw new ServiceError("transient", `${error.message} ${advice}`);
      },
    );
    this.#tests.set(this.#model(call), { at, passed });
    return passed;
  }

  async #ask(call: Call, prompt: JudgePrompt, outputTokens: number): Promise<Reply | undefined> {
    const completion = await this.#send(call, prompt, outputTokens);
    if (!completion) return undefined;
    const reply = { ...completion, ...readAnswer(completion.content, prompt, !completion.cutOff) };
    if (!reply.cutOff || reply.truncated || !isEmpty(reply) || outputTokens >= OUTPUT_TOKENS.raised) return reply;
    // A model with a small context refuses the higher limit, so that limit is kept only once it has helped.
    const second = await this.#ask(call, prompt, OUTPUT_TOKENS.raised).catch((error: unknown) => {
      if (error instanceof ServiceError && error.kind === "permanent") return reply;
      throw error;
    });
    if (second && !isEmpty(second)) this.#lease.state.outputTokens = OUTPUT_TOKENS.raised;
    return second;
  }

  async #send(call: Call, prompt: JudgePrompt, outputTokens: number): Promise<Completion | undefined> {
    const [model, { serviceTier }] = [this.#model(call), this.#batch.agent];
    const completion = await this.#meter.call({
      promptBytes: promptBytes(prompt),
      outputTokens,
      measureMedianBytes: () => this.#measureMedianBytes(call),
      send: () => this.#api(model).complete({ ...prompt, serviceTier }, outputTokens, this.#batch.now),
    });
    if (completion) [this.hasAnswered, this.#lastCallFailed] = [true, false];
    const { tokens = 0, promptTokens: inputTokens, cachedTokens = 0, cacheWriteTokens } = completion ?? {};
    if (inputTokens) {
      const { usage } = this.#lease.state;
      const used = { inputTokens, cachedTokens, cacheWriteTokens, outputTokens: Math.max(0, tokens - inputTokens) };
      usage[model] = addUsage([usage[model], used])!;
    }
    return completion;
  }

  async #measureMedianBytes({ evaluators }: Call): Promise<number> {
    const { subjects, id } = this.#batch;
    const some = new Set(shuffled(subjects, id).slice(0, PICKS_FOR_MEDIAN));
    const sizes = (await this.#batch.load(subjects.filter((subject) => some.has(subject))))
      .flatMap(({ interaction }) => (interaction ? promptBytes(buildPrompt(evaluators, interaction)) : []))
      .sort((a, b) => a - b);
    return sizes[Math.floor((sizes.length - 1) / 2)] ?? Infinity;
  }
}
