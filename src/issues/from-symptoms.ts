// Makes issues of failed checks and crashes, with no model: one for each symptom that recurs.
import { findSymptoms, type Found, hashConversation, isWordless } from "../checks/symptoms.ts";
import { toInteraction } from "../export/formats.ts";
import { OTHER_VALUES } from "../model/dimensions.ts";
import type { ToolCall } from "../model/interaction.ts";
import type { AgentIssues, TitleSource } from "../model/issues.ts";
import type { Item, Summary } from "../model/results.ts";
import { CRASHES, findIssue, nameSeries } from "../results/issues.ts";
import { itemKey, listFailedNames } from "../results/items.ts";
import { reportsError } from "../traces/tool-calls.ts";
import { getOwn, groupBy } from "../util/collections.ts";
import { addIssue, joinSightings, referToRun, replaceIssue, type Sighting } from "./edit.ts";

const MAX_SEEN_ONCE = 300;

function describeSymptom({ check, tool, error, crash, exception }: Found): string {
  const name = tool ? `\`${tool}\`` : "a tool";
  const titles: Record<string, string> = {
    tools_succeeded: `${tool ? name : "A tool"} returns${error ? `: ${error}` : " an error"}`,
    tool_arguments_valid: `Calls ${name} with arguments that do not fit its schema`,
    no_tool_loop: `Repeats the same call of ${name}`,
    ids_grounded: "Gives an id that it was never told",
    no_repeated_answer: "Repeats its previous answer word for word",
  };
  const crashes: Record<string, string> = {
    no_answer: "Ends its turn without an answer",
    malformed_tool_call: "Writes a tool call that cannot be parsed",
  };
  if (check !== undefined) return getOwn(titles, check) ?? `Fails the check \`${check}\``;
  return getOwn(crashes, crash ?? "") ?? `Crashes with ${exception ? `\`${exception}\`` : "an error"}`;
}

/** Stored messages keep no outcome, so a result goes with the call of its id, or else with the oldest open one. */
function listStoredCalls(messages: NonNullable<Item["messages"]>): ToolCall[] {
  const calls: (ToolCall & { id?: string })[] = [];
  for (const part of messages.flatMap(({ parts }) => parts)) {
    if (part.type === "tool_call")
      calls.push({ id: part.id, name: part.name, arguments: part.arguments, outcome: "unknown" });
    if (part.type !== "tool_result") continue;
    const open = calls.filter(({ outcome }) => outcome === "unknown");
    const call = open.find(({ id }) => id === part.id) ?? open[0];
    if (call) Object.assign(call, { result: part.result, outcome: reportsError(part.result) ? "failed" : "succeeded" });
  }
  return calls;
}

/** The symptoms that a pick's stored conversation shows, which is redacted, and absent if it was erased or never stored. */
export function findStoredSymptoms(summary: Summary, item: Item): Found[] {
  if (listFailedNames({ checks: item.checks }).length === 0) return [];
  const interaction = toInteraction({ summary, item });
  const toolCalls = listStoredCalls(item.traceIds ? (item.messages ?? []) : interaction.response);
  return structuredClone(findSymptoms({ ...interaction, toolCalls }, item.checks ?? {}));
}

export interface PickSymptoms {
  pick: Item;
  found: Found[];
}

interface Occurrence extends Sighting {
  found: Found;
  /** The hash of its conversation, or undefined if it is known to be in several. */
  conversation: string | undefined;
}

function listOccurrences(summary: Summary, picks: PickSymptoms[]): Occurrence[] {
  const sight = ({ key, check }: Found) => {
    const score = check === undefined ? undefined : getOwn(summary.checkScores, check);
    return { causes: [key], foundBy: [score ? nameSeries(check!, score) : CRASHES] };
  };
  const counted = summary.versions
    .flatMap(({ symptoms = {} }) => Object.entries(symptoms))
    .filter(([key]) => key !== OTHER_VALUES)
    .map(([key, { firstSeen, lastSeen, conversation, ...kind }]): Occurrence => {
      const found = { ...kind, key };
      return { ...sight(found), found, firstSeen, lastSeen, conversation };
    });
  // An earlier release counted no symptoms, so only the picks of its runs tell of them.
  const picked = picks.flatMap(({ pick, found: own }) =>
    (pick.symptoms ? [] : own).map((found): Occurrence => {
      const [at, id] = [pick.startedAt ?? summary.window.from, pick.conversationId ?? itemKey(pick)];
      return {
        ...sight(found),
        found: { ...found, error: undefined },
        firstSeen: at,
        lastSeen: at,
        conversation: hashConversation(id),
      };
    }),
  );
  return [...counted, ...picked];
}

/** Adds what a run shows to the issues. Repeating it changes nothing. */
export function addSymptoms(before: AgentIssues, summary: Summary, picks: PickSymptoms[]): AgentIssues {
  let stored = before;
  const seenOnce = new Map(before.seenOnce.map((one) => [one.key, one]));
  for (const [key, own] of groupBy(listOccurrences(summary, picks), ({ found }) => found.key)) {
    const earlier = seenOnce.get(key);
    const [known, { found, conversation, firstSeen }] = [findIssue(stored.issues, key), own[0]!];
    const isAlone = conversation !== undefined && own.every((one) => one.conversation === conversation);
    if (known) stored = replaceIssue(stored, known.id, joinSightings([known, ...own]));
    else if (isAlone && (earlier?.conversation ?? conversation) === conversation)
      seenOnce.set(key, earlier ?? { key, conversation, firstSeen });
    else {
      seenOnce.delete(key);
      const source = found.check === undefined ? "crash" : "check";
      const untitled = (found.check === "tools_succeeded" && !isWordless(found)) || undefined;
      const sightings = earlier ? [...own, { ...own[0]!, firstSeen: earlier.firstSeen }] : own;
      stored = addIssue(stored, { title: describeSymptom(found), source, untitled, ...joinSightings(sightings) });
    }
  }
  const worded = picks.map(({ pick, found }) => ({ found, from: { ...referToRun(summary), key: itemKey(pick) } }));
  return addWordings({ ...stored, seenOnce: [...seenOnce.values()].slice(-MAX_SEEN_ONCE) }, worded);
}

/** The symptoms of a pick or a trace, from its text as `redact`, `storeContent` and `erase` leave it. */
export interface Wording {
  found: Found[];
  from: TitleSource;
}

/** Puts the wording of a tool's error into the title of its issue. A summary has only its digest. */
export function addWordings(before: AgentIssues, wordings: Wording[]): AgentIssues {
  let stored = before;
  for (const { found, from } of wordings) {
    for (const one of found) {
      const issue = one.error ? findIssue(stored.issues, one.key) : undefined;
      const change = { title: describeSymptom(one), untitled: undefined, namedFrom: [from] };
      if (issue?.untitled) stored = replaceIssue(stored, issue.id, change);
    }
  }
  return stored;
}

/** A trace of the run for each error that still lacks its wording, as no pick had it. */
export const listUnwordedTraces = ({ issues }: AgentIssues, { versions }: Summary): string[] =>
  versions
    .flatMap(({ symptoms = {} }) => Object.entries(symptoms))
    .flatMap(([key, { traceIds }]) => (findIssue(issues, key)?.untitled ? traceIds.slice(0, 1) : []));
