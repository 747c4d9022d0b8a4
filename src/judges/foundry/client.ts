// HTTP calls to a Foundry project: the token, deadlines, paging, and what each kind of failure means.
import type { TokenCredential } from "@azure/identity";
import { APIError } from "openai";
import * as z from "zod";
import { type ErrorCode, type FailureKind, ServiceError } from "../../util/errors.ts";
import { parseRetryAfter } from "../../util/retry.ts";
import { SECOND } from "../../util/time.ts";
import { bearerTokenProvider, createOpenAiClient, describeNetworkFailure, maybe } from "../openai.ts";
import { type Category, diagnose, type Diagnosis, NEEDS_ROLE } from "./diagnosis.ts";

export const maybeText = maybe(z.string().min(1));
export const maybeWord = maybe(z.string().toLowerCase());

export const withId = z.object({ id: z.union([z.string().min(1), z.number().transform(String)]) });

interface CallPurpose {
  /** Ends the sentence "Foundry could not …". */
  doing: string;
  /** The call starts paid work, so a failure that leaves its fate open is `indeterminate`. */
  paid?: boolean;
  /** No conversation is involved, so the service's message cannot quote one and may be passed on. */
  quotable?: boolean;
  /** The call is about an eval that this endpoint has made, so the endpoint is known to be right. */
  underEval?: boolean;
}

/** Foundry answered with an error status. The client's own error is dropped, as its message may quote rows. */
export class Rejection extends ServiceError {
  status = 0;
  category: Category | undefined;
  serviceCodes: string[] = [];
}

export const isNotFound = (error: unknown): boolean =>
  error instanceof Rejection && error.status === 404 && error.kind !== "transient";

const MAX_QUOTE = 600;
const CHECK_ENDPOINT = "check AZURE_AI_PROJECT_ENDPOINT (or projectEndpoint)";

const unansweredKind = ({ paid }: CallPurpose): FailureKind => (paid ? "indeterminate" : "transient");

function classifyStatus(
  status: number,
  diagnosis: Diagnosis | undefined,
  purpose: CallPurpose,
): [FailureKind, ErrorCode?] {
  if (status === 429) return ["transient"];
  if (status >= 500 || status === 408 || status === 409) return [unansweredKind(purpose)];
  if (diagnosis?.category === "setup") return ["setup"];
  if (status === 401 || status === 403) return ["setup", "needs_foundry_user"];
  if (status === 404 || status < 400) return ["setup", "wrong_project"];
  if (status === 413) return ["permanent", "too_long"];
  // A spend limit, for one, refuses every request and finds no fault in any.
  return diagnosis?.blamesRequest ? ["permanent"] : ["permanent", "judge_unavailable"];
}

function toRejection(status: number, headers: Headers, body: unknown, purpose: CallPurpose): Rejection {
  const diagnosis = diagnose(body);
  // Foundry's own errors are JSON. Any other page comes from a gateway, and says nothing about the eval or its runs.
  const fromGateway =
    purpose.underEval && [400, 404].includes(status) && !headers.get("content-type")?.includes("json");
  const [kind, code] = fromGateway ? (["transient"] as const) : classifyStatus(status, diagnosis, purpose);
  const requestId = headers.get("apim-request-id");
  const facts = [
    `HTTP ${status}${fromGateway ? " from a gateway" : ""}`,
    diagnosis?.cause,
    code === "wrong_project" && CHECK_ENDPOINT,
    code === "needs_foundry_user" && NEEDS_ROLE,
    purpose.quotable && diagnosis?.quote && `it said ${JSON.stringify(diagnosis.quote.slice(0, MAX_QUOTE))}`,
    requestId && `request ${requestId}`,
  ];
  const message = `Foundry could not ${purpose.doing}: ${facts.filter(Boolean).join("; ")}.`;
  const options = { code: code ?? diagnosis?.code, retryAfterMs: parseRetryAfter(headers) };
  const { category, serviceCodes = [] } = diagnosis ?? {};
  return Object.assign(new Rejection(kind, message, options), { status, category, serviceCodes });
}

