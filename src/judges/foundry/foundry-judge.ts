// Judges a batch through Foundry's evals API: split it into runs, start each (start-run.ts), poll it (poll-run.ts), and
// send what came back without a verdict once more. During an outage it is sent again and again, hours apart.
import { findBuiltIn } from "../../config/evaluators.ts";
import { judgeSamples } from "../../config/modes.ts";
import type { Judged, Verdict } from "../../model/verdict.ts";
import { isScored } from "../../stats/rate.ts";
import { groupBy, mapValues, sumBy } from "../../util/collections.ts";
import { ServiceError } from "../../util/errors.ts";
import { MINUTE } from "../../util/time.ts";
import type { Batch, Judge, JudgeDone, JudgeWaiting, Subject } from "../judge.ts";
import { describeSkips, skipWithoutSource } from "../sources.ts";
import { addUsageByModel } from "../usage.ts";
import type { FoundryApi } from "./api.ts";
import { type FoundryProgress, isSettled, type PaidRun, toCheckpoint } from "./checkpoint.ts";
import { builtInName, listTextColumns } from "./definition.ts";
import { UNSUPPORTED_REGION } from "./diagnosis.ts";
import { pollRun } from "./poll-run.ts";
import { type Routed, routeSubject, type RunInput, splitIntoRuns, type SplitOptions } from "./run-inputs.ts";
import {
  endWithoutResults,
  findPaidRun,
  readProgress,
  replacementDelayMs,
  type RunContext,
  updateProgress,
  updateRun,
  withNewRuns,
} from "./runs.ts";
import { cancelDuplicates, duplicateNote, findSubjects, startRun } from "./start-run.ts";

/** After this long a step starts nothing more, and leaves the other runs to the next step. */
const STEP_MS = MINUTE;

async function advanceRun(context: RunContext, run: PaidRun): Promise<void> {
  try {
    await (run.started ? pollRun(context, run, run.started) : startRun(context, run));
  } catch (error) {
    if (!(error instanceof ServiceError && error.kind === "permanent")) throw error;
    // A run that is paid for is asked about again, whatever Foundry says now.
    if (run.started || error.code === "judge_unavailable") throw new ServiceError("transient", error.message);
    const end = endWithoutResults("failed", error.message, error.code);
    await updateRun(context, run.name, (now) => (now.end || now.started ? undefined : { end }));
  }
}

// Safety evaluators that the project's region does not offer

const safetyEvaluators = ({ agent }: Batch) => agent.evaluators.filter((one) => findBuiltIn(one)?.kind === "safety");

async function listUnavailable({ api, batch }: RunContext): Promise<string[]> {
  const safety = safetyEvaluators(batch);
  const known = safety.length > 0 ? await api.listUnavailable(batch.now()) : [];
  return safety.filter((setting) => known.includes(builtInName(setting))).map(({ name }) => name);
}

/** Remembers those that met this error on every row. An error on only some rows may be quoting a user. */
async function markUnavailable({ api, batch }: RunContext, judged: Judged[]): Promise<string[]> {
  const refused = safetyEvaluators(batch).filter(({ name }) => {
    const verdicts = judged.flatMap((one) => one.verdicts[name] ?? []);
    const isRefusal = ({ code }: Verdict) => code === "unsupported_region";
    return verdicts.some(isRefusal) && verdicts.every((one) => isRefusal(one) || one.outcome === "missing");
  });
  if (refused.length > 0) await api.markUnavailable(refused.map(builtInName), batch.now());
  return refused.map(({ name }) => name);
}

function addUnavailable({ subjects }: Batch, { judged, unavailable }: FoundryProgress): Judged[] {
  if (!unavailable?.length) return judged;
  const verdict: Verdict = { outcome: "errored", score: null, cause: UNSUPPORTED_REGION, code: "unsupported_region" };
  const verdicts = Object.fromEntries(unavailable.map((name) => [name, verdict]));
  const all: Judged[] = judged.length > 0 ? judged : subjects.map(({ key }) => ({ key, verdicts: {} }));
  return all.map((one) => ({ ...one, verdicts: { ...one.verdicts, ...verdicts } }));
}

