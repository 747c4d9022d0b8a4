import type { Window } from "../../../util/time.ts";
import { missingRole } from "./failures.ts";
import { eventTimes } from "./kql.ts";
import type { Answer, LogsClient } from "./logs-client.ts";

export type Ask = (kql: string) => Promise<Answer>;

const SPAN_TABLE = /^(app)?(requests|dependencies)$/i;
const EVENT_TABLE = /^(app)?traces$/i;

const EVENTS_DENIED =
  "This identity may not read the traces table, so messages that an agent logs as events are missing. " +
  "Give it the role Log Analytics Reader on the Application Insights resource.";

/**
 * The queries of one reading of rows ingested from `ingested.from` on. A table that the caller may not read looks
 * empty, so a denied span table is an error, and a denied event table goes to `notes`.
 */
export function asking(client: LogsClient, ingested: Window, signal?: AbortSignal): { ask: Ask; notes: Set<string> } {
  const timespan = eventTimes(ingested.from, Math.max(ingested.to, Date.now()));
  const notes = new Set<string>();
  const ask: Ask = async (kql) => {
    const answer = await client.query({ kql, timespan }, signal);
    const denied = answer.deniedTables.find((table) => SPAN_TABLE.test(table));
    if (denied) throw missingRole(`the table ${denied}`, client.resourceId);
    if (answer.deniedTables.some((table) => EVENT_TABLE.test(table))) notes.add(EVENTS_DENIED);
    return answer;
  };
  return { ask, notes };
}
