// Judges stored picks with today's evaluators. Each stored run gets an adhoc run with the same picks and weights, which
// is planned, capped and published like any other, and in which a verdict that is stored already is not asked for again.
import { toInteraction } from "../analysis/export/formats.ts";
import type { Agent } from "../config/agent.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import type { Item, Outcome, Result, Summary } from "../model/results.ts";
import { hasVerdict, itemKey, pickIdentity } from "../results/items.ts";
import { readItems, skipUnreadable, streamItems, summaryWindow } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import type { TraceSource } from "../traces/sources/source.ts";
import type { Job } from "./job.ts";
import type { Task } from "./planning.ts";
import { loadCopyRedactor, updatePrivacy } from "./privacy.ts";

/** A stored run, with its picks but not their text. */
export interface StoredRun {
  summary: Summary;
  picks: Item[];
  /** The keys of the picks whose whole conversation is stored. */
  withText: Set<string>;
}

/** Where Foundry sampled or read the trace, an item has only the request and the answer, which is too little to judge. */
const hasConversation = (item: Item): boolean => Boolean(item.traceId && item.startedAt && item.messages?.length);

export async function readStoredRun(results: Store, summary: Summary): Promise<StoredRun> {
  const withText = new Set<string>();
  const picks = await readItems(results, summary, (item): Item => {
    if (hasConversation(item)) withText.add(itemKey(item));
    const text = { userText: undefined, answer: undefined, messages: undefined, toolDefinitions: undefined };
    const delivery = {
      sentAs: undefined,
      inlineBecause: undefined,
      toolDefinitionsInferred: undefined,
      reportUrl: undefined,
    };
    return { ...item, ...text, ...delivery };
  });
  return { summary, picks, withText };
}

/** Serves the runs' conversations in place of the traces, which may have expired. */
export const storedTraceSource = (results: Store, runs: StoredRun[]): TraceSource => ({
  scan: () => Promise.reject(new Error("Stored picks are never sampled.")),
  async read({ window }, traceIds, take) {
    const wanted = new Set(traceIds);
    for (const { summary } of runs) {
      const { from, to } = summaryWindow(summary);
      if (from !== window.from || to !== window.to) continue;
      for await (const item of streamItems(results, summary)) {
        if (!hasConversation(item) || !wanted.delete(itemKey(item))) continue;
        // By these ids `erase` finds the copy that the open plan keeps.
        const { conversationId, otherConversationHashes, userHashes } = item;
        take({ ...toInteraction({ summary, item }), conversationId, otherConversationHashes, userHashes });
      }
    }
  },
});

/** Runs that share a trace go into successive rounds, so that the later one finds the verdict and does not pay for it. */
export function splitIntoRounds(runs: StoredRun[]): StoredRun[][] {
  const rounds: StoredRun[][] = [];
  const lastRound = new Map<string, number>();
  for (const run of runs) {
    const round = run.picks.reduce((most, pick) => Math.max(most, (lastRound.get(itemKey(pick)) ?? -1) + 1), 0);
    for (const pick of run.picks) lastRound.set(itemKey(pick), round);
    (rounds[round] ??= []).push(run);
  }
  return rounds;
}

/** The stored verdicts in an agent's present series, by pick and then by evaluator. */
export type KnownVerdicts = Map<string, Record<string, Result>>;

/** Adds what a run holds. A verdict that is known already stays. */
export async function collectVerdicts(
  results: Store,
  agent: Agent,
  run: Summary,
  known: KnownVerdicts,
  problems: string[],
) {
  const names = describeEvaluators(agent).flatMap(({ name, series }) =>
    run.evaluators[name]?.series === series ? name : [],
  );
  const stored = names.length > 0 ? await skipUnreadable(readStoredRun(results, run), problems) : undefined;
  for (const pick of stored?.picks ?? [])
    known.set(pickIdentity(pick), { ...pickVerdicts(pick, names), ...known.get(pickIdentity(pick)) });
}

const pickVerdicts = ({ results = {} }: Item, names: string[]): Record<string, Result> =>
  Object.fromEntries(Object.entries(results).filter(([name, result]) => names.includes(name) && hasVerdict(result)));

const NO_TEXT: Result = { outcome: "missing", score: null, cause: "Its conversation was not stored." };

/** In the task's picks, an evaluator that has no result is one that the judge is asked for. */
export async function createRejudgeTask(
  job: Job,
  agent: Agent,
  run: string,
  stored: StoredRun,
  known: KnownVerdicts,
): Promise<Task> {
  const current = describeEvaluators(agent).filter(
    ({ name, series }) => stored.summary.evaluators[name]?.series === series,
  );
  const unjudgeable = Object.fromEntries(agent.evaluators.map(({ name }) => [name, NO_TEXT]));
  const picks = stored.picks.map((pick) => ({
    ...pick,
    results: {
      ...(!stored.withText.has(itemKey(pick)) && unjudgeable),
      ...known.get(pickIdentity(pick)),
      ...pickVerdicts(
        pick,
        current.map(({ name }) => name),
      ),
    },
  }));
  const rejudge = await redactCopy(job, agent, stored.summary, picks);
  return { agent, run, kind: "adhoc", window: summaryWindow(stored.summary), rejudge };
}

/** The conversations are redacted as they are read for the judge. This does the same for all else that the new run takes over. */
async function redactCopy(
  { results, state }: Job,
  agent: Agent,
  summary: Summary,
  picks: Item[],
): Promise<Task["rejudge"]> {
  const redactor = agent.redact && (await loadCopyRedactor(agent, await updatePrivacy(state)));
  if (!redactor) return { of: summary, picks };
  const byKey = new Map(picks.map((pick) => [itemKey(pick), pick]));
  const redacted = new Map<Item, Item>();
  for await (const item of streamItems(results, summary)) {
    const pick = byKey.get(itemKey(item));
    if (pick) redacted.set(pick, redactor.pick(pick, toInteraction({ summary, item })));
  }
  return { of: redactor.summary(summary), picks: picks.map((pick) => redacted.get(pick) ?? redactor.pick(pick)) };
}

export interface ChangedVerdict {
  /** The response id, for a pick that has no trace id. */
  traceId: string;
  evaluator: string;
  before: Outcome;
  after: Outcome;
  /** The judge's reason for the new verdict. */
  reason?: string;
}

/** Compares by the evaluator's name. An error on either side is no verdict, and so no change. */
export function listChanges(before: Item[], after: Item[]): ChangedVerdict[] {
  const earlier = new Map(before.map((pick) => [itemKey(pick), new Map(Object.entries(pick.results ?? {}))]));
  return after.flatMap((pick) =>
    Object.entries(pick.results ?? {}).flatMap(([evaluator, result]) => {
      const old = earlier.get(itemKey(pick))?.get(evaluator);
      if (!old || !hasVerdict(old) || !hasVerdict(result) || old.outcome === result.outcome) return [];
      return { traceId: itemKey(pick), evaluator, before: old.outcome, after: result.outcome, reason: result.reason };
    }),
  );
}
