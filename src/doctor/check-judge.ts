// Checks that each judge answers and, with --judge-one, that it can judge a trace.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Agent } from "../config/agent.ts";
import type { JudgeName } from "../config/evaluator-schema.ts";
import { evaluatorModel, evaluatorsByJudge } from "../config/evaluators.ts";
import type { Settings } from "../config/settings.ts";
import { ChatRejection, isAzureOpenAi, listModels } from "../judges/chat/client.ts";
import { checkProject, deleteRun, findUnavailable } from "../judges/foundry/api.ts";
import { fromCheckpoint } from "../judges/foundry/checkpoint.ts";
import { UNSUPPORTED_REGION } from "../judges/foundry/diagnosis.ts";
import { routeSubject } from "../judges/foundry/run-inputs.ts";
import { createJudges } from "../judges/judges.ts";
import type { Checkpoint, Judged } from "../model/verdict.ts";
import { judgeOnce } from "../pipeline/run-tasks.ts";
import { Eraser } from "../privacy/eraser.ts";
import { readPrivacy } from "../privacy/hashes.ts";
import { withHashedIds } from "../privacy/prepare.ts";
import { folderStores } from "../storage/folder-store.ts";
import { groupBy } from "../util/collections.ts";
import { type ErrorCode, ServiceError } from "../util/errors.ts";
import { suggestion } from "../util/suggest.ts";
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

const agentsJudgedBy = ({ agents }: Settings, judge: JudgeName): Agent[] =>
  agents.filter((agent) => evaluatorsByJudge(agent).has(judge));

/** A deployment's filter cannot be read with the judge's own access, so this is advice and not a finding. */
const AZURE_FILTER_ADVICE =
  "By default, Azure OpenAI's content filter blocks conversations with serious harm. They then get no score, except " +
  "a failure of the matching safety evaluator, whoever wrote the words. If you have not yet done so, give the judge's " +
  "deployment a filter that is set to annotate only.";

/** Lists the endpoint's models, which is free. Returns its URL if it answers. */
export async function checkChatJudge({ settings, credential, report, progress }: CheckContext): Promise<string[]> {
  const agents = agentsJudgedBy(settings, "chat");
  const url = agents[0]?.judgeUrl;
  if (!url) return [];
  if (isAzureOpenAi(url)) report({ check: "content_filter", status: "warning", message: AZURE_FILTER_ADVICE });
  progress("Asking the chat judge");
  const about = { check: "chat_judge", subject: new URL(url).host } as const;
  const listed = await listModels({ url, model: "", key: settings.judgeKey?.key, credential }).catch(asFailure);
  if (listed instanceof Error) {
    // Not every server has this route, so its absence alone proves nothing.
    const mayLackRoute = listed instanceof ChatRejection && listed.code === "wrong_judge";
    report({ ...about, status: mayLackRoute ? "warning" : "failed", message: listed.message });
    return mayLackRoute ? [url] : [];
  }
  const wanted = agents.flatMap(
    (agent) =>
      evaluatorsByJudge(agent)
        .get("chat")
        ?.flatMap((one) => evaluatorModel(one, agent) ?? []) ?? [],
  );
  // Azure lists models and not deployments, and a server with one model takes any name.
  const unlisted = wanted.find((model) => !listed.includes(model) && !listed.includes(`${model}:latest`));
  const doubt = unlisted
    ? ` It does not list "${unlisted}", though it may take that name.${suggestion(unlisted, listed)}`
    : "";
  report({
    ...about,
    status: unlisted ? "warning" : "ok",
    message: `It answers.${doubt} Only --judge-one tries the model.`,
  });
  return [url];
}

/** Returns the endpoints that answer. */
export async function checkProjects(context: CheckContext): Promise<string[]> {
  const { settings, credential, report } = context;
  const reachable: string[] = [];
  for (const [endpoint, [agent]] of groupBy(agentsJudgedBy(settings, "foundry"), (one) => one.projectEndpoint)) {
    if (!endpoint || !agent || !context.caller) continue;
    context.progress("Asking the Foundry project");
    const about = { check: "project", subject: endpoint } as const;
    const failure = await checkProject({ endpoint, credential }).catch(asFailure);
    const message = "It lists its evals. Only --judge-one tries the judge model and the project's own access.";
    report(failure ? { ...about, ...describeFailure(context, agent, failure) } : { ...about, status: "ok", message });
    if (failure) continue;
    reachable.push(endpoint);
    const evaluators = settings.agents.flatMap((one) =>
      one.projectEndpoint === endpoint ? (evaluatorsByJudge(one).get("foundry") ?? []) : [],
    );
    const lacking = new Set((await findUnavailable({ endpoint, credential }, evaluators)).map(({ name }) => name));
    for (const name of lacking)
      report({ check: "evaluator", subject: name, status: "failed", message: `${UNSUPPORTED_REGION}.` });
  }
  return reachable;
}

