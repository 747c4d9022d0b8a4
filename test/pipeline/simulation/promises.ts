// What must hold in every history. Each check reads only what was stored and what the services saw.
import { isDeepStrictEqual } from "node:util";
import { OUTCOMES } from "../../../src/model/results.ts";
import { summaryPrefix, summaryWindow } from "../../../src/results/repository.ts";
import { groupBy, sumBy } from "../../../src/util/collections.ts";
import { DAY, utcDate } from "../../../src/util/time.ts";
import { traceId } from "../../support/builders.ts";
import { listLossesAndLeaks, watchPayments } from "./operator.ts";
import { OUTAGE, PRIVATE } from "./scenario.ts";
import { lateIn, tracesIn } from "./services.ts";

const storedUnder = (store, pattern) =>
  [...store.documents].filter(([key]) => pattern.test(key)).map(([, { text }]) => JSON.parse(text));

const readAgentSummaries = (world, name) =>
  storedUnder(world.results, new RegExp(`agent=${name}/.*/summary.json`)).sort(
    (a, b) => summaryWindow(a).from - summaryWindow(b).from,
  );

function watchCursor(world, name, before, cursor) {
  if (!before) return world.firstCursors.set(name, cursor.at);
  if (cursor.at < before.at || cursor.at > world.clock.now())
    world.broken.push("the cursor went back, or past the clock");
  const planned = world.plans.filter((plan) => plan.agent === name);
  let at = before.at;
  while (at < cursor.at) at = planned.find(({ window }) => window.from <= at && at < window.to)?.window.to ?? NaN;
  if (Number.isNaN(at)) world.broken.push("the cursor passed a window that had no plan");
}

/** The promises that must hold at every write, not only in the end. */
export function watchWrite(world, key, before, text) {
  const [, cursorAgent] = /^cursors\/(\w+)/.exec(key) ?? [];
  if (cursorAgent) watchCursor(world, cursorAgent, before && JSON.parse(before), JSON.parse(text));
  if (key.startsWith("plans/") && !before) {
    const { agent, window, readAt, kind, extendsRun } = JSON.parse(text);
    if (extendsRun) world.count("retries");
    world.plans.push({ agent: agent.name, window, readAt, kind });
  }
  if (key.endsWith("/summary.json") && before && !["skipped", "partial", "failed"].includes(JSON.parse(before).status))
    world.broken.push(`${key} was overwritten`);
  watchPayments(world, key, text);
  // What was stored before `storeContent` was turned off stays.
  const agents = key.endsWith("/items.jsonl") && !before ? world.agents : world.scenario.agents;
  if (agents.every((agent) => !agent.storeContent) && text.includes(PRIVATE))
    world.broken.push(`${key} holds a user's text`);
}

function* noGap(world, { name }, summaries) {
  const traffic = world.scenario.traffic.get(name);
  const first = world.firstCursors.get(name);
  let reached = -Infinity;
  for (const summary of summaries) {
    const window = summaryWindow(summary);
    if (window.from < reached) yield `${summary.run} overlaps the window before it`;
    if (window.from > Math.max(reached, first)) yield `there is a gap before ${summary.run}`;
    reached = window.to;
    const tooOld = summary.status === "skipped" && Date.parse(summary.finishedAt) - window.to > 7 * DAY;
    if (summary.funnel?.found !== tracesIn(traffic, window).length && !tooOld)
      yield `${summary.run} miscounts its traces`;
    if (summary.status === "skipped" && summary.notes.length === 0) yield `${summary.run} was skipped in silence`;
  }
  if (reached < world.scenario.end) yield "the last windows have no summary";
}

function* lateSpansAreTold(world, { name }, summaries) {
  const plans = world.plans.filter((plan) => plan.agent === name);
  const plansAt = (at) => plans.filter(({ window }) => window.from <= at && at < window.to);
  for (const summary of summaries.filter(({ kind, funnel }) => kind === "live" && funnel)) {
    const window = summaryWindow(summary);
    const readAt = Math.min(...plansAt(window.from).map((plan) => plan.readAt));
    // A read is sure to be known to this window if its own window was finished first.
    const known = (at) =>
      summaries.some(
        (one) =>
          one.kind === "live" &&
          at >= summaryWindow(one).from &&
          at < summaryWindow(one).to &&
          Date.parse(one.finishedAt) < readAt,
      );
    const traffic = world.scenario.traffic.get(name);
    const most = lateIn(traffic, window, (at) => Math.min(...plansAt(at).map((plan) => plan.readAt))).length;
    const least = lateIn(traffic, window, (at) =>
      known(at) && plansAt(at).length === 1 ? (plansAt(at)[0].readAt ?? NaN) : NaN,
    ).length;
    const told = Number.parseInt(summary.notes.find((note) => note.includes("arrived in this window")) ?? "0");
    if (told > 0) world.count("lateSpanNotes");
    if (told < least || told > most) yield `${summary.run} tells of ${told} late spans, not ${least} to ${most}`;
  }
}

