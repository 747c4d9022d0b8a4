import { onTestFinished } from "vitest";
import { deleteRun } from "../../src/judges/foundry/api.ts";
import { createJudges } from "../../src/judges/judges.ts";
import { handlePoll } from "../../src/pipeline/poll.ts";
import { handleWindow, tick } from "../../src/pipeline/tick.ts";
import { readItems, readSummaries } from "../../src/results/repository.ts";
import { lazyCredential } from "../../src/util/credential.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { simulatedSource } from "../pipeline/simulation/services.ts";
import { startFoundry } from "../stand-ins/foundry.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { anAgent, anInteraction } from "./builders.ts";

export const at = (time) => Date.parse(time.includes("T") ? `${time}Z` : `2026-12-01T${time}Z`);

/** The job on a fake clock, with stores and queues in memory and the real Foundry client against its stand-in. */
export async function jobRig({
  agent = {},
  agents = [agent],
  foundry: foundryOptions = {},
  start = at("10:15"),
  stores = memoryStores(),
} = {}) {
  let now = start;
  const foundry = await startFoundry({ now: () => now, ...foundryOptions });
  onTestFinished(() => foundry.close());
  const [traffic, logs, waiting] = [[], [], []];
  const queueOf = (handle) => ({
    send: async (body, delayMs) => void waiting.push({ handle, body, delayMs, due: now + delayMs }),
  });
  const source = simulatedSource(traffic, () => now);
  const credential = lazyCredential(process.env);
  const job = {
    ...stores,
    agents: agents.map((one) => anAgent({ projectEndpoint: foundry.endpoint, ...one })),
    traceSource: () => source,
    judges: createJudges({ credential, state: stores.state }),
    deleteFoundryRun: (endpoint, run) => deleteRun({ endpoint, credential }, run),
    polls: queueOf(handlePoll),
    windows: queueOf(handleWindow),
    now: () => now,
    log: (level, entry) => logs.push({ level, ...entry }),
  };

  /** Delivers messages in the order in which they fall due, moving the clock to each. */
  async function drain(limit = 2000) {
    const delivered = [];
    while (waiting.length > 0 && delivered.length < limit) {
      const message = waiting.sort((a, b) => a.due - b.due).shift();
      now = Math.max(now, message.due);
      await message.handle(job, message.body);
      delivered.push(message);
    }
    return delivered;
  }

  async function summaries() {
    const all = [];
    for await (const summary of readSummaries(stores.results, "runs/")) all.push(summary);
    return all;
  }

  return {
    job,
    foundry,
    source,
    traffic,
    logs,
    waiting,
    drain,
    summaries,
    itemsOf: (summary) => readItems(stores.results, summary),
    stateKeys: (prefix) => [...stores.state.documents.keys()].filter((key) => key.startsWith(prefix)),
    setClock: (time) => void (now = time),
    /** Distinct traces, ingested in the middle of each of `hours` hours from `from`. */
    addTraces(perHour, { from = at("09:00"), hours = 1, ...fields } = {}) {
      for (let i = 0; i < perHour * hours; i++) {
        const ingestedAt = from + Math.floor(i / perHour) * HOUR + 30 * MINUTE;
        traffic.push({
          ingestedAt,
          interaction: anInteraction({ n: traffic.length + 1, startedAt: ingestedAt, ...fields }),
        });
      }
    },
    async tickAndDrain(time = now) {
      now = time;
      await tick(job);
      return drain();
    },
  };
}

export const sizeOf = ({ data_source: source }) => (source.trace_ids ?? source.source.content).length;
