// Brings an agent's issues up to date with its stored runs. A worker takes a lease, and goes through the queue of runs
// in batches. One write stores what a batch has shown, and only then is it copied to the runs, so a kill loses at most
// the call that is in flight.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type AgentIssues, createAgentIssues, isIssueId, type RunReference } from "../model/issues.ts";
import type { Item, Summary } from "../model/results.ts";
import { readEraser } from "../privacy/eraser.ts";
import { listFailedEvaluators, readRunIssues, RunIssues } from "../results/issues.ts";
import { dropText, listFailedNames } from "../results/items.ts";
import { issueFiles, readItems, readSummary, skipUnreadable, updateRunCauses } from "../results/repository.ts";
import { getRevision } from "../results/rollups/record.ts";
import { toRun } from "../results/run.ts";
import type { Store, Stores } from "../storage/store.ts";
import { sumBy } from "../util/collections.ts";
import { ServiceError } from "../util/errors.ts";
import type { Progress } from "../util/log.ts";
import { MINUTE, SECOND } from "../util/time.ts";
import { type Batch, joinCauses, listUngrouped, type OpenRun, recordBatch } from "./batch.ts";
import { eraseTitles, referToRun } from "./edit.ts";
import { addWordings, findStoredSymptoms, listUnwordedTraces, type Wording } from "./from-symptoms.ts";
import { buildPrompt, type Failure, readAnswer, toFailure } from "./grouping.ts";
import { queueNotices } from "./notices.ts";
import { decideStates } from "./states.ts";
import { toIssueWindow } from "./windows.ts";

/** A call's new failures. With those that wait, the prompt fits a context of 8,000 tokens. */
const FAILURES_PER_CALL = 30;
const RUNS_PER_BATCH = 48;
/** An error whose wording cannot be had must not cost a query for every window of a backfill. */
const MAX_TRACE_READS = 10;
/** Waiting failures are offered again as far as this share of the judging's tokens allows, and within these limits. */
const WAITING = { share: 0.01, least: 10, most: 30, charsPerToken: 4 };
/** The lease is short, so that work resumes soon after a kill. Its holder renews it while it works. */
const LEASE_MS = 15 * SECOND;
const POLL_MS = SECOND / 4;
const PAUSE_MS = 10 * MINUTE;

export type Ask = (
  prompt: ReturnType<typeof buildPrompt>,
  attempt: number,
) => Promise<{ content: string; tokens: number }>;

export interface Work extends Stores {
  agent: string;
  /** Absent if there is no model to group with. The runs then leave the queue once their symptoms are counted. */
  ask?: Ask | undefined;
  /** Applies today's `redact` and `storeContent` to a pick that may have been stored under laxer settings. */
  redact: (item: Item) => Item;
  /** Reads traces that were not picked, for the wording of their errors. Absent if no text may be stored. */
  readWordings?: ((summary: Summary, traceIds: string[]) => Promise<Wording[]>) | undefined;
  /** No call starts after this time. A command gives `Infinity`, and then also skips a pause and waits out a dead worker's lease. */
  until: number;
  now: () => number;
  progress?: Progress | undefined;
}

/** An agent with no judge has nothing to follow until something first fails. */
const isWorthFollowing = ({ evaluators, checkScores = {}, versions }: Summary): boolean =>
  Object.keys(evaluators).length > 0 ||
  Object.values(checkScores).some(({ failed }) => failed > 0) ||
  versions.some(({ faultTraffic }) => faultTraffic > 0);

/** Safe to repeat. */
export async function queueRuns(results: Store, agent: string, summaries: Summary[]): Promise<void> {
  // A replay's failures are those of an agent that has not shipped, and a trial's those of a judge that is not in use.
  const runs = summaries.filter(({ purpose, status }) => !["replay", "trial"].includes(purpose) && status !== "empty");
  if (runs.length === 0) return;
  const added = runs.map((one) => ({ ...referToRun(one), revision: getRevision(one), counted: false, tries: 0 }));
  const names = new Set(added.map(({ run }) => run));
  await issueFiles.update(results, agent, (stored) => {
    if (!stored && !runs.some(isWorthFollowing)) return undefined;
    const known = stored ?? createAgentIssues(agent);
    const queue = [...known.queue.filter(({ run }) => !names.has(run)), ...added];
    return { ...known, queue: queue.sort((a, b) => a.from - b.from) };
  });
}

