// How often a real chat model, asked with our prompts, agrees with the people who labelled two public data sets.
import { join } from "node:path";
import { percent } from "../src/util/text.ts";
import { readItems } from "../src/results/repository.ts";
import { shuffled } from "../src/sampling/random.ts";
import { folderStores } from "../src/storage/folder-store.ts";
import { loadTrafficTool, mean, printTable, runCli, withScratch } from "./support.ts";

/** People rated satisfaction from 1 to 4, of which we take the upper two as a pass. */
const LABELLED = [
  {
    file: "labelled/nq301.jsonl",
    evaluator: "quality_grader",
    passed: (row) => row.human,
    messages: (row) => [
      { role: "user", content: row.text },
      { role: "assistant", content: row.answer },
    ],
  },
  {
    file: "conversations/llm_rubric.jsonl",
    evaluator: "customer_satisfaction",
    passed: (row) => row.satisfaction >= 3,
    messages: (row) => row.messages.slice(0, row.messages.findLastIndex(({ role }) => role === "assistant") + 1),
  },
];

function describeAgreement(pairs: { people: boolean; judge: boolean }[]) {
  const share = (holds) => mean(pairs.map((pair) => Number(holds(pair))));
  const [people, judge, agreed] = [share((p) => p.people), share((p) => p.judge), share((p) => p.people === p.judge)];
  const byChance = people * judge + (1 - people) * (1 - judge);
  const kappa = ((agreed - byChance) / (1 - byChance)).toFixed(2);
  return { "people pass": percent(people), "judge passes": percent(judge), agreement: percent(agreed), kappa };
}

/** Pays the endpoint that SPOTCHECK_JUDGE_URL names. BENCH_ROWS takes that many rows of each set, and not all. */
export async function agreement(dataDir: string): Promise<void> {
  if (!process.env.SPOTCHECK_JUDGE_URL)
    return console.log("\nagreement: set SPOTCHECK_JUDGE_URL and SPOTCHECK_JUDGE_MODEL.");
  const tool = await loadTrafficTool(dataDir);
  const judgeEnv = Object.entries(process.env).filter(([name]) => /^(SPOTCHECK_JUDGE_|PATH$|HOME$)/.test(name));
  const table = [];
  for (const { file, evaluator, passed, messages } of LABELLED) {
    const rows = shuffled(tool.readCorpus(join(dataDir, file)), "agreement").slice(
      0,
      Number(process.env.BENCH_ROWS ?? Infinity),
    );
    const exchanges = rows.map((row) => {
      const said = messages(row).map(({ role, content }) => tool.say(role, content));
      return { text: "", label: "", passed: passed(row), input: said.slice(0, -1), output: said.slice(-1) };
    });
    await withScratch(async (out) => {
      const traces = join(out, "traces.jsonl");
      const truth = tool.writeTraffic(traces, exchanges);
      const keys = { evaluators: [evaluator], maxTraces: rows.length };
      const env = { ...Object.fromEntries(judgeEnv), SPOTCHECK_DEFAULTS: JSON.stringify(keys) };
      const summary = JSON.parse((await runCli(["run", "--traces", traces, "--out", out, "--json"], env)).stdout);
      const pairs = (await readItems(folderStores(out).results, summary)).flatMap(({ traceId, results }) => {
        const { outcome } = results[evaluator];
        return outcome === "passed" || outcome === "failed"
          ? { people: truth[traceId].passed, judge: outcome === "passed" }
          : [];
      });
      table.push({
        file,
        evaluator,
        rows: rows.length,
        verdicts: pairs.length,
        ...describeAgreement(pairs),
        tokens: summary.tokens,
      });
    });
  }
  printTable(`Agreement of ${process.env.SPOTCHECK_JUDGE_MODEL} with people`, table);
}
