// The `az` commands that the doctor suggests. A command looks up by itself any id that the settings do not hold.
import type { Caller } from "./finding.ts";

/** Quotes text as one word of a POSIX shell, with the simplest quotes that work. */
export function quoteForShell(text: string): string {
  if (/^[\w/.:=,@-]+$/.test(text)) return text;
  if (text.includes("'") && !/["$`\\!]/.test(text)) return `"${text}"`;
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

export const LOGS_READER = "Log Analytics Reader";
export const DATA_READER = "Log Analytics Data Reader";
export const PRIVILEGED_READER = "Privileged Monitoring Data Reader";

/** The role Foundry User is given by its id, because some tenants still call it Azure AI User. */
const FOUNDRY_USER_ID = "53ca6127-db72-4b80-b1b0-d745d6d5456d";

// Each of these takes and gives text that is already quoted for the shell, except for a `path`, URL or resource id.
const query = (command: string, path: string): string => `az ${command} --query ${quoteForShell(path)} -o tsv`;
const lookUp = (command: string, path: string): string => `"$(${query(command, path)})"`;
const accountName = (url: string): string => new URL(url).hostname.replace(/\..*/, "");
const quoteId = (resourceId: string): string => quoteForShell(resourceId.replace(/^\/?/, "/"));
const findWorkspace = (resourceId: string): string =>
  lookUp(`resource show --ids ${quoteId(resourceId)}`, "properties.WorkspaceResourceId");

function findAccount(endpoint: string, field: string): string {
  const domain = accountName(endpoint).replaceAll("'", String.raw`\'`);
  return lookUp("cognitiveservices account list", `[?properties.customSubDomainName=='${domain}'].${field}`);
}

const grant = (objectId: string, isUser: boolean, role: string, scope: string): string =>
  `az role assignment create --assignee-object-id ${objectId} ` +
  `--assignee-principal-type ${isUser ? "User" : "ServicePrincipal"} --role ${quoteForShell(role)} --scope ${scope}`;

function grantCaller(caller: Caller | undefined, role: string, scope: string): string {
  if (caller?.objectId) return grant(quoteForShell(caller.objectId), caller.isUser, role, scope);
  return grant(lookUp("ad signed-in-user show", "id"), true, role, scope);
}

export const grantOnTraces = (caller: Caller | undefined, role: string, resourceId: string): string =>
  grantCaller(caller, role, quoteId(resourceId));

export const grantOnWorkspace = (caller: Caller | undefined, role: string, resourceId: string): string =>
  grantCaller(caller, role, findWorkspace(resourceId));

export const grantOnFoundry = (caller: Caller | undefined, endpoint: string): string =>
  grantCaller(caller, FOUNDRY_USER_ID, findAccount(endpoint, "id"));

export const grantOnStorage = (caller: Caller | undefined, role: string, serviceUrl: string): string =>
  grantCaller(caller, role, lookUp(`storage account show --name ${quoteForShell(accountName(serviceUrl))}`, "id"));

/** The project's own identity needs a role on Application Insights and on its workspace. */
export function grantProject(endpoint: string, role: string, resourceId: string): string[] {
  const project = findAccount(endpoint, "id") + quoteForShell(endpoint.slice(endpoint.lastIndexOf("/projects/")));
  const identity = lookUp(`resource show --ids ${project}`, "identity.principalId");
  return [quoteId(resourceId), findWorkspace(resourceId)].map((scope) => grant(identity, false, role, scope));
}

export function listDeployments(endpoint: string): string {
  const account = `--name ${findAccount(endpoint, "name")} --resource-group ${findAccount(endpoint, "resourceGroup")}`;
  return query(`cognitiveservices account deployment list ${account}`, "[].name");
}

const listIds = (type: string): string => query(`resource list --resource-type ${type}`, "[].id");

export const LIST_APP_INSIGHTS = listIds("Microsoft.Insights/components");
export const LIST_PROJECTS = listIds("Microsoft.CognitiveServices/accounts/projects");
