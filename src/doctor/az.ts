// The `az` commands that the doctor suggests. A command looks up by itself any id that the settings do not hold.
import type { Caller } from "./finding.ts";

/** A shell argument: plain text, or the output of another command with optional text after it. */
type Word = string | { outputOf: Word[]; followedBy?: string };

/** Quotes text as one word of a POSIX shell, with the simplest quotes that work. */
export function quoteForShell(text: string): string {
  if (/^[\w/.:=,@-]+$/.test(text)) return text;
  if (text.includes("'") && !/["$`\\!]/.test(text)) return `"${text}"`;
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

function formatWord(word: Word): string {
  if (typeof word === "string") return quoteForShell(word);
  return `"$(${formatCommand(word.outputOf)})"${word.followedBy ? quoteForShell(word.followedBy) : ""}`;
}

export const formatCommand = (words: Word[]): string => words.map(formatWord).join(" ");

export const LOGS_READER = "Log Analytics Reader";
export const DATA_READER = "Log Analytics Data Reader";
export const PRIVILEGED_READER = "Privileged Monitoring Data Reader";

/** The role Foundry User is given by its id, because some tenants still call it Azure AI User. */
const FOUNDRY_USER_ID = "53ca6127-db72-4b80-b1b0-d745d6d5456d";

const az = (command: string, ...rest: Word[]): Word[] => ["az", ...command.split(" "), ...rest];
const query = (path: string): Word[] => ["--query", path, "-o", "tsv"];
const lookUpProperty = (id: Word, path: string): Word => ({
  outputOf: az("resource show", "--ids", id, ...query(path)),
});
const accountName = (url: string): string => new URL(url).hostname.replace(/\..*/, "");
const withLeadingSlash = (resourceId: string): string => resourceId.replace(/^\/?/, "/");

function findAccount(endpoint: string, field: string): Word[] {
  const domain = accountName(endpoint).replaceAll("'", String.raw`\'`);
  return az("cognitiveservices account list", ...query(`[?properties.customSubDomainName=='${domain}'].${field}`));
}

function grant(objectId: Word, isUser: boolean, role: string, scope: Word): string {
  const assignee = [
    "--assignee-object-id",
    objectId,
    "--assignee-principal-type",
    isUser ? "User" : "ServicePrincipal",
  ];
  return formatCommand(az("role assignment create", ...assignee, "--role", role, "--scope", scope));
}

function grantCaller(caller: Caller | undefined, role: string, scope: Word): string {
  if (caller?.objectId) return grant(caller.objectId, caller.isUser, role, scope);
  return grant({ outputOf: az("ad signed-in-user show", ...query("id")) }, true, role, scope);
}

export const grantOnTraces = (caller: Caller | undefined, role: string, resourceId: string): string =>
  grantCaller(caller, role, withLeadingSlash(resourceId));

const findWorkspace = (resourceId: string): Word =>
  lookUpProperty(withLeadingSlash(resourceId), "properties.WorkspaceResourceId");

export const grantOnWorkspace = (caller: Caller | undefined, role: string, resourceId: string): string =>
  grantCaller(caller, role, findWorkspace(resourceId));

export const grantOnFoundry = (caller: Caller | undefined, endpoint: string): string =>
  grantCaller(caller, FOUNDRY_USER_ID, { outputOf: findAccount(endpoint, "id") });

export const grantOnStorage = (caller: Caller | undefined, role: string, serviceUrl: string): string =>
  grantCaller(caller, role, {
    outputOf: az("storage account show", "--name", accountName(serviceUrl), ...query("id")),
  });

/** The project's own identity needs a role on Application Insights and on its workspace. */
export function grantProject(endpoint: string, role: string, resourceId: string): string[] {
  const project = {
    outputOf: findAccount(endpoint, "id"),
    followedBy: endpoint.slice(endpoint.lastIndexOf("/projects/")),
  };
  const scopes = [withLeadingSlash(resourceId), findWorkspace(resourceId)];
  return scopes.map((scope) => grant(lookUpProperty(project, "identity.principalId"), false, role, scope));
}

export function listDeployments(endpoint: string): string {
  const [name, group] = [findAccount(endpoint, "name"), findAccount(endpoint, "resourceGroup")];
  const account = ["--name", { outputOf: name }, "--resource-group", { outputOf: group }];
  return formatCommand(az("cognitiveservices account deployment list", ...account, ...query("[].name")));
}

const listIds = (type: string): string =>
  formatCommand(az("resource list", "--resource-type", type, ...query("[].id")));

export const LIST_APP_INSIGHTS = listIds("Microsoft.Insights/components");
export const LIST_PROJECTS = listIds("Microsoft.CognitiveServices/accounts/projects");