function* everyPickEnds(world, _agent, summaries) {
  for (const summary of summaries) {
    const items = world.results.documents
      .get(`${summaryPrefix(summary)}items.jsonl`)
      .text.split("\n")
      .filter(Boolean);
    if (items.length !== sumBy(Object.values(summary.funnel?.picked ?? {}), Number))
      yield `${summary.run} has the wrong items`;
    for (const [evaluator, counts] of Object.entries(summary.evaluators)) {
      const outcomes = items.map((line) => JSON.parse(line).results[evaluator]?.outcome);
      const agrees = OUTCOMES.every((outcome) => counts[outcome] === outcomes.filter((one) => one === outcome).length);
      if (!agrees || outcomes.includes(undefined)) yield `${summary.run} disagrees with its items`;
    }
    world.count(`status ${summary.status}`);
  }
}

function* noDoubleBill(world, { name, maxTracesPerDay }, summaries) {
  const used = new Set(summaries.flatMap(({ foundryRuns }) => foundryRuns.map(({ runId }) => runId)));
  const all = world.foundry.runs.filter((run) => run.agent === name);
  for (const stray of all.filter(({ id }) => !used.has(id))) {
    world.count("duplicate runs");
    const givenUp = !all.some((run) => run.name === stray.name && used.has(run.id));
    if (!world.frozen.has(stray.name) && !givenUp) yield `${stray.id} was started twice`;
    if (stray.cancelledAt === undefined) yield `the duplicate run ${stray.id} was not cancelled`;
    if (!world.logs.some(({ twin }) => twin === stray.id)) yield `the duplicate run ${stray.id} was not reported`;
  }

  const runs = all.filter(({ id }) => used.has(id));
  // A run that was cancelled or given up has given no verdict, so a retry may ask for it.
  const listed = summaries.flatMap(({ foundryRuns }) => foundryRuns);
  const wasRead = new Set(listed.flatMap(({ runId, status }) => (status === "completed" ? runId : [])));
  const asked = runs.flatMap((run) =>
    run.batch.rows.flatMap(({ key }) => run.batch.evaluators.map((evaluator) => ({ run, key, evaluator }))),
  );
  for (const [what, tries] of groupBy(asked, ({ key, evaluator }) => `${evaluator} of ${key}`)) {
    const scored = tries.filter(
      ({ run, key, evaluator }) =>
        wasRead.has(run.id) &&
        /passed|failed/.test(run.judged.find((one) => one.key === key)?.verdicts[evaluator].outcome),
    );
    // A retry is a plan of its own, and each plan may try twice.
    const byPlan = groupBy(
      tries.filter(({ run }) => run.failure?.kind !== "setup" && !run.metOutage),
      ({ run }) => run.name.replace(/-\d+$/, ""),
    );
    if (scored.length > 1 || [...byPlan.values()].some(({ length }) => length > 2))
      yield `${String(what)} was paid for again`;
  }
  for (const [day, ofDay] of groupBy(runs, (run) => utcDate(run.sentAt))) {
    if (sumBy(ofDay, (run) => run.batch.rows.length) > maxTracesPerDay) yield `the cap was passed on ${day}`;
  }
  for (const _run of runs) world.count("paid runs");
}

