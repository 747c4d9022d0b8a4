// Searches and pages all of an agent's stored picks of a period, and charts a slice of them.
import { findWorstOutcome } from "../export/formats.ts";
import { readPickLabels } from "../labels/store.ts";
import { OTHER_VALUES } from "../model/dimensions.ts";
import { AGENT_FAULTS, type Item, type Outcome, type Purpose, type Summary } from "../model/results.ts";
import { findPicks, type FoundPick } from "../results/find-pick.ts";
import { readRunIssues } from "../results/issues.ts";
import { itemKey, listFailedNames, pickIdentity } from "../results/items.ts";
import { checkWhere, listSliceNotes, newestFirst, openRuns, readResults, selectRuns } from "../results/query.ts";
import { findRun, type Period as Span, streamItems } from "../results/repository.ts";
import { tallyRun } from "../results/rollups/tally.ts";
import type { Run } from "../results/run.ts";
import type { Where } from "../results/where.ts";
import type { Store } from "../storage/store.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import { FormatError, UsageError } from "../util/errors.ts";
import { asText, shorten } from "../util/text.ts";
import { toExample, WHOLE } from "./example.ts";
import { type Example, findWorstMistake, type PickList, type PickRow, type SliceView } from "./model.ts";
import { createMatcher, foldText } from "./search.ts";
import { buildPeriod } from "./trends.ts";

const REASON_CHARS = 300;
const MAX_CRASHED_IDS = 20;
export const MAX_POINTS = 90;

export interface PickSource {
  results: Store;
  /** What `listSearchedText` gives for each of the run's picks, by its `pickIdentity`. */
  readTexts: (summary: Summary) => Promise<Map<string, string>>;
}

/** Which runs to read: by default those of the last week of results. */
export interface Scope extends Span {
  agent: string;
  where?: Where | undefined;
  purpose?: Purpose | undefined;
  run?: string | undefined;
}

export interface PickQuery extends Scope {
  q?: string | undefined;
  outcome?: Outcome | undefined;
  /** The evaluators and checks whose worst outcome counts. */
  evaluator?: string[] | undefined;
  offset: number;
  limit: number;
}

/** The instructions are left out, because every pick has them and so a word of theirs would find them all. */
export function listSearchedText({ userText, answer, messages, context = [] }: Item): string {
  const parts = messages?.flatMap(({ role, parts: own }) => (role === "system" ? [] : own));
  const texts = parts?.map((part) =>
    part.type === "text"
      ? part.text
      : part.type === "tool_call"
        ? `${part.name} ${asText(part.arguments)}`
        : asText(part.result),
  );
  return foldText([...(texts?.length ? texts : [userText, answer]), ...context].join("\n"));
}

const listSearchedFacts = (item: Item): string =>
  foldText(
    [
      itemKey(item),
      item.traceIds,
      item.conversationId,
      listFailedNames(item),
      Object.values(item.results ?? {}).map(({ reason, kind }) => [reason, kind]),
      item.mistakes?.map(({ what }) => what),
      Object.values(item.dimensions ?? {}),
    ]
      .flat(2)
      .join("\n"),
  );

export async function readScope(results: Store, { run, ...scope }: Scope) {
  const reading = { where: scope.where, picks: (item: Item) => item };
  if (run === undefined) return readResults(results, { ...scope, ...reading, lastWeekByDefault: true });
  const summary = await findRun(results, scope.agent, run);
  if (!summary) throw new UsageError(`${scope.agent} has no run "${run}".`);
  const problems: string[] = [];
  return { runs: await openRuns(results, [summary], reading, problems), problems };
}

/** Lists each pick once. Where several runs hold it, those that count give its verdicts, and a trial or replay gives none. */
function listOnce(runs: Run[], counted: Run[]): { summary: Summary; item: Item }[] {
  const others = runs
    .filter((run) => !counted.includes(run) && ["monitoring", "suite"].includes(run.summary.purpose))
    .sort(newestFirst);
  const all = [...counted, ...others].flatMap(({ summary, picks }) => picks.map((item) => ({ summary, item })));
  return [...groupBy(all, ({ item }) => pickIdentity(item)).values()].map(([first, ...copies]) => ({
    summary: first!.summary,
    item: copies.reduce((item, copy) => ({ ...item, results: { ...copy.item.results, ...item.results } }), first!.item),
  }));
}

/** As in `export`, a pick's outcome is the worst that a judge gave it. One that no judge saw goes by its checks. */
const findOutcome = (item: Item, names: string[] | undefined): Outcome | undefined =>
  findWorstOutcome(item, names) ?? (names ? undefined : findWorstOutcome(item, Object.keys(item.checks ?? {})));

