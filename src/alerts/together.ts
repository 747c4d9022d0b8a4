// Evaluators that fall together have one cause, so the report shows their alerts as one incident.
import type { Alert } from "../model/results.ts";
import { HOUR } from "../util/time.ts";

const DROPS = ["regression", "check_regression", "floor", "broken_traces"];
/** Each start is an estimate, so those of one drop can be this far apart. */
const SAME_START_MS = 6 * HOUR;

function belongTogether(a: Alert, b: Alert): boolean {
  if (!DROPS.includes(a.kind) || !DROPS.includes(b.kind)) return false;
  if (a.cause && b.cause && a.cause.dimension === b.cause.dimension) return a.cause.value === b.cause.value;
  return Math.abs(Date.parse(a.since ?? "") - Date.parse(b.since ?? "")) <= SAME_START_MS;
}

/** Each group's first alert has a cause, if any of them has. */
export function groupAlerts(alerts: Alert[]): Alert[][] {
  const groups: Alert[][] = [];
  for (const alert of alerts.toSorted((a, b) => Number(!a.cause) - Number(!b.cause))) {
    if (!groups.find(([first]) => belongTogether(first!, alert))?.push(alert)) groups.push([alert]);
  }
  return groups;
}
