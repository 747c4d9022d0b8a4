import { notifyIncidents } from "../alerts/notify.ts";
import { raiseAlerts } from "../alerts/raise.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import { type Item, type Result, type Summary, summaryDocument } from "../model/results.ts";
import { itemKey, scoreItems, withConversation } from "../results/items.ts";
import { latestKey, readItems, readSummary, runPrefix, serializeItems } from "../results/repository.ts";
import { recordInRollups } from "../results/rollups/record.ts";
import { updateDocument } from "../storage/documents.ts";
import { sumBy } from "../util/collections.ts";
import { ServiceError } from "../util/errors.ts";
import { isoTime } from "../util/time.ts";
import type { Content } from "./content.ts";
import type { Job } from "./job.ts";
import { type Plan, withNote } from "./plan.ts";
import { type Standing, standingsOf } from "./verdicts.ts";

const UNREAD: Result = {
  outcome: "missing",
  score: null,
  cause: "The trace could not be read again after it was picked.",
};

function withResults(plan: Plan, pick: Item, standing: Standing | undefined): Item {
  const results = plan.agent.evaluators.map(({ name }): [string, Result] => {
    const { outcome, score, reason, cause } = standing?.verdicts.get(name) ?? UNREAD;
    return [name, { outcome, score, reason, cause }];
  });
  return {
    ...standing?.seen,
    ...pick,
    sentAs: standing?.run.batch.sentAs,
    inlineBecause: standing?.row?.inlineBecause,
    toolDefinitionsInferred: standing?.row?.toolDefinitionsInferred,
    reportUrl: standing?.run.end?.reportUrl ?? undefined,
    results: Object.fromEntries(results),
  };
}

const wasCapped = (plan: Plan): boolean =>
  plan.runs.length > 0 && plan.runs.every(({ end }) => end?.status === "capped");

/** Each pick with exactly one outcome per evaluator. Where Foundry samples, its rows are the picks. */
export function judgedItems(plan: Plan): Item[] {
  if (plan.runs.length === 0) return plan.picks.map((pick) => ({ ...pick, results: {} }));
  const standings = standingsOf(plan.runs);
  if (!judgeSamples(plan.agent.mode))
    return plan.picks.map((pick) => withResults(plan, pick, standings.get(itemKey(pick))));
  return [...standings.values()].map((standing) =>
    withResults(
      plan,
      { format: 1, traceId: standing.seen?.traceId ?? null, pickedAs: "foundry", weight: null },
      standing,
    ),
  );
}

function statusOf(plan: Plan, items: Item[]): Summary["status"] {
  if (plan.skipped || wasCapped(plan)) return "skipped";
  if (plan.runs.length === 0) return plan.pool?.funnel.found === 0 ? "empty" : "completed";
  if (items.length === 0) return plan.runs.some(({ end }) => end?.noTraces) ? "empty" : "failed";
  const outcomes = items.flatMap((item) => Object.values(item.results ?? {}).map(({ outcome }) => outcome));
  const lost = outcomes.filter((outcome) => outcome === "errored" || outcome === "missing").length;
  if (lost === 0) return "completed";
  return outcomes.some((outcome) => outcome === "passed" || outcome === "failed") ? "partial" : "failed";
}

function judgingNotes(plan: Plan, evaluators: Summary["evaluators"]): string[] {
  const causes = plan.runs.flatMap(({ end }) => end?.cause ?? []);
  const gaps = Object.entries(evaluators)
    .filter(([, { errored, missing }]) => errored + missing > 0)
    .map(([name, { errored, missing, cause = "" }]) =>
      `${name}: ${errored} errored and ${missing} missing, which enter no rate. ${causes.includes(cause) ? "" : cause}`.trim(),
    );
  return [...causes, ...gaps];
}

