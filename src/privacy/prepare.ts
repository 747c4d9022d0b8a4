// The one place through which a picked interaction passes on its way from the traces to a judge, a store or the screen.
import type { Agent } from "../config/agent.ts";
import type { Redaction } from "../config/redaction.ts";
import { BUILT_IN_DIMENSIONS, type Dimensions, NO_VALUE, OTHER_VALUES } from "../model/dimensions.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Item, Summary } from "../model/results.ts";
import type { Redactor } from "../traces/redaction/redact.ts";
import { mapValues } from "../util/collections.ts";
import { memoize } from "../util/memoize.ts";
import { replaceLoneSurrogates } from "../util/text.ts";
import { Eraser } from "./eraser.ts";
import { hashId, type Privacy } from "./hashes.ts";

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

/** The detectors are large, so they are loaded only where they are needed. */
let loading: Promise<typeof import("../traces/redaction/redact.ts")> | undefined;

async function loadRedaction(settings: Redaction) {
  const module = await (loading ??= import("../traces/redaction/redact.ts"));
  return { ...module, redactor: await module.loadRedactor(settings) };
}

const findsAnything = (redactor: Redactor, value: unknown): boolean =>
  JSON.stringify(redactor([value])(value)) !== JSON.stringify(value);

/** Tells whether a dimension's value is an e-mail address or a phone number. A name such as `phone` tells what a number is. */
export async function loadContactTest(): Promise<(name: string, value: string) => boolean> {
  const { redactor } = await loadRedaction({ kinds: ["email", "phone"], patterns: {} });
  const isContact = memoize((json) => findsAnything(redactor, JSON.parse(json)));
  return (name, value) =>
    !BUILT_IN_DIMENSIONS.includes(name) && /[@\p{Nd}]/u.test(value) && isContact(JSON.stringify({ [name]: value }));
}

/** A messaging channel may use an address or a bare phone number as the id, and no detector knows a bare number. */
function mayNameAPerson(conversationId: string): boolean {
  const withoutRandomParts = conversationId.replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-z]{20,}/gi, "");
  return /@|%40|(\d[ ().-]{0,2}){7}/.test(withoutRandomParts);
}

/** Hashes the values that hold personal data. A placeholder would join such values into one slice or conversation. */
async function loadHasher({ redact, dimensions, storeContent }: Agent, privacy: Privacy) {
  const redactor = redact && (await loadRedaction(redact)).redactor;
  const isContact = dimensions && (await loadContactTest());
  const isRedacted = memoize((json) => redactor !== undefined && findsAnything(redactor, JSON.parse(json)));
  const isPersonal = (name: string, value: string): boolean =>
    isContact?.(name, value) === true || (redactor !== undefined && isRedacted(JSON.stringify({ [name]: value })));
  return {
    dimension: (name: string, value: string): string =>
      name !== "version" && ![NO_VALUE, OTHER_VALUES].includes(value) && isPersonal(name, value)
        ? hashId(privacy, "dimension", value)
        : value,
    conversation: (id: string | undefined): string | undefined =>
      id !== undefined && (redact ?? !storeContent) && (mayNameAPerson(id) || isRedacted(JSON.stringify(id)))
        ? hashId(privacy, "conversation", id)
        : id,
  };
}

const mapDimensions = (dimensions: Dimensions | undefined, change: (name: string, value: string) => string) =>
  dimensions &&
  mapValues(dimensions, (value, name) =>
    Array.isArray(value) ? value.map((one) => change(name, one)) : change(name, value),
  );

/** Replaces a dimension's value with its hash if it is the user's id, address or number or, with `redact`, any personal data. */
export async function loadDimensionRedactor(agent: Agent, privacy: Privacy) {
  if (!agent.redact && !agent.dimensions) return (interaction: Interaction) => interaction;
  const hasher = await loadHasher(agent, privacy);
  return (interaction: Interaction): Interaction => ({
    ...interaction,
    dimensions: mapDimensions(interaction.dimensions, (name, value) =>
      agent.dimensions?.[name] && interaction.userIds?.includes(value)
        ? hashId(privacy, "dimension", value)
        : hasher.dimension(name, value),
    ),
  });
}

