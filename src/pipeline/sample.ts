// Reads a window's pool and draws its picks, or takes a list of ids in their place.
import * as z from "zod";
import { type Checker, createChecker } from "../checks/checker.ts";
import { createSymptomCounter, type SymptomCounter } from "../checks/symptoms.ts";
import type { Agent } from "../config/agent.ts";
import { listDimensionNames } from "../model/dimensions.ts";
import { defineDocument } from "../model/document.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Funnel, Item } from "../model/results.ts";
import { readEraser } from "../privacy/eraser.ts";
import { readPrivacy } from "../privacy/hashes.ts";
import { loadDimensionRedactor, withHashedIds } from "../privacy/prepare.ts";
import { itemMetadata } from "../results/items.ts";
import { createSlicer, listSliceNotes, type Slicer } from "../results/slices/slicer.ts";
import { explainPick, type Pick, updateMemory } from "../sampling/draw.ts";
import { drawWithFeedback } from "../feedback/draw.ts";
import { type ClosedPool, createPool } from "../sampling/pool.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import type { EarlierRead } from "../traces/sources/source.ts";
import { ServiceError } from "../util/errors.ts";
import { type Content, measurePicks, traceScope, type WindowRead } from "./content.ts";
import type { Job } from "./job.ts";
import type { PoolSummary } from "./plan.ts";

export interface PoolRead {
  pool: ClosedPool;
  /** The picks are checked by the pool's checker, so that a check that was stopped is not waited for again. */
  checker: Checker;
  slicer: Slicer;
  symptoms: SymptomCounter;
  traffic: number;
  notes: string[];
}

export interface Sample extends Content {
  pool: PoolSummary | null;
  notes: string[];
  picks: Item[];
  drawn: Pick[];
}

const TURNS_ONLY = 'unit is "conversation", but the program\'s own trace source gave an interaction without traceIds.';

export async function readPool(
  job: Job,
  read: WindowRead,
  earlierReads: EarlierRead[],
  isDisliked?: (interaction: Interaction) => boolean,
  visit?: (interaction: Interaction) => void,
): Promise<PoolRead> {
  const { agent, signal } = read;
  const checker = createChecker(agent);
  const pool = createPool(checker);
  const slicer = createSlicer(checker, listDimensionNames([agent]));
  const symptoms = createSymptomCounter();
  const [privacy, eraser] = [await readPrivacy(job.state), await readEraser(job.state)];
  const redact = await loadDimensionRedactor(agent, privacy);
  const erased: Interaction[] = [];
  const step = `Reading the traces of ${agent.name}`;
  let taken = 0;
  job.progress?.(step);
  const request = { ...traceScope(read), maxPool: agent.maxPool, earlierReads, signal };
  const scan = await job.traceSource(agent).scan(request, (interaction) => {
    if (agent.unit === "conversation" && !interaction.traceIds) throw new ServiceError("setup", TURNS_ONLY);
    const placement = pool.add(interaction, isDisliked?.(interaction));
    slicer.add(redact(interaction), placement);
    symptoms.add(interaction, placement.checked.outcomes, placement.reason);
    visit?.(interaction);
    if (eraser.namesTrace(interaction)) erased.push(withHashedIds(privacy, interaction));
    if (++taken % 500 === 0) job.progress?.(step, taken);
  });
  // A trace that was erased by its id before it was ever read shows only now what its later turns will repeat.
  await eraser.follow(erased);
  const late =
    `${scan.lateSpans} of the agent's spans arrived in this window after their interaction had been read, and were ` +
    "not seen. If that is common, raise settleMinutes.";
  const problems = checker.listProblems();
  for (const message of problems) job.log("warn", { event: "check_errored", agent: agent.name, message });
  return {
    pool: pool.close(scan),
    checker,
    slicer,
    symptoms,
    traffic: scan.traffic,
    notes: [...scan.notes, ...(scan.lateSpans > 0 ? [late] : []), ...problems],
  };
}

/** `original` is the interaction before redaction, which the checks and the sampler saw. */
function pickToItem(
  pick: Pick,
  checker: Checker,
  storeContent: boolean,
  interaction?: Interaction,
  original = interaction,
): Item {
  const { traceId, key, pickedAs, weight, duplicates, certain, stratum } = pick;
  // Signals are the user's own words.
  const why =
    pick.why &&
    (storeContent && original ? explainPick(pick, original, interaction?.userText) : { distance: pick.why.distance });
  return {
    format: 1,
    traceId,
    ...(key && { key }),
    pickedAs,
    weight,
    duplicates,
    certain,
    stratum,
    why,
    ...(interaction && itemMetadata(interaction, checker, original)),
  };
}

