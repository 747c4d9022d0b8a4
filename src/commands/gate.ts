import * as z from "zod";
import { currentResults, gateAgent, type GateCheck } from "../analysis/gate.ts";
import type { Agent } from "../config/agent.ts";
import { ALERT_KINDS } from "../model/results.ts";
import { compareText } from "../util/collections.ts";
import { DAY, HOUR, MINUTE } from "../util/time.ts";
import type { Context } from "./context.ts";
import { listOf, loadSettings, oneOf, parseOptions, text } from "./options.ts";

function parseAge(age: string | number): number {
  const [, amount, unit] = /^(\d*\.?\d+)([mhd]?)$/.exec(String(age)) ?? [];
  return Number(amount) * (unit === "m" ? MINUTE : unit === "d" ? DAY : HOUR);
}

const age = z.custom<string | number>().transform(parseAge);
const RATE = { error: "a rate from 0 to 1" };

const gateOptions = z.object({
  agent: listOf(text),
  /** The oldest acceptable results: a number of hours, or text such as "90m", "6h" or "2d". */
  maxAge: age.refine((ms) => ms > 0, { error: "hours, or a time such as 90m, 6h or 2d" }).optional(),
  /** The lowest acceptable success rate, instead of the `floor` setting. */
  floor: z.number(RATE).min(0, RATE).max(1, RATE).optional(),
  /** Look at these runs only. */
  kind: oneOf(["live", "adhoc"]).optional(),
  /** Also fail on alerts of these kinds. */
  failOn: listOf(oneOf(ALERT_KINDS)),
});
export type GateOptions = z.input<typeof gateOptions>;

export interface GateResult {
  format: 1;
  passed: boolean;
  checks: GateCheck[];
}

/** Checks stored results for an open regression, a breached floor, and results that are stale or missing. */
export async function gate(context: Context, given: GateOptions = {}): Promise<GateResult> {
  const options = parseOptions(gateOptions, given);
  const { results } = context.stores();
  const current = await currentResults(results);
  const stored = [...current.keys()].sort(compareText).map((name) => ({ name }));
  const checks: GateCheck[] = [];
  for (const agent of loadSettings(context.env, { agent: options.agent }, stored).agents) {
    const { maxAge: maxAgeMs, floor = keepOwnFloors(agent), kind, failOn } = options;
    const rules = { now: context.now(), maxAgeMs, floor, kind, failOn };
    checks.push(...(await gateAgent(results, agent.name, current.get(agent.name) ?? {}, rules)));
  }
  return { format: 1, passed: checks.length > 0 && checks.every((check) => check.passed), checks };
}

/** Floors in SPOTCHECK_DEFAULTS may name evaluators that only other agents have. */
function keepOwnFloors({ floor, evaluators }: Agent): Agent["floor"] {
  if (typeof floor !== "object") return floor;
  return Object.fromEntries(Object.entries(floor).filter(([name]) => evaluators.some((one) => one.name === name)));
}