export interface PreparedPick {
  /** A copy that shares no memory with the trace. */
  interaction: Interaction;
  /** The length of its JSON. */
  chars: number;
}

/** Hashes ids, redacts and erases. An interaction that it has prepared before may pass through it again. */
export async function loadPreparer(agent: Agent, privacy: Privacy): Promise<(original: Interaction) => PreparedPick> {
  const redaction = agent.redact && (await loadRedaction(agent.redact));
  const hasher = await loadHasher(agent, privacy);
  const redactDimensions = await loadDimensionRedactor(agent, privacy);
  const { interaction: erase } = new Eraser(privacy);
  return (interaction) => {
    const { turns: _turns, ...original } = withHashedIds(privacy, redactDimensions(interaction));
    const { conversationId: id, userIds } = interaction;
    const conversationId = id && userIds?.includes(id) ? hashId(privacy, "conversation", id) : hasher.conversation(id);
    const hashed = erase({ ...original, conversationId });
    // An erased turn may be known only by its redacted words, so the history is looked at in both forms.
    const prepared = redaction ? erase(redaction.redactInteraction(hashed, redaction.redactor)) : hashed;
    const json = replaceLoneSurrogates(JSON.stringify(prepared));
    return { interaction: JSON.parse(json) as Interaction, chars: json.length };
  };
}

/** Applies the agent's settings to the picks and counts of a run that was begun, or stored, under laxer ones. */
export async function loadRunRedactor(agent: Agent, privacy: Privacy) {
  const redaction = agent.redact && (await loadRedaction(agent.redact));
  const hasher = await loadHasher(agent, privacy);
  const hashKeys = <T>(byDimension: Record<string, Record<string, T>> | undefined) =>
    byDimension &&
    mapValues(byDimension, (byValue, name) =>
      Object.fromEntries(Object.entries(byValue).map(([value, one]) => [hasher.dimension(name, value), one])),
    );
  return {
    pool: <T extends Pick<Summary, "dimensions" | "unpicked">>(pool: T): T => ({
      ...pool,
      dimensions: hashKeys(pool.dimensions),
      unpicked: pool.unpicked?.map((one) => ({ ...one, dimensions: mapDimensions(one.dimensions, hasher.dimension) })),
    }),
    /** `original` is the pick's conversation, if that is at hand. It tells what a bare number in a reason is. */
    pick(pick: Item, original?: Interaction): Item {
      const hashed = {
        ...pick,
        conversationId: hasher.conversation(pick.conversationId),
        dimensions: mapDimensions(pick.dimensions, hasher.dimension),
        shares: hashKeys(pick.shares),
      };
      if (!redaction) return hashed;
      const { why, userText, answer, results = {}, mistakes } = pick;
      const quotes = [
        userText,
        answer,
        ...Object.values(results).flatMap(({ reason, kind }) => [reason, kind]),
        ...(mistakes ?? []).flatMap(({ what, quote }) => [what, quote]),
      ];
      const redact = redaction.createQuoteRedactor(quotes, original, redaction.redactor);
      // Signals are pieces of the request, in which no detector would know a value.
      const keepsSignals = original?.userText && redact(original.userText) === original.userText;
      return {
        ...hashed,
        why: keepsSignals ? why : why && { distance: why.distance },
        userText: redact(userText),
        answer: redact(answer),
        mistakes: mistakes?.map((one) => ({ ...one, what: redact(one.what), quote: redact(one.quote) })),
        results: mapValues(results, (one) => ({ ...one, reason: redact(one.reason), kind: redact(one.kind) })),
      };
    },
  };
}
