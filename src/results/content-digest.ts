// A trace id names one trace, but the id of a dataset's row comes again in the next version of the file, with another
// answer. So a row is also known by its content.
import { type Interaction, NO_TIME, toContextMessages } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { digest } from "../util/digest.ts";

/** It need only tell apart the few rows that share an id. */
const DIGEST_LENGTH = 8;

const isRow = (traceId: string, startedAt: number): boolean => startedAt === NO_TIME || !/^[\da-f]{32}$/i.test(traceId);

/** Gives `undefined` for a trace, whose exports may differ in how they cut or spell its content. */
export function digestRow({ traceId, startedAt, query, response, toolDefinitions, context, expected }: Interaction) {
  const messages = [...toContextMessages(context), ...query, ...response];
  return isRow(traceId, startedAt)
    ? digest([messages, toolDefinitions, ...(expected ? [expected] : [])], DIGEST_LENGTH)
    : undefined;
}

/** Format 2 stored no digest. Where it stored no text either, a row's span id will do, as that derives from the text. */
export function withContentDigest(item: Item): Item {
  const { contentDigest, traceId, startedAt, messages, toolDefinitions, spanId } = item;
  if (contentDigest !== undefined || !traceId || !startedAt || !isRow(traceId, Date.parse(startedAt))) return item;
  return { ...item, contentDigest: messages ? digest([messages, toolDefinitions], DIGEST_LENGTH) : spanId };
}