/** Gives `undefined` for a run that retention has deleted, or that is damaged, which other readers report. */
async function openRun(work: Work, { run, from }: RunReference): Promise<OpenRun | undefined> {
  const { results, agent, ask, redact } = work;
  const summary = (await skipUnreadable(readSummary(results, agent, from, run), []))?.value;
  if (!summary) return undefined;
  const [known, eraser] = [await readRunIssues(results, summary, []), await readEraser(work.state)];
  const [symptoms, failures]: [OpenRun["symptoms"], Failure[]] = [[], []];
  let hasText = false;
  const read = readItems(results, summary, (stored) => {
    const pick = dropText(stored);
    hasText ||= stored.userText !== undefined || Object.values(stored.results ?? {}).some(({ reason }) => reason);
    if (listFailedNames(pick).length === 0) return pick;
    const item = redact(eraser.item(stored));
    // Redaction reaches a pick's answer and not its messages, so an error's wording is put to it as an answer.
    const isClean = (error?: string) => redact({ ...pick, answer: error }).answer === error;
    const found = findStoredSymptoms(summary, item).map((one) => (isClean(one.error) ? one : { ...one, error: "" }));
    symptoms.push({ pick, found });
    if (listFailedEvaluators(pick).length > 0)
      failures.push({ ...toFailure(summary, item), causes: known.listCauses(pick).filter(isIssueId) });
    return pick;
  });
  const picks = await skipUnreadable(read, []);
  // A run without text must not count where it happens to have no failure, and be left out where it has one.
  const isGroupable = ask !== undefined && hasText && Object.keys(summary.evaluators).length > 0;
  return picks && { run, from, summary, picks, known, symptoms, failures, isGroupable };
}

class LeaseHeldError extends Error {
  override name = "LeaseHeldError";
}

class Updater {
  readonly #work: Work;
  readonly #id = randomUUID();
  /** The runs that this batch has read. */
  readonly #open = new Map<string, OpenRun | undefined>();
  #stored: AgentIssues;
  #readsLeft = MAX_TRACE_READS;
  problem: string | undefined;

