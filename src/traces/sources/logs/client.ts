// The Logs API client: rate limits, retries, errors and permissions. This is the only file that imports the SDK.
// @azure/monitor-query is deprecated, but its successor, @azure/monitor-query-logs 1.0.0, drops the abort signal that
// deadlines need, ignores `audience`, and loses the status of a failure whose body is not JSON.
import { setTimeout as sleep } from "node:timers/promises";
import type { TokenCredential } from "@azure/identity";
import { LogsQueryClient, LogsQueryResultStatus, type LogsTable } from "@azure/monitor-query";
import PQueue from "p-queue";
import * as z from "zod";
import { errorMessage, ServiceError } from "../../../util/errors.ts";
import { parseRetryAfter } from "../../../util/retry.ts";
import { SECOND, type Window } from "../../../util/time.ts";
import { eventTimes } from "./kql.ts";

export interface LogsOptions {
  resourceId: string;
  credential: TokenCredential;
  endpoint?: string;
  audience?: string;
  /** The deadline for one query, including its retries. */
  deadlineMs?: number;
}

export interface Query {
  kql: string;
  /** The timespan is in event time, and applies on top of the query's own filters. */
  timespan: Window;
}

export interface QueryResult {
  /** Each row is keyed by column name. Dynamic cells are parsed unless truncated, and datetimes are Dates. */
  rows: Record<string, unknown>[];
  /** Set if these are only some of the rows. */
  partial?: "too_large" | "other";
  /** Tables that the service silently left out, because the caller may not read them. */
  deniedTables: string[];
}

export interface LogsClient {
  resourceId: string;
  query(query: Query, signal?: AbortSignal): Promise<QueryResult>;
}

const DEFAULT_DEADLINE_MS = 120 * SECOND;
const RESULT_SET_TOO_LARGE = "-2133196797";

const Denials = z.array(z.object({ denyTables: z.array(z.string()).nullish() })).nullish();
const Causes = z.array(z.object({ innererror: z.object({ code: z.unknown() }).nullish() })).nullish();

/** The parts of an answer that the SDK does not pass on. */
const Envelope = z.object({
  permissions: z.object({ resources: Denials, dataSources: Denials }).nullish(),
  error: z.object({ details: Causes }).nullish(),
});

function readRows(table: LogsTable | undefined): QueryResult["rows"] {
  const names = table?.columnDescriptors.map((column) => column.name ?? "") ?? [];
  return table?.rows.map((cells) => Object.fromEntries(names.map((name, i) => [name, cells[i]]))) ?? [];
}

export function createLogsClient(options: LogsOptions): LogsClient {
  const { resourceId, credential, endpoint, audience, deadlineMs = DEFAULT_DEADLINE_MS } = options;
  // The SDK's own retries would bypass our rate limit, and would wait past the deadline.
  const client = new LogsQueryClient(credential, { endpoint, audience, retryOptions: { maxRetries: 0 } });
  const customHeaders = {
    Prefer: `wait=${Math.ceil(deadlineMs / SECOND)},include-permissions=true`,
    "Cache-Control": "no-store",
  };

  // The SDK's mapper takes each cell for a dictionary and copies it character by character, a second for every
  // megabyte, only to throw the copy away. It is needed for errors alone.
  const requestOptions = { customHeaders, shouldDeserialize: ({ status }: { status: number }) => status !== 200 };

  async function send({ kql, timespan }: Query, abortSignal: AbortSignal): Promise<QueryResult> {
    let body: unknown;
    const result = await client.queryResource(
      resourceId,
      kql,
      { startTime: new Date(timespan.from), endTime: new Date(timespan.to) },
      { abortSignal, requestOptions, onResponse: (response) => void (body = response.parsedBody) },
    );
    const { permissions, error } = Envelope.parse(body);
    const denials = [...(permissions?.resources ?? []), ...(permissions?.dataSources ?? [])];
    const deniedTables = denials.flatMap((one) => one.denyTables ?? []);
    if (result.status === LogsQueryResultStatus.Success) return { rows: readRows(result.tables[0]), deniedTables };
    const tooLarge = error?.details?.some((one) => String(one.innererror?.code) === RESULT_SET_TOO_LARGE);
    return { rows: readRows(result.partialTables[0]), deniedTables, partial: tooLarge ? "too_large" : "other" };
  }

  const attempt = (query: Query) => (signal: AbortSignal) =>
    send(query, signal).catch((error: unknown) => Promise.reject(toServiceError(error, resourceId)));
  return { resourceId, query: (query, signal) => runWithRetries(attempt(query), { deadlineMs, signal }) };
}

