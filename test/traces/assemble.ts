import { assembleRequests } from "../../src/traces/requests.ts";

/** The interaction of a trace in which the agent has one request at most. */
export function assemble(spans, match, rules?) {
  const requests = assembleRequests(spans, match, rules);
  if (requests.length > 1) throw new Error(`The trace holds ${requests.length} requests.`);
  return requests[0]?.interaction;
}
