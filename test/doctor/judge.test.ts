import { expect, onTestFinished, test, vi } from "vitest";
import { startChat } from "../stand-ins/chat.ts";
import { doctorWithServices, signInAsApp } from "./support.ts";

signInAsApp();

const paidRuns = (foundry) => foundry.requests.filter(({ route, status }) => route === "createRun" && status === 201);

test("--judge-one pays for one trace, sent by id, and a bad score is no fault of the set-up", async () => {
  const { doctor, foundry } = await doctorWithServices({ foundry: { verdict: () => "failed", polls: 2 } });
  const report = await doctor({ SPOTCHECK_AGENTS: "" }, "--judge-one");
  expect(report.find("judge")).toMatchObject({
    status: "ok",
    message: expect.stringContaining("its own access works"),
  });
  expect(paidRuns(foundry).map(({ body }) => body.data_source.trace_ids)).toEqual([[expect.any(String)]]);
});

test("a trace sent inline is not claimed to prove the project's access", async () => {
  const { doctor } = await doctorWithServices();
  const report = await doctor({ SPOTCHECK_DEFAULTS: '{"mode":"inline"}' }, "--judge-one");
  expect(report.find("judge")).toMatchObject({ status: "ok", message: expect.stringContaining("does not try") });
});

test.each(["failed", "silent", "completed"])(
  "a project that finds no trace (%s) is given the commands for its role on the resource and on the workspace",
  async (whenNoTraces) => {
    const { doctor, logs } = await doctorWithServices({ foundry: { traces: [], whenNoTraces } });
    const report = await doctor({}, "--judge-one");
    expect(report.failed).toEqual(["judge"]);
    expect(report.find("judge").commands).toEqual([
      expect.stringMatching(`identity.principalId.*'Log Analytics Reader' --scope ${logs.resourceId}$`),
      expect.stringMatching("identity.principalId.*'Log Analytics Reader' --scope .*WorkspaceResourceId"),
    ]);
  },
);

test("a caller without Foundry User is given the command, whichever call shows it", async () => {
  const grant = [expect.stringMatching("app-id .* --role 53ca6127-db72-4b80-b1b0-d745d6d5456d --scope .*account list")];
  const { doctor, foundry } = await doctorWithServices({ foundry: { missingRole: true } });
  expect((await doctor({}, "--judge-one")).find("judge").commands).toEqual(grant);
  foundry.inject({ on: "listEvals", status: 403 });
  expect((await doctor()).find("project").commands).toEqual(grant);
});

test("a judge model that is not deployed fails with the command that lists those that are", async () => {
  const failsRun = () => ({ code: "DeploymentNotFound", message: "No such deployment." });
  const { doctor } = await doctorWithServices({ foundry: { failsRun } });
  const { commands } = (await doctor({}, "--judge-one")).find("judge");
  expect(commands).toEqual([expect.stringContaining("az cognitiveservices account deployment list")]);
});

test.each(["errored", "throttled"])("an evaluator that is %s is named", async (verdict) => {
  const { doctor } = await doctorWithServices({ foundry: { verdict: () => verdict } });
  const { status, message } = (await doctor({}, "--judge-one")).find("judge");
  expect([status, message]).toEqual(["failed", expect.stringContaining("intent_resolution is errored")]);
});

test("a run whose start gets no answer is found by its name, and not paid for again", async () => {
  const { doctor, foundry } = await doctorWithServices();
  foundry.inject({ on: "createRun", answer: "lost" });
  expect((await doctor({}, "--judge-one")).failed).toEqual([]);
  expect(paidRuns(foundry)).toHaveLength(1);
});

test.each(["run", "failed run"])("a project that wants deployment_name (at the %s) still passes", async (when) => {
  const { doctor } = await doctorWithServices({ foundry: { demandsDeploymentName: when } });
  expect((await doctor({}, "--judge-one")).passed).toBe(true);
});

test("a chat judge is tried without a Foundry project: its key for free, and its model with --judge-one", async () => {
  const chat = await startChat({ key: "right" });
  onTestFinished(() => chat.close());
  const { doctor } = await doctorWithServices();
  const env = { ...chat.env, AZURE_AI_PROJECT_ENDPOINT: "", SPOTCHECK_JUDGE_KEY: "right" };

  const wrongKey = await doctor({ ...env, SPOTCHECK_JUDGE_KEY: "wrong" });
  expect([wrongKey.failed, wrongKey.find("chat_judge").message]).toEqual([
    ["chat_judge"],
    expect.stringContaining("SPOTCHECK_JUDGE_KEY"),
  ]);
  const typo = await doctor({ ...env, SPOTCHECK_JUDGE_MODEL: "jugde" });
  expect(typo.find("chat_judge")).toMatchObject({
    status: "warning",
    message: expect.stringContaining("Did you mean judge?"),
  });
  expect(chat.requests.filter(({ user }) => user)).toEqual([]);

  const report = await doctor(env, "--judge-one");
  expect([report.failed, report.find("judge").message]).toEqual([
    [],
    expect.stringContaining("intent_resolution passed"),
  ]);
});

test("a chat judge on Azure OpenAI, and no other, is advised to have a filter that only annotates", async () => {
  const chat = await startChat();
  const { doctor } = await doctorWithServices();
  const env = { ...chat.env, AZURE_AI_PROJECT_ENDPOINT: "", SPOTCHECK_JUDGE_KEY: "k" };
  expect((await doctor(env)).find("content_filter")).toBeUndefined();

  const [azure, realFetch] = ["https://shop.openai.azure.com/openai/v1", fetch];
  vi.stubGlobal("fetch", (url, init) => realFetch(String(url).replace(azure, chat.url), init));
  onTestFinished(() => (vi.unstubAllGlobals(), chat.close()));
  const report = await doctor({ ...env, SPOTCHECK_JUDGE_URL: azure });
  expect([report.passed, report.find("content_filter").message]).toEqual([
    true,
    expect.stringContaining("annotate only"),
  ]);
});

test("a safety evaluator that the region does not offer is found for nothing, and again by --judge-one", async () => {
  const { doctor, foundry } = await doctorWithServices({ foundry: { capabilities: ["xpia"] } });
  const settings = { SPOTCHECK_DEFAULTS: '{"evaluators": ["relevance", "violence", "indirect_attack"]}' };
  const report = await doctor(settings);
  expect(report.failed).toEqual(["evaluator"]);
  expect(report.find("evaluator")).toMatchObject({ subject: "violence", message: expect.stringContaining("region") });
  expect(paidRuns(foundry)).toEqual([]);
  expect((await doctor(settings, "--judge-one")).find("judge").message).toMatch(/^violence is errored.*region/);

  foundry.inject({ on: "listCapabilities", status: 404 });
  expect((await doctor(settings)).failed).toEqual([]);
});