/** Loads one subject at a time, because all their conversations together may not fit in memory. */
async function planInputs(batch: Batch, subjects: Subject[], options: SplitOptions) {
  const { agent } = batch;
  const routed: Routed[] = [];
  const skips: Judged[] = [];
  for (const subject of subjects) {
    const [loaded = subject] = batch.givenUp ? [] : await batch.load([subject]);
    const { key, interaction, wasRead } = loaded;
    // A pick whose text could not be read again is missing, and must not pass for one that has no source.
    const verdicts = (wasRead && !interaction ? [] : agent.evaluators).flatMap((setting): [string, Verdict][] => {
      const verdict = skipWithoutSource(setting, interaction);
      return verdict ? [[setting.name, verdict]] : [];
    });
    if (verdicts.length > 0) skips.push({ key, verdicts: Object.fromEntries(verdicts) });
    const textColumns = listTextColumns(agent.evaluators, interaction?.context !== undefined);
    const skipped = verdicts.map(([name]) => name);
    routed.push({ ...routeSubject(agent.mode, loaded, { ...options, textColumns }), skipped });
  }
  return { inputs: splitIntoRuns(agent, routed, options), skips };
}

async function planRuns(context: RunContext): Promise<void> {
  const { batch, checkpoint } = context;
  const unavailable = await listUnavailable(context);
  const evaluators = batch.agent.evaluators.map(({ name }) => name).filter((name) => !unavailable.includes(name));
  const { inputs, skips } = await planInputs(batch, batch.subjects, { now: batch.now(), evaluators });
  const runs = withNewRuns(batch, [], evaluators.length > 0 ? inputs : []);
  const first = toCheckpoint({ judged: skips, runs, retried: false, duplicates: [], unavailable });
  await checkpoint.update((stored) => (stored ? undefined : first));
}

/** The runs that would ask again for the lacking verdicts that `isWanted` selects. They go inline where they can. */
async function planAnotherTry(context: RunContext, isWanted: (verdict: Lack) => boolean): Promise<RunInput[]> {
  const { batch } = context;
  const { runs, judged } = readProgress(context);
  const last = runs.findLast(({ end }) => end?.status !== "capped");
  if (last?.end && judgeSamples(batch.agent.mode) && judged.length === 0) return isWanted(last.end) ? [last.batch] : [];

  const refused = await markUnavailable(context, judged);
  const known = new Set(batch.subjects.map(({ key }) => key));
  const wanting = judged.flatMap(({ key, seen, verdicts }) => {
    const evaluators = Object.entries(verdicts).flatMap(([name, one]) =>
      !isSettled(one) && isWanted(one) && !refused.includes(name) ? name : [],
    );
    return evaluators.length > 0 && (known.has(key) || seen?.traceId) ? { key, evaluators } : [];
  });
  const inputs: RunInput[] = [];
  // Grouped by evaluators, so that no verdict that we already have is paid for again.
  for (const group of groupBy(wanting, ({ evaluators }) => JSON.stringify(evaluators)).values()) {
    const options = { now: batch.now(), inline: true, evaluators: group[0]?.evaluators };
    inputs.push(...(await planInputs(batch, findSubjects(batch, group), options)).inputs);
  }
  return inputs;
}

/** What a verdict, or a whole run, says of why it has no score. */
type Lack = Pick<Verdict, "retry" | "code" | "cause">;

const isOutage = ({ code }: Lack): boolean => code === "judge_unavailable" || code === "needs_foundry_user";

/** An outage has taken most of an evaluator's verdicts. A few such errors may be due to their rows, and hold nothing. */
function findOutage({ agent }: Batch, { runs, judged }: FoundryProgress): Lack | undefined {
  if (judged.length === 0) return [runs.findLast(({ end }) => end?.status !== "capped")?.end ?? {}].find(isOutage);
  return agent.evaluators.flatMap(({ name }) => {
    const asked = judged.flatMap(({ verdicts }) => verdicts[name] ?? []).filter(({ outcome }) => outcome !== "skipped");
    const lost = asked.filter(isOutage);
    return 2 * lost.length > asked.length ? lost : [];
  })[0];
}

/** Plans runs for what an outage has taken, and throws, so that the pipeline holds the window until they are due. */
async function holdDuringOutage(context: RunContext): Promise<void> {
  const { batch } = context;
  const progress = readProgress(context);
  const outage = findOutage(batch, progress);
  const inputs = outage ? await planAnotherTry(context, isOutage) : [];
  if (!outage || !inputs[0]) return;
  // The second try followed the first at once, so it does not lengthen the wait.
  const retryAfterMs = replacementDelayMs(progress.runs.slice(2), inputs[0]);
  await updateProgress(context, ({ runs }) =>
    runs.length === progress.runs.length
      ? { runs: withNewRuns(batch, runs, inputs), heldUntil: batch.now() + retryAfterMs }
      : undefined,
  );
  throw new ServiceError("transient", `Foundry's runs give no verdicts: ${outage.cause}.`, { retryAfterMs });
}

