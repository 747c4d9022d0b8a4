import { createHash, randomBytes, randomUUID } from "node:crypto";
import { resultsOf } from "./evaluators.ts";
import { rowsOf } from "./rows.ts";
import * as validation from "./validation.ts";

const { checked, Refusal, missingDeploymentName } = validation;

export const TOKENS_PER_RESULT = 100;

const NO_ERROR = { code: null, message: null, correlation_id: null, inner_error: null };
const NOTHING_FOUND = {
  failed: { error: { code: "UserError", message: "No trace data found for the given filter." } },
  silent: { error: NO_ERROR },
};

const newId = (prefix) => `${prefix}_${randomBytes(16).toString("hex")}`;
const notFound = (what) => new Refusal(404, { code: "NotFound", message: `${what} was not found.` });
const scrambled = (rows) =>
  rows
    .map((row, n) => ({ row, key: createHash("sha1").update(String(n)).digest("hex") }))
    .sort((a, b) => (a.key < b.key ? -1 : 1))
    .map(({ row }) => row);

/** Evals and runs, and what each route does to them. `evals` and `runs` hold requests as they were sent. */
export function foundryService(options) {
  const evals = [];
  const runs = [];
  const seconds = () => Math.floor(options.now() / 1000);

  function evalOf(id) {
    const found = evals.find((each) => each.id === id && !each.deleted);
    if (!found) throw notFound(`Eval ${id}`);
    return found;
  }

  function runOf({ evalId, runId }) {
    const found = runs.find((run) => run.id === runId && run.eval_id === evalOf(evalId).id && !run.deleted);
    if (!found) throw notFound(`Run ${runId}`);
    return found;
  }

  function page(elements, query, view = (element) => element) {
    const { after, limit = 20, order } = checked(validation.pageQuerySchema, query);
    const ordered = order === "desc" && !options.ignoresOrder ? elements.toReversed() : elements;
    const start = after && !options.repeatsPage ? ordered.findIndex(({ id }) => id === after) + 1 : 0;
    if (after && options.emptiesPages) return { data: [], first_id: null, last_id: null, has_more: true };
    const data = ordered.slice(start, start + Math.min(Number(limit), options.pageSize));
    const has_more = options.repeatsPage || start + data.length < ordered.length;
    return { data: data.map(view), first_id: data[0]?.id ?? null, last_id: data.at(-1)?.id ?? null, has_more };
  }

  function insistOnDeploymentName(stage, definition) {
    const error = options.demandsDeploymentName === stage && missingDeploymentName(definition);
    if (error) throw new Refusal(400, error);
  }

  function itemsOf(run, { testing_criteria }) {
    const about = (item) => ({ traceId: item.trace_id ?? item.row_key, responseId: item.response_id, item, run });
    const rows = rowsOf(run.data_source, options, run.madeAt).filter((item) => !options.dropsRow(about(item)));
    return (options.shuffles ? scrambled(rows) : rows).map((item, n) => ({
      object: "eval.run.output_item",
      id: String(n + 1),
      run_id: run.id,
      eval_id: run.eval_id,
      created_at: seconds(),
      status: "completed",
      datasource_item_id: n,
      datasource_item: item,
      sample: { error: null, input: [], output: [], usage: null },
      results: testing_criteria.flatMap((criterion) =>
        resultsOf(criterion, item, (evaluator) => options.verdict({ ...about(item), evaluator }), options.capabilities),
      ),
    }));
  }

  function finish(run) {
    const definition = evalOf(run.eval_id);
    const error =
      (definition.testing_criteria.length === 0 && { code: "ArgumentInvalid", message: "No criteria." }) ||
      (options.demandsDeploymentName === "failed run" && missingDeploymentName(definition)) ||
      options.failsRun(run);
    if (error) return Object.assign(run, { status: "failed", error });
    const items = itemsOf(run, definition);
    const empty = items.length === 0 && run.data_source.type.includes("trace") && NOTHING_FOUND[options.whenNoTraces];
    Object.assign(run, empty ? { status: "failed", ...empty } : { status: "completed", error: null, items });
  }

  function viewOfRun({ items, polls, madeAt, ...run }) {
    const total_tokens = TOKENS_PER_RESULT * items.flatMap((item) => item.results).length;
    const failed = items.filter((item) => item.results.some((result) => result.passed === false)).length;
    const counts = { total: items.length, passed: items.length - failed, failed };
    const done = run.status === "completed";
    return {
      object: "eval.run",
      ...run,
      created_at: Math.floor(madeAt / 1000),
      model: null,
      metadata: polls > 0 ? { ...run.metadata, trigger_type: "oneoff" } : null,
      report_url: polls > 0 ? `https://ai.azure.com/evaluations/${run.id}` : null,
      result_counts: done ? { ...counts, errored: 0, skipped: 0 } : counts,
      per_model_usage: done
        ? ["judge", "azure_ai_evaluation"].map((model_name) => ({
            model_name,
            total_tokens,
            prompt_tokens: Math.floor(0.9 * total_tokens),
          }))
        : [],
    };
  }

  const viewOfEval = ({ data_source_config: config, testing_criteria, ...rest }) => ({
    object: "eval",
    ...rest,
    data_source_config: config.item_schema
      ? { ...config, item_schema: {}, schema: { item: config.item_schema } }
      : config,
    testing_criteria: testing_criteria.map((criterion) => ({ ...criterion, id: `${criterion.name}_${randomUUID()}` })),
  });

  const isOver = ({ status }) => ["completed", "failed", "canceled"].includes(status);

  const routes = {
    createEval({ body }) {
      validation.checkCriteria(checked(validation.evalSchema, body), options.registered);
      insistOnDeploymentName("eval", body);
      evals.push({ ...body, id: newId("eval"), created_at: seconds() });
      return viewOfEval(evals.at(-1));
    },
    listEvals: ({ query }) =>
      page(
        evals.filter(({ deleted }) => !deleted),
        query,
        viewOfEval,
      ),
    getEval: ({ evalId }) => viewOfEval(evalOf(evalId)),
    createRun({ evalId, body }) {
      const definition = evalOf(evalId);
      validation.checkRunFitsEval(checked(validation.runSchemaFor(options.traceSourceType), body), definition);
      insistOnDeploymentName("run", definition);
      const fresh = { status: "queued", error: NO_ERROR, items: [], polls: 0, madeAt: options.now() };
      runs.push({ ...body, id: newId("evalrun"), eval_id: evalId, ...fresh });
      return viewOfRun(runs.at(-1));
    },
    listRuns({ evalId, query }) {
      const { id } = evalOf(evalId);
      const isListed = (run) => run.eval_id === id && !run.deleted && options.now() >= run.madeAt + options.listLagMs;
      return page(runs.filter(isListed), query, viewOfRun);
    },
    getRun(request) {
      const run = runOf(request);
      run.polls++;
      if (!isOver(run)) run.status = options.runningStatus;
      if (!isOver(run) && run.polls >= options.polls) finish(run);
      return viewOfRun(run);
    },
    cancelRun(request) {
      const run = runOf(request);
      // With a body, the run's own route is an update.
      if (request.body !== undefined && !request.path.endsWith("/cancel")) return viewOfRun(run);
      if (isOver(run)) throw new Refusal(400, { code: "UserError", message: "The run has already ended." });
      return viewOfRun(Object.assign(run, { status: "canceled" }));
    },
    removeRun: (request) => ({ deleted: Object.assign(runOf(request), { deleted: true }).deleted }),
    listCapabilities: () => options.capabilities,
    listItems: (request) => page(runOf(request).items, request.query),
  };

  return {
    evals,
    runs,
    routes,
    deleteEval: (id) => void (evalOf(id).deleted = true),
    deleteRun: (id) => void (runs.find((run) => run.id === id).deleted = true),
  };
}
