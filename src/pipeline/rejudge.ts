// Judges stored picks with today's evaluators. Each stored run gets an adhoc run with the same picks and weights, which
// is planned, capped and published like any other, and in which a verdict that is stored already is not asked for again.
import type { Agent } from "../config/agent.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import { addForecasts, type Forecast, forecastPick } from "../judges/forecast.ts";
import { type Interaction, interactionKey } from "../model/interaction.ts";
import type { Item, Outcome, Result, Summary } from "../model/results.ts";
import { dropText, hasVerdict, itemKey, pickIdentity } from "../results/items.ts";
import { readItems, skipUnreadable, summaryWindow } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { hasConversation, measurePicks } from "./content.ts";
import type { Job } from "./job.ts";
import { needsVerdict } from "./plan.ts";
import { countUnjudged, NO_TEXT, readStoredPicks } from "./stored-picks.ts";
import { NO_PICKS, type PickSource } from "./task.ts";

/** A stored run, with its picks but not their text. */
export interface StoredRun {
  summary: Summary;
  picks: Item[];
  /** The keys of the picks whose whole conversation is stored. */
  withText: Set<string>;
  /** `picks` are only some of the run's. They are no sample of its traffic, so they lose their weights. */
  isPart?: boolean;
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

/** By pick, the stored verdicts in an agent's present series, and what the judge said beside them. */
export type KnownVerdicts = Map<string, Pick<Item, "results" | "mistakes" | "shortened">>;

export const listSharedEvaluators = (agent: Agent, { evaluators }: Summary): string[] =>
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
  for (const pick of stored?.picks ?? []) {
    const earlier = known.get(pickIdentity(pick));
    known.set(pickIdentity(pick), {
      results: { ...pickVerdicts(pick, names), ...earlier?.results },
      mistakes: earlier?.mistakes ?? pick.mistakes,
      shortened: earlier?.shortened ?? pick.shortened,
    });
  }
}

const pickVerdicts = ({ results = {} }: Item, names: string[]): Record<string, Result> =>
  Object.fromEntries(Object.entries(results).filter(([name, result]) => names.includes(name) && hasVerdict(result)));

const NOT_SENT = {
  sentAs: undefined,
  inlineBecause: undefined,
  toolDefinitionsInferred: undefined,
  reportUrl: undefined,
};

/** Narrows the runs to these picks, and leaves out those that have none. */
export const keepPicks = (runs: StoredRun[], isWanted: (pick: Item) => boolean): StoredRun[] =>
  runs.flatMap((run) => {
    const picks = run.picks.filter((pick) => run.withText.has(itemKey(pick)) && isWanted(pick));
    return picks.length > 0 ? { ...run, picks, isPart: true } : [];
  });

/** The picks of a stored run that are wanted, each with those of its verdicts that are in the agent's present series. */
async function takePicks(job: Job, agent: Agent, run: StoredRun, known: KnownVerdicts, kept: string[] = []) {
  const { summary, withText, isPart } = run;
  const current = listSharedEvaluators(agent, summary);
  const unjudgeable = Object.fromEntries(agent.evaluators.map(({ name }) => [name, NO_TEXT]));
  const { picks, pool } = await readStoredPicks(job, agent, summary, (pick) => {
    const { results, mistakes = pick.mistakes, shortened } = known.get(pickIdentity(pick)) ?? {};
    const others = Object.entries(pick.results ?? {}).filter(([name]) => kept.includes(name));
    return {
      ...pick,
      ...NOT_SENT,
      ...(isPart && { weight: null }),
      mistakes,
      shortened,
      results: {
        ...Object.fromEntries(others),
        ...(!withText.has(itemKey(pick)) && unjudgeable),
        ...results,
        ...pickVerdicts(pick, current),
      },
    };
  });
  const wanted = new Set(run.picks.map(itemKey));
  return isPart ? { picks: picks.filter((pick) => wanted.has(itemKey(pick))), pool: null } : { picks, pool };
}

const readText = (job: Job, agent: Agent, summary: Summary, picks: Item[], visit: (one: Interaction) => void) => {
  const read = { agent, window: summaryWindow(summary), storedRun: summary.run, mayReadTraces: () => false };
  return measurePicks(job, read, picks.map(itemKey), visit);
};

/**
 * An adopted run can stand in for its original, so it also has that run's ratings, and its verdicts of the evaluators that
 * are not asked.
 */
function describeAdoption(agent: Agent, { mode, evaluators, feedback }: Summary) {
  const keptEvaluators = Object.entries(evaluators)
    .filter(([name]) => !agent.evaluators.some((one) => one.name === name))
    .map(([name, { series, safety, examples }]) => ({ name, series, safety, examples }));
  return { extendsRun: { mode, keptEvaluators }, feedback: feedback && { ...feedback, disliked: [] } };
}

export const rejudgedPicks = (run: StoredRun, known: KnownVerdicts, adopt = false): PickSource => ({
  improves: ({ status }) => status !== "completed",
  async take(job, { agent }, { takeFromCap }) {
    const { summary } = run;
    const adoption = adopt ? describeAdoption(agent, summary) : undefined;
    const kept = adoption?.extendsRun.keptEvaluators.map(({ name }) => name);
    const { picks, pool } = await takePicks(job, agent, run, known, kept);
    const [wanted, plan] = [countUnjudged(agent, picks), { rejudgeOf: summary.run }];
    // It takes all or none, because the weights hold only for the whole sample.
    if ((await takeFromCap(wanted, wanted)) < wanted) return { ...NO_PICKS, plan };
    const content = await readText(job, agent, summary, picks, () => {});
    const which = run.isPart ? "some of the picks" : "the picks";
    const notes = [`These are ${which} of run ${summary.run}. ${wanted} of ${picks.length} went to the judge.`];
    return { ...content, pool, notes, picks, drawn: [], plan: { ...plan, ...adoption } };
  },
});

/** The picks of `source`, with the verdicts that these stored runs have for them. Only the others count against the cap. */
export const withStoredVerdicts = (source: PickSource, runs: Summary[]): PickSource => ({
  async take(job, task, request) {
    const known: KnownVerdicts = new Map();
    for (const run of runs) await collectVerdicts(job.results, task.agent, run, known, []);
    const taken = await source.take(job, task, { ...request, takeFromCap: async (wanted) => wanted });
    const picks = taken.picks.map((pick) => ({ ...pick, ...known.get(pickIdentity(pick)) }));
    const wanted = countUnjudged(task.agent, picks);
    return (await request.takeFromCap(wanted, wanted)) < wanted ? NO_PICKS : { ...taken, picks };
  },
});

/** What judging the runs would cost. A pick that several of them hold is paid for once. */
export async function forecastRejudge(job: Job, agent: Agent, runs: StoredRun[], known: KnownVerdicts) {
  const forecasts = new Map<string, Forecast[]>();
  for (const run of runs) {
    const open = (await takePicks(job, agent, run, known)).picks.filter((pick) => countUnjudged(agent, [pick]) > 0);
    const byKey = new Map(open.map((pick) => [itemKey(pick), pick]));
    await readText(job, agent, run.summary, open, (interaction) => {
      const pick = byKey.get(interactionKey(interaction))!;
      forecasts.set(
        pickIdentity(pick),
        forecastPick(agent, interaction, (name) => needsVerdict(pick, name)),
      );
    });
  }
  return addForecasts([...forecasts.values()].flat());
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
