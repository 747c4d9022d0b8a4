import { DEFAULTS } from "../src/config/agent.ts";
// Whether the pass rate stays unbiased where a share of the picks goes to what users disliked.
import { drawWithFeedback } from "../src/feedback/draw.ts";
import { createPool } from "../src/sampling/pool.ts";
import { estimate } from "../src/stats/estimate.ts";
import { CORPORA, measureAccuracy, points } from "./estimate.ts";
import { interactionOf } from "./exchanges.ts";
import { loadCorpus, loadTrafficTool, mean, printTable, range } from "./support.ts";

const WINDOWS = Number(process.env.BENCH_DRAWS ?? 1000);
const TRACES = 500;
const SHARES = [0, 0.2, 0.5];
/** The chance that a user dislikes an answer. It leans to failures, which is what could bias the rate. */
const DISLIKED = { failed: 0.3, passed: 0.02 };

export async function feedback(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const rows = CORPORA.flatMap((corpus) => {
    const source = tool.drawTraffic(loadCorpus(tool, dataDir, corpus), 200_000, "source");
    const truth = mean(source.map(({ passed }) => Number(passed)));
    const next = tool.random("feedback");
    const windows = range(WINDOWS).map((seed) => {
      const traffic = range(TRACES).map(() => source[Math.floor(next() * source.length)]!);
      const pool = createPool();
      for (const [index, exchange] of traffic.entries())
        pool.add(interactionOf(exchange, String(index)), next() < DISLIKED[exchange.passed ? "passed" : "failed"]);
      const closed = pool.close({ found: TRACES, traffic: TRACES });
      return SHARES.map((share) => {
        const picks = drawWithFeedback(
          closed,
          { budget: 50, randomShare: DEFAULTS.randomShare, seed: `${seed}`, memory: [] },
          share,
        ).map((pick) => ({ ...pick, outcome: traffic[Number(pick.traceId)]!.passed ? "passed" : "failed" }) as const);
        const rate = estimate(picks, { traffic: TRACES, brokenTraffic: 0, faultTraffic: 0 }).passRate!;
        return { rate, raw: mean(picks.map(({ outcome }) => Number(outcome === "passed"))) };
      });
    });
    return SHARES.map((feedbackShare, i) => {
      const rates = windows.map((draws) => draws[i]!.rate);
      const { bias, held } = measureAccuracy(rates, truth);
      return {
        corpus,
        rate: truth.toFixed(3),
        feedbackShare,
        "raw bias": points(mean(windows.map((draws) => draws[i]!.raw)) - truth),
        bias,
        "its error": points(Math.sqrt(mean(rates.map((rate) => (rate.estimate - truth) ** 2)) / WINDOWS)),
        "held %": held,
        width: points(mean(rates.map(({ low, high }) => high - low))),
      };
    });
  });
  printTable(`${WINDOWS} windows of ${TRACES} real requests a row, at a budget of 50. Bias and width in points`, rows);
}
