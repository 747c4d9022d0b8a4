// The Logs query API of one Application Insights resource, over TLS on loopback.
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { sumBy } from "../../src/util/collections.ts";
import { MINUTE, SECOND } from "../../src/util/time.ts";
import { loopbackCertificate } from "./certificate.ts";
import { INGESTED_AT, KustoError, runKusto } from "./kusto/run-kusto.ts";
import { SCHEMAS } from "./kusto/schemas.ts";
import { BASIC_TABLE, PARTIAL_ERRORS, refusal, buildResult, STATUS_ANSWERS, WRONG_AUDIENCE } from "./logs-answers.ts";
import { CONTENT_COLUMNS, ingested, rowsOfSpan } from "./logs-rows.ts";
import { serve } from "./loopback.ts";
import { audienceOf } from "./token.ts";

const GROUP = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/agents";
const WORKSPACE_NAMES = {
  requests: "AppRequests",
  dependencies: "AppDependencies",
  traces: "AppTraces",
  exceptions: "AppExceptions",
  customEvents: "AppEvents",
};

const DEFAULTS = {
  resourceId: `${GROUP}/providers/Microsoft.Insights/components/agents`,
  audience: "https://api.loganalytics.io",
  /** "readable"; "absent"; "protected", which gives no rows and no error; "refused", which fails any query on it. */
  contentTable: "readable",
  /** The content table's real column names are unconfirmed. */
  renameContentColumn: (name) => name,
  /** Tables that the caller may not read. They look empty. */
  deniedTables: [],
  /** Tables on the Basic plan. A query that reads one is refused, in a fuzzy union too. */
  basicTables: [],
  maxRows: 500_000,
  maxBytes: 64_000_000,
  queriesPer30Seconds: 200,
  /** A clock for the data: rows ingested after it cannot be seen yet. */
  now: undefined,
};

const Body = z.strictObject({
  query: z.string().min(1),
  timespan: z
    .string()
    .transform((timespan) => timespan.split("/"))
    .pipe(z.tuple([z.iso.datetime(), z.iso.datetime()]))
    .transform((ends) => ends.map(Date.parse))
    .optional(),
});
const PREFERENCE = /^(wait=([1-9]\d?|[1-5]\d\d|600)|include-permissions=true)$/;

function buildContentTable(rows, { contentTable, renameContentColumn: rename }) {
  if (contentTable === "absent") return {};
  const texts = ["operation_Id", "operation_ParentId", "id", ...Object.values(CONTENT_COLUMNS)];
  const schema = `(timestamp:datetime, ${texts.map((name) => `${rename(name)}:string`).join(", ")})`;
  const table = {
    schema,
    get rows() {
      if (contentTable === "refused") throw new KustoError("Failed to resolve table expression named 'genAIContent'");
      const renamed = (row) => ({ ...row, ...Object.fromEntries(texts.map((name) => [rename(name), row[name]])) });
      // Nothing confirms that this table has an ingestion time, so here it has none.
      return contentTable === "protected" ? [] : rows.map((row) => ({ ...renamed(row), [INGESTED_AT]: undefined }));
    },
  };
  return { genAIContent: table };
}

/** The request's timespan applies on top of the query's own filters. */
function buildTables(stored, settings, [from, to] = [-Infinity, Infinity]) {
  const now = settings.now?.() ?? Infinity;
  const visible = (name) =>
    settings.deniedTables.includes(name)
      ? []
      : stored[name].filter((row) => row.timestamp >= from && row.timestamp <= to && row[INGESTED_AT] <= now);
  const tables = Object.entries(SCHEMAS).map(([name, schema]) => [name, { schema, rows: visible(name) }]);
  return { ...Object.fromEntries(tables), ...buildContentTable(visible("genAIContent"), settings) };
}

function buildPermissions({ resourceId, deniedTables }) {
  const workspace = `${GROUP}/providers/Microsoft.OperationalInsights/workspaces/agents`;
  const denyTables = deniedTables.map((name) => WORKSPACE_NAMES[name] ?? "AppGenAIContent");
  return {
    resources: [{ resourceId, dataSources: [workspace] }],
    dataSources: [{ resourceId: workspace, ...(denyTables.length > 0 && { denyTables }) }],
  };
}

function findRefusal(request, settings) {
  const [, resourceId] = /^\/v1(\/subscriptions\/.*)\/query$/.exec(request.url) ?? [];
  if (request.method !== "POST" || !resourceId) return refusal(404, "PathNotFoundError", "The path does not exist");
  if (audienceOf(request) !== settings.audience) return audienceOf(request) ? WRONG_AUDIENCE : STATUS_ANSWERS[401];
  if (resourceId.toLowerCase() !== settings.resourceId.toLowerCase()) return STATUS_ANSWERS[404];
  if (!request.headers["content-type"]?.startsWith("application/json")) return refusal(415, "BadType", "Send JSON");
  const odd = request.headers.prefer?.split(/,\s*/).find((one) => !PREFERENCE.test(one));
  return odd === undefined ? undefined : refusal(400, "BadArgumentError", `Unknown preference ${odd}`);
}