const Cause = z.object({
  code: z.string().optional().catch(undefined),
  message: z.string().optional(),
  get innererror() {
    return Cause.optional();
  },
});

const HttpError = z.object({
  statusCode: z.number(),
  response: z
    .object({
      headers: z.custom<{ get(name: string): string | undefined }>(),
      parsedBody: z
        .object({ error: z.object({ code: z.string().optional(), innerError: Cause.optional() }) })
        .optional()
        .catch(undefined),
    })
    .optional(),
});

/** Outermost first. */
const listCauses = (cause: z.infer<typeof Cause> | undefined): z.infer<typeof Cause>[] =>
  cause ? [cause, ...listCauses(cause.innererror)] : [];

/** The service gives this code for a table on the Basic or Auxiliary plan, which only its search API reads. */
const WRONG_PLAN = "UnsupportedApiQueryValidationError";

export const missingRoleError = (what: string, resourceId: string, cause?: unknown): ServiceError =>
  new ServiceError(
    "setup",
    `This identity may not read ${what}. Give it the role Log Analytics Reader on ${resourceId}.`,
    { cause, code: "needs_logs_reader" },
  );

export const partialResultError = (what: string): ServiceError =>
  new ServiceError("transient", `Log Analytics gave only a partial result for ${what}, even to the smallest query.`);

/** Classifies a failed query for the pipeline, and says what to fix. */
export function toServiceError(error: unknown, resourceId: string): ServiceError {
  if (error instanceof ServiceError) return error;
  const options = { cause: error };
  const http = HttpError.safeParse(error).data;
  if (!http)
    return new ServiceError("transient", `Log Analytics gave no usable answer: ${errorMessage(error)}`, options);

  const { statusCode: status, response } = http;
  const causes = listCauses(response?.parsedBody?.error.innerError);
  const codes = [response?.parsedBody?.error.code, ...causes.map(({ code }) => code)];
  if (status === 401 || codes.includes("InvalidTokenError")) {
    const advice = "Check that SPOTCHECK_LOGS_AUDIENCE suits SPOTCHECK_LOGS_ENDPOINT, and the identity's tenant.";
    return new ServiceError("setup", `Log Analytics did not accept the token (HTTP ${status}). ${advice}`, options);
  }
  if (status === 403) return missingRoleError("the traces (HTTP 403)", resourceId, error);
  if (codes.includes(WRONG_PLAN)) {
    const advice = "Put AppRequests and AppDependencies on the Analytics plan.";
    const message = `Log Analytics cannot query a table on the Basic or Auxiliary plan (HTTP ${status}). ${advice}`;
    return new RejectedQueryError("setup", message, { ...options, code: "wrong_table_plan" });
  }
  if (status === 404) {
    const advice = "Check APPINSIGHTS_RESOURCE_ID, or the agent's appInsightsResourceId.";
    return new ServiceError("setup", `Log Analytics does not know ${resourceId} (HTTP 404). ${advice}`, {
      ...options,
      code: "wrong_resource",
    });
  }
  if (status >= 400 && status < 500 && status !== 408 && status !== 429) {
    const reason = causes.at(-1)?.message ?? errorMessage(error);
    // A table that the caller may not read can be reported as an unknown name. `setup` keeps the window for a retry.
    const advice = `If it names a table, give this identity the role Log Analytics Reader on ${resourceId}.`;
    return new RejectedQueryError("setup", `Log Analytics refused a query (HTTP ${status}): ${reason} ${advice}`, {
      ...options,
      code: "needs_logs_reader",
    });
  }
  // The SDK's message may quote the body, and the body of a broken 200 holds users' text.
  return new ServiceError("transient", `Log Analytics is busy or failing (HTTP ${status}).`, {
    ...(status !== 200 && options),
    retryAfterMs: parseRetryAfter(response?.headers),
  });
}

/** The service rejected the query itself. */
export class RejectedQueryError extends ServiceError {}

const MAX_ATTEMPTS = 4;
const FIRST_WAIT_MS = 500;

