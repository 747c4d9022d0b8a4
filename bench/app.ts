import type { Summary } from "../src/model/results.ts";
import { readSummaries } from "../src/results/repository.ts";
import { blobStores } from "../src/storage/azure.ts";
import { HOUR, MINUTE } from "../src/util/time.ts";
import { startAzurite } from "../test/stand-ins/azurite.ts";
import { startFoundry } from "../test/stand-ins/foundry.ts";
import { startHost } from "../test/stand-ins/functions-host/index.ts";
import { startLogsApi } from "../test/stand-ins/logs-api.ts";
import { startTokenServer } from "../test/stand-ins/token.ts";
import type { Exchange, TrafficTool } from "./support.ts";

/**
 * Runs one tick of the built app (`npm run build`), and its queues to their end, against Azurite and the stand-ins.
 * Each agent's traffic fills the window that is due, and Foundry answers with its recorded outcomes.
 */
export async function tickOfApp(tool: TrafficTool, traffic: Map<string, Exchange[]>, defaults: object = {}) {
  const hour = Math.ceil(Date.now() / HOUR) * HOUR;
  const aheadMs = hour + 10 * MINUTE - Date.now();
  const passed = new Map<string, boolean>();
  const services = await Promise.all([
    startTokenServer(),
    startAzurite(),
    startLogsApi(),
    startFoundry({ now: () => Date.now() + aheadMs, verdict: ({ traceId }) => passed.get(traceId) }),
  ]);
  const [tokens, azurite, logs, foundry] = services;
  for (const [agent, exchanges] of traffic) {
    exchanges.forEach((exchange, i) => {
      const traceId = tool.hexId(`${agent} ${i}`);
      passed.set(traceId, exchange.passed);
      const startMs = hour - HOUR + Math.floor((i * 55 * MINUTE) / exchanges.length);
      logs.addSpans([tool.spanOf(exchange, { traceId, agent: `${agent}:1`, startMs })]);
    });
  }

  const connectionString = await azurite.freshAccount();
  const host = await startHost({
    env: {
      ...tokens.env,
      ...logs.env,
      AzureWebJobsStorage: connectionString,
      AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
      AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
      SPOTCHECK_AGENTS: [...traffic.keys()].join(),
      SPOTCHECK_DEFAULTS: JSON.stringify(defaults),
    },
  });
  try {
    host.advanceClock(aheadMs);
    const started = performance.now();
    await host.fireTimer();
    const tickSeconds = (performance.now() - started) / 1000;
    const deliveries = [];
    // In parts, because the host takes a long queue for an endless one.
    for (let more; (more = await host.drainQueues({ limit: 1000 })).length > 0;) deliveries.push(...more);
    const allSeconds = (performance.now() - started) / 1000;
    const summaries: Summary[] = [];
    for await (const one of readSummaries(blobStores({ connectionString }, undefined).results, "runs/"))
      summaries.push(one);
    return {
      summaries,
      deliveries,
      tickSeconds,
      allSeconds,
      usage: host.usage(),
      logs: logs.usage(),
      paidRuns: foundry.runs.length,
    };
  } finally {
    await Promise.all([host, ...services].map((one) => one.close()));
  }
}
