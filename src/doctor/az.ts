// The az commands that the doctor prescribes. Ids that the settings do not hold are looked up by the command itself.
import type { Caller } from "./finding.ts";
import { commandLine, type Word } from "./shell.ts";

export const LOGS_READER = "Log Analytics Reader";
export const PRIVILEGED_READER = "Privileged Monitoring Data Reader";
export const FOUNDRY_USER = "Foundry User";

/** By id, as some tenants still list it as Azure AI User. */
const FOUNDRY_USER_ID = "53ca6127-db72-4b80-b1b0-d745d6d5456d";

const az = (command: string, ...rest: Word[]): Word[] => ["az", ...command.split(" "), ...rest];
const asking = (query: string): Word[] => ["--query", query, "-o", "tsv"];
const propertyOf = (id: Word, path: string): Word => ({ outputOf: az("resource show", "--ids", id, ...asking(path)) });
const firstLabelOf = (url: string): string => new URL(url).hostname.replace(/\..*/, "");
const absolute = (resourceId: string): string => resourceId.replace(/^\/?/, "/");

function findAccount(endpoint: string, field: string): Word[] {
  const domain = firstLabelOf(endpoint).replaceAll("'", String.raw`\'`);
  return az("cognitiveservices account list", ...asking(`[?properties.customSubDomainName=='${domain}'].${field}`));
}

function grant(objectId: Word, isUser: boolean, role: string, scope: Word): string {
  const assignee = [
    "--assignee-object-id",
    objectId,
    "--assignee-principal-type",
    isUser ? "User" : "ServicePrincipal",
  ];
  return commandLine(az("role assignment create", ...assignee, "--role", role, "--scope", scope));
}

function grantCaller(caller: Caller | undefined, role: string, scope: Word): string {
  if (caller?.objectId) return grant(caller.objectId, caller.isUser, role, scope);
  return grant({ outputOf: az("ad signed-in-user show", ...asking("id")) }, true, role, scope);
}

export const grantOnTraces = (caller: Caller | undefined, role: string, resourceId: string): string =>
  grantCaller(caller, role, absolute(resourceId));

export const grantOnFoundry = (caller: Caller | undefined, endpoint: string): string =>
  grantCaller(caller, FOUNDRY_USER_ID, { outputOf: findAccount(endpoint, "id") });

export const grantOnStorage = (caller: Caller | undefined, role: string, serviceUrl: string): string =>
  grantCaller(caller, role, {
    outputOf: az("storage account show", "--name", firstLabelOf(serviceUrl), ...asking("id")),
  });

/** The project's own identity needs a role on Application Insights and on its workspace. */
export function grantProject(endpoint: string, role: string, resourceId: string): string[] {
  const project = {
    outputOf: findAccount(endpoint, "id"),
    followedBy: endpoint.slice(endpoint.lastIndexOf("/projects/")),
  };
  const scopes = [absolute(resourceId), propertyOf(absolute(resourceId), "properties.WorkspaceResourceId")];
  return scopes.map((scope) => grant(propertyOf(project, "identity.principalId"), false, role, scope));
}

export function listDeployments(endpoint: string): string {
  const [name, group] = [findAccount(endpoint, "name"), findAccount(endpoint, "resourceGroup")];
  const account = ["--name", { outputOf: name }, "--resource-group", { outputOf: group }];
  return commandLine(az("cognitiveservices account deployment list", ...account, ...asking("[].name")));
}

const listIds = (type: string): string => commandLine(az("resource list", "--resource-type", type, ...asking("[].id")));

export const LIST_APP_INSIGHTS = listIds("Microsoft.Insights/components");
export const LIST_PROJECTS = listIds("Microsoft.CognitiveServices/accounts/projects");