  constructor(work: Work, stored: AgentIssues) {
    [this.#work, this.#stored] = [work, stored];
  }

  /** Takes or renews the lease with each write, and removes the titles of what has been erased meanwhile. */
  async #change(change: (stored: AgentIssues) => AgentIssues): Promise<void> {
    const { results, state, agent, now } = this.#work;
    const update = async (edit: (stored: AgentIssues) => AgentIssues | undefined) =>
      (await issueFiles.update(results, agent, (stored = createAgentIssues(agent)) => edit(stored)))!;
    this.#stored = await update((stored) => {
      if (stored.lease && stored.lease.by !== this.#id && stored.lease.until > now()) throw new LeaseHeldError();
      return change({ ...stored, lease: { by: this.#id, until: now() + LEASE_MS } });
    });
    const eraser = await readEraser(state);
    if (eraseTitles(this.#stored, eraser)) this.#stored = await update((one) => eraseTitles(one, eraser));
  }

  /** A renewal that fails is made up for by the next. */
  #renewLease(): void {
    const { results, agent, now } = this.#work;
    const lease = { by: this.#id, until: now() + LEASE_MS };
    issueFiles
      .update(results, agent, (one) => (one?.lease?.by === this.#id ? { ...one, lease } : undefined))
      .catch(() => {});
  }

  async #openRun(reference: RunReference): Promise<OpenRun | undefined> {
    if (!this.#open.has(reference.run)) this.#open.set(reference.run, await openRun(this.#work, reference));
    return this.#open.get(reference.run);
  }

  #canAsk({ pause }: AgentIssues): boolean {
    const { ask, now, until } = this.#work;
    return ask !== undefined && !this.problem && now() < until && (until === Infinity || now() >= (pause?.until ?? 0));
  }

  /** Counting symptoms needs no call, so it may go on a little longer. */
  #listDue(stored: AgentIssues): AgentIssues["queue"] {
    const [canAsk, canCount] = [this.#canAsk(stored), this.#work.now() < this.#work.until + MINUTE];
    return stored.queue.filter(({ counted }) => (counted ? canAsk : canCount));
  }

  async #listWaiting(runs: OpenRun[], fresh: Failure[]): Promise<Failure[]> {
    const offered: Failure[] = [];
    let room = sumBy(runs, ({ summary }) => summary.tokens) * WAITING.share * WAITING.charsPerToken;
    for (const reference of this.#stored.waiting) {
      if (offered.length >= WAITING.most || (offered.length >= WAITING.least && room <= 0)) break;
      const failure = (await this.#openRun(reference))?.failures.find(({ key }) => key === reference.key);
      if (!failure?.text || fresh.includes(failure) || offered.includes(failure)) continue;
      offered.unshift(failure);
      room -= failure.text.length;
    }
    return offered;
  }

  async #chooseBatch(canAsk: boolean): Promise<Batch> {
    const [entries, runs]: [Batch["entries"], OpenRun[]] = [[], []];
    for (const entry of this.#listDue(this.#stored).slice(0, RUNS_PER_BATCH)) {
      const added = [(await this.#openRun(entry)) ?? []].flat();
      const isFull = [...runs, ...added].flatMap(listUngrouped).length > FAILURES_PER_CALL;
      // After a refusal runs go one at a time, so that the one at fault takes no other with it.
      if (canAsk && entries[0] && (isFull || entries[0].tries > 0)) break;
      entries.push(entry);
      runs.push(...added);
    }
    const taken = canAsk ? runs.flatMap(listUngrouped).slice(0, FAILURES_PER_CALL) : [];
    // A content filter may block the judge's words on a harmful answer, so a second try goes without them.
    const isSent = ({ text, isUnsafe }: Failure) => text && !(isUnsafe && entries[0]!.tries > 0);
    const fresh = taken.filter(isSent);
    const waiting = fresh.length > 0 ? (await this.#listWaiting(runs, fresh)).filter(isSent) : [];
    return { entries, runs, taken, offered: [...waiting, ...fresh] };
  }

  async #ask({ offered, entries }: Batch): Promise<Pick<Batch, "answer" | "wasRefused"> & { tokens: number }> {
    if (offered.length === 0) return { answer: [], tokens: 0 };
    try {
      const { content, tokens } = await this.#work.ask!(buildPrompt(this.#stored.issues, offered), entries[0]!.tries);
      const answer = readAnswer(content);
      if (!answer) this.problem = "The model's answer was no list of issues.";
      return { answer, tokens, wasRefused: !answer };
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      this.problem = error.message;
      return { tokens: 0, wasRefused: error.kind === "permanent" };
    }
  }

  async #takeBatch(): Promise<void> {
    const canAsk = this.#canAsk(this.#stored);
    const batch = await this.#chooseBatch(canAsk);
    const { tokens, ...reply } = canAsk ? await this.#ask(batch) : { tokens: 0 };
    const pause = this.problem === undefined ? undefined : { until: this.#work.now() + PAUSE_MS, cause: this.problem };
    await this.#change((stored) => ({
      ...recordBatch(stored, { ...batch, ...reply }),
      tokens: stored.tokens + tokens,
      ...(canAsk && { pause }),
    }));
    for (const { summary } of batch.runs) {
      const traceIds = this.#readsLeft > 0 ? listUnwordedTraces(this.#stored, summary) : [];
      if (traceIds.length === 0) continue;
      this.#readsLeft--;
      const wordings = (await this.#work.readWordings?.(summary, traceIds)) ?? [];
      if (wordings.length > 0) await this.#change((stored) => addWordings(stored, wordings));
    }
  }

  /** Copies what the last batch has shown to its runs, and adds their windows to the tests of the states. */
  async #save(): Promise<void> {
    const windows: AgentIssues["windows"] = [];
    for (const entry of this.#stored.unsaved) {
      const run = await this.#openRun(entry);
      if (!run) continue;
      const isEmpty = entry.picks.length === 0 && !entry.grouped;
      const causes = await updateRunCauses(this.#work.results, run.summary, (old) =>
        isEmpty ? undefined : joinCauses(old, entry),
      );
      if (run.summary.purpose === "monitoring")
        windows.push(toIssueWindow(toRun(run.summary, run.picks), new RunIssues([], causes)));
    }
    this.#open.clear();
    await this.#change((stored) => {
      const next = decideStates({ ...stored, unsaved: [] }, windows);
      // The lease is given up with the write that sees the queue's end, so that no run which is added goes unseen.
      return this.#listDue(next).length > 0 ? next : { ...next, lease: undefined };
    });
  }

  async run(): Promise<void> {
    const total = this.#listDue(this.#stored).length;
    if (total > 0 || this.#stored.lease) {
      await this.#change((stored) => stored);
      const renewing = setInterval(() => this.#renewLease(), LEASE_MS / 3).unref();
      try {
        if (this.#stored.unsaved.length > 0) await this.#save();
        while (this.#stored.lease) {
          const done = Math.max(0, total - this.#listDue(this.#stored).length);
          if (total > RUNS_PER_BATCH) this.#work.progress?.("Finding issues", done, total);
          await this.#takeBatch();
          await this.#save();
        }
      } finally {
        clearInterval(renewing);
      }
    }
    await queueNotices(this.#work, this.#stored, this.#work.now());
  }
}

/** Gives the reason if the model could not be asked. Those failures stay in the queue, and are tried again later. */
export async function updateIssues(work: Work): Promise<string | undefined> {
  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const stored = await issueFiles.read(work.results, work.agent);
    if (!stored) return undefined;
    const updater = new Updater(work, stored);
    try {
      await updater.run();
      return updater.problem;
    } catch (error) {
      if (!(error instanceof LeaseHeldError)) throw error;
    }
    // A worker that holds the lease for longer is alive, and goes on to the end of the queue.
    if (work.until < Infinity || waitedMs > LEASE_MS) return undefined;
    await sleep(POLL_MS);
  }
}
