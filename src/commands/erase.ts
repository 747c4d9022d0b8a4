// Erases subjects' text from every place that Spotcheck wrote it. Each step can be repeated, so a kill loses nothing.
import * as z from "zod";
import { parseSettings } from "../config/settings.ts";
import { eraseFromIssues } from "../issues/erase.ts";
import type { Interaction } from "../model/interaction.ts";
import { PLANS } from "../pipeline/plan.ts";
import { memoryKey } from "../pipeline/sample.ts";
import { renewFindings } from "../pipeline/views.ts";
import { eraseFromLabels, hashValues } from "../privacy/erase-results.ts";
import { Eraser } from "../privacy/eraser.ts";
import { findErasureTime, hashId, readPrivacy, updatePrivacy } from "../privacy/hashes.ts";
import { loadContactTest } from "../privacy/prepare.ts";
import { refreshReport } from "../report/report.ts";
import { listViewedAgents } from "../report/views.ts";
import { issueFiles, labelFiles, REPORT_KEY, upgradeRollups, viewRollups } from "../results/repository.ts";
import { readDocument } from "../storage/documents.ts";
import { keySegment, RESULTS_CONTAINER } from "../storage/store.ts";
import { compareText } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { listIdSpellings } from "../util/text.ts";
import { isoTime } from "../util/time.ts";
import type { Context } from "./context.ts";
import { Erasure, readTurns } from "./erase-search.ts";
import { flag, listOf, parseOptions, text } from "./options.ts";

const eraseOptions = z.object({
  /** A dataset's row keeps its own id, which need not be hexadecimal. */
  traceId: listOf(text.trim().min(1, { error: "an id" })),
  conversation: listOf(text.min(1, { error: "an id" })),
  user: listOf(text.min(1, { error: "an id" })),
  /** Only list what would be touched. */
  dryRun: flag,
});
export type EraseOptions = z.input<typeof eraseOptions>;

export interface EraseResult {
  format: 1;
  dryRun: boolean;
  /** When these ids were first erased. A dry run has null if they never were. */
  erasedAt: string | null;
  /** The picked traces that belong to the given ids. */
  traceIds: string[];
  /** The keys of the documents that held their text, in the results or, after `state/`, in the state. */
  places: string[];
  /** The ids of the Foundry runs that held a copy. */
  foundryRuns: string[];
  /** Copies that Spotcheck cannot reach. */
  notes: string[];
  /** What failed, and may still hold their text. Repeat the command once it is fixed. */
  problems: string[];
}

