// How much text the chat judge is sent for recorded τ²-bench conversations, and how much of it a provider could cache.
import { join } from "node:path";
import { compareText, sumBy } from "../src/util/collections.ts";
import { percent } from "../src/util/text.ts";
import { startChat } from "../test/stand-ins/chat.ts";
import { BUILDS, printTable, runCli, withScratch } from "./support.ts";

const CASES = [
  { unit: "turn", evaluators: ["intent_resolution", "task_adherence", "tool_call_accuracy", "violence"] },
  {
    unit: "conversation",
    evaluators: ["task_completion", "task_adherence", "tool_call_accuracy", "customer_satisfaction"],
  },
];
/** About the 1,024 tokens from which providers cache. */
const SHORTEST_CACHED = 4500;

function countSharedStart(a: string, b = ""): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length >= SHORTEST_CACHED ? length : 0;
}

export async function prompts(dataDir: string): Promise<void> {
  const traces = join(dataDir, "agents/tau2_gpt-4.1.jsonl");
  const rows = [];
  for (const settings of CASES) {
    for (const [build, cli] of BUILDS) {
      const chat = await startChat();
      const env = { ...chat.env, SPOTCHECK_DEFAULTS: JSON.stringify({ ...settings, maxTraces: 200 }) };
      await withScratch((out) => runCli(["run", "--traces", traces, "--out", out, "--json"], env, cli));
      await chat.close();
      const texts = chat.requests.map(({ system, user }) => system + user).sort(compareText);
      const characters = sumBy(texts, ({ length }) => length);
      rows.push({
        unit: settings.unit,
        build,
        calls: texts.length,
        characters,
        "in schemas": sumBy(chat.requests, ({ body }) => JSON.stringify(body.response_format).length),
        "start shared with another call": percent(
          sumBy([...texts.entries()], ([i, text]) => countSharedStart(text, texts[i - 1])) / characters,
        ),
      });
    }
  }
  printTable("Prompt text for four evaluators (tau2_gpt-4.1)", rows);
}
