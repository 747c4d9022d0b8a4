import * as z from "zod";
import { currentResults } from "../analysis/gate-runs.ts";
import { gateAgent, type GateCheck } from "../analysis/gate.ts";
import type { Agent } from "../config/agent.ts";
import { listCheckNames } from "../config/check-schema.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import { Problems } from "../config/problems.ts";
import { ALERT_KINDS } from "../model/results.ts";
import { compareText } from "../util/collections.ts";
import { DAY, HOUR, MINUTE } from "../util/time.ts";
import type { Context } from "./context.ts";
import { listOf, loadSettings, oneOf, parseOptions, text, whereOptions } from "./options.ts";
import { resolveWhere } from "./where.ts";

function parseAge(age: string | number): number {
  const [, amount, unit] = /^(\d*\.?\d+)([mhd]?)$/.exec(String(age)) ?? [];
  return Number(amount) * (unit === "m" ? MINUTE : unit === "d" ? DAY : HOUR);
}

const age = z.custom<string | number>().transform(parseAge);
const RATE = { error: "a rate from 0 to 1" };

const gateOptions = z.object({
  ...whereOptions,
  agent: listOf(text),
  /** The oldest acceptable results: a number of hours, or text such as "90m", "6h" or "2d". */
  maxAge: age.refine((ms) => ms > 0, { error: "hours, or a time such as 90m, 6h or 2d" }).optional(),
  /** The lowest acceptable success rate, instead of the `floor` setting. */
  floor: z.number(RATE).min(0, RATE).max(1, RATE).optional(),
  /** Look at these runs only. */
  kind: oneOf(["live", "adhoc"]).optional(),
  /** Also fail on alerts of these kinds, and on these checks. */
  failOn: listOf(text),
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
  const current = await currentResults(
    results,
    loadSettings(context.env, { agent: options.agent }).agents.map(({ name }) => name),
  );
  const stored = [...current.keys()].sort(compareText).map((name) => ({ name }));
  const checks: GateCheck[] = [];
  const { agents } = loadSettings(context.env, { agent: options.agent }, stored);
  // CI may read the results of a deployment without having its settings, so the stored checks count too.
  const listChecks = (agent: Agent): string[] => {
    const { latest, adhoc } = current.get(agent.name) ?? {};
    return [...listCheckNames(agent), ...Object.keys({ ...latest?.checks, ...adhoc?.checks })];
  };
  const where = await resolveWhere(context, options.where);
  const { failOn: named = [] } = options;
  checkFailOn(named, agents.flatMap(listChecks));
  for (const agent of agents) {
    const { maxAge: maxAgeMs, floor = keepOwnFloors(agent), kind } = options;
    const failOn = ALERT_KINDS.filter((one) => named.includes(one));
    const failOnChecks = named.filter((one) => listChecks(agent).includes(one));
    const series = describeEvaluators(agent).map((one) => one.series);
    const rules = { now: context.now(), series, maxAgeMs, floor, kind, where, failOn, failOnChecks };
    checks.push(...(await gateAgent(results, agent.name, current.get(agent.name) ?? {}, rules)));
  }
  return { format: 1, passed: checks.length > 0 && checks.every((check) => check.passed), checks };
}

function checkFailOn(named: string[], checks: string[]): void {
  const allowed = [...new Set([...ALERT_KINDS, ...checks])];
  const problems = new Problems();
  for (const name of named) if (!allowed.includes(name)) problems.refuse("--fail-on", name, allowed.join(", "));
  problems.throwIfAny();
}

/** Floors in SPOTCHECK_DEFAULTS may name evaluators and checks that only other agents have. */
function keepOwnFloors(agent: Agent): Agent["floor"] {
  const { floor, evaluators } = agent;
  const own = [...evaluators.map(({ name }) => name), ...listCheckNames(agent)];
  if (typeof floor !== "object") return floor;
  return Object.fromEntries(Object.entries(floor).filter(([name]) => own.includes(name)));
}
