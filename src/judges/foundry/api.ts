// The calls of Foundry's evals API that the judge needs. The SDK's and the service's shapes stop here.
import * as z from "zod";
import type { Agent } from "../../config/agent.ts";
import { findBuiltIn } from "../../config/evaluators.ts";
import type { Judged, UsageByModel } from "../../model/verdict.ts";
import type { Store } from "../../storage/store.ts";
import { sumBy } from "../../util/collections.ts";
import { type ErrorCode, ServiceError } from "../../util/errors.ts";
import { SECOND } from "../../util/time.ts";
import { addUsageByModel } from "../usage.ts";
import { maybe } from "../openai.ts";
import {
  type FoundryClient,
  foundryClient,
  isNotFound,
  maybeText,
  maybeWord,
  type Project,
  Rejection,
  withId,
} from "./client.ts";
import { builtInName } from "./definition.ts";
import { type Category, diagnose } from "./diagnosis.ts";
import { evalCache, evalDefinitions, listEvals } from "./evals.ts";
import { joinOutputItems, type OutputItem, outputItemSchema, wantsDeploymentName } from "./output-items.ts";
import { buildRunBody, type RunRequest } from "./run-body.ts";
import type { RunInput } from "./run-inputs.ts";

export interface RunRef {
  evalId: string;
  runId: string;
}

export interface RunState {
  /** An unknown status is `running`. */
  status: "running" | "completed" | "failed" | "canceled";
  tokens: number;
  usage?: UsageByModel;
  reportUrl: string | null;
  /** How many rows a completed run says that it holds. */
  rows?: number;
  /** Foundry does not know the run. */
  absent?: boolean;
  /** For a failed run. `no_traces` and `transient` deserve another try; `setup` does once someone has fixed it. */
  failure?: { kind: "no_traces" | "transient" | "setup" | "permanent"; cause: string; code?: ErrorCode };
}

/** One Foundry project. Failures are `ServiceError`s, and every call has a deadline. */
export interface FoundryApi {
  /** The id of the eval definition that this run needs, made if it is not there yet. Free. */
  define(agent: Agent, batch: RunInput): Promise<string>;
  /**
   * Starts a paid run: one POST, never repeated, ended within `CALL_DEADLINE_MS`. Gives the run id.
   * If `define` would now answer differently (the eval was deleted, say), it fails as `transient` with the code `outdated_eval`.
   */
  start(request: RunRequest): Promise<string>;
  /** The runs of this name made at or after `since`, oldest first. The list may lag by seconds. */
  find(evalId: string, name: string, since: number): Promise<string[]>;
  poll(run: RunRef): Promise<RunState>;
  /** The verdicts of a completed run. If Foundry lists fewer than `rows`, it fails with the code `incomplete_results`. */
  collect(run: RunRef, agent: Agent, batch: RunInput, rows?: number): Promise<Judged[]>;
  /** Cancelling a run that has ended or is gone does nothing. It throws if the run goes on. */
  cancel(run: RunRef): Promise<void>;
  remove(run: RunRef): Promise<void>;
  /** The built-in evaluators, by Foundry's names, that the project's region was lately found not to offer. */
  listUnavailable(now: number): Promise<string[]>;
  markUnavailable(names: string[], now: number): Promise<void>;
}

const tokenCount = z.int().nonnegative().catch(0);

/** Only what is used, so that the echoed rows are let go at once. */
export const runSchema = withId.extend({
  status: maybeWord,
  report_url: maybe(z.url({ protocol: /^https?$/ })),
  error: z.unknown().optional(),
  data_source: maybe(z.object({ type: maybeText })),
  result_counts: maybe(z.object({ total: maybe(z.number()) })),
  per_model_usage: maybe(
    z.array(
      z.object({
        model_name: maybeText,
        total_tokens: tokenCount,
        prompt_tokens: tokenCount,
        cached_tokens: tokenCount,
      }),
    ),
  ),
});
type Run = z.infer<typeof runSchema>;
type Failure = NonNullable<RunState["failure"]>;

const ENDED = new Map<string | undefined, RunState["status"]>([
  ["completed", "completed"],
  ["failed", "failed"],
  ["canceled", "canceled"],
  ["cancelled", "canceled"],
]);

const FAILURE_KINDS: Record<Category, Failure["kind"]> = {
  no_traces: "no_traces",
  unreadable: "no_traces",
  transient: "transient",
  judge_parameter: "transient",
  setup: "setup",
  permanent: "permanent",
  inapplicable: "permanent",
};

/** These rows repeat the tokens of the models' own rows. */
const SUBTOTALS = new Set<string | undefined>(["azure_ai_evaluation", "azure_ai_agent_target"]);

