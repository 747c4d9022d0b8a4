// How well a real chat model's verdicts on whole conversations agree with the outcomes that τ-bench recorded.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { readItems } from "../src/results/repository.ts";
import { shuffled } from "../src/sampling/random.ts";
import { measureAgreement } from "../src/stats/agreement.ts";
import { folderStores } from "../src/storage/folder-store.ts";
import { loadTrafficTool, printTable, runCli, withScratch } from "./support.ts";

const EVALUATORS = [
  "task_completion",
  "task_adherence",
  "tool_call_accuracy",
  "intent_resolution",
  "customer_satisfaction",
];

/** Each part has this many failures and passes. No task is in both parts, and none is there twice. */
const SETS = [
  { name: "retail", file: "failures/agentrx-tau.jsonl", tuning: [9, 9], "held-out": [20, 35] },
  { name: "airline", file: "agents/tau_airline_gpt-4o.jsonl", tuning: [6, 6], "held-out": [18, 17] },
];

const hasPassed = (row): boolean => row.outcome === "pass" || row.reward === 1;

function choosePart(all: any[], set: (typeof SETS)[number], part: string) {
  const tasks = [...new Map(shuffled(all, "outcomes").map((row) => [row.task_id ?? row.id, row])).values()];
  return [false, true].flatMap((passed, i) => {
    const rows = tasks.filter((row) => hasPassed(row) === passed);
    return part === "tuning" ? rows.slice(0, set.tuning[i]) : rows.slice(set.tuning[i]).slice(0, set["held-out"][i]);
  });
}

/** Pays the endpoint that SPOTCHECK_JUDGE_URL names. BENCH_PART=tuning takes the part on which prompts may be tuned. */
export async function outcomes(dataDir: string): Promise<void> {
  if (!process.env.SPOTCHECK_JUDGE_URL)
    return console.log("\noutcomes: set SPOTCHECK_JUDGE_URL and SPOTCHECK_JUDGE_MODEL.");
  const tool = await loadTrafficTool(dataDir);
  const part = process.env.BENCH_PART ?? "held-out";
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => name.startsWith("SPOTCHECK_JUDGE_"))),
    SPOTCHECK_DEFAULTS: JSON.stringify({ unit: "conversation", evaluators: EVALUATORS, issues: false }),
  };
  const table = [];
  for (const set of SETS) {
    const rows = choosePart(tool.readCorpus(join(dataDir, set.file)), set, part);
    const passed = new Map(rows.map((row) => [row.id, hasPassed(row)]));
    const items = await withScratch(async (out) => {
      const file = join(out, "agent.jsonl");
      writeFileSync(file, rows.map(({ id, messages }) => JSON.stringify({ id, messages })).join("\n"));
      const { stdout } = await runCli(["run", "--all", "--traces", file, "--out", out, "--json"], env);
      return readItems(folderStores(out).results, JSON.parse(stdout));
    });
    for (const evaluator of EVALUATORS) {
      const pairs = items.flatMap(({ conversationId, traceId, results }) => {
        const { outcome } = results[evaluator];
        return outcome === "passed" || outcome === "failed"
          ? { judgePassed: outcome === "passed", personPassed: passed.get(conversationId ?? traceId) }
          : [];
      });
      const { kappa, counts } = measureAgreement(pairs);
      table.push({
        set: set.name,
        evaluator,
        verdicts: `${pairs.length} of ${rows.length}`,
        kappa: kappa?.toFixed(2) ?? "",
        "failures caught": `${counts.bothFailed} of ${counts.bothFailed + counts.onlyJudgePassed}`,
        "passes failed": `${counts.onlyPeoplePassed} of ${counts.onlyPeoplePassed + counts.bothPassed}`,
      });
    }
    const mistakes = items.flatMap((item) => item.mistakes ?? []);
    console.log(
      `${set.name}: ${mistakes.filter(({ quote }) => quote).length} of ${mistakes.length} quotes were found.`,
    );
  }
  printTable(`Agreement of ${process.env.SPOTCHECK_JUDGE_MODEL} with the recorded outcome (${part})`, table);
}
