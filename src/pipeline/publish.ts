// The last part of a window's way: turn its verdicts into items and a summary, store them, and tell those who listen.
import { createDiagnoser } from "../alerts/diagnosis.ts";
import { notifyIncidents } from "../alerts/notify.ts";
import { raiseAlerts } from "../alerts/raise.ts";
import { describeEvaluators, type EvaluatorDescription, hasJudge } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import type { JudgeDone } from "../judges/judge.ts";
import { listSeriesDefinitions } from "../judges/series.ts";
import { addUsage, priceUsage } from "../judges/usage.ts";
import { findPurpose, isWindowRun, type Item, type Result, type Summary } from "../model/results.ts";
import type { Judged, Verdict } from "../model/verdict.ts";
import { readEraser } from "../privacy/eraser.ts";
import { readPrivacy } from "../privacy/hashes.ts";
import { loadRunRedactor } from "../privacy/prepare.ts";
import { poolFeedback, summarizeFeedback } from "../feedback/summary.ts";
import { dropText, itemKey, scoreItems, withConversation } from "../results/items.ts";
import { storeSeries, updateLatest, writeRun } from "../results/repository.ts";
import { recordInRollups } from "../results/rollups/record.ts";
import { scoreSlices } from "../results/slices/score.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { type ErrorCode, ServiceError } from "../util/errors.ts";
import { isoTime } from "../util/time.ts";
import type { ContentLoader } from "./content.ts";
import type { Job } from "./job.ts";
import { needsVerdict, type Plan } from "./plan.ts";

const UNREAD = "The trace could not be read again after it was picked.";

const ERASED = "Its text was erased before it was judged.";

/** These causes, and any that has no code, may lie in the pick's own content. */
const CONTENT_FAULTS: (ErrorCode | undefined)[] = [undefined, "content_filter", "too_long", "cut_off"];

const isServiceFault = ({ outcome, retry, code, serviceFault }: Omit<Verdict, "score">): true | undefined =>
  (outcome === "errored" && (serviceFault || retry || !CONTENT_FAULTS.includes(code))) || undefined;

/** Each pick with exactly one outcome for each evaluator. Where the judge samples, what it judged are the picks. */
function buildItems(plan: Plan, outcomes: JudgeDone[]): Item[] {
  if (outcomes.length === 0) return plan.picks.map((pick) => ({ results: {}, ...pick }));
  const byKey = groupBy(
    outcomes.flatMap(({ judged }) => judged),
    ({ key }) => key,
  );
  const withResults = (pick: Item, judged: Judged[] = []): Item => {
    const verdicts = new Map(
      [pick.results ?? {}, ...judged.map((one) => one.verdicts)].flatMap((one) => Object.entries(one)),
    );
    const results = plan.agent.evaluators.map(({ name }): [string, Result] => {
      const { outcome, score, reason, kind, cause, ...rest }: Verdict = verdicts.get(name) ?? {
        outcome: "missing",
        score: null,
        cause: UNREAD,
      };
      // A judge that had planned its work by then only knows that no result came.
      const why = {
        cause: pick.erased && outcome === "missing" ? ERASED : cause,
        serviceFault: isServiceFault({ outcome, ...rest }),
      };
      return [name, { outcome, score, reason, kind, ...why }];
    });
    const mistakes = judged.find((one) => one.mistakes)?.mistakes;
    return {
      ...judged[0]?.seen,
      ...pick,
      ...judged[0]?.delivery,
      ...(judged.some(({ delivery }) => delivery?.shortened) && { shortened: true }),
      ...(mistakes && { mistakes }),
      results: { ...pick.results, ...Object.fromEntries(results) },
    };
  };
  if (!judgeSamples(plan.agent.mode)) return plan.picks.map((pick) => withResults(pick, byKey.get(itemKey(pick))));
  return [...byKey.values()].map((judged) =>
    withResults({ format: 1, traceId: judged[0]?.seen?.traceId ?? null, pickedAs: "foundry", weight: null }, judged),
  );
}

