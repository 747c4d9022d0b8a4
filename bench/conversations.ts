import { join } from "node:path";
import { createSpotcheck } from "../src/index.ts";
import { startFoundry } from "../test/stand-ins/foundry.ts";
import { startTokenServer } from "../test/stand-ins/token.ts";
import { type Exchange, loadCorpus, loadTrafficTool, printTable, withScratch } from "./support.ts";

const CORPORA = ["agents/tau2_gpt-4.1", "agents/tau2_gpt-4.1-finetuned"];
const SETTINGS = { unit: "conversation", evaluators: ["task_completion"], maxTraces: 100 };

/** Leaves a turn the instructions and its own request. The first turn keeps the agent's greeting too. */
function withoutHistory(turn: Exchange): Exchange {
  const input = turn.input as { role: string }[];
  if (input.filter(({ role }) => role === "user").length === 1) return turn;
  return { ...turn, input: [...input.filter(({ role }) => role === "system"), input.at(-1)] };
}

/** Judges each recording whole, with a stand-in that gives its recorded outcome. */
async function judgeWhole(dataDir: string, turns: Exchange[], folder: string) {
  const file = join(folder, "traces.jsonl");
  const truth = (await loadTrafficTool(dataDir)).writeTraffic(file, turns);
  const sent = new Map<string, string>();
  function verdict({ traceId, item }: { traceId: string; item: { messages: unknown[] } }) {
    sent.set(traceId, JSON.stringify(item.messages));
    return truth[traceId]!.passed;
  }
  const [foundry, tokens] = [await startFoundry({ verdict }), await startTokenServer()];
  // The credential reads the process's own variables.
  Object.assign(process.env, tokens.env);
  const env = {
    ...tokens.env,
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_DEFAULTS: JSON.stringify(SETTINGS),
  };
  try {
    const [summary] = await createSpotcheck({ env, out: join(folder, "out") }).run({ traces: [file] });
    return { summary: summary!, sent };
  } finally {
    await Promise.all([foundry.close(), tokens.close()]);
  }
}

export async function conversations(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const rows = [];
  for (const corpus of CORPORA) {
    const turns = loadCorpus(tool, dataDir, corpus);
    const { summary, sent } = await withScratch((folder) => judgeWhole(dataDir, turns, folder));
    const bare = await withScratch((folder) => judgeWhole(dataDir, turns.map(withoutHistory), folder));
    rows.push({
      corpus,
      turns: turns.length,
      conversations: summary.funnel!.found,
      "success %": (100 * summary.evaluators.task_completion!.successRate!.estimate).toFixed(1),
      "same transcript without history": [...sent].filter(([key, text]) => bare.sent.get(key) === text).length,
    });
  }
  printTable("Recorded conversations, one trace a turn, judged whole", rows);
}
