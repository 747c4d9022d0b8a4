import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { registerWeb } from "../../scripts/register-web.ts";
import { ROLES } from "../../src/server/guards.ts";
import { sendJson, serve } from "../stand-ins/loopback.ts";

const [ANN, BO, CY] = [1, 2, 3].map((n) => `0000000${n}-0000-0000-0000-000000000000`);
const credential = { getToken: async () => ({ token: "t", expiresOnTimestamp: Infinity }) };

/** A directory that gives one assignment a page, and does not know a new application at the first try. */
async function startGraph() {
  const objects = new Map<string, any>();
  let [assignments, isReplicated, made]: [any[], boolean, number] = [[], false, 0];
  const server = await serve(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, server.url);
    const [path, body] = [pathname.replace("/v1.0/", ""), JSON.parse((await text(request)) || "{}")];
    if (request.headers.authorization !== "Bearer t") return sendJson(response, 403, { error: "No right" });
    if (path.startsWith("servicePrincipals(") && !isReplicated)
      return sendJson(response, 400, { retry: (isReplicated = true) });
    if (path.includes("appRoleAssignedTo")) {
      if (request.method === "POST") assignments.push({ id: `a${made++}`, ...body });
      if (request.method === "DELETE") assignments = assignments.filter(({ id }) => !path.endsWith(`/${id}`));
      const at = Number(searchParams.get("at"));
      const next = at + 1 < assignments.length ? `${server.url}${pathname}?at=${at + 1}` : undefined;
      return sendJson(response, 200, { value: assignments.slice(at, at + 1), "@odata.nextLink": next });
    }
    const known = objects.get(path);
    if (!known && request.headers.prefer !== "create-if-missing") return sendJson(response, 404, {});
    objects.set(path, { id: `o${objects.size}`, appId: "client", ...known, ...body });
    if (known && request.method === "PATCH") return response.writeHead(204).end();
    sendJson(response, known ? 200 : 201, objects.get(path));
  });
  onTestFinished(() => server.close());
  const env = {
    AZURE_FUNCTION_APP_NAME: "spotcheck-x",
    WEB_URL: "https://spotcheck-x.example",
    WEB_ISSUER: "https://login.example/tenant/v2.0",
    WEB_PRINCIPAL_ID: "identity",
    DEPLOY_GRAPH_ENDPOINT: server.url,
  };
  const getApp = () => objects.get("applications(uniqueName='spotcheck-x')");
  const listRoles = () =>
    assignments.map(({ principalId, appRoleId }) => [
      principalId,
      getApp().appRoles.find(({ id }) => id === appRoleId).value,
    ]);
  return { objects, getApp, listRoles, register: (more, by = credential) => registerWeb({ ...env, ...more }, by, 0) };
}

test("the registration has no secret, and only those who are named keep a role", async () => {
  const { objects, getApp, listRoles, register } = await startGraph();
  expect(await register({ DEPLOY_WEB_READERS: `${ANN}, ${BO}`, DEPLOY_WEB_LABELLERS: CY })).toBe("client");
  expect(getApp()).toMatchObject({
    signInAudience: "AzureADMyOrg",
    web: { redirectUris: ["https://spotcheck-x.example/.auth/login/aad/callback"] },
  });
  expect(objects.get("applications/o0/federatedIdentityCredentials(name='sign-in')")).toMatchObject({
    issuer: "https://login.example/tenant/v2.0",
    subject: "identity",
  });
  expect(listRoles()).toEqual([
    [ANN, ROLES.read],
    [BO, ROLES.read],
    [CY, ROLES.label],
  ]);

  expect(await register({ DEPLOY_WEB_READERS: ANN, DEPLOY_WEB_LABELLERS: BO })).toBe("client");
  expect(listRoles()).toEqual([
    [ANN, ROLES.read],
    [BO, ROLES.label],
  ]);
  expect(objects.size).toBe(3);
});

test.for([
  [{}, "Name someone"],
  [{ DEPLOY_WEB_READERS: "ann@example.com" }, "DEPLOY_WEB_READERS must be object ids"],
  [{ DEPLOY_WEB_READERS: ANN, WEB_PRINCIPAL_ID: "" }, "WEB_PRINCIPAL_ID is not set"],
] as const)("with %o, nothing is made", async ([env, message]) => {
  const { objects, register } = await startGraph();
  await expect(register(env)).rejects.toThrow(message);
  expect(objects.size).toBe(0);
});

test("a refusal is passed on", async () => {
  const { register } = await startGraph();
  const stranger = { getToken: async () => ({ token: "other", expiresOnTimestamp: Infinity }) };
  await expect(register({ DEPLOY_WEB_READERS: ANN }, stranger)).rejects.toThrow(/HTTP 403.*No right/);
});
