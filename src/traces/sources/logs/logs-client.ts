// The only file that knows the SDK. @azure/monitor-query is deprecated, but its successor drops the abort signal and
// loses the status of a failed call.
import type { TokenCredential } from "@azure/identity";
import { LogsQueryClient, LogsQueryResultStatus, type LogsTable } from "@azure/monitor-query";
import * as z from "zod";
import { SECOND, type Window } from "../../../util/time.ts";
import { failureOf } from "./failures.ts";
import { paced } from "./pacing.ts";

export interface LogsOptions {
  resourceId: string;
  credential: TokenCredential;
  endpoint?: string;
  audience?: string;
  /** For one query, its retries included. */
  deadlineMs?: number;
}

export interface Query {
  kql: string;
  /** In event time. It applies on top of the query's own filters. */
  timespan: Window;
}

export interface Answer {
  /** By column name. Dynamic cells are parsed where they are whole, and datetimes are dates. */
  rows: Record<string, unknown>[];
  /** Why these are only some of the rows. */
  partial?: "too_large" | "other";
  /** Tables that the service left out in silence, as the caller may not read them. */
  deniedTables: string[];
}

export interface LogsClient {
  resourceId: string;
  query(query: Query, signal?: AbortSignal): Promise<Answer>;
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

function rowsOf(table: LogsTable | undefined): Answer["rows"] {
  const names = table?.columnDescriptors.map((column) => column.name ?? "") ?? [];
  return table?.rows.map((cells) => Object.fromEntries(names.map((name, i) => [name, cells[i]]))) ?? [];
}

export function logsClient(options: LogsOptions): LogsClient {
  const { resourceId, credential, endpoint, audience, deadlineMs = DEFAULT_DEADLINE_MS } = options;
  // The SDK's own retries would go uncounted by the pacing, and would wait past the deadline.
  const client = new LogsQueryClient(credential, { endpoint, audience, retryOptions: { maxRetries: 0 } });
  const customHeaders = {
    Prefer: `wait=${Math.ceil(deadlineMs / SECOND)},include-permissions=true`,
    "Cache-Control": "no-store",
  };

  // The SDK's mapper takes each cell for a dictionary and copies it character by character, a second for every
  // megabyte, only to throw the copy away. It is needed for errors alone.
  const requestOptions = { customHeaders, shouldDeserialize: ({ status }: { status: number }) => status !== 200 };

  async function send({ kql, timespan }: Query, abortSignal: AbortSignal): Promise<Answer> {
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
    if (result.status === LogsQueryResultStatus.Success) return { rows: rowsOf(result.tables[0]), deniedTables };
    const tooLarge = error?.details?.some((one) => String(one.innererror?.code) === RESULT_SET_TOO_LARGE);
    return { rows: rowsOf(result.partialTables[0]), deniedTables, partial: tooLarge ? "too_large" : "other" };
  }

  const attempt = (query: Query) => (signal: AbortSignal) =>
    send(query, signal).catch((error: unknown) => Promise.reject(failureOf(error, resourceId)));
  return { resourceId, query: (query, signal) => paced(attempt(query), { deadlineMs, signal }) };
}