function toRow(summary: Summary, item: Item, names: string[] | undefined): PickRow {
  const failed = listFailedNames(item);
  const reasons = failed.flatMap((name) => ((names?.includes(name) ?? true) && item.results?.[name]?.reason) || []);
  const mistake = reasons.length > 0 ? findWorstMistake(item) : undefined;
  const reason = mistake?.what ?? reasons[0];
  return {
    traceId: item.traceId,
    key: itemKey(item),
    run: summary.run,
    startedAt: item.startedAt ?? summary.window.from,
    version: item.version,
    outcome: findOutcome(item, names),
    failed,
    userText: item.userText,
    reason: reason && shorten(reason, REASON_CHARS),
    quote: mistake?.quote,
  };
}

/** A summary keeps a few ids of each kind of crash, and does not say which slice each is in. */
function listCrashes(runs: Run[]): PickList["crashed"] {
  const countCrashes = ({ parts }: Run) => sumBy(parts, ({ faultTraffic }) => faultTraffic);
  const ids = runs
    .filter((run) => countCrashes(run) > 0)
    .sort(newestFirst)
    .flatMap(({ summary }) => AGENT_FAULTS.flatMap((reason) => summary.brokenExamples[reason] ?? []));
  return { total: Math.round(sumBy(runs, countCrashes)), traceIds: ids.slice(0, MAX_CRASHED_IDS) };
}

function listSlices(runs: Run[]): PickList["slices"] {
  const all = runs.flatMap(({ summary }) =>
    Object.entries(summary.dimensions ?? {}).flatMap(([name, slices]) =>
      Object.keys(slices).flatMap((value) => (name === "version" || value === OTHER_VALUES ? [] : `${name}=${value}`)),
    ),
  );
  return [...new Set(all)].sort(compareText);
}

/** Gives one page of the picks that match, newest first, and how many match in all. */
export async function searchPicks({ results, readTexts }: PickSource, query: PickQuery): Promise<PickList> {
  const { q, outcome, evaluator, offset, limit, ...scope } = query;
  const { runs, problems } = await readScope(results, scope);
  checkWhere(scope.where, runs);
  const counted = selectRuns(runs);
  const candidates = listOnce(runs, counted).filter(
    ({ item }) => outcome === undefined || findOutcome(item, evaluator) === outcome,
  );
  const matches = createMatcher(q);
  const rows: PickRow[] = [];
  for (const [summary, own] of groupBy(candidates, (pick) => pick.summary)) {
    const texts = q ? await readTexts(summary) : undefined;
    for (const { item } of own) {
      const isFound = !texts || matches(texts.get(pickIdentity(item)) ?? "", listSearchedFacts(item));
      if (isFound) rows.push(toRow(summary, item, evaluator));
    }
  }
  rows.sort((a, b) => compareText(b.startedAt, a.startedAt) || compareText(b.key, a.key));
  return {
    total: rows.length,
    picks: rows.slice(offset, offset + limit),
    crashed: listCrashes(counted),
    slices: listSlices(counted),
    problems,
  };
}

export type ServedExample = Example & { issues?: { id: string; title: string }[] };

/** A whole pick as the page draws it. Where `run` holds it, its verdicts are that run's, even if it is a trial. */
export async function readExample(
  results: Store,
  agent: string,
  id: string,
  run?: string,
): Promise<ServedExample | undefined> {
  const problems: string[] = [];
  const { picks } = await findPicks(results, agent, id, problems);
  if (picks.length === 0 && problems.length > 0) throw new FormatError(problems.join("\n"));
  async function findInRun(name: string): Promise<FoundPick | undefined> {
    const summary = await findRun(results, agent, name);
    for await (const pick of summary ? streamItems(results, summary) : []) {
      if (itemKey(pick) === id) return { summary: summary!, pick };
    }
    return undefined;
  }
  const inRun = run && (picks.find(({ summary }) => summary.run === run) ?? (await findInRun(run)));
  const found = inRun || picks[0];
  if (!found) return undefined;
  const { summary, pick } = found;
  const labels = await readPickLabels(results, summary, pick);
  const known = await readRunIssues(results, summary);
  const ids = known.annotate(pick).issues ?? [];
  const issues = known.issues.flatMap(({ id: issue, title }) => (ids.includes(issue) ? { id: issue, title } : []));
  return { ...toExample(summary, pick, WHOLE), labels, issues };
}

/** The rates and trends of a slice, as if it were all of the agent's traffic. */
export async function chartSlice(results: Store, scope: Scope): Promise<SliceView> {
  const { runs, problems } = await readScope(results, scope);
  checkWhere(scope.where, runs);
  const counted = selectRuns(runs).filter(({ parts }) => parts.length > 0);
  return {
    period: counted.length > 0 ? buildPeriod(counted.map(tallyRun), MAX_POINTS) : undefined,
    notes: [...listSliceNotes(counted), ...problems.map((problem) => `Left out: ${problem}`)],
  };
}
