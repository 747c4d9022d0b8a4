// The address of an incident in the served report. src/report/page/place.ts reads it.
import type { Alert } from "../model/results.ts";
import { isoTime } from "../util/time.ts";

/** These have failed picks or broken traces to read. */
const WITH_FAILURES = ["regression", "check_regression", "floor", "safety", "broken_traces", "crashing"];

export function linkToIncident(webUrl: string, agent: string, alert: Alert, until?: number): string {
  const { kind, evaluator, cause, since: from, issue } = alert;
  const failures = WITH_FAILURES.includes(kind) && {
    evaluator,
    dimension: cause?.dimension,
    value: cause?.value,
    from,
    to: until === undefined ? undefined : isoTime(until),
    section: "examples",
  };
  const place = Object.entries({ agent, issue, ...failures }).filter((one): one is [string, string] => !!one[1]);
  const url = new URL(webUrl);
  url.hash = new URLSearchParams(place).toString();
  return url.href;
}
