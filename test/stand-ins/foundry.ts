import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { answerGrouping } from "./chat.ts";
import { foundryService } from "./foundry/service.ts";
import { Refusal } from "./foundry/validation.ts";
import { sendJson, serve } from "./loopback.ts";
import { audienceOf } from "./token.ts";

export { TOKENS_PER_RESULT } from "./foundry/service.ts";

const PROJECT = "/api/projects/test";

/** Each can be changed while the stand-in runs, through `foundry.options`. */
const DEFAULTS = {
  /**
   * `({ traceId, responseId, item, evaluator, run })` gives "passed", "failed", a boolean, "skipped", "errored" (a
   * transient cause), "throttled" (the judge model's rate limit), "rejected" (a permanent one), "unscored", "absent", a result's own fields, or a list of these for
   * several metrics. For an inline row, `traceId` is its `row_key`.
   */
  verdict: () => "passed",
  /**
   * The traces that it can find: ids, `{ traceId, startedAt?, agentId?, spanIds?, spans?, userText?, answer? }` (an
   * interaction will do), or a function of the id. By default any id, and none by agent.
   */
  traces: undefined,
  /** Likewise: ids, `{ responseId, userText?, answer? }`, or a function. */
  responses: undefined,
  /** Evaluators registered in the project. */
  registered: [],
  /** The poll that finds a run finished; Infinity for never. */
  polls: 1,
  runningStatus: "in_progress",
  /** A trace run that finds nothing is "failed", "silent" (failed without a message) or "completed". */
  whenNoTraces: "failed",
  /** Gives the error with which a run fails, if it does. */
  failsRun: () => undefined,
  /** Takes what `verdict` takes, but for the evaluator. */
  dropsRow: () => false,
  /** Refuses the parameter `model` at "eval" or "run" creation, or with a "failed run". */
  demandsDeploymentName: undefined,
  missingRole: false,
  traceSourceType: "azure_ai_trace_data_source",
  listLagMs: 0,
  pageSize: 100,
  shuffles: false,
  repeatsPage: false,
  /** Every page after the first is empty, and says that there are more. */
  emptiesPages: false,
  /** What the safety service offers in the project's region. */
  capabilities: ["content harm", "protected material", "code vulnerability", "xpia"],
  ignoresOrder: false,
  /** Groups failures, as in the chat stand-in. */
  group: undefined,
  now: () => Date.now(),
  /** Awaited with the entry of `requests`: before the request takes effect, and after that but before its answer. */
  before: async () => {},
  after: async () => {},
};

const ROUTES = [
  ["POST /evals", "createEval", 201],
  ["GET /evals", "listEvals"],
  ["GET /evals/:evalId", "getEval"],
  ["POST /evals/:evalId/runs", "createRun", 201],
  ["GET /evals/:evalId/runs", "listRuns"],
  ["GET /evals/:evalId/runs/:runId", "getRun"],
  ["DELETE /evals/:evalId/runs/:runId", "removeRun"],
  ["POST /evals/:evalId/runs/:runId(/cancel)?", "cancelRun"],
  ["GET /evals/:evalId/runs/:runId/output_items", "listItems"],
].map(([route, name, status = 200]) => {
  const pattern = route.replace(" ", ` ${PROJECT}/openai/v1`).replace(/:(\w+)/g, "(?<$1>\\w+)");
  return { name, status, pattern: new RegExp(`^${pattern}$`) };
});
ROUTES.push({
  name: "listCapabilities",
  status: 200,
  pattern: new RegExp(`^GET ${PROJECT}/evaluations/checkannotation$`),
});

const NO_ROLE = { code: "UserError", message: "Not allowed.", innerError: { code: "UnauthorizedUserAction" } };

/** Foundry's evals API on a loopback port. It refuses what it does not know. */
export async function startFoundry(given = {}) {
  const unknown = Object.keys(given).find((key) => !(key in DEFAULTS));
  if (unknown) throw new Error(`The Foundry stand-in has no option ${unknown}`);
  const options = { ...DEFAULTS, ...Object.fromEntries(Object.entries(given).filter(([, v]) => v !== undefined)) };
  const { routes, ...service } = foundryService(options);
  const requests = [];
  const faults = [];

  function perform(request, route, audience) {
    try {
      if (audience?.replace(/\/$/, "") !== "https://ai.azure.com") {
        throw new Refusal(401, { code: "Unauthorized", message: "The token is missing, or for another audience." });
      }
      if (!route) throw new Refusal(404, { code: "ResourceNotFound", message: "The project does not exist." });
      if ("api-version" in request.query === request.path.includes("/openai/v1/"))
        throw new Refusal(400, { code: "BadRequest", message: "Only routes outside /openai/v1 take an api-version." });
      if (options.missingRole && route.name === "createRun") throw new Refusal(400, NO_ROLE);
      return { status: route.status, body: routes[route.name](request) };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { status: error.status, body: { error: error.error } };
    }
  }

  /** The account serves its deployments beside its projects. */
  function completeChat(incoming, { messages }, response) {
    if (audienceOf(incoming)?.replace(/\/$/, "") !== "https://ai.azure.com") return sendJson(response, 401, {});
    const content = answerGrouping(messages.at(-1).content, options.group);
    sendJson(response, 200, { choices: [{ finish_reason: "stop", message: { content } }] });
  }

  async function handle(incoming, response) {
    const sent = await text(incoming).catch(() => undefined);
    if (sent === undefined) return;
    const { pathname: path, searchParams } = new URL(incoming.url, "http://127.0.0.1");
    if (path === "/openai/v1/chat/completions") return completeChat(incoming, JSON.parse(sent), response);
    const line = `${incoming.method} ${path}`;
    const route = ROUTES.find(({ pattern }) => pattern.test(line));
    const request = {
      route: route?.name,
      method: incoming.method,
      path,
      ...route?.pattern.exec(line).groups,
      query: Object.fromEntries(searchParams),
      headers: incoming.headers,
      body: sent ? JSON.parse(sent) : undefined,
    };
    requests.push(request);
    await options.before(request);

    const fault = faults.find(({ on, times }) => times > 0 && (on === undefined || on === request.route)) ?? {};
    fault.times--;
    const takesEffect = fault.takesEffect ?? !(fault.status || fault.answer === "never");
    const performed = takesEffect ? perform(request, route, audienceOf(incoming)) : {};
    const { status, body } = fault.status ? { status: fault.status, body: { error: fault.error } } : performed;
    request.status = status;
    await options.after(request);

    if (fault.answer === "lost") response.destroy();
    else if (fault.answer === "html")
      response.writeHead(status, { "content-type": "text/html" }).end("<h1>Not found</h1>");
    else if (fault.answer === "stalled") response.writeHead(status, { "content-type": "application/json" }).write("{");
    else if (fault.answer !== "never")
      sendJson(response, status, body, { "apim-request-id": randomUUID(), ...fault.headers });
  }

  const server = await serve(handle);
  return {
    endpoint: server.url + PROJECT,
    ...service,
    requests,
    options,
    /**
     * Spoils the next `times` requests to the route `on` (a name in ROUTES; left out, any): with an error
     * (`{ status, error?, headers? }`) or by `answer`: "lost", "stalled" (in the body), "html" (a gateway's page) or "never". A lost or stalled
     * request takes effect and the others do not, unless `takesEffect` says otherwise.
     */
    inject: (fault) => void faults.push({ times: 1, ...fault }),
    close: () => server.close(),
  };
}
