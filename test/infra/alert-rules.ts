import { MINUTE } from "../../src/util/time.ts";
import { runKusto } from "../stand-ins/kusto/run-kusto.ts";
import { SCHEMAS } from "../stand-ins/kusto/schemas.ts";

const UNIT_MINUTES = { M: 1, H: 60, D: 1440 };

export const toMinutes = (duration) => Number(/\d+/.exec(duration)[0]) * UNIT_MINUTES[duration.at(-1)];

export const findRule = (deployed, suffix) =>
  deployed.all("scheduledQueryRules").find(({ name }) => name.endsWith(suffix)).properties;

/** Evaluates a rule once, as Azure Monitor would, over `lines` of `[minutesAgo, text]` in the job's log. */
export function evaluateRule({ enabled, windowSize, criteria }, lines) {
  const now = Date.UTC(2026, 0, 10);
  const [{ query, operator, threshold }] = criteria.allOf;
  const inWindow = lines.filter(([minutesAgo]) => minutesAgo <= toMinutes(windowSize));
  const traces = inWindow.map(([minutesAgo, message]) => ({ timestamp: now - minutesAgo * MINUTE, message }));
  const { rows, columns } = runKusto(query, { traces: { schema: SCHEMAS.traces, rows: traces } }, { now });
  const holds = { GreaterThan: rows.length > threshold, LessThan: rows.length < threshold }[operator];
  return { fires: enabled && holds, rows, columns };
}
