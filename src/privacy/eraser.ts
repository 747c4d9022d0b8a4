// Recognises what was erased, and gives it back without its text.
import { BUILT_IN_DIMENSIONS } from "../model/dimensions.ts";
import type { Interaction, Message } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { withoutWords } from "../model/verdict.ts";
import { dropText, itemKey, pickIdentity } from "../results/items.ts";
import type { Store } from "../storage/store.ts";
import { joinText } from "../traces/formats/messages.ts";
import { mapValues } from "../util/collections.ts";
import { listIdSpellings } from "../util/text.ts";
import { hashId, type Privacy, PRIVACY_KEY, readPrivacy, updatePrivacy } from "./hashes.ts";

/** A stored pick, an interaction whose ids are hashed, or what a judge saw of a trace that it sampled. */
export type Erasable = Partial<
  Pick<Item, "traceId" | "key" | "traceIds" | "conversationId" | "otherConversationHashes" | "userHashes"> &
    Pick<Item, "dimensions" | "messages" | "contentDigest" | "replay"> &
    Pick<Interaction, "query" | "response">
>;

const isItem = (subject: Erasable): subject is Item => "pickedAs" in subject;
const listTraces = ({ traceIds, traceId }: Erasable): string[] => traceIds ?? (traceId ? [traceId] : []);

interface Turn {
  request: string;
  answer: string;
}

function listTurns({ query = [], response = [], messages }: Erasable): Turn[] {
  const turns: Turn[] = [];
  for (const { role, parts } of messages ?? ([...query, ...response] satisfies Message[])) {
    const text = role === "user" || role === "assistant" ? joinText(parts).trim() : "";
    if (text && role === "user") turns.push({ request: text, answer: "" });
    else if (text && turns.length > 0) turns.at(-1)!.answer = text;
  }
  return turns;
}

/** The hashes of the users and conversations that it belongs to. One of the user's own dimensions may be an address. */
export function hashOwners(privacy: Privacy, subject: Erasable): string[] {
  const { conversationId = [], otherConversationHashes = [], userHashes = [], dimensions = {} } = subject;
  const values = Object.entries(dimensions).flatMap(([name, value]) =>
    BUILT_IN_DIMENSIONS.includes(name) ? [] : value,
  );
  return [
    ...[conversationId].flat().map((id) => hashId(privacy, "conversation", id)),
    ...values.map((value) => hashId(privacy, "dimension", value)),
    ...otherConversationHashes,
    ...userHashes,
  ];
}

/** Whether the pick was stored without a look at its user, as were those of format 1 and those that Foundry read. */
export const lacksOwners = ({ spanId, traceIds, userHashes }: Item): boolean => !(spanId ?? traceIds ?? userHashes);

/** A shorter answer, such as "Done.", may be that of any turn. */
const DISTINCT_ANSWER_CHARS = 20;

export class Eraser {
  readonly #privacy: Privacy;
  readonly #ids: Set<string>;
  readonly #turns: Set<string>;
  readonly #state: Store | undefined;

  /** Without `state`, it is a dry run: what `follow` finds is kept only in memory, and callers write nothing. */
  constructor(privacy: Privacy, state?: Store) {
    this.#privacy = privacy;
    this.#ids = new Set(privacy.erased);
    this.#turns = new Set(privacy.erasedTurns);
    this.#state = state;
  }

  get dryRun(): boolean {
    return this.#state === undefined;
  }

  /** How many hashes it knows. */
  get size(): number {
    return this.#ids.size + this.#turns.size;
  }

  #has(kind: Parameters<typeof hashId>[1], ids: (string | undefined)[]): boolean {
    return ids.some((id) => id && this.#ids.has(hashId(this.#privacy, kind, id)));
  }

