// Brings an agent's issues up to date with its stored runs. A worker takes a lease, and goes through the queue of runs
// in batches. One write stores what a batch has shown, and only then is it copied to the runs, so a kill loses at most
// the call that is in flight.
import { randomUUID } from "node:crypto";
import {
  type AgentIssues,
  createAgentIssues,
  isIssueId,
  type PickReference,
  type RunCauses,
  type RunReference,
  type StoredIssue,
} from "../model/issues.ts";
import type { Item, Summary } from "../model/results.ts";
import { readEraser } from "../privacy/eraser.ts";
import { listFailedEvaluators, readRunIssues, RunIssues } from "../results/issues.ts";
import { dropText, itemKey, listFailedNames } from "../results/items.ts";
import { issueFiles, readItems, readSummary, skipUnreadable, updateRunCauses } from "../results/repository.ts";
import { getRevision } from "../results/rollups/record.ts";
import { toRun } from "../results/run.ts";
import type { Store, Stores } from "../storage/store.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { ServiceError } from "../util/errors.ts";
import type { Progress } from "../util/log.ts";
import { MINUTE } from "../util/time.ts";
import { eraseTitles, referToRun, toReference } from "./edit.ts";
import { addSymptoms, findStoredSymptoms, type PickSymptoms } from "./from-symptoms.ts";
import { applyAnswer, buildPrompt, type Failure, readAnswer, toFailure } from "./grouping.ts";
import { queueNotices } from "./notices.ts";
import { decideStates } from "./states.ts";
import { toIssueWindow } from "./windows.ts";

/** A call's new failures. With those that wait, the prompt fits a context of 8,000 tokens. */
const FAILURES_PER_CALL = 30;
const RUNS_PER_BATCH = 48;
const MAX_WAITING = 60;
/** Waiting failures are offered again as far as this share of the judging's tokens allows, and within these limits. */
const WAITING = { share: 0.01, least: 10, most: 30, charsPerToken: 4 };
/** The tries after which a run is left ungrouped, if the model refuses its failures or gives no usable answer. */
const MAX_TRIES = 3;
const MAX_QUEUE = 20_000;
/** It outlasts a batch's call, and is renewed with each batch. */
const LEASE_MS = 5 * MINUTE;
const PAUSE_MS = 10 * MINUTE;

export type Ask = (
  prompt: ReturnType<typeof buildPrompt>,
  attempt: number,
) => Promise<{ content: string; tokens: number }>;

export interface Work extends Stores {
  agent: string;
  /** Absent if there is no model to group with. The runs then leave the queue once their symptoms are counted. */
  ask?: Ask | undefined;
  /** Applies today's `redact` to a pick that may have been stored under laxer settings. */
  redact: (item: Item) => Item;
  /** No call starts after this time. */
  until: number;
  now: () => number;
  progress?: Progress | undefined;
}

const isSameRun = (a: RunReference, b: RunReference): boolean => a.run === b.run && a.from === b.from;
const isSamePick = (a: PickReference, b: PickReference): boolean => isSameRun(a, b) && a.key === b.key;

const hasFailures = ({ evaluators, checkScores = {}, versions }: Summary): boolean =>
  [...Object.values(evaluators), ...Object.values(checkScores)].some(({ failed }) => failed > 0) ||
  versions.some(({ faultTraffic }) => faultTraffic > 0);

/** Safe to repeat. A trial is left out, as its verdicts do not count. */
export async function queueRuns(results: Store, agent: string, summaries: Summary[]): Promise<void> {
  // A replay's failures are those of an agent that has not shipped, and a trial's those of a judge that is not in use.
  const runs = summaries.filter(({ purpose, status }) => !["replay", "trial"].includes(purpose) && status !== "empty");
  if (runs.length === 0) return;
  const added = runs.map((one) => ({ ...referToRun(one), revision: getRevision(one), counted: false, tries: 0 }));
  const names = new Set(added.map(({ run }) => run));
  await issueFiles.update(results, agent, (stored) => {
    // Until an agent first fails there is nothing to follow, but judged runs are the start of its issues' history.
    if (!stored && !runs.some((run) => hasFailures(run) || Object.keys(run.evaluators).length > 0)) return undefined;
    const known = stored ?? createAgentIssues(agent);
    const queue = [...known.queue.filter(({ run }) => !names.has(run)), ...added].sort((a, b) => a.from - b.from);
    return { ...known, queue: queue.slice(-MAX_QUEUE) };
  });
}

