// The one place through which a picked interaction passes on its way from the traces to a judge, a store or the screen.
import { createHmac, randomBytes } from "node:crypto";
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { type Dimensions, NO_VALUE, OTHER_VALUES } from "../model/dimensions.ts";
import { defineDocument } from "../model/document.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Item, Summary } from "../model/results.ts";
import { withoutWords } from "../model/verdict.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import type { Redactor } from "../traces/redaction/redact.ts";
import { mapValues } from "../util/collections.ts";
import { memoize } from "../util/memoize.ts";
import { replaceLoneSurrogates } from "../util/text.ts";

const PRIVACY_KEY = "privacy/erased.json";

const privacySchema = z.object({
  format: z.literal(1),
  /** The key of `hashId`. Without it, a stored hash cannot be tested against a guess. */
  key: z.string(),
  /** The hashes of the trace, conversation and user ids whose text must not come back. */
  erased: z.array(z.string()),
});
export type Privacy = z.infer<typeof privacySchema>;
export const privacyDocument = defineDocument(privacySchema);

export const newPrivacy = (): Privacy => ({ format: 1, key: randomBytes(32).toString("hex"), erased: [] });

/** One for the process, so that the hashes of a command that stores nothing agree with each other. */
const THROWAWAY = newPrivacy();

/** Where there is none yet, the key is a throwaway, so call `updatePrivacy` before any hash is stored. */
export const readPrivacy = async (state: Store): Promise<Privacy> =>
  (await readDocument(state, PRIVACY_KEY, privacyDocument))?.value ?? THROWAWAY;

/** Stores a key if there is none, and marks the hashes that `erase` gives as erased. */
export async function updatePrivacy(state: Store, erase: (privacy: Privacy) => string[] = () => []): Promise<Privacy> {
  const stored = await updateDocument(state, PRIVACY_KEY, privacyDocument, (current) => {
    const privacy = current ?? newPrivacy();
    const erased = [...new Set([...privacy.erased, ...erase(privacy)])];
    return erased.length === current?.erased.length ? undefined : { ...privacy, erased };
  });
  return stored!;
}

const HASH_PREFIX = "hmac-";

/** A stored id may be a hash already, and then stays as it is. */
export const hashId = ({ key }: Privacy, kind: "trace" | "conversation" | "user" | "dimension", id: string): string =>
  id.startsWith(HASH_PREFIX)
    ? id
    : HASH_PREFIX + createHmac("sha256", key).update(`${kind} ${id}`).digest("hex").slice(0, 32);

export interface PreparedPick {
  /** A copy that shares no memory with the trace. */
  interaction: Interaction;
  /** The length of its JSON. */
  chars: number;
}

type Identified = Pick<Item, "key" | "traceIds" | "conversationId" | "otherConversationHashes" | "userHashes"> & {
  traceId?: string | null;
};

/** Recognises the subjects that were erased. `item` and `interaction` give such a one without its text, and no other. */
export function createEraser(privacy: Privacy) {
  const erased = new Set(privacy.erased);
  const matches = ({
    traceId,
    key,
    traceIds = [traceId ?? ""],
    conversationId = "",
    otherConversationHashes = [],
    userHashes = [],
  }: Identified): boolean =>
    erased.size > 0 &&
    [
      ...traceIds.concat(key ?? []).map((id) => hashId(privacy, "trace", id)),
      hashId(privacy, "conversation", conversationId),
      ...otherConversationHashes,
      ...userHashes,
    ].some((hash) => erased.has(hash));
  // The id of a conversation may be the user's phone number or address.
  const mark = ({ conversationId: id }: Identified) =>
    ({ erased: true, conversationId: id && hashId(privacy, "conversation", id) }) as const;
  return {
    matches,
    item: (item: Item): Item | undefined => {
      if (!matches(item)) return undefined;
      const {
        userText: _request,
        answer: _answer,
        messages: _messages,
        toolDefinitions: _tools,
        why,
        results,
        ...kept
      } = item;
      return {
        ...kept,
        ...mark(item),
        why: why && { distance: why.distance },
        results: results && mapValues(results, withoutWords),
      };
    },
    interaction(interaction: Interaction): Interaction | undefined {
      const empty = { query: [], response: [], userText: "", answer: "", toolCalls: [], toolDefinitions: [] };
      return matches(interaction) ? { ...interaction, ...empty, ...mark(interaction) } : undefined;
    },
  };
}
export type Eraser = ReturnType<typeof createEraser>;

/** Replaces the ids that are stored only so that `erase` can find the pick. */
export function withHashedIds(
  privacy: Privacy,
  { userIds, otherConversationIds: others, ...rest }: Interaction,
): Interaction {
  return {
    ...rest,
    ...(userIds && { userHashes: userIds.map((id) => hashId(privacy, "user", id)) }),
    ...(others && { otherConversationHashes: others.map((id) => hashId(privacy, "conversation", id)) }),
  };
}

