// Chooses which stored picks go into an exported dataset, and streams its lines.
import { type Interaction, interactionKey } from "../../model/interaction.ts";
import { CHECKS, type Item, type Outcome } from "../../model/results.ts";
import { listAgents, type Period, readItems, readRuns, skipUnreadable } from "../../results/repository.ts";
import { matchesWhere, type Where } from "../../results/where.ts";
import { drawSample } from "../../sampling/draw.ts";
import { contentFingerprint, createPool, type Pool } from "../../sampling/pool.ts";
import type { Store } from "../../storage/store.ts";
import { FormatError, UsageError } from "../../util/errors.ts";
import { suggestion } from "../../util/suggest.ts";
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
import { resolveTrials, type RunSource } from "./trials.ts";

export interface ExportFilter {
  format: Format;
  outcome?: Outcome[];
  /** Evaluators or free checks. */
  evaluator?: string[];
  where?: Where;
  limit?: number;
  seed?: string;
}

export type Omission = "filtered" | "unjudged" | "no_text" | "repeated" | "trial" | "untrainable" | "over_limit";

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
function createScreen({ format, outcome: wanted, evaluator, where }: ExportFilter) {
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

async function* streamLines(chosen: Candidate[], format: Format, columns: CsvColumns): AsyncGenerator<string> {
  if (format === "csv") yield csvHeader(columns);
  let items: Item[] = [];
  for (const [index, { source, line }] of chosen.entries()) {
    if (source !== chosen[index - 1]?.source) items = await source.items();
    if (!items[line]) throw new FormatError(`Run ${source.summary.run} changed during the export. Repeat the command.`);
    yield formatLine(format, { summary: source.summary, item: items[line] }, columns)!;
  }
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
      const omission = source.isTrial?.(item) ? "trial" : findOmission(entry, interaction);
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

/** The stored runs of these agents, or of all. A run that cannot be read has no picks, and is added to `problems`. */
export async function storedSources(
  results: Store,
  agents: string[] | undefined,
  filter: Period & { run?: string[]; evaluator?: string[] },
  problems: string[] = [],
): Promise<RunSource[]> {
  const known = await listAgents(results);
  if (known.length === 0) {
    throw new UsageError("There are no stored results. Name their folder with --out, or export from --traces.");
  }
  const unknown = agents?.find((agent) => !known.includes(agent));
  if (unknown !== undefined) {
    throw new UsageError(`--agent is "${unknown}".${suggestion(unknown, known)} With results: ${known.join(", ")}.`);
  }
  const byAgent = [];
  for (const agent of new Set(agents ?? known)) {
    byAgent.push(await readRuns(results, agent, filter, ({ message }) => problems.push(message)));
  }
  const runs = byAgent.flat().filter(({ run }) => filter.run?.includes(run) ?? true);
  const absent = filter.run?.find((name) => !runs.some(({ run }) => run === name));
  if (absent !== undefined)
    throw new UsageError([`--run is "${absent}", but no such run was found.`, ...problems].join("\n"));
  const sources = runs.map((summary) => ({
    summary,
    items: async () => (await skipUnreadable(readItems(results, summary), problems)) ?? [],
  }));
  return resolveTrials(sources, filter.evaluator);
}
