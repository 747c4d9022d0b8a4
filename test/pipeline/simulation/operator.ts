// What a person does while the job runs: retries, erasures and changes of settings, and what must hold through them.
import { createContext } from "../../../src/commands/context.ts";
import { erase } from "../../../src/commands/erase.ts";
import { createSpotcheck } from "../../../src/index.ts";
import { advance } from "../../../src/pipeline/advance.ts";
import { planBackfill } from "../../../src/pipeline/backfill.ts";
import { planWindow } from "../../../src/pipeline/planning.ts";
import { isScored } from "../../../src/stats/rate.ts";
import { DAY, MINUTE, SECOND, utcDate } from "../../../src/util/time.ts";
import { memoryStores } from "../../stand-ins/memory-store.ts";
import { anInteraction } from "../../support/builders.ts";
import { PRIVATE, START, USERS } from "./scenario.ts";
import { simulatedSource } from "./services.ts";

const REDACT = { kinds: [], patterns: { word: `${PRIVATE.slice(0, -1)}.` } };

/** Some modules are loaded at their first use, which takes real time, and the fake clock would run on meanwhile. */
async function loadLazyModules() {
  const source = simulatedSource([{ ingestedAt: START, interaction: anInteraction() }], () => START);
  const env = { SPOTCHECK_AGENTS: "support", SPOTCHECK_DEFAULTS: JSON.stringify({ redact: REDACT }) };
  const spotcheck = createSpotcheck({ env, stores: memoryStores(), traceSource: () => source, now: () => START + DAY });
  await spotcheck.backfill({ from: START, to: START + MINUTE });
  await spotcheck.erase({ user: USERS });
}
await loadLazyModules();

const CHANGES = {
  redact: (agent) => ({ ...agent, mode: "inline", redact: REDACT }),
  storeContent: (agent) => ({ ...agent, storeContent: false }),
  evaluators: (agent) => ({ ...agent, evaluators: [agent.evaluators[0], { name: "coherence" }] }),
};

export const backfill =
  (options = {}) =>
  async (job) => {
    for (const agent of job.agents) {
      for (const task of (await planBackfill(job, agent, { from: START - DAY, to: job.now() }, options)).tasks) {
        // As on the command line, one window's failure stops no other.
        await planWindow(job, task)
          .then((begun) => begun.stored && advance(job, begun.stored, begun))
          .catch((error) => (error.kind ? undefined : Promise.reject(error)));
      }
    }
  };

/** The person repeats the command until it has cleared every store. Foundry's side of it has tests of its own. */
function eraseUser(world, spawn, user) {
  const repeat = (waitMs) => world.clock.at(world.clock.now() + waitMs, () => eraseUser(world, spawn, user));
  spawn(async (job) => {
    const { problems } = await erase(createContext({ env: {}, stores: job, now: job.now }), { user: [user] });
    if (problems.some((problem) => !problem.includes("AZURE_AI_PROJECT_ENDPOINT"))) return repeat(MINUTE);
    world.count("erasures");
    if (!world.erasedAt.has(user)) world.erasedAt.set(user, job.now());
  }, repeat);
}

export function scheduleOperator(world, spawn) {
  const { clock, dice, scenario } = world;
  const someTime = () => START + dice.upTo(scenario.end - START);
  // Just after a tick, there is work in progress to meet.
  const duringWork = () => dice.oneOf(...scenario.ticks) + dice.upTo(dice.oneOf(SECOND, 3 * SECOND, 25 * SECOND));
  if (dice.chance(0.4))
    for (const at of [someTime(), scenario.end - dice.upTo(DAY), scenario.end])
      clock.at(at, () => spawn(backfill({ retryFailed: true })));
  if (dice.chance(0.4)) for (const user of USERS.slice(1)) clock.at(duringWork(), () => eraseUser(world, spawn, user));
  if (dice.chance(0.4)) {
    const change = dice.oneOf("redact", "redact", "storeContent", "evaluators");
    clock.at(duringWork(), () => {
      world.count(`changes of ${change}`);
      Object.assign(world, { epoch: world.epoch + 1, agents: world.agents.map(CHANGES[change]) });
    });
  }
}

/** A worker looks at the erasures just before it sends, and a request that it has let go cannot be called back. */
const IN_FLIGHT_MS = SECOND;

/** Hears of each request to a judge as it leaves the worker. `text` is all that the judge can read through it. */
export function watchRequest(world, worker, text) {
  const now = world.clock.now();
  for (const [user, at] of world.erasedAt) {
    if (text.includes(user) && now > Math.max(at, worker.resumedAt ?? 0) + IN_FLIGHT_MS)
      world.broken.push(`the text of ${user} was sent after it was erased`);
  }
  if (worker.agents[0].redact && text.includes(PRIVATE))
    world.broken.push("text was sent that redact should have hidden");
}

const listVerdicts = (picks) =>
  picks.flatMap(({ key, traceId = key, verdicts, results = verdicts }) =>
    Object.entries(results ?? {}).flatMap(([name, { outcome }]) =>
      isScored(outcome) ? `${traceId} ${name} ${outcome}` : [],
    ),
  );

const parseLines = (text) => text.split("\n").flatMap((line) => (line ? JSON.parse(line) : []));

/** Notes every verdict that is saved in a plan, and every pick and verdict of a run that has its summary. */
export function watchPayments(world, key, text) {
  if (key.startsWith("plans/")) {
    const { checkpoints, givenUp, agent, window, run, replaces } = JSON.parse(text);
    // A worker that was paused for hours may bring the answers to its calls after the run was ended without them.
    const summary = world.results.documents.get(
      `runs/agent=${agent.name}/date=${utcDate(window.from)}/${run}/summary.json`,
    );
    const judged =
      givenUp || (summary?.version ?? null) !== replaces
        ? []
        : Object.values(checkpoints).flatMap((checkpoint) => checkpoint.judged);
    for (const verdict of listVerdicts(judged)) world.paid.add(verdict);
  }
  if (!key.endsWith("/summary.json")) return;
  const items = parseLines(world.results.documents.get(key.replace("summary.json", "items.jsonl")).text);
  for (const { traceId } of items) world.paid.add(traceId);
  for (const verdict of listVerdicts(items)) world.paid.add(verdict);
}

export function* listLossesAndLeaks(world) {
  const documents = [...world.results.documents, ...world.state.documents];
  const items = documents.flatMap(([key, { text }]) => (key.endsWith("/items.jsonl") ? parseLines(text) : []));
  const stored = new Set([...items.map(({ traceId }) => traceId), ...listVerdicts(items)]);
  for (const paid of world.paid) if (!stored.has(paid)) yield `${paid} was paid for and is lost`;
  for (const user of world.erasedAt.keys())
    for (const [key, { text }] of documents) if (text.includes(user)) yield `${key} holds the erased text of ${user}`;
}

/** Changes a document on its way into the store as a fault in the product would, to show that the checks can fail. */
export function removeSafeguard(without, key, text) {
  if (without === "record of erasures" && key.startsWith("privacy/"))
    return JSON.stringify({ ...JSON.parse(text), erased: [] });
  const plan = without === "earlier verdicts" && key.startsWith("plans/") && JSON.parse(text);
  return plan.extendsRun
    ? JSON.stringify({ ...plan, picks: plan.picks.map((pick) => ({ ...pick, results: {} })) })
    : text;
}
