import { describe, expect, it } from "vitest";
import { logsSource } from "../../../src/traces/sources/logs/logs-source.ts";
import { ServiceError } from "../../../src/util/errors.ts";
import { agentSpans, anAgentSpan, isFetch, startLogsSource, scanSource } from "./support.ts";

async function logsWithTraces(count, settings = {}, sourceOptions = {}) {
  const logs = await startLogsSource(settings, sourceOptions);
  logs.api.addSpans(agentSpans(count), { content: "pointer" });
  return logs;
}

const catchFailure = (scanning) =>
  scanning.then(
    () => expect.unreachable(),
    (error) => error,
  );
const QUERIES = [0, 1, 2];

describe("a partial result", () => {
  it.each(["partial", "too_large"])("of any one query changes nothing (%s)", async (fault) => {
    const { api, scan } = await logsWithTraces(5);
    const whole = await scan({ maxPool: 4 });
    for (const nth of QUERIES) {
      const before = api.requests.length;
      api.fail(fault, { times: 1, when: () => api.requests.length === before + nth + 1 });
      expect(await scan({ maxPool: 4 })).toEqual(whole);
      expect(api.requests.length - before).toBeGreaterThan(QUERIES.length);
    }
  });

  it("leads to smaller queries, until each fits", async () => {
    const { api, scan } = await logsWithTraces(12);
    const whole = await scan({ maxPool: 10 });
    api.settings.maxRows = 5;
    expect(await scan({ maxPool: 10 })).toEqual(whole);
  });

  it.each([
    ["partial", () => true],
    ["too_large", () => true],
    ["partial", isFetch],
    ["too_large", isFetch],
  ])("that never ends is a failure, not a smaller pool (%#)", async (fault, when) => {
    const { api, scan } = await logsWithTraces(4);
    api.fail(fault, { when });
    const error = await catchFailure(scan({ maxPool: 16 }));
    expect(error).toMatchObject({ kind: "transient", message: expect.stringContaining("partial result") });
    expect(api.requests.length).toBeLessThan(10);
  });
});

describe("a table on the Basic plan", () => {
  it("costs only the events if it is the traces table, and one refused query", async () => {
    const { api, scan } = await logsWithTraces(3);
    const whole = await scan();
    api.settings.basicTables = ["traces"];
    expect(await scan()).toEqual({ ...whole, notes: [expect.stringMatching(/AppTraces.*Analytics plan/)] });
    expect(api.requests.filter(({ status }) => status === 400)).toHaveLength(1);
  });

  it("is not taken for the traces table if it is the content table", async () => {
    const { scan } = await logsWithTraces(3, { basicTables: ["genAIContent"] });
    expect(await scan()).toMatchObject({
      found: 3,
      notes: [
        expect.stringContaining("gave no rows"),
        expect.stringMatching(/^The table AppGenAIContent.*Analytics plan/),
      ],
    });
  });

  it("is named as the cause, and no role, if it holds the spans", async () => {
    const { scan } = await logsWithTraces(1, { basicTables: ["dependencies"] });
    const error = await catchFailure(scan());
    expect(error).toMatchObject({ kind: "setup", code: "wrong_table_plan" });
    expect(error.message).not.toContain("role");
  });
});