interface OpenRun extends RunReference {
  summary: Summary;
  picks: Item[];
  known: RunIssues;
  symptoms: PickSymptoms[];
  failures: Failure[];
}

/** Gives `undefined` for a run that retention has deleted, or that is damaged, which other readers report. */
async function openRun(work: Work, { run, from }: RunReference, issues: StoredIssue[]): Promise<OpenRun | undefined> {
  const { results, agent } = work;
  const summary = (await skipUnreadable(readSummary(results, agent, from, run), []))?.value;
  if (!summary) return undefined;
  const [known, eraser] = [await readRunIssues(results, summary, issues), await readEraser(work.state)];
  const [symptoms, failures]: [PickSymptoms[], Failure[]] = [[], []];
  const read = readItems(results, summary, (stored) => {
    const pick = dropText(stored);
    if (listFailedNames(pick).length === 0) return pick;
    const item = eraser.item(stored);
    symptoms.push({ pick, found: findStoredSymptoms(summary, item) });
    if (listFailedEvaluators(pick).length > 0)
      failures.push({ ...toFailure(summary, work.redact(item)), causes: known.listCauses(pick).filter(isIssueId) });
    return pick;
  });
  const picks = await skipUnreadable(read, []);
  return picks && { run, from, summary, picks, known, symptoms, failures };
}

function listUngrouped({ known, picks, failures }: OpenRun): Failure[] {
  const keys = new Set(known.listUngrouped(picks).map(itemKey));
  return failures.filter(({ key }) => keys.has(key));
}

function joinCauses(stored: RunCauses | undefined, added: Omit<RunCauses, "format">): RunCauses {
  const byKey = groupBy([...(stored?.picks ?? []), ...added.picks], ([key]) => key);
  const picks = [...byKey].map(([key, own]): [string, string[]] => [key, [...new Set(own.flatMap(([, one]) => one))]]);
  return { ...stored, format: 1, picks, grouped: added.grouped || stored?.grouped === true };
}

class LeaseLostError extends Error {
  override name = "LeaseLostError";
}

class Updater {
  readonly #work: Work;
  readonly #id = randomUUID();
  /** The runs that this batch has read. */
  readonly #open = new Map<string, OpenRun | undefined>();
  #stored: AgentIssues;
  problem: string | undefined;

