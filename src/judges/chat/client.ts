// Calls an OpenAI-compatible chat endpoint: signs in, learns which request fields it refuses, and names each failure.
// An endpoint's error message may quote the prompt or the key, so it is matched here and never passed on.
import type { TokenCredential } from "@azure/identity";
import { APIError } from "openai";
import * as z from "zod";
import { readDocument } from "../../storage/documents.ts";
import type { Store } from "../../storage/store.ts";
import { isRecord } from "../../util/collections.ts";
import { digest } from "../../util/digest.ts";
import { type ErrorCode, type FailureKind, ServiceError } from "../../util/errors.ts";
import { parseRetryAfter } from "../../util/retry.ts";
import { asText } from "../../util/text.ts";
import { MINUTE, SECOND } from "../../util/time.ts";
import { bearerTokenProvider, createOpenAiClient, describeNetworkFailure, maybe } from "../openai.ts";
import { findFilteredCategories } from "./content-filter.ts";
import {
  buildBody,
  type Capabilities,
  capabilitiesDocument,
  capabilitiesSchema,
  type Fallback,
  findFallback,
  type Prompt,
  promptBytes,
} from "./request.ts";
import { createTruncationDetector } from "./truncation.ts";

/** Slow enough for a local model, and short enough that a queue function still ends well within its timeout. */
const CALL_DEADLINE_MS = 2 * MINUTE;
/** The flex tier queues its calls. Two of these in a row still end within the function's timeout. */
const FLEX_DEADLINE_MS = 4 * MINUTE;
const MAX_FAILED_GROUPS = 3;
const SETUP_FAULT_MS = MINUTE;

const AZURE_HOST = /\.(openai|services\.ai|cognitiveservices)\.azure\.com$/;

export const isAzureOpenAi = (url: string): boolean =>
  url.startsWith("https:") && AZURE_HOST.test(new URL(url).hostname);

export interface Completion {
  content: string;
  /** The model reached its limit of tokens. */
  cutOff: boolean;
  /** Why the endpoint answered without giving a verdict. */
  declined?: "content_filter" | "refusal";
  /** The categories, by the endpoint's names, for which its content filter blocked the prompt or the answer. */
  filtered?: string[];
  /** The server dropped a part of the prompt and answered on the rest. */
  truncated?: boolean;
  promptTokens?: number;
  /** The part of `promptTokens` that was read from the provider's cache. */
  cachedTokens?: number;
  cacheWriteTokens?: number;
  tokens?: number;
}

export interface ChatApi {
  /**
   * Asks the model, for at most a token for each byte of the prompt plus `maxTokens`. A failure is a `ServiceError`.
   * Only an `indeterminate` one may have been billed.
   */
  complete(prompt: Prompt, maxTokens: number, now: () => number): Promise<Completion>;
}

/** Also remembers whether the model can answer several questions in one call. */
export interface JudgeApi extends ChatApi {
  takesGroups(): Promise<boolean>;
  recordGroup(wasAnswered: boolean): Promise<void>;
}

export interface ChatEndpoint {
  url: string;
  model: string;
  key?: string;
  credential: TokenCredential;
  /** The endpoint is known to be Azure's, whatever its host. */
  signIn?: true;
  deadlineMs?: number;
}

const errorSchema = z
  .object({
    message: z.string().catch(""),
    code: z.unknown().optional(),
    type: maybe(z.string()),
    param: maybe(z.string()),
  })
  .catch(({ value }) => ({ message: typeof value === "string" ? value : "" }));
type EndpointError = z.infer<typeof errorSchema>;

const messageSchema = z.object({
  content: z.unknown().optional(),
  refusal: maybe(z.string()),
  tool_calls: maybe(z.array(z.object({ function: z.object({ arguments: z.unknown() }) }))),
  reasoning_content: maybe(z.string()),
});

/** A server may send the answer in blocks or already parsed, or enforce the schema through a tool or in its reasoning. */
function readAnswerText({ content, tool_calls = [], reasoning_content = "" }: z.infer<typeof messageSchema>): string {
  const readBlock = (block: unknown): string =>
    isRecord(block) && "type" in block
      ? asText(block.type).endsWith("text")
        ? asText(block.text)
        : ""
      : asText(block);
  const text = [content ?? [], tool_calls.map((call) => call.function.arguments)].flat().map(readBlock).join("");
  return text.trim() || (/^\s*\{.*\}\s*$/s.test(reasoning_content) ? reasoning_content : "");
}

