// Lists the conversations in trace files, as logs/conversations.ts has Log Analytics list them.
import type { AgentMatch } from "../../../config/agent.ts";
import { compareText, groupBy } from "../../../util/collections.ts";
import { CONVERSATION_MARKS, findFirstId } from "../../ids.ts";
import { identifyAgent, identityMatches, matchesAgent } from "../../match.ts";
import { getIngestionTime, type Span } from "../../span.ts";
import {
  type ConversationListing,
  type ConversationSelection,
  findEnds,
  KEY_PREFIX,
  MAX_TRACES_READ,
} from "../conversations.ts";
import { thin } from "../source.ts";
import type { TraceIndex } from "./trace-index.ts";

/** One of the agent's spans. */
interface Activity {
  traceId: string;
  ingestedAt: number;
  /** Set if the span's own mark is not its trace's. See `ListedConversation.guests`. */
  guest?: string;
}

/** The mark of the earliest span that has one. */
function findMark(spans: Span[]): string | undefined {
  return spans
    .flatMap((span) => {
      const mark = findFirstId([span], CONVERSATION_MARKS);
      return mark === undefined ? [] : { mark, startedAt: span.startedAt };
    })
    .sort((a, b) => a.startedAt - b.startedAt || compareText(a.mark, b.mark))[0]?.mark;
}

/** The agent's spans under the keys of their conversations, earliest first. */
function groupActivity(index: TraceIndex, match: AgentMatch): Map<string, Activity[]> {
  const all = [...index.traces.values()].flatMap((trace) => {
    const { traceId, agentSpans } = trace;
    if (!agentSpans.some((summary) => identityMatches(summary, match))) return [];
    const spans = index.loadSpans(trace);
    const own = spans.filter((span) => matchesAgent(span, match));
    const mark = findMark(own) ?? findMark(spans);
    const key = mark === undefined ? KEY_PREFIX.unmarked + traceId : KEY_PREFIX.marked + mark;
    return own
      .filter((span) => identifyAgent(span)?.rank === agentSpans[0]?.rank)
      .flatMap((span): (Activity & { key: string })[] => {
        const activity = { key, traceId, ingestedAt: getIngestionTime(span) };
        const ownMark = findMark([span]) ?? mark;
        if (ownMark === mark) return [activity];
        const ownKey = KEY_PREFIX.marked + ownMark;
        return [key, ownKey].map((under) => ({ ...activity, key: under, guest: `${traceId} ${ownKey}` }));
      });
  });
  return groupBy(
    all.sort((a, b) => a.ingestedAt - b.ingestedAt),
    ({ key }) => key,
  );
}

export function createConversationLister(
  index: TraceIndex,
): (selection: ConversationSelection) => Promise<ConversationListing> {
  // Finding the marks reads every trace, so a backfill does it once for all its windows.
  const byMatch = new Map<string, Map<string, Activity[]>>();
  return async (selection) => {
    const { match, since, window, lastTurnIn, limit, traceIds } = selection;
    const conversations = byMatch.get(JSON.stringify(match)) ?? groupActivity(index, match);
    byMatch.set(JSON.stringify(match), conversations);
    const wanted = traceIds && new Set(traceIds);
    const listed = [...conversations].flatMap(([key, all]) => {
      if (wanted && !all.some(({ traceId }) => wanted.has(traceId))) return [];
      const ends = findEnds(
        all.map(({ ingestedAt }) => ingestedAt).filter((time) => time >= since && time < window.to),
        selection,
      );
      const lastEnd = ends.findLast((time) => time < lastTurnIn.to) ?? -Infinity;
      if (lastEnd < lastTurnIn.from) return [];
      const earlierEnd = ends.findLast((time) => time < lastTurnIn.from) ?? -Infinity;
      const own = all.filter(
        ({ ingestedAt }) => ingestedAt >= since && ingestedAt > earlierEnd && ingestedAt <= lastEnd,
      );
      const latestFirst = [...new Set(own.map(({ traceId }) => traceId).reverse())];
      const guests = [...new Set(all.flatMap(({ guest }) => guest ?? []))];
      return { key, earlierEnd, lastEnd, guests, traceIds: latestFirst.slice(0, MAX_TRACES_READ).reverse() };
    });
    return {
      found: listed.length,
      resumed: listed.filter(({ key, earlierEnd }) => earlierEnd > -Infinity && key.startsWith(KEY_PREFIX.marked))
        .length,
      pool: thin(listed, limit, ({ key }) => key),
    };
  };
}
