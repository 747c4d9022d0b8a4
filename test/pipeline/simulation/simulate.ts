import { handlePoisonedPoll, handlePoll } from "../../../src/pipeline/poll.ts";
import { handlePoisonedWindow, handleWindow, tick } from "../../../src/pipeline/tick.ts";
import { ServiceError } from "../../../src/util/errors.ts";
import { DAY, HOUR, MINUTE } from "../../../src/util/time.ts";
import { memoryStore } from "../../stand-ins/memory-store.ts";
import { backfill, removeSafeguard, scheduleOperator } from "./operator.ts";
import { listViolations, watchWrite } from "./promises.ts";
import { createDice, buildScenario, START } from "./scenario.ts";
import { simulatedFoundry, simulatedSource } from "./services.ts";
import { timeline } from "./timeline.ts";
import { workerJob } from "./worker.ts";

const HANDLERS = {
  polls: handlePoll,
  windows: handleWindow,
  "polls-poison": handlePoisonedPoll,
  "windows-poison": handlePoisonedWindow,
};
const MAX_DEQUEUES = 5;
const LONGEST_CALM = 10 * DAY;

function createWorld(seed, without, judge) {
  const dice = createDice(seed);
  const scenario = buildScenario(dice, judge);
  const clock = timeline(START);
  const foundry = simulatedFoundry(dice, clock.now, scenario.judgeOutage);
  const world = {
    dice,
    scenario,
    clock,
    without,
    foundry: without === "look-up" ? { ...foundry, find: () => [] } : foundry,
    agents: scenario.agents,
    sources: new Map([...scenario.traffic].map(([name, traffic]) => [name, simulatedSource(traffic, clock.now)])),
    epoch: 0,
    frozen: new Set(),
    chatCalls: [],
    paid: new Set(),
    erasedAt: new Map(),
    logs: [],
    broken: [],
    plans: [],
    firstCursors: new Map(),
    counts: {},
    count: (what) => (world.counts[what] = (world.counts[what] ?? 0) + 1),
    injectsFaults: () => clock.now() < scenario.end,
  };
  for (const name of ["results", "state"]) {
    const store = memoryStore();
    const write = async (key, given, ifVersion) => {
      const text = removeSafeguard(without, key, given);
      const before = store.documents.get(key)?.text;
      const version = await store.write(key, text, without === "conditional write" ? undefined : ifVersion);
      if (version) watchWrite(world, key, before, text);
      return version;
    };
    world[name] = { ...store, write };
  }
  return world;
}

/** Starts a worker. `onFailure` gets how long the host would wait before it tried again. */
function spawn(world, work, onFailure = (_waitMs) => {}) {
  const job = workerJob(world, () => onFailure(10 * MINUTE));
  Promise.resolve(job)
    .then(work)
    .catch((error) => {
      const expected = error instanceof ServiceError || /^(The tick failed|Poisonous)/.test(error.message);
      if (!expected) world.broken.push(`a worker crashed: ${error.stack}`);
      onFailure(MINUTE);
    });
}

function deliver(world, queue, message, delayMs, dequeues = 1, poisonous = false) {
  const handle = (job) => (poisonous ? Promise.reject(new Error("Poisonous")) : HANDLERS[queue](job, message));
  world.clock.at(world.clock.now() + delayMs, () =>
    spawn(world, handle, (waitMs) => {
      if (world.clock.now() > world.scenario.end + 2 * LONGEST_CALM) world.broken.push(`a ${queue} message never ends`);
      else if (dequeues < MAX_DEQUEUES || queue.endsWith("poison"))
        deliver(world, queue, message, waitMs, dequeues + 1, poisonous);
      else if (world.count("poisoned")) deliver(world, `${queue}-poison`, message, 0);
    }),
  );
}

function send(world, queue, message, delayMs) {
  const { dice, scenario } = world;
  const fault =
    world.injectsFaults() && dice.chance(scenario.odds.messageFault) && dice.oneOf("lostMessage", "repeatedMessage");
  if (fault) world.count(fault);
  const body = JSON.parse(JSON.stringify(message));
  const poisonous = world.injectsFaults() && dice.chance(scenario.odds.poisonous);
  if (fault !== "lostMessage") deliver(world, queue, body, delayMs, 1, poisonous);
  if (fault === "repeatedMessage") deliver(world, queue, body, delayMs + dice.oneOf(0, 20, 7 * HOUR));
}

/** Once the faults have stopped, ticks go on until nothing is left to do. */
function calmTick(world, ticksLeft) {
  const { clock, state, scenario } = world;
  const atWork = [...state.documents.keys()].some((key) => /^(plans|content)\//.test(key));
  if ((ticksLeft <= 0 && !atWork) || clock.now() > scenario.end + LONGEST_CALM) return;
  spawn(world, tick);
  clock.at(clock.now() + 3.5 * HOUR, () => calmTick(world, ticksLeft - 1));
}

/** Plays one history through the real job code. `without` takes a safeguard out, to show that the checks can fail. */
export async function simulate(seed, { without = "", judge = "foundry" } = {}) {
  const world = createWorld(seed, without, judge);
  const { clock, scenario } = world;
  world.send = (queue, message, delayMs) => send(world, queue, message, delayMs);
  for (const at of scenario.ticks) clock.at(at, () => spawn(world, tick));
  for (const at of scenario.backfills) clock.at(at, () => spawn(world, backfill()));
  scheduleOperator(world, (work, onFailure) => spawn(world, work, onFailure));
  // A change of settings restarts the app, which ends every worker.
  const regrid = () =>
    Object.assign(world, {
      epoch: world.epoch + 1,
      agents: world.agents.map((agent) => ({ ...agent, lookbackHours: 5 })),
    });
  if (scenario.newGridAt) clock.at(scenario.newGridAt, regrid);
  clock.at(scenario.end + 7 * HOUR, () => calmTick(world, 2));
  clock.at(scenario.end + HOUR, () => spawn(world, tick));
  await clock.run();
  return { broken: [...world.broken, ...listViolations(world)], counts: world.counts };
}
