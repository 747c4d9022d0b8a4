import * as z from "zod";
import { compareText } from "../../../util/collections.ts";
import { ServiceError } from "../../../util/errors.ts";
import type { Ask } from "./asking.ts";
import { RefusedQuery, stillPartial } from "./failures.ts";
import { listingKql, type Page, type Selection } from "./queries.ts";

/** About 15 MB of answer. */
const LARGEST_PAGE = 100_000;

const amount = z.coerce.number().nonnegative().catch(0);

const Totals = z.object({ found: z.coerce.number(), traffic: amount, lateSpans: amount });

const Listed = z.object({
  operation_Id: z.string(),
  digest: z.string().min(1),
  startedAt: z.coerce.date(),
  weight: amount,
  rowCount: amount,
  chars: amount,
  contentRows: amount,
  contentChars: amount,
});
export type Listed = z.infer<typeof Listed>;

export interface Listing extends z.infer<typeof Totals> {
  /** The pool, in the order of its hashes. */
  traces: Listed[];
  /** If not, `contentRows` says nothing of what the content table holds. */
  contentMeasured: boolean;
}

function pageOf(rows: Record<string, unknown>[]): Omit<Listing, "contentMeasured"> {
  const totals = Totals.safeParse(rows.find((row) => !row.operation_Id));
  const traces = Listed.array().safeParse(rows.filter((row) => row.operation_Id && row.digest));
  if (!totals.success || !traces.success) {
    throw new ServiceError(
      "transient",
      "Log Analytics answered the listing of a window with other columns than were asked.",
    );
  }
  return { ...totals.data, traces: traces.data.sort((a, b) => compareText(a.digest, b.digest)) };
}

/** The next query to try after a partial result. The content table goes first, as the least is known about it. */
function smallerThan(page: Page, tooLarge: boolean): Page {
  if (page.measuresContent && !tooLarge) return { ...page, measuresContent: false };
  if (page.size === 1) throw stillPartial("the list of a window's traces");
  return { ...page, size: Math.ceil(page.size / 4) };
}

/** Has the service count the selection and list its pool: in one query, unless that fails in part. */
export async function listTraces(ask: Ask, selection: Selection): Promise<Listing> {
  let page: Page = { size: Math.min(selection.limit, LARGEST_PAGE), afterHash: undefined, measuresContent: true };
  let traces: Listed[] = [];
  for (;;) {
    const answer = await ask(listingKql(selection, page)).catch((error: unknown) => {
      if (!(error instanceof RefusedQuery && page.measuresContent)) throw error;
    });
    if (!answer || answer.partial) {
      page = smallerThan(page, answer?.partial === "too_large");
      continue;
    }
    const listed = pageOf(answer.rows);
    traces = traces.concat(listed.traces);
    const missing = Math.min(listed.found, selection.limit) - traces.length;
    if (missing <= 0) return { ...listed, traces, contentMeasured: page.measuresContent };
    if (listed.traces.length === 0) throw stillPartial("the list of a window's traces");
    page = { ...page, size: Math.min(page.size, missing), afterHash: traces.at(-1)?.digest };
  }
}