const completionSchema = z.object({
  error: z.unknown().optional(),
  choices: maybe(
    z.array(
      z.object({
        finish_reason: maybe(z.string()),
        error: z.unknown().optional(),
        content_filter_results: z.unknown().optional(),
        message: maybe(messageSchema),
      }),
    ),
  ),
  usage: maybe(
    z
      .object({
        prompt_tokens: z.int(),
        completion_tokens: z.int(),
        total_tokens: z.int(),
        prompt_tokens_details: maybe(z.object({ cached_tokens: maybe(z.int()), cache_write_tokens: maybe(z.int()) })),
      })
      .partial(),
  ),
});

/** The client keeps only a top-level `error`. Gemini puts its error in an array, and some servers use no wrapper. */
const fetchWithWrappedErrors: typeof fetch = async (input, init) => {
  const response = await fetch(input, init);
  if (response.status < 400) return response;
  const body: unknown = [await response.json().catch(() => undefined)].flat()[0];
  const error = isRecord(body) ? (body.error ?? { message: JSON.stringify(body.detail), ...body }) : undefined;
  return new Response(JSON.stringify({ error }), response);
};

/** OpenAI answers 429 to a request that is larger than a minute's whole allowance of tokens, however long one waits. */
const OVER_RATE_LIMIT = /^Request too large|: Request too large for/;
const TOO_LONG =
  /context[_ ](length|size|window)|maximum context|prompt is too long|too many tokens|token count.*exceeds/i;
const FILTERED = /content_filter|content_policy|content management policy|ResponsibleAIPolicy|moderation/i;

/** The endpoint answered with an error. */
export class ChatRejection extends ServiceError {
  body: EndpointError = { message: "" };
  filtered: string[] = [];
}

function classify(status: number, error: EndpointError, usesIdentity: boolean): [FailureKind, string, ErrorCode?] {
  const codes = `${asText(error.code)} ${error.type}`;
  const all = `${codes} ${error.message}`;
  // OpenAI's by its code, since Gemini has the same words for its per-minute limit. Anthropic's is a 400 with no code.
  if (status === 402 || codes.includes("insufficient_quota") || error.message.startsWith("Your credit balance is")) {
    return ["setup", "its quota or credit is spent, and waiting will not help: add some", "quota_spent"];
  }
  if (OVER_RATE_LIMIT.test(error.message))
    return ["permanent", "the conversation is too long for the model's limit of tokens a minute", "too_long"];
  if (status === 429) return ["transient", "it is at its rate limit"];
  if (status === 400 && /service.tier/i.test(`${error.param} ${error.message}`))
    return ["setup", "the model does not offer that tier: change serviceTier, or leave it out"];
  if (status !== 401 && FILTERED.test(all))
    return ["permanent", "its content filter blocked the conversation", "content_filter"];
  if (status === 413 || TOO_LONG.test(all))
    return ["permanent", "the conversation is too long for the model", "too_long"];
  if (status === 401 || status === 403 || /API key not valid|invalid_api_key/i.test(all)) {
    return usesIdentity
      ? [
          "setup",
          "Spotcheck's identity needs the role Cognitive Services OpenAI User on the account",
          "needs_openai_user",
        ]
      : ["setup", "the key is wrong, missing or lacks access: check SPOTCHECK_JUDGE_KEY", "wrong_key"];
  }
  if (
    status < 400 ||
    status === 404 ||
    status === 405 ||
    error.param === "model" ||
    codes.includes("model_not_found")
  ) {
    return [
      "setup",
      "no such model or route: check SPOTCHECK_JUDGE_MODEL, and SPOTCHECK_JUDGE_URL, which mostly ends in /v1",
      "wrong_judge",
    ];
  }
  // The model behind a gateway that timed out may have finished, and been billed.
  if (status === 408 || status === 504) return ["indeterminate", "it timed out"];
  return status >= 500 || status === 409
    ? ["transient", "it had an error of its own", "server_error"]
    : ["permanent", "it refused the request"];
}

