// Whether `explain` puts a failing tenant first, and how often it names a slice where none differs.
import { toRun } from "../src/results/run.ts";
import { explainRuns } from "../src/issues/explain.ts";
import { judgeWindow } from "../test/slices/windows.ts";
import { say } from "../test/support/builders.ts";
import { interactionOf } from "./exchanges.ts";
import { loadCorpus, loadTrafficTool, printTable, range } from "./support.ts";

const SEEDS = Number(process.env.BENCH_DRAWS ?? 100);
const TRACES_PER_HOUR = 300;

const CASES = [
  { name: "one of 8 tenants at 50%", tenants: 8, worst: 0.5, target: "first in at least 90%" },
  { name: "50 tenants, all at 90%", tenants: 50, worst: 0.9, target: "any in at most 5%" },
];

export async function slices(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const corpus = loadCorpus(tool, dataDir, "utterances/banking77");
  const rows = CASES.map(({ name, tenants, worst, target }) => {
    const named = range(SEEDS).map((seed) => {
      const next = tool.random(`${name} ${seed}`);
      const runs = range(24).map((hour) => {
        const interactions = tool.drawTraffic(corpus, TRACES_PER_HOUR, `${seed} ${hour}`, seed).map((exchange, n) => {
          const tenant = Math.floor(next() * tenants);
          const answer = next() < (tenant === 0 ? worst : 0.9) ? "Done." : "Wrong.";
          const turn = { answer, response: [say("assistant", answer) as any], toolCalls: [] };
          return { ...interactionOf(exchange, `${hour}-${n}`), ...turn, dimensions: { tenant: `t${tenant}` } };
        });
        const { summary, items } = judgeWindow(interactions, hour, { seed: String(seed) });
        return toRun(summary, items);
      });
      return explainRuns("support", runs, []).slices[0]?.value;
    });
    const count = (matches: (value?: string) => boolean) => `${named.filter(matches).length} of ${SEEDS}`;
    return { case: name, target, "t0 first": count((value) => value === "t0"), "any named": count(Boolean) };
  });
  printTable(`A day of default windows, ${TRACES_PER_HOUR} BANKING77 requests an hour`, rows);
}
