// The raw values of the settings, from the environment or from a local.settings.json.
import { existsSync, readFileSync } from "node:fs";
import { distance } from "fastest-levenshtein";
import JSON5 from "json5";
import { isRecord } from "../util/collections.ts";
import type { Environment } from "../util/credential.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import type { Problems } from "./problems.ts";

export const DEFAULT_SCHEDULE = "0 */15 * * * *";

/** The shape of NCRONTAB; the host checks the ranges. */
export const isSchedule = (text: string): boolean => /^([\w*,/-]+\s+){5}[\w*,/-]+$/.test(text);

/** A bad schedule would keep the timer from loading. On the default, the first tick names the fault instead. */
export function timerSchedule(setting: string | undefined): string {
  const text = setting?.trim() ?? "";
  return isSchedule(text) ? text : DEFAULT_SCHEDULE;
}

export const SETTING_NAMES = [
  "AZURE_AI_PROJECT_ENDPOINT",
  "AZURE_AI_MODEL_DEPLOYMENT_NAME",
  "APPINSIGHTS_RESOURCE_ID",
  "AGENT_ID",
  "TRACE_LOOKBACK_HOURS",
  "SPOTCHECK_CONFIG",
  "SPOTCHECK_AGENTS",
  "SPOTCHECK_DEFAULTS",
  "SPOTCHECK_JUDGE_URL",
  "SPOTCHECK_JUDGE_MODEL",
  "SPOTCHECK_JUDGE_KEY",
  "SPOTCHECK_SCHEDULE",
  "SPOTCHECK_STORAGE",
  "SPOTCHECK_WEBHOOK_URL",
  "SPOTCHECK_WEB",
  "SPOTCHECK_WEB_URL",
  "SPOTCHECK_SCORES_CONNECTION_STRING",
  "SPOTCHECK_LOGS_ENDPOINT",
  "SPOTCHECK_LOGS_AUDIENCE",
  "AzureWebJobsStorage",
  "AzureWebJobsStorage__accountName",
  "AzureWebJobsStorage__blobServiceUri",
  "AzureWebJobsStorage__queueServiceUri",
] as const;
export type SettingName = (typeof SETTING_NAMES)[number];
export type SettingValues = Partial<Record<SettingName, string>>;

const MAX_TYPOS = 2;

/** AGENT_ID is too short to tell a typo from another program's variable, and the host checks its own settings. */
const DISTINCTIVE = SETTING_NAMES.filter((name) => name !== "AGENT_ID" && !name.startsWith("AzureWebJobs"));

function refuseMisspelt(env: Environment, values: SettingValues, problems: Problems): void {
  for (const given of Object.keys(env)) {
    const meant = DISTINCTIVE.find((name) => distance(name, given.toUpperCase()) <= MAX_TYPOS);
    if (meant && !SETTING_NAMES.some((name) => name === given) && !values[meant] && env[given]) {
      problems.add(`${given} is not a setting. Did you mean ${meant}?`);
    }
  }
}

/** The settings that are set. A blank one is not: templates and portals leave them so. */
export function readValues(env: Environment, problems: Problems): SettingValues {
  const values: SettingValues = {};
  for (const name of SETTING_NAMES) {
    const value = env[name]?.trim();
    if (value?.startsWith("@Microsoft.KeyVault(")) {
      problems.add(
        `${name} is an unresolved Key Vault reference. Check the secret's name, and that the app's identity has ` +
          "Key Vault Secrets User on the vault.",
      );
    } else if (value) values[name] = value;
  }
  refuseMisspelt(env, values, problems);
  return values;
}

export const SETTINGS_FILE = "spotcheck.yaml";
/** As the value of SPOTCHECK_CONFIG, it leaves the settings file unread. */
export const NO_SETTINGS_FILE = "none";

/** The file that SPOTCHECK_CONFIG names, or else the one in the working folder, if there is one. */
export const findSettingsFile = (given: string | undefined): string | undefined =>
  given === NO_SETTINGS_FILE ? undefined : given || [SETTINGS_FILE, "spotcheck.yml"].find((name) => existsSync(name));

/** A number where the text is one, so that a schema can refuse anything else as it was written. */
export const parseIfNumeric = (text: string): number | string =>
  text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : text;

export const LOCAL_SETTINGS = "local.settings.json";

/** The `Values` of a Functions `local.settings.json`, which may hold comments. None if there is no such file. */
export function readLocalSettings(path: string): Record<string, string> {
  if (!existsSync(path)) return {};
  let json: unknown;
  try {
    json = JSON5.parse(new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path)));
  } catch (error) {
    throw new UsageError(`${path} could not be read as JSON in UTF-8: ${errorMessage(error)}`);
  }
  if (isRecord(json) && json.IsEncrypted === true) {
    throw new UsageError(`${path} is encrypted. Run "func settings decrypt", or put the settings in the environment.`);
  }
  if (!isRecord(json) || !isRecord(json.Values)) {
    throw new UsageError(`${path} has no "Values" object. Expected: { "Values": { "SPOTCHECK_AGENTS": "support" } }`);
  }
  return Object.fromEntries(
    Object.entries(json.Values)
      .filter(([, value]) => value !== null)
      .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]),
  );
}
