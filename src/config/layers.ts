// Reads the keys that the settings file and the app settings give an agent, and says which of them wins.
import { type AgentEntry, type SharedKeys, sharedKeysSchema } from "./agent.ts";
import { checkAgentEntries } from "./agent-entries.ts";
import { findSettingsFile, parseIfNumeric, type SettingValues } from "./environment.ts";
import type { Problems } from "./problems.ts";
import { readSettingsFile, type SettingsFile } from "./settings-file.ts";

/** Some keys, and where each is written. */
export interface Layer {
  keys: Partial<AgentEntry>;
  source: (key: string) => string;
  /** Its `judgeModel` gives way to SPOTCHECK_JUDGE_MODEL. */
  isFallback?: boolean;
}

export interface Layers {
  file: SettingsFile | undefined;
  /** The agents that the app settings name, or else those of the file. */
  entries: AgentEntry[];
  /** An agent's layers. A later one wins. */
  of: (name: string) => Layer[];
}

/**
 * A deployment always sets these, so an agent's own key in the file must win over them. Otherwise the file could not
 * give an agent another project or resource.
 */
const SERVICE_SETTINGS = [
  ["AZURE_AI_PROJECT_ENDPOINT", "projectEndpoint"],
  ["AZURE_AI_MODEL_DEPLOYMENT_NAME", "judgeModel"],
  ["APPINSIGHTS_RESOURCE_ID", "appInsightsResourceId"],
] as const;

function parseAgentList(text: string, problems: Problems): unknown[] {
  if (!/^[[{"]/.test(text)) return text.split(/[,\n]/).filter((entry) => entry.trim() !== "");
  const json = problems.json("SPOTCHECK_AGENTS", text);
  if (Array.isArray(json)) return json;
  if (json !== undefined) problems.refuse("SPOTCHECK_AGENTS", json, "names with commas between them, or a JSON array");
  return [];
}

function readAgents({ AGENT_ID, SPOTCHECK_AGENTS }: SettingValues, problems: Problems): AgentEntry[] {
  if (AGENT_ID && SPOTCHECK_AGENTS) {
    problems.refuse("AGENT_ID", AGENT_ID, "either AGENT_ID or SPOTCHECK_AGENTS, not both");
  }
  return SPOTCHECK_AGENTS
    ? checkAgentEntries("SPOTCHECK_AGENTS", parseAgentList(SPOTCHECK_AGENTS, problems), problems)
    : checkAgentEntries("AGENT_ID", AGENT_ID ? [AGENT_ID] : [], problems);
}

function readDefaults({ SPOTCHECK_DEFAULTS }: SettingValues, problems: Problems): SharedKeys | undefined {
  const json = SPOTCHECK_DEFAULTS && problems.json("SPOTCHECK_DEFAULTS", SPOTCHECK_DEFAULTS);
  if (json === undefined) return undefined;
  return problems.check("SPOTCHECK_DEFAULTS", json, sharedKeysSchema, Object.keys(sharedKeysSchema.shape));
}

export function readLayers(values: SettingValues, problems: Problems): Layers {
  const fromSetting = (setting: string, keys: Layer["keys"] = {}): Layer => ({ keys, source: () => setting });
  function fromPlainSetting(setting: keyof SettingValues, key: keyof SharedKeys): Layer {
    const text = values[setting];
    if (text === undefined) return fromSetting(setting);
    const value = key === "lookbackHours" ? parseIfNumeric(text) : text;
    return fromSetting(setting, { [key]: problems.check<unknown>(setting, value, sharedKeysSchema.shape[key]) });
  }
  const path = findSettingsFile(values.SPOTCHECK_CONFIG);
  const file = path === undefined ? undefined : readSettingsFile(path, problems);
  const fromFile = (keys: Layer["keys"] = {}, ...at: PropertyKey[]): Layer => ({
    keys,
    source: (key) => file!.locate([...at, key]),
  });
  const services = SERVICE_SETTINGS.map(([setting, key]) => fromPlainSetting(setting, key));
  const lookback = fromPlainSetting("TRACE_LOOKBACK_HOURS", "lookbackHours");
  const defaults = fromSetting("SPOTCHECK_DEFAULTS", readDefaults(values, problems));
  const [inSettings, inFile] = [readAgents(values, problems), file?.agents ?? []];
  return {
    file,
    entries: inSettings.length > 0 ? inSettings : inFile,
    of(name) {
      const index = inFile.findIndex((entry) => entry.name.toLowerCase() === name.toLowerCase());
      const own = inSettings.find((entry) => entry.name === name);
      return [
        ...[fromFile(file?.defaults, "defaults"), ...services].map((layer) => ({ ...layer, isFallback: true })),
        fromFile(inFile[index], "agents", index),
        lookback,
        defaults,
        fromSetting(values.SPOTCHECK_AGENTS ? "SPOTCHECK_AGENTS" : "AGENT_ID", own),
      ];
    },
  };
}

export const mergeLayers = (layers: Layer[]): Layer["keys"] =>
  layers.reduce((merged, { keys }) => ({ ...merged, ...keys }), {});