export function toServiceError(error: unknown, purpose: CallPurpose, timedOut: boolean): ServiceError {
  if (error instanceof APIError && typeof error.status === "number" && error.headers instanceof Headers) {
    return toRejection(error.status, error.headers, error.error, purpose);
  }
  const { kind, why } = describeNetworkFailure(error, timedOut);
  const message = `Foundry could not ${purpose.doing}: ${why}${kind === "setup" ? `; ${CHECK_ENDPOINT}` : ""}.`;
  if (kind === "setup") return new ServiceError(kind, message, { code: "wrong_project" });
  return new ServiceError(kind === "transient" ? kind : unansweredKind(purpose), message);
}

export const CALL_DEADLINE_MS = 30 * SECOND;

/** A whole list may take this many calls' deadlines. */
const DEADLINES_PER_LIST = 4;

export interface Project {
  endpoint: string;
  credential: TokenCredential;
  /** For one call, from asking for its token to the last byte of its answer. */
  deadlineMs?: number;
}

interface Call<Answer> extends CallPurpose {
  /** Segments under the base URL. */
  path: string[];
  /** The path is under the project's endpoint itself. */
  outsideOpenAi?: boolean;
  query?: Record<string, string | number | undefined>;
  body?: unknown;
  answer: z.ZodType<Answer>;
  signal?: AbortSignal;
}

/** The only use of the `openai` client for Foundry. Its plain `get` and `post` outlive the deprecated `evals` methods. */
export function foundryClient({ endpoint, credential, deadlineMs = CALL_DEADLINE_MS }: Project) {
  const root = endpoint.replace(/\/+$/, "");
  const openAi = createOpenAiClient(`${root}/openai/v1`);
  const getToken = bearerTokenProvider(credential, "Foundry");
  const deadline = () => AbortSignal.timeout(deadlineMs);

  async function send<Answer>(method: "get" | "post" | "delete", call: Call<Answer>): Promise<Answer> {
    const { query, body, signal = deadline() } = call;
    const headers = { authorization: `Bearer ${await getToken(signal)}` };
    const path = `${call.outsideOpenAi ? root : ""}/${call.path.map(encodeURIComponent).join("/")}`;
    try {
      // A signal, as the client's own timeout ends once the headers have come.
      return call.answer.parse(await openAi[method]<unknown>(path, { query, body, headers, signal }));
    } catch (error) {
      const underEval = call.path[0] === "evals" && call.path.length > 1;
      throw toServiceError(error, { ...call, underEval }, signal.aborted);
    }
  }

  /** Each element once, from the one that follows `after`. Ends early, without a `last` page, if the service only repeats itself. */
  async function* pages<Element extends { id: string }>(
    call: Call<Element>,
    after?: string,
  ): AsyncGenerator<{ elements: Element[]; last: boolean }> {
    const answer = z.object({ data: z.array(call.answer), has_more: z.boolean().nullish() });
    const giveUpAt = performance.now() + DEADLINES_PER_LIST * deadlineMs;
    const seen = new Set<string>();
    while (performance.now() < giveUpAt) {
      const { data, has_more } = await send("get", { ...call, answer, query: { ...call.query, after } });
      const elements = data.filter(({ id }) => !seen.has(id) && seen.add(id));
      const last = !has_more || data.length === 0;
      yield { elements, last };
      if (last || elements.length === 0) return;
      after = data.at(-1)?.id;
    }
    throw new ServiceError("transient", `Foundry could not ${call.doing}: the list did not end before the deadline.`);
  }

  return {
    deadline,
    pages,
    get: <Answer>(call: Call<Answer>) => send("get", call),
    post: <Answer>(call: Call<Answer>) => send("post", call),
    delete: <Answer>(call: Call<Answer>) => send("delete", call),
  };
}

export type FoundryClient = ReturnType<typeof foundryClient>;
