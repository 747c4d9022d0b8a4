// The routes under /api/agents/:agent. Each checks its input, and leaves the work to the library.
import { Hono, type HonoRequest } from "hono";
import * as z from "zod";
import type { Context } from "../commands/context.ts";
import { ignoreIssue, issues, mergeIssues, renameIssue } from "../commands/issues.ts";
import { storeLabelRows } from "../commands/label.ts";
import {
  checkPeriod,
  listCurrentSeries,
  listOf,
  oneOf,
  parseOptions,
  periodOptions,
  text,
  whereOptions,
} from "../commands/options.ts";
import { openReview } from "../commands/review.ts";
import { show, UnknownPickError } from "../commands/show.ts";
import { resolveWhere } from "../commands/where.ts";
import { wholeNumber } from "../config/agent.ts";
import { parseIfNumeric } from "../config/environment.ts";
import { calibrateAgent } from "../labels/calibrate.ts";
import { OUTCOMES, PURPOSES } from "../model/results.ts";
import { toCalibrationView } from "../report/findings.ts";
import { readIssueDetails } from "../report/issue-details.ts";
import type { Session } from "../report/model.ts";
import { chartSlice, type PickSource, readExample, searchPicks } from "../report/picks.ts";
import { hasRuns, type Period } from "../results/repository.ts";
import type { Where } from "../results/where.ts";
import { UsageError } from "../util/errors.ts";
import { createRunCache } from "./cache.ts";
import { refuse } from "./guards.ts";

export interface Variables {
  session: Session;
}

const numberInQuery = (least: number, most: number) =>
  z.preprocess((value) => (typeof value === "string" ? parseIfNumeric(value) : value), wholeNumber(least, most));

const sliceOptions = z.object({ ...periodOptions, ...whereOptions });
const scopeOptions = sliceOptions.extend({ purpose: oneOf(PURPOSES).optional(), run: text.optional() });
const issueOptions = scopeOptions.omit({ where: true });
const pickOptions = scopeOptions.extend({
  q: text.max(500, { error: "at most 500 characters" }).optional(),
  outcome: oneOf(OUTCOMES).optional(),
  evaluator: listOf(text),
  offset: numberInQuery(0, 1e9).default(0),
  limit: numberInQuery(0, 1000).default(50),
});
const drawOptions = sliceOptions.extend({ count: numberInQuery(1, 200).default(50) });
const labelOptions = z.object({
  traceId: text,
  evaluator: text,
  label: oneOf(["pass", "fail"]),
  note: text.nullish(),
  run: text.optional(),
  /** The person saw the verdict, so the label stays out of the corrected rate even if a review drew its pick. */
  volunteered: z.boolean({ error: "true or false" }).optional(),
});

const NO_SUCH_PICK = "No stored pick has that id. Its trace was not picked, or retention has deleted its run.";

function explainUnknown(error: unknown): never {
  throw error instanceof UnknownPickError ? refuse(404, NO_SUCH_PICK) : error;
}

const LISTS = ["where", "evaluator"];

/** A parameter that is empty counts as absent, as when a form's field is left blank. */
const readQuery = (request: HonoRequest) =>
  Object.fromEntries(
    Object.entries(request.queries()).flatMap(([name, all]) => {
      const values = all.filter(Boolean);
      return values.length > 0 ? [[name, LISTS.includes(name) ? values : values.at(-1)]] : [];
    }),
  );

const readBody = (request: HonoRequest): Promise<unknown> =>
  request.json().catch(() => Promise.reject(new UsageError("The request's body is not JSON.")));

export function createAgentRoutes(context: Context) {
  const routes = new Hono<{ Variables: Variables & { agent: string; source: PickSource } }>();
  let openCache: ReturnType<typeof createRunCache> | undefined;

  async function parseScope<Schema extends z.ZodObject>(schema: Schema, given: unknown) {
    const options = parseOptions(schema, given) as z.output<Schema> & Period & { where?: Where };
    checkPeriod(options);
    return { ...options, where: await resolveWhere(context, options.where) };
  }

  routes.use(async (c, next) => {
    const agent = c.req.param("agent")!;
    const source = await (openCache ??= createRunCache(context.stores().results))(agent);
    if (!source.hasRollups && !(await hasRuns(source.results, agent)))
      throw refuse(404, `There are no stored results for "${agent}".`);
    c.set("agent", agent);
    c.set("source", source);
    await next();
  });

  routes.get("/picks", async ({ req, json, var: { agent, source } }) =>
    json(await searchPicks(source, { agent, ...(await parseScope(pickOptions, readQuery(req))) })),
  );

  /** The whole results, with the listing of runs taken from memory. */
  const withText = ({ results }: PickSource) => ({ ...context.stores().results, list: results.list.bind(results) });

  routes.get("/picks/:id", async ({ req, json, var: { agent, source } }) => {
    const stores = () => ({ ...context.stores(), results: withText(source) });
    // The traces hold what `redact` and `storeContent` kept out of the results, so the app never reads them.
    return json(
      await show({ ...context, stores }, req.param("id"), { agent: [agent], storedOnly: true }).catch(explainUnknown),
    );
  });

  routes.get("/picks/:id/page", async ({ req, json, var: { agent, source } }) => {
    const example = await readExample(withText(source), agent, req.param("id"), req.query("run"));
    if (!example) throw refuse(404, NO_SUCH_PICK);
    return json(example);
  });

  routes.get("/trend", async ({ req, json, var: { agent, source } }) =>
    json(await chartSlice(source.results, { agent, ...(await parseScope(scopeOptions, readQuery(req))) })),
  );

  routes.get("/issues", async ({ req, json, var: { agent, source } }) => {
    const stores = () => ({ ...context.stores(), results: source.results });
    return json((await issues({ ...context, stores }, { ...readQuery(req), agent: [agent] }))[0]);
  });

  routes.get("/issues/:id", async ({ req, json, var: { agent, source } }) => {
    const scope = { agent, ...(await parseScope(issueOptions, readQuery(req))) };
    const view = await readIssueDetails(source.results, scope, req.param("id"));
    if (!view) throw refuse(404, `${agent} has no issue "${req.param("id")}".`);
    return json(view);
  });

  for (const [name, change] of Object.entries({ rename: renameIssue, merge: mergeIssues, ignore: ignoreIssue })) {
    routes.post(`/issues/:id/${name}`, async ({ req, json, var: { agent } }) => {
      // The library checks the options, as it does those of the command line.
      const options = { ...((await readBody(req)) as object), agent: [agent], id: req.param("id") };
      return json(await change(context, options as never));
    });
  }

  routes.get("/calibration", async ({ req, json, var: { agent, source } }) => {
    const scope = await parseScope(sliceOptions, readQuery(req));
    const all = await calibrateAgent(source.results, agent, scope, listCurrentSeries(context.env, agent));
    return json(all.filter(({ labelled }) => labelled > 0).map(toCalibrationView));
  });

  routes.on(["GET", "POST"], "/review", async ({ req, json, var: { agent, source, session } }) => {
    const isDraw = req.method === "POST";
    const options = await parseScope(drawOptions, isDraw ? await readBody(req) : readQuery(req));
    return json(await openReview(context, source.results, { ...options, agent, author: session.user, isDraw }));
  });

  routes.post("/labels", async ({ req, json, var: { agent, session } }) => {
    const rows = [await readBody(req)].flat().map((given, index) => {
      const { note, ...row } = parseOptions(labelOptions, given);
      return { ...row, note: note ?? "", agent, author: session.user, place: `Label ${index + 1}` };
    });
    return json(await storeLabelRows(context, rows));
  });

  return routes;
}
