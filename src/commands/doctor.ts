import * as z from "zod";
import { prepareChecks } from "../checks/checker.ts";
import type { Agent } from "../config/agent.ts";
import { evaluatorsByJudge, hasJudge, judgeEndpoint } from "../config/evaluators.ts";
import { checkChatJudge, checkJudge, checkProjects } from "../doctor/check-judge.ts";
import { checkScores } from "../doctor/check-scores.ts";
import { checkSettings, checkToken } from "../doctor/check-settings.ts";
import { describeSources, listSources, type SettingSource } from "../doctor/check-sources.ts";
import { checkBlobs, checkQueues } from "../doctor/check-storage.ts";
import { checkTraces, type SeenAgent, suggestAgentsSetting } from "../doctor/check-traces.ts";
import { checkWeb } from "../doctor/check-web.ts";
import type { CheckContext, Finding } from "../doctor/finding.ts";
import { HOUR } from "../util/time.ts";
import { type Context, DEFAULT_FOLDER } from "./context.ts";
import { flag, listOf, loadSettings, parseOptions, text } from "./options.ts";

const MAX_HOURS = 720;
const HOURS = { error: `above 0, up to ${MAX_HOURS}` };
export const hoursOption = z.number(HOURS).positive(HOURS).max(MAX_HOURS, HOURS).default(24);

const doctorOptions = z.object({
  agent: listOf(text),
  /** How far back to look for traces. */
  hours: hoursOption,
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
  /** Where each value that is set came from. Empty if a setting is invalid. */
  sources: SettingSource[];
  /** A value for SPOTCHECK_AGENTS that watches every agent that was seen. */
  agentsValue: string | null;
}

export interface DoctorCallbacks {
  /** Called as each check ends. */
  onFinding?: (finding: Finding) => void;
  /** The app settings that were read from local.settings.json. */
  localSettings?: string[];
}

/** Tries each setting, role and table, and says how to fix what fails. */
export async function doctor(
  context: Context,
  given: DoctorOptions = {},
  { onFinding, localSettings = [] }: DoctorCallbacks = {},
): Promise<DoctorReport> {
  const checks: Finding[] = [];
  const { agents, sources } = await runChecks(context, parseOptions(doctorOptions, given), localSettings, (finding) => {
    checks.push({ ...finding, commands: finding.commands ?? [] });
    onFinding?.(finding);
  });
  const agentsValue =
    suggestAgentsSetting(agents, context.env.APPINSIGHTS_RESOURCE_ID?.trim().replace(/\/$/, "")) ?? null;
  return { format: 1, passed: checks.every(({ status }) => status !== "failed"), checks, agents, sources, agentsValue };
}

/** Runs every check that the earlier ones make possible, and returns the agents seen in the traces. */
async function runChecks(
  { env, credential, now, progress, stores }: Context,
  options: z.output<typeof doctorOptions>,
  localSettings: string[],
  report: CheckContext["report"],
): Promise<Pick<DoctorReport, "agents" | "sources">> {
  const { findings, settings, agentsNamed } = checkSettings(env, options.agent, (...given) => {
    const loaded = loadSettings(...given);
    for (const agent of loaded.agents) prepareChecks(agent);
    return loaded;
  });
  for (const finding of findings) report(finding);
  if (!settings) return { agents: [], sources: [] };
  const { sources, leftOut } = listSources(env, agentsNamed ? settings.agents : [], localSettings);
  for (const finding of describeSources(sources, leftOut)) report(finding);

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
  return { agents: seen, sources };
}
