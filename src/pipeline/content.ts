// The picks' conversations while their plan is open: kept in the state store, or else read again from the traces.
// They are stored and read in parts of bounded size, so that memory follows one part and not the whole sample.
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { ignoreGone } from "../judges/judge.ts";
import { defineDocument } from "../model/document.ts";
import { type Interaction, interactionKey, listTraceIds } from "../model/interaction.ts";
import type { Item } from "../model/results.ts";
import { parseDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import type { ConversationScope } from "../traces/sources/conversations.ts";
import { isRecord } from "../util/collections.ts";
import { ServiceError } from "../util/errors.ts";
import { replaceLoneSurrogates } from "../util/text.ts";
import { HOUR, MINUTE, type Window } from "../util/time.ts";
import type { Job } from "./job.ts";
import { checkpoints, type Plan, planKey, PLANS, StoredPlan, withoutErased } from "./plan.ts";
import { type Eraser, loadPreparer, type PreparedPick, readPrivacy } from "./privacy.ts";

export const CONTENT = "content/";
const REREAD_DEADLINE_MS = 2 * MINUTE;
/** A part's length as JSON. An interaction that is longer has a part to itself. */
const PART_CHARS = 4_000_000;
/** With two, calls that are in flight on both sides of a part's end do not evict each other's part. */
const CACHED_PARTS = 2;

const contentSchema = z.object({
  format: z.literal(1),
  plan: z.string(),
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
}

export const traceScope = ({ agent, window, lastTurnsFrom }: WindowRead): ConversationScope => ({
  match: agent.match,
  rules: agent,
  window,
  horizonMs: agent.horizonHours * HOUR,
  lastTurnsFrom,
});

async function readPicks(
  job: Job,
  read: WindowRead,
  keys: string[],
  take: (pick: PreparedPick, original: Interaction) => void,
): Promise<void> {
  if (keys.length === 0) return;
  const { agent, signal, wholeTraces } = read;
  const wanted = new Set(keys);
  const scope = { ...traceScope(read), signal };
  const prepare = await loadPreparer(agent, await readPrivacy(job.state));
  await job.traceSource(agent).read(scope, keys.flatMap(listTraceIds), (interaction) => {
    if (wholeTraces || wanted.has(interactionKey(interaction))) take(prepare(interaction), interaction);
  });
}

/** What the first read of a sample leaves for its plan. */
export interface Content {
  /** The index of the pick with which each part after the first begins. */
  partStarts?: number[];
  /** Present if the sample is one part, which is then not read a second time. */
  interactions?: Interaction[];
}

/** Shows each pick to `visit`, with its unredacted `original` for the checks, and divides the picks into parts by size. */
export async function measurePicks(
  job: Job,
  read: WindowRead,
  keys: string[],
  visit: (interaction: Interaction, original: Interaction) => void,
): Promise<Content> {
  const sizes = new Map<string, number>();
  let [kept, total]: [Interaction[], number] = [[], 0];
  await readPicks(job, read, keys, ({ interaction, chars }, original) => {
    visit(interaction, original);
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
  if (!plan.agent.storeContent || interactions.length === 0) return;
  await job.state.write(contentKey(plan, part), JSON.stringify({ format: 1, plan: plan.id, interactions }));
}

async function loadPart(job: Job, plan: Plan, part: number, keys: string[]): Promise<Interaction[]> {
  const key = contentKey(plan, part);
  const stored = plan.agent.storeContent && (await job.state.read(key));
  // The first release stored lone surrogates as they came.
  const kept = stored && parseDocument(key, replaceLoneSurrogates(stored.text), contentDocument);
  if (kept && kept.plan === plan.id) return kept.interactions;
  if (plan.files !== job.files) {
    throw new ServiceError("setup", `Run ${plan.run} needs the traces that it was planned from: repeat its command.`);
  }
  const interactions: Interaction[] = [];
  const { agent, window, lastTurnsFrom } = plan;
  const read = { agent, window, lastTurnsFrom, signal: AbortSignal.timeout(REREAD_DEADLINE_MS) };
  await readPicks(job, read, keys, ({ interaction }) => interactions.push(interaction));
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

/** Erases the subjects that match from an open plan and its content. Gives their trace ids. */
export async function eraseFromPlan(
  state: Store,
  stored: StoredPlan,
  eraser: Eraser,
  dryRun: boolean,
): Promise<string[]> {
  const [{ plan }, { matches }] = [stored, eraser];
  // Where the judge samples, the plan has no picks, and only what the judge saw names the subjects.
  const seen = checkpoints(plan).flatMap(({ judged }) => judged.flatMap((one) => one.seen ?? []));
  const traceIds = [...plan.picks, ...seen].filter(matches).flatMap(({ traceId }) => traceId ?? []);
  if (dryRun || traceIds.length === 0) return traceIds;
  const erasePick = (pick: Item): Item => eraser.item(pick) ?? pick;
  await ignoreGone(() => stored.change((now) => withoutErased({ ...now, picks: now.picks.map(erasePick) }, matches)));
  for (const part of listParts(plan).keys()) {
    await updateDocument(state, contentKey(plan, part), contentDocument, (content) =>
      content?.interactions.some(matches)
        ? { ...content, interactions: content.interactions.map((one) => eraser.interaction(one) ?? one) }
        : undefined,
    );
  }
  return traceIds;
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
