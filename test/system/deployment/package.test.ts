import { execFile } from "node:child_process";
import { cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { unzipSync } from "fflate";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { HOUR } from "../../../src/util/time.ts";
import { evaluateRule, findRule } from "../../infra/alert-rules.ts";
import { compile, describeWithBicep } from "../../infra/deployment.ts";
import { startFoundry } from "../../stand-ins/foundry.ts";
import { startHost } from "../../stand-ins/functions-host/index.ts";
import { startLogsApi } from "../../stand-ins/logs-api.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { freshAccount } from "../../support/accounts.ts";
import { agentSpans } from "../../traces/logs/support.ts";

const PACKAGE = fileURLToPath(new URL("../../../scripts/package.mjs", import.meta.url));

// In the temporary folder, where no node_modules is within reach.
let out;
beforeAll(async () => {
  out = await mkdtemp(join(tmpdir(), "spotcheck-package-"));
  await promisify(execFile)(process.execPath, [PACKAGE, out]);
});
afterAll(() => rm(out, { recursive: true }));

async function hostWith(env) {
  const host = await startHost({ appDir: join(out, "app"), env });
  onTestFinished(() => host.close());
  return host;
}

test("the zip and the folder hold the bundle, host.json and a package.json without dependencies", async () => {
  const files = unzipSync(await readFile(join(out, "app.zip")));
  expect(Object.keys(files)).toEqual(["package.json", "host.json", "dist/functions.js"]);
  for (const [path, bytes] of Object.entries(files)) {
    expect((await readFile(join(out, "app", path))).equals(bytes), path).toBe(true);
  }
  expect(Object.keys(JSON.parse(Buffer.from(files["package.json"]).toString()))).toEqual([
    "name",
    "version",
    "type",
    "main",
  ]);
});

test("with an empty environment every function registers, and the first call names the missing settings", async () => {
  const host = await hostWith({
    AZURE_TOKEN_CREDENTIALS: undefined,
    IDENTITY_ENDPOINT: undefined,
    IDENTITY_HEADER: undefined,
  });
  expect(host.functions.map(({ name }) => name).sort()).toEqual([
    "poll",
    "pollPoison",
    "tick",
    "window",
    "windowPoison",
  ]);
  await expect(host.fireTimer()).rejects.toThrow(/SPOTCHECK_AGENTS.*APPINSIGHTS_RESOURCE_ID.*AzureWebJobsStorage/s);
});

test("a check's module is packaged and runs in the functions, and one that would be left behind is refused", async () => {
  const project = scratchFolder();
  await cp("examples/checks", join(project, "checks"), { recursive: true });
  await writeFile(join(project, "checks", "throws.mjs"), "export default () => { throw new RangeError(); };");
  const withModule = (module) => ({ SPOTCHECK_DEFAULTS: JSON.stringify({ checks: [{ name: "mine", module }] }) });
  const pack = (env) => promisify(execFile)(process.execPath, [PACKAGE, join(project, "build")], { cwd: project, env });
  await expect(pack(withModule("./mine.mjs"))).rejects.toThrow("would not be deployed");
  await pack(withModule("./checks/throws.mjs"));
  expect(unzipSync(await readFile(join(project, "build", "app.zip")))).toHaveProperty(["checks/looks-up-first.mjs"]);

  const [logs, foundry] = await Promise.all([startLogsApi(), startFoundry()]);
  const thisHour = Math.floor(Date.now() / HOUR) * HOUR;
  logs.addSpans([0, 1, 2].flatMap((back) => agentSpans(3, { start: thisHour - back * HOUR })[back]));
  const env = {
    ...logs.env,
    ...withModule("./checks/throws.mjs"),
    SPOTCHECK_AGENTS: "support",
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    AzureWebJobsStorage: await freshAccount(),
  };
  const host = await startHost({ appDir: join(project, "build", "app"), env });
  onTestFinished(() => Promise.all([host.close(), logs.close(), foundry.close()]));
  await host.fireTimer();
  await host.drainQueues();
  expect(host.logs.map(({ message }) => message).join("\n")).toMatch(
    /check_errored.*threw RangeError.*run_done.*completed/s,
  );
});

test("spotcheck.yaml and its rubrics are packaged and read by the functions, and a bad one is refused", async () => {
  const project = scratchFolder();
  const rubric = (file) =>
    `agents:\n  - name: support\n    evaluators: [{ type: rubric, name: tone, criteria: { file: ${file} } }]`;
  async function pack(text) {
    await writeFile(join(project, "spotcheck.yaml"), text);
    await promisify(execFile)(process.execPath, [PACKAGE, join(project, "build")], { cwd: project, env: {} });
  }
  await writeFile(join(project, "tone.md"), "Sounds like a friend.");
  await expect(pack("agents:\n  - nme: support")).rejects.toThrow("spotcheck.yaml:2:");
  await expect(pack(rubric(join(project, "tone.md")))).rejects.toThrow("would not be deployed");
  await expect(pack("defaults: { checks: [{ name: a, module: a.mjs }] }")).rejects.toThrow("would not be deployed");
  await pack(rubric("./tone.md"));
  await rm(join(project, "tone.md"));

  const [logs, foundry] = await Promise.all([startLogsApi(), startFoundry()]);
  const thisHour = Math.floor(Date.now() / HOUR) * HOUR;
  logs.addSpans([0, 1, 2].flatMap((back) => agentSpans(3, { start: thisHour - back * HOUR })[back]));
  const env = {
    ...logs.env,
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    AzureWebJobsStorage: await freshAccount(),
  };
  const host = await startHost({ appDir: join(project, "build", "app"), env });
  onTestFinished(() => Promise.all([host.close(), logs.close(), foundry.close()]));
  await host.fireTimer();
  await host.drainQueues();
  expect(host.logs.map(({ message }) => message).join("\n")).toMatch(/run_done.*support.*completed/s);
  expect(JSON.stringify(foundry.evals)).toContain("Sounds like a friend.");
});

test("the host samples none of the lines that the alert rules count", async () => {
  const { logging } = JSON.parse(await readFile(join(out, "app", "host.json"), "utf8"));
  expect(logging.applicationInsights.samplingSettings.isEnabled).toBe(false);
});

describeWithBicep("the package in its deployment", () => {
  let deployed;
  beforeAll(async () => {
    deployed = (await compile({ SPOTCHECK_AGENTS: "support", SPOTCHECK_DEFAULTS: '{"floor":0.9}' })).deployed();
  });

  /** The deployment's own settings, with each address turned to a stand-in. */
  async function running(verdict) {
    const [logs, foundry] = await Promise.all([startLogsApi(), startFoundry({ verdict })]);
    onTestFinished(() => Promise.all([logs.close(), foundry.close()]));
    // The last whole window is one of these three hours, whenever the test runs.
    const thisHour = Math.floor(Date.now() / HOUR) * HOUR;
    const spans = [0, 1, 2].flatMap((back) =>
      agentSpans(90, { start: thisHour - back * HOUR }).slice(back * 30, back * 30 + 30),
    );
    logs.addSpans(spans);
    const settings = Object.entries(deployed.settings).filter(([name]) => !name.startsWith("AzureWebJobsStorage"));
    const host = await hostWith({
      ...Object.fromEntries(settings),
      ...logs.env,
      AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
      AzureWebJobsStorage: await freshAccount(),
    });
    const rule = (suffix) =>
      evaluateRule(
        findRule(deployed, suffix),
        host.logs.map(({ message }) => [1, message]),
      );
    return { host, logs, rule };
  }

  test("each queue that a function listens on is made", async () => {
    const { functions } = await hostWith({});
    const made = deployed.all("queues").map(({ name }) => name.split("/").pop());
    expect(made).toEqual(functions.flatMap(({ queueName }) => queueName ?? []));
  });

  test("a healthy job fires neither rule", async () => {
    const { host, rule } = await running(() => "passed");
    await host.fireTimer();
    await host.drainQueues();
    expect([rule("-silent").fires, rule("-alert").fires]).toEqual([false, false]);
  });

  test("an agent below its floor fires the alert rule, by name", async () => {
    const { host, rule } = await running(() => "failed");
    await host.fireTimer();
    await host.drainQueues();
    expect(rule("-alert").fires).toBe(true);
    expect(rule("-alert").rows[0]).toMatchObject({ agent: "support", text: expect.stringContaining("floor") });
  });

  test("a job whose ticks fail fires the silence rule, though it logs", async () => {
    const { host, logs, rule } = await running(() => "passed");
    logs.fail({ status: 403 });
    await expect(host.fireTimer()).rejects.toThrow("Log Analytics Reader");
    expect(host.logs).not.toEqual([]);
    expect(rule("-silent").fires).toBe(true);
  });
});
