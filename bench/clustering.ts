import { DEFAULTS } from "../src/config/agent.ts";
import type { Item, Rate } from "../src/model/results.ts";
import { scoreItems } from "../src/results/items.ts";
import { drawSample } from "../src/sampling/draw.ts";
import { createPool } from "../src/sampling/pool.ts";
import { groupBy } from "../src/util/collections.ts";
import { interactionOf } from "./exchanges.ts";
import { type Exchange, loadCorpus, loadTrafficTool, mean, printTable, range } from "./support.ts";

const WINDOWS = Number(process.env.BENCH_DRAWS ?? 1000);
const CORPORA = ["agents/tau_airline_gpt-4o", "agents/tau2_gpt-4.1", "agents/tau2_gpt-4.1-finetuned"];
const CASES = [10, 30, 100].flatMap((conversations) => [50, Infinity].map((budget) => ({ conversations, budget })));
const EVALUATOR = { name: "outcome", series: "", safety: false };

/** Samples and scores one window, and gives its rate with and without the picks' conversation ids. */
function scoreWindow(conversations: Exchange[][], budget: number, seed: string): Rate[] {
  const turns = conversations.flatMap((own, n) => own.map((turn) => ({ turn, conversationId: String(n) })));
  const pool = createPool();
  for (const [index, { turn }] of turns.entries()) {
    // A recording that is drawn twice stands for two conversations, so no turn may count as a duplicate.
    const input = [{ role: "user", parts: [{ type: "text", content: String(index) }] }];
    pool.add(interactionOf({ ...turn, input, output: turn.output.slice(-1) }, String(index)));
  }
  const closed = pool.close({ found: turns.length, traffic: turns.length });
  const items = drawSample(closed, { budget, randomShare: DEFAULTS.randomShare, seed, memory: [] }).map(
    (pick): Item => {
      const { turn, conversationId } = turns[Number(pick.traceId)]!;
      const results = { outcome: { outcome: turn.passed ? "passed" : "failed", score: null } } as const;
      return { ...pick, format: 1, why: undefined, conversationId, results };
    },
  );
  return [items, items.map((item) => ({ ...item, conversationId: undefined }))].map(
    (picks) => scoreItems([EVALUATOR], picks, closed.versions).evaluators.outcome!.successRate!,
  );
}

export async function clustering(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const next = tool.random("clustering");
  const rows = CORPORA.flatMap((corpus) => {
    const turns = loadCorpus(tool, dataDir, corpus);
    const recordings = [...groupBy(turns, ({ attributes }) => attributes?.["gen_ai.conversation.id"]).values()];
    const truth = mean(turns.map(({ passed }) => Number(passed)));
    return CASES.map(({ conversations, budget }) => {
      const windows = range(WINDOWS).map((seed) => {
        const drawn = range(conversations).map(() => recordings[Math.floor(next() * recordings.length)]!);
        return scoreWindow(drawn, budget, String(seed));
      });
      const held = (side: number) =>
        (100 * mean(windows.map((rates) => Number(rates[side]!.low <= truth && truth <= rates[side]!.high)))).toFixed(
          1,
        );
      const picks = budget === Infinity ? "all" : budget;
      return { corpus, conversations, picks, "held %": held(0), "held % as independent turns": held(1) };
    });
  });
  printTable(`${WINDOWS} windows a row, of recorded conversations drawn with replacement`, rows);
}