/**
 * The service allows an identity 5 queries at once and 200 in 30 seconds, so all sources in the process share this
 * queue. A scan queues one query at a time, so first come, first served is fair. The extra second allows for clock
 * jitter.
 */
const queue = new PQueue({ concurrency: 5, intervalCap: 200, interval: 31 * SECOND, strict: true });

interface Limits {
  deadlineMs: number;
  signal: AbortSignal | undefined;
}

/**
 * This is the only layer that retries. A query waits for its retry outside the queue, so that it blocks no other. Its
 * time in the queue does not count against its deadline.
 */
export async function runWithRetries<T>(attempt: (signal: AbortSignal) => Promise<T>, limits: Limits): Promise<T> {
  const { signal } = limits;
  let leftMs = limits.deadlineMs;
  const deadlineError = (retryAfterMs?: number): ServiceError =>
    new ServiceError("transient", "Log Analytics did not answer before the deadline.", { retryAfterMs });

  for (let attempts = 1; ; attempts++) {
    const request = new AbortController();
    let started = 0;
    try {
      const start = () => ((started = performance.now()), attempt(request.signal));
      return await queue.add(start, { signal, timeout: leftMs });
    } catch (error) {
      request.abort();
      // An attempt always fails with a ServiceError, so any other error means that the queue gave it up.
      if (!(error instanceof ServiceError)) throw deadlineError();
      const waitMs = error.retryAfterMs ?? FIRST_WAIT_MS * 2 ** (attempts - 1) * (0.5 + Math.random());
      leftMs -= performance.now() - started + waitMs;
      if (error.kind !== "transient" || attempts === MAX_ATTEMPTS || leftMs <= 0) throw error;
      await sleep(waitMs, undefined, { signal }).catch(() => Promise.reject(deadlineError(error.retryAfterMs)));
    }
  }
}

/** A query that reads the traces table is given as a function, so that it can be asked for without that table. */
export type RunQuery = (kql: string | ((withEvents: boolean) => string)) => Promise<QueryResult>;

const SPAN_TABLE = /^(app)?(requests|dependencies)$/i;
const EVENT_TABLE = /^(app)?(traces|exceptions)$/i;

const EVENTS_DENIED =
  "This identity may not read the traces table or the exceptions table, so messages that an agent logs as events are " +
  "missing, and a pause may count as a crash. Give it the role Log Analytics Reader on the Application Insights resource.";

const EVENTS_ON_WRONG_PLAN =
  "The table AppTraces or AppExceptions is on the Basic or Auxiliary plan, which cannot be queried, so messages that an agent logs " +
  "as events are missing, and a pause may count as a crash. If your agents do either, put both on the Analytics plan.";

/**
 * Returns a function that runs the queries of one read. A table that the caller may not read looks empty, so it checks
 * the permissions of each result: a denied span table is an error, and a denied event table is added to `notes`.
 */
export function createQueryRunner(
  client: LogsClient,
  ingested: Window,
  signal?: AbortSignal,
): { runQuery: RunQuery; notes: Set<string> } {
  const timespan = eventTimes(ingested.from, Math.max(ingested.to, Date.now()));
  const notes = new Set<string>();
  const send = (kql: string) => client.query({ kql, timespan }, signal);

  /** The error does not name the table, so only a query that succeeds without it shows that it was the cause. */
  async function sendWithEvents(build: (withEvents: boolean) => string): Promise<QueryResult> {
    if (notes.has(EVENTS_ON_WRONG_PLAN)) return send(build(false));
    return send(build(true)).catch(async (error: unknown) => {
      if (!(error instanceof ServiceError && error.code === "wrong_table_plan")) throw error;
      const result = await send(build(false));
      notes.add(EVENTS_ON_WRONG_PLAN);
      return result;
    });
  }

  const runQuery: RunQuery = async (kql) => {
    const result = await (typeof kql === "string" ? send(kql) : sendWithEvents(kql));
    const denied = result.deniedTables.find((table) => SPAN_TABLE.test(table));
    if (denied) throw missingRoleError(`the table ${denied}`, client.resourceId);
    if (result.deniedTables.some((table) => EVENT_TABLE.test(table))) notes.add(EVENTS_DENIED);
    return result;
  };
  return { runQuery, notes };
}
