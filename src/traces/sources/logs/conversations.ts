// Has Log Analytics find the conversations that end in a window, count them and thin them. The query follows the rules
// of ../conversations.ts and ../files/conversations.ts, so change them together.
import * as z from "zod";
import { CONVERSATION_MARKS } from "../../ids.ts";
import { MAX_ID_CHARS } from "../../span.ts";
import {
  type ConversationListing,
  type ConversationSelection,
  CUT_PERIOD_MS,
  KEY_PREFIX,
  MAX_TRACES_READ,
} from "../conversations.ts";
import type { RunQuery } from "./client.ts";
import {
  attribute,
  datetime,
  genAiSpansKql,
  ingestedIn,
  quote,
  quoteList,
  SPAN_TABLES,
  trimmed,
  unionOperands,
} from "./kql.ts";
import { readPages } from "./pages.ts";

const MARK = [...CONVERSATION_MARKS.map(attribute), "session_Id"].join(", ");
/** Attributes that were truncated are plain text. Quotes inside values are escaped, so only a real key matches. */
const TRUNCATED_MARK = `extract(${quote(
  `"(?:${CONVERSATION_MARKS.join("|").replaceAll(".", "[.]")})":"([^"\\\\]+)"`,
)}, 1, iff(operation == "", tostring(customDimensions), ""))`;

/** Declares `turns`: each of the agent's spans under the key of its trace's conversation, and a `guest` under its own too. */
function turnsKql({ match, window, since }: ConversationSelection): string {
  const anySpan = (table: string): string =>
    `${table} | ${ingestedIn({ from: since, to: window.to })} | project operation_Id, timestamp, tier = "2", mark = coalesce(${MARK})`;
  return `let genAiSpans = ${genAiSpansKql(match, since)};
let lowest = genAiSpans | summarize spanRank = min(spanRank) by operation_Id;
let own = materialize(genAiSpans
  | where matched and ingested < ${datetime(window.to)}
  | project operation_Id, id, timestamp, ingested, spanRank, mark = coalesce(${MARK}, ${TRUNCATED_MARK}));
let marks = union${unionOperands([
    'own | project operation_Id, timestamp, tier = "1", mark',
    ...SPAN_TABLES.map(anySpan),
  ])}
  | extend mark = ${trimmed("mark")}
  | where mark != "" and strlen(mark) <= ${MAX_ID_CHARS}
  | summarize ordered = min(strcat(tier, tostring(timestamp), " ", mark)) by operation_Id
  | project operation_Id, mark = substring(ordered, indexof(ordered, " ") + 1);
let placed = materialize(own
  | extend ownMark = ${trimmed("mark")}
  | summarize ingested = min(ingested), ownMark = max(iff(strlen(ownMark) <= ${MAX_ID_CHARS}, ownMark, "")) by operation_Id, id, spanRank
  | join kind=inner lowest on operation_Id, spanRank
  | join kind=leftouter marks on operation_Id
  | extend ownKey = iff(ownMark == "" or ownMark == mark, "", strcat(${quote(KEY_PREFIX.marked)}, ownMark))
  | project operation_Id, ingested, ownKey, guest = iff(ownKey == "", "", strcat(operation_Id, " ", ownKey)),
      conversation = iff(isempty(mark), strcat(${quote(KEY_PREFIX.unmarked)}, operation_Id), strcat(${quote(KEY_PREFIX.marked)}, mark)));
let turns = union placed, (placed | where ownKey != "" | extend conversation = ownKey);`;
}

/** Returns one row of totals, with an empty `key`, and one row for each conversation of the page. */
function conversationsKql(selection: ConversationSelection, size: number, afterHash: string | undefined): string {
  const { idleMs, earlierIdleMs, lastTurnIn, traceIds } = selection;
  const [from, to] = [datetime(lastTurnIn.from), datetime(lastTurnIn.to)];
  const wanted = traceIds
    ? `\nlet wanted = turns | where operation_Id in (${quoteList(traceIds)}) | project conversation;`
    : "";
  // A long conversation is split every six hours: in a period in which it did not begin, its last turn counts as an end.
  return `${turnsKql(selection)}${wanted}
let ended = turns${traceIds ? " | where conversation in (wanted)" : ""}
  | extend idle = iff(ingested < ${from}, ${earlierIdleMs}ms, ${idleMs}ms)
  | sort by conversation asc, ingested asc
  | extend begins = prev(conversation) != conversation or ingested - prev(ingested) >= prev(idle),
      pauses = next(conversation) != conversation or next(ingested) - ingested >= idle
  | summarize beginnings = countif(begins), lastTurn = max(ingested), lastEnd = maxif(ingested, pauses and ingested < ${to}),
      earlierEnd = maxif(ingested, pauses and ingested < ${from}) by conversation, period = bin(ingested, ${CUT_PERIOD_MS}ms)
  | summarize lastEnd = max(iff(beginnings == 0 and lastTurn < ${to}, lastTurn, lastEnd)),
      earlierEnd = max(iff(beginnings == 0 and lastTurn < ${from}, lastTurn, earlierEnd)) by conversation
  | where lastEnd >= ${from};
let listed = materialize(ended
  | join kind=inner turns on conversation
  | where ingested <= lastEnd and (isnull(earlierEnd) or ingested > earlierEnd)
  | summarize ingested = max(ingested) by conversation, lastEnd, earlierEnd, operation_Id
  | sort by conversation asc, ingested desc, operation_Id desc
  | extend place = row_number(1, prev(conversation) != conversation)
  | summarize traceIds = make_set_if(operation_Id, place <= ${MAX_TRACES_READ}, ${MAX_TRACES_READ}) by conversation, lastEnd, earlierEnd);
let totals = listed
  | summarize found = count(), resumed = countif(isnotnull(earlierEnd) and conversation startswith_cs ${quote(KEY_PREFIX.marked)});
let pool = listed
  | extend digest = hash_sha256(conversation)${afterHash ? ` | where strcmp(digest, ${quote(afterHash)}) > 0` : ""}
  | top ${size} by digest asc
  | join kind=leftouter (turns | where guest != "" | summarize guests = make_set(guest) by conversation) on conversation
  | project key = conversation, digest, lastEnd, earlierEnd, traceIds, guests;
union totals, pool`;
}

/** A page of this many conversations, of twenty traces each, is about 20 MB. */
const MAX_PAGE_SIZE = 25_000;

const Totals = z.object({ found: z.coerce.number(), resumed: z.coerce.number() });
const Time = z.coerce.date().transform(Number);
const ListedRow = z.object({
  key: z.string(),
  digest: z.string().min(1),
  lastEnd: Time,
  // The SDK reads a null as 1970, which is before every turn too.
  earlierEnd: Time,
  traceIds: z.array(z.string()).min(1),
  guests: z
    .array(z.string())
    .nullish()
    .transform((guests) => guests ?? []),
});

export async function listConversations(
  runQuery: RunQuery,
  selection: ConversationSelection,
): Promise<ConversationListing> {
  const { totals, pool } = await readPages({
    what: "the list of a window's conversations",
    key: "key",
    Totals,
    Row: ListedRow,
    count: ({ found }) => Math.min(found, selection.limit),
    firstPageSize: Math.min(selection.limit, MAX_PAGE_SIZE),
    queryPage: (size, afterHash) => runQuery(conversationsKql(selection, size, afterHash)),
  });
  return { ...totals, pool };
}
