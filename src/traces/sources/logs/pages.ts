// Reads a listing of traces or conversations: one row of totals, and the pool's rows in the order of their hashes.
import type * as z from "zod";
import { compareText } from "../../../util/collections.ts";
import { ServiceError } from "../../../util/errors.ts";
import { partialResultError, type QueryResult } from "./client.ts";

interface PagedListing<Totals, Row> {
  /** What is listed, for messages. */
  what: string;
  /** The column that is empty in the row of totals alone. */
  key: string;
  Totals: z.ZodType<Totals>;
  Row: z.ZodType<Row>;
  /** How many rows the pool has, by the totals. */
  count: (totals: Totals) => number;
  firstPageSize: number;
  queryPage: (size: number, afterHash: string | undefined) => Promise<QueryResult>;
}

/** That takes one query, unless the pool is larger than a page or a result is partial. */
export async function readPages<Totals, Row extends { digest: string }>(listing: PagedListing<Totals, Row>) {
  const { what, key, Totals, Row, count, queryPage } = listing;
  let size = listing.firstPageSize;
  let pool: Row[] = [];
  for (;;) {
    const { rows, partial } = await queryPage(size, pool.at(-1)?.digest);
    if (partial) {
      if (size === 1) throw partialResultError(what);
      size = Math.ceil(size / 4);
      continue;
    }
    const totals = Totals.safeParse(rows.find((row) => !row[key])).data;
    const page = Row.array().safeParse(rows.filter((row) => row[key] && row.digest)).data;
    if (!totals || !page) throw new ServiceError("transient", `Log Analytics returned unexpected columns for ${what}.`);
    pool = pool.concat(page.sort((a, b) => compareText(a.digest, b.digest)));
    const missing = count(totals) - pool.length;
    if (missing <= 0) return { totals, pool };
    if (page.length === 0) throw partialResultError(what);
    size = Math.min(size, missing);
  }
}
