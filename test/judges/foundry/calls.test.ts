import { describe, expect, onTestFinished, test, vi } from "vitest";
import { checkProject } from "../../../src/judges/foundry/api.ts";
import { HOUR, MINUTE } from "../../../src/util/time.ts";
import { serve } from "../../stand-ins/loopback.ts";
import { anAgent } from "../../support/builders.ts";
import { catchFailure, NOW, setUp } from "./harness.ts";

const SHORT_DEADLINE_MS = 300;

describe("starting a run", () => {
  test.each([
    [{ status: 500 }, "indeterminate"],
    [{ status: 503, headers: { "retry-after": "1", "x-should-retry": "true" } }, "indeterminate"],
    [{ status: 408 }, "indeterminate"],
    [{ status: 409 }, "indeterminate"],
    [{ status: 201 }, "indeterminate"],
    [{ answer: "lost" }, "indeterminate"],
    [{ status: 429 }, "transient"],
    [{ status: 401 }, "setup"],
    [{ status: 403 }, "setup"],
    [{ status: 307, headers: { location: "/elsewhere" } }, "setup"],
    [{ status: 404, error: { code: "DeploymentNotFound" } }, "setup"],
    [{ status: 400, error: { code: "EvalValidationFailed" } }, "permanent"],
    [{ status: 413 }, "permanent"],
  ])("%j is %s, after one POST", async (fault, kind) => {
    const { foundry, judge, requestFor } = await setUp();
    const request = await requestFor();
    foundry.requests.length = 0;
    foundry.inject({ on: "createRun", ...fault });
    expect(await catchFailure(judge.start(request))).toMatchObject({ name: "ServiceError", kind });
    expect(foundry.requests.filter(({ method }) => method === "POST")).toHaveLength(1);
  });

  test.each(["never", "stalled"])("an answer that is %s ends at the deadline, as indeterminate", async (answer) => {
    const { foundry, newJudge, requestFor } = await setUp();
    const request = await requestFor();
    foundry.inject({ answer });
    const failure = await catchFailure(newJudge({ deadlineMs: SHORT_DEADLINE_MS }).start(request));
    expect(failure).toMatchObject({ kind: "indeterminate", message: expect.stringContaining("deadline") });
  });

  test.each([
    [{ "retry-after": "3600" }, HOUR],
    [{ "retry-after": "999999999" }, HOUR],
    [{ "retry-after": "Fri, 01 Jan 2058 00:00:00 GMT" }, HOUR],
    [{ "retry-after-ms": "1e999" }, HOUR],
    [{ "retry-after": "2", "retry-after-ms": "1500" }, 1500],
    [{ "retry-after": "Mon, 01 Jan 2001 00:00:00 GMT" }, 0],
    [{ "retry-after": "soon" }, undefined],
  ])("the wait of %j is passed on, not slept", async (headers, retryAfterMs) => {
    const { foundry, start } = await setUp();
    foundry.inject({ on: "createRun", status: 429, headers });
    expect(await catchFailure(start())).toMatchObject({ kind: "transient", retryAfterMs });
  });

  test("a missing role, which comes as HTTP 400, is a set-up fault that names it", async () => {
    const { start } = await setUp({ missingRole: true });
    const message = expect.stringMatching(/UnauthorizedUserAction.*Foundry User.*request [\da-f-]{36}/);
    expect(await catchFailure(start())).toMatchObject({ kind: "setup", message });
  });

  test("a refused connection has started nothing", async () => {
    const { newJudge, requestFor } = await setUp();
    const closed = await serve(() => {});
    await closed.close();
    const failure = await catchFailure(
      newJudge({ endpoint: `${closed.url}/api/projects/test` }).start(await requestFor()),
    );
    expect(failure).toMatchObject({ kind: "transient", message: expect.stringContaining("ECONNREFUSED") });
  });

  test.each([
    ["fails", () => Promise.reject(new Error("Not signed in")), "setup"],
    ["never comes", () => new Promise(() => {}), "transient"],
  ])("a token that %s has started nothing", async (_, getToken, kind) => {
    const { newJudge, requestFor, callsTo } = await setUp();
    const judge = newJudge({ credential: { getToken }, deadlineMs: SHORT_DEADLINE_MS });
    expect((await catchFailure(judge.start(await requestFor()))).kind).toBe(kind);
    expect(callsTo("createRun")).toEqual([]);
  });
});