  constructor(work: Work, stored: AgentIssues) {
    [this.#work, this.#stored] = [work, stored];
  }

  /** Takes or renews the lease with each write, and removes the titles of what has been erased meanwhile. */
  async #change(change: (stored: AgentIssues) => AgentIssues): Promise<void> {
    const { results, state, agent, now } = this.#work;
    const changed = await issueFiles.update(results, agent, (stored) => {
      if (!stored || (stored.lease && stored.lease.by !== this.#id && stored.lease.until > now()))
        throw new LeaseLostError();
      return change({ ...stored, lease: { by: this.#id, until: now() + LEASE_MS } });
    });
    this.#stored = changed!;
    const { matchesLabel } = await readEraser(state);
    if (eraseTitles(this.#stored, matchesLabel))
      this.#stored = (await issueFiles.update(
        results,
        agent,
        (stored) => stored && eraseTitles(stored, matchesLabel),
      ))!;
  }

  async #openRun(reference: RunReference): Promise<OpenRun | undefined> {
    if (!this.#open.has(reference.run))
      this.#open.set(reference.run, await openRun(this.#work, reference, this.#stored.issues));
    return this.#open.get(reference.run);
  }

  get #canAsk(): boolean {
    const { ask, now, until } = this.#work;
    return ask !== undefined && !this.problem && now() < until && now() >= (this.#stored.pause?.until ?? 0);
  }

  #listDue(): AgentIssues["queue"] {
    return this.#stored.queue.filter(({ counted }) => !counted || this.#canAsk);
  }

  /** Copies what the last batch has shown to its runs, and adds their windows to the tests of the states. */
  async #save(): Promise<void> {
    const { results } = this.#work;
    const windows: AgentIssues["windows"] = [];
    for (const entry of this.#stored.unsaved) {
      const run = await this.#openRun(entry);
      if (!run) continue;
      const isEmpty = entry.picks.length === 0 && !entry.grouped;
      const causes = await updateRunCauses(results, run.summary, (old) =>
        isEmpty ? undefined : joinCauses(old, entry),
      );
      if (run.summary.purpose === "monitoring")
        windows.push(toIssueWindow(toRun(run.summary, run.picks), new RunIssues([], causes)));
    }
    this.#open.clear();
    await this.#change((stored) => {
      const next = decideStates({ ...stored, unsaved: [] }, windows);
      this.#stored = next;
      // The lease is given up with the write that sees the queue's end, so that no run which is added goes unseen.
      return this.#listDue().length > 0 ? next : { ...next, lease: undefined };
    });
  }

  async #listWaiting(tokens: number, fresh: Failure[]): Promise<Failure[]> {
    const offered: Failure[] = [];
    let room = tokens * WAITING.share * WAITING.charsPerToken;
    for (const reference of this.#stored.waiting) {
      if (offered.length >= WAITING.most || (offered.length >= WAITING.least && room <= 0)) break;
      const failure = (await this.#openRun(reference))?.failures.find(({ key }) => key === reference.key);
      if (!failure?.text || fresh.includes(failure)) continue;
      offered.push(failure);
      room -= failure.text.length;
    }
    return offered;
  }

  /** Gives the model's answer, or the error that kept it from giving one. */
  async #ask(offered: Failure[], attempt: number) {
    if (offered.length === 0) return { answer: [], tokens: 0 };
    try {
      const { content, tokens } = await this.#work.ask!(buildPrompt(this.#stored.issues, offered), attempt);
      const answer = readAnswer(content);
      return {
        answer,
        tokens,
        error: answer ? undefined : new ServiceError("permanent", "The model's answer was no list of issues."),
      };
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      return { tokens: 0, error };
    }
  }

