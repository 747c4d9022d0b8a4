// How the agent's own latency, tokens and cost are printed.
import Table from "cli-table3";
import type { SidePerformance } from "../releases/compare.ts";
import { sanitize } from "./terminal.ts";

const formatWhole = (value: number): string => Math.round(value).toLocaleString("en");
const formatMs = (ms: number): string => `${formatWhole(ms)} ms`;
const formatMoney = (amount: number): string => amount.toLocaleString("en", { maximumSignificantDigits: 3 });

const FIGURES: [name: string, read: (one: SidePerformance) => number | undefined, format: (value: number) => string][] =
  [
    ["latency p50", ({ latencyMs }) => latencyMs?.p50, formatMs],
    ["latency p95", ({ latencyMs }) => latencyMs?.p95, formatMs],
    ["mean input tokens", ({ usage }) => usage?.inputTokens, formatWhole],
    ["mean output tokens", ({ usage }) => usage?.outputTokens, formatWhole],
    ["mean cost", ({ cost }) => cost?.mean, formatMoney],
  ];

export function formatPerformance(performance: SidePerformance): string {
  const figures = FIGURES.flatMap(([name, read, format]) => {
    const value = read(performance);
    return value === undefined ? [] : `${name} ${format(value)}`;
  });
  return figures.length > 0 ? `  Agent: ${figures.join(", ")}` : "";
}

export function formatPerformanceTable(a: string, b: string, sides?: Record<"a" | "b", SidePerformance>): string[] {
  const head = ["The agent's own", a, b, "Change"].map(sanitize);
  const table = new Table({ head, style: { head: [], border: [], compact: true } });
  for (const [name, read, format] of FIGURES) {
    const [ofA, ofB] = [sides && read(sides.a), sides && read(sides.b)];
    if ((ofA ?? ofB) === undefined) continue;
    const change = ofA && ofB !== undefined ? `${ofB > ofA ? "+" : ""}${Math.round(100 * (ofB / ofA - 1))}%` : "";
    table.push([name, ...[ofA, ofB].map((value) => (value === undefined ? "none" : format(value))), change]);
  }
  return table.length > 0 ? [table.toString()] : [];
}
