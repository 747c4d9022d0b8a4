// Serves whole conversations in place of turns. A source lists those that end in a window, by the rule of `findEnds`,
// which logs/conversations.ts repeats in KQL. Their turns are then read and joined here, one conversation at a time.
import type { Interaction } from "../../model/interaction.ts";
import { AGENT_FAULTS } from "../../model/results.ts";
import { compareText, groupBy } from "../../util/collections.ts";
import { HOUR, MINUTE, type Window } from "../../util/time.ts";
import { brokenReason } from "../broken.ts";
import type { AgentRequest } from "../requests.ts";
import { joinTurns } from "../transcript.ts";
import { createPoolCounter, type ScanRequest, type ScanResult, type TraceScope, type TraceSource } from "./source.ts";

/** A conversation that goes on through the whole of such a period, counted from midnight UTC, is cut at its end. */
export const CUT_PERIOD_MS = 6 * HOUR;
/** A conversation with more traces or turns than this is `too_large`. */
export const MAX_TURNS = 500;
/** Such a conversation is still searched for a crash, in this many of its latest traces. */
export const MAX_TRACES_READ = 10_000;

export interface ConversationScope extends TraceScope {
  /** Where the earlier windows left off, if that is not `idleMinutes` before this one because the setting has changed. */
  lastTurnsFrom?: number;
}

type Scope = ConversationScope & { signal?: AbortSignal };

export interface ConversationSelection extends Scope {
  idleMs: number;
  /** The idle time of the earlier windows, by which the turns before `lastTurnIn` were found to be ends or not. */
  earlierIdleMs: number;
  /** A conversation is selected if its last turn was ingested in this range, which is the window less `idleMs`. */
  lastTurnIn: Window;
  /** How far back to look for turns. */
  since: number;
  /** Only this many are listed: those whose keys have the smallest SHA-256. */
  limit: number;
  /** Lists only the conversations that hold one of these traces. */
  traceIds?: string[];
}

/** The key of a conversation is one of these, followed by its mark, or by its trace id if it has none. */
export const KEY_PREFIX = { marked: "id ", unmarked: "trace " };

export interface ListedConversation {
  key: string;
  /** Its turns are those ingested after its end in an earlier window, if it had one, and up to its last end. */
  earlierEnd: number;
  lastEnd: number;
  /** The latest `MAX_TRACES_READ` at most, in any order. */
  traceIds: string[];
  /**
   * A trace is listed under its first mark, its host, and as a guest under any other mark on the agent's spans. This has
   * `TRACE_ID KEY` for each guest in a trace of which it is the host, and for itself wherever it is a guest.
   */
  guests: string[];
}

export interface ConversationListing {
  /** The counts are of the whole selection, before thinning. */
  found: number;
  /** How many had an end in an earlier window too. */
  resumed: number;
  pool: ListedConversation[];
}

export interface ConversationReader {
  list(selection: ConversationSelection): Promise<ConversationListing>;
  /** Passes on each trace's requests, in about the order given, so that few conversations are open at once. Returns notes. */
  readTraces(
    scope: Scope,
    traceIds: string[],
    take: (traceId: string, requests: AgentRequest[]) => void,
  ): Promise<string[]>;
}

/** Takes the sorted times of a conversation's turns, and gives those after which it is idle or is cut. */
export function findEnds(times: number[], { idleMs, earlierIdleMs, lastTurnIn }: ConversationSelection): number[] {
  const isIdle = (time: number, next: number): boolean =>
    next - time >= (time < lastTurnIn.from ? earlierIdleMs : idleMs);
  const getPeriod = (time: number): number => Math.floor(time / CUT_PERIOD_MS);
  let began = 0;
  return times.filter((time, i) => {
    if (i === 0 || isIdle(times[i - 1]!, time)) began = time;
    const next = times[i + 1] ?? Infinity;
    return isIdle(time, next) || (getPeriod(began) < getPeriod(time) && getPeriod(time) < getPeriod(next));
  });
}

function select(scope: Scope, limit: number, traceIds?: string[]): ConversationSelection {
  const { window, horizonMs, rules } = scope;
  const idleMs = Math.round(rules!.idleMinutes! * MINUTE);
  const { lastTurnsFrom = window.from - idleMs } = scope;
  // Between two ends lie two periods at most, and a turn before them shows that the conversation was already going on.
  const since = window.from - Math.max(horizonMs, 2 * (CUT_PERIOD_MS + Math.max(idleMs, window.from - lastTurnsFrom)));
  return {
    ...scope,
    idleMs,
    // Windows of turns had no idle time, and a conversation is judged with the turns that they counted.
    earlierIdleMs: window.from - lastTurnsFrom || idleMs,
    lastTurnIn: { from: lastTurnsFrom, to: window.to - idleMs },
    since,
    limit,
    traceIds,
  };
}

const getMark = ({ key }: ListedConversation): string | undefined =>
  key.startsWith(KEY_PREFIX.marked) ? key.slice(KEY_PREFIX.marked.length) : undefined;

