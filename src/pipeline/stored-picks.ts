// Takes the picks of a stored run into a new plan, with the verdicts that they have, so that only the others are paid for.
import { toInteraction } from "../export/formats.ts";
import type { Agent } from "../config/agent.ts";
import { describeEvaluators, hasJudge } from "../config/evaluators.ts";
import { interactionKey } from "../model/interaction.ts";
import type { Item, Result, Summary } from "../model/results.ts";
import { readPrivacy } from "../privacy/hashes.ts";
import { loadRunRedactor } from "../privacy/prepare.ts";
import { digestRow } from "../results/content-digest.ts";
import { dropText, hasVerdict, itemKey } from "../results/items.ts";
import { readItems } from "../results/repository.ts";
import { ServiceError } from "../util/errors.ts";
import { hasConversation, measurePicks } from "./content.ts";
import type { Job } from "./job.ts";
import { needsVerdict, poolSchema } from "./plan.ts";
import { NO_PICKS, type Picks, type PickSource, type Task } from "./task.ts";

export const NO_TEXT: Result = { outcome: "missing", score: null, cause: "Its conversation was not stored." };

/** Reads a run's counts and its picks without their conversations, redacted as the agent's settings now ask. */
export async function readStoredPicks(
  { results, state }: Job,
  agent: Agent,
  summary: Summary,
  change = (pick: Item) => pick,
) {
  const redactor = await loadRunRedactor(agent, await readPrivacy(state));
  const picks = await readItems(results, summary, (item) => {
    // A pick that Foundry read by itself has only a request and an answer, which can be read from nowhere else.
    const pick = item.messages ? dropText(item) : item;
    return redactor.pick(change(pick), hasConversation(item) ? toInteraction({ summary, item }) : undefined);
  });
  const pool = poolSchema.safeParse(summary).data;
  return { picks, pool: pool ? redactor.pool(pool) : null };
}

export const countUnjudged = ({ evaluators }: Agent, picks: Item[]): number =>
  picks.filter((pick) => evaluators.some(({ name }) => needsVerdict(pick, name))).length;

/**
 * Says which of today's evaluators may add verdicts to a stored run, and which of the run's own stay as they are. A run
 * has one series for each name, so an evaluator that has verdicts is asked again only under the same settings.
 */
export function matchEvaluators(agent: Agent, { evaluators }: Summary) {
  const stored = Object.entries(evaluators).map(([name, one]) => ({ name, ...one }));
  const withVerdicts = new Set(stored.filter(({ scored }) => scored > 0).map(({ name }) => name));
  if (withVerdicts.size === 0 && hasJudge(agent)) return { asked: agent.evaluators, kept: [] };
  const today = new Map((hasJudge(agent) ? describeEvaluators(agent) : []).map(({ name, series }) => [name, series]));
  const isAsked = ({ name, series }: (typeof stored)[number]): boolean =>
    withVerdicts.has(name) ? today.get(name) === series : today.has(name);
  return {
    asked: agent.evaluators.filter(({ name }) => stored.some((one) => one.name === name && isAsked(one))),
    kept: stored.flatMap((one) =>
      isAsked(one) ? [] : { name: one.name, series: one.series, safety: one.safety, examples: one.examples },
    ),
  };
}

/** The notes on how a run was judged are written again from its new verdicts. */
function listLastingNotes({ notes, evaluators }: Summary, picks: Item[]): string[] {
  const causes = new Set(picks.flatMap(({ results = {} }) => Object.values(results).map(({ cause }) => cause)));
  const isOnJudging = (note: string): boolean =>
    note.startsWith("No judge is configured") ||
    causes.has(note) ||
    Object.keys(evaluators).some((name) => note.startsWith(`${name}: `));
  return notes.filter((note) => !isOnJudging(note));
}

/**
 * The stored run's picks and the `added` ones, to be stored in its place. With `retry`, a pick that can still be read
 * loses the results that are no verdicts, and is so judged again.
 */
export async function extendRun(job: Job, task: Task, stored: Summary, retry: boolean, added: Item[] = []) {
  const { asked, kept } = matchEvaluators(task.agent, stored);
  // A pick goes inline as it does on any second try, unless Spotcheck never read it.
  const agent: Agent = { ...task.agent, mode: "inline", evaluators: asked };
  const { picks: own, pool } = await readStoredPicks(job, agent, stored);
  const all = [...added, ...own];
  const digests = new Map<string, string | undefined>();
  const keys = all.some(({ startedAt }) => startedAt) ? all.map(itemKey) : [];
  const content = await measurePicks(job, { ...task, agent, storedRun: stored.run }, keys, (one, original, item) => {
    if (!one.erased) digests.set(interactionKey(one), item ? item.contentDigest : digestRow(original));
  });
  // Another file may use the id of a dataset's row for another row.
  const canBeJudged = (pick: Item): boolean =>
    !pick.erased &&
    (!pick.startedAt || (digests.has(itemKey(pick)) && digests.get(itemKey(pick)) === pick.contentDigest));

  const series = new Map(describeEvaluators(agent).map((one) => [one.name, one.series]));
  const isOutdated = (name: string): boolean =>
    series.has(name) && series.get(name) !== stored.evaluators[name]?.series;
  let unreadable = 0;
  const picks = own.map((pick): Item => {
    const results = Object.entries(pick.results ?? {}).filter(([name]) => !isOutdated(name));
    const settled = results.filter(([name, result]) => hasVerdict(result) || !retry || !series.has(name));
    const open = { ...pick, results: Object.fromEntries(settled) };
    if (countUnjudged(agent, [open]) === 0 || canBeJudged(pick)) return open;
    if (!pick.erased) unreadable++;
    const missing = asked.map(({ name }) => [name, NO_TEXT] as const);
    return { ...pick, results: Object.fromEntries([...missing, ...results]) };
  });
  const plan: Picks["plan"] = {
    agent,
    extendsRun: { mode: stored.mode, keptEvaluators: kept },
    feedback: stored.feedback,
    countedFiles: stored.countedFiles,
  };
  const notes = listLastingNotes(stored, own);
  return { ...content, pool, notes, picks: [...added, ...picks], drawn: [], plan, agent, unreadable };
}

/** Judges what lacks a verdict in a stored run. Its picks and weights stay, so its labels keep counting. */
export const retriedPicks = (stored: Summary): PickSource => ({
  async take(job, task, { takeFromCap }) {
    const { agent, unreadable, ...picks } = await extendRun(job, task, stored, true);
    const wanted = countUnjudged(agent, picks.picks);
    // It takes all or none, because the verdicts that a part of them gave would be no sample of anything.
    if (wanted > 0) return (await takeFromCap(wanted, wanted)) > 0 ? picks : NO_PICKS;
    const changed = picks.plan.extendsRun?.keptEvaluators.find(
      ({ name }) => stored.evaluators[name]!.errored + stored.evaluators[name]!.missing > 0,
    );
    if (!task.retryFailed || (unreadable === 0 && !changed)) return NO_PICKS;
    const why =
      unreadable > 0
        ? `${unreadable} of its picks lack a verdict, but their conversations are neither stored nor among these traces. ` +
          "Repeat the command with the traces that the run was made from."
        : `The settings of ${changed?.name} have changed since. Restore them, or use \`spotcheck rejudge\`.`;
    throw new ServiceError("setup", `Run ${stored.run} stays as it is. ${why}`);
  },
});
