import * as z from "zod";
import type { GateCheck } from "../releases/gate-check.ts";
import { currentResults, gateAgent, gateRun } from "../releases/gate-runs.ts";
import { addBaseline, chooseBaseline, findNamedRuns } from "../releases/named-runs.ts";
import type { Agent } from "../config/agent.ts";
import { listCheckNames } from "../config/check-schema.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import { ALERT_KINDS } from "../model/results.ts";
import { compareText } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { DAY, HOUR, MINUTE } from "../util/time.ts";
import type { Context } from "./context.ts";
import { flag, listOf, loadSettings, oneOf, pairOptions, parseOptions, text, whereOptions } from "./options.ts";
import { resolveWhere } from "./where.ts";

function parseAge(age: string | number): number {
  const [, amount, unit] = /^(\d*\.?\d+)([mhd]?)$/.exec(String(age)) ?? [];
  return Number(amount) * (unit === "m" ? MINUTE : unit === "d" ? DAY : HOUR);
}

const age = z.custom<string | number>().transform(parseAge);
const COUNT = { error: "a whole number from 0" };
const RATE = { error: "a rate from 0 to 1" };

const gateOptions = z.object({
  ...whereOptions,
  agent: listOf(text),
  /** The oldest acceptable results: a number of hours, or text such as "90m", "6h" or "2d". */
  maxAge: age.refine((ms) => ms > 0, { error: "hours, or a time such as 90m, 6h or 2d" }).optional(),
  /** The lowest acceptable success rate, instead of the `floor` setting. */
  floor: z.number(RATE).min(0, RATE).max(1, RATE).optional(),
  /** Hold a floor against the rate itself, and not its interval. */
  exact: flag,
  /** Check the run of this name, and not the newest. */
  run: text.optional(),
  /** Also fail if the run is surely worse than the run of this name. */
  baseline: text.optional(),
  ...pairOptions,
  /** Also fail if more than this many cases that passed in the baseline now fail. */
  maxNewlyFailing: z.int(COUNT).min(0, COUNT).optional(),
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

/** The agents to check, each with its newest results and the names of its checks. */
async function findAgents(context: Context, wanted: string[] | undefined) {
  const configured = loadSettings(context.env, { agent: wanted }).agents.map(({ name }) => name);
  const all = await currentResults(context.stores().results, configured, context.now());
  const stored = [...all.keys()].sort(compareText).map((name) => ({ name }));
  return loadSettings(context.env, { agent: wanted }, stored).agents.map((agent) => {
    const current = all.get(agent.name) ?? {};
    // CI may read the results of a deployment without having its settings, so the stored checks count too.
    const storedChecks = Object.keys({ ...current.latest?.checks, ...current.suites?.[0]?.checks });
    return { agent, current, checkNames: [...listCheckNames(agent), ...storedChecks] };
  });
}

/** What `failOn` allows depends on the stored checks. They are read first, so that one message names every mistake. */
async function parseGateOptions(context: Context, given: GateOptions) {
  const { agent, failOn } = gateOptions.pick({ agent: true, failOn: true }).safeParse(given).data ?? {};
  const agents = failOn && (await findAgents(context, agent));
  const allowed = [...new Set([...ALERT_KINDS, ...(agents ?? []).flatMap(({ checkNames }) => checkNames)])];
  const options = parseOptions(agents ? gateOptions.extend({ failOn: listOf(oneOf(allowed)) }) : gateOptions, given);
  if (options.pairBy !== undefined && options.baseline === undefined)
    throw new UsageError("--pair-by needs --baseline.");
  if (options.maxNewlyFailing !== undefined && options.pairBy === undefined)
    throw new UsageError("--max-newly-failing needs --baseline and --pair-by, such as --pair-by input.");
  if (options.run !== undefined && options.kind) throw new UsageError("--kind cannot be used with --run.");
  return { options, agents: agents ?? (await findAgents(context, options.agent)) };
}

/** Checks stored results for a regression, a breached floor, a drop from a baseline, and stale or missing results. */
export async function gate(context: Context, given: GateOptions = {}): Promise<GateResult> {
  const { options, agents } = await parseGateOptions(context, given);
  const { maxAge: maxAgeMs, kind, exact, pairBy, maxNewlyFailing, failOn: named = [] } = options;
  const { results } = context.stores();
  const where = await resolveWhere(context, options.where);
  const names = agents.map(({ agent }) => agent.name);
  const runs = options.run === undefined ? undefined : await findNamedRuns(results, "--run", options.run, names);
  // A named run may be set against another agent's. Without one, the baseline says which agent it is for.
  const baselines =
    options.baseline === undefined
      ? undefined
      : await findNamedRuns(results, "--baseline", options.baseline, runs ? undefined : names);
  const chosen = agents.filter(({ agent }) => runs?.has(agent.name) ?? true);
  if (exact && options.floor === undefined && chosen.every(({ agent }) => agent.floor === undefined)) {
    throw new UsageError("--exact needs a floor. Add --floor, or set one.");
  }

  const checks: GateCheck[] = [];
  for (const { agent, current, checkNames } of chosen) {
    const { floor = keepOwnFloors(agent) } = options;
    const failOn = ALERT_KINDS.filter((one) => named.includes(one));
    const failOnChecks = named.filter((one) => checkNames.includes(one));
    const currentSeries = describeEvaluators(agent).map((one) => one.series);
    const run = runs?.get(agent.name);
    const baseline = baselines && (run ? chooseBaseline(baselines, run) : baselines.get(agent.name));
    const given = { maxAgeMs, floor, exact, kind, where, failOn, failOnChecks, pairBy, maxNewlyFailing };
    const rules = { ...given, now: context.now(), currentSeries, hasBaseline: baseline !== undefined };
    const own = run ? [await gateRun(results, run, rules)] : await gateAgent(results, agent.name, current, rules);
    checks.push(...(baseline ? await addBaseline(results, own, baseline, rules) : own));
  }
  return { format: 1, passed: checks.length > 0 && checks.every((check) => check.passed), checks };
}

/** Floors in SPOTCHECK_DEFAULTS may name evaluators and checks that only other agents have. */
function keepOwnFloors(agent: Agent): Agent["floor"] {
  const { floor, evaluators } = agent;
  const own = [...evaluators.map(({ name }) => name), ...listCheckNames(agent)];
  if (typeof floor !== "object") return floor;
  return Object.fromEntries(Object.entries(floor).filter(([name]) => own.includes(name)));
}
