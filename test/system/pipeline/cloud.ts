import { onTestFinished } from "vitest";
import { readItems, readSummaries } from "../../../src/results/repository.ts";
import { blobStores } from "../../../src/storage/azure.ts";
import { HOUR, MINUTE } from "../../../src/util/time.ts";
import { startFoundry } from "../../stand-ins/foundry.ts";
import { startHost } from "../../stand-ins/functions-host/index.ts";
import { startLogsApi } from "../../stand-ins/logs-api.ts";
import { freshAccount } from "../../support/accounts.ts";
import { anAgentSpan } from "../../traces/logs/support.ts";

const SUBJECTS = "refund parcel invoice password voucher warranty address return battery size".split(" ");

/** Request `n` of an agent, unlike any other. */
export const aRequest = (n, start, rest = {}) =>
  anAgentSpan({
    n,
    start,
    ask: `About my ${SUBJECTS[n % 10]} and its ${SUBJECTS[Math.floor(n / 10) % 10]}, order ${n}`,
    attributes: { "gen_ai.response.id": `resp_${n}` },
    ...rest,
  });

/**
 * The built app with Azurite and the stand-ins around it. Its clock is set to twenty past an hour, so that no test
 * meets a window's edge; `window` is the one that is then due, and holds `traces` requests of `support`.
 */
export async function aCloud({ traces = 12, defaults = {}, env = {}, foundry: foundryOptions = {} } = {}) {
  const hour = Math.ceil(Date.now() / HOUR) * HOUR;
  const aheadMs = hour + 20 * MINUTE - Date.now();
  const window = { from: hour - HOUR, to: hour };
  const [logs, foundry, account] = await Promise.all([
    startLogsApi({ queriesPer30Seconds: Infinity }),
    startFoundry({ now: () => Date.now() + aheadMs, ...foundryOptions }),
    freshAccount(),
  ]);
  onTestFinished(() => Promise.all([logs.close(), foundry.close()]));
  logs.addSpans(Array.from({ length: traces }, (_, i) => aRequest(i + 1, window.from + 30 * MINUTE)));
  const settings = {
    ...logs.env,
    AzureWebJobsStorage: account,
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_AGENTS: "support",
    SPOTCHECK_DEFAULTS: JSON.stringify({ evaluators: ["intent_resolution"], ...defaults }),
    ...env,
  };

  async function startApp(overrides = {}) {
    const host = await startHost({ env: { ...settings, ...overrides } });
    onTestFinished(() => host.close());
    host.advanceClock(aheadMs);
    return host;
  }
  return { logs, foundry, window, account, settings, startApp, ...storedIn(account) };
}

export function storedIn(connectionString) {
  const stores = blobStores({ connectionString });
  async function summaries() {
    const all = [];
    for await (const summary of readSummaries(stores.results, "runs/")) all.push(summary);
    return all;
  }
  return { ...stores, summaries, readItems: (summary) => readItems(stores.results, summary) };
}

export async function tickAndDrain(host) {
  await host.fireTimer();
  return host.drainQueues({ moveClock: true });
}
