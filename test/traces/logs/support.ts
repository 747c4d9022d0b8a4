import { onTestFinished } from "vitest";
import { logsSource } from "../../../src/traces/sources/logs/logs-source.ts";
import { lazyCredential } from "../../../src/util/credential.ts";
import { DAY, HOUR, MINUTE } from "../../../src/util/time.ts";
import { startLogsApi } from "../../stand-ins/logs-api.ts";
import { traceId } from "../../support/builders.ts";

export const TEN = Date.parse("2026-12-01T10:00:00Z");
export const WINDOW = { from: TEN, to: TEN + HOUR };
export const SCOPE = { match: { name: "support" }, window: WINDOW, horizonMs: DAY };

export const messages = (role, content) => JSON.stringify([{ role, parts: [{ type: "text", content }] }]);
export const keyValues = (attributes) =>
  Object.entries(attributes)
    .filter(([, value]) => value !== undefined)
    .map(([key, stringValue]) => ({ key, value: { stringValue } }));

/** An OTLP span of trace `n`. */
export const aSpan = ({ n = 1, id = "a1", start = TEN + MINUTE, end = start + 900, attributes = {}, ...rest }) => ({
  traceId: traceId(n),
  spanId: id.padStart(16, "0"),
  kind: 1,
  startTimeUnixNano: `${start}000000`,
  endTimeUnixNano: `${end}000000`,
  attributes: keyValues(attributes),
  ...rest,
});

export const anAgentSpan = ({
  n = 1,
  agent = "support",
  ask = `Where is order ${n}?`,
  attributes = {},
  ...rest
} = {}) =>
  aSpan({
    n,
    name: `invoke_agent ${agent}`,
    attributes: {
      "gen_ai.operation.name": "invoke_agent",
      "gen_ai.agent.id": `${agent}:1`,
      "gen_ai.agent.name": agent,
      "gen_ai.input.messages": messages("user", ask),
      "gen_ai.output.messages": messages("assistant", "On its way."),
      ...attributes,
    },
    ...rest,
  });

export const NO_MESSAGES = { "gen_ai.input.messages": undefined, "gen_ai.output.messages": undefined };

export const aChild = ({ id = "c1", ...rest }) =>
  aSpan({ id, parentSpanId: "a1".padStart(16, "0"), name: "chat model", ...rest });

export const agentSpans = (count, rest = {}) =>
  Array.from({ length: count }, (_, i) => anAgentSpan({ n: i + 1, ...rest }));

export const byTrace = (interactions) => interactions.toSorted((a, b) => a.traceId.localeCompare(b.traceId));

export async function scanSource(source, overrides = {}) {
  const pool = [];
  const scan = await source.scan({ ...SCOPE, maxPool: 5000, earlierReads: [], ...overrides }, (one) => pool.push(one));
  return { ...scan, pool: byTrace(pool) };
}

/** A stand-in for this test, and a source that reads it through the real SDK and credential. */
export async function startLogsSource(settings = {}, sourceOptions = {}) {
  const api = await startLogsApi(settings);
  onTestFinished(() => api.close());
  const credential = lazyCredential(process.env);
  const options = { resourceId: api.resourceId, endpoint: api.url, credential, ...sourceOptions };
  const source = logsSource(options);
  return { api, options, source, scan: (overrides = {}) => scanSource(source, overrides) };
}

/** The queries that bring content, as opposed to the listing. */
export const isFetch = ({ query }) => !query.includes("hash_sha256");