/** What can be said of a run that has read and judged nothing. */
export function emptySummary(
  { agent, run, kind, window }: Pick<Plan, "agent" | "run" | "kind" | "window">,
  now: number,
): Summary {
  return {
    format: 1,
    agent: agent.name,
    run,
    kind,
    mode: agent.mode,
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

/** The summary of a plan whose runs have all ended, without its alerts. */
export function buildSummary(plan: Plan, items: Item[], now: number): Summary {
  const { agent, pool, runs } = plan;
  // Also with no run: where every trace was broken, nothing is judged and yet the success rate is known.
  const hasJudge = agent.projectEndpoint !== undefined && !plan.skipped;
  const scores = scoreItems(hasJudge ? describeEvaluators(agent) : [], items, pool?.versions ?? null);
  const status = statusOf(plan, items);
  return {
    ...emptySummary(plan, now),
    ...pool,
    ...scores,
    status,
    ...(status === "empty" && plan.kind === "backfill" && { absentFrom: plan.files }),
    notes: [...new Set([...plan.notes, ...judgingNotes(plan, scores.evaluators)])],
    tokens: sumBy(runs, ({ end }) => end?.tokens ?? 0),
    foundryRuns: runs.flatMap(({ started, end }) =>
      started && end
        ? { evalId: started.evalId, runId: started.runId, status: end.status, reportUrl: end.reportUrl }
        : [],
    ),
  };
}

async function itemsOf(plan: Plan, content: Content): Promise<{ plan: Plan; items: Item[] }> {
  const items = judgedItems(plan);
  if (!plan.agent.storeContent) return { plan, items };
  try {
    const conversations = await content();
    return { plan, items: items.map((item) => withConversation(item, conversations.get(item.traceId ?? ""))) };
  } catch (error) {
    // Paid verdicts are worth more than the text beside them.
    if (!(error instanceof ServiceError) || error.kind === "transient") throw error;
    return { plan: withNote(plan, `The items lack their conversations. ${error.message}`), items };
  }
}

/** Both writes are fenced, and the summary comes last. Gives nothing if another worker came between. */
export async function writeResults(job: Job, finished: Plan, content: Content): Promise<Summary | undefined> {
  const { agent, window, run, replaces } = finished;
  const prefix = runPrefix(agent.name, window.from, run);
  // In this order: items that belong to a later summary are then sure to have another version.
  const itemsVersion = (await job.results.read(`${prefix}items.jsonl`))?.version ?? null;
  if (((await readSummary(job.results, agent.name, window.from, run))?.version ?? null) !== replaces) return undefined;

  const { plan, items } = await itemsOf(finished, content);
  const summary = buildSummary(plan, items, job.now());
  summary.alerts = await raiseAlerts(job.state, agent, summary, items);
  const written =
    (await job.results.write(`${prefix}items.jsonl`, serializeItems(items), itemsVersion)) &&
    (await job.results.write(`${prefix}summary.json`, `${JSON.stringify(summary, null, 2)}\n`, replaces));
  return written ? summary : undefined;
}

const isNewer = (a: Summary, b: Summary): boolean =>
  a.window.to > b.window.to || (a.window.to === b.window.to && a.finishedAt > b.finishedAt);

/** All that follows from a stored summary. It may be repeated, so a worker that dies here loses nothing. */
export async function followUp(job: Job, summary: Summary): Promise<void> {
  const { agent, run, kind, status, tokens, alerts } = summary;
  if (kind !== "adhoc") {
    await updateDocument(job.results, latestKey(agent), summaryDocument, (latest) =>
      !latest || isNewer(summary, latest) ? summary : undefined,
    );
  }
  await recordInRollups(job.results, summary, await readItems(job.results, summary));
  const message = [`Run ${run} of ${agent}: ${status}.`, ...(status === "failed" ? summary.notes : [])].join(" ");
  job.log(status === "failed" ? "error" : "info", { event: "run_done", agent, run, kind, status, tokens, message });
  if (kind === "live")
    return notifyIncidents({ state: job.state, agent, log: job.log, webhook: job.webhook, now: job.now() });
  for (const { kind: alert, evaluator, message } of alerts) {
    job.log("warn", { event: "past_alert", agent, run, kind: alert, evaluator, message });
  }
}
