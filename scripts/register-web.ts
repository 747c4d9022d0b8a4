// Makes the Entra registration with which people sign in to the deployed report, and prints its client id. Bicep can do
// that only with an extension. Run it again whenever the people change: it also takes the roles from those left out.
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { TokenCredential } from "@azure/identity";
import * as z from "zod";
import { isSafeUrl } from "../src/config/agent.ts";
import { ROLES } from "../src/server/guards.ts";
import { type Environment, lazyCredential } from "../src/util/credential.ts";
import { errorMessage, UsageError } from "../src/util/errors.ts";

/** Assignments refer to these ids, so they must never change. */
const APP_ROLES = [
  { id: "6f0d2a52-3c1e-4b7a-9d44-8e5b1c7a2f01", value: ROLES.read, description: "Reads results and conversations" },
  { id: "6f0d2a52-3c1e-4b7a-9d44-8e5b1c7a2f02", value: ROLES.label, description: "Also labels picks and edits issues" },
] as const;

const OUTPUT = { error: "is not set. It is an output of a deployment with SPOTCHECK_WEB=true" };
const output = z.string(OUTPUT).min(1, OUTPUT);
const objectIds = z
  .string()
  .default("")
  .transform((text) => text.toLowerCase().match(/[^,\s]+/g) ?? [])
  .pipe(z.array(z.guid({ error: "must be object ids of users or groups, with commas between" })));

const settingsSchema = z.object({
  AZURE_FUNCTION_APP_NAME: output,
  WEB_URL: output,
  WEB_ISSUER: output,
  WEB_PRINCIPAL_ID: output,
  DEPLOY_WEB_READERS: objectIds,
  DEPLOY_WEB_LABELLERS: objectIds,
  DEPLOY_GRAPH_ENDPOINT: z.string().refine(isSafeUrl, "must be an https:// URL").default("https://graph.microsoft.com"),
});

const assignmentsSchema = z.object({
  value: z.array(z.object({ id: z.string(), principalId: z.string(), appRoleId: z.string() })),
  "@odata.nextLink": z.string().optional(),
});

const TRIES = 6;

function connectToGraph(endpoint: string, credential: TokenCredential, pauseMs: number) {
  return async function call(method: string, path: string, body?: object, tries = TRIES): Promise<unknown> {
    const token = await credential.getToken(`${endpoint}/.default`);
    const response = await fetch(new URL(path, `${endpoint}/v1.0/`), {
      method,
      headers: {
        authorization: `Bearer ${token?.token}`,
        "content-type": "application/json",
        prefer: "create-if-missing",
      },
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    if (response.ok) return text ? JSON.parse(text) : undefined;
    if (tries === 1 || [401, 403].includes(response.status)) {
      throw new UsageError(`Microsoft Graph answered ${method} ${path} with HTTP ${response.status}: ${text}`);
    }
    // A new object takes some seconds to reach every replica of the directory.
    await setTimeout(pauseMs);
    return call(method, path, body, tries - 1);
  };
}

export async function registerWeb(env: Environment, credential: TokenCredential, pauseMs = 5000): Promise<string> {
  const { data: settings, error } = settingsSchema.safeParse(env);
  if (error) throw new UsageError(error.issues.map(({ path, message }) => `${String(path[0])} ${message}.`).join("\n"));
  const wanted = [settings.DEPLOY_WEB_READERS, settings.DEPLOY_WEB_LABELLERS].flatMap((ids, index) =>
    [...new Set(ids)].map((principalId) => ({ principalId, appRoleId: APP_ROLES[index]!.id })),
  );
  if (wanted.length === 0) throw new UsageError("Name someone in DEPLOY_WEB_READERS or DEPLOY_WEB_LABELLERS.");

  const call = connectToGraph(settings.DEPLOY_GRAPH_ENDPOINT, credential, pauseMs);
  async function upsert(path: string, body: object) {
    const created = await call("PATCH", path, body);
    return z.object({ id: z.string(), appId: z.string() }).parse(created ?? (await call("GET", path)));
  }
  const app = await upsert(`applications(uniqueName='${settings.AZURE_FUNCTION_APP_NAME}')`, {
    displayName: settings.AZURE_FUNCTION_APP_NAME,
    signInAudience: "AzureADMyOrg",
    api: { requestedAccessTokenVersion: 2 },
    web: {
      redirectUris: [new URL("/.auth/login/aad/callback", settings.WEB_URL).href],
      implicitGrantSettings: { enableIdTokenIssuance: true },
    },
    appRoles: APP_ROLES.map((role) => ({
      ...role,
      displayName: role.value,
      allowedMemberTypes: ["User"],
      isEnabled: true,
    })),
  });
  await call("PATCH", `applications/${app.id}/federatedIdentityCredentials(name='sign-in')`, {
    issuer: settings.WEB_ISSUER,
    subject: settings.WEB_PRINCIPAL_ID,
    audiences: ["api://AzureADTokenExchange"],
  });

  const { id: resourceId } = await upsert(`servicePrincipals(appId='${app.appId}')`, {});
  const path = `servicePrincipals/${resourceId}/appRoleAssignedTo`;
  const assigned: z.infer<typeof assignmentsSchema>["value"] = [];
  for (let next: string | undefined = path; next;) {
    const page = assignmentsSchema.parse(await call("GET", next));
    assigned.push(...page.value);
    next = page["@odata.nextLink"];
  }
  const isIn = (all: { principalId: string; appRoleId: string }[], one: (typeof all)[number]) =>
    all.some(({ principalId, appRoleId }) => principalId === one.principalId && appRoleId === one.appRoleId);
  for (const one of assigned) if (!isIn(wanted, one)) await call("DELETE", `${path}/${one.id}`);
  for (const one of wanted) if (!isIn(assigned, one)) await call("POST", path, { ...one, resourceId });
  return app.appId;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  try {
    console.log(await registerWeb(process.env, lazyCredential(process.env)));
  } catch (error) {
    console.error(errorMessage(error));
    process.exitCode = 1;
  }
}
