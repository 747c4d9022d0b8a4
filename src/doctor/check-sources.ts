// Says where each value came from: a line of the settings file, or an app setting.
import type { Agent } from "../config/agent.ts";
import { LOCAL_SETTINGS, readValues } from "../config/environment.ts";
import { readLayers } from "../config/layers.ts";
import { Problems } from "../config/problems.ts";
import { groupBy } from "../util/collections.ts";
import type { Environment } from "../util/credential.ts";
import { shorten } from "../util/text.ts";
import type { Finding } from "./finding.ts";

export interface SettingSource {
  /** Absent for an app setting, whose value is left out too, as it may be a secret. */
  agent?: string;
  key: string;
  value?: unknown;
  source: string;
  /** The other places that set it, and lose. */
  overrides: string[];
}

const VALUE_CHARS = 60;

/** `leftOut` names the agents of the file that are not watched, because the app settings list others. */
export function listSources(env: Environment, agents: Agent[], localSettings: string[]) {
  const problems = new Problems();
  const values = readValues(env, problems);
  const layers = readLayers(values, problems);
  const ofApp = Object.keys(values).map((key): SettingSource => ({
    key,
    source: localSettings.includes(key) ? LOCAL_SETTINGS : "the environment",
    overrides: [],
  }));
  const ofAgents = agents.flatMap(({ name: agent, chatModel }) => {
    const written = layers
      .of(agent)
      .flatMap(({ keys, source }) => Object.entries(keys).map(([key, value]) => ({ key, value, source: source(key) })));
    if (chatModel && chatModel === values.SPOTCHECK_JUDGE_MODEL)
      written.push({ key: "the chat judge's model", value: chatModel, source: "SPOTCHECK_JUDGE_MODEL" });
    return [...groupBy(written, ({ key }) => key).values()].map((places): SettingSource => {
      // `redact: false` is parsed as undefined.
      const { key, value, source } = places.at(-1)!;
      return { agent, key, value: value ?? false, source, overrides: places.slice(0, -1).map((one) => one.source) };
    });
  });
  const watched = new Set(layers.entries.map(({ name }) => name.toLowerCase()));
  const leftOut = (layers.file?.agents ?? []).map(({ name }) => name).filter((one) => !watched.has(one.toLowerCase()));
  return { sources: [...ofApp, ...ofAgents], leftOut };
}

function formatKey({ key, value, source, overrides }: SettingSource): string {
  const losers = overrides.length > 0 ? `, over ${overrides.join(" and ")}` : "";
  return `${key} is ${shorten(JSON.stringify(value), VALUE_CHARS)}, from ${source}${losers}`;
}

export function* describeSources(sources: SettingSource[], leftOut: string[]): Generator<Finding> {
  for (const [subject, own] of groupBy(sources, ({ agent }) => agent)) {
    const lines =
      subject === undefined
        ? [...groupBy(own, ({ source }) => source)].map(
            ([source, settings]) => `From ${source}: ${settings.map(({ key }) => key).join(", ")}.`,
          )
        : ["Every key has its default, except:", ...own.map(formatKey)];
    yield { check: "sources", subject, status: "ok", message: lines.join("\n") };
  }
  if (leftOut.length === 0) return;
  const message = `SPOTCHECK_AGENTS or AGENT_ID is set and wins, so these agents of the file are not watched: ${leftOut.join(", ")}.`;
  yield { check: "sources", status: "warning", message };
}