function countTokens({ per_model_usage: all = [] }: Run): Pick<RunState, "tokens" | "usage"> {
  const models = all.filter(({ model_name }) => !SUBTOTALS.has(model_name));
  const rows = models.length > 0 ? models : all;
  const usage = rows
    .filter(({ prompt_tokens }) => prompt_tokens > 0)
    .map(({ model_name = "", total_tokens, prompt_tokens: inputTokens, cached_tokens: cachedTokens }) => ({
      [model_name]: { inputTokens, cachedTokens, outputTokens: Math.max(0, total_tokens - inputTokens) },
    }));
  return {
    tokens: sumBy(rows, ({ total_tokens }) => total_tokens),
    ...(usage.length > 0 && { usage: addUsageByModel(usage) }),
  };
}

function parseRunFailure({ error, data_source }: Run): Failure {
  const diagnosis = diagnose(error);
  if (diagnosis) {
    const more = diagnosis.recognised ? "" : ": the run's page in the Foundry portal has the message";
    const kind = FAILURE_KINDS[diagnosis.category];
    const code = diagnosis.code ?? (kind === "transient" ? "judge_unavailable" : undefined);
    return { kind, cause: diagnosis.cause + more, code };
  }
  return data_source?.type?.includes("trace")
    ? {
        kind: "no_traces",
        code: "no_traces",
        cause: "the run failed without a message, as it does when Foundry finds no traces",
      }
    : { kind: "transient", code: "judge_unavailable", cause: "the run failed without a message" };
}

/** Goes by `status` alone: a healthy new run has an `error` too, an object of nulls. */
export function parseRunState(run: Run): RunState {
  const status = ENDED.get(run.status) ?? "running";
  const state = { status, ...countTokens(run), reportUrl: run.report_url ?? null };
  if (status === "completed") return { ...state, rows: run.result_counts?.total };
  return status === "failed" ? { ...state, failure: parseRunFailure(run) } : state;
}

/** Someone deleted the run on purpose, so it is not paid for again. */
const DELETED_RUN: RunState = {
  status: "failed",
  tokens: 0,
  reportUrl: null,
  absent: true,
  failure: { kind: "permanent", cause: "the run was deleted in Foundry before its results were read" },
};

/** Pages are small because each listed run echoes its inline rows. */
const RUNS_PER_PAGE = 10;
const ITEMS_PER_PAGE = 100;

const listedRunSchema = withId.extend({ name: maybeText, created_at: maybe(z.number()) });
type ListedRun = z.infer<typeof listedRunSchema>;

const runPath = ({ evalId, runId }: RunRef): string[] => ["evals", evalId, "runs", runId];

const ifNotFound =
  <Value>(value: Value) =>
  (error: unknown): Value => {
    if (isNotFound(error)) return value;
    throw error;
  };

async function findRuns(client: FoundryClient, evalId: string, name: string, since: number): Promise<string[]> {
  const createdAt = (run: ListedRun | undefined) => (run?.created_at ?? Infinity) * SECOND;
  // Runs are dated in whole seconds.
  const isRecent = (run: ListedRun | undefined) => createdAt(run) + SECOND > since;
  const list = { doing: "list runs", path: ["evals", evalId, "runs"], answer: listedRunSchema };
  const runs: ListedRun[] = [];
  let whole = false;
  for await (const { elements, last } of client.pages({ ...list, query: { order: "desc", limit: RUNS_PER_PAGE } })) {
    runs.push(...elements);
    // Stops at the old runs, but only once the list is seen to be newest first.
    whole = last || (!isRecent(runs.at(-1)) && createdAt(runs[0]) > createdAt(runs.at(-1)));
    if (whole) break;
  }
  const ours = runs.filter((run) => run.name === name && isRecent(run)).reverse();
  if (!whole && ours.length === 0)
    throw new ServiceError("transient", "Foundry could not list runs: it repeats a page.");
  return ours.sort((a, b) => createdAt(a) - createdAt(b) || 0).map(({ id }) => id);
}

const MAX_UNFINISHED_READS = 50;

/**
 * Keeps its place in a list that fails midway, so that a rate limit cannot keep a long list from ever being read. The
 * place is in memory alone, because the items hold users' text.
 */
function outputItemReader(client: FoundryClient) {
  const unfinished = new Map<string, Map<string, OutputItem>>();
  return async (run: RunRef): Promise<OutputItem[]> => {
    const list = { doing: "list a run's results", path: [...runPath(run), "output_items"], answer: outputItemSchema };
    const items = unfinished.get(run.runId) ?? new Map<string, OutputItem>();
    unfinished.set(run.runId, items);
    if (unfinished.size > MAX_UNFINISHED_READS) unfinished.delete(unfinished.keys().next().value!);
    for await (const page of client.pages({ ...list, query: { limit: ITEMS_PER_PAGE } }, [...items.keys()].at(-1)))
      for (const item of page.elements) items.set(item.id, item);
    unfinished.delete(run.runId);
    return [...items.values()];
  };
}

const readRun = (client: FoundryClient, ref: RunRef) =>
  client.get({ doing: "read a run", path: runPath(ref), answer: runSchema }).catch(ifNotFound(null));

