// What both judges share: an `openai` client that ignores the environment, a token for Azure, and the reading of answers.
import { once } from "node:events";
import type { TokenCredential } from "@azure/identity";
import OpenAI from "openai";
import type * as z from "zod";
import { isRecord } from "../util/collections.ts";
import { errorMessage, type FailureKind, ServiceError } from "../util/errors.ts";
import { OWN_JUDGE_URL } from "./own-judges.ts";

/** The client would take its address, keys, headers and logging of bodies from OPENAI_* variables. */
export function createOpenAiClient(baseURL: string, fetch?: typeof globalThis.fetch): OpenAI {
  if (baseURL.startsWith(OWN_JUDGE_URL))
    throw new ServiceError("setup", "This run belongs to a program that brings its own judge. Run that program again.");
  // No option turns this variable off, and it is read only here, synchronously.
  const customHeaders = process.env.OPENAI_CUSTOM_HEADERS;
  delete process.env.OPENAI_CUSTOM_HEADERS;
  try {
    return new OpenAI({
      baseURL,
      fetch,
      apiKey: "replaced on each call",
      adminAPIKey: null,
      organization: null,
      project: null,
      logLevel: "off",
      // Its retries would repeat a paid POST and sleep for any Retry-After. The pipeline retries instead.
      maxRetries: 0,
      fetchOptions: { redirect: "manual" },
    });
  } finally {
    if (customHeaders !== undefined) process.env.OPENAI_CUSTOM_HEADERS = customHeaders;
  }
}

/** A field of a service's answer that is absent, null or of another type reads as `undefined`. */
export const maybe = <Value>(schema: z.ZodType<Value>) => schema.optional().catch(undefined);

const SCOPE = "https://ai.azure.com/.default";

/** The token is asked for apart from the call, so that a failure here is known to have sent nothing. */
export function bearerTokenProvider(credential: TokenCredential, service: string) {
  let provider: Promise<() => Promise<string>> | undefined;
  const getToken = async () => {
    provider ??= import("@azure/identity").then((sdk) => sdk.getBearerTokenProvider(credential, SCOPE));
    return (await provider)();
  };
  return async (signal: AbortSignal): Promise<string> => {
    const token = signal.aborted
      ? undefined
      : await Promise.race([getToken(), once(signal, "abort")]).catch((error: unknown) => {
          if (error instanceof ServiceError) throw error;
          throw new ServiceError("setup", `Could not get a token for ${service}: ${errorMessage(error)}`);
        });
    if (typeof token === "string") return token;
    throw new ServiceError("transient", `No token for ${service} came before the deadline.`);
  };
}

function findNetworkCode(error: unknown): string | undefined {
  if (!isRecord(error)) return undefined;
  return typeof error.code === "string" ? error.code : findNetworkCode(error.cause);
}

/** With these, no connection was ever made, so nothing can have been created. */
const NEVER_SENT = /^(ECONNREFUSED|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;
const WRONG_ADDRESS = /^ENOTFOUND$|CERT/;

/** Why a call got no answer that could be read. */
export function describeNetworkFailure(error: unknown, timedOut: boolean): { kind: FailureKind; why: string } {
  if (timedOut) return { kind: "indeterminate", why: "no whole answer came before the deadline" };
  const code = findNetworkCode(error);
  if (code === undefined) return { kind: "indeterminate", why: "its answer was lost or could not be read" };
  if (WRONG_ADDRESS.test(code)) return { kind: "setup", why: code };
  return { kind: NEVER_SENT.test(code) ? "transient" : "indeterminate", why: `the connection failed with ${code}` };
}