interface Turn extends AgentRequest {
  conversationId: string | undefined;
}

/** Gives a function that takes the conversation's own turns from a trace's requests, which others may share. */
function createTurnSelector(listed: ListedConversation): (traceId: string, requests: AgentRequest[]) => Turn[] {
  const [mark, guests] = [getMark(listed), new Set(listed.guests)];
  return (traceId, requests) => {
    const isHost = !guests.has(`${traceId} ${listed.key}`);
    return requests.flatMap(({ interaction, ingestedAt }) => {
      const { conversationId: own, spanIds, failed } = interaction;
      // A trace that could not be read has no spans and no time, and spoils each conversation in it. A crash counts once.
      if (spanIds.length === 0)
        return { interaction: { ...interaction, failed: failed && isHost }, ingestedAt, conversationId: mark ?? own };
      const conversationId = requests.length > 1 ? (own ?? mark) : (mark ?? own);
      const isGuests = requests.length > 1 && guests.has(`${traceId} ${KEY_PREFIX.marked}${own}`);
      const isInside = ingestedAt > listed.earlierEnd && ingestedAt <= listed.lastEnd;
      return isInside && isHost !== isGuests && (isHost || own === mark)
        ? { interaction, ingestedAt, conversationId }
        : [];
    });
  };
}

const byIngestion = (a: Turn, b: Turn): number =>
  a.ingestedAt - b.ingestedAt || compareText(a.interaction.traceId, b.interaction.traceId);

/** Keeps what is needed of a conversation that cannot be judged: one turn with each fault of the agent, and the last. */
function abridgeTurns(turns: Turn[]): Turn[] {
  turns.sort(byIngestion);
  const faults = AGENT_FAULTS.map((fault) => turns.findLast(({ interaction }) => brokenReason(interaction) === fault));
  return turns.filter((turn) => faults.includes(turn) || turn === turns.at(-1));
}

function joinBroken(turns: Turn[], traceIds: string[], damage: "too_large" | "sampled"): Interaction {
  const kept = abridgeTurns(turns).map(({ interaction }) => interaction);
  const faulty = kept.filter((turn) => AGENT_FAULTS.includes(brokenReason(turn)!));
  // Only turns with a fault stay in `turns`, so that no check passes the conversation on its last turn alone.
  const content = { query: [], response: [], userText: "", answer: "", toolCalls: [], turns: faulty[0] && faulty };
  const totals = { context: undefined, latencyMs: undefined, usage: undefined, cost: undefined };
  return {
    ...joinTurns(kept, turns[0]!.conversationId),
    ...content,
    ...totals,
    traceIds: traceIds.toSorted(compareText),
    damage,
  };
}

/**
 * Application Insights keeps or drops each trace by itself, and nothing shows that a conversation's last turn is gone.
 * Only several turns that all share one trace are taken to be whole. Any other conversation had a chance to be seen with
 * each of its turns, so their `itemCount` is no weight for it, and it counts once.
 */
const mayLackTurns = (turns: Turn[], traceIds: string[]): boolean =>
  turns[0]!.conversationId !== undefined &&
  turns.some(({ interaction }) => interaction.itemCount > 1) &&
  (turns.length === 1 || traceIds.length > 1);

function joinConversations({ traceIds }: ListedConversation, turns: Turn[]): Interaction[] {
  if (traceIds.length > MAX_TURNS && turns.length > 0) return [joinBroken(turns, traceIds, "too_large")];
  return [...groupBy(turns.sort(byIngestion), (turn) => turn.conversationId ?? turn).values()].map((own) => {
    if (own.length > MAX_TURNS) return joinBroken(own, traceIds, "too_large");
    if (mayLackTurns(own, traceIds)) return { ...joinBroken(own, traceIds, "sampled"), itemCount: 1 };
    return joinTurns(
      own.map(({ interaction }) => interaction),
      own[0]!.conversationId,
    );
  });
}

/** Passes `take` the turns that a listed conversation has in each of its traces, once for each trace. */
async function readTurns(
  reader: ConversationReader,
  selection: ConversationSelection,
  pool: ListedConversation[],
  take: (listed: ListedConversation, turns: Turn[]) => void,
): Promise<string[]> {
  const unread = groupBy(
    pool.flatMap((listed) => {
      const selectTurns = createTurnSelector(listed);
      return listed.traceIds.map((traceId) => ({ traceId, listed, selectTurns }));
    }),
    ({ traceId }) => traceId,
  );
  function add(traceId: string, requests: AgentRequest[]): void {
    // A span that came very late may belong to a turn of long ago.
    const recent = requests.filter(({ ingestedAt }) => ingestedAt >= selection.since);
    for (const { listed, selectTurns } of unread.get(traceId) ?? []) take(listed, selectTurns(traceId, recent));
    unread.delete(traceId);
  }
  const notes = await reader.readTraces(widenHorizon(selection), [...unread.keys()], add);
  for (const traceId of unread.keys()) add(traceId, []);
  return notes;
}

