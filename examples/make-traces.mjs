// Writes traces.jsonl, one hour of made-up traffic as OTLP JSON lines, from scenes.mjs.
import { writeFileSync } from "node:fs";
import { AGENTS } from "./scenes.mjs";
import { toOtlpLine } from "./spans.mjs";

const hour = { from: Date.parse("2026-12-01T09:00:00Z"), to: Date.parse("2026-12-01T10:00:00Z") };
const lines = AGENTS.flatMap((agent) => Array.from({ length: agent.traces }, (_, n) => toOtlpLine(agent, n, hour)));
writeFileSync(new URL("traces.jsonl", import.meta.url), lines.join(""));
