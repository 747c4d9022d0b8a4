import * as z from "zod";
import { errorMessage, ServiceError } from "../../../util/errors.ts";
import { parseRetryAfter } from "../../../util/retry.ts";

const Cause = z.object({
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
        .object({ error: z.object({ innerError: Cause }) })
        .optional()
        .catch(undefined),
    })
    .optional(),
});

const innermost = (cause: z.infer<typeof Cause>): string | undefined =>
  cause.innererror ? innermost(cause.innererror) : cause.message;

export const missingRole = (what: string, resourceId: string, cause?: unknown): ServiceError =>
  new ServiceError(
    "setup",
    `This identity may not read ${what}. Give it the role Log Analytics Reader on ${resourceId}.`,
    { cause, code: "needs_logs_reader" },
  );

export const stillPartial = (what: string): ServiceError =>
  new ServiceError("transient", `Log Analytics gave only a partial result for ${what}, even to the smallest query.`);

/** What a failed query means for the job. */
export function failureOf(error: unknown, resourceId: string): ServiceError {
  if (error instanceof ServiceError) return error;
  const options = { cause: error };
  const http = HttpError.safeParse(error).data;
  if (!http)
    return new ServiceError("transient", `Log Analytics gave no usable answer: ${errorMessage(error)}`, options);

  const { statusCode: status, response } = http;
  if (status === 403) return missingRole("the traces (HTTP 403)", resourceId, error);
  if (status === 401) {
    const advice = "Check that SPOTCHECK_LOGS_AUDIENCE suits SPOTCHECK_LOGS_ENDPOINT, and the identity's tenant.";
    return new ServiceError("setup", `Log Analytics did not accept the token (HTTP 401). ${advice}`, options);
  }
  if (status === 404) {
    const advice = "Check APPINSIGHTS_RESOURCE_ID, or the agent's appInsightsResourceId.";
    return new ServiceError("setup", `Log Analytics does not know ${resourceId} (HTTP 404). ${advice}`, {
      ...options,
      code: "wrong_resource",
    });
  }
  if (status >= 400 && status < 500 && status !== 408 && status !== 429) {
    const reason = (response?.parsedBody && innermost(response.parsedBody.error.innerError)) ?? errorMessage(error);
    // A table that the caller may not read can show as a name that the query got wrong, so the window is kept.
    const advice = `If it names a table, give this identity the role Log Analytics Reader on ${resourceId}.`;
    return new RefusedQuery("setup", `Log Analytics refused a query (HTTP ${status}): ${reason} ${advice}`, {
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

/** The service found fault with the query itself. */
export class RefusedQuery extends ServiceError {}
