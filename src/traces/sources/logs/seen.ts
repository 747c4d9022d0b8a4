import * as z from "zod";
import { compareText, sumBy } from "../../../util/collections.ts";
import type { Window } from "../../../util/time.ts";
import { agentNameOf, SPAN_NAME_PREFIX } from "../../match.ts";
import type { Ask } from "./asking.ts";
import { stillPartial } from "./failures.ts";
import { surveyKql } from "./queries.ts";

/** Some frameworks give every instance a new id. */
const MOST_AGENTS = 500;

const words = z.string().catch("");
const amount = z.coerce.number().catch(0);
const Row = z.object({
  spans: amount,
  traceCount: amount,
  agentId: words,
  agentName: words,
  spanName: words,
  latestTrace: words,
});

export interface WindowContents {
  /** Spans of any kind. */
  spans: number;
  /** The busiest first. `traces` is the service's estimate, which is exact for small numbers. */
  agents: { name: string; id: string; traces: number }[];
  /** The last trace in which an agent's span was ingested. */
  recentTraceId: string | undefined;
}

/** What was ingested in a window, whichever agent it belongs to. */
export async function seenIn(ask: Ask, window: Window): Promise<WindowContents> {
  let answer = await ask(surveyKql(window, MOST_AGENTS));
  if (answer.partial) answer = await ask(surveyKql(window, MOST_AGENTS / 25));
  if (answer.partial) throw stillPartial("the agents in a window");
  const rows = Row.array().parse(answer.rows);
  const agents = rows
    .filter((row) => row.traceCount > 0)
    .map(({ agentId: id, agentName: name, spanName, traceCount }) => {
      const label = spanName.startsWith(SPAN_NAME_PREFIX) ? spanName.slice(SPAN_NAME_PREFIX.length) : "";
      return { name: agentNameOf({ id, name, label }), id, traces: traceCount };
    })
    .sort((a, b) => b.traces - a.traces || compareText(a.name, b.name) || compareText(a.id, b.id));
  return {
    spans: sumBy(rows, (row) => row.spans),
    agents,
    recentTraceId: rows.find((row) => row.latestTrace)?.latestTrace,
  };
}