describe("finding a run", () => {
  /** 119 runs of other names, an hour apart, the newest an hour ago. */
  async function crowded(options) {
    const all = await setUp(options);
    const { run, request } = await all.start();
    const [first] = all.foundry.runs.splice(0);
    for (let n = 119; n > 0; n--)
      all.foundry.runs.push({ ...first, id: `old_${n}`, name: `${n}`, madeAt: NOW - n * HOUR });
    return { ...all, request, evalId: run.evalId };
  }

  test.each([
    [false, 1],
    [true, 12],
  ])("a run whose answer was lost is found as the last of 120 (order ignored: %s)", async (ignoresOrder, pages) => {
    const { foundry, judge, request, evalId, callsTo } = await crowded({ ignoresOrder });
    foundry.inject({ answer: "lost" });
    await catchFailure(judge.start(request));
    expect(await judge.find(evalId, "ours", NOW)).toEqual([foundry.runs[119].id]);
    expect(callsTo("listRuns")).toHaveLength(pages);
  });

  test("duplicates come oldest first, those of the same second too, and an old run of the name is left out", async () => {
    const { foundry, judge, requestFor } = await setUp();
    const request = await requestFor();
    const ids = [];
    for (const age of [HOUR, 0, 0, -MINUTE]) {
      foundry.options.now = () => NOW - age;
      ids.push(await judge.start(request));
    }
    expect(await judge.find(request.evalId, "ours", NOW + 500)).toEqual(ids.slice(1));
  });

  test("a lagging list shows the run on a later look", async () => {
    const { foundry, judge, start } = await setUp({ listLagMs: 5000 });
    const { run } = await start();
    expect(await judge.find(run.evalId, "ours", NOW)).toEqual([]);
    foundry.options.now = () => NOW + 5000;
    expect(await judge.find(run.evalId, "ours", NOW)).toEqual([run.runId]);
  });

  test("a list that repeats its first page is never taken to prove the run absent", async () => {
    const { foundry, judge, evalId } = await crowded({ ignoresOrder: true });
    foundry.options.repeatsPage = true;
    expect((await catchFailure(judge.find(evalId, "ours", NOW))).kind).toBe("transient");
  });
});

test.each([{ status: 500 }, { answer: "lost" }, { answer: "stalled" }, { answer: "never" }])(
  "a read that meets %j can simply be tried again",
  async (fault) => {
    const { foundry, newJudge, start } = await setUp();
    const { run, request } = await start();
    const judge = newJudge({ deadlineMs: SHORT_DEADLINE_MS });
    foundry.inject({ ...fault, times: 3 });
    const reads = [
      judge.poll(run),
      judge.collect(run, request.agent, request.batch),
      judge.find(run.evalId, "ours", NOW),
    ];
    expect((await Promise.all(reads.map(catchFailure))).map(({ kind }) => kind)).toEqual([
      "transient",
      "transient",
      "transient",
    ]);
  },
);

test("OPENAI_* variables change no address, header or log, and are left as they were", async () => {
  const elsewhere = await serve((_, response) => response.writeHead(500).end());
  const logs = (["debug", "info", "log"] as const).map((level) => vi.spyOn(console, level));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    vi.restoreAllMocks();
    return elsewhere.close();
  });
  vi.stubEnv("OPENAI_BASE_URL", elsewhere.url);
  vi.stubEnv("OPENAI_LOG", "debug");
  vi.stubEnv("OPENAI_CUSTOM_HEADERS", "x-own: foreign\nnot a name: foreign");
  for (const name of ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"]) vi.stubEnv(`OPENAI_${name}`, "foreign");

  const { foundry, judgeAll } = await setUp();

  expect(await judgeAll(anAgent({ mode: "inline" }))).toHaveLength(1);
  expect(JSON.stringify(foundry.requests)).not.toContain("foreign");
  for (const log of logs) expect(log).not.toHaveBeenCalled();
  expect(process.env.OPENAI_CUSTOM_HEADERS).toContain("x-own");
});

describe("checkProject", () => {
  test("only reads, and takes an endpoint with a trailing slash", async () => {
    const { foundry, project } = await setUp();
    await checkProject({ ...project, endpoint: `${project.endpoint}/` });
    expect(foundry.requests.map(({ route, status }) => [route, status])).toEqual([["listEvals", 200]]);
  });

  test("names the setting for a wrong project, and the role for a forbidden one", async () => {
    const { foundry, project } = await setUp();
    await expect(checkProject({ ...project, endpoint: `${project.endpoint}2` })).rejects.toThrow(
      "AZURE_AI_PROJECT_ENDPOINT",
    );
    foundry.inject({ status: 403 });
    await expect(checkProject(project)).rejects.toThrow("Foundry User");
  });
});
