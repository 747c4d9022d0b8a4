import { afterAll, beforeAll } from "vitest";
import { HOUR } from "../../src/util/time.ts";
import { sendJson, serve } from "../stand-ins/loopback.ts";
import { cliWithServices, runCli } from "../support/cli.ts";
import { anAgentSpan } from "../traces/logs/support.ts";

const APP = { oid: "app-id", idtyp: "app" };

export const recentSpan = (overrides) => anAgentSpan({ start: Date.now() - HOUR, ...overrides });

/** A token endpoint whose tokens say who the caller is. */
export function serveTokens(caller) {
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
    tokens = await serveTokens(APP);
    process.env.IDENTITY_ENDPOINT = `${tokens.url}/msi/token`;
  });
  afterAll(() => tokens.close());
}

/** The report of `spotcheck doctor --json`, with the names of the checks that `failed` and a way to `find` one. */
export async function doctor(env, ...flags) {
  const { code, stdout, json } = await runCli(["doctor", "--json", ...flags], { env: { ...process.env, ...env } });
  const [report] = json;
  const find = (name) => report.checks.find(({ check }) => check === name);
  const failed = report.checks.filter(({ status }) => status === "failed").map(({ check }) => check);
  return { ...report, code, stdout, find, failed };
}

/** The doctor on services that are healthy unless the options say otherwise. */
export async function doctorWithServices(options = {}) {
  const spans = [recentSpan({ n: 1 }), recentSpan({ n: 2 }), recentSpan({ n: 3, agent: "billing" })];
  const cli = await cliWithServices({ spans, at: Date.now(), ...options });
  const env = { ...cli.env, SPOTCHECK_AGENTS: "support", SPOTCHECK_DEFAULTS: "" };
  return { ...cli, env, doctor: (changes = {}, ...flags) => doctor({ ...env, ...changes }, ...flags) };
}

export const grantToApp = (role, scope) =>
  `az role assignment create --assignee-object-id app-id --assignee-principal-type ServicePrincipal --role '${role}' --scope ${scope}`;