/** `options` override DEFAULTS; change `settings` to alter them later. */
export async function startLogsApi(options = {}) {
  const settings = { ...DEFAULTS, ...options };
  const stored = Object.fromEntries([...Object.keys(SCHEMAS), "genAIContent"].map((name) => [name, []]));
  const [requests, faults, cache] = [[], [], new Map()];
  let running = 0;

  function evaluate(seen, fault) {
    const { query, timespan, headers } = seen;
    if (settings.basicTables.some((table) => new RegExp(`\\b${String(table)}\\s+\\| `).test(query))) return BASIC_TABLE;
    const key = JSON.stringify([query, timespan]);
    const cacheable = headers["cache-control"] !== "no-store";
    const age = performance.now() - cache.get(key)?.at;
    if (cacheable && age < 2 * MINUTE) return { ...cache.get(key), headers: { age: Math.floor(age / SECOND) } };
    const result = runKusto(query, buildTables(stored, settings, timespan), { now: settings.now?.() });
    seen.scans = result.scans;
    const permissions = headers.prefer?.includes("include-permissions") ? buildPermissions(settings) : undefined;
    const answer = buildResult(result, { ...settings, permissions, error: PARTIAL_ERRORS[fault] });
    if (cacheable) cache.set(key, { ...answer, at: performance.now() });
    return answer;
  }

  function throttled(seen) {
    const recent = requests.filter((one) => one.at > seen.at - 30 * SECOND && one.status !== 429);
    if (recent.length <= settings.queriesPer30Seconds) return undefined;
    return { ...STATUS_ANSWERS[429], headers: { "retry-after": Math.ceil((recent[0].at - seen.at) / SECOND + 30) } };
  }

  function takeFault(seen) {
    const planned = faults.find((one) => one.times > 0 && one.when(seen));
    if (planned) planned.times--;
    return planned?.fault;
  }

  async function answer(request, response, seen) {
    const body = Body.parse(JSON.parse(await text(request)));
    requests.push(Object.assign(seen, body));
    const refused = findRefusal(request, settings) ?? throttled(seen);
    if (refused) return refused;
    const fault = takeFault(seen);
    if (fault === "drop") response.destroy();
    if (fault === "hang" || fault === "drop") return once(response, "close").then(() => undefined);
    if (fault?.delayMs) await sleep(fault.delayMs);
    if (!fault?.status) return evaluate(seen, fault);
    const headers = fault.retryAfter === undefined ? {} : { "retry-after": fault.retryAfter };
    return { status: fault.status, body: "", ...STATUS_ANSWERS[fault.status], headers };
  }

  const certificate = await loopbackCertificate();
  const server = await serve(async (request, response) => {
    const seen = { at: performance.now(), headers: request.headers, running: ++running, bytes: 0 };
    const sent = await answer(request, response, seen).catch((error) =>
      refusal(400, "BadArgumentError", "The request had some invalid properties", {
        code: error instanceof KustoError ? "SemanticError" : "UnknownToTheStandIn",
        message: error.message,
      }),
    );
    running--;
    if (!sent) return;
    Object.assign(seen, { status: sent.status, bytes: Buffer.byteLength(sent.body) });
    response.writeHead(sent.status, { "content-type": "application/json", ...sent.headers }).end(sent.body);
  }, certificate);

  const folder = await mkdtemp(join(tmpdir(), "spotcheck-logs-"));
  await writeFile(join(folder, "certificate.pem"), certificate.cert);

  return {
    url: server.url,
    resourceId: settings.resourceId,
    env: {
      SPOTCHECK_LOGS_ENDPOINT: server.url,
      APPINSIGHTS_RESOURCE_ID: settings.resourceId,
      NODE_EXTRA_CA_CERTS: join(folder, "certificate.pem"),
    },
    settings,
    /** Each has `query`, `timespan`, `headers`, `status`, its `scans` of each table, the `bytes` of its answer, and how many were `running`. */
    requests,
    usage: () => ({
      queries: requests.length,
      bytes: sumBy(requests, (one) => one.bytes),
      mostAtOnce: Math.max(0, ...requests.map((one) => one.running)),
    }),
    /**
     * Takes OTLP JSON spans. `ingestedAt` defaults to each span's end. `content` is where messages land: "span", "both"
     * or "pointer". `cut` cuts a bag of attributes near 64 KB. `itemCount` defaults to 1.
     */
    addSpans(spans, how = {}) {
      for (const span of spans) for (const [table, row] of rowsOfSpan(span, how)) stored[table].push(row);
    },
    /** Takes rows by column name, with times in Unix milliseconds. `ingestedAt` defaults to `timestamp`. */
    addRows(table, rows) {
      for (const { ingestedAt, ...row } of rows) stored[table].push(ingested(row, ingestedAt ?? row.timestamp));
    },
    /**
     * Injects a fault into the next `times` requests for which `when(request)` holds. A fault is "partial", "too_large", "hang",
     * "drop", `{ delayMs }` or `{ status, retryAfter? }`.
     */
    fail(fault, { times = Infinity, when = (_request) => true } = {}) {
      faults.push({ fault, times, when });
    },
    mend: () => void faults.splice(0),
    async close() {
      await server.close();
      await rm(folder, { recursive: true });
    },
  };
}
