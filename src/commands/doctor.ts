import * as z from "zod";
import { prepareChecks } from "../checks/checker.ts";
import type { Agent } from "../config/agent.ts";
import { evaluatorsByJudge, hasJudge, judgeEndpoint } from "../config/evaluators.ts";
import { checkChatJudge, checkJudge, checkProjects } from "../doctor/check-judge.ts";
import { checkScores } from "../doctor/check-scores.ts";
import { checkSettings, checkToken } from "../doctor/check-settings.ts";
import { checkBlobs, checkQueues } from "../doctor/check-storage.ts";
import { checkTraces, type SeenAgent, suggestAgentsSetting } from "../doctor/check-traces.ts";
import { checkWeb } from "../doctor/check-web.ts";
import type { CheckContext, Finding } from "../doctor/finding.ts";
import { HOUR } from "../util/time.ts";
import { type Context, DEFAULT_FOLDER } from "./context.ts";
import { flag, listOf, loadSettings, parseOptions, text } from "./options.ts";

const MAX_HOURS = 720;
const HOURS = { error: `above 0, up to ${MAX_HOURS}` };

const doctorOptions = z.object({
  agent: listOf(text),
  /** How far back to look for traces. */
  hours: z.number(HOURS).positive(HOURS).max(MAX_HOURS, HOURS).default(24),
  /** Also have one trace judged, which is paid for. */
  judgeOne: flag,
});
export type DoctorOptions = z.input<typeof doctorOptions>;
export type { Finding };

export interface DoctorReport {
  format: 1;
  passed: boolean;
  checks: Finding[];
  agents: SeenAgent[];
  /** A value for SPOTCHECK_AGENTS that watches every agent that was seen. */
  agentsValue: string | null;
}

/** Tries each setting, role and table, and says how to fix what fails. `onFinding` is called as each check ends. */
export async function doctor(
  context: Context,
  given: DoctorOptions = {},
  { onFinding }: { onFinding?: (finding: Finding) => void } = {},
): Promise<DoctorReport> {
  const checks: Finding[] = [];
  const agents = await runChecks(context, parseOptions(doctorOptions, given), (finding) => {
    checks.push({ ...finding, commands: finding.commands ?? [] });
    onFinding?.(finding);
  });
  const agentsValue =
    suggestAgentsSetting(agents, context.env.APPINSIGHTS_RESOURCE_ID?.trim().replace(/\/$/, "")) ?? null;
  return { format: 1, passed: checks.every(({ status }) => status !== "failed"), checks, agents, agentsValue };
}

/** Runs every check that the earlier ones make possible, and returns the agents seen in the traces. */
async function runChecks(
  { env, credential, now, progress, stores }: Context,
  options: z.output<typeof doctorOptions>,
  report: CheckContext["report"],
): Promise<SeenAgent[]> {
  const { findings, settings, agentsNamed } = checkSettings(env, options.agent, (...given) => {
    const loaded = loadSettings(...given);
    for (const agent of loaded.agents) prepareChecks(agent);
    return loaded;
  });
  for (const finding of findings) report(finding);
  if (!settings) return [];

  progress("Signing in");
  const { finding, caller } = await checkToken(settings, credential, env);
  report(finding);

  const to = now();
  const window = { from: to - Math.round(options.hours * HOUR), to };
  const context = { settings, credential, caller, window, now, progress, stores, report };
  const { seen = [], candidates = [] } = caller ? await checkTraces(context, agentsNamed) : {};
  const reachable = [...(await checkProjects(context)), ...(await checkChatJudge(context))];
  await checkBlobs(context, agentsNamed ? settings.agents.map(({ name }) => name) : [], DEFAULT_FOLDER);
  await checkQueues(context);
  await checkScores(context);
  await checkWeb(context);
  if (options.judgeOne) {
    // After a bad setting the agents are placeholders for the user's own, so judging them would prove nothing.
    const valid = findings.every(({ status }) => status !== "failed");
    const answers = (agent: Agent) =>
      hasJudge(agent) &&
      [...evaluatorsByJudge(agent).keys()].every((judge) => reachable.includes(judgeEndpoint(judge, agent) ?? ""));
    const usable = candidates.filter(({ agent }) => valid && answers(agent));
    report(await checkJudge(context, usable));
  }
  return seen;
}
