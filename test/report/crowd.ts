// The most that the report is promised to hold: long conversations that all fail, none alike, in costly characters.
import { renewFindings } from "../../src/pipeline/views.ts";
import { historyRollups, latestKey, serializeItems, summaryPrefix, viewRollups } from "../../src/results/repository.ts";
import { recordRuns } from "../../src/results/rollups/record.ts";
import { digest } from "../../src/util/digest.ts";
import { HOUR, isoTime } from "../../src/util/time.ts";
import { memoryStore } from "../stand-ins/memory-store.ts";
import { say } from "../support/builders.ts";
import { anItem, aRun, START } from "../support/stored-runs.ts";

const EVALUATORS = ["intent_resolution", "task_adherence", "tool_call_accuracy", "coherence"];
const PICKS = 16;

/** Three bytes a character, and six for each `<` once it is in the page. */
const costlyText = (key, length) =>
  [...Buffer.from(digest(key, 64), "hex")]
    .map((byte, index) => (index % 4 ? String.fromCodePoint(0x4e00 + byte * 37) : "<"))
    .join("")
    .repeat(length / 32);

function worstItem(n) {
  const text = costlyText(n, 3200);
  const call = (id) => [
    { role: "assistant", parts: [{ type: "tool_call", id, name: `tool_${id}`, arguments: text }] },
    { role: "tool", parts: [{ type: "tool_result", id, result: text }] },
  ];
  const verdict = (index) => ({ outcome: index === n % 4 ? "failed" : "passed", score: 1, reason: text });
  return anItem({
    n,
    version: String(Math.floor(n / 4) % 2),
    userText: text,
    messages: [say("system", text), say("user", text), ..."abcdefgh".split("").flatMap(call), say("assistant", text)],
    results: Object.fromEntries(EVALUATORS.map((name, index) => [name, verdict(index)])),
    reportUrl: `https://foundry.example/${"x".repeat(300)}`,
  });
}

const nameOf = (n) => `agent-${String(n).padStart(2, "0")}`;

/**
 * Rolls up one agent's hourly runs and makes its view, then copies those under the other agents' names. To save
 * time and memory, only that agent has day rollups, and runs are stored for the last `storedHours`.
 */
export async function storeCrowd(results, { agents, days, storedHours = 4 }) {
  const template = aRun({ agent: nameOf(0), items: Array.from({ length: PICKS }, (_, n) => worstItem(n)), broken: 3 });
  const runAt = (hour) => {
    const [from, to] = [isoTime(START + hour * HOUR), isoTime(START + (hour + 1) * HOUR)];
    // The report takes its examples from the last week alone.
    const picks = hour >= (days - 8) * 24 ? PICKS : 0;
    return {
      summary: { ...template.summary, run: `run-${hour}`, window: { from, to }, finishedAt: to },
      items: Array.from({ length: picks }, (_, n) => worstItem(hour * PICKS + n)),
    };
  };
  for (let day = 0; day < days; day++) {
    await recordRuns(
      results,
      Array.from({ length: 24 }, (_, hour) => runAt(day * 24 + hour)),
    );
  }
  await results.write(latestKey(nameOf(0)), JSON.stringify(runAt(days * 24 - 1).summary));
  const others = Array.from({ length: agents - 1 }, (_, n) => nameOf(n + 1));
  for (const key of await results.list("")) {
    const { text } = await results.read(key);
    for (const name of key.includes("/days/") ? [] : others) {
      await results.write(key.replace(nameOf(0), name), text.replace(nameOf(0), name));
    }
  }
  for (let hour = days * 24 - storedHours; hour < days * 24; hour++) {
    const { summary, items } = runAt(hour);
    const lines = serializeItems(items);
    for (const agent of [nameOf(0), ...others]) {
      await results.write(`${summaryPrefix({ ...summary, agent })}items.jsonl`, lines);
      await results.write(`${summaryPrefix({ ...summary, agent })}summary.json`, JSON.stringify({ ...summary, agent }));
    }
  }
  await renewFindings({ results, state: memoryStore(), agents: [] }, [nameOf(0)], "always");
  const view = await viewRollups.read(results, nameOf(0));
  for (const agent of others) {
    const source = await results.version(historyRollups.key(agent));
    const scheduled = { ...view.scheduled, source, found: { ...view.scheduled.found, source } };
    await results.write(viewRollups.key(agent), JSON.stringify({ ...view, agent, scheduled }));
  }
  return { end: START + days * 24 * HOUR, nextRun: runAt(days * 24) };
}

/** The store, and what has been asked of it. */
export function counting(store) {
  const seen = { reads: [], bytesRead: 0, writes: 0, bytesWritten: 0, lists: 0 };
  const counted = {
    ...store,
    async read(key) {
      const stored = await store.read(key);
      seen.reads.push(key);
      seen.bytesRead += Buffer.byteLength(stored?.text ?? "");
      return stored;
    },
    async readStream(key) {
      return [(await counted.read(key))?.text ?? ""];
    },
    write(key, text, ifVersion) {
      seen.writes++;
      seen.bytesWritten += Buffer.byteLength(text);
      return store.write(key, text, ifVersion);
    },
    list(prefix) {
      seen.lists++;
      return store.list(prefix);
    },
  };
  return { counted, seen };
}
