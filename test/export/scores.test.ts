import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseSettings } from "../../src/config/settings.ts";
import { hashId, updatePrivacy } from "../../src/privacy/hashes.ts";
import { sendScores } from "../../src/pipeline/scores.ts";
import { createScoreWriter } from "../../src/export/ingestion.ts";
import { lazyCredential } from "../../src/util/credential.ts";
import { DAY, MINUTE } from "../../src/util/time.ts";
import { doctor } from "../doctor/support.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { INSTRUMENTATION_KEY, startIngestion } from "../stand-ins/ingestion.ts";
import { runKusto } from "../stand-ins/kusto/run-kusto.ts";
import { SCHEMAS } from "../stand-ins/kusto/schemas.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices } from "../support/cli.ts";
import { at, jobRig } from "../support/job-rig.ts";
import { agentSpans } from "../traces/logs/support.ts";

const REASON = "gen_ai.evaluation.explanation";
const listIds = (rows) => rows.map(({ customDimensions }) => customDimensions["spotcheck.id"]);
const createWriter = (text, deadlineMs?) =>
  createScoreWriter(
    parseSettings({ SPOTCHECK_SCORES_CONNECTION_STRING: text }).scores,
    lazyCredential(process.env),
    deadlineMs,
  );
const someScores = (count) =>
  Array.from({ length: count }, (_, i) => ({ name: "a", properties: { "spotcheck.id": `${i}` } }));

async function rigWithScores(options = {}) {
  const [rig, service] = await Promise.all([jobRig(), startIngestion(options)]);
  rig.job.writeScores = createWriter(service.connectionString, 400);
  rig.addTraces(4);
  return { ...rig, service };
}

test("run writes each verdict under its trace and span, and the rates, once; the workbook drops repeats", async () => {
  const [cli, service] = await Promise.all([cliWithServices({ spans: agentSpans(4) }), startIngestion()]);
  const chat = await startChat({
    answer: ({ user }) => verdictText(user.includes("order 2") ? "fail" : "pass", "Why."),
  });
  Object.assign(cli.env, chat.env, service.env, {
    SPOTCHECK_AGENTS: "support",
    SPOTCHECK_DEFAULTS: JSON.stringify({
      evaluators: ["intent_resolution"],
      judge: "chat",
      checks: [{ name: "first", on: "userText", contains: "order 1" }],
    }),
  });
  const { code, stdout, stderr } = await cli.spotcheck("run");
  await cli.spotcheck("run");
  await chat.close();

  expect(code).toBe(0);
  expect(stdout + stderr).not.toContain(INSTRUMENTATION_KEY);
  expect(new Set(listIds(service.customEvents)).size).toBe(4);
  expect(service.requests).toMatchObject([{ audience: undefined }]);
  expect(service.customEvents.find((row) => row.operation_Id === traceId(2))).toMatchObject({
    name: "gen_ai.evaluation.result",
    operation_ParentId: "00000000000000a1",
    customDimensions: {
      "gen_ai.evaluation.name": "intent_resolution",
      "gen_ai.evaluation.score.label": "fail",
      "gen_ai.agent.name": "support",
      [REASON]: "Why.",
    },
  });

  const tables = Object.fromEntries(
    ["customEvents", "customMetrics"].map((name) => [
      name,
      { schema: SCHEMAS[name], rows: [...service[name], ...service[name]] },
    ]),
  );
  const panels = JSON.parse(readFileSync("infra/workbook.json", "utf8")).items.filter(({ content }) => content.query);
  expect(Object.fromEntries(panels.map(({ name, content }) => [name, runKusto(content.query, tables).rows]))).toEqual({
    rates: [expect.objectContaining({ agent: "support", passRate: 0.75, traffic: 4, windows: 1 })],
    passRate: [expect.objectContaining({ hour: at("10:00"), rate: 0.75 })],
    successRate: [expect.objectContaining({ rate: 0.75 })],
    checks: [expect.objectContaining({ line: expect.stringContaining("support / first"), rate: 0.25 })],
    failures: [expect.objectContaining({ operation_Id: traceId(2), reason: "Why." })],
  });
});

test("the workbook shows each verdict's own reason where ingestion has moved it to the content table", async () => {
  const [cli, service] = await Promise.all([
    cliWithServices({ spans: agentSpans(1), foundry: { verdict: () => "failed" } }),
    startIngestion(),
  ]);
  const SPOTCHECK_DEFAULTS = '{"evaluators": ["coherence", "fluency"]}';
  Object.assign(cli.env, service.env, { SPOTCHECK_DEFAULTS });
  await cli.spotcheck("run", "--traces", cli.traces);

  const events = service.customEvents;
  const moved = events.map((row) => ({
    ...row,
    evaluationExplanation: `On ${row.customDimensions["gen_ai.evaluation.name"]}`,
  }));
  for (const { customDimensions } of events) customDimensions[REASON] = "A pointer";
  const { query } = JSON.parse(readFileSync("infra/workbook.json", "utf8")).items.at(-1).content;
  const { rows } = runKusto(query, {
    customEvents: { schema: SCHEMAS.customEvents, rows: events },
    genAIContent: { schema: "(timestamp:datetime, operation_Id:string, evaluationExplanation:string)", rows: moved },
  });
  expect(rows.map(({ evaluator, reason }) => `${evaluator}: ${reason}`).sort()).toEqual([
    "coherence: On coherence",
    "fluency: On fluency",
  ]);
});

