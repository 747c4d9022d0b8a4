// Reads SPOTCHECK_SCORES_CONNECTION_STRING. It is a secret, so no message quotes any part of it.
import { isSafeUrl } from "./agent.ts";
import type { Problems } from "./problems.ts";

/** The Application Insights resource to which scores are written. */
export interface ScoresTarget {
  instrumentationKey: string;
  endpoint: string;
  /** The audience of a token, for a resource that has local authentication off. */
  audience: string;
  /** The connection string asks for a token, so the key alone is not tried first. */
  needsToken: boolean;
}

export function parseScoresTarget(text: string | undefined, problems: Problems): ScoresTarget | undefined {
  if (text === undefined) return undefined;
  const fields = new Map(
    [...text.matchAll(/(\w+)\s*=([^;]*)/g)].map(([, name, value]) => [name!.toLowerCase(), value!.trim()]),
  );
  const [instrumentationKey, endpoint = "", audience] = ["instrumentationkey", "ingestionendpoint", "aadaudience"].map(
    (name) => fields.get(name),
  );
  if (!instrumentationKey || !isSafeUrl(endpoint)) {
    problems.refuse(
      "SPOTCHECK_SCORES_CONNECTION_STRING",
      "(hidden, as it is a secret)",
      "the connection string of an Application Insights resource, with InstrumentationKey and an https:// IngestionEndpoint",
    );
    return undefined;
  }
  return {
    instrumentationKey,
    endpoint: endpoint.replace(/\/+$/, ""),
    audience: (audience || "https://monitor.azure.com").replace(/\/+(\.default)?$/, ""),
    needsToken: Boolean(audience) || fields.get("authorization")?.toUpperCase() === "AAD",
  };
}