function* noRepeatedChatCalls(world, { name, judgeConcurrency, maxTracesPerDay, maxTokensPerDay = Infinity }) {
  const calls = world.chatCalls.filter(({ agent }) => agent === name);
  const answered = groupBy(
    calls.flatMap((call) => (call.answer && !call.lost ? call.given.map((evaluator) => ({ call, evaluator })) : [])),
    ({ call, evaluator }) => `${call.answer} ${evaluator}`,
  );
  // Of two answered calls for one verdict, one was wasted, by a worker that was killed, paused or could not save.
  const wasted = [...answered.values()].flatMap((same) => {
    // A call for a verdict that was saved by then is its own worker's waste, whatever happened to the first.
    const rank = ({ saved, worker }) => 2 * Number(saved.includes(same[0].evaluator)) + Number(worker.disturbed);
    const blamed = same.map(({ call }) => call).toSorted((a, b) => rank(b) - rank(a) || a.sentAt - b.sentAt);
    return blamed.slice(0, -1);
  });
  for (const [worker, own] of groupBy([...new Set(wasted)], (call) => call.worker)) {
    for (const _call of own) world.count("repeated chat calls");
    if (own.length > (worker.disturbed ? 2 * judgeConcurrency : 0))
      yield `${own.length} chat calls were paid for again`;
  }
  for (const [day, ofDay] of groupBy(calls, ({ sentAt }) => utcDate(sentAt))) {
    if (new Set(ofDay.flatMap(({ answer }) => answer ?? [])).size > maxTracesPerDay)
      yield `the cap was passed on ${String(day)}`;
    if (sumBy(ofDay, ({ tokens }) => tokens) > maxTokensPerDay) yield `the cap on tokens was passed on ${String(day)}`;
  }
  for (const _call of calls) world.count("chat calls");
}

/** Each verdict that a judge gave reaches the results, and no pick is blamed for an outage. */
function* nothingPaidForIsLost(world, { name }, summaries) {
  const items = summaries.flatMap((summary) =>
    world.results.documents
      .get(`${summaryPrefix(summary)}items.jsonl`)
      .text.split("\n")
      .flatMap((line) => (line ? JSON.parse(line) : [])),
  );
  const results = new Map(items.map((item) => [item.traceId, Object.entries(item.results)]));
  const listScored = (key) => (results.get(key) ?? []).filter(([, { outcome }]) => /passed|failed/.test(outcome));

  const used = new Set(summaries.flatMap(({ foundryRuns }) => foundryRuns.map(({ runId }) => runId)));
  for (const run of world.foundry.runs.filter(({ id }) => used.has(id))) {
    // A plan that is given up while Foundry fails can neither read its runs nor cancel them.
    const isGivenUp = summaries.some(
      ({ notes, foundryRuns }) =>
        /poison|Given up/.test(notes.join()) && foundryRuns.some(({ runId }) => runId === run.id),
    );
    if (isGivenUp || (run.cancelledAt ?? Infinity) <= run.endsAt) continue;
    for (const { key, verdicts } of run.judged) {
      for (const [evaluator, { outcome }] of Object.entries(verdicts)) {
        const isStored = listScored(key).some(([one]) => one === evaluator);
        if (outcome !== "errored" && !isStored) yield `${evaluator} of ${key} was paid for and lost`;
      }
    }
  }
  const answered = world.chatCalls.filter(
    (call) => call.agent === name && call.answer && !call.lost && !call.worker.disturbed,
  );
  for (const [answer, calls] of groupBy(answered, (call) => call.answer)) {
    const key = traceId(Number(String(answer).split(" ")[1]));
    if (listScored(key).length < new Set(calls.flatMap(({ given }) => given)).size)
      yield `${key} was paid for and lost`;
  }
  for (const [key, own] of results) {
    const isBlamed = ([, { outcome, cause, serviceFault }]) =>
      outcome === "errored" && cause === OUTAGE && !serviceFault;
    if (own.some(isBlamed)) yield `${String(key)} was blamed for an outage`;
  }
}

function* nothingIsLeft(world, { name }, summaries) {
  for (const key of world.state.documents.keys()) if (/^(plans|content)\//.test(key)) yield `${key} is left over`;
  const [latest] = storedUnder(world.results, new RegExp(`^latest/${name}`));
  if (!isDeepStrictEqual(latest, summaries.at(-1))) yield "latest/ is not the newest summary";
}

export function listViolations(world) {
  const byAgent = world.agents.flatMap((agent) => {
    const summaries = readAgentSummaries(world, agent.name);
    const checks = [
      noGap,
      lateSpansAreTold,
      everyPickEnds,
      noDoubleBill,
      noRepeatedChatCalls,
      nothingPaidForIsLost,
      nothingIsLeft,
    ];
    return checks.flatMap((check) => [...check(world, agent, summaries)]);
  });
  return [...byAgent, ...listLossesAndLeaks(world)];
}
