import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import Table from "cli-table3";

/** One row of a corpus as an exchange with an agent, with its true label and outcome. */
export interface Exchange {
  text: string;
  label: string;
  passed: boolean;
  input: unknown[];
  output: unknown[];
  attributes?: Record<string, string>;
}

export type Truth = Record<string, { label: string; passed: boolean }>;

export interface TrafficTool {
  random(seed: unknown): () => number;
  vocabularyOf(text: string): string[];
  readCorpus(path: string): any[];
  say(role: string, content: string): unknown;
  hexId(key: string, length?: number): string;
  interactionsOf(rows: any[]): Exchange[];
  drawTraffic(exchanges: Exchange[], count: number, seed: unknown, mix?: unknown): Exchange[];
  spanOf(exchange: Exchange, place: { traceId: string; agent: string; startMs: number }): any;
  otlpLine(spans: unknown[]): string;
  writeTraffic(
    path: string,
    traffic: Exchange[],
    options?: { agent?: string; start?: string; hours?: number; seed?: unknown },
  ): Truth;
}

/** The traffic generator lies beside the data, in `tools/`. */
export const loadTrafficTool = (dataDir: string): Promise<TrafficTool> =>
  import(pathToFileURL(resolve(dataDir, "../tools/traffic.mjs")).href);

/** `corpus` is a path below the data folder, without `.jsonl`. */
export const loadCorpus = (tool: TrafficTool, dataDir: string, corpus: string): Exchange[] =>
  tool.interactionsOf(tool.readCorpus(join(dataDir, `${corpus}.jsonl`)));

export function printTable(title: string, rows: Record<string, string | number>[]): void {
  const table = new Table({ head: Object.keys(rows[0] ?? {}), style: { head: [], border: [], compact: true } });
  table.push(...rows.map((row) => Object.values(row)));
  console.log(`\n${title}\n${table.toString()}`);
}

export const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

export const range = (length: number): number[] => Array.from({ length }, (_, i) => i);

export async function withScratch<T>(work: (folder: string) => T | Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "spotcheck-bench-"));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export interface Measured {
  stdout: string;
  wallSeconds: number;
  cpuSeconds: number;
  peakMegabytes: number;
}

const CLI = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
/** This build, and the `cli.js` of another to measure beside it. */
export const BUILDS = [
  ["this", CLI],
  ...(process.env.BENCH_CLI ? [["BENCH_CLI", resolve(process.env.BENCH_CLI)]] : []),
];
const REPORT_USAGE = new URL("report-usage.mjs", import.meta.url).href;

/** Runs the built command line (`npm run build`) with only the given settings. */
export function runCli(args: string[], env: Record<string, string> = {}, cli = CLI): Promise<Measured> {
  return withScratch(async (folder) => {
    const usageFile = join(folder, "usage.json");
    const started = performance.now();
    const child = await promisify(execFile)(process.execPath, ["--import", REPORT_USAGE, cli, ...args], {
      cwd: folder,
      env: { ...env, BENCH_USAGE_FILE: usageFile },
      encoding: "utf8",
      maxBuffer: 2 ** 30,
    });
    const wallSeconds = (performance.now() - started) / 1000;
    const usage: NodeJS.ResourceUsage = JSON.parse(readFileSync(usageFile, "utf8"));
    const cpuSeconds = (usage.userCPUTime + usage.systemCPUTime) / 1e6;
    return { stdout: child.stdout, wallSeconds, cpuSeconds, peakMegabytes: usage.maxRSS / 1024 };
  });
}
