// Judges stored picks with today's evaluators. Each stored run gets an adhoc run with the same picks and weights, which
// is planned, capped and published like any other, and in which a verdict that is stored already is not asked for again.
import type { Agent } from "../config/agent.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import type { Item, Outcome, Result, Summary } from "../model/results.ts";
import { dropText, hasVerdict, itemKey, pickIdentity } from "../results/items.ts";
import { readItems, skipUnreadable } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { hasConversation, measurePicks } from "./content.ts";
import { countUnjudged, NO_TEXT, readStoredPicks } from "./stored-picks.ts";
import { NO_PICKS, type PickSource } from "./task.ts";

/** A stored run, with its picks but not their text. */
export interface StoredRun {
  summary: Summary;
  picks: Item[];
  /** The keys of the picks whose whole conversation is stored. */
  withText: Set<string>;
}

export async function readStoredRun(results: Store, summary: Summary): Promise<StoredRun> {
  const withText = new Set<string>();
  const picks = await readItems(results, summary, (item): Item => {
    if (hasConversation(item)) withText.add(itemKey(item));
    return dropText(item);
  });
  return { summary, picks, withText };
}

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

const listSharedEvaluators = (agent: Agent, { evaluators }: Summary): string[] =>
  describeEvaluators(agent).flatMap(({ name, series }) => (evaluators[name]?.series === series ? name : []));

/** Adds what a run holds. A verdict that is known already stays. */
export async function collectVerdicts(
  results: Store,
  agent: Agent,
  run: Summary,
  known: KnownVerdicts,
  problems: string[],
) {
  const names = listSharedEvaluators(agent, run);
  const stored = names.length > 0 ? await skipUnreadable(readStoredRun(results, run), problems) : undefined;
  for (const pick of stored?.picks ?? [])
    known.set(pickIdentity(pick), { ...pickVerdicts(pick, names), ...known.get(pickIdentity(pick)) });
}

const pickVerdicts = ({ results = {} }: Item, names: string[]): Record<string, Result> =>
  Object.fromEntries(Object.entries(results).filter(([name, result]) => names.includes(name) && hasVerdict(result)));

const NOT_SENT = {
  sentAs: undefined,
  inlineBecause: undefined,
  toolDefinitionsInferred: undefined,
  reportUrl: undefined,
};

/** The picks of a stored run, with those of their verdicts that are in the agent's present series. */
export const rejudgedPicks = ({ summary, withText }: StoredRun, known: KnownVerdicts): PickSource => ({
  improves: ({ status }) => status !== "completed",
  async take(job, task, { takeFromCap }) {
    const { agent } = task;
    const current = listSharedEvaluators(agent, summary);
    const unjudgeable = Object.fromEntries(agent.evaluators.map(({ name }) => [name, NO_TEXT]));
    const { picks, pool } = await readStoredPicks(job, agent, summary, (pick) => ({
      ...pick,
      ...NOT_SENT,
      results: {
        ...(!withText.has(itemKey(pick)) && unjudgeable),
        ...known.get(pickIdentity(pick)),
        ...pickVerdicts(pick, current),
      },
    }));
    const [wanted, plan] = [countUnjudged(agent, picks), { rejudgeOf: summary.run }];
    // It takes all or none, because the weights hold only for the whole sample.
    if ((await takeFromCap(wanted, wanted)) < wanted) return { ...NO_PICKS, plan };
    const read = { ...task, storedRun: summary.run, mayReadTraces: () => false };
    const content = await measurePicks(job, read, picks.map(itemKey), () => {});
    const notes = [`These are the picks of run ${summary.run}. ${wanted} of ${picks.length} went to the judge.`];
    return { ...content, pool, notes, picks, drawn: [], plan };
  },
});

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
