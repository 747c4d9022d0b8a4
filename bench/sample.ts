// The whole `sample` beside parsing its file alone, and with many picks. BENCH_CLI names another build to run too.
import { execFileSync } from "node:child_process";
import { DEFAULTS } from "../src/config/agent.ts";
import { makeInput } from "./speed.ts";
import { BUILDS, loadTrafficTool, printTable, runCli, withScratch } from "./support.ts";

const CASES = [
  { traces: 50_000, picks: 200, randomShare: 0, rounds: 7 },
  { traces: 50_000, picks: 200, randomShare: DEFAULTS.randomShare, rounds: 7 },
  { traces: 10_000, picks: 1000, randomShare: DEFAULTS.randomShare, rounds: 5 },
  { traces: 100_000, picks: 10_000, randomShare: DEFAULTS.randomShare, rounds: 2 },
];
const PARSE = 'for (const line of fs.readFileSync(process.argv[1], "utf8").split("\\n")) if (line) JSON.parse(line)';

function timeParsing(path: string): number {
  const started = performance.now();
  execFileSync(process.execPath, ["-e", PARSE, path]);
  return (performance.now() - started) / 1000;
}

export async function sample(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const rows = [];
  for (const { traces, picks, randomShare, rounds } of CASES) {
    await withScratch(async (folder) => {
      const path = makeInput(tool, dataDir, folder, traces).traces;
      const flags = ["--max-traces", picks, "--random-share", randomShare, "--max-pool", traces].map(String);
      const [parsing, runs] = [[], BUILDS.map(() => [])];
      for (let round = 0; round < rounds; round++) {
        parsing.push(timeParsing(path));
        for (const [index, [, cli]] of BUILDS.entries())
          runs[index].push(await runCli(["sample", "--traces", path, "--json", ...flags], {}, cli));
      }
      const listPicks = ([{ stdout }]) =>
        JSON.parse(stdout)
          .picks.map(({ traceId }) => traceId)
          .join();
      for (const [index, own] of runs.entries()) {
        const best = (clock: string): number => Math.min(...own.map((run) => run[clock]));
        rows.push({
          traces,
          picks,
          randomShare,
          build: BUILDS[index][0],
          seconds: best("wallSeconds").toFixed(2),
          "CPU seconds": best("cpuSeconds").toFixed(2),
          "times JSON.parse": (best("wallSeconds") / Math.min(...parsing)).toFixed(1),
          "same picks": String(listPicks(own) === listPicks(runs[0])),
        });
      }
    });
  }
  printTable("The whole sample, best round", rows);
}
