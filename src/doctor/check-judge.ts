import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { foundryJudge } from "../judges/foundry/api.ts";
import { planBatches } from "../judges/foundry/batches.ts";
import { folderStores } from "../storage/folder-store.ts";
import { FOUNDRY_USER, grantOnFoundry, grantProject, listDeployments, LOGS_READER, PRIVILEGED_READER } from "./az.ts";
import type { Candidate } from "./check-traces.ts";
import { type Examination, expected, type Finding } from "./finding.ts";
import { type Trial, type TrialResult, trialRun } from "./trial-run.ts";

/** Prefers a trace that goes by id, as only that shows whether the project can read traces. */
function chooseTrial({ terminal, window }: Examination, candidates: Candidate[]): Trial | undefined {
  const trials = candidates.flatMap(({ agent, interaction }) => {
    const subjects = [{ key: interaction.traceId, interaction }];
    return planBatches(agent, subjects, { now: terminal.now() }).map((batch) => ({ agent, batch, subjects, window }));
  });
  return trials.find(({ batch }) => batch.sentAs === "traces") ?? trials[0];
}

/** The judge's memory goes to a folder that is thrown away, so the job's state is neither needed nor touched. */
async function withOwnState(exam: Examination, endpoint: string, trial: Trial): Promise<TrialResult> {
  const folder = await mkdtemp(join(tmpdir(), "spotcheck-doctor-"));
  try {
    const judge = foundryJudge({ endpoint, credential: exam.credential, state: folderStores(folder).state });
    return await trialRun(judge, trial, exam.terminal);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** A trace that the judge scores as bad is no fault of the set-up. */
function problemOf({ batch }: Trial, { state, verdicts }: TrialResult): string | undefined {
  if (state.status !== "completed")
    return `The run ended as ${state.status}${state.failure ? `: ${state.failure.cause}` : ""}.`;
  if (Object.keys(verdicts).length === 0 && batch.sentAs === "traces") {
    return `The run gave no result. Check that the project is connected to this Application Insights resource, and that its identity has ${LOGS_READER} there.`;
  }
  const unscored = batch.evaluators.flatMap((name) => {
    const { outcome = "missing", cause = "no cause was given" } =
      (Object.hasOwn(verdicts, name) && verdicts[name]) || {};
    return outcome === "errored" || outcome === "missing" ? [`${name} is ${outcome}: ${cause}.`] : [];
  });
  return unscored.length > 0 ? unscored.join("\n") : undefined;
}

/** The judge's own messages name the role or setting at fault. */
function commandsFor(
  { caller }: Examination,
  endpoint: string,
  { agent }: Trial,
  problem: string,
  foundNoTrace: boolean,
): string[] {
  const projectRoles = [LOGS_READER, PRIVILEGED_READER].filter((role) => problem.includes(role));
  if (foundNoTrace && projectRoles.length === 0) projectRoles.push(LOGS_READER);
  const resourceId = agent.appInsightsResourceId;
  return [
    ...(problem.includes(FOUNDRY_USER) ? [grantOnFoundry(caller, endpoint)] : []),
    ...(resourceId ? projectRoles.flatMap((role) => grantProject(endpoint, role, resourceId)) : []),
    ...(problem.includes("AZURE_AI_MODEL_DEPLOYMENT_NAME") ? [listDeployments(endpoint)] : []),
  ];
}

function success({ batch, subjects }: Trial, { state, verdicts }: TrialResult): string {
  const outcomes = Object.entries(verdicts).map(([name, { outcome }]) => `${name} ${outcome}`);
  const proof =
    batch.sentAs === "traces"
      ? "The project read it by id, so its own access works."
      : `It was sent as ${batch.sentAs}, which does not try the project's access to traces.`;
  return `Judged the trace ${subjects[0]?.key} for ${state.tokens.toLocaleString("en")} tokens: ${outcomes.join(", ")}. ${proof}`;
}

/** The only check that costs money. `candidates` are of agents whose project answers. */
export async function checkJudge(exam: Examination, candidates: Candidate[]): Promise<Finding> {
  const trial = chooseTrial(exam, candidates);
  const endpoint = trial?.agent.projectEndpoint;
  if (!trial || !endpoint) {
    return {
      check: "judge",
      status: "failed",
      message: "Nothing was judged: that takes valid settings, a trace with content and a project that answers.",
    };
  }
  const about = { check: "judge", subject: trial.agent.name } as const;
  const failed = (message: string, foundNoTrace = false): Finding => ({
    ...about,
    status: "failed",
    message,
    commands: commandsFor(exam, endpoint, trial, message, foundNoTrace),
  });

  const result = await withOwnState(exam, endpoint, trial).catch(expected);
  if (result instanceof Error) return failed(result.message);
  const problem = problemOf(trial, result);
  return problem
    ? failed(problem, result.state.failure?.kind === "no_traces")
    : { ...about, status: "ok", message: success(trial, result) };
}
