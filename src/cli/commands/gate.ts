import { type Command, InvalidArgumentError, Option } from "commander";
import { currentResults, gateAgent, type GateCheck, type GateKind } from "../../analysis/gate.ts";
import type { Agent } from "../../config/agent.ts";
import { type Alert, ALERT_KINDS } from "../../model/results.ts";
import { compareText } from "../../util/collections.ts";
import { DAY, HOUR, MINUTE } from "../../util/time.ts";
import { repeated, settingsOf, type StoreOptions, storesOf, withStoreOptions } from "../options.ts";
import { gateMarkdown } from "../render/gate.ts";
import type { Terminal } from "../terminal.ts";

interface GateOptions extends StoreOptions {
  agent?: string[];
  maxAge?: number;
  floor?: number;
  kind?: GateKind;
  failOn?: Alert["kind"][];
  json?: boolean;
}

function parseAge(text: string): number {
  const [, amount, unit] = /^(\d*\.?\d+)([mhd]?)$/.exec(text) ?? [];
  if (!(Number(amount) > 0)) throw new InvalidArgumentError("Allowed: hours, or a time such as 90m, 6h or 2d.");
  return Number(amount) * (unit === "m" ? MINUTE : unit === "d" ? DAY : HOUR);
}

function parseFloor(text: string): number {
  if (!/^\d*\.?\d+$/.test(text) || Number(text) > 1) throw new InvalidArgumentError("Allowed: a rate from 0 to 1.");
  return Number(text);
}

/** Floors in SPOTCHECK_DEFAULTS may name evaluators that only other agents have. */
function ownFloor({ floor, evaluators }: Agent): Agent["floor"] {
  if (typeof floor !== "object") return floor;
  return Object.fromEntries(Object.entries(floor).filter(([name]) => evaluators.some((one) => one.name === name)));
}

async function gate(terminal: Terminal, options: GateOptions): Promise<void> {
  const { results } = storesOf(terminal, options);
  const current = await currentResults(results);
  const stored = [...current.keys()].sort(compareText).map((name) => ({ name }));
  const checks: GateCheck[] = [];
  for (const agent of settingsOf(terminal, { agent: options.agent }, stored).agents) {
    const { maxAge: maxAgeMs, floor = ownFloor(agent), kind, failOn } = options;
    const rules = { now: terminal.now(), maxAgeMs, floor, kind, failOn };
    checks.push(...(await gateAgent(results, agent.name, current.get(agent.name) ?? {}, rules)));
  }
  const passed = checks.length > 0 && checks.every((check) => check.passed);
  terminal.print(options.json ? JSON.stringify({ format: 1, passed, checks }) : gateMarkdown(passed, checks));
  if (!passed) terminal.fail();
}

export function addGateCommand(program: Command, terminal: Terminal): void {
  withStoreOptions(program.command("gate"))
    .description("fail on an open regression, a breached floor, or stale or missing results")
    .option("--agent <name>", "only this agent (repeatable)", repeated)
    .option("--max-age <time>", "the oldest acceptable results: 90m, 6h, 2d (default: 6h or three windows)", parseAge)
    .option("--floor <rate>", "the lowest acceptable success rate, instead of the floor setting", parseFloor)
    .addOption(new Option("--kind <kind>", "look at these runs only").choices(["live", "adhoc"]))
    .addOption(new Option("--fail-on <kinds...>", "also fail on these alerts").choices(ALERT_KINDS))
    .option("--json", "print one line of JSON instead of Markdown")
    .action((options: GateOptions) => gate(terminal, options));
}