function connect({ url, key, credential, signIn, deadlineMs }: ChatEndpoint) {
  const openAi = createOpenAiClient(url, fetchWithWrappedErrors);
  const isAzure = signIn ?? isAzureOpenAi(url);
  const getToken = isAzure && !key ? bearerTokenProvider(credential, "the chat judge") : undefined;
  const fail = (kind: FailureKind, why: string, code?: ErrorCode) =>
    new ServiceError(kind, `The chat judge failed: ${why}.`, { code });

  /** Without `headers`, the error came in the body of a 200, after generation had begun. */
  function reject(status: number, given: unknown, headers?: Headers): ChatRejection {
    const body = errorSchema.parse(given);
    const [kind, why, code] = classify(status, body, getToken !== undefined);
    const options = { code, retryAfterMs: parseRetryAfter(headers) };
    const mayBeBilled = code === "server_error" && !headers;
    const message = `The chat judge answered HTTP ${status}: ${why}.`;
    const rejection = new ChatRejection(mayBeBilled ? "indeterminate" : kind, message, options);
    return Object.assign(rejection, { body, filtered: findFilteredCategories(given) });
  }

  async function send(method: "get" | "post", path: string, body?: { service_tier?: string }): Promise<unknown> {
    const usualMs = body?.service_tier === "flex" ? FLEX_DEADLINE_MS : CALL_DEADLINE_MS;
    const signal = AbortSignal.timeout(deadlineMs ?? usualMs);
    const bearer = isAzure ? await getToken?.(signal) : key;
    const headers = { authorization: bearer ? `Bearer ${bearer}` : null, "api-key": (isAzure && key) || null };
    try {
      return await openAi[method]<unknown>(path, { body, headers, signal });
    } catch (error) {
      if (error instanceof APIError && typeof error.status === "number" && error.headers instanceof Headers) {
        throw reject(error.status, error.error, error.headers);
      }
      const { kind, why } = describeNetworkFailure(error, signal.aborted);
      throw kind === "setup" ? fail(kind, `${why}; check SPOTCHECK_JUDGE_URL`, "wrong_judge") : fail(kind, why);
    }
  }

  async function post(body: ReturnType<typeof buildBody>): Promise<Completion> {
    const { error, choices, usage } = completionSchema.catch({}).parse(await send("post", "/chat/completions", body));
    const choice = choices?.[0];
    // OpenRouter reports a failure after generation has begun as a 200.
    const late = error ?? choice?.error;
    if (late) throw reject(isRecord(late) && typeof late.code === "number" ? late.code : 500, late);
    if (!choices) throw fail("setup", "its answer is no chat completion; check SPOTCHECK_JUDGE_URL", "wrong_judge");
    const { prompt_tokens: promptTokens, completion_tokens: completionTokens = 0, total_tokens: total } = usage ?? {};
    return {
      content: readAnswerText(choice?.message ?? {}),
      cutOff: choice?.finish_reason === "length",
      declined:
        choice?.finish_reason === "content_filter"
          ? "content_filter"
          : choice?.message?.refusal
            ? "refusal"
            : undefined,
      filtered: findFilteredCategories(choice?.content_filter_results),
      promptTokens,
      cachedTokens: usage?.prompt_tokens_details?.cached_tokens,
      cacheWriteTokens: usage?.prompt_tokens_details?.cache_write_tokens,
      tokens: total ?? (promptTokens && promptTokens + completionTokens),
    };
  }

  return { send, post };
}

/** The record of the longest prompt is rounded up by this factor, so that it is seldom written. */
const LONGEST_PROMPT_MARGIN = 1.1;

/** A wrong setting, a rate limit or a refused connection would meet any other call in the same way. */
const affectsAllCalls = ({ kind, code }: ServiceError): boolean =>
  kind === "setup" || (kind === "transient" && code !== "server_error");

