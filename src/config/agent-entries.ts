// Checks a list of agents, from the settings file or from an app setting.
import { type AgentEntry, agentEntrySchema } from "./agent.ts";
import type { Locate, Problems } from "./problems.ts";

/** `support:3` is the agent `support` matching that id, so that a new version keeps the history. */
function expandAgentId(entry: unknown): unknown {
  if (typeof entry !== "string") return entry;
  const id = entry.trim();
  const colon = id.lastIndexOf(":");
  return colon < 0 ? { name: id } : { name: id.slice(0, colon), match: { id } };
}

export function checkAgentEntries(
  setting: string,
  given: unknown[],
  problems: Problems,
  locate?: Locate,
): AgentEntry[] {
  const names = new Set<string>();
  return given.flatMap((one, index) => {
    const where = setting === "AGENT_ID" ? setting : `${setting}[${index}]`;
    const within = locate && ((keys: PropertyKey[]) => locate([index, ...keys]));
    const entry = problems.check(where, expandAgentId(one), agentEntrySchema, undefined, within);
    if (!entry) return [];
    // Names become folders, which some systems match without case.
    const name = entry.name.toLowerCase();
    if (names.has(name)) {
      problems.add(
        `${within ? `${within([])}: ` : ""}${setting} has the name ${JSON.stringify(name)} twice. Allowed: each name once; ` +
          'to watch two versions apart, give each its own "name" and a "match".',
      );
    }
    names.add(name);
    return entry;
  });
}
