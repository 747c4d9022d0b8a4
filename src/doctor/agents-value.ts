import { type AgentEntry, agentEntrySchema } from "../config/agent.ts";
import { groupBy } from "../util/collections.ts";

export interface SeenAgent {
  name: string;
  id: string;
  traces: number;
  resourceId: string;
}

const PLAIN_NAME = /^\w[\w.-]*( [\w.-]+)*$/;

/** Names must differ by more than case, so a later twin gets a number and matches its real name. */
function entriesOf(seen: SeenAgent[], defaultResourceId: string | undefined): AgentEntry[] {
  const taken = new Set<string>();
  const agents = groupBy(seen, ({ name, resourceId }) => JSON.stringify([name, resourceId]));
  return [...agents.values()].flatMap(([first]) => {
    if (!first) return [];
    let name = first.name;
    for (let n = 2; taken.has(name.toLowerCase()); n++) name = `${first.name}-${n}`;
    taken.add(name.toLowerCase());
    const entry = {
      name,
      ...(name !== first.name && { match: { name: first.name } }),
      ...(first.resourceId !== defaultResourceId && { appInsightsResourceId: first.resourceId }),
    };
    return first.name && agentEntrySchema.safeParse(entry).success ? [entry] : [];
  });
}

/** Characters that a terminal would hide or act on, as JSON escapes. */
const visible = (json: string): string =>
  json.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (hidden) =>
    hidden.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );

/** A value for SPOTCHECK_AGENTS that follows every version of these agents; `undefined` if none can be named. */
export function agentsValue(seen: SeenAgent[], defaultResourceId: string | undefined): string | undefined {
  const entries = entriesOf(seen, defaultResourceId);
  if (entries.length === 0) return undefined;
  const short = entries.map((entry) =>
    Object.keys(entry).length === 1 && PLAIN_NAME.test(entry.name) ? entry.name : entry,
  );
  return short.every((entry) => typeof entry === "string") ? short.join(", ") : visible(JSON.stringify(short));
}