export function chatApi(endpoint: ChatEndpoint, state: Store): JudgeApi {
  const { post } = connect(endpoint);
  const key = `judges/${digest([endpoint.url, endpoint.model])}.json`;
  const truncation = createTruncationDetector();
  let capabilities: Capabilities | undefined;
  let isReachable = false;
  /** Until then, the calls of every window fail at once with this error. */
  let pause: { error: ServiceError; until: number } | undefined;
  let firstCalls: Promise<unknown> = Promise.resolve();

  async function recall(): Promise<Capabilities> {
    const stored = capabilities ?? (await readDocument(state, key, capabilitiesDocument))?.value;
    return (capabilities ??= stored ?? capabilitiesSchema.parse({}));
  }

  async function learn(changes: Partial<Capabilities>): Promise<void> {
    capabilities = capabilitiesSchema.parse({ ...capabilities, ...changes });
    // If this write fails, a later process learns the same again. That is better than losing a paid answer.
    await state.write(key, JSON.stringify(capabilities)).catch(() => {});
  }

  function recordFailure(error: ServiceError, now: number): void {
    isReachable ||= !affectsAllCalls(error);
    if (error.kind === "permanent") return;
    const until = now + (error.kind === "setup" ? SETUP_FAULT_MS : (error.retryAfterMs ?? (isReachable ? 0 : SECOND)));
    if (until > (pause?.until ?? 0)) pause = { error, until };
  }

  /** Sends the prompt, and after each refusal that one of our options may have caused, sends it without that option. */
  async function negotiate(prompt: Prompt, maxTokens: number, known: Capabilities): Promise<Completion> {
    let options = { ...known, maxTokens };
    let needed = {};
    let last: (Fallback & { error: string }) | undefined;
    for (;;) {
      try {
        const completion = await post(buildBody(endpoint.model, prompt, options));
        if (last) await learn({ ...needed, ...last.change });
        return completion;
      } catch (error) {
        if (!(error instanceof ChatRejection)) throw error;
        // An earlier change is remembered only if the endpoint named its option, and then objected to something else.
        if (last?.isNamed && last.error !== error.body.message) needed = { ...needed, ...last.change };
        const fallback = findFallback(options, error);
        if (!fallback) throw error;
        last = { ...fallback, error: error.body.message };
        options = { ...options, ...fallback.change };
      }
    }
  }

  async function ask(prompt: Prompt, maxTokens: number, now: () => number): Promise<Completion> {
    if (pause && now() < pause.until) {
      const { error, until } = pause;
      throw error.kind === "setup"
        ? error
        : new ServiceError("transient", error.message, { retryAfterMs: until - now() });
    }
    const known = await recall();
    const bytes = promptBytes(prompt);
    try {
      const completion = await negotiate(prompt, maxTokens, known);
      isReachable = true;
      const { longestPrompt, cacheBreakpoint } = await recall();
      if (bytes > longestPrompt) await learn({ longestPrompt: Math.ceil(bytes * LONGEST_PROMPT_MARGIN) });
      // A deployment's name need not tell its model, and other servers refuse these fields, so the bill decides.
      if (completion.cacheWriteTokens && cacheBreakpoint === undefined) await learn({ cacheBreakpoint: true });
      return completion;
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      const rejection = error instanceof ChatRejection ? error : undefined;
      if (rejection?.code === "content_filter")
        return { content: "", cutOff: false, declined: "content_filter", filtered: rejection.filtered, tokens: 0 };
      const isThrottled = rejection?.kind === "transient" && !rejection.code;
      recordFailure(error, now());
      // Azure words a request that exceeds the deployment's whole quota like any other 429.
      if (!isThrottled || bytes <= (await recall()).longestPrompt) throw error;
      const { message, retryAfterMs } = error;
      throw new ServiceError("transient", message, { code: "throttled_long_prompt", retryAfterMs });
    }
  }

  async function complete(prompt: Prompt, maxTokens: number, now: () => number): Promise<Completion> {
    const completion = await ask(prompt, maxTokens, now);
    let { tokens, promptTokens = 0 } = completion;
    const outputTokensLeft = Math.max(1, maxTokens - ((tokens ?? promptTokens) - promptTokens));
    const truncated = await truncation.check(prompt, promptTokens, async (longer) => {
      const second = await ask(longer, outputTokensLeft, now).catch(() => undefined);
      tokens &&= tokens + (second?.tokens ?? 0);
      promptTokens += second?.promptTokens ?? 0;
      return second?.promptTokens;
    });
    return { ...completion, tokens, promptTokens, truncated };
  }

  return {
    // The first calls go one at a time, so that only one of them meets a wrong key or a field that is refused.
    async complete(...call) {
      const first = firstCalls.then(() => (isReachable ? undefined : complete(...call)));
      firstCalls = first.catch(() => {});
      return (await first) ?? complete(...call);
    },
    takesGroups: async () => (await recall()).failedGroups < MAX_FAILED_GROUPS,
    async recordGroup(wasAnswered) {
      const { failedGroups } = await recall();
      if (!wasAnswered || failedGroups > 0) await learn({ failedGroups: wasAnswered ? 0 : failedGroups + 1 });
    },
  };
}

/** The names of the endpoint's models, which cost nothing to list. */
export async function listModels(endpoint: ChatEndpoint): Promise<string[]> {
  const list = z.object({ data: z.array(z.object({ id: z.string() })) });
  return list.safeParse(await connect(endpoint).send("get", "/models")).data?.data.map(({ id }) => id) ?? [];
}
