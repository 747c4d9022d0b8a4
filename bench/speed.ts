import { execFileSync, spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Exchange, loadTrafficTool, printTable, range, runCli, type TrafficTool, withScratch } from "./support.ts";

const REQUESTS = 50_000;
const SIZES = [REQUESTS / 10, REQUESTS, REQUESTS * 10];
const CHARACTERS = 180;
const PICKS = 200;
const ROUNDS = 7;
const LARGEST_ROUNDS = 2;
const CORPORA = ["banking77", "clinc150"];
const PYTHON = process.env.BENCH_PYTHON ?? "python3";

interface Time {
  wallSeconds: number;
  cpuSeconds: number;
}

/** `core` times signing and selection alone, and `whole` the process that also reads the file. */
type Times = Record<"core" | "whole", Time>;

interface Input {
  size: number;
  traces: string;
  texts: string;
}

const siblingPath = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

/** Joins real requests at random, so that nearly all differ and deduplication saves no work. */
function makeRequests(tool: TrafficTool, sentences: string[], count: number): Exchange[] {
  const next = tool.random("speed");
  const sentence = () => sentences[Math.floor(next() * sentences.length)]!;
  return range(count).map(() => {
    let text = sentence();
    for (let more = sentence(); text.length + more.length / 2 < CHARACTERS; more = sentence()) text += ` ${more}`;
    return { text, label: "", passed: true, input: [tool.say("user", text)], output: [tool.say("assistant", "Done.")] };
  });
}

export function makeInput(tool: TrafficTool, dataDir: string, folder: string, size: number): Input {
  const rows = CORPORA.flatMap((name) => tool.readCorpus(join(dataDir, "utterances", `${name}.jsonl`)));
  const requests = makeRequests(
    tool,
    rows.map(({ text }) => text),
    size,
  );
  const input = { size, traces: join(folder, `${size}.jsonl`), texts: join(folder, `${size}.json`) };
  tool.writeTraffic(input.traces, requests);
  writeFileSync(input.texts, JSON.stringify(requests.map(({ text }) => text)));
  return input;
}

function parseReport(output: string) {
  const report = JSON.parse(output);
  if (report.picks.length !== PICKS) throw new Error(`${report.picks.length} picks were made, not ${PICKS}.`);
  return report;
}

const runTimed = (program: string, args: string[]) =>
  parseReport(execFileSync(program, [...args, `${PICKS}`], { encoding: "utf8" }));

function timeBaseline({ traces }: Input): Times {
  const started = performance.now();
  const report = runTimed(PYTHON, [siblingPath("baseline.py"), traces]);
  const wallSeconds = (performance.now() - started) / 1000;
  return { core: report, whole: { wallSeconds, cpuSeconds: report.processCpuSeconds } };
}

async function timeSpotcheck({ size, traces, texts }: Input): Promise<Times> {
  const settings = ["--max-traces", `${PICKS}`, "--random-share", "0", "--max-pool", `${size}`];
  const whole = await runCli(["sample", "--traces", traces, "--json", ...settings]);
  parseReport(whole.stdout);
  return {
    core: runTimed(process.execPath, ["--expose-gc", "--import", "tsx", siblingPath("sign-and-select.ts"), texts]),
    whole,
  };
}

/** Other work on the machine can only add time, so the fastest round is the most accurate. */
const best = (rounds: Times[], part: keyof Times, clock: keyof Time): number =>
  Math.min(...rounds.map((round) => round[part][clock]));

const ratioRows = (what: string, slower: Times[], faster: Times[]) =>
  (["core", "whole"] as const).map((part) => {
    const figure = (clock: keyof Time) => {
      const [a, b] = [best(slower, part, clock), best(faster, part, clock)];
      return `${a.toFixed(2)} / ${b.toFixed(2)} = ${(a / b).toFixed(1)}`;
    };
    const name = part === "core" ? "signing and selection" : "whole command";
    return { what, part: name, "wall seconds": figure("wallSeconds"), "CPU seconds": figure("cpuSeconds") };
  });

export async function speed(dataDir: string): Promise<void> {
  const hasBaseline = spawnSync(PYTHON, ["-c", "import datasketch, numpy"]).status === 0;
  if (!hasBaseline) console.error("No baseline: set BENCH_PYTHON to a Python that has datasketch and NumPy.");
  const tool = await loadTrafficTool(dataDir);
  const rows = await withScratch(async (folder) => {
    const inputs = SIZES.map((size) => makeInput(tool, dataDir, folder, size));
    const baseline: Times[] = [];
    const ours = inputs.map((): Times[] => []);
    for (let round = 0; round < ROUNDS; round++) {
      if (hasBaseline) baseline.push(timeBaseline(inputs[1]!));
      const due = round < LARGEST_ROUNDS ? inputs : inputs.slice(0, -1);
      for (const [i, input] of due.entries()) ours[i]!.push(await timeSpotcheck(input));
    }
    return [
      ...(hasBaseline ? ratioRows("baseline / Spotcheck", baseline, ours[1]!) : []),
      ...[1, 2].flatMap((i) => ratioRows(`${SIZES[i]} / ${SIZES[i - 1]} requests`, ours[i]!, ours[i - 1]!)),
    ];
  });
  printTable(`${PICKS} picks of ${REQUESTS} requests of about ${CHARACTERS} characters, best round`, rows);
}
