// The picks' conversations while their plan is open: kept in the state store, or else read again from the traces.
// They are stored and read in parts of bounded size, so that memory follows one part and not the whole sample.
import * as z from "zod";
import { toInteraction } from "../export/formats.ts";
import type { Agent } from "../config/agent.ts";
import { redactionSchema } from "../config/redaction.ts";
import { defineDocument } from "../model/document.ts";
import { type Interaction, interactionKey, listTraceIds } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import type { Eraser } from "../privacy/eraser.ts";
import { readPrivacy } from "../privacy/hashes.ts";
import { loadPreparer, type PreparedPick } from "../privacy/prepare.ts";
import { itemKey } from "../results/items.ts";
import { readSummary, streamItems } from "../results/repository.ts";
import { parseDocument, readDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import type { ConversationScope } from "../traces/sources/conversations.ts";
import { isRecord } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { ServiceError } from "../util/errors.ts";
import { replaceLoneSurrogates } from "../util/text.ts";
import { HOUR, MINUTE, type Window } from "../util/time.ts";
import type { Job } from "./job.ts";
import { type Plan, planKey, PLANS } from "./plan.ts";

export const CONTENT = "content/";
const REREAD_DEADLINE_MS = 2 * MINUTE;
/** A part's length as JSON. An interaction that is longer has a part to itself. */
const PART_CHARS = 4_000_000;
/** With two, calls that are in flight on both sides of a part's end do not evict each other's part. */
const CACHED_PARTS = 2;

const contentSchema = z.object({
  format: z.literal(1),
  plan: z.string(),
  /** The setting under which the interactions were prepared. */
  redact: redactionSchema.optional(),
  interactions: z.array(z.custom<Interaction>(isRecord)),
});
export const contentDocument = defineDocument(contentSchema);

/** The first part is `RUN.json`, and the next `RUN@1.json`. No run's key holds an `@` of its own. */
const contentKey = ({ agent, run }: Plan, part: number): string =>
  CONTENT + planKey(agent.name, run).slice(PLANS.length, -".json".length) + (part > 0 ? `@${part}.json` : ".json");

export const planKeyForContent = (key: string): string =>
  PLANS + key.slice(CONTENT.length).replace(/@\d+\.json$/, ".json");

export interface WindowRead {
  agent: Agent;
  window: Window;
  lastTurnsFrom?: ConversationScope["lastTurnsFrom"];
  signal?: AbortSignal;
  /** Reads the other requests of the traces too. */
  wholeTraces?: boolean;
  /** A run of this agent and window whose stored conversations come before the traces. */
  storedRun?: string;
  /** Says whether the picks that `storedRun` lacks may be looked for in the traces. By default they may. */
  mayReadTraces?: () => boolean;
}

export const traceScope = ({ agent, window, lastTurnsFrom }: WindowRead): ConversationScope => ({
  match: agent.match,
  rules: agent,
  window,
  horizonMs: agent.horizonHours * HOUR,
  lastTurnsFrom,
});

/** Where Foundry sampled or read the trace, an item has only the request and the answer, which is too little to judge. */
export const hasConversation = (item: Item): boolean =>
  Boolean(item.traceId && item.startedAt && item.messages?.length);

/** `original` is the interaction before redaction, and `item` is the stored pick that it came from, if any. */
type Visit<Prepared> = (prepared: Prepared, original: Interaction, item?: Item) => void;

async function readPicks(job: Job, read: WindowRead, keys: string[], take: Visit<PreparedPick>): Promise<void> {
  if (keys.length === 0) return;
  const { agent, window, signal, wholeTraces, storedRun, mayReadTraces } = read;
  const wanted = new Set(keys);
  const prepare = await loadPreparer(agent, await readPrivacy(job.state));
  const summary = storedRun && (await readSummary(job.results, agent.name, window.from, storedRun))?.value;
  for await (const item of summary ? streamItems(job.results, summary) : []) {
    if (item.erased) wanted.delete(itemKey(item));
    if (!summary || !hasConversation(item) || !wanted.delete(itemKey(item))) continue;
    // By these ids `erase` finds the conversation while it is being judged.
    const { conversationId, otherConversationHashes, userHashes, version, dimensions } = item;
    const ids = { conversationId, otherConversationHashes, userHashes, version, dimensions };
    const original = { ...toInteraction({ summary, item }), ...ids };
    take(prepare(original), original, item);
    if (wanted.size === 0) break;
  }
  if (wanted.size === 0 || mayReadTraces?.() === false) return;
  await job.traceSource(agent).read({ ...traceScope(read), signal }, [...wanted].flatMap(listTraceIds), (one) => {
    if (wholeTraces || wanted.has(interactionKey(one))) take(prepare(one), one);
  });
}

/** What the first read of a sample leaves for its plan. */
export interface Content {
  /** The index of the pick with which each part after the first begins. */
  partStarts?: number[];
  /** Present if the sample is one part, which is then not read a second time. */
  interactions?: Interaction[];
}

/** Shows each pick to `visit`, and divides the picks into parts by size. */
export async function measurePicks(
  job: Job,
  read: WindowRead,
  keys: string[],
  visit: Visit<Interaction>,
): Promise<Content> {
  const sizes = new Map<string, number>();
  let [kept, total]: [Interaction[], number] = [[], 0];
  await readPicks(job, read, keys, ({ interaction, chars }, original, item) => {
    visit(interaction, original, item);
    sizes.set(interactionKey(interaction), chars);
    total += chars;
    if (total <= PART_CHARS) kept.push(interaction);
    else kept = [];
  });
  if (total <= PART_CHARS) return { interactions: kept };
  const partStarts: number[] = [];
  let filled = 0;
  for (const [index, key] of [...new Set([...keys, ...sizes.keys()])].entries()) {
    const chars = sizes.get(key) ?? 0;
    if (filled > 0 && filled + chars > PART_CHARS) {
      partStarts.push(index);
      filled = 0;
    }
    filled += chars;
  }
  return { partStarts };
}

/** The keys in each part. A listed id that was never found in the traces has no start, and nothing to read. */
const listParts = ({ picks, partStarts = [] }: Plan): string[][] =>
  [0, ...partStarts].map((start, part) =>
    picks
      .slice(start, partStarts[part])
      .flatMap((pick) => (pick.traceId && pick.startedAt ? (pick.key ?? pick.traceId) : [])),
  );

async function storePart(job: Job, plan: Plan, part: number, interactions: Interaction[]): Promise<void> {
  const { storeContent: isAllowed, redact } = plan.agent;
  // A rejudge reads its original again, unless that is so large that reading it for each part would be slow.
  const isNeeded = plan.rejudgeOf === undefined || plan.partStarts !== undefined;
  if (!isAllowed || !isNeeded || interactions.length === 0) return;
  await job.state.write(contentKey(plan, part), JSON.stringify({ format: 1, plan: plan.id, redact, interactions }));
}

async function loadPart(job: Job, plan: Plan, part: number, keys: string[]): Promise<Interaction[]> {
  const { agent, window, lastTurnsFrom, rejudgeOf } = plan;
  const key = contentKey(plan, part);
  const stored = agent.storeContent && (await job.state.read(key));
  // The first release stored lone surrogates as they came.
  const kept = stored && parseDocument(key, replaceLoneSurrogates(stored.text), contentDocument);
  const interactions: Interaction[] = [];
  if (kept && kept.plan === plan.id) {
    if (digest([kept.redact]) === digest([agent.redact])) return kept.interactions;
    const prepare = await loadPreparer(agent, await readPrivacy(job.state));
    interactions.push(...kept.interactions.map((one) => prepare(one).interaction));
  } else {
    function mayReadTraces(): boolean {
      if (rejudgeOf !== undefined || plan.files === job.files) return rejudgeOf === undefined;
      throw new ServiceError("setup", `Run ${plan.run} needs the traces that it was planned from: repeat its command.`);
    }
    const storedRun = rejudgeOf ?? (plan.extendsRun && plan.run);
    const signal = AbortSignal.timeout(REREAD_DEADLINE_MS);
    const read = { agent, window, lastTurnsFrom, storedRun, mayReadTraces, signal };
    await readPicks(job, read, keys, ({ interaction }) => interactions.push(interaction));
  }
  await storePart(job, plan, part, interactions);
  return interactions;
}

/**
 * Call it after the plan is stored, so that content without a plan can safely be removed. A sample of several parts is
 * stored part by part instead, as each is first loaded.
 */
export const storeContent = (job: Job, plan: Plan, interactions: Interaction[] = []): Promise<void> =>
  storePart(job, plan, 0, interactions);

export async function removeContent(job: Job, plan: Plan): Promise<void> {
  for (const part of listParts(plan).keys()) await job.state.remove(contentKey(plan, part));
}

/** Erases from the conversations that an open plan keeps, and gives the keys of those that match. */
export async function eraseFromContent(state: Store, plan: Plan, eraser: Eraser): Promise<string[]> {
  const keys: string[] = [];
  for (const part of listParts(plan).keys()) {
    const key = contentKey(plan, part);
    const found = (await readDocument(state, key, contentDocument))?.value.interactions.filter(eraser.matches) ?? [];
    keys.push(...found.map(interactionKey));
    if (found.every(({ erased }) => erased)) continue;
    await eraser.follow(found);
    if (eraser.dryRun) continue;
    await updateDocument(
      state,
      key,
      contentDocument,
      (content) => content && { ...content, interactions: content.interactions.map(eraser.interaction) },
    );
  }
  return keys;
}

/** A pick's conversation. Asked in the order of the picks, it reads each part once. */
export type ContentLoader = (key: string) => Promise<Interaction | undefined>;

export function contentLoader(job: Job, plan: Plan, alreadyRead?: Interaction[]): ContentLoader {
  const parts = listParts(plan);
  const partById = new Map(parts.flatMap((keys, part) => keys.map((key) => [key, part])));
  const cache = new Map<number, Promise<Map<string, Interaction>>>();
  const load = async (part: number) =>
    new Map((alreadyRead ?? (await loadPart(job, plan, part, parts[part]!))).map((one) => [interactionKey(one), one]));
  return async (key) => {
    const part = partById.get(key);
    if (part === undefined) return undefined;
    const loading = cache.get(part) ?? load(part);
    cache.set(part, loading);
    if (cache.size > CACHED_PARTS) cache.delete(cache.keys().next().value!);
    return (await loading).get(key);
  };
}
