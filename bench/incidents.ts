// How an incident in one tenant goes: when it is announced, dated and ended, and whether anything is said twice.
import { isoTime, HOUR } from "../src/util/time.ts";
import { median } from "../test/alerts/simulation.ts";
import { followTenant } from "../test/alerts/tenant-simulation.ts";
import { START } from "../test/support/stored-runs.ts";
import { printTable, range } from "./support.ts";

const SEEDS = Number(process.env.BENCH_DRAWS ?? 20);
const [DROP, FIX, RELAPSE, END] = [48, 72, 132, 150];

export async function incidents(): Promise<void> {
  const rate = (hour: number) => (hour < DROP ? 0.8 : hour < FIX ? 0.09 : hour < RELAPSE ? 0.74 : 0.07);
  const all: any[][] = [];
  for (const seed of range(SEEDS)) all.push((await followTenant(seed, { rate, hours: END })).notices);
  const phases = [
    ["80% to 9%", "alert", DROP, FIX],
    ["back to 74%", "recovered", FIX, RELAPSE],
    ["down to 7%", "alert", RELAPSE, END],
  ] as const;
  const rows = phases.map(([phase, event, from, to]) => {
    const within = all.map((notices) => notices.filter(({ hour }) => hour >= from && hour < to));
    const firsts = within.flatMap((notices) => notices.find((one) => one.event === event) ?? []);
    const isDated = ({ since }) => [-1, 0, 1].some((off) => since === isoTime(START + (from + off) * HOUR));
    return {
      phase,
      announced: firsts.length,
      "median windows": median(firsts.map(({ hour }) => hour - from + 1)),
      "names the tenant": firsts.filter(({ cause }) => cause?.value === "globex").length,
      "since within an hour": event === "alert" ? firsts.filter(isDated).length : "",
      "other notices": within.flat().length - firsts.length,
    };
  });
  printTable(`A tenant with 30% of the traffic, in ${SEEDS} agents`, rows);
}
