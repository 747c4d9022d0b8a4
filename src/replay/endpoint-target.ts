// Asks a model behind an OpenAI-compatible endpoint for its next message.
import { setTimeout as sleep } from "node:timers/promises";
import { APIError } from "openai";
import * as z from "zod";
import { describeNetworkFailure, createOpenAiClient } from "../judges/openai.ts";
import { toContextMessages } from "../model/interaction.ts";
import { joinText } from "../traces/formats/messages.ts";
import { ServiceError } from "../util/errors.ts";
import { backoffMs, parseRetryAfter } from "../util/retry.ts";
import { MINUTE, SECOND } from "../util/time.ts";
import type { Reply } from "./attempt.ts";
import { type Case, type CaseMessage, chatMessageSchema } from "./case.ts";

/** Gives the target's next messages after `messages`. It throws where the fault is not the target's own. */
export type Target = (one: Case, messages: CaseMessage[]) => Promise<Reply>;

const completionSchema = z.object({ choices: z.tuple([z.object({ message: chatMessageSchema })], z.unknown()) });

/** A rate limit is waited out for some minutes. A server's error is tried twice more, and then counts as a crash. */
const TRIES = { rateLimit: 12, error: 3 };

const SETUP_FAULTS = new Map([
  [401, "set SPOTCHECK_TARGET_KEY to its key"],
  [402, "its credit is spent"],
  [403, "check SPOTCHECK_TARGET_KEY"],
  [404, "check --target-model, and --target-url, which mostly ends in /v1"],
  [405, "check --target-url, which mostly ends in /v1"],
]);

export function buildRequest({ instructions, context, tools }: Case, messages: CaseMessage[]) {
  const system = [instructions, ...toContextMessages(context).map(({ parts }) => joinText(parts))].filter(Boolean);
  return {
    messages: [...(system.length > 0 ? [{ role: "system", content: system.join("\n\n") }] : []), ...messages],
    tools: tools?.length ? tools : undefined,
  };
}

export function endpointTarget(endpoint: {
  url: string;
  model: string;
  key: string | undefined;
  timeoutMs: number;
}): Target {
  const { url, model, key, timeoutMs } = endpoint;
  const client = createOpenAiClient(url);
  const headers = { authorization: key ? `Bearer ${key}` : null };
  const stop = (why: string) => new ServiceError("setup", `The target ${why}. Repeat the command to go on from here.`);
  return async (one, messages) => {
    for (let tries = 1; ; tries++) {
      const signal = AbortSignal.timeout(timeoutMs);
      let waitMs: number | undefined;
      try {
        const body = { model, ...buildRequest(one, messages) };
        const answer = await client.post<unknown>("/chat/completions", {
          body,
          headers,
          signal,
          timeout: 2 * timeoutMs,
        });
        const message = completionSchema.safeParse(answer).data?.choices[0].message;
        return message ? { messages: [message] } : { failure: "its answer was no chat completion", isRefusal: true };
      } catch (error) {
        if (signal.aborted) return { failure: `it gave no answer in ${timeoutMs / SECOND} s` };
        const status = error instanceof APIError && typeof error.status === "number" ? error.status : undefined;
        if (status === undefined) {
          const { kind, why } = describeNetworkFailure(error, false);
          if (tries >= TRIES.error && kind === "indeterminate") return { failure: why };
          if (tries >= TRIES.error) throw stop(`cannot be reached: ${why}`);
        } else {
          const { code, headers: given } = error as APIError;
          const advice = SETUP_FAULTS.get(code === "insufficient_quota" ? 402 : status < 400 ? 405 : status);
          if (advice) throw stop(`answered HTTP ${status}: ${advice}`);
          const isBusy = status === 429 || status === 503;
          if (isBusy && tries >= TRIES.rateLimit) throw stop(`keeps answering HTTP ${status}`);
          if (!isBusy && (status < 500 || tries >= TRIES.error))
            return { failure: `it answered HTTP ${status}`, isRefusal: status < 500 };
          waitMs = parseRetryAfter(given);
        }
      }
      await sleep(Math.min(MINUTE, waitMs ?? backoffMs(tries, SECOND / 4, MINUTE)));
    }
  };
}