function runStatus(plan: Plan, outcomes: JudgeDone[], items: Item[]): Summary["status"] {
  if (plan.skipped) return "skipped";
  if (outcomes.length === 0 && plan.rejudgeOf === undefined && !plan.extendsRun)
    return plan.pool?.funnel.found === 0 ? "empty" : "completed";
  const seen = new Set(items.flatMap((item) => Object.values(item.results ?? {}).map(({ outcome }) => outcome)));
  const hasScores = seen.has("passed") || seen.has("failed");
  if (!hasScores && outcomes.length > 0 && outcomes.every(({ nothingJudged }) => nothingJudged === "capped"))
    return "skipped";
  if (items.length === 0 && !plan.extendsRun)
    return outcomes.some(({ nothingJudged }) => nothingJudged === "no_traces") ? "empty" : "failed";
  if (!seen.has("errored") && !seen.has("missing")) return "completed";
  return hasScores ? "partial" : "failed";
}

const MAX_CAUSES_NOTED = 5;

/** Several causes each get their count, so that a content filter's picks are not put down to a flaky service. */
function describeCauses(items: Item[], evaluator: string, noted: string[]): string {
  const all = items.flatMap(({ results }) => results?.[evaluator]?.cause ?? []);
  const causes = [...groupBy(all, (cause) => cause)].sort(([, a], [, b]) => b.length - a.length);
  if (causes.length <= 1) return all.find((cause) => !noted.includes(cause)) ?? "";
  return causes
    .slice(0, MAX_CAUSES_NOTED)
    .map(([cause, { length }]) => `${length} of them: ${cause}`)
    .join(" ");
}

function judgingNotes(outcomes: JudgeDone[], evaluators: Summary["evaluators"], items: Item[]): string[] {
  const notes = outcomes.flatMap((outcome) => outcome.notes);
  const gaps = Object.entries(evaluators)
    .filter(([, { errored, missing }]) => errored + missing > 0)
    .map(([name, { errored, missing }]) =>
      `${name}: ${errored} errored and ${missing} missing, which enter no rate. ${describeCauses(items, name, notes)}`.trim(),
    );
  return [...notes, ...gaps];
}

/** What can be said of a run that has read and judged nothing. */
export function emptySummary(
  { agent, run, kind, window, rejudgeOf }: Pick<Plan, "agent" | "run" | "kind" | "window" | "rejudgeOf">,
  now: number,
): Summary {
  return {
    format: 1,
    agent: agent.name,
    run,
    kind,
    purpose: findPurpose({ kind, run, rejudgeOf }),
    mode: agent.mode,
    ...(agent.unit === "conversation" && { unit: agent.unit }),
    window: { from: isoTime(window.from), to: isoTime(window.to) },
    finishedAt: isoTime(now),
    status: "failed",
    notes: [],
    traffic: null,
    funnel: null,
    brokenExamples: {},
    checks: null,
    evaluators: {},
    versions: [],
    tokens: 0,
    foundryRuns: [],
    alerts: [],
  };
}

const listEvaluators = ({ agent, skipped, extendsRun }: Plan): EvaluatorDescription[] => [
  ...(hasJudge(agent) && !skipped ? describeEvaluators(agent) : []),
  ...(extendsRun?.keptEvaluators ?? []),
];

/** The disliked picks with the verdicts that the plan's feedback does not count yet. */
function listNewDisliked({ extendsRun, rejudgeOf, picks }: Plan, items: Item[]): Item[] {
  return items.flatMap((item, index) => {
    if (item.feedback !== "negative") return [];
    const isNew = ([name]: [string, Result]) => !extendsRun || !!rejudgeOf || needsVerdict(picks[index]!, name);
    return { ...item, results: Object.fromEntries(Object.entries(item.results ?? {}).filter(isNew)) };
  });
}

/** The summary of a plan whose judges are done, without its alerts. */
export function buildSummary(
  plan: Plan,
  outcomes: JudgeDone[],
  items: Item[],
  now: number,
  // Even where nothing was judged: if every trace was broken, the success rate is known all the same.
  evaluators = listEvaluators(plan),
): Summary {
  const { agent, rejudgeOf, extendsRun, countedFiles, paidEarlier } = plan;
  const scores = scoreItems(evaluators, items, plan.pool?.versions ?? null);
  const status = runStatus(plan, outcomes, items);
  const feedback = poolFeedback([plan.feedback, summarizeFeedback(listNewDisliked(plan, items))]);
  return {
    ...emptySummary(plan, now),
    ...plan.pool,
    ...scores,
    dimensions: scoreSlices(plan.pool?.dimensions, Object.keys(scores.evaluators), items),
    ...(feedback && { feedback }),
    status,
    ...(extendsRun && { mode: extendsRun.mode }),
    ...(rejudgeOf !== undefined && { rejudgeOf }),
    ...(rejudgeOf !== undefined && agent.storeContent && { textFromOriginal: { redact: agent.redact } }),
    ...(countedFiles && { countedFiles }),
    ...(plan.kind === "adhoc" && plan.files !== undefined && { fromFiles: true }),
    ...(status === "empty" && plan.kind === "backfill" && { absentFrom: plan.files }),
    notes: [...new Set([...plan.notes, ...judgingNotes(outcomes, scores.evaluators, items)])],
    tokens: (paidEarlier?.tokens ?? 0) + sumBy(outcomes, ({ tokens }) => tokens),
    judgeUsage: addUsage([
      paidEarlier?.judgeUsage,
      ...outcomes.flatMap(({ usage = {} }) => priceUsage(usage, agent.prices)),
    ]),
    foundryRuns: [...(paidEarlier?.foundryRuns ?? []), ...outcomes.flatMap(({ runs }) => runs)],
  };
}

