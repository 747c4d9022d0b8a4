import { HOUR } from "../src/util/time.ts";
import { startLogsApi } from "../test/stand-ins/logs-api.ts";
import { startTokenServer } from "../test/stand-ins/token.ts";
import type { Exchange, TrafficTool } from "./support.ts";

type LogsApi = Awaited<ReturnType<typeof startLogsApi>>;

/** Serves the traffic from the Logs stand-in, spread over the hour after `from`. `env` has the settings that reach it. */
export async function withLoggedTraffic<T>(
  { tool, traffic, from }: { tool: TrafficTool; traffic: Exchange[]; from: number },
  work: (api: LogsApi, env: Record<string, string>) => Promise<T>,
): Promise<T> {
  const [api, tokens] = await Promise.all([startLogsApi(), startTokenServer()]);
  try {
    // Copies of an exchange share their text, or the stand-in would need gigabytes.
    const templates = new Map<Exchange, object>();
    for (const [i, exchange] of traffic.entries()) {
      const traceId = tool.hexId(`logs ${i}`);
      if (!templates.has(exchange)) {
        templates.set(exchange, tool.spanOf(exchange, { traceId, agent: "support:1", startMs: from }));
      }
      api.addSpans([{ ...templates.get(exchange), traceId }], { ingestedAt: from + (i * HOUR) / traffic.length });
    }
    return await work(api, { ...api.env, ...tokens.env, NO_PROXY: "127.0.0.1" });
  } finally {
    await Promise.all([api.close(), tokens.close()]);
  }
}
