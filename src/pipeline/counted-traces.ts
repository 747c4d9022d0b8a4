// A window that is backfilled from files keeps digests of the traces that it counted, beside its summary. By them, a
// later backfill tells new traces from the same ones exported again.
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Summary } from "../model/results.ts";
import { digestRow } from "../results/content-digest.ts";
import { countedTracesKey } from "../results/repository.ts";
import { contentFingerprint } from "../sampling/pool.ts";
import { readDocument } from "../storage/documents.ts";
import { digest } from "../util/digest.ts";
import { traceScope } from "./content.ts";
import type { Job } from "./job.ts";
import type { Task } from "./task.ts";

/** The highest `maxPool` that the settings allow. */
export const LARGEST_POOL = 1_000_000;
/** Stands for the digest of the files of a window whose summary names none. */
export const UNNAMED_FILES = "first";

export interface SeenTrace extends Pick<Interaction, "traceId" | "itemCount"> {
  key: string;
  /** A digest of what makes it the same trace in another export. */
  id: string;
  /** A digest of what must then be the same too. */
  details: string;
}

export function watchTraces() {
  const traces: SeenTrace[] = [];
  function add(interaction: Interaction): void {
    const { traceId, itemCount, spanIds, startedAt, version } = interaction;
    const key = interactionKey(interaction);
    // A transcript that has no id is given one that begins with its span's, and that changes with its place in the file.
    const hasOwnId = !traceId.startsWith(spanIds[0] ?? " ");
    const id = digest(hasOwnId ? key : [contentFingerprint(interaction), startedAt], 14);
    traces.push({ traceId, itemCount, key, id, details: digest([version, digestRow(interaction)], 6) });
  }
  return { traces, add };
}

/** Lists every trace that the job's files have in the window, however small `maxPool` is. */
export async function listTraces(job: Job, task: Task): Promise<SeenTrace[]> {
  const { traces, add } = watchTraces();
  await job.traceSource(task.agent).scan({ ...traceScope(task), maxPool: LARGEST_POOL, earlierReads: [] }, add);
  return traces;
}

const countedDocument = defineDocument(z.object({ format: z.literal(1), traces: z.record(z.string(), z.string()) }));

/** It counts only once a summary names `files` in its `countedFiles`, so a plan that is never finished leaves no trace. */
export async function storeCountedTraces(job: Job, task: Task, files: string, seen?: SeenTrace[]): Promise<void> {
  const traces = Object.fromEntries((seen ?? (await listTraces(job, task))).map(({ id, details }) => [id, details]));
  const key = countedTracesKey(task.agent.name, task.window.from, task.run, files);
  await job.results.write(key, JSON.stringify({ format: 1, traces }));
}

/** Gives the `details` of each counted trace by its `id`, or `undefined` if the window has no such record. */
export async function readCountedTraces(job: Job, task: Task, { countedFiles = [UNNAMED_FILES] }: Summary) {
  const counted = new Map<string, string>();
  for (const files of countedFiles) {
    const key = countedTracesKey(task.agent.name, task.window.from, task.run, files);
    const stored = await readDocument(job.results, key, countedDocument);
    if (!stored) return undefined;
    for (const [id, details] of Object.entries(stored.value.traces)) counted.set(id, details);
  }
  return counted;
}