/** Prefers a trace that is sent by id, because only that shows whether the project can read traces. */
function chooseTrial(candidates: Candidate[], now: number) {
  const trials = candidates.map(({ agent, interaction }) => {
    const { sentAs } = routeSubject(agent.mode, { key: interaction.traceId, interaction }, { now });
    return { agent, interaction, sentAs };
  });
  return trials.find(({ sentAs }) => sentAs === "traces") ?? trials[0];
}

/** The judge keeps its state in a temporary folder, so the deployed job's state is neither needed nor changed. */
async function judgeCandidate(context: CheckContext, { agent, interaction }: Candidate) {
  const folder = await mkdtemp(join(tmpdir(), "spotcheck-doctor-"));
  try {
    const { credential, settings, window } = context;
    const judges = createJudges({ credential, state: folderStores(folder).state, judgeKey: settings.judgeKey });
    // No result names these runs, so `erase` could never find the copy of the conversation that they hold.
    async function deleteRuns(checkpoint: Checkpoint): Promise<void> {
      for (const { started } of fromCheckpoint(checkpoint).runs)
        if (started) await deleteRun({ endpoint: agent.projectEndpoint ?? "", credential }, started);
    }
    const total = { verdicts: {} as Judged["verdicts"], tokens: 0 };
    for (const [name, evaluators] of evaluatorsByJudge(agent)) {
      const { verdicts, tokens } = await judgeOnce(
        judges[name],
        { agent: { ...agent, evaluators }, window, interaction },
        context,
        name === "foundry" ? deleteRuns : undefined,
      );
      Object.assign(total.verdicts, verdicts);
      total.tokens += tokens;
    }
    return total;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function leaveOutErased({ stores }: CheckContext, candidates: Candidate[]): Promise<Candidate[]> {
  if (candidates.length === 0) return [];
  const privacy = await readPrivacy(stores().state);
  const { matches } = new Eraser(privacy);
  return candidates.filter(({ interaction }) => !matches(withHashedIds(privacy, interaction)));
}

/** The only check that costs money. A trace that is judged and scores badly passes it. */
export async function checkJudge(context: CheckContext, candidates: Candidate[]): Promise<Finding> {
  const allowed = await leaveOutErased(context, candidates).catch(asFailure);
  if (allowed instanceof Error) {
    const message = `Nothing was judged, because the ids that were erased cannot be read. ${allowed.message}`;
    return { check: "erased", status: "failed", message };
  }
  const trial = chooseTrial(allowed, context.now());
  if (!trial) {
    const message =
      candidates.length > 0
        ? "Nothing was judged: each trace that was tried has been erased. Try a longer --hours."
        : "Nothing was judged: that takes valid settings, a trace with content and a judge that answers.";
    return { check: "judge", status: "failed", message };
  }
  const { agent, interaction, sentAs } = trial;
  const about = { check: "judge", subject: agent.name } as const;
  const result = await judgeCandidate(context, trial).catch(asFailure);
  if (result instanceof Error) return { ...about, ...describeFailure(context, agent, result) };

  const byName = new Map(Object.entries(result.verdicts));
  const verdicts = agent.evaluators.map(({ name }) => ({ name, outcome: "missing", ...byName.get(name) }));
  const unscored = verdicts.filter(({ outcome }) => outcome === "errored" || outcome === "missing");
  if (unscored.length > 0) {
    const lines = unscored.map(
      ({ name, outcome, cause = "no cause was given" }) => `${name} is ${outcome}: ${cause.replace(/\.$/, "")}.`,
    );
    const commands = [...new Set(unscored.flatMap(({ code }) => suggestFix(context, agent, code)))];
    return { ...about, status: "failed", message: lines.join("\n"), commands };
  }
  const outcomes = verdicts.map(({ name, outcome }) => `${name} ${outcome}`).join(", ");
  const proof = !evaluatorsByJudge(agent).has("foundry")
    ? ""
    : sentAs === "traces"
      ? "The project read it by id, so its own access works."
      : `It was sent as ${sentAs}, which does not try the project's access to traces.`;
  const message =
    `Judged the trace ${interaction.traceId} for ${result.tokens.toLocaleString("en")} tokens: ${outcomes}. ${proof}`.trim();
  return { ...about, status: "ok", message };
}
