import { join } from "node:path";
import { startFoundry } from "../test/stand-ins/foundry.ts";
import { startTokenServer } from "../test/stand-ins/token.ts";
import { loadCorpus, loadTrafficTool, printTable, runCli, withScratch } from "./support.ts";

/** Two models on the same tasks, and the unit if it is not the turn. */
const PAIRS = [
  ["agents/intercode_sql_gpt-3.5", "agents/intercode_sql_gpt-4"],
  ["agents/tau2_gpt-4.1", "agents/tau2_gpt-4.1-finetuned"],
  ["agents/tau2_gpt-4.1", "agents/tau2_gpt-4.1-finetuned", "conversation"],
  ["prompts/arena_bench_gpt-3.5-turbo-1106", "prompts/arena_bench_mixtral-8x7b"],
];

/** Runs the built command line on each corpus as a version, with a judge that gives the recorded outcomes. */
async function comparePair(dataDir, corpora, unit, folder) {
  const tool = await loadTrafficTool(dataDir);
  const truth = {};
  const foundry = await startFoundry({ verdict: ({ traceId }) => truth[traceId].passed });
  const tokens = await startTokenServer();
  const env = {
    ...tokens.env,
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_DEFAULTS: JSON.stringify({
      unit,
      evaluators: [unit === "turn" ? "task_adherence" : "task_completion"],
      dimensions: { task: "app.task" },
      maxTracesPerDay: 20_000,
    }),
  };
  const out = ["--out", join(folder, "out"), "--json"];
  try {
    for (const [index, corpus] of corpora.entries()) {
      const file = join(folder, `${index}.jsonl`);
      const agent = `support:${index + 1}`;
      const turns = loadCorpus(tool, dataDir, corpus).map((turn) => ({
        ...turn,
        // A recorded conversation's label is its task's id.
        attributes: { ...turn.attributes, "app.task": turn.attributes ? turn.label : tool.hexId(turn.text) },
      }));
      Object.assign(truth, tool.writeTraffic(file, turns, { agent }));
      await runCli(["run", "--all", "--traces", file, ...out], env);
    }
    const compare = async (...flags) =>
      JSON.parse((await runCli(["compare", "support:1", "support:2", ...flags, ...out])).stdout).evaluators[0];
    return [await compare(), await compare("--pair-by", "task")];
  } finally {
    await Promise.all([foundry.close(), tokens.close()]);
  }
}

export async function recordedPairs(dataDir) {
  const points = (share) => (100 * share).toFixed(1);
  const side = ({ successRate }) => `${points(successRate.estimate)}% (n ${Math.round(successRate.effectiveSize)})`;
  const describe = ({ difference: { estimate, low, high }, verdict }) =>
    `${points(estimate)} (${points(low)} to ${points(high)}), ${verdict}`;
  const rows = [];
  for (const [a, b, unit = "turn"] of PAIRS) {
    const [plain, paired] = await withScratch((folder) => comparePair(dataDir, [a, b], unit, folder));
    rows.push({
      B: b,
      unit,
      "rate of A": side(plain.a),
      "rate of B": side(plain.b),
      unpaired: describe(plain),
      paired: describe(paired),
      "better, worse, same, unpaired": Object.values(paired.pairs).join(", "),
    });
  }
  printTable("spotcheck compare on recorded pairs, judged whole", rows);
}
