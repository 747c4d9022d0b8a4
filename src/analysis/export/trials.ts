// Decides whose verdicts count where several runs judged the same traffic, so that trying out an evaluator changes no
// dataset. docs/results.md states the rules.
import type { Item, Result, Summary } from "../../model/results.ts";
import { hasVerdict, itemKey } from "../../results/items.ts";
import { summaryWindow } from "../../results/repository.ts";
import { compareText } from "../../util/collections.ts";

/** A run whose items can be read more than once, so that no more than one run's text is held at a time. */
export interface RunSource {
  summary: Summary;
  items: () => Promise<Item[]>;
  /** Whether other evaluators judged this pick than those of the scheduled run that covers its time. */
  isTrial?: (item: Item) => boolean;
}

const SCHEDULED = 0;
const rank = ({ kind, rejudgeOf }: Summary): number => (kind !== "adhoc" ? SCHEDULED : rejudgeOf === undefined ? 1 : 2);

/** A trace is exported from the first run that holds it, so runs that give weights come before lists of ids. */
const byPrecedence = ({ summary: a }: RunSource, { summary: b }: RunSource): number =>
  rank(a) - rank(b) || Number(!a.funnel) - Number(!b.funnel) || compareText(b.finishedAt, a.finishedAt);

interface RunVerdict {
  rank: number;
  evaluator: string;
  series: string | undefined;
  result: Result;
}

/** Takes one trace's verdicts in order of precedence. */
function mergeVerdicts(all: RunVerdict[], named: string[]): Record<string, Result> {
  const wanted = all.filter(({ rank, evaluator }) => rank === all[0]!.rank || named.includes(evaluator));
  const merged = [...new Set(wanted.map(({ evaluator }) => evaluator))].map((name): [string, Result] => {
    const own = all.filter(({ evaluator }) => evaluator === name);
    const bySeries = own
      .filter(({ rank }) => rank === own[0]!.rank)
      .map((first) => (own.find((one) => one.series === first.series && hasVerdict(one.result)) ?? first).result);
    // Between runs of one kind nothing tells which was the trial, and a failure must not end up in training data.
    return [name, bySeries.find(({ outcome }) => outcome === "failed") ?? bySeries[0]!];
  });
  return Object.fromEntries(merged);
}

const traceKey = ({ agent }: Summary, item: Item): string => `${itemKey(item)} ${agent}`;

/** Returns the sources in order of precedence, with their picks' verdicts merged. `named` is `--evaluator`. */
export async function resolveTrials(given: RunSource[], named: string[] | undefined): Promise<RunSource[]> {
  const sources = given.toSorted(byPrecedence);
  const scheduled = sources.map(({ summary }) => summary).filter((summary) => rank(summary) === SCHEDULED);
  if (scheduled.length === sources.length) return sources;

  // The adhoc runs are read first, so that only their traces are held in memory.
  const verdicts = new Map<string, RunVerdict[]>();
  const scheduledPicks = new Set<string>();
  for (const { summary, items } of sources.toReversed()) {
    for (const item of await items()) {
      const key = traceKey(summary, item);
      if (!itemKey(item) || (rank(summary) === SCHEDULED && !verdicts.has(key))) continue;
      if (rank(summary) === SCHEDULED) scheduledPicks.add(key);
      const own = Object.entries(item.results ?? {}).map(([evaluator, result]) => {
        return { rank: rank(summary), evaluator, series: summary.evaluators[evaluator]?.series, result };
      });
      verdicts.set(key, [...own, ...(verdicts.get(key) ?? [])]);
    }
  }

  const windows = scheduled.filter(({ funnel }) => funnel?.found).map((run) => ({ run, ...summaryWindow(run) }));
  /** The scheduled run whose picks already stand for an adhoc run's pick, without it being one of them. */
  function findCoveringRun(summary: Summary, item: Item): Summary | undefined {
    if (rank(summary) === SCHEDULED || scheduledPicks.has(traceKey(summary, item))) return undefined;
    const at = Date.parse(item.startedAt ?? "");
    return windows.find(({ run, from, to }) => from <= at && at < to && run.agent === summary.agent)?.run;
  }

  return sources.map(({ summary, items }) => ({
    summary,
    items: async () =>
      (await items()).map((item) => {
        const all = verdicts.get(traceKey(summary, item));
        const weight = findCoveringRun(summary, item) ? null : item.weight;
        return all ? { ...item, weight, results: mergeVerdicts(all, named ?? []) } : item;
      }),
    isTrial: (item) =>
      Object.entries(findCoveringRun(summary, item)?.evaluators ?? {}).some(
        ([name, { series }]) => (named?.includes(name) ?? true) && summary.evaluators[name]?.series !== series,
      ),
  }));
}
