// The bodies that the Logs API sends.
import { datetimeText } from "./kusto/values.ts";

export const refusal = (status, code, message, innererror?) => ({
  status,
  body: JSON.stringify({ error: { code, message, innererror } }),
});

export const STATUS_ANSWERS = {
  401: refusal(401, "InvalidTokenError", "The provided authentication is not valid for this resource"),
  403: refusal(403, "InsufficientAccessError", "The provided credentials have insufficient access", {
    code: "AuthorizationFailedError",
    message: "The caller does not have access to read logs for this resource",
  }),
  404: refusal(404, "ResourceNotFoundError", "The resource was not found"),
  429: refusal(429, "ThrottledError", "Too many requests"),
};

/** Microsoft's page on errors gives 403, and not 401, for a token that is meant for another resource. */
export const WRONG_AUDIENCE = refusal(
  403,
  "InvalidTokenError",
  "The provided authentication is not valid for this resource",
  {
    code: "SignatureVerificationFailed",
    message: "Could not validate the request",
  },
);

export const BASIC_TABLE = refusal(400, "BadArgumentError", "The request had some invalid properties", {
  code: "UnsupportedApiQueryValidationError",
  message: "Query of Basic Logs table is not supported with this API.",
});

const partialError = (code, message) => ({
  code: "PartialError",
  message: "There were some errors when processing your query.",
  details: [{ code: "EngineError", message: "The query failed in part.", innererror: { code, message } }],
});
const TOO_LARGE = partialError("-2133196797", "Query result set has exceeded a limit (E_QUERY_RESULT_SET_TOO_LARGE)");
export const PARTIAL_ERRORS = { too_large: TOO_LARGE, partial: partialError("-2147467259", "A node did not answer") };

function formatCell(value, type) {
  if (value === null) return null;
  if (type === "datetime") return datetimeText(value);
  // A truncated property bag is not valid JSON, so it arrives as plain text.
  return type === "dynamic" && typeof value !== "string" ? JSON.stringify(value) : value;
}

/** A result that is too large is HTTP 200 with the rows so far. An `error` is also HTTP 200, with half the rows. */
export function buildResult({ columns, rows }, { maxRows, maxBytes, permissions, error }) {
  const lines = [];
  let bytes = 0;
  for (const row of error ? rows.slice(0, rows.length >> 1) : rows) {
    const line = JSON.stringify(columns.map(({ name, type }) => formatCell(row[name], type)));
    bytes += Buffer.byteLength(line);
    if (bytes > maxBytes || lines.length === maxRows) break;
    lines.push(line);
  }
  const table = `{"name":"PrimaryResult","columns":${JSON.stringify(columns)},"rows":[${lines.join()}]}`;
  const rest = JSON.stringify({ permissions, error: error ?? (lines.length < rows.length ? TOO_LARGE : undefined) });
  return { status: 200, body: `{"tables":[${table}]${rest === "{}" ? "}" : `,${rest.slice(1)}`}` };
}
