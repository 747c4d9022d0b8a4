import { simulate } from "../test/pipeline/simulation/simulate.ts";
import { printTable } from "./support.ts";

const [FIRST = 0, SEEDS = 10_000] = process.env.BENCH_SEEDS?.split("+").map(Number) ?? [];

/** The tests' simulation, on many more seeds. BENCH_SEEDS=500+100 plays the hundred from 500; BENCH_JUDGE=chat. */
export async function faults(): Promise<void> {
  const totals = new Map<string, number>();
  let failed = 0;
  for (let seed = FIRST; seed < FIRST + SEEDS; seed++) {
    const { broken, counts } = await simulate(seed, { judge: process.env.BENCH_JUDGE });
    for (const [what, count] of Object.entries<number>(counts)) totals.set(what, (totals.get(what) ?? 0) + count);
    if (broken.length > 0) {
      failed++;
      console.log(`Seed ${seed}: ${broken.join("; ")}`);
    }
    if ((seed + 1) % 500 === 0) console.error(`${seed + 1 - FIRST} of ${SEEDS} histories`);
  }
  const rows = [...totals].map(([what, count]) => ({ what, count })).sort((a, b) => a.what.localeCompare(b.what));
  printTable(`${SEEDS} histories, of which ${failed} broke a promise`, rows);
  if (failed > 0) process.exitCode = 1;
}
