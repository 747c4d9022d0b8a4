import type { Terminal } from "../cli/terminal.ts";
import type { Agent } from "../config/agent.ts";
import { groupBy } from "../util/collections.ts";
import { lazyCredential } from "../util/credential.ts";
import { HOUR } from "../util/time.ts";
import type { SeenAgent } from "./agents-value.ts";
import { checkJudge } from "./check-judge.ts";
import { checkEndpoint } from "./check-project.ts";
import { checkSettings } from "./check-settings.ts";
import { checkBlobs, checkQueues } from "./check-storage.ts";
import { checkToken } from "./check-token.ts";
import { type Candidate, checkAgent, checkResource } from "./check-traces.ts";
import type { Examination, Finding } from "./finding.ts";

export interface DoctorOptions {
  agent?: string[];
  hours: number;
  judgeOne?: boolean;
}

type Report = (...findings: Finding[]) => void;

/** With no agent named, the content of this many of the busiest is tried. */
const MOST_AGENTS_TRIED = 5;

function busiestAs(anyAgent: Agent, seen: SeenAgent[]): Agent[] {
  const names = [...new Set(seen.map(({ name }) => name))].filter(Boolean).slice(0, MOST_AGENTS_TRIED);
  return names.map((name) => ({ ...anyAgent, name, match: { name } }));
}

async function examineTraces(exam: Examination, agentsNamed: boolean, report: Report) {
  const seen: SeenAgent[] = [];
  const candidates: Candidate[] = [];
  for (const [resourceId, agents] of groupBy(exam.settings.agents, (agent) => agent.appInsightsResourceId)) {
    if (!resourceId) continue;
    const { findings, seen: here } = await checkResource(exam, resourceId);
    report(...findings);
    if (!here?.length) continue;
    seen.push(...here);
    for (const agent of agentsNamed ? agents : agents.flatMap((anyAgent) => busiestAs(anyAgent, here))) {
      const checked = await checkAgent(exam, agent, resourceId);
      report(...checked.findings);
      candidates.push(...checked.candidates);
    }
  }
  return { seen, candidates };
}

/** Gives the endpoints that answer. */
async function examineProjects(exam: Examination, report: Report): Promise<Set<string | undefined>> {
  const answering = new Set<string | undefined>();
  for (const endpoint of new Set(exam.settings.agents.flatMap((agent) => agent.projectEndpoint ?? []))) {
    const finding = await checkEndpoint(exam, endpoint);
    report(finding);
    if (finding.status === "ok") answering.add(endpoint);
  }
  return answering;
}

/** Runs every check that those before it allow, reporting each as it ends. Gives the agents that it saw. */
export async function examine(terminal: Terminal, options: DoctorOptions, report: Report): Promise<SeenAgent[]> {
  const { findings, settings, agentsNamed } = checkSettings(terminal, options.agent);
  report(...findings);
  if (!settings) return [];

  const credential = lazyCredential(terminal.env);
  terminal.progress("Signing in");
  const { finding, caller } = await checkToken(settings, credential, terminal.env);
  report(finding);

  const now = terminal.now();
  const exam = {
    terminal,
    settings,
    credential,
    caller,
    window: { from: now - Math.round(options.hours * HOUR), to: now },
  };
  const { seen = [], candidates = [] } = caller ? await examineTraces(exam, agentsNamed, report) : {};
  const answering = caller && (await examineProjects(exam, report));
  for await (const one of checkBlobs(exam, agentsNamed ? settings.agents.map(({ name }) => name) : [])) report(one);
  for await (const one of checkQueues(exam)) report(one);
  if (options.judgeOne) {
    // After a bad setting the agents are stand-ins for the user's, and a run on those would prove nothing.
    const sound = findings.every(({ status }) => status !== "failed");
    report(
      await checkJudge(
        exam,
        candidates.filter(({ agent }) => sound && answering?.has(agent.projectEndpoint)),
      ),
    );
  }
  return seen;
}