/** Taking a 404 for "no results" while the run still holds some would have them all paid for again. */
async function emptyIfRunHasNone(client: FoundryClient, ref: RunRef, error: unknown): Promise<OutputItem[]> {
  if (!isNotFound(error)) throw error;
  const run = await readRun(client, ref);
  if (!run || run.result_counts?.total === 0) return [];
  throw new ServiceError("transient", "Foundry could not list a run's results: HTTP 404, though the run is there.");
}

/** The service has had two routes for this. A run that has ended or is gone is rejected on both. */
async function cancelRun(client: FoundryClient, run: RunRef): Promise<void> {
  for (const path of [runPath(run), [...runPath(run), "cancel"]]) {
    try {
      await client.post({ doing: "cancel a run", path, answer: z.unknown() });
      return;
    } catch (error) {
      if (!(error instanceof Rejection && (error.kind === "permanent" || [404, 409].includes(error.status))))
        throw error;
    }
  }
  const left = await readRun(client, run);
  if (left && !ENDED.has(left.status))
    throw new ServiceError("transient", "Foundry refused to cancel a run that is still going.");
}

export function foundryApi({ state, ...project }: Project & { state: Store }): FoundryApi {
  const client = foundryClient(project);
  const cache = evalCache(state, project.endpoint);
  const evals = evalDefinitions(client, cache);
  const listOutputItems = outputItemReader(client);

  return {
    define: (agent, batch) => evals.define(agent, batch),

    async start(request) {
      const call = {
        doing: "start a run",
        paid: true,
        quotable: request.batch.sentAs !== "inline" && request.agent.storeContent,
        path: ["evals", request.evalId, "runs"],
        body: buildRunBody(request),
        answer: withId,
        signal: client.deadline(),
      };
      try {
        return (await client.post(call)).id;
      } catch (error) {
        if (!(error instanceof Rejection) || error.kind === "indeterminate") throw error;
        const reason = await evals.outdatedBy(error, request, call.signal);
        throw reason
          ? new ServiceError("transient", `${reason}; a new eval will be made.`, { code: "outdated_eval" })
          : error;
      }
    },

    find: (evalId, name, since) => findRuns(client, evalId, name, since).catch(ifNotFound([])),

    async poll(ref) {
      const run = await readRun(client, ref);
      if (!run) return DELETED_RUN;
      if (diagnose(run.error)?.category === "judge_parameter") await cache.useJudgeParameter("deployment_name");
      return parseRunState(run);
    },

    async collect(run, agent, batch, rows = 0) {
      const items = await listOutputItems(run).catch((error: unknown) => emptyIfRunHasNone(client, run, error));
      if (items.length < rows) {
        const message = `Foundry listed ${items.length} of a run's ${rows} results.`;
        throw new ServiceError("transient", message, { code: "incomplete_results" });
      }
      if (wantsDeploymentName(items, agent, batch)) await cache.useJudgeParameter("deployment_name");
      return joinOutputItems(items, agent, batch);
    },

    cancel: (run) => cancelRun(client, run),
    remove: (run) => deleteRun(project, run),
    listUnavailable: (now) => cache.listUnavailable(now),
    markUnavailable: (names, now) => cache.markUnavailable(names, now),
  };
}

/** Lists one eval, which is free. Throws a `ServiceError` that says how to fix the endpoint, token or role. */
export async function checkProject(project: Project): Promise<void> {
  await listEvals(foundryClient(project), 1);
}

/** What the safety service calls the ability behind an evaluator. The other safety evaluators need "content harm". */
const CAPABILITIES = new Map([
  ["builtin.protected_material", "protected material"],
  ["builtin.code_vulnerability", "code vulnerability"],
  ["builtin.indirect_attack", "xpia"],
]);

/**
 * The safety evaluators that the project's region does not offer. It is the free question that Microsoft's own
 * evaluators ask first. The route is not documented, so a failure to answer is taken to mean nothing.
 */
export async function findUnavailable(project: Project, evaluators: Agent["evaluators"]): Promise<Agent["evaluators"]> {
  const safety = evaluators.filter((setting) => findBuiltIn(setting)?.kind === "safety");
  if (safety.length === 0) return [];
  const call = {
    doing: "list its safety evaluators",
    outsideOpenAi: true,
    path: ["evaluations", "checkannotation"],
    query: { "api-version": "2025-11-15-preview" },
    answer: z.array(z.string()),
  };
  const offered = await foundryClient(project)
    .get(call)
    .catch(() => undefined);
  return safety.filter(
    (setting) => offered?.includes(CAPABILITIES.get(builtInName(setting)) ?? "content harm") === false,
  );
}

/** Deletes a run with its rows and results. One that is gone already is no failure. */
export async function deleteRun(project: Project, run: RunRef): Promise<void> {
  const call = { doing: `delete the run ${run.runId}`, path: runPath(run), answer: z.unknown() };
  await foundryClient(project).delete(call).catch(ifNotFound(undefined));
}
