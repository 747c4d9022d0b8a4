// Chooses which stored picks go into an exported dataset, and streams its lines.
import { type Interaction, interactionKey } from "../model/interaction.ts";
import { CHECKS, type Item, type Outcome, type Summary } from "../model/results.ts";
import { readIssues, readRunIssues } from "../results/issues.ts";
import { pickIdentity } from "../results/items.ts";
import { type Choice, listCountedPicks, readResults, selectRuns, selectSeries } from "../results/query.ts";
import { type Period, readItems, skipUnreadable } from "../results/repository.ts";
import { matchesWhere, type Where } from "../results/where.ts";
import { drawSample } from "../sampling/draw.ts";
import { contentFingerprint, createPool, type Pool } from "../sampling/pool.ts";
import type { Store } from "../storage/store.ts";
import { FormatError } from "../util/errors.ts";
import {
  chatExample,
  type CsvColumns,
  csvHeader,
  type Entry,
  findWorstOutcome,
  type Format,
  formatLine,
  hasText,
  toInteraction,
} from "./formats.ts";

/** A run whose items can be read more than once, so that no more than one run's text is held at a time. */
export interface RunSource {
  summary: Summary;
  items: () => Promise<Item[]>;
  /** Its verdicts do not count, as those of other runs do. */
  isTrial?: boolean;
}

export interface ExportFilter {
  format: Format;
  outcome?: Outcome[];
  /** Evaluators or free checks. */
  evaluator?: string[];
  where?: Where;
  limit?: number;
  seed?: string;
}

export type Omission =
  "filtered" | "unjudged" | "no_text" | "repeated" | "trial" | "untrainable" | "in_suite" | "over_limit";

export interface Dataset {
  size: number;
  /** How many of its picks a judge failed. */
  failed: number;
  /** Every other pick is counted here. */
  omitted: Map<Omission, number>;
  lines: AsyncIterable<string>;
}

interface Candidate {
  source: RunSource;
  line: number;
  failed: boolean;
  checks: string[];
  evaluators: string[];
}

/** Returns a function that says why an entry is omitted, if it is. A trace that several runs judged is kept once. */
export function createScreen({ format, outcome: wanted, evaluator, where }: ExportFilter) {
  const seen = new Set<string>();
  const isRepeat = (key: string): boolean => seen.size === seen.add(key).size;
  return ({ item }: Entry, interaction: Interaction): Omission | undefined => {
    if (!matchesWhere(item, where)) return "filtered";
    const outcome = findWorstOutcome(item, evaluator);
    const trace = `${interactionKey(interaction)} ${interaction.agentName}`;
    if (outcome === undefined && (wanted ?? evaluator)) return evaluator ? "filtered" : "unjudged";
    if (format !== "csv" && !hasText(interaction)) return "no_text";
    if (interaction.traceId && isRepeat(trace)) return "repeated";
    if (outcome && wanted && !wanted.includes(outcome)) return "filtered";
    // A spreadsheet is for counting, so it keeps equal conversations, each with its weight.
    if (format === "csv") return undefined;
    if (format === "chat" && !chatExample(interaction)) return "untrainable";
    return isRepeat(contentFingerprint(interaction)) ? "repeated" : undefined;
  };
}

/** Reads the chosen picks again, a run at a time. */
export async function* streamEntries<T extends Pick<Candidate, "source" | "line">>(
  chosen: T[],
): AsyncGenerator<T & Entry> {
  let items: Item[] = [];
  for (const [index, one] of chosen.entries()) {
    const { source, line } = one;
    if (source !== chosen[index - 1]?.source) items = await source.items();
    if (!items[line]) throw new FormatError(`Run ${source.summary.run} changed during the export. Repeat the command.`);
    yield { ...one, summary: source.summary, item: items[line] };
  }
}

async function* streamLines(chosen: Candidate[], format: Format, columns: CsvColumns): AsyncGenerator<string> {
  if (format === "csv") yield csvHeader(columns);
  for await (const entry of streamEntries(chosen)) yield formatLine(format, entry, columns)!;
}

