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
  itemCount: number;
  /** The latest `MAX_TRACES_READ` at most, in any order. */
  traceIds: string[];
}

export interface ConversationListing {
  /** The counts are of the whole selection, before thinning. */
  found: number;
  traffic: number;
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
export function findEnds(times: number[], idleMs: number): number[] {
  const getPeriod = (time: number): number => Math.floor(time / CUT_PERIOD_MS);
  let began = 0;
  return times.filter((time, i) => {
    if (i === 0 || time - times[i - 1]! >= idleMs) began = time;
    const next = times[i + 1] ?? Infinity;
    return next - time >= idleMs || (getPeriod(began) < getPeriod(time) && getPeriod(time) < getPeriod(next));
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

/** A trace is listed under one mark, so the requests that share one are told apart here, by their own. */
function selectTurns(listed: ListedConversation, requests: AgentRequest[]): Turn[] {
  const mark = getMark(listed);
  return requests.flatMap(({ interaction, ingestedAt }) => {
    const { conversationId: own, spanIds } = interaction;
    // A trace that could not be read has no spans and no time, and must still spoil its conversation.
    const isInside = spanIds.length === 0 || (ingestedAt > listed.earlierEnd && ingestedAt <= listed.lastEnd);
    return isInside
      ? { interaction, ingestedAt, conversationId: requests.length > 1 ? (own ?? mark) : (mark ?? own) }
      : [];
  });
}

const byIngestion = (a: Turn, b: Turn): number =>
  a.ingestedAt - b.ingestedAt || compareText(a.interaction.traceId, b.interaction.traceId);

/** Keeps what is needed of a conversation that is too large to judge: one turn with each fault of the agent, and the last. */
function abridgeTurns(turns: Turn[]): Turn[] {
  turns.sort(byIngestion);
  const faults = AGENT_FAULTS.map((fault) => turns.findLast(({ interaction }) => brokenReason(interaction) === fault));
  return turns.filter((turn) => faults.includes(turn) || turn === turns.at(-1));
}

function joinOversized(turns: Turn[], traceIds: string[]): Interaction {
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
    damage: "too_large",
  };
}

function joinConversations({ traceIds }: ListedConversation, turns: Turn[]): Interaction[] {
  if (traceIds.length > MAX_TURNS && turns.length > 0) return [joinOversized(turns, traceIds)];
  return [...groupBy(turns.sort(byIngestion), (turn) => turn.conversationId ?? turn).values()].map((own) =>
    own.length > MAX_TURNS
      ? joinOversized(own, traceIds)
      : joinTurns(
          own.map(({ interaction }) => interaction),
          own[0]!.conversationId,
        ),
  );
}

/** Passes `take` what each listed conversation turns out to be: one subject, or none or several if its traces are shared. */
async function readConversations(
  reader: ConversationReader,
  selection: ConversationSelection,
  pool: ListedConversation[],
  take: (listed: ListedConversation, subjects: Interaction[]) => void,
): Promise<string[]> {
  const unread = new Map<string, { listed: ListedConversation; turns: Turn[]; waiting: number }>();
  for (const listed of pool) {
    const open = { listed, turns: [], waiting: listed.traceIds.length };
    for (const traceId of listed.traceIds) unread.set(traceId, open);
  }
  function add(traceId: string, requests: AgentRequest[]): void {
    const open = unread.get(traceId);
    if (!open) return;
    unread.delete(traceId);
    open.turns.push(...selectTurns(open.listed, requests));
    if (open.listed.traceIds.length > MAX_TURNS) open.turns = abridgeTurns(open.turns);
    if (--open.waiting === 0) take(open.listed, joinConversations(open.listed, open.turns));
  }
  const { match, rules, window, since, signal } = selection;
  const notes = await reader.readTraces(
    { match, rules, window, horizonMs: window.from - since, signal },
    [...unread.keys()],
    add,
  );
  for (const traceId of unread.keys()) add(traceId, []);
  return notes;
}

async function explainEmptyWindow(turns: TraceSource, request: ScanRequest): Promise<string[]> {
  const { found, notes } = await turns.scan({ ...request, maxPool: 1 }, () => {});
  return found === 0 ? notes : [`No conversation ended in this window. Its ${found} turns belong to a later one.`];
}

async function scanConversations(
  reader: ConversationReader,
  request: ScanRequest,
  take: (interaction: Interaction) => void,
): Promise<ScanResult> {
  const selection = select(request, request.maxPool);
  const { pool, resumed, ...total } = await reader.list(selection);
  const counter = createPoolCounter(request, take);
  let unmarked = 0;
  const notes = await readConversations(reader, selection, pool, ({ itemCount }, subjects) => {
    unmarked += subjects.filter(({ conversationId }) => conversationId === undefined).length;
    const requests = subjects.map((interaction) => ({ interaction, ingestedAt: request.window.from }));
    counter.add({ found: 1, traffic: itemCount, lateSpans: 0 }, requests);
  });
  if (unmarked > 0)
    notes.push(`${unmarked} turns have no conversation id, so each counts as a conversation of its own.`);
  if (total.traffic > total.found) {
    notes.push(
      "Application Insights samples these traces, so conversations may lack turns. Turn its sampling off for this agent.",
    );
  }
  return {
    ...counter.correct({ ...total, lateSpans: 0 }, total.found),
    resumed,
    notes: [...counter.notes(), ...notes],
  };
}

/** Gives conversations to a request whose `unit` asks for them, and leaves any other to `turns`. */
export function withConversations(turns: Required<TraceSource>, reader: ConversationReader): Required<TraceSource> {
  return {
    ...turns,
    async scan(request, take) {
      if (request.rules?.unit !== "conversation") return turns.scan(request, take);
      const scan = await scanConversations(reader, request, take);
      return scan.found > 0 ? scan : { ...scan, notes: await explainEmptyWindow(turns, request) };
    },

    async read(scope, traceIds, take) {
      if (scope.rules?.unit !== "conversation") return turns.read(scope, traceIds, take);
      const selection = select(scope, traceIds.length, traceIds);
      const { pool } = await reader.list(selection);
      await readConversations(reader, selection, pool, (_, subjects) => subjects.forEach((one) => take(one)));
    },
  };
}
