import type { Interaction } from "../../../model/interaction.ts";
import type { Window } from "../../../util/time.ts";
import { poolNotes } from "../../notes.ts";
import { type Ask, asking } from "./asking.ts";
import { RefusedQuery, stillPartial } from "./failures.ts";
import { fetchInteractions } from "./fetching.ts";
import { listTraces } from "./listing.ts";
import { logsClient, type LogsOptions } from "./logs-client.ts";
import { contentCountKql } from "./queries.ts";
import { seenIn, type WindowContents } from "./seen.ts";

const TRACES_TRIED = 20;

export interface TraceSurvey extends WindowContents {
  /** In a few of the window's traces: messages were read; only pointers to them; none; or there was no trace to try. */
  content: "visible" | "pointer" | "missing" | "unknown";
  /** A protected table looks `empty`. An absent and an unreadable one cannot always be told apart. */
  contentTable: "readable" | "empty" | "unavailable";
  /** What is amiss with the traces that were tried, and how to mend it. */
  notes: string[];
}

async function contentTableState(ask: Ask, window: Window): Promise<TraceSurvey["contentTable"]> {
  try {
    const { rows, partial, deniedTables } = await ask(contentCountKql(window));
    if (partial) throw stillPartial("the GenAI content table");
    if (deniedTables.some((table) => /genaicontent$/i.test(table))) return "unavailable";
    return Number(rows[0]?.contentRows) > 0 ? "readable" : "empty";
  } catch (error) {
    if (error instanceof RefusedQuery) return "unavailable";
    throw error;
  }
}

function contentState(tried: Interaction[]): TraceSurvey["content"] {
  if (tried.some(({ withheld }) => withheld === "pointer")) return "pointer";
  if (tried.some(({ userText, withheld }) => userText && !withheld)) return "visible";
  return tried.length > 0 ? "missing" : "unknown";
}

/** What this identity can see of a window. It reads a few traces the way the job does, so it fails as the job would. */
export async function surveyTraces(options: LogsOptions, window: Window, signal?: AbortSignal): Promise<TraceSurvey> {
  const { ask, notes } = asking(logsClient(options), window, signal);
  const seen = await seenIn(ask, window);
  const tried: Interaction[] = [];
  if (seen.agents.length > 0) {
    const selection = { match: {}, window, since: window.from, limit: TRACES_TRIED, earlierReads: [] };
    await fetchInteractions(ask, await listTraces(ask, selection), selection, (one) => tried.push(one));
  }
  const pool = poolNotes();
  for (const interaction of tried) pool.add(interaction);
  const contentTable = await contentTableState(ask, window);
  return { ...seen, content: contentState(tried), contentTable, notes: [...pool.notes(), ...notes] };
}
