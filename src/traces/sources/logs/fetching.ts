import type { AgentMatch } from "../../../config/agent.ts";
import type { Interaction } from "../../../model/interaction.ts";
import { groupBy } from "../../../util/collections.ts";
import { assemble } from "../../assemble.ts";
import { unreadableNotes } from "../../notes.ts";
import { countUnreadable, type UnreadableCounts } from "../../pieces.ts";
import { spansFromRows } from "../../rows.ts";
import type { Ask } from "./asking.ts";
import { batchesOf, charsOf, isGiant } from "./batches.ts";
import { RefusedQuery, stillPartial } from "./failures.ts";
import { CONTENT_TABLE } from "./kql.ts";
import type { Listed, Listing } from "./listing.ts";
import type { Answer } from "./logs-client.ts";
import { contentKql, spansKql } from "./queries.ts";

/** If the service calls a trace below this too large, the fault is the service's. */
const SURELY_FITS_CHARS = 100_000;

/** Keeps a listed trace in the funnel when there is nothing to read. */
function withoutContent(trace: Listed, match: AgentMatch): Interaction {
  return {
    traceId: trace.operation_Id,
    spanIds: [],
    agentName: match.name ?? match.id ?? "",
    ...(match.id !== undefined && { agentId: match.id }),
    startedAt: trace.startedAt.getTime(),
    itemCount: trace.weight,
    query: [],
    response: [],
    userText: "",
    answer: "",
    toolCalls: [],
    toolDefinitions: [],
    failed: false,
  };
}

const idsOf = (traces: Listed[]): string[] => traces.map((trace) => trace.operation_Id);

/** Hands `take` one interaction for each listed trace, holding one batch at a time. Gives notes on what was amiss. */
export async function fetchInteractions(
  ask: Ask,
  { traces, contentMeasured }: Listing,
  { match, since }: { match: AgentMatch; since: number },
  take: (interaction: Interaction) => void,
): Promise<string[]> {
  const unreadable: UnreadableCounts = new Map();
  let contentRefused = false;
  let vanished = 0;

  const takeTooLarge = (trace: Listed): void => take({ ...withoutContent(trace, match), damage: "too_large" });

  /** Where the table is refused, spans that point to it say so themselves. */
  async function askContent(batch: Listed[]): Promise<Answer | undefined> {
    const wanted = contentMeasured ? batch.filter((trace) => trace.contentRows > 0) : batch;
    if (contentRefused || wanted.length === 0) return undefined;
    return ask(contentKql(idsOf(wanted), since)).catch((error: unknown) => {
      if (contentMeasured || !(error instanceof RefusedQuery)) throw error;
      contentRefused = true;
      return undefined;
    });
  }

  /** Hands over the whole batch, or none of it and says why. */
  async function tryBatch(batch: Listed[]): Promise<Answer["partial"]> {
    const spanRows = await ask(spansKql(idsOf(batch), since));
    if (spanRows.partial) return spanRows.partial;
    const content = await askContent(batch);
    if (content?.partial) return content.partial;

    const contentRows = content?.rows.map((row) => ({ ...row, itemType: CONTENT_TABLE })) ?? [];
    const rowsByTrace = groupBy([...spanRows.rows, ...contentRows], (row: Answer["rows"][0]) => row.operation_Id);
    for (const trace of batch) {
      const read = spansFromRows(rowsByTrace.get(trace.operation_Id) ?? []);
      for (const [reason, count] of read.unreadable) countUnreadable(unreadable, reason, count);
      const interaction = assemble(read.spans, match);
      if (!interaction) vanished++;
      take(interaction ?? withoutContent(trace, match));
    }
    return undefined;
  }

  async function fetchBatch(batch: Listed[]): Promise<void> {
    if (!(await tryBatch(batch))) return;
    const [trace] = batch;
    if (!trace || batch.length > 1) {
      const half = Math.ceil(batch.length / 2);
      await fetchBatch(batch.slice(0, half));
      return fetchBatch(batch.slice(half));
    }
    const partial = await tryBatch(batch);
    if (!partial) return;
    const mayBeLarge = charsOf(trace) > SURELY_FITS_CHARS || !contentMeasured || trace.contentRows > trace.contentChars;
    if (partial !== "too_large" || !mayBeLarge) throw stillPartial(`the trace ${trace.operation_Id}`);
    takeTooLarge(trace);
  }

  traces.filter(isGiant).forEach(takeTooLarge);
  const ordinary = traces.filter((trace) => !isGiant(trace));
  for (const batch of batchesOf(ordinary, contentMeasured)) await fetchBatch(batch);

  const lost = `${vanished} of the listed traces came back without a readable span of the agent, and count as no_content.`;
  return [...unreadableNotes(unreadable), ...(vanished > 0 ? [lost] : [])];
}
