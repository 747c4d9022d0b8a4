import type { TokenCredential } from "@azure/identity";
import { createWebhook } from "../alerts/notify.ts";
import type { Settings } from "../config/settings.ts";
import { createJudges } from "../judges/judges.ts";
import type { Stores } from "../storage/store.ts";
import type { TraceSource } from "../traces/sources/source.ts";
import { UsageError } from "../util/errors.ts";
import { lazyAdapter } from "../util/lazily.ts";
import type { Job } from "./job.ts";

function oncePerKey<T>(make: (key: string) => T): (key: string) => T {
  const made = new Map<string, T>();
  return (key) => {
    const value = made.get(key) ?? make(key);
    made.set(key, value);
    return value;
  };
}

/** Joins the job to the real services. Nothing is called, and no credential built, until the job needs it. */
export function wireJob(settings: Settings, stores: Stores, credential: TokenCredential): Omit<Job, "log" | "now"> {
  const { agents, logsEndpoint: endpoint, logsAudience: audience, webhookUrl } = settings;
  const sourceAt = oncePerKey((resourceId) =>
    lazyAdapter<TraceSource>({ scan: true, read: true }, async () => {
      const { logsSource } = await import("../traces/sources/logs/logs-source.ts");
      return logsSource({ resourceId, credential, endpoint, audience });
    }),
  );
  return {
    ...stores,
    agents,
    traceSource({ name, appInsightsResourceId }) {
      if (!appInsightsResourceId) throw new UsageError(`APPINSIGHTS_RESOURCE_ID is not set for ${name}.`);
      return sourceAt(appInsightsResourceId);
    },
    judges: createJudges({ credential, state: stores.state }),
    webhook: webhookUrl === undefined ? undefined : createWebhook(webhookUrl),
  };
}
