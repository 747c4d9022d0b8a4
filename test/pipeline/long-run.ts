import { foundryJudge } from "../../src/judges/foundry/foundry-judge.ts";
import { handlePoll, resumePlans } from "../../src/pipeline/poll.ts";
import { handleWindow, runAgent } from "../../src/pipeline/tick.ts";
import { removeRollups } from "../../src/results/repository.ts";
import { mapValues, sumBy } from "../../src/util/collections.ts";
import { DAY, HOUR, MINUTE } from "../../src/util/time.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { anAgent, anInteraction } from "../support/builders.ts";
import { createDice, START } from "./simulation/scenario.ts";
import { simulatedFoundry, simulatedSource } from "./simulation/services.ts";

const PER_HOUR = 4;

/** Hourly runs of one agent, which gets a new version each day. Gives the size of the state at each day's end. */
export async function stateSizesOver(days, keys = {}) {
  let now = START;
  const dice = createDice("long run");
  const word = () => Array.from({ length: 4 }, () => dice.oneOf("ka", "lo", "mi", "ne", "su", "ta")).join("");
  const [traffic, waiting, sizes] = [[], [], []];
  const foundry = simulatedFoundry(dice, () => now);
  const api = mapValues(
    foundry,
    (call) =>
      async (...args) =>
        call(...args),
  );
  const queueOf = (handle) => ({ send: async (body, delayMs) => void waiting.push({ handle, body, delayMs }) });
  const job = {
    ...memoryStores(),
    agents: [anAgent({ runDeadlineHours: 0.1, ...keys })],
    traceSource: () => simulatedSource(traffic, () => now),
    judges: { foundry: foundryJudge(() => api) },
    polls: queueOf(handlePoll),
    windows: queueOf(handleWindow),
    now: () => now,
    log() {},
  };

  for (let hour = 0; hour < days * 24; hour++) {
    const ingestedAt = START + hour * HOUR;
    const version = String(Math.floor((hour * HOUR) / DAY));
    const next = Array.from({ length: PER_HOUR }, (_, i) => ({
      ingestedAt,
      interaction: anInteraction({
        n: hour * PER_HOUR + i,
        version,
        userText: `${word()} ${word()}`,
        startedAt: ingestedAt,
      }),
    }));
    traffic.splice(0, Infinity, ...next);
    foundry.runs.length = 0;
    now = ingestedAt + HOUR + 15 * MINUTE;
    await resumePlans(job, Infinity);
    await runAgent(job, job.agents[0], MINUTE);
    for (let message = waiting.shift(); message; message = waiting.shift()) {
      now += message.delayMs;
      await message.handle(job, message.body);
    }
    if (hour % 24 === 23) {
      // Rollups are no state, and with a week of them most of the time would go to the report.
      await removeRollups(job.results);
      const documents = [...job.state.documents].filter(([key]) => !/^(plans|content)\//.test(key));
      const open = job.state.documents.size - documents.length;
      sizes.push({ documents: documents.length, open, bytes: sumBy(documents, ([, { text }]) => text.length) });
    }
  }
  return sizes;
}