test.for([
  { answer: () => ({ status: 402 }) },
  { refuse: (index) => index === 0 && 402 },
  { refuse: (index) => index === 0 && 439 },
])("a spent quota is named as the cause, and its scores are sent once it has reset (%#)", async (options) => {
  const rig = await rigWithScores(options);
  await rig.tickAndDrain();
  const warnings = rig.logs.filter(({ event }) => event === "scores_unsent").map(({ message }) => message);
  expect(new Set(warnings)).toEqual(new Set([expect.stringMatching(/^(?!.*CONNECTION_STRING).*daily cap/)]));

  Object.assign(rig.service.options, { answer: undefined, refuse: undefined });
  await sendScores(rig.job);
  expect(rig.stateKeys("scores/")).toEqual([]);
  expect(listIds([...rig.service.customEvents, ...rig.service.customMetrics])).toHaveLength(
    rig.service.requests[0].body.length,
  );
});

test("the queue function writes the scores as its run ends", async () => {
  const rig = await rigWithScores();
  await rig.tickAndDrain();
  expect(rig.service.customEvents).toHaveLength(4);
  expect(rig.stateKeys("scores/")).toEqual([]);
});

test.each(["hang", { status: 503 }, { status: 403 }, { status: 400 }])(
  "after %j the window is finished, and a later tick sends the same ids",
  async (fault) => {
    const rig = await rigWithScores({ answer: () => fault });
    await rig.tickAndDrain();
    expect(await rig.summaries()).toMatchObject([{ status: "completed" }]);
    expect(rig.stateKeys("plans/")).toEqual([]);
    expect(rig.logs).toContainEqual(expect.objectContaining({ event: "scores_unsent" }));

    rig.service.options.answer = undefined;
    await rig.tickAndDrain(at("10:45"));
    expect(rig.service.customEvents).toHaveLength(4);
    expect(rig.service.requests.at(-1).body).toEqual(rig.service.requests[0].body);
    expect(rig.stateKeys("scores/")).toEqual([]);
  },
);

test("of a batch taken in part, only what failed for now is sent again, by one of two workers", async () => {
  const rig = await rigWithScores({ refuse: (index, count) => count === 1 && [500, 400][index] });
  await rig.tickAndDrain();
  await Promise.all([sendScores(rig.job), sendScores(rig.job)]);
  const [first, ...later] = rig.service.requests.map(({ body }) => body);
  expect(later).toEqual([[first[0]]]);
  expect(rig.logs.some(({ message }) => message.includes("refused 1 scores"))).toBe(true);
});

test("a waiting run honours Retry-After, and is given up after 7 days", async () => {
  const rig = await rigWithScores({ answer: () => ({ status: 429, headers: { "retry-after": "600" } }) });
  await rig.tickAndDrain();
  rig.setClock(rig.job.now() + 9 * MINUTE);
  await sendScores(rig.job);
  rig.setClock(rig.job.now() + 7 * DAY);
  await sendScores(rig.job);
  expect(rig.service.requests).toHaveLength(1);
  expect(rig.stateKeys("scores/")).toEqual([]);
});

test("waiting scores obey an erasure, and storeContent as it is when they are sent", async () => {
  const rig = await rigWithScores({ answer: () => ({ status: 400 }) });
  await rig.tickAndDrain();
  expect(JSON.stringify(rig.service.requests)).toContain(REASON);
  await updatePrivacy(rig.job.state, { erased: [hashId(await updatePrivacy(rig.job.state), "trace", traceId(1))] });
  rig.job.agents[0].storeContent = false;
  rig.service.options.answer = undefined;
  await sendScores(rig.job);
  expect(rig.service.customEvents.map((row) => row.operation_Id)).toEqual([2, 3, 4].map(traceId));
  expect(JSON.stringify(rig.service.customEvents)).not.toContain(REASON);
});

test("a token is sent where the key is refused, or the connection string asks for one", async () => {
  const service = await startIngestion({ localAuth: false });
  expect(await createWriter(service.connectionString)(someScores(1), at("10:00"))).toEqual({ unsent: [], rejected: 0 });
  service.options.audience = "https://monitor.azure.us";
  await createWriter(`${service.connectionString};AADAudience=https://monitor.azure.us/`)(someScores(1), at("10:00"));
  expect(service.requests.map(({ audience }) => audience)).toEqual([
    undefined,
    "https://monitor.azure.com",
    "https://monitor.azure.us",
  ]);
  expect(service.customEvents).toHaveLength(2);
});

test("a brief fault is tried again at once, and a redirect is followed only to the same host", async () => {
  const moved = await startIngestion();
  const redirect = (url) => ({ status: 307, headers: { location: `${url}/v2.1/track` } });
  const answers = [{ status: 503 }, redirect(moved.url), redirect(moved.url.replace("127.0.0.1", "localhost"))];
  const write = createWriter((await startIngestion({ answer: (count) => answers[count - 1] })).connectionString);
  expect((await write(someScores(2), at("10:00"))).unsent).toEqual([]);
  expect((await write(someScores(2), at("10:00"))).error.message).toContain("HTTP 307");
  expect(moved.requests).toHaveLength(1);
});

test.each(["secret", "InstrumentationKey=secret", "InstrumentationKey=secret;IngestionEndpoint=http://secret.example"])(
  "%s is refused without being quoted",
  (text) =>
    expect(() => createWriter(text)).toThrow(/^SPOTCHECK_SCORES_CONNECTION_STRING is "\(hidden[^"]*"(?!.*secret)/),
);

test("doctor writes a test event, and names the role that is missing", async () => {
  const service = await startIngestion({ localAuth: false });
  expect((await doctor(service.env)).find("scores").status).toBe("ok");
  expect(service.customEvents).toMatchObject([{ name: "spotcheck.doctor" }]);
  service.options.hasRole = false;
  const { find, stdout } = await doctor(service.env);
  expect(find("scores")).toMatchObject({ status: "failed", message: expect.stringContaining("Metrics Publisher") });
  expect(stdout).not.toContain(INSTRUMENTATION_KEY);
});