/** Yields each item with its conversation. `onMissing` hears why the conversations cannot be had, in place of a throw. */
async function* addConversations(
  items: Item[],
  content: ContentLoader,
  onMissing: (error: ServiceError) => void,
): AsyncGenerator<Item> {
  for (const item of items) {
    const interaction = await content(itemKey(item)).catch((error: unknown) => {
      if (!(error instanceof ServiceError) || error.kind === "transient") throw error;
      onMissing(error);
      return undefined;
    });
    yield withConversation(item, interaction);
  }
}

const withoutUsersWords = (item: Item): Item => ({
  ...dropText(item),
  why: item.why && { distance: item.why.distance },
});

/** Gives `undefined` if another worker stored the window's results first. */
export function writeResults(job: Job, plan: Plan, outcomes: JudgeDone[], content: ContentLoader) {
  const { agent, window, run, replaces } = plan;
  return writeRun(job.results, { agent: agent.name, from: window.from, run, replaces }, async () => {
    for (const one of outcomes.length > 0 ? listSeriesDefinitions(agent) : []) await storeSeries(job.results, one);
    const eraser = await readEraser(job.state);
    // The settings may have become stricter since the picks were taken, and a judge that samples brings ids of its own.
    const redactor =
      (plan.redactedLate ?? !agent.storeContent) && (await loadRunRedactor(agent, await readPrivacy(job.state)));
    const items = buildItems(plan, outcomes).map((item) => eraser.item(redactor ? redactor.pick(item) : item));
    const pool = plan.pool && redactor ? redactor.pool(plan.pool) : plan.pool;
    const summary = buildSummary({ ...plan, pool }, outcomes, items, job.now());
    const withText = agent.storeContent ? addConversations(items, content, () => {}) : items;
    const diagnose = createDiagnoser(job.results, summary, items, withText);
    const alerts = await raiseAlerts(job.state, agent, summary, items, diagnose);
    const notes = new Set(summary.notes);
    // Verdicts have been paid for, so they are stored even if the text beside them cannot be.
    const onMissing = ({ message }: ServiceError) => notes.add(`The items lack their conversations. ${message}`);
    return {
      items:
        plan.rejudgeOf === undefined && agent.storeContent
          ? addConversations(items, content, onMissing)
          : items.map(withoutUsersWords),
      getSummary: () => ({ ...summary, notes: [...notes], alerts }),
    };
  });
}

/**
 * Updates all that follows from a stored summary. It may be repeated, so a worker that dies here loses nothing.
 * `findIssues` comes before the notices, so that one can name the issues of this window.
 */
export async function followUp(
  job: Job,
  { summary, items }: { summary: Summary; items: Item[] },
  findIssues?: () => Promise<unknown>,
): Promise<void> {
  const { agent, run, kind, status, tokens, alerts } = summary;
  if (isWindowRun(summary)) await updateLatest(job.results, summary);
  await recordInRollups(job.results, [{ summary, items }]);
  const level = status === "failed" ? "error" : status === "skipped" ? "warn" : "info";
  const message = [`Run ${run} of ${agent}: ${status}.`, ...(level === "info" ? [] : summary.notes)].join(" ");
  job.log(level, { event: "run_done", agent, run, kind, status, tokens, message });
  await findIssues?.();
  if (kind === "live" && job.leavesNotices?.(agent)) return;
  if (kind === "live") return notifyIncidents({ ...job, agent, now: job.now() });
  for (const { kind: alert, evaluator, message } of alerts) {
    job.log("warn", { event: "past_alert", agent, run, kind: alert, evaluator, message });
  }
}