  /** Whether one of these `hashOwners` was erased. */
  matchesOwner = (hashes: string[]): boolean => hashes.some((hash) => this.#ids.has(hash));

  /** Its user or its conversation was erased, and with that all its other turns. */
  #hasErasedOwner(subject: Erasable): boolean {
    return this.matchesOwner(hashOwners(this.#privacy, subject));
  }

  /** Whether its trace was erased. A trace may hold other users' requests, so only a first request stands for it. */
  namesTrace(subject: Erasable): boolean {
    if (this.#ids.size === 0) return false;
    // An id may have been erased as a UUID, which is how files once gave it.
    const traces = listTraces(subject).flatMap(listIdSpellings);
    return this.#has("trace", [...traces, subject.key]) || (!subject.key && this.#has("shared trace", traces));
  }

  /** An app may rewrite a request or an answer for its history. Without a conversation id, both must be the same. */
  #hashTurn({ conversationId, userHashes = [] }: Erasable, { request, answer }: Turn): string[] {
    const scope = conversationId ? hashId(this.#privacy, "conversation", conversationId) : (userHashes[0] ?? "");
    const texts = conversationId
      ? [[request], ...(answer.length >= DISTINCT_ANSWER_CHARS ? [["", answer]] : [])]
      : [[request, answer]];
    return texts.map((text) => hashId(this.#privacy, "turn", JSON.stringify([scope, text])));
  }

  #repeatsErasedTurn(subject: Erasable): boolean {
    if (this.#turns.size === 0) return false;
    // A transcript's history is read as turns of their own, each with a key, so such a turn may be the erased one.
    const history = listTurns(subject).slice(0, subject.key ? undefined : -1);
    // A transcript that names no conversation is given its own id as one, which the erased turn did not have.
    const isUnnamed = subject.conversationId === subject.traceId;
    const forms = isUnnamed ? [subject, { ...subject, conversationId: undefined }] : [subject];
    return history.some((turn) => forms.some((one) => this.#hashTurn(one, turn).some((hash) => this.#turns.has(hash))));
  }

  matches = (subject: Erasable): boolean =>
    this.#ids.size > 0 &&
    (this.#hasErasedOwner(subject) ||
      this.namesTrace(subject) ||
      (isItem(subject) && this.#has("pick", [pickIdentity(subject)])) ||
      (subject.replay?.of !== undefined && this.matchesLabel(subject.replay.of)) ||
      this.#repeatsErasedTurn(subject));

  /** Whether a label with this `itemKey` is on an erased pick or trace. */
  matchesLabel = (key: string): boolean =>
    this.#has("label", [key]) || this.#has("trace", [key, key.replace(/#[^#]*$/, "")]);

  /**
   * Also erases what holds the text of these erased subjects under other ids: the picks of other agents in the same
   * traces, later turns that repeat them as history, their copies in rejudges, and labels' notes. Call it while the
   * subjects still have their text.
   */
  async follow(subjects: Erasable[]): Promise<void> {
    const [ids, turns]: [string[], string[]] = [[], []];
    const hash = (kind: Parameters<typeof hashId>[1], id: string) => hashId(this.#privacy, kind, id);
    for (const subject of subjects) {
      if (isItem(subject)) ids.push(hash("pick", pickIdentity(subject)), hash("label", itemKey(subject)));
      if (this.#hasErasedOwner(subject)) {
        // Other files use the id of a dataset's row for other rows.
        const traces = subject.key || subject.contentDigest || !isItem(subject) ? [] : listTraces(subject);
        ids.push(...traces.map((id) => hash("shared trace", id)));
      } else if (this.namesTrace(subject)) {
        const own = listTurns(subject).slice(subject.traceIds ? 0 : -1);
        turns.push(...own.flatMap((turn) => this.#hashTurn(subject, turn)));
      }
    }
    const erased = ids.filter((id) => !this.#ids.has(id));
    const erasedTurns = turns.filter((turn) => !this.#turns.has(turn));
    if (this.#state && erased.length + erasedTurns.length > 0)
      await updatePrivacy(this.#state, { erased, erasedTurns });
    for (const id of erased) this.#ids.add(id);
    for (const turn of erasedTurns) this.#turns.add(turn);
  }

  /** The id of a conversation may be the user's phone number or address. */
  #mark({ conversationId: id }: Erasable) {
    return { erased: true, conversationId: id && hashId(this.#privacy, "conversation", id) } as const;
  }

  /** Gives an erased item without its text, and any other as it is. */
  item = (item: Item): Item => {
    if (!this.matches(item)) return item;
    const { why, results } = item;
    return {
      ...dropText(item),
      ...this.#mark(item),
      why: why && { distance: why.distance },
      mistakes: undefined,
      results: results && mapValues(results, withoutWords),
    };
  };

  interaction = (interaction: Interaction): Interaction => {
    const empty = { query: [], response: [], userText: "", answer: "", toolCalls: [], toolDefinitions: [] };
    return this.matches(interaction)
      ? { ...interaction, ...empty, context: undefined, expected: undefined, ...this.#mark(interaction) }
      : interaction;
  };
}

const lastRead = new WeakMap<Store, { version: string | undefined; eraser: Eraser }>();

/** Knows all that has been erased by now. It is cheap enough to call before each request to a judge. */
export async function readEraser(state: Store): Promise<Eraser> {
  const [version, last] = [await state.version(PRIVACY_KEY), lastRead.get(state)];
  if (last && last.version === version) return last.eraser;
  const eraser = new Eraser(await readPrivacy(state), state);
  lastRead.set(state, { version, eraser });
  return eraser;
}
