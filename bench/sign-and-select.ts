// The counterpart of baseline.py's timed part. `speed` runs it in a process of its own, so that it starts cold.
// Usage: node --expose-gc --import tsx sign-and-select.ts TEXTS.json PICKS
import { readFileSync } from "node:fs";
import { runChecks } from "../src/checks/checks.ts";
import { drawSample } from "../src/sampling/draw.ts";
import { extractSignals } from "../src/sampling/signals.ts";
import { interactionOf, poolOf } from "./exchanges.ts";

const texts: string[] = JSON.parse(readFileSync(process.argv[2]!, "utf8"));
const blank = interactionOf({ text: "", label: "", passed: true, input: [], output: [] }, "");
const checks = runChecks(blank);
const interactions = texts.map((userText, index) => ({ ...blank, userText, traceId: String(index) }));
const emptyPool = poolOf([]);
// Collect now, so that the timed part does not pay for the garbage of reading.
gc!();

const started = performance.now();
const usageBefore = process.cpuUsage();
const units = interactions.map((interaction) => {
  const signals = extractSignals(interaction, checks);
  return { traceId: interaction.traceId, version: null, copies: 1, items: 1, signals };
});
const picks = drawSample(
  { ...emptyPool, units },
  { budget: Number(process.argv[3]), randomShare: 0, seed: "1", memory: [] },
);
const { user, system } = process.cpuUsage(usageBefore);
console.log(
  JSON.stringify({
    picks: picks.map((pick) => pick.traceId),
    wallSeconds: (performance.now() - started) / 1000,
    cpuSeconds: (user + system) / 1e6,
  }),
);
