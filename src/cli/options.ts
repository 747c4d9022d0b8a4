import { type Command, Option } from "commander";
import { type AgentEntry, type SharedKeys, sharedKeysSchema } from "../config/agent.ts";
import { parseIfNumeric } from "../config/environment.ts";
import { Problems } from "../config/problems.ts";
import { parseSettings, type Settings } from "../config/settings.ts";
import { MODES } from "../model/results.ts";
import { folderStores } from "../storage/folder-store.ts";
import type { Store, Stores } from "../storage/store.ts";
import { lazyCredential } from "../util/credential.ts";
import { UsageError } from "../util/errors.ts";
import { lazyAdapter } from "../util/lazily.ts";
import { suggestion } from "../util/suggest.ts";
import type { Terminal } from "./terminal.ts";

export interface StoreOptions {
  out?: string;
}

export interface TraceOptions {
  traces?: string[];
  dateOrder?: "day-first" | "month-first";
  agent?: string[];
  maxTraces?: string;
  randomShare?: string;
  maxPool?: string;
  mode?: string;
  seed?: string;
}

const OVERRIDES = [
  ["--max-traces", "maxTraces", "<n>", "the most traces judged per window"],
  ["--random-share", "randomShare", "<share>", "the part of them that is drawn at random, 0 to 1"],
  ["--max-pool", "maxPool", "<n>", "the most traces read per window"],
  ["--mode", "mode", "<mode>", MODES.join(", ")],
  ["--seed", "seed", "<text>", "changes the sample"],
] as const;

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const withStoreOptions = (command: Command): Command =>
  command.option("--out <dir>", "use this folder for results and state instead of Blob Storage");

export const withJsonOption = (command: Command): Command =>
  command.option("--json", "print one JSON line per agent and window, and nothing else");

export function withTraceOptions(command: Command): Command {
  command
    .option("--traces <file>", "read this file instead of Application Insights (repeatable)", repeated)
    .addOption(
      new Option("--date-order <order>", "how to read 3/4/2026 in a CSV").choices(["day-first", "month-first"]),
    )
    .option("--agent <name>", "only this agent (repeatable)", repeated);
  for (const [flag, , value, help] of OVERRIDES) command.option(`${flag} ${value}`, help);
  return command;
}

export function overridesOf(options: TraceOptions): SharedKeys {
  const problems = new Problems();
  const overrides: SharedKeys = {};
  for (const [flag, key] of OVERRIDES) {
    const text = options[key];
    if (text === undefined) continue;
    const value = key === "seed" ? text : parseIfNumeric(text);
    Object.assign(overrides, { [key]: problems.check<unknown>(flag, value, sharedKeysSchema.shape[key]) });
  }
  problems.throwIfAny();
  return overrides;
}

/** The settings with the command's overrides, for the agents that `--agent` picks. */
export function settingsOf(terminal: Terminal, options: TraceOptions, fallbackAgents: AgentEntry[] = []): Settings {
  const wanted = [...new Set(options.agent)];
  const named = wanted.map((name) => fallbackAgents.find((entry) => entry.name === name) ?? { name });
  const settings = parseSettings(terminal.env, {
    overrides: overridesOf(options),
    defaultMode: options.traces ? "inline" : undefined,
    fallbackAgents: wanted.length > 0 ? named : fallbackAgents,
  });
  if (wanted.length === 0) return settings;
  const known = settings.agents.map((agent) => agent.name);
  const unknown = wanted.find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new UsageError(`--agent is "${unknown}".${suggestion(unknown, known)} Allowed: ${known.join(", ")}.`);
  }
  return { ...settings, agents: settings.agents.filter((agent) => wanted.includes(agent.name)) };
}

/** Where results and state go when neither `--out` nor a storage account is given. */
export const DEFAULT_FOLDER = "spotcheck-out";

/** The folder in use, or `undefined` for Blob Storage. */
export const folderOf = (terminal: Terminal, options: StoreOptions): string | undefined =>
  options.out ?? (parseSettings(terminal.env).storage ? undefined : DEFAULT_FOLDER);

export function storesOf(terminal: Terminal, options: StoreOptions): Stores {
  const account = options.out === undefined ? parseSettings(terminal.env).storage : undefined;
  if (!account) return folderStores(options.out ?? DEFAULT_FOLDER);
  const credential = lazyCredential(terminal.env);
  const container = (name: keyof Stores): Store =>
    lazyAdapter<Store>({ read: true, write: true, remove: true, list: true }, async () => {
      const { blobStores } = await import("../storage/azure.ts");
      return blobStores(account, credential)[name];
    });
  return { results: container("results"), state: container("state") };
}

/** Files and overrides make a run of its own, which moves no cursor. */
export const isAdhoc = (options: TraceOptions): boolean =>
  options.traces !== undefined || Object.keys(overridesOf(options)).length > 0;
