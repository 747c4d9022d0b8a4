// Checks that each Foundry project answers and, with --judge-one, that it can judge a trace.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Agent } from "../config/agent.ts";
import { checkProject } from "../judges/foundry/api.ts";
import { routeSubject } from "../judges/foundry/run-inputs.ts";
import { createJudges } from "../judges/judges.ts";
import { judgeOnce } from "../pipeline/run-tasks.ts";
import { folderStores } from "../storage/folder-store.ts";
import { groupBy } from "../util/collections.ts";
import { type ErrorCode, ServiceError } from "../util/errors.ts";
import { grantOnFoundry, grantProject, LIST_PROJECTS, listDeployments, LOGS_READER, PRIVILEGED_READER } from "./az.ts";
import type { Candidate } from "./check-traces.ts";
import { asFailure, type CheckContext, type Finding } from "./finding.ts";

function suggestFix({ caller }: CheckContext, agent: Agent, code: ErrorCode | undefined): string[] {
  const { projectEndpoint: endpoint = "", appInsightsResourceId: resourceId } = agent;
  const grant = (role: string) => (resourceId ? grantProject(endpoint, role, resourceId) : []);
  if (code === "wrong_project") return [LIST_PROJECTS];
  if (code === "needs_foundry_user") return [grantOnFoundry(caller, endpoint)];
  if (code === "no_deployment") return [listDeployments(endpoint)];
  if (code === "project_needs_logs_reader" || code === "no_traces") return grant(LOGS_READER);
  return code === "project_needs_privileged_reader" ? grant(PRIVILEGED_READER) : [];
}

function describeFailure(context: CheckContext, agent: Agent, error: Error) {
  const commands = suggestFix(context, agent, error instanceof ServiceError ? error.code : undefined);
  return { status: "failed", message: error.message, commands } as const;
}

/** Returns the endpoints that answer. */
export async function checkProjects(context: CheckContext): Promise<string[]> {
  const { settings, credential, report } = context;
  const reachable: string[] = [];
  for (const [endpoint, [agent]] of groupBy(settings.agents, (one) => one.projectEndpoint)) {
    if (!endpoint || !agent) continue;
    context.progress("Asking the Foundry project");
    const about = { check: "project", subject: endpoint } as const;
    const failure = await checkProject({ endpoint, credential }).catch(asFailure);
    const message = "It lists its evals. Only --judge-one tries the judge model and the project's own access.";
    report(failure ? { ...about, ...describeFailure(context, agent, failure) } : { ...about, status: "ok", message });
    if (!failure) reachable.push(endpoint);
  }
  return reachable;
}

/** Prefers a trace that is sent by id, because only that shows whether the project can read traces. */
function chooseTrial(candidates: Candidate[], now: number) {
  const trials = candidates.map(({ agent, interaction }) => {
    const { sentAs } = routeSubject(agent.mode, { key: interaction.traceId, interaction }, { now });
    return { agent, interaction, sentAs, evaluators: agent.evaluators.map(({ name }) => name) };
  });
  return trials.find(({ sentAs }) => sentAs === "traces") ?? trials[0];
}

/** The judge keeps its state in a temporary folder, so the deployed job's state is neither needed nor changed. */
async function judgeCandidate(context: CheckContext, { agent, interaction }: Candidate) {
  const folder = await mkdtemp(join(tmpdir(), "spotcheck-doctor-"));
  try {
    const judges = createJudges({ credential: context.credential, state: folderStores(folder).state });
    return await judgeOnce(judges.foundry, { agent, window: context.window, interaction }, context);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** The only check that costs money. A trace that is judged and scores badly passes it. */
export async function checkJudge(context: CheckContext, candidates: Candidate[]): Promise<Finding> {
  const trial = chooseTrial(candidates, context.now());
  if (!trial) {
    const message = "Nothing was judged: that takes valid settings, a trace with content and a project that answers.";
    return { check: "judge", status: "failed", message };
  }
  const { agent, interaction, sentAs } = trial;
  const about = { check: "judge", subject: agent.name } as const;
  const result = await judgeCandidate(context, trial).catch(asFailure);
  if (result instanceof Error) return { ...about, ...describeFailure(context, agent, result) };

  const byName = new Map(Object.entries(result.verdicts));
  const verdicts = trial.evaluators.map((name) => ({ name, outcome: "missing", ...byName.get(name) }));
  const unscored = verdicts.filter(({ outcome }) => outcome === "errored" || outcome === "missing");
  if (unscored.length > 0) {
    const lines = unscored.map(
      ({ name, outcome, cause = "no cause was given" }) => `${name} is ${outcome}: ${cause.replace(/\.$/, "")}.`,
    );
    const commands = [...new Set(unscored.flatMap(({ code }) => suggestFix(context, agent, code)))];
    return { ...about, status: "failed", message: lines.join("\n"), commands };
  }
  const outcomes = verdicts.map(({ name, outcome }) => `${name} ${outcome}`).join(", ");
  const proof =
    sentAs === "traces"
      ? "The project read it by id, so its own access works."
      : `It was sent as ${sentAs}, which does not try the project's access to traces.`;
  const message = `Judged the trace ${interaction.traceId} for ${result.tokens.toLocaleString("en")} tokens: ${outcomes}. ${proof}`;
  return { ...about, status: "ok", message };
}
