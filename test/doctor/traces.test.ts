import { expect, test } from "vitest";
import { DAY } from "../../src/util/time.ts";
import { runCli } from "../support/cli.ts";
import { NO_MESSAGES } from "../traces/logs/support.ts";
import { doctorWithServices, grantToApp, recentSpan, signInAsApp } from "./support.ts";

signInAsApp();

test("a correct set-up passes, and nothing is made or paid for in Foundry", async () => {
  const { doctor, foundry } = await doctorWithServices();
  const report = await doctor();
  expect(report).toMatchObject({ format: 1, passed: true, code: 0, agentsValue: "support, billing" });
  expect(report.checks.filter(({ status }) => status === "ok").map(({ check }) => check)).toEqual([
    "settings",
    "sources",
    "sources",
    "token",
    "logs",
    "agents",
    "content_table",
    "agent",
    "content",
    "cost",
    "project",
  ]);
  expect(foundry.requests.map(({ route }) => route)).toEqual(["listEvals", "listCapabilities"]);
  expect(report.stdout).not.toMatch(/unsigned|Where is order/);
});

test("with only Application Insights set, it prints the agents as a ready setting", async () => {
  const { env } = await doctorWithServices();
  const { code, stdout } = await runCli(["doctor"], {
    env: { ...env, SPOTCHECK_AGENTS: "", AZURE_AI_PROJECT_ENDPOINT: "" },
  });
  expect(stdout).toContain("export SPOTCHECK_AGENTS='support, billing'");
  expect(stdout).toContain("content (billing): 1 of the 1 trace tried can be judged.");
  expect(code).toBe(0);
});

test("an agent that is judged by conversation has its conversations counted, by that name", async () => {
  const attributes = { "gen_ai.conversation.id": "c-1" };
  const { doctor } = await doctorWithServices({ spans: [1, 2].map((n) => recentSpan({ n, attributes })) });
  const { find } = await doctor({ SPOTCHECK_DEFAULTS: '{"unit":"conversation"}' });
  expect(find("agent").message).toBe("1 conversation in the last 24 h.");
  expect(find("content").message).toBe("1 of the 1 conversation tried can be judged.");
});

test("a bad setting is a failed check, and the agents are still listed", async () => {
  const { doctor, foundry } = await doctorWithServices();
  const report = await doctor({ SPOTCHECK_AGENTS: '[{"name":"support","maxTrace":3}]' }, "--judge-one");
  expect(report).toMatchObject({ code: 1, failed: ["settings", "judge"], agentsValue: "support, billing" });
  expect(report.find("settings").message).toContain("Did you mean maxTraces?");
  expect(foundry.requests.map(({ route }) => route)).toEqual(["listEvals", "listCapabilities"]);
});

test("with nothing set, it says how to find the resource and calls nobody", async () => {
  const { doctor, logs } = await doctorWithServices();
  const report = await doctor({ SPOTCHECK_AGENTS: "", AZURE_AI_PROJECT_ENDPOINT: "", APPINSIGHTS_RESOURCE_ID: "" });
  expect(report.checks.find(({ status }) => status === "failed").commands).toEqual([
    "az resource list --resource-type Microsoft.Insights/components --query '[].id' -o tsv",
  ]);
  expect(report.find("token").status).toBe("skipped");
  expect(logs.requests).toEqual([]);
});

test("a resource that looks empty gets the command for a workspace in DataActionsOnly mode too", async () => {
  const { doctor, logs } = await doctorWithServices();
  logs.settings.now = () => 0;
  expect((await doctor()).find("agents").commands).toEqual([
    grantToApp("Log Analytics Reader", logs.resourceId),
    expect.stringMatching("'Log Analytics Data Reader' --scope .*WorkspaceResourceId"),
  ]);
});

test("without a token it reports that one cause and not the failures that follow from it", async () => {
  const { doctor } = await doctorWithServices();
  const report = await doctor({ IDENTITY_HEADER: "" });
  expect(report.failed).toEqual(["token"]);
  expect(report.find("token").commands).toContain("az login");
});

test.each([
  ["refuses", (logs) => logs.fail({ status: 403 })],
  ["silently drops a table", ({ settings }) => (settings.deniedTables = ["dependencies"])],
])("where Log Analytics %s, it gives the command that grants the role", async (_, deny) => {
  const { doctor, logs } = await doctorWithServices();
  deny(logs);
  const report = await doctor();
  expect(report.failed).toEqual(["logs"]);
  expect(report.find("logs").commands).toEqual([grantToApp("Log Analytics Reader", logs.resourceId)]);
});

test("a misspelt agent fails beside the names that are there", async () => {
  const { doctor } = await doctorWithServices();
  const report = await doctor({ SPOTCHECK_AGENTS: "suport" });
  expect(report.failed).toEqual(["agent"]);
  expect(report.find("agent").message).toMatch(/"suport".*Agents seen: "billing".*"support"/);
});

test("a quiet agent is found with a longer --hours", async () => {
  const { doctor } = await doctorWithServices({ spans: [recentSpan({ start: Date.now() - 3 * DAY })] });
  expect((await doctor()).find("agents")).toMatchObject({
    status: "failed",
    message: expect.stringContaining("--hours"),
  });
  expect((await doctor({}, "--hours", "96")).passed).toBe(true);
});

test("content in a protected table asks for the privileged role", async () => {
  const { doctor, logs } = await doctorWithServices({ content: "pointer", logs: { contentTable: "protected" } });
  const report = await doctor();
  expect(report.failed).toEqual(["content"]);
  expect(report.find("content").commands).toEqual([grantToApp("Privileged Monitoring Data Reader", logs.resourceId)]);
  logs.settings.contentTable = "readable";
  expect((await doctor()).passed).toBe(true);
});

test("an agent that records no messages is told how to turn them on", async () => {
  const { doctor } = await doctorWithServices({ spans: [recentSpan({ attributes: NO_MESSAGES })] });
  expect((await doctor()).find("content")).toMatchObject({
    status: "failed",
    message: expect.stringContaining("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
  });
});

test("content in a table on the Basic plan asks for the Analytics plan, and for no role", async () => {
  const { doctor } = await doctorWithServices({ content: "pointer", logs: { basicTables: ["genAIContent"] } });
  const report = await doctor();
  expect(report.failed).toEqual(["content"]);
  expect(report.find("content").message).toMatch(/AppGenAIContent.*Analytics plan/);
  expect(report.find("content_table").message).toContain("Basic");
  expect(report.stdout).not.toContain("Privileged");
});