const openRuns = (context: RunContext): PaidRun[] => readProgress(context).runs.filter((run) => !run.end);

async function advanceRuns(context: RunContext): Promise<void> {
  const { batch } = context;
  const until = batch.now() + STEP_MS;
  // A failure ends the step. So the runs that are paid for come first, and those that were refused most often last.
  const rank = ({ started, posts }: PaidRun) => (started ? -1 : posts);
  const advanceOpenRuns = async (): Promise<void> => {
    for (const { name } of openRuns(context).sort((a, b) => rank(a) - rank(b))) {
      const run = findPaidRun(context, name);
      if (run && !run.end && batch.now() < until) await advanceRun(context, run);
    }
  };
  await advanceOpenRuns();
  if (openRuns(context).length === 0 && !readProgress(context).retried) {
    const inputs = await planAnotherTry(context, ({ retry }) => retry === true);
    await updateProgress(context, ({ runs, retried }) =>
      retried ? undefined : { retried: true, runs: withNewRuns(batch, runs, inputs) },
    );
    await advanceOpenRuns();
  }
  if (openRuns(context).length === 0) await holdDuringOutage(context);
}

/** The fault that ends the plan may block these calls too, so their failures are ignored. */
async function giveUp(context: RunContext, cause: string): Promise<void> {
  for (const run of openRuns(context)) if (run.started) await pollRun(context, run, run.started).catch(() => {});
  for (const { name, started } of openRuns(context)) {
    if (started) await context.api.cancel(started).catch(() => {});
    await updateRun(context, name, (run) => (run.end ? undefined : { end: endWithoutResults("failed", cause) }));
  }
}

/** A row that has had its tries and failed for no known fault, while others were scored, may itself be the cause. */
function endRetries(judged: Judged[]): Judged[] {
  const scored = new Set(
    judged.flatMap(({ verdicts }) => Object.keys(verdicts).filter((name) => isScored(verdicts[name]?.outcome))),
  );
  return judged.map((one) => ({
    ...one,
    verdicts: mapValues(one.verdicts, (verdict, name) => (scored.has(name) ? { ...verdict, retry: false } : verdict)),
  }));
}

function describeProgress(batch: Batch, progress: FoundryProgress): JudgeWaiting | JudgeDone {
  const { runs, judged, duplicates } = progress;
  const ends = runs.flatMap(({ end }) => end ?? []);
  if (ends.length < runs.length) {
    const unstarted = runs.filter(({ started, end }) => !started && !end);
    const blockedUntil = unstarted.length > 0 ? Math.max(...unstarted.map((run) => run.notBefore)) : undefined;
    const status = unstarted.some(({ unanswered }) => unanswered.length > 0)
      ? "Making sure that an unanswered request started no run, which takes under a minute"
      : "Foundry is judging; runs ended";
    return { done: false, status, progress: { done: ends.length, total: runs.length }, blockedUntil };
  }
  const allCapped = ends.length > 0 && ends.every(({ status }) => status === "capped");
  const foundNothing = judged.length === 0 && ends.some(({ noTraces }) => noTraces);
  return {
    done: true,
    judged: endRetries(addUnavailable(batch, progress)),
    tokens: sumBy(ends, ({ tokens }) => tokens),
    usage: addUsageByModel(ends.map(({ usage = {} }) => usage)),
    notes: [
      ...duplicates.map(duplicateNote),
      ...describeSkips(judged),
      ...(ends.length === 0 && progress.unavailable?.length ? [UNSUPPORTED_REGION] : []),
      ...ends.flatMap(({ cause }) => cause ?? []),
    ],
    runs: runs.flatMap(({ started, end }) =>
      started && end
        ? { evalId: started.evalId, runId: started.runId, status: end.status, reportUrl: end.reportUrl }
        : [],
    ),
    nothingJudged: allCapped && runs.length > 0 ? "capped" : foundNothing ? "no_traces" : undefined,
  };
}

export const foundryJudge = (apiAt: (projectEndpoint: string) => FoundryApi): Judge => ({
  async step(batch, checkpoint) {
    const context = { api: apiAt(batch.agent.projectEndpoint ?? ""), batch, checkpoint };
    if (batch.published) await cancelDuplicates(context);
    else {
      if (!checkpoint.current) await planRuns(context);
      await (batch.givenUp ? giveUp(context, batch.givenUp) : advanceRuns(context));
      // The batch must be able to end while Foundry cannot be reached. This is tried again after publishing.
      await cancelDuplicates(context).catch(() => {});
    }
    return describeProgress(batch, readProgress(context));
  },
});
