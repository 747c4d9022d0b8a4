// What issues add to an agent's waiting notices: one for each live change of state, and the issues that grew in a drop.
import { liveDocument, liveKey, NEW_LIVE_STATE, type PendingNotice } from "../alerts/state.ts";
import type { AgentIssues, StoredIssue } from "../model/issues.ts";
import { issueFiles } from "../results/repository.ts";
import { updateDocument } from "../storage/documents.ts";
import type { Stores } from "../storage/store.ts";
import { digest } from "../util/digest.ts";
import { percent } from "../util/text.ts";
import { DAY, isoTime } from "../util/time.ts";
import { addCounts, countInWindow, measureDifference, shareOf } from "./states.ts";

const DROPS = ["regression", "check_regression", "floor", "broken_traces"];
/** The drop is already established, so an issue needs only the evidence of about one chance in twenty. */
const GROWTH_EVIDENCE = 3;
const MAX_NAMED = 3;
/** An older change, as is found when stored history is grouped, is no news. */
const NEWS_MS = 3 * DAY;

/** The issues whose share since a time is above their share before it, the largest rise first. */
export function listGrown({ issues, windows }: AgentIssues, since: number) {
  const grown = issues.flatMap((issue) => {
    const sum = (isAfter: boolean) =>
      windows
        .filter(({ to }) => to > since === isAfter)
        .map((window) => countInWindow(window, issue))
        .reduce((a, b) => addCounts(a, b), { size: 0, hits: 0, unexplained: 0 });
    const [before, after] = [sum(false), sum(true)];
    const isNew = Date.parse(issue.firstSeen) >= since && after.hits > 0;
    const hasGrown = shareOf(after) > shareOf(before) && measureDifference(before, after) >= GROWTH_EVIDENCE;
    const { id, title, ignored } = issue;
    return !ignored && (before.size > 0 ? hasGrown : isNew)
      ? { id, title, before: shareOf(before), after: shareOf(after) }
      : [];
  });
  return grown.sort((a, b) => b.after - b.before - (a.after - a.before)).slice(0, MAX_NAMED);
}

function nameGrown(notice: PendingNotice, stored: AgentIssues): PendingNotice {
  const { alert, ending, logged } = notice;
  if ((ending ?? logged ?? alert.issues) || !alert.since || !DROPS.includes(alert.kind)) return notice;
  const grown = listGrown(stored, Date.parse(alert.since));
  if (grown.length === 0) return notice;
  const list = grown.map(
    ({ id, title, before, after }) => `${id} "${title}", from ${percent(before)} to ${percent(after)}`,
  );
  const message = `${alert.message} Issues that grew: ${list.join("; ")}.`;
  return { ...notice, alert: { ...alert, message, issues: grown.map(({ id }) => id) } };
}

function describeChange(agent: string, { id, title, changes }: StoredIssue): PendingNotice {
  const { state, since, before, after } = changes.at(-1)!;
  const [what, verb] = state === "fixed" ? ["is fixed", "fell"] : ["has returned", "rose"];
  const message = `Issue ${id} ${what}: "${title}". Its share ${verb} from ${percent(before)} to about ${percent(after)}.`;
  return {
    // A return and the fix that follows it are one incident.
    incident: digest([agent, id, Math.floor(changes.length / 2)]),
    alert: { kind: "issue", issue: id, message, since: isoTime(since) },
    ...(state === "fixed" && { ending: "recovered" }),
  };
}

/** A notice is queued before it is marked as announced, so a crash in between repeats it and never loses it. */
export async function queueNotices({ state, results }: Stores, stored: AgentIssues, now: number): Promise<void> {
  const { agent, issues, announced } = stored;
  const changed = issues.filter(({ id, changes }) => changes.length > 0 && changes.at(-1)!.state !== announced[id]);
  const added = changed
    .filter(({ changes, ignored }) => changes.at(-1)!.live && changes.at(-1)!.at > now - NEWS_MS && !ignored)
    .map((issue) => describeChange(agent, issue));
  await updateDocument(state, liveKey(agent), liveDocument, (live = NEW_LIVE_STATE) => {
    const old = live.ledger.waiting;
    const fresh = added.filter(
      (one) => !old.some(({ incident, ending }) => incident === one.incident && ending === one.ending),
    );
    const waiting = [...old.map((notice) => nameGrown(notice, stored)), ...fresh];
    return waiting.every((notice, index) => notice === old[index])
      ? undefined
      : { ...live, ledger: { ...live.ledger, waiting } };
  });
  if (changed.length === 0) return;
  const states = Object.fromEntries(changed.map(({ id, changes }) => [id, changes.at(-1)!.state]));
  await issueFiles.update(results, agent, (one) => one && { ...one, announced: { ...one.announced, ...states } });
}
