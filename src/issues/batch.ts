// One step of the work on an agent's issues: some queued runs, what the model said of their failures, and what that
// changes in the stored document. Pure.
import type { AgentIssues, PickReference, RunCauses, RunReference } from "../model/issues.ts";
import type { Item, Summary } from "../model/results.ts";
import type { RunIssues } from "../results/issues.ts";
import { itemKey } from "../results/items.ts";
import { groupBy } from "../util/collections.ts";
import { toReference } from "./edit.ts";
import { addSymptoms, type PickSymptoms } from "./from-symptoms.ts";
import { type Answer, applyAnswer, type Failure } from "./grouping.ts";

const MAX_WAITING = 60;
/** The tries after which a run is left ungrouped, if the model refuses its failures or gives no usable answer. */
const MAX_TRIES = 3;
/** While the model cannot be reached, this many runs wait for it. `issues group` takes up the older ones. */
const MAX_BACKLOG = 1000;

/** A stored run, with no more of its text than issues need. */
export interface OpenRun extends RunReference {
  summary: Summary;
  picks: Item[];
  known: RunIssues;
  symptoms: PickSymptoms[];
  failures: Failure[];
  /** There is a model, and the run has a judge's words for it, or would have if anything had failed. */
  isGroupable: boolean;
}

export function listUngrouped({ known, picks, failures, isGroupable }: OpenRun): Failure[] {
  const keys = new Set(known.listUngrouped(picks).map(itemKey));
  return isGroupable ? failures.filter(({ key }) => keys.has(key)) : [];
}

export interface Batch {
  entries: AgentIssues["queue"];
  /** Those of the entries that could be read. */
  runs: OpenRun[];
  /** The failures that this batch settles. One without words is settled without being offered. */
  taken: Failure[];
  /** The failures in the prompt: some that were waiting, and then the new ones. */
  offered: Failure[];
  /** Absent if the model was not asked, or failed. */
  answer?: Answer | undefined;
  /** The failure lay in these runs or in the answer, and not in the service. */
  wasRefused?: boolean;
}

type Placed = Map<Failure, Set<string>>;

const isSameRun = (a: RunReference, b: RunReference): boolean => a.run === b.run && a.from === b.from;
const isSamePick = (a: PickReference, b: PickReference): boolean => isSameRun(a, b) && a.key === b.key;

function listUnsaved({ runs, taken, offered, answer }: Batch, placed: Placed): AgentIssues["unsaved"] {
  const settled = answer ? [...new Set([...taken, ...offered.filter((one) => placed.get(one)!.size > 0)])] : [];
  return [...groupBy([...runs, ...settled], ({ run }) => run)].map(([run, [first]]) => {
    const own = runs.find((one) => one.run === run);
    // A pick that an earlier release stored does not name its symptoms.
    const unnamed = own?.symptoms.filter(({ pick, found }) => !pick.symptoms && found.length > 0) ?? [];
    const picks = [
      ...settled.filter((one) => one.run === run).map((one) => [one.key, [...(placed.get(one) ?? [])]]),
      ...unnamed.map(({ pick, found }) => [itemKey(pick), found.map(({ key }) => key)]),
    ] as RunCauses["picks"];
    return { run, from: first!.from, picks, grouped: answer !== undefined && (own?.isGroupable ?? true) };
  });
}

function updateWaiting(waiting: PickReference[], { taken, offered, answer }: Batch, placed: Placed): PickReference[] {
  if (!answer) return waiting;
  const added = offered.filter((one) => taken.includes(one) && placed.get(one)!.size === 0);
  const gone = offered.filter((one) => taken.includes(one) || placed.get(one)!.size > 0);
  const left = waiting.filter((one) => !gone.some((other) => isSamePick(one, other)));
  return [...added.reverse().map(toReference), ...left].slice(0, MAX_WAITING);
}

function updateQueue(queue: AgentIssues["queue"], { entries, runs, taken, answer, wasRefused }: Batch) {
  const left = queue.flatMap((entry) => {
    // A run that was stored again meanwhile has a new revision, and stays.
    if (!entries.some((one) => isSameRun(one, entry) && one.revision === entry.revision)) return entry;
    const [run, tries] = [runs.find((one) => isSameRun(one, entry)), entry.tries + Number(wasRefused ?? false)];
    const isDone =
      !run?.isGroupable || (answer !== undefined && listUngrouped(run).every((one) => taken.includes(one)));
    return isDone || tries >= MAX_TRIES ? [] : { ...entry, counted: true, tries };
  });
  const dropped = new Set(left.filter(({ counted }) => counted).slice(0, -MAX_BACKLOG));
  return left.filter((entry) => !dropped.has(entry));
}

export function recordBatch(before: AgentIssues, batch: Batch): AgentIssues {
  const counted = batch.runs.reduce((stored, { summary, symptoms }) => addSymptoms(stored, summary, symptoms), before);
  const { stored, placed } = applyAnswer(counted, batch.offered, batch.answer ?? []);
  return {
    ...stored,
    unsaved: listUnsaved(batch, placed),
    waiting: updateWaiting(stored.waiting, batch, placed),
    queue: updateQueue(stored.queue, batch),
  };
}

export function joinCauses(stored: RunCauses | undefined, added: Omit<RunCauses, "format">): RunCauses {
  const byKey = groupBy([...(stored?.picks ?? []), ...added.picks], ([key]) => key);
  const picks = [...byKey].map(([key, own]): [string, string[]] => [key, [...new Set(own.flatMap(([, one]) => one))]]);
  return { ...stored, format: 1, picks, grouped: added.grouped || stored?.grouped === true };
}
