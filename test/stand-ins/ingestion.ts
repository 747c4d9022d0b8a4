// The ingestion API of one Application Insights resource. What it takes becomes rows of customEvents and customMetrics.
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { sendJson, serve } from "./loopback.ts";
import { audienceOf } from "./token.ts";

export const INSTRUMENTATION_KEY = "5ec2e700-0000-4000-8000-000000000001";

const properties = z.record(z.string(), z.string());
const envelopeOf = (type, baseData) =>
  z.strictObject({
    ver: z.literal(1),
    name: z.literal(`Microsoft.ApplicationInsights.${type}`),
    time: z.iso.datetime(),
    sampleRate: z.literal(100),
    iKey: z.literal(INSTRUMENTATION_KEY),
    tags: properties,
    data: z.strictObject({
      baseType: z.literal(`${type}Data`),
      baseData: z.strictObject({ ver: z.literal(2), properties, ...baseData }),
    }),
  });
const Envelope = z.union([
  envelopeOf("Event", { name: z.string(), measurements: z.strictObject({}) }),
  envelopeOf("Metric", { metrics: z.tuple([z.strictObject({ name: z.string(), value: z.number(), count: z.int() })]) }),
]);

/**
 * `options` may be changed while it runs. `answer(count)` replaces an answer with "hang" or `{ status, headers }`, and
 * `refuse(index, count)` gives the status of an item that is not taken.
 */
export async function startIngestion(given = {}) {
  const options = { localAuth: true, hasRole: true, audience: "https://monitor.azure.com", ...given };
  const [requests, customEvents, customMetrics] = [[], [], []];

  function store({ time, tags, data: { baseData } }) {
    const { name, metrics, properties: customDimensions } = baseData;
    const ids = { operation_Id: tags["ai.operation.id"], operation_ParentId: tags["ai.operation.parentId"] };
    const row = { timestamp: Date.parse(time), ...ids, customDimensions };
    if (metrics) customMetrics.push({ ...row, name: metrics[0].name, value: metrics[0].value });
    else customEvents.push({ ...row, name });
  }

  const server = await serve(async (request, response) => {
    const [body, audience] = [await json(request), audienceOf(request)];
    const count = requests.push({ body, audience, url: request.url });
    const planned = options.answer?.(count);
    if (planned === "hang") return;
    if (planned) return sendJson(response, planned.status, {}, planned.headers);
    if (!request.url.endsWith("/v2.1/track")) return sendJson(response, 404, {});
    if (request.headers["content-type"] !== "application/json") return sendJson(response, 415, {});
    if (audience ? audience !== options.audience : !options.localAuth) return sendJson(response, 401, {});
    if (audience && !options.hasRole) return sendJson(response, 403, {});
    const errors = body.flatMap((envelope, index) => {
      const statusCode = Envelope.safeParse(envelope).success ? options.refuse?.(index, count) : 400;
      if (!statusCode) store(envelope);
      return statusCode ? [{ index, statusCode, message: `Not taken for ${envelope.iKey}` }] : [];
    });
    const itemsAccepted = body.length - errors.length;
    const status = errors.length === 0 ? 200 : itemsAccepted > 0 ? 206 : errors[0].statusCode;
    sendJson(response, status, { itemsReceived: body.length, itemsAccepted, errors });
  });
  onTestFinished(() => server.close());
  const connectionString = `InstrumentationKey=${INSTRUMENTATION_KEY};IngestionEndpoint=${server.url}/`;
  const env = { SPOTCHECK_SCORES_CONNECTION_STRING: connectionString };
  return { url: server.url, connectionString, env, options, requests, customEvents, customMetrics };
}