function pickedCounts(picks: Pick[]): Funnel["picked"] {
  const count = (kind: Pick["pickedAs"]): number => picks.filter((pick) => pick.pickedAs === kind).length;
  return {
    diverse: count("diverse"),
    random: count("random"),
    ...(count("feedback") > 0 && { feedback: count("feedback") }),
    ...(count("all") > 0 && { all: count("all") }),
  };
}

/** Draws from a pool, which holds no content, and reads the picks again in full. */
export async function takeSample(
  job: Job,
  read: WindowRead,
  { pool, checker, slicer, symptoms, traffic, notes }: PoolRead,
  { budget, memory }: { budget: number; memory: string[] },
): Promise<Sample> {
  const { agent, window } = read;
  job.progress?.(`Sampling ${agent.name}`);
  const seed = JSON.stringify([agent.seed, agent.name, window.from, window.to]);
  const drawn = drawWithFeedback(pool, { budget, randomShare: agent.randomShare, seed, memory }, agent.feedbackShare);
  const byId = new Map(drawn.map((pick) => [interactionKey(pick), pick]));
  const items = new Map<string, Item>();
  const content = await measurePicks(job, read, [...byId.keys()], (interaction, original) => {
    const pick = byId.get(interactionKey(interaction));
    // The clone keeps a signal, which is a substring, from holding the whole request in memory.
    if (pick)
      items.set(
        interactionKey(pick),
        structuredClone(pickToItem(pick, checker, agent.storeContent, interaction, original)),
      );
  });
  for (const [key, shares] of slicer.findShares(new Set(items.keys()))) items.get(key)!.shares = shares;
  const sliced = slicer.close(pool.scale);
  const { checks, checkScores, brokenExamples, versions } = pool;
  return {
    pool: {
      traffic,
      funnel: { ...pool.funnel, picked: pickedCounts(drawn) },
      checks,
      checkScores,
      brokenExamples,
      versions: versions.map((part) => symptoms.addTo(part, pool.scale)),
      ...sliced,
    },
    notes: [
      ...notes,
      ...listSliceNotes(agent, sliced),
      ...(drawn.some((pick) => pick.weight === null) ? ["randomShare is 0, so there is no estimate."] : []),
    ],
    picks: drawn.map((pick) => items.get(interactionKey(pick)) ?? pickToItem(pick, checker, agent.storeContent)),
    ...content,
    drawn,
  };
}

/** A curated set. `read` says whether there is an agent, and a place, to look the traces up. */
export type IdList = { traceIds: string[]; read: boolean } | { responseIds: string[] };

const LISTED = { format: 1, pickedAs: "listed", weight: null } as const;
const NOTE = "These ids were listed, not sampled, so there is no estimate.";

const hasContent = (interaction: Interaction): boolean => interaction.query.length + interaction.response.length > 0;

/** Exactly the ids listed, with an item for each request of a trace. A trace that Spotcheck cannot read still goes to the judge, by its id. */
export async function takeListed(job: Job, { agent, window }: WindowRead, listed: IdList): Promise<Sample> {
  const sample = { pool: null, notes: [NOTE], drawn: [] };
  if ("responseIds" in listed) {
    const picks = listed.responseIds.map((responseId): Item => ({ ...LISTED, traceId: null, responseId }));
    return { ...sample, picks };
  }
  const checker = createChecker(agent);
  const found = new Map<string, Partial<Item>>();
  const later: Item[] = [];
  const visit = (interaction: Interaction, original: Interaction): void => {
    if (!hasContent(original)) return;
    const metadata = itemMetadata(interaction, checker, original);
    if (interaction.key) later.push({ ...LISTED, traceId: interaction.traceId, ...metadata });
    else found.set(interaction.traceId, metadata);
  };
  const content = await measurePicks(
    job,
    { agent, window, wholeTraces: true },
    listed.read ? listed.traceIds : [],
    visit,
  );
  const picks = [...listed.traceIds.map((traceId): Item => ({ ...LISTED, traceId, ...found.get(traceId) })), ...later];
  return { ...sample, notes: [NOTE, ...checker.listProblems()], picks, ...content };
}

const memorySchema = z.object({ format: z.literal(1), signatures: z.array(z.string()) });
const memoryDocument = defineDocument(memorySchema);

export const memoryKey = (agent: string): string => `memory/${keySegment(agent)}.json`;

/** The signatures of recent picks, which steer the next diverse picks elsewhere. */
export const recentPicks = async (state: Store, agent: Agent): Promise<string[]> =>
  (await readDocument(state, memoryKey(agent.name), memoryDocument))?.value.signatures ?? [];

export async function rememberPicks(state: Store, agent: Agent, picks: Pick[]): Promise<void> {
  if (picks.length === 0) return;
  await updateDocument(state, memoryKey(agent.name), memoryDocument, (memory): z.infer<typeof memorySchema> => ({
    format: 1,
    signatures: updateMemory(memory?.signatures ?? [], picks),
  }));
}