export async function erase(context: Context, given: EraseOptions = {}): Promise<EraseResult> {
  const { traceId: asGiven = [], conversation = [], user = [], dryRun = false } = parseOptions(eraseOptions, given);
  const traceId = asGiven.flatMap(listIdSpellings);
  if (traceId.length + conversation.length + user.length === 0) {
    throw new UsageError("Say whose text to erase, with --trace-id, --conversation or --user.");
  }
  const { agents } = parseSettings(context.env);
  const { results, state } = context.stores();
  const [privacy, isContact] = [await (dryRun ? readPrivacy(state) : updatePrivacy(state)), await loadContactTest()];
  const contacts = user.filter((id) => isContact("user", id));
  const erased = [
    ...traceId.map((id) => hashId(privacy, "trace", id)),
    ...conversation.flatMap(listIdSpellings).map((id) => hashId(privacy, "conversation", id)),
    ...user.flatMap(listIdSpellings).map((id) => hashId(privacy, "user", id)),
    // A messaging channel uses the address or number as the conversation's id.
    ...contacts.flatMap((id) => [hashId(privacy, "dimension", id), hashId(privacy, "conversation", id)]),
  ];
  // This is recorded before the search. pipeline/erasures.ts says why that order matters.
  const recorded = dryRun ? privacy : await updatePrivacy(state, { erased }, isoTime(context.now()));
  const eraser = new Eraser({ ...privacy, erased }, dryRun ? undefined : state);
  const erasure = new Erasure(context, eraser, isContact);
  const { places, notes } = erasure;

  const labelKeys = await results.list(labelFiles.prefix);
  for (const key of labelKeys) {
    await erasure.attempt(async () => {
      const labels = (await readDocument(results, key, labelFiles.kind))?.value.labels ?? [];
      for (const label of labels) if (label.note !== undefined && !label.ownerHashes) erasure.unseen.add(label.traceId);
    });
  }
  const runs = await erasure.searchPicks();
  const hasOwners = user.length + conversation.length > 0;
  if (hasOwners) await erasure.attempt(() => erasure.searchTraces(privacy));
  // A trace that was never picked may still be in its later turns' history, and only the trace says what to look for.
  const unpicked = traceId.filter((id) => /^[\da-f]{32}$/.test(id) && !erasure.traceIds.has(id));
  if (unpicked.length > 0) {
    const turns: Interaction[] = [];
    await erasure.attempt(() => readTurns(context, privacy, unpicked, (turn) => turns.push(turn)));
    await eraser.follow(turns);
    if (turns.length > 0) await erasure.searchPicks();
    const unknown = unpicked.filter((id) => !turns.some((turn) => turn.traceId === id));
    const advice =
      "so later turns that repeat it as their history are not found. Use --conversation or --user for those.";
    for (const id of unknown) notes.add(`${id} was never picked and cannot be read, ${advice}`);
  }

  const ids = new Set([...traceId, ...erasure.traceIds]);
  if (!dryRun) await erasure.attempt(() => upgradeRollups(results));
  // If nothing says whose conversation a note quotes, it may be the one to erase.
  const orphans = hasOwners && erasure.problems.size === 0 ? erasure.unseen : undefined;
  for (const key of labelKeys) {
    await erasure.attempt(async () => (await eraseFromLabels(results, key, eraser, orphans)) && places.add(key));
  }
  const hashes = new Map([...contacts, ...erasure.contacts].map((one) => [one, hashId(privacy, "dimension", one)]));
  for (const [store, key, place] of hashes.size > 0 ? await listSlicedDocuments(context) : []) {
    await erasure.attempt(async () => (await hashValues(store, key, hashes, dryRun)) && places.add(place));
  }
  for (const key of await results.list(issueFiles.prefix)) {
    await erasure.attempt(async () => (await eraseFromIssues({ results, state }, key, eraser)) && places.add(key));
  }
  // A view holds titles and examples, so it is made again from what is left.
  for (const key of await results.list(viewRollups.prefix)) {
    const stored = (await results.read(key))?.text ?? "";
    if (erasure.views.has(key) || [...ids].some((id) => stored.includes(id))) places.add(key);
  }
  if (!dryRun && places.size > 0) {
    const viewed = () => listViewedAgents(results);
    await erasure.attempt(async () => renewFindings({ results, state, agents }, await viewed(), "always"));
  }
  // An earlier release kept hashes of the picks' words under models/.
  for (const key of [...erasure.taught].flatMap((agent) => [memoryKey(agent), `models/${keySegment(agent)}.json`])) {
    if ((await state.version(key)) === undefined) continue;
    if (!dryRun) await state.remove(key);
    places.add(`state/${key}`);
  }
  if ((await results.version(REPORT_KEY)) !== undefined) {
    if (!dryRun) await refreshReport(results, context.now(), { anew: true });
    if (places.size > 0) places.add(REPORT_KEY);
  }
  for (const store of dryRun ? [] : [results, state]) await erasure.attempt(async () => store.removeDrafts?.());

  if (runs === 0) {
    const where = context.folder() ?? `the container ${RESULTS_CONTAINER}`;
    notes.add(`There are no runs in ${where}. If yours are elsewhere, name their folder with --out.`);
  }
  if (user.length > 0) notes.add("A user is found only where the traces name one.");
  notes.add(
    "Not reached: the traces in Application Insights, scores that were written there, what a judge's provider logs, " +
      "files that were exported, and what blob soft delete or versioning keeps.",
  );
  return {
    format: 1,
    dryRun,
    erasedAt: findErasureTime(recorded, erased) ?? null,
    traceIds: [...erasure.traceIds].sort(compareText),
    places: [...places],
    foundryRuns: [...erasure.foundryRuns],
    notes: [...notes],
    problems: [...erasure.problems],
  };
}

/** The documents that may name a slice. Items come last, because a repeated command finds the values through them. */
async function listSlicedDocuments(context: Context) {
  const { results, state } = context.stores();
  const list = async (store: typeof state, prefixes: string[]) =>
    (await Promise.all(prefixes.map((prefix) => store.list(prefix)))).flat();
  const stored = await list(results, ["latest/", "reviews/", "rollups/", "runs/"]);
  stored.sort((a, b) => Number(a.endsWith(".jsonl")) - Number(b.endsWith(".jsonl")));
  return [
    ...(await list(state, ["alerts/", "content/", PLANS])).map((key) => [state, key, `state/${key}`] as const),
    ...stored.map((key) => [results, key, key] as const),
  ];
}