async function loadRedaction({ redact }: Agent) {
  if (!redact) return undefined;
  const module = await import("../traces/redaction/redact.ts");
  return { ...module, redactor: await module.loadRedactor(redact) };
}

/** Hashes the values that hold personal data. A placeholder would join such values into one slice or conversation. */
function createHasher(redactor: Redactor, privacy: Privacy) {
  const isPersonal = memoize((json) => JSON.stringify(redactor([JSON.parse(json)])(JSON.parse(json))) !== json);
  return {
    // The name goes along, because a name such as `phone` tells what a number is.
    dimension: (name: string, value: string): string =>
      name !== "version" && ![NO_VALUE, OTHER_VALUES].includes(value) && isPersonal(JSON.stringify({ [name]: value }))
        ? hashId(privacy, "dimension", value)
        : value,
    // A messaging channel may use a phone number as the id.
    conversation: (id: string | undefined): string | undefined =>
      id !== undefined && redactor([id])(id) !== id ? hashId(privacy, "conversation", id) : id,
  };
}

const mapDimensions = (dimensions: Dimensions | undefined, change: (name: string, value: string) => string) =>
  dimensions &&
  mapValues(dimensions, (value, name) =>
    Array.isArray(value) ? value.map((one) => change(name, one)) : change(name, value),
  );

/** Replaces a dimension's value with its hash if it is an id of the user or, with `redact`, holds personal data. */
export async function loadDimensionRedactor(agent: Agent, privacy: Privacy) {
  const redaction = await loadRedaction(agent);
  if (!redaction && !agent.dimensions) return (interaction: Interaction) => interaction;
  const hasher = redaction && createHasher(redaction.redactor, privacy);
  return (interaction: Interaction): Interaction => ({
    ...interaction,
    dimensions: mapDimensions(interaction.dimensions, (name, value) =>
      agent.dimensions?.[name] && interaction.userIds?.includes(value)
        ? hashId(privacy, "dimension", value)
        : (hasher?.dimension(name, value) ?? value),
    ),
  });
}

export async function loadPreparer(agent: Agent, privacy: Privacy): Promise<(original: Interaction) => PreparedPick> {
  const redaction = await loadRedaction(agent);
  const hasher = redaction && createHasher(redaction.redactor, privacy);
  const redactDimensions = await loadDimensionRedactor(agent, privacy);
  const eraser = createEraser(privacy);

  function redact(original: Interaction): Interaction {
    if (!redaction || !hasher) return original;
    const conversationId = hasher.conversation(original.conversationId);
    return { ...redaction.redactInteraction(original, redaction.redactor), conversationId };
  }

  return (interaction) => {
    const { turns: _turns, ...original } = withHashedIds(privacy, redactDimensions(interaction));
    const json = replaceLoneSurrogates(JSON.stringify(redact(eraser.interaction(original) ?? original)));
    return { interaction: JSON.parse(json) as Interaction, chars: json.length };
  };
}

/** For what `rejudge` copies from a run that may have been stored before `redact` was set. Without it, gives nothing. */
export async function loadCopyRedactor(agent: Agent, privacy: Privacy) {
  const redaction = await loadRedaction(agent);
  if (!redaction) return undefined;
  const hasher = createHasher(redaction.redactor, privacy);
  const hashKeys = <T>(byDimension: Record<string, Record<string, T>> | undefined) =>
    byDimension &&
    mapValues(byDimension, (byValue, name) =>
      Object.fromEntries(Object.entries(byValue).map(([value, one]) => [hasher.dimension(name, value), one])),
    );
  return {
    summary: (summary: Summary): Summary => ({
      ...summary,
      dimensions: hashKeys(summary.dimensions),
      unpicked: summary.unpicked?.map((one) => ({
        ...one,
        dimensions: mapDimensions(one.dimensions, hasher.dimension),
      })),
    }),
    /** `original` is the pick's stored conversation, if it has one. */
    pick(pick: Item, original?: Interaction): Item {
      const { why, results = {} } = pick;
      const quotes = Object.values(results).flatMap(({ reason, kind }) => [reason, kind]);
      const redact = redaction.createQuoteRedactor(quotes, original, redaction.redactor);
      // Signals are pieces of the request, in which no detector would know a value.
      const keepsSignals = original?.userText && redact(original.userText) === original.userText;
      return {
        ...pick,
        why: keepsSignals ? why : why && { distance: why.distance },
        conversationId: hasher.conversation(pick.conversationId),
        dimensions: mapDimensions(pick.dimensions, hasher.dimension),
        shares: hashKeys(pick.shares),
        results: mapValues(results, (one) => ({ ...one, reason: redact(one.reason), kind: redact(one.kind) })),
      };
    },
  };
}
