// Applies a window's ratings to picks: its own, and those of earlier windows that were rated late.
import type { Agent } from "../config/agent.ts";
import { storeVolunteeredLabels, type VolunteeredLabel } from "../labels/store.ts";
import type { Feedback } from "../model/feedback.ts";
import { isWindowRun, type Item, type Summary } from "../model/results.ts";
import { itemKey } from "../results/items.ts";
import { readDay, readItems, skipUnreadable, summaryWindow } from "../results/repository.ts";
import type { Store } from "../storage/store.ts";
import { CUT_PERIOD_MS } from "../traces/sources/conversations.ts";
import { DAY, MINUTE, startOfDay, type Window } from "../util/time.ts";
import { type Annotation, type JoinedFeedback, type RatedTrace, responseKey } from "./join.ts";
import { summarizeFeedback } from "./summary.ts";

const listItemTraces = ({ traceIds, traceId }: Pick<Item, "traceId" | "traceIds">): string[] =>
  traceIds ?? (traceId ? [traceId] : []);

type Subject = Pick<Item, "traceId" | "traceIds" | "key" | "sharesTrace" | "responseId">;

/** Of the turns in one trace, each has the ratings that name its response, and the one without a `key` has the rest. */
function listRatedKeys(subject: Subject): string[] {
  const { traceId, traceIds, key, sharesTrace, responseId } = subject;
  if (traceIds || !traceId || !(key || sharesTrace)) return listItemTraces(subject);
  return [...(responseId ? [responseKey(traceId, responseId)] : []), ...(key ? [] : [responseKey(traceId)])];
}

/** A conversation is disliked if any of its turns is. */
export function findOpinion(joined: JoinedFeedback | undefined, subject: Subject): Item["feedback"] {
  const opinions = listRatedKeys(subject).map((key) => joined?.opinions.get(key));
  return opinions.includes("negative") ? "negative" : opinions.find(Boolean);
}

/** Finds these traces among the picks of earlier scheduled runs. A trace is judged at most `delayMs` after its start. */
async function findEarlierPicks(
  results: Store,
  { agent, window, delayMs }: { agent: string; window: Window; delayMs: number },
  traces: RatedTrace[],
): Promise<Item[]> {
  const earlier = traces.filter(({ began }) => began < window.from);
  const ids = new Set(earlier.map(({ traceId }) => traceId));
  // A run is filed under the day on which its window starts.
  const days = new Set<number>();
  for (const { began } of earlier) {
    const last = Math.min(began + delayMs, window.from - 1);
    for (let day = startOfDay(began - (window.to - window.from)); day <= last; day += DAY) days.add(day);
  }
  const mayHoldOne = (run: Summary): boolean => {
    const { from, to } = summaryWindow(run);
    return isWindowRun(run) && to <= window.from && earlier.some(({ began }) => began < to && began + delayMs >= from);
  };
  const found: Item[] = [];
  for (const day of days) {
    for (const run of (await readDay(results, agent, day, () => {})).filter(mayHoldOne)) {
      const picks = readItems(results, run, (item) =>
        listItemTraces(item).some((id) => ids.has(id)) ? [{ ...item, messages: undefined }] : [],
      );
      found.push(...((await skipUnreadable(picks, [])) ?? []).flat());
    }
  }
  return found;
}

/** A reviewer who annotates a conversation's last turn has seen how it came out. Of another turn, that is not so. */
const getAnnotatedTrace = (pick: Item): string => pick.traceIds?.at(-1) ?? itemKey(pick);

/** Any other annotation is stored as a label of its turn. */
async function storeAnnotations(results: Store, agent: Agent, annotations: Annotation[], picks: Item[]): Promise<void> {
  const byTrace = new Map(picks.map((pick) => [getAnnotatedTrace(pick), pick]));
  const usable = annotations.filter(({ traceId, isNew }) => byTrace.has(traceId) || isNew);
  if (usable.length === 0) return;
  const redactor = agent.redact && (await (await import("../traces/redaction/redact.ts")).loadRedactor(agent.redact));
  const labels = usable.map(({ traceId, name, positive, at, note = "" }): VolunteeredLabel => {
    const pick = byTrace.get(traceId);
    // `erase` finds a user's or a conversation's traces through the picks, so no other trace may keep a note.
    const keepsNote = pick && agent.storeContent && !pick.erased;
    return {
      traceId: pick ? itemKey(pick) : traceId,
      evaluator: name,
      unit: pick?.traceIds && "conversation",
      label: positive ? "pass" : "fail",
      at,
      note: keepsNote ? (redactor?.([note])(note) ?? note) : undefined,
    };
  });
  await storeVolunteeredLabels(results, agent.name, labels);
}

function listAnnotationNotes(annotations: Annotation[], picks: Item[]): string[] {
  const earlierTurns = new Set(picks.flatMap(({ traceIds = [] }) => traceIds.slice(0, -1)));
  const { length } = annotations.filter(({ traceId }) => earlierTurns.has(traceId));
  const remedy = "They are stored as labels of those turns. To grade a conversation's verdict, annotate its last turn.";
  return length > 0 ? [`${length} annotations are on earlier turns of judged conversations. ${remedy}`] : [];
}

/** Says whether the pick's user first disliked it in the window that was joined. */
export function isNewlyDisliked({ newDislikes, dislikedBefore }: JoinedFeedback, pick: Item): boolean {
  const keys = listRatedKeys(pick);
  const isNew = keys.some((key) => newDislikes.has(key)) && !keys.some((key) => dislikedBefore.has(key));
  return isNew && pick.feedback !== "negative";
}

/**
 * Stores the annotations as labels, and gives the verdicts on those picks of stored runs before `window` that are newly
 * disliked. A disliked pick counts once: in its own run if the rating is known before that is stored, and otherwise here.
 * `picks` are those of the runs that are not stored yet. Calling it again changes nothing.
 */
export async function applyToPicks(
  results: Store,
  { agent, window, picks, isMonitoring }: { agent: Agent; window: Window; picks: Item[]; isMonitoring: boolean },
  joined: JoinedFeedback,
): Promise<{ feedback: Feedback | undefined; notes: string[] }> {
  const { annotations, newDislikes } = joined;
  // A conversation is judged when it has ended, which may be windows after the turn that was rated.
  const delayMs = agent.unit === "conversation" ? 2 * CUT_PERIOD_MS + agent.idleMinutes * MINUTE : 0;
  const fresh = annotations.filter(({ isNew }) => isNew);
  const sought = isMonitoring ? [...newDislikes.values(), ...fresh] : [];
  const earlier = await findEarlierPicks(results, { agent: agent.name, window, delayMs }, sought);
  await storeAnnotations(results, agent, annotations, [...earlier, ...picks]);
  const notes = listAnnotationNotes(annotations, [...earlier, ...picks]);
  return { feedback: summarizeFeedback(earlier.filter((pick) => isNewlyDisliked(joined, pick))), notes };
}
