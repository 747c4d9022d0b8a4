// Recognises Foundry's errors. Most come without a usable code, so this is the one place that reads their text.
import { isRecord } from "../../util/collections.ts";
import type { ErrorCode } from "../../util/errors.ts";

export const NEEDS_ROLE =
  "the identity that runs Spotcheck needs the role Foundry User on the Foundry account, not only on the project " +
  "(a new assignment takes up to 10 minutes to apply)";

export const UNSUPPORTED_REGION =
  "Foundry does not offer this safety evaluator in the project's region: take it out of evaluators, give it to the " +
  "chat judge, or use a project in a region that has it";

export type Category =
  "no_traces" | "transient" | "setup" | "permanent" | "unreadable" | "judge_parameter" | "inapplicable";

/** The first match wins. A service's message may quote a row, so it is matched and then put in our own words. */
const KNOWN: [RegExp, Category, words: string, ErrorCode?][] = [
  [
    /ApplicationInsightsAccessDenied/,
    "setup",
    "the Foundry project's identity needs the role Log Analytics Reader on Application Insights and its workspace",
    "project_needs_logs_reader",
  ],
  [
    /UnauthorizedUserAction|PermissionDenied|AuthenticationError|Error code: 40[13]/,
    "setup",
    NEEDS_ROLE,
    "needs_foundry_user",
  ],
  [
    /No trace data found/i,
    "no_traces",
    "No trace data found: check that the project is connected to this Application Insights resource, " +
      "and that its identity has the role Log Analytics Reader there",
    "no_traces",
  ],
  [
    /DeploymentNotFound|deployment(?!_name).{0,80}(not found|does not exist)/i,
    "setup",
    "the judge model's deployment was not found: check AZURE_AI_MODEL_DEPLOYMENT_NAME and judgeModel",
    "no_deployment",
  ],
  [
    /not supported (by the RAI service )?in this region|not available in this region/i,
    "permanent",
    UNSUPPORTED_REGION,
    "unsupported_region",
  ],
  [
    /tool call is currently not supported for/,
    "inapplicable",
    "the evaluator does not judge turns that use a hosted tool",
  ],
  [/deployment_name/, "judge_parameter", "the service wants the judge model as deployment_name", "outdated_eval"],
  [/MissingRequiredDataMapping/, "permanent", "an evaluator reads an input that is not mapped: check its inputs"],
  [
    /content[_ ]filter|content management policy/i,
    "permanent",
    "the judge model's content filter blocked the row: set that filter to annotate only",
    "content_filter",
  ],
  // This comes before the rate limit, because OpenAI answers 429 to a request that no wait would make room for.
  [
    /context[_ ]length|context window|Request too large/i,
    "permanent",
    "the row is too long for the judge model",
    "too_long",
  ],
  [
    /Error code: 429|rate[_ ]?limit|too ?many ?requests|quota/i,
    "transient",
    "the judge model hit its rate limit or quota",
    "judge_unavailable",
  ],
  [/Error code: 5\d\d|Connection error/, "transient", "the judge model had an error of its own", "judge_unavailable"],
  [/timed out|timeout/i, "transient", "the judge timed out"],
  [
    /Transcript does not have any user message/i,
    "unreadable",
    "Foundry saw no user message: if content is protected, the project's identity needs the role " +
      "Privileged Monitoring Data Reader",
    "project_needs_privileged_reader",
  ],
  [/(response|query)( list| string)? cannot be empty/i, "unreadable", "the query or response list cannot be empty"],
  [
    /azure_ai_trace_data_source/,
    "permanent",
    "the data source was refused: if Microsoft has renamed its type, set traceSourceType",
  ],
];

const INVALID_REQUEST = /EvalValidationFailed|ArgumentInvalid/;

/** An identifier such as `UserError`, or capitals such as `INVALID VALUE`: never a sentence. */
const CODE = /^(?:\w[\w.]{0,63}|[A-Z][A-Z ]{0,31})$/;

const MAX_DEPTH = 5;

/** The error and those nested in it, under any of the service's spellings. */
function flattenError(error: unknown, depth = 0): Record<string, unknown>[] {
  if (typeof error === "string") return [{ message: error }];
  if (!isRecord(error) || depth > MAX_DEPTH) return [];
  const nested = [error.innerError, error.inner_error, error.innererror, error.details].flat();
  return [error, ...nested.flatMap((inner) => flattenError(inner, depth + 1))];
}

const isText = (value: unknown): value is string => typeof value === "string" && value.trim() !== "";

export interface Diagnosis {
  category: Category;
  code: ErrorCode | undefined;
  /** The service's own error codes. */
  serviceCodes: string[];
  /** False where `category` is only a guess from the codes. */
  recognised: boolean;
  /** It names something in the request as its cause, so the same request can never succeed. */
  blamesRequest: boolean;
  /** Codes and our own words: safe to store and log. */
  cause: string;
  /** The service's own words, which may hold users' text. */
  quote: string;
}

/** Reads an error of a call, a run or a row. An object without code or message is no error. */
export function diagnose(error: unknown): Diagnosis | undefined {
  const parts = flattenError(error);
  const codes = parts.map(({ code }) => (typeof code === "number" ? String(code) : code)).filter(isText);
  const messages = parts.map(({ message }) => message).filter(isText);
  if (codes.length + messages.length === 0) return undefined;

  const all = [...codes, ...messages, ...parts.map(({ target }) => target).filter(isText)].join("\n");
  const [, category, words, code] = KNOWN.find(([pattern]) => pattern.test(all)) ?? [];
  const safeCodes = [...new Set(codes.filter((code) => CODE.test(code)))].slice(0, 5).join(", ");
  return {
    category: category ?? (INVALID_REQUEST.test(all) || all.includes("UserError") ? "permanent" : "transient"),
    code,
    serviceCodes: codes,
    recognised: category !== undefined,
    blamesRequest: category === undefined ? INVALID_REQUEST.test(all) : category !== "transient",
    cause: [safeCodes, words].filter(Boolean).join(": ") || "an error without a code",
    quote: [...new Set(messages)].join(" "),
  };
}
