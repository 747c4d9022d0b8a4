import { Command } from "commander";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { addDoctorCommand } from "../../src/cli/commands/doctor.ts";
import { HOUR } from "../../src/util/time.ts";
import { startFoundry } from "../stand-ins/foundry.ts";
import { startLogsApi } from "../stand-ins/logs-api.ts";
import { sendJson, serve } from "../stand-ins/loopback.ts";
import { anAgentSpan } from "../traces/logs/support.ts";

export const APP = { oid: "app-id", idtyp: "app" };

export const recentSpan = (overrides) => anAgentSpan({ start: Date.now() - HOUR, ...overrides });

/** A token endpoint whose tokens say who the caller is. */
export function tokensFor(caller) {
  return serve((request, response) => {
    const resource = new URL(request.url, "http://127.0.0.1").searchParams.get("resource");
    const claims = Buffer.from(JSON.stringify({ aud: resource, ...caller })).toString("base64url");
    const expires = String(Math.floor((Date.now() + HOUR) / 1000));
    sendJson(response, 200, { access_token: `e30.${claims}.unsigned`, expires_on: expires, resource });
  });
}

/** For a whole test file, as the credential keeps its endpoint and tokens for the life of the process. */
export function signInAsApp() {
  let tokens;
  beforeAll(async () => {
    tokens = await tokensFor(APP);
    process.env.IDENTITY_ENDPOINT = `${tokens.url}/msi/token`;
  });
  afterAll(() => tokens.close());
}

async function run(env, ...flags) {
  const ended = { code: 0, stdout: "" };
  const print = (text) => (ended.stdout += `${text}\n`);
  const terminal = {
    env: { ...process.env, ...env },
    now: Date.now,
    print,
    progress() {},
    fail: () => (ended.code = 1),
  };
  const program = new Command().exitOverride();
  addDoctorCommand(program, terminal);
  await program.parseAsync(["doctor", ...flags], { from: "user" });
  return ended;
}

/** The report of `spotcheck doctor --json`, with the names of the checks that `failed` and a way to `find` one. */
export async function doctor(env, ...flags) {
  const { code, stdout } = await run(env, "--json", ...flags);
  const report = JSON.parse(stdout);
  const find = (name) => report.checks.find(({ check }) => check === name);
  const failed = report.checks.filter(({ status }) => status === "failed").map(({ check }) => check);
  return { ...report, code, stdout, find, failed };
}

/** Healthy services, unless told otherwise, and the doctor pointed at them. */
export async function aClinic({ logs: logsOptions, foundry: foundryOptions, spans, content } = {}) {
  const [logs, foundry] = await Promise.all([startLogsApi(logsOptions), startFoundry(foundryOptions)]);
  onTestFinished(() => Promise.all([logs.close(), foundry.close()]));
  logs.addSpans(spans ?? [recentSpan({ n: 1 }), recentSpan({ n: 2 }), recentSpan({ n: 3, agent: "billing" })], {
    content,
  });
  const settings = {
    ...logs.env,
    AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_AGENTS: "support",
  };
  return {
    logs,
    foundry,
    run: (env = {}, ...flags) => run({ ...settings, ...env }, ...flags),
    doctor: (env = {}, ...flags) => doctor({ ...settings, ...env }, ...flags),
  };
}

export const grantToApp = (role, scope) =>
  `az role assignment create --assignee-object-id app-id --assignee-principal-type ServicePrincipal --role '${role}' --scope ${scope}`;
