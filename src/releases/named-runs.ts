// The gate of one agent where `--run` or `--baseline` names a run.
import type { Summary } from "../model/results.ts";
import { findRun, listAgents } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { UsageError } from "../util/errors.ts";
import type { GateCheck, Rules } from "./gate-check.ts";
import { holdToBaseline } from "./baseline.ts";

/** The runs of this name by agent. Agents' live runs share their names, and adhoc runs do not. */
export async function findNamedRuns(
  results: Store,
  flag: string,
  name: string,
  agents?: string[],
): Promise<Map<string, Summary>> {
  const runs = new Map<string, Summary>();
  for (const agent of agents ?? (await listAgents(results))) {
    const run = await findRun(results, agent, name);
    if (run) runs.set(agent, run);
  }
  if (runs.size > 0) return runs;
  const whose = agents?.length ? ` of ${agents.join(", ")}` : "";
  throw new UsageError(
    `${flag} is "${name}", but no such run${whose} was found. \`run --json\` gives the name as "run".`,
  );
}

/** A named run is held to its own agent's baseline, or else to the only one of that name. */
export function chooseBaseline(baselines: Map<string, Summary>, { agent }: Pick<Summary, "agent">): Summary {
  const [first, ...others] = baselines.values();
  const baseline = baselines.get(agent) ?? (others.length === 0 ? first : undefined);
  if (baseline) return baseline;
  throw new UsageError(`--baseline names runs of ${[...baselines.keys()].join(", ")}, and none of ${agent}.`);
}

/** Holds the newest of an agent's checked runs to the baseline: the adhoc one if there is one, else the live one. */
export async function addBaseline(
  results: Store,
  checks: GateCheck[],
  baseline: Summary,
  rules: Rules,
): Promise<GateCheck[]> {
  const newest = checks.find(({ run }) => run?.kind === "adhoc") ?? checks[0];
  // Without a run, the check has failed as missing.
  if (!newest?.run) return checks;
  const run = await findRun(results, newest.agent, newest.run.run);
  if (!run) throw new UsageError(`Run ${newest.run.run} was deleted. Run \`spotcheck report --rebuild\`.`);
  const held = await holdToBaseline(results, newest, [baseline, run], rules);
  return checks.map((check) => (check === newest ? held : check));
}
