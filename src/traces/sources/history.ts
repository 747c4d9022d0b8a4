// A trace that omits its history looks like a first turn, and only an earlier trace of its conversation shows that it is
// none. That costs a look-up, so it is made only for the few interactions that would otherwise fail `ids_grounded`.
import { checkIdsGrounded } from "../../checks/answer-checks.ts";
import { type Interaction, interactionKey } from "../../model/interaction.ts";
import { groupBy } from "../../util/collections.ts";
import { ServiceError } from "../../util/errors.ts";
import type { ConversationReader } from "./conversations.ts";
import type { TraceScope, TraceSource } from "./source.ts";

type Scope = TraceScope & { signal?: AbortSignal };
type Take = (interaction: Interaction) => void;

/** This many trace ids fit in the text of one query. */
const BATCH_SIZE = 1000;

const listTurns = (interaction: Interaction): Interaction[] => interaction.turns ?? [interaction];

const hasHistory = ({ query }: Interaction): boolean => query.some(({ role }) => role === "assistant");

/** Rows that have no times, and no history, may be in any order. */
const mayPrecede = (other: Interaction, turn: Interaction): boolean =>
  other.startedAt === turn.startedAt
    ? !hasHistory(other) && interactionKey(other) !== interactionKey(turn)
    : other.startedAt < turn.startedAt;

function mayLackHistory(interaction: Interaction): boolean {
  const turns = listTurns(interaction);
  if (!interaction.conversationId || turns.slice(0, 1).some(hasHistory)) return false;
  return turns.some((turn) => checkIdsGrounded(turn, turns) === "failed");
}

async function markLaterTurns(reader: ConversationReader, scope: Scope, interactions: Interaction[]): Promise<void> {
  const since = scope.window.from - scope.horizonMs;
  const { pool } = await reader.list({
    ...scope,
    idleMs: 0,
    earlierIdleMs: 0,
    lastTurnIn: { from: since, to: scope.window.to },
    since,
    limit: Infinity,
    traceIds: interactions.map(({ traceId }) => traceId),
  });
  const byConversation = groupBy(interactions, ({ conversationId }) => conversationId);
  const traceIds = pool.flatMap((listed) => listed.traceIds);
  await reader.readTraces(scope, traceIds, (_, requests) => {
    for (const { interaction: other } of requests) {
      for (const interaction of byConversation.get(other.conversationId) ?? []) {
        const first = listTurns(interaction)[0]!;
        if (mayPrecede(other, first)) first.lacksHistory = true;
      }
    }
  });
}

/** Sets `lacksHistory` on what the source gives. Such interactions are passed on after the others. */
export function withHistoryMarks(source: Required<TraceSource>, reader: ConversationReader): Required<TraceSource> {
  async function pass<T>(scope: Scope, take: Take, read: (take: Take) => Promise<T>) {
    const notes = new Set<string>();
    const held: Interaction[] = [];
    const result = await read((interaction) =>
      mayLackHistory(interaction) ? held.push(interaction) : take(interaction),
    );
    while (held.length > 0) {
      const batch = held.splice(0, BATCH_SIZE);
      await markLaterTurns(reader, scope, batch).catch((error: unknown) => {
        if (!(error instanceof ServiceError) || error.kind === "transient") throw error;
        // One check must not hold up the whole window for good.
        notes.add(`ids_grounded skipped the answers whose earlier turns could not be looked up. ${error.message}`);
        for (const one of batch) listTurns(one)[0]!.lacksHistory = true;
      });
      for (const interaction of batch) take(interaction);
    }
    return { result, notes };
  }
  return {
    ...source,
    async scan(request, take) {
      const { result, notes } = await pass(request, take, (hold) => source.scan(request, hold));
      return { ...result, notes: [...result.notes, ...notes] };
    },
    async read(scope, traceIds, take) {
      await pass(scope, take, (hold) => source.read(scope, traceIds, hold));
    },
  };
}