/** Chooses among the sources' picks by their signals alone, and reads the text of those chosen again as it is written. */
export async function buildDataset(
  sources: RunSource[],
  choice: ExportFilter,
  onRead: (sources: number) => void,
): Promise<Dataset> {
  const findOmission = createScreen(choice);
  const omitted = new Map<Omission, number>();
  const candidates: Candidate[] = [];
  const pool = createPool();
  for (const [index, source] of sources.entries()) {
    for (const [line, item] of (await source.items()).entries()) {
      const entry = { summary: source.summary, item };
      const interaction = toInteraction(entry);
      const omission = source.isTrial ? "trial" : findOmission(entry, interaction);
      if (omission) omitted.set(omission, (omitted.get(omission) ?? 0) + 1);
      else {
        if (choice.limit) pool.add({ ...interaction, traceId: String(candidates.length), key: undefined });
        candidates.push({
          source,
          line,
          failed: findWorstOutcome(item) === "failed",
          checks: Object.keys(item.checks ?? {}),
          evaluators: Object.keys(item.results ?? {}),
        });
      }
    }
    onRead(index + 1);
  }
  const chosen = selectDiverse(candidates, pool, choice);
  if (chosen.length < candidates.length) omitted.set("over_limit", candidates.length - chosen.length);
  const evaluators = [...new Set(chosen.flatMap((candidate) => candidate.evaluators))];
  const checks = [...new Set([...CHECKS, ...chosen.flatMap((candidate) => candidate.checks)])];
  return {
    size: chosen.length,
    failed: chosen.filter(({ failed }) => failed).length,
    omitted,
    lines: streamLines(chosen, choice.format, { evaluators, checks }),
  };
}

/** The pool identifies candidates by index. Those that it cannot sample, such as picks without text, come last. */
function selectDiverse(
  candidates: Candidate[],
  pool: Pool,
  { limit = Infinity, seed = "" }: ExportFilter,
): Candidate[] {
  if (candidates.length <= limit) return candidates;
  const closed = pool.close({ found: candidates.length, traffic: candidates.length });
  const picks = drawSample(closed, { budget: limit, randomShare: 0, seed, memory: [] });
  const chosen = new Set(picks.map((pick) => Number(pick.traceId)));
  for (let place = 0; chosen.size < limit; place++) chosen.add(place);
  return candidates.filter((_, place) => chosen.has(place));
}

/**
 * An agent's stored runs. A dataset holds picks and no rate, so it takes the windows of every
 * series. A run that cannot be read has no picks, and is added to `problems`.
 */
export async function readSources(
  results: Store,
  agent: string,
  { from, to, run: names, where, ...choice }: Period & Choice & { run?: string[]; where?: Where },
  problems: string[],
): Promise<RunSource[]> {
  const stored = await readResults(results, { agent, from, to });
  problems.push(...stored.problems);
  const runs = stored.runs.filter(({ summary }) => names?.includes(summary.run) ?? true);
  const series = selectSeries(runs, choice).filter(([first]) => first!.source === "evaluator");
  const selections = series.flatMap((own) => (own[0]!.purpose === "monitoring" || names ? own : own[0]!));
  const judged = new Set(selections.flatMap((one) => one.runs));
  const hasVerdicts = ({ measures }: (typeof runs)[number]) => measures.some(({ source }) => source === "evaluator");
  // A run that no judge saw counts for its checks. So does any window, and any run that was asked for by name.
  const others = names
    ? runs
    : selectRuns(runs).filter((run) => !hasVerdicts(run) || run.summary.purpose === "monitoring");
  const counted = new Set([...judged, ...others]);
  // Only where several runs may hold one pick do their verdicts have to be joined.
  const mayShare = [...counted].some(({ summary }) => summary.purpose !== "monitoring" || summary.rejudgeOf);
  const verdicts = new Map(
    mayShare ? listCountedPicks(selections).map(({ pick }) => [pickIdentity(pick), pick.results]) : [],
  );
  const issues = await readIssues(results, agent, problems);
  return runs.map((run) => ({
    summary: run.summary,
    isTrial: !counted.has(run),
    async items() {
      const { annotate } = await readRunIssues(results, run.summary, issues, problems);
      const read = readItems(results, run.summary, (item) => annotate(item, where));
      const items = (await skipUnreadable(read, problems)) ?? [];
      return items.map((item) => ({ ...item, results: { ...item.results, ...verdicts.get(pickIdentity(item)) } }));
    },
  }));
}