const widenHorizon = ({ match, rules, window, since, signal }: ConversationSelection): Scope => ({
  match,
  rules,
  window,
  horizonMs: window.from - since,
  signal,
});

/** Passes `take` what each listed conversation turns out to be: one subject, or none or several if its traces are shared. */
function readConversations(
  reader: ConversationReader,
  selection: ConversationSelection,
  pool: ListedConversation[],
  take: (listed: ListedConversation, subjects: Interaction[]) => void,
): Promise<string[]> {
  const unfinished = new Map<ListedConversation, { turns: Turn[]; waiting: number }>();
  return readTurns(reader, selection, pool, (listed, turns) => {
    const open = unfinished.get(listed) ?? { turns: [], waiting: listed.traceIds.length };
    unfinished.set(listed, open);
    open.turns.push(...turns);
    if (listed.traceIds.length > MAX_TURNS) open.turns = abridgeTurns(open.turns);
    if (--open.waiting > 0) return;
    unfinished.delete(listed);
    take(listed, joinConversations(listed, open.turns));
  });
}

async function explainEmptyWindow(turns: TraceSource, request: ScanRequest): Promise<string[]> {
  const { found, notes } = await turns.scan({ ...request, maxPool: 1 }, () => {});
  return found === 0 ? notes : [`No conversation ended in this window. Its ${found} turns belong to a later one.`];
}

/** Only its turns show what a listed conversation stands for, so all the counts are scaled up from the pool. */
const UNCOUNTED = { found: 0, traffic: 0, lateSpans: 0 };

async function scanConversations(
  reader: ConversationReader,
  request: ScanRequest,
  take: (interaction: Interaction) => void,
): Promise<ScanResult> {
  const selection = select(request, request.maxPool);
  const { pool, resumed, found } = await reader.list(selection);
  const counter = createPoolCounter(request, take);
  let unmarked = 0;
  const notes = await readConversations(reader, selection, pool, (_, subjects) => {
    unmarked += subjects.filter(({ conversationId }) => conversationId === undefined).length;
    const requests = subjects.map((interaction) => ({ interaction, ingestedAt: request.window.from }));
    counter.add(UNCOUNTED, requests);
  });
  if (unmarked > 0)
    notes.push(`${unmarked} turns have no conversation id, so each counts as a conversation of its own.`);
  return {
    ...counter.correct(UNCOUNTED, found),
    resumed,
    notes: [...counter.notes(), ...notes],
  };
}

/** Selects the conversations that were under way when the windows changed to turns, as if they had ended then. */
function selectUnfinished(scope: Scope, limit: number): ConversationSelection {
  const { from } = scope.window;
  const selection = select({ ...scope, window: { from, to: from } }, limit);
  return { ...selection, lastTurnIn: { ...selection.lastTurnIn, to: from } };
}

/** The first window of turns also takes the turns that no window of conversations came to judge. */
async function scanWithUnfinished(
  turns: TraceSource,
  reader: ConversationReader,
  request: ScanRequest,
  take: (interaction: Interaction) => void,
): Promise<ScanResult> {
  const selection = selectUnfinished(request, request.maxPool);
  let taken = 0;
  const scan = await turns.scan({ ...request, horizonMs: widenHorizon(selection).horizonMs }, (interaction) => {
    taken++;
    take(interaction);
  });
  const { found, pool } = await reader.list(selection);
  // They are thinned as much as the window's own, so that one scale suits the whole pool.
  const kept = pool.slice(0, Math.ceil(found * (taken / scan.found || 1)));
  const added = { found: 0, traffic: 0 };
  const notes = await readTurns(reader, selection, kept, (_, earlier) => {
    for (const { interaction } of earlier) {
      added.found++;
      added.traffic += interaction.itemCount;
      take(interaction);
    }
  });
  const add = (key: keyof typeof added): number => scan[key] + Math.round((added[key] * found) / (kept.length || 1));
  return { ...scan, found: add("found"), traffic: add("traffic"), notes: [...scan.notes, ...notes] };
}

/** Gives conversations to a request whose `unit` asks for them, and leaves any other to `turns`. */
export function withConversations(turns: Required<TraceSource>, reader: ConversationReader): Required<TraceSource> {
  const hasChanged = ({ lastTurnsFrom }: Scope): boolean => lastTurnsFrom !== undefined;
  return {
    ...turns,
    async scan(request, take) {
      if (request.rules?.unit !== "conversation")
        return hasChanged(request) ? scanWithUnfinished(turns, reader, request, take) : turns.scan(request, take);
      const scan = await scanConversations(reader, request, take);
      return scan.found > 0 ? scan : { ...scan, notes: await explainEmptyWindow(turns, request) };
    },

    async read(scope, traceIds, take) {
      if (scope.rules?.unit !== "conversation")
        return turns.read(hasChanged(scope) ? widenHorizon(select(scope, 0)) : scope, traceIds, take);
      const selection = select(scope, Infinity, traceIds);
      const { pool } = await reader.list(selection);
      await readConversations(reader, selection, pool, (_, subjects) => subjects.forEach((one) => take(one)));
    },
  };
}
