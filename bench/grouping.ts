// Whether a real model, fed recorded verdicts in six batches, puts each known bug in one issue.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createSpotcheck } from "../src/index.ts";
import { shuffled } from "../src/sampling/random.ts";
import { mapValues, sumBy } from "../src/util/collections.ts";
import { loadTrafficTool, printTable, range, withScratch } from "./support.ts";

const BATCHES = 6;
const RETRY_MS = 20_000;
const EVALUATORS = ["task_completion", "task_adherence", "tool_call_accuracy"];

/** The bugs that recur in people's explanations of AgentRx's failures. This grouping of them is model-labelled. */
const RETAIL_BUGS = mapValues(
  { "locks the order": [105, 72, 98, 41], "cancels a part": [34, 31, 28], "miscounts variants": [2, 3, 4] },
  (tasks) => tasks.map((task) => `tau-retail-${task}`),
);

interface JudgedSet {
  name: string;
  conversations: string;
  /** By conversation: its verdicts by evaluator, and its mistakes if the judge lists them. */
  judged: Record<string, { verdicts: Record<string, { verdict: string; reason?: string }>; mistakes?: object[] }>;
  bugs: Record<string, string[]>;
}

function listSets(rows: any[]): JudgedSet[] {
  const retail = (name: string, read: (row) => JudgedSet["judged"][string]): JudgedSet => ({
    name,
    conversations: "failures/agentrx-tau.jsonl",
    judged: Object.fromEntries(rows.map((row) => [row.id, read(row)])),
    bugs: RETAIL_BUGS,
  });
  return [
    retail("retail, mistakes", ({ mistakesFirst: { mistakes, verdicts } }) => ({
      mistakes,
      verdicts: mapValues(verdicts, (verdict: string) => ({ verdict, reason: "See the mistakes." })),
    })),
    retail("retail, reasons alone", ({ released }) => ({ verdicts: released })),
  ];
}

/** Gives the recorded verdicts, and counts a token for four bytes of each conversation. */
const replayJudge = ({ judged }: JudgedSet) => ({
  async step(batch) {
    const subjects = await batch.load(batch.subjects);
    const toVerdict = ({ verdict, reason }: JudgedSet["judged"][string]["verdicts"][string] = { verdict: "" }) => ({
      outcome: { pass: "passed", fail: "failed" }[verdict] ?? "skipped",
      score: null,
      reason,
    });
    const all = subjects.map(({ key, interaction }) => {
      const { verdicts, mistakes } = judged[interaction.conversationId ?? interaction.traceId];
      return { key, mistakes, verdicts: Object.fromEntries(EVALUATORS.map((one) => [one, toVerdict(verdicts[one])])) };
    });
    const tokens = Math.round(sumBy(subjects, ({ interaction }: any) => JSON.stringify(interaction.query).length) / 4);
    return { done: true as const, judged: all, tokens, notes: [], runs: [] };
  },
});

async function groupInBatches(set: JudgedSet, rows: any[], out: string) {
  const open = (issues: boolean) => {
    const agent = { name: "agent", unit: "conversation", evaluators: EVALUATORS, issues };
    const env = { ...process.env, SPOTCHECK_AGENTS: JSON.stringify([agent]) };
    return createSpotcheck({ out, env, judges: { chat: replayJudge(set) } });
  };
  const conversations = new Map<string, string>();
  const order = shuffled(rows, "grouping");
  for (const batch of range(BATCHES)) {
    const file = join(out, `batch-${batch}.jsonl`);
    const own = order.filter((_, index) => index % BATCHES === batch);
    writeFileSync(file, own.map(({ id, messages }) => JSON.stringify({ id, messages })).join("\n"));
    const [summary] = await open(false).run({ all: true, traces: [file] });
    for (const item of await open(false).items(summary))
      conversations.set(item.traceId, item.conversationId ?? item.traceId);
    // An endpoint that answers from files gives nothing until its answer has been written.
    while ((await open(true).groupIssues()).problems.length > 0) await sleep(RETRY_MS);
  }
  const [{ issues, remainder }] = await open(true).issues();
  const judged = issues.filter(({ source }) => source === "judge");
  return { remainder, issues: judged.map((one) => ({ ...one, ids: one.traceIds.map((id) => conversations.get(id)) })) };
}

/** Pays the endpoint that SPOTCHECK_JUDGE_URL names. BENCH_SET names a JSON file with another set, to run instead. */
export async function grouping(dataDir: string): Promise<void> {
  if (!process.env.SPOTCHECK_JUDGE_URL)
    return console.log("\ngrouping: set SPOTCHECK_JUDGE_URL and SPOTCHECK_JUDGE_MODEL.");
  const tool = await loadTrafficTool(dataDir);
  const sets: JudgedSet[] = process.env.BENCH_SET
    ? [JSON.parse(readFileSync(process.env.BENCH_SET, "utf8"))]
    : listSets(tool.readCorpus(join(dataDir, "failures/agentrx-tau-verdicts.jsonl")));
  async function measure(set: JudgedSet): Promise<void> {
    const rows = tool.readCorpus(join(dataDir, set.conversations)).filter(({ id }) => set.judged[id]);
    const { issues, remainder } = await withScratch((out) => groupInBatches(set, rows, out));
    printTable(
      `${set.name}: ${rows.length} conversations, of which ${remainder.picks} failed and are in no issue`,
      issues.map(({ id, title, ids }) => ({ id, title, conversations: ids.join(" ").replaceAll("tau-", "") })),
    );
    printTable(
      `${set.name}: known bugs`,
      Object.entries(set.bugs).map(([bug, ids]) => {
        const count = (issue) => ids.filter((id) => issue.ids.includes(id)).length;
        const [best] = issues.toSorted((a, b) => count(b) - count(a) || a.ids.length - b.ids.length);
        const found = best ? `${count(best)} of ${ids.length}` : "none";
        return { bug, issue: best?.id ?? "", found, others: best ? best.ids.length - count(best) : 0 };
      }),
    );
  }
  await Promise.all(sets.map(measure));
}
