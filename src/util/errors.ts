/** Bad usage, settings or input: the caller must change something. Exit code 2. */
export class UsageError extends Error {
  override name = "UsageError";
}

/**
 * What a failed call means for the pipeline.
 * - `setup`: a role, resource or setting is missing. Nothing happened; keep the work until someone fixes it.
 * - `transient`: nothing happened; try again later.
 * - `indeterminate`: a creating call may or may not have taken effect. Find out before trying again.
 * - `permanent`: the service will never accept this request.
 */
export type FailureKind = "setup" | "transient" | "indeterminate" | "permanent";

/** A recognised cause of a failure. Logic goes by this, never by the text of a message. */
export type ErrorCode =
  // Log Analytics
  | "wrong_resource"
  | "needs_logs_reader"
  | "needs_privileged_reader"
  | "wrong_table_plan"
  // Writing scores
  | "needs_metrics_publisher"
  // Judges
  | "wrong_project"
  | "needs_foundry_user"
  | "project_needs_logs_reader"
  | "project_needs_privileged_reader"
  | "no_deployment"
  | "no_traces"
  | "unsupported_region"
  | "incomplete_results"
  | "outdated_eval"
  | "judge_unavailable"
  | "waiting_for_cap"
  | "no_source"
  // The chat judge
  | "wrong_judge"
  | "wrong_key"
  | "needs_openai_user"
  | "quota_spent"
  | "content_filter"
  | "too_long"
  | "throttled_long_prompt"
  | "server_error"
  | "cut_off";

interface ServiceErrorOptions extends ErrorOptions {
  code?: ErrorCode;
  retryAfterMs?: number;
}

/** A call to a service failed. The message is stored and logged, so it never holds users' text. */
export class ServiceError extends Error {
  override name = "ServiceError";
  readonly kind: FailureKind;
  readonly code: ErrorCode | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(kind: FailureKind, message: string, options: ServiceErrorOptions = {}) {
    super(message, options);
    this.kind = kind;
    this.code = options.code;
    this.retryAfterMs = options.retryAfterMs;
  }
}

/** Something stored or queued is damaged, or comes from a newer release. It is left as it is. */
export class FormatError extends Error {
  override name = "FormatError";
  readonly code: "damaged" | "newer_format";

  constructor(message: string, code: FormatError["code"] = "damaged") {
    super(message);
    this.code = code;
  }
}

export const isDamaged = (error: unknown): error is FormatError =>
  error instanceof FormatError && error.code === "damaged";

export const errorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));
