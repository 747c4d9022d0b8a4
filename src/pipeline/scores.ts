// Writes finished runs to Application Insights through an outbox, so that no window waits for that service. An entry
// only points at its run. Scores are built from the stored items as they are sent, so they obey `erase` and `storeContent`.
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { SCORE_ID } from "../model/evaluation-event.ts";
import type { Summary } from "../model/results.ts";
import { readEraser } from "../privacy/eraser.ts";
import { readSummary, streamItems, summaryWindow } from "../results/repository.ts";
import type { ScoreWriter } from "../export/ingestion.ts";
import { buildRateMetrics, buildVerdictEvents, type Score } from "../export/scores.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment } from "../storage/store.ts";
import { errorMessage, type ServiceError } from "../util/errors.ts";
import { DAY, MINUTE, SECOND } from "../util/time.ts";
import type { Job } from "./job.ts";

const OUTBOX = "scores/";
const BATCH_SIZE = 500;
const LIFE_MS = 7 * DAY;
/** No further run is begun after this, so that a tick ends in time. */
const SENDING_MS = 30 * SECOND;
/** A worker has an entry to itself for this long. If it dies, another sends the entry again. */
const LEASE_MS = 5 * MINUTE;

const entrySchema = z.object({
  format: z.literal(1),
  agent: z.string(),
  run: z.string(),
  /** The start of the run's window. */
  from: z.number(),
  finishedAt: z.number(),
  /** The end of a worker's lease, or of the wait that the service asked for. */
  notBefore: z.number(),
  /** The ids that are still to be sent. Absent until a try has failed. */
  unsent: z.array(z.string()).optional(),
});
type Entry = z.infer<typeof entrySchema>;
const entryDocument = defineDocument(entrySchema);

/** Keys sort by time, and a run that replaces another gets an entry of its own. */
const entryKey = ({ agent, run, finishedAt }: Summary): string =>
  `${OUTBOX}${keySegment(agent)}/${Date.parse(finishedAt)}-${keySegment(run)}.json`;

/** Call it while the run's plan is still stored, so that a worker that dies here leaves the work to another. */
export async function queueScores(job: Job, summary: Summary): Promise<void> {
  if (!job.writeScores || summary.status === "empty") return;
  const { agent, run } = summary;
  const [{ from }, finishedAt] = [summaryWindow(summary), Date.parse(summary.finishedAt)];
  const entry: Entry = { format: 1, agent, run, from, finishedAt, notBefore: 0 };
  await job.state.write(entryKey(summary), JSON.stringify(entry), null);
}

async function listUnsent(job: Job, { agent, run, from, unsent }: Entry): Promise<Score[]> {
  const summary = (await readSummary(job.results, agent, from, run))?.value;
  if (!summary) return [];
  const settings = job.agents.find(({ name }) => name === agent);
  const agentName = settings?.match.name ?? agent;
  const eraser = await readEraser(job.state);
  const scores = buildRateMetrics(summary, agentName);
  for await (const item of streamItems(job.results, summary)) {
    if (item.erased || eraser.matches(item)) continue;
    scores.push(...buildVerdictEvents(summary, item, agentName, settings?.storeContent ?? false));
  }
  const wanted = unsent && new Set(unsent);
  return scores.filter(({ properties }) => wanted?.has(properties[SCORE_ID]) ?? true);
}

/** Returns the service's failure, if that left anything unsent. */
async function sendEntry(job: Job, write: ScoreWriter, key: string): Promise<ServiceError | undefined> {
  const stored = await readDocument(job.state, key, entryDocument);
  if (!stored || stored.value.notBefore > job.now()) return undefined;
  const entry = stored.value;
  const { agent, run, finishedAt } = entry;
  const warn = (message: string): void => job.log("warn", { event: "scores_unsent", agent, run, message });
  if (job.now() > finishedAt + LIFE_MS) {
    warn(`The scores of run ${run} were given up after 7 days. Its results are stored.`);
    await job.state.remove(key);
    return undefined;
  }
  const leased = JSON.stringify({ ...entry, notBefore: job.now() + LEASE_MS });
  if (!(await job.state.write(key, leased, stored.version))) return undefined;

  const scores = await listUnsent(job, entry);
  while (scores.length > 0) {
    // Ingestion does not keep a time that is more than two days old.
    const { unsent, rejected, error } = await write(
      scores.splice(0, BATCH_SIZE),
      Math.max(finishedAt, job.now() - DAY),
    );
    if (rejected > 0) warn(`Application Insights refused ${rejected} scores of run ${run} for good.`);
    if (!error) continue;
    const left = [...unsent, ...scores].map(({ properties }) => properties[SCORE_ID]);
    warn(`${error.message} Run ${run} is stored, and the next tick or command sends its ${left.length} scores again.`);
    const notBefore = job.now() + (error.retryAfterMs ?? 0);
    await updateDocument(
      job.state,
      key,
      entryDocument,
      (current) => current && { ...current, unsent: left, notBefore },
    );
    return error;
  }
  await job.state.remove(key);
  return undefined;
}

/** Sends one run's scores, or all that wait for the job's agents, newest first. It never throws: what fails stays. */
export async function sendScores(job: Job, { only, forMs = SENDING_MS }: { only?: Summary; forMs?: number } = {}) {
  const { writeScores: write } = job;
  if (!write) return;
  const until = job.now() + forMs;
  const warn = (error: unknown): undefined => {
    job.log("warn", { event: "scores_unsent", message: `Scores could not be sent. ${errorMessage(error)}` });
  };
  const listKeys = async (): Promise<string[]> => {
    const folders = new Set(job.agents.map(({ name }) => keySegment(name)));
    const getTime = (key: string): number => Number.parseInt(key.split("/")[2]!);
    return (await job.state.list(OUTBOX))
      .filter((key) => folders.has(key.split("/")[1]!))
      .sort((a, b) => getTime(b) - getTime(a));
  };
  for (const key of only ? [entryKey(only)] : ((await listKeys().catch(warn)) ?? [])) {
    // The service's failure would be the same for the next run, while a damaged run must not hold up the others.
    if ((await sendEntry(job, write, key).catch(warn)) || job.now() > until) return;
  }
}