  async #takeBatch(): Promise<void> {
    const { ask, now } = this.#work;
    const canAsk = this.#canAsk;
    const entries: AgentIssues["queue"] = [];
    const runs: OpenRun[] = [];
    for (const entry of this.#listDue().slice(0, RUNS_PER_BATCH)) {
      const run = await this.#openRun(entry);
      const count = sumBy([...runs, ...(run ? [run] : [])], (one) => listUngrouped(one).length);
      // After a refusal runs go one at a time, so that the one at fault takes no other with it.
      if (canAsk && entries.length > 0 && (count > FAILURES_PER_CALL || entries[0]!.tries > 0)) break;
      entries.push(entry);
      if (run) runs.push(run);
    }
    // A judge that stored no words leaves nothing to group. Its runs must not pass for ones that are free of issues.
    const worded = runs.filter(
      ({ summary, picks }) => ask && Object.keys(summary.evaluators).length > 0 && picks.some(hasWords),
    );
    const ungrouped = worded.flatMap(listUngrouped);
    const taken = canAsk ? ungrouped.slice(0, FAILURES_PER_CALL) : [];
    const attempt = entries[0]?.tries ?? 0;
    // A content filter may block the judge's words on a harmful answer, so a second try goes without them.
    const fresh = taken.filter(({ text, isUnsafe }) => text && !(isUnsafe && attempt > 0));
    const judgingTokens = sumBy(runs, ({ summary }) => summary.tokens);
    const offered = fresh.length > 0 ? [...(await this.#listWaiting(judgingTokens, fresh)).reverse(), ...fresh] : [];
    const { answer, tokens, error } = canAsk
      ? await this.#ask(offered, attempt)
      : { tokens: 0, answer: undefined, error: undefined };
    if (error) this.problem = error.message;
    const isLeft = (run: OpenRun) =>
      worded.includes(run) && (!answer || listUngrouped(run).some((one) => !taken.includes(one)));

    await this.#change((before) => {
      const counted = runs.reduce((stored, { summary, symptoms }) => addSymptoms(stored, summary, symptoms), before);
      const { stored, placed } = applyAnswer(counted, offered, answer ?? []);
      const settled = answer ? [...new Set([...taken, ...offered])] : [];
      const touched = [...runs, ...settled.filter((one) => placed.get(one)?.size)];
      const unsaved = [...groupBy(touched, ({ run }) => run)].map(([run, [first]]) => {
        const own = runs.find((one) => one.run === run);
        const old = own?.symptoms.filter(({ pick, found }) => !pick.symptoms && found.length > 0) ?? [];
        const picks: RunCauses["picks"] = [
          ...settled
            .filter((one) => one.run === run)
            .map((one): [string, string[]] => [one.key, [...(placed.get(one) ?? [])]]),
          ...old.map(({ pick, found }): [string, string[]] => [itemKey(pick), found.map(({ key }) => key)]),
        ];
        return { run, from: first!.from, picks, grouped: !!answer && (!own || worded.includes(own)) };
      });
      const unplaced = (answer ? fresh : []).filter((one) => !placed.get(one)!.size).reverse();
      const waiting = [
        ...unplaced.map(toReference),
        ...stored.waiting.filter(
          (one) => !settled.some((done) => isSamePick(done, one) && (placed.get(done)?.size || fresh.includes(done))),
        ),
      ];
      const queue = stored.queue.flatMap((entry) => {
        if (!entries.some((one) => isSameRun(one, entry) && one.revision === entry.revision)) return entry;
        const tries = entry.tries + Number(error?.kind === "permanent");
        const run = runs.find((one) => isSameRun(one, entry));
        return run && isLeft(run) && tries < MAX_TRIES ? { ...entry, counted: true, tries } : [];
      });
      const pause = error ? { until: now() + PAUSE_MS, cause: error.message } : answer ? undefined : stored.pause;
      return {
        ...stored,
        unsaved,
        queue,
        pause,
        waiting: waiting.slice(0, MAX_WAITING),
        tokens: stored.tokens + tokens,
      };
    });
  }

  async run(): Promise<void> {
    const total = this.#listDue().length;
    if (total + this.#stored.unsaved.length > 0 || this.#stored.lease) {
      await this.#change((stored) => stored);
      if (this.#stored.unsaved.length > 0) await this.#save();
      while (this.#stored.lease) {
        if (total > RUNS_PER_BATCH)
          this.#work.progress?.("Finding issues", Math.max(0, total - this.#listDue().length), total);
        await this.#takeBatch();
        await this.#save();
      }
    }
    await queueNotices(this.#work, this.#stored);
  }
}

const hasWords = ({ results = {}, mistakes }: Item): boolean =>
  mistakes !== undefined || Object.values(results).some(({ reason }) => reason);

/** Gives the reason if the model could not be asked. Those failures stay in the queue, and are tried again later. */
export async function updateIssues(work: Work): Promise<string | undefined> {
  const stored = await issueFiles.read(work.results, work.agent);
  if (!stored) return undefined;
  const updater = new Updater(work, stored);
  await updater.run().catch((error: unknown) => {
    // The worker that holds the lease goes on to the end of the queue.
    if (!(error instanceof LeaseLostError)) throw error;
  });
  return updater.problem;
}
