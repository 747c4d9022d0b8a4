// The Functions host cannot be had offline. This runs a built app as the host would, through the real
// `@azure/functions` library. It does not schedule, scale, or check host.json beyond the queue settings it uses.
import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { queueListener } from "./queue-listener.ts";
import { startWorker } from "./worker-process.ts";

const PROJECT = fileURLToPath(new URL("../../..", import.meta.url));
const MAX_DELIVERIES = 2000;

// Of the test's own variables the app gets only these, which keep its credential on our token server.
const INHERITED = ["IDENTITY_ENDPOINT", "IDENTITY_HEADER", "NODE_EXTRA_CA_CERTS", "NO_PROXY", "no_proxy"];

const readJson = async (...path) => JSON.parse(await readFile(join(...path), "utf8"));

function describe({ name, bindings }, env) {
  const expand = (text) =>
    text?.replace(/%([^%]+)%/g, (_, setting) => {
      if (env[setting] === undefined) throw new Error(`${name}: '%${setting}%' does not resolve to a value.`);
      return env[setting];
    });
  const [{ type, schedule, queueName, ...rest }] = Object.values(bindings);
  if (type === "timerTrigger") return { ...rest, name, type, schedule: expand(schedule) };
  if (type === "queueTrigger") return { ...rest, name, type, queueName: expand(queueName) };
  if (type === "httpTrigger") return { ...rest, name, type };
  throw new Error(`${name}: the host stand-in has no ${type}`);
}

/**
 * Loads the app in `appDir` with `env` as its app settings. Several hosts may share one storage account.
 *
 * - `functions`: `{ name, type, schedule | queueName, connection, ... }` for each that the app registered.
 * - `logs`: `{ function, level, category, message }` for each line logged through the context; `output()` is the rest.
 * - `fireTimer` and `deliver` reject if the function throws. Every pending call rejects if the worker dies.
 */
export async function startHost({ env: settings = {}, appDir = PROJECT } = {}) {
  const env = {
    AZURE_TOKEN_CREDENTIALS: "ManagedIdentityCredential",
    ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])),
    ...settings,
  };
  const hostJson = await readJson(appDir, "host.json");
  const { main } = await readJson(appDir, "package.json");
  const worker = await startWorker({ main: join(appDir, main), cwd: appDir, env });
  let functions;
  try {
    functions = worker.registered.map((metadata) => describe(metadata, env));
  } catch (error) {
    await worker.kill();
    throw error;
  }

  let clockAheadMs = 0;
  let nextDelivery;

  async function invoke(what, matches, data, triggerMetadata) {
    const found = functions.filter(matches);
    if (found.length !== 1) throw new Error(`The app has ${found.length} functions for ${what}`);
    return worker.invoke({ name: found[0].name, data, triggerMetadata, clockAheadMs });
  }

  /** Runs a queue's function on `body` (text, or a value to send as JSON) without going through storage. */
  function deliver(queue, body, { dequeueCount = 1, messageId = randomUUID(), insertedOn = new Date() } = {}) {
    const data = { string: typeof body === "string" ? body : JSON.stringify(body) };
    return invoke(`the queue ${queue}`, ({ queueName }) => queueName === queue, data, {
      QueueTrigger: data,
      DequeueCount: { json: String(dequeueCount) },
      Id: { string: messageId },
      InsertionTime: { json: JSON.stringify(insertedOn) },
    });
  }

  function listen() {
    const triggers = functions.filter(({ type }) => type === "queueTrigger");
    const connections = new Set(triggers.map(({ connection }) => env[connection || "AzureWebJobsStorage"]));
    const [connectionString] = connections;
    if (connections.size !== 1 || !connectionString) throw new Error("The queues need one connection string");
    return queueListener({
      connectionString,
      queues: triggers.map(({ queueName }) => queueName),
      options: hostJson.extensions?.queues,
      run({ queue, body, delayMs }, message, { moveClock }) {
        if (moveClock) clockAheadMs += delayMs;
        return deliver(queue, body, message);
      },
    });
  }

  return {
    functions,
    logs: worker.logs,
    output: worker.output,
    /** The worker's `process.resourceUsage()` at the end of its last call. */
    usage: worker.usage,
    deliver,
    /** Hands a request to the HTTP function, whatever its route, and gives `{ status, headers, text }`. */
    request(url, { method = "GET", headers = {}, body } = {}) {
      const http = { method, url, headers, query: {}, params: {}, body: body && { string: body } };
      return invoke("HTTP", ({ type }) => type === "httpTrigger", { http });
    },
    fireTimer({ isPastDue = false } = {}) {
      const timer = { Schedule: { AdjustForDST: true }, ScheduleStatus: null, IsPastDue: isPastDue };
      return invoke("the timer", ({ type }) => type === "timerTrigger", { json: JSON.stringify(timer) });
    },
    /**
     * Lets the queues drive the functions until they are empty, or for `limit` messages. Waits are skipped; with
     * `moveClock` the app's clock moves on by each. Gives `{ queue, body, dequeueCount, delayMs, outcome, error }`
     * for each delivery, where `body` is the decoded text and `outcome` is `done`, `failed` or `poisoned`.
     */
    async drainQueues({ limit = Infinity, moveClock = false } = {}) {
      nextDelivery ??= listen();
      const deliveries = [];
      while (deliveries.length < limit) {
        if (deliveries.length === MAX_DELIVERIES) throw new Error(`Still busy after ${MAX_DELIVERIES} messages`);
        const delivery = await nextDelivery({ moveClock });
        if (!delivery) break;
        deliveries.push(delivery);
      }
      return deliveries;
    },
    /** Moves the app's `Date` for all later calls. Storage and the other stand-ins keep the real time. */
    advanceClock(milliseconds) {
      clockAheadMs += milliseconds;
    },
    kill: () => worker.kill(),
    close: () => worker.kill(),
  };
}
