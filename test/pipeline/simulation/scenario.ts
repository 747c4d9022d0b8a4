import { createHash } from "node:crypto";
import { DAY, HOUR, MINUTE } from "../../../src/util/time.ts";
import { anAgent, anInteraction } from "../../support/builders.ts";

export const START = Date.parse("2026-12-01T00:00:00Z");
export const PRIVATE = "zebrafish";
/** Each trace names its user in its text. All but the first may be erased. */
export const USERS = ["numbat", "quokka", "wombat"];
export const OUTAGE = "The judge is down.";

export function createDice(seed) {
  let state = createHash("sha1").update(String(seed)).digest().readUInt32LE() || 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  return {
    chance: (probability) => next() < probability,
    upTo: (limit) => Math.floor(next() * limit),
    oneOf: (...choices) => choices[Math.floor(next() * choices.length)],
  };
}

/** Traces with the time at which their first span is ingested: some on a window's edge, some with a late span. */
function buildTraffic(dice, agent, firstNumber, end) {
  return Array.from({ length: 90 }, (_, i) => {
    const some = START - 8 * HOUR + dice.upTo(end - START + 8 * HOUR);
    const ingestedAt = dice.chance(0.15) ? Math.floor(some / HOUR) * HOUR - dice.upTo(2) : some;
    const interaction = anInteraction({
      n: firstNumber + i,
      agentName: agent.name,
      userIds: [USERS[i % 3]],
      userText: `${PRIVATE} ${USERS[i % 3]} question ${"abcdefghijklmnopqrstuvwxyz".slice(dice.upTo(20))}`,
      // The chat judge is sent no trace id, so this is how its calls are told apart.
      ...(agent.judge && { answer: `Answer ${firstNumber + i}.` }),
      startedAt: ingestedAt - dice.upTo(30 * MINUTE),
      failed: dice.chance(0.05),
      ...(dice.chance(0.2) && { obstacle: "earlier_turns" }),
    });
    return { interaction, ingestedAt, lateSpanAt: dice.chance(0.2) ? ingestedAt + dice.upTo(6 * HOUR) : undefined };
  });
}

/** Days of traffic, settings, ticks and the odds of each fault, all from one seed. */
export function buildScenario(dice, judge) {
  const outage = dice.oneOf(0, 0, 0, 0, 0, 0, 9 * HOUR, 9 * HOUR, 30 * HOUR, dice.chance(0.2) ? 8 * DAY : 3 * DAY);
  const outageFrom = START + dice.upTo(DAY);
  const end = START + 2 * DAY + outage;
  const agents = ["support", "billing"].slice(0, dice.chance(0.15) ? 2 : 1).map((name) =>
    anAgent({
      name,
      match: { name },
      unit: "turn",
      lookbackHours: dice.oneOf(4, 6, 6),
      maxTraces: dice.oneOf(3, 6),
      maxPool: dice.oneOf(8, 100),
      maxTracesPerDay: dice.oneOf(3, 14, 30, 2000, 2000),
      rowsPerRun: dice.oneOf(3, 100),
      storeContent: dice.chance(0.7),
      runDeadlineHours: 3,
      evaluators: [{ name: "intent_resolution" }, { name: "violence" }],
      ...(judge === "chat" && {
        judge,
        judgeUrl: "http://127.0.0.1:9/v1",
        chatModel: name,
        judgeConcurrency: dice.oneOf(1, 2),
        maxTokensPerDay: dice.oneOf(undefined, 25_000),
      }),
    }),
  );

  const ticks = [];
  for (let at = START + dice.upTo(HOUR); at < end; at += dice.oneOf(2, 3, 4) * HOUR) {
    const midnight = Math.ceil(at / DAY) * DAY;
    if (at > outageFrom && at < outageFrom + outage) continue;
    ticks.push(at);
    if (dice.chance(0.25)) ticks.push(at + dice.upTo(200));
    if (midnight - at < 3 * HOUR && dice.chance(0.5)) ticks.push(midnight - dice.upTo(600));
  }

  const severity = dice.oneOf(0.2, 1, 1, 3);
  const roleMissingFrom = dice.chance(0.15) ? START + dice.upTo(DAY) : Infinity;
  const judgeFault = dice.chance(0.3) && dice.oneOf("400", "429", "503", "rows");
  const judgeDownFrom = START + dice.upTo(DAY);
  const judgeDownTo = judgeDownFrom + dice.oneOf(MINUTE, 2 * HOUR, 20 * HOUR);
  return {
    end,
    /** How the judge fails every call at that time, if it does. With "rows", Foundry's runs complete with errors. */
    judgeOutage: (at) => at >= judgeDownFrom && at < judgeDownTo && judgeFault,
    agents,
    ticks,
    traffic: new Map(agents.map((agent, i) => [agent.name, buildTraffic(dice, agent, 1000 * i + 1, end)])),
    backfills: dice.chance(0.3) ? [START + dice.upTo(end - START), end - dice.upTo(HOUR)] : [],
    newGridAt: dice.chance(0.15) ? START + dice.upTo(end - START) : undefined,
    roleIsMissing: (at) => at > roleMissingFrom && at < roleMissingFrom + 14 * HOUR,
    odds: {
      kill: 0.003 * severity,
      pause: 0.003 * severity,
      storageFault: 0.003 * severity,
      serviceFault: 0.04 * severity,
      frozenPost: 0.02 * severity,
      messageFault: 0.08 * severity,
      poisonous: dice.chance(0.05) ? 0.5 : 0,
    },
  };
}