describe("a setup failure", () => {
  it("names the role on 403, and is not tried again", async () => {
    const { api, scan } = await logsWithTraces(1);
    api.fail({ status: 403 });
    expect(await catchFailure(scan())).toMatchObject({
      kind: "setup",
      code: "needs_logs_reader",
      message: expect.stringContaining("Log Analytics Reader"),
    });
    expect(api.requests).toHaveLength(1);
  });

  it.each([
    [
      { resourceId: "/subscriptions/0/resourceGroups/x/providers/Microsoft.Insights/components/y" },
      "APPINSIGHTS_RESOURCE_ID",
      "wrong_resource",
    ],
    [{ audience: "https://api.loganalytics.us" }, "SPOTCHECK_LOGS_AUDIENCE", undefined],
  ])("names the setting: %j", async (options, setting, code) => {
    const { scan } = await logsWithTraces(1, {}, options);
    expect(await catchFailure(scan())).toMatchObject({
      kind: "setup",
      code,
      message: expect.stringContaining(setting),
    });
  });

  it("does not occur when the audience is that of a sovereign cloud's endpoint", async () => {
    const sovereign = { audience: "https://api.loganalytics.us" };
    expect((await (await logsWithTraces(1, sovereign, sovereign)).scan()).found).toBe(1);
  });

  it.each(["requests", "dependencies"])("is raised when %s is silently dropped", async (table) => {
    const { scan } = await logsWithTraces(1, { deniedTables: [table] });
    const message = expect.stringMatching(new RegExp(`App${table}.*Log Analytics Reader`, "i"));
    expect(await catchFailure(scan())).toMatchObject({ kind: "setup", message });
  });

  it("is only a note when the table of events is dropped", async () => {
    const { scan } = await logsWithTraces(1, { deniedTables: ["traces"] });
    expect(await scan()).toMatchObject({ found: 1, notes: [expect.stringContaining("traces table")] });
  });

  it("of the credential is passed on as it is", async () => {
    const refusal = new ServiceError("setup", "Could not get a token");
    const { scan } = await logsWithTraces(1, {}, { credential: { getToken: () => Promise.reject(refusal) } });
    expect(await catchFailure(scan())).toBe(refusal);
  });
});

describe("a busy or silent service", () => {
  it.each([{ status: 429 }, { status: 502 }, "drop"])("is tried again after %j", async (fault) => {
    const { api, scan } = await logsWithTraces(1);
    api.fail(fault, { times: 1 });
    expect((await scan()).pool).toHaveLength(1);
  });

  it("is left alone for as long as Retry-After says", async () => {
    const { api, scan } = await logsWithTraces(1);
    api.fail({ status: 429, retryAfter: 1 }, { times: 1 });
    await scan();
    expect(api.requests[1].at - api.requests[0].at).toBeGreaterThan(990);
  });

  it("has its Retry-After passed on, where that lies past the deadline", async () => {
    const { api, scan } = await logsWithTraces(1);
    api.fail({ status: 429, retryAfter: 300 });
    expect(await catchFailure(scan())).toMatchObject({ kind: "transient", retryAfterMs: 300_000 });
    expect(api.requests).toHaveLength(1);
  });

  it("is tried four times in all, by one layer", async () => {
    const { api, scan } = await logsWithTraces(1);
    api.fail({ status: 503, retryAfter: 0 });
    expect(await catchFailure(scan())).toMatchObject({ kind: "transient", message: expect.stringContaining("503") });
    expect(api.requests).toHaveLength(4);
  });

  it.each([
    ["its own deadline", { deadlineMs: 200 }, () => undefined],
    ["the caller's signal", {}, () => AbortSignal.timeout(200)],
    ["a signal that has already fired", {}, () => AbortSignal.abort()],
  ])("is given up on at %s", async (_name, options, signal) => {
    const { api, scan } = await logsWithTraces(1, {}, options);
    api.fail("hang");
    const error = await catchFailure(scan({ signal: signal() }));
    expect(error).toMatchObject({ kind: "transient", message: expect.stringContaining("deadline") });
  });

  it("gets five queries at once from all sources together, and a stuck agent holds up no other", async () => {
    const { api, options } = await startLogsSource();
    const names = ["stuck", "a", "b", "c", "d", "e", "f", "g"];
    api.addSpans(names.map((agent, n) => anAgentSpan({ n, agent })));
    api.fail("hang", { when: ({ query }) => query.includes("stuck") });
    api.fail({ delayMs: 300 });
    const stop = new AbortController();
    const [stuck, ...others] = names.map((name) =>
      scanSource(logsSource(options), { match: { name }, signal: stop.signal }),
    );
    expect((await Promise.all(others)).map(({ pool }) => pool[0].agentName)).toEqual(names.slice(1));
    expect(api.usage().mostAtOnce).toBe(5);
    stop.abort();
    await expect(stuck).rejects.toThrow(ServiceError);
  });
});
