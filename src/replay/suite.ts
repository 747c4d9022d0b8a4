// Makes a suite of cases from stored picks. Their weights keep adding up to the traffic that the picks stood for.
import {
  createScreen,
  type Dataset,
  type ExportFilter,
  type Omission,
  type RunSource,
  streamEntries,
} from "../export/dataset.ts";
import { findWorstOutcome, jsonLine, toInteraction } from "../export/formats.ts";
import type { StoredIssue } from "../model/issues.ts";
import { nameIssues } from "../results/issues.ts";
import { drawByPriority } from "../sampling/priority.ts";
import { compareText, groupBy, sumBy } from "../util/collections.ts";
import { replaceLoneSurrogates } from "../util/text.ts";
import { type Case, toCase } from "./case.ts";

interface Candidate {
  id: string;
  source: RunSource;
  line: number;
  weight: number | null;
  failed: boolean;
}

/** Draws by weight, and shares out the weight of the cases that were not drawn, so that the rest is still a sample. */
function drawCases(candidates: Candidate[], { limit = Infinity, seed = "" }: Pick<ExportFilter, "limit" | "seed">) {
  const frame = new Map(candidates.map(({ id, weight }) => [id, weight ?? 1]));
  const { picks, threshold } = drawByPriority(frame, new Set(), limit, seed);
  if (threshold === null) return candidates;
  const drawn = new Set(picks);
  const raise = ({ weight }: Candidate): number | null => weight && Math.max(weight, 1 / threshold);
  const chosen = candidates.filter(({ id }) => drawn.has(id));
  const scale = sumBy(candidates, ({ weight }) => weight ?? 0) / sumBy(chosen, (one) => raise(one) ?? 0);
  return chosen.map((one) => ({ ...one, weight: one.weight && raise(one)! * scale }));
}

function describePeriod(sources: RunSource[]): string {
  const times = sources.flatMap(({ summary: { window } }) => [window.from, window.to]).sort(compareText);
  return `${times[0]}/${times.at(-1)}`;
}

interface SuiteOptions extends Omit<ExportFilter, "format"> {
  /** The cases that the suite has already. They are not written again. */
  existing: Case[];
  /** Each agent's issues. */
  issues: Map<string, StoredIssue[]>;
}

export async function buildSuite(
  sources: RunSource[],
  options: SuiteOptions,
  onRead: (sources: number) => void,
): Promise<Dataset> {
  // Like a spreadsheet, a suite needs the weight of every pick, however alike two of them are.
  const [screenAll, screenWanted] = [createScreen({ format: "csv" }), createScreen({ ...options, format: "csv" })];
  const existing = new Set(options.existing.map(({ id }) => id));
  const [omitted, traffic, candidates] = [
    new Map<Omission, number>(),
    new Map<string, number>(),
    new Map<string, Candidate>(),
  ];
  const omit = (why: Omission, count = 1) => omitted.set(why, (omitted.get(why) ?? 0) + count);
  for (const [index, source] of sources.entries()) {
    const { summary } = source;
    for (const [line, item] of (await source.items()).entries()) {
      const [entry, { weight }] = [{ summary, item }, item];
      const interaction = toInteraction(entry);
      const hasRequest = interaction.query.some(({ role }) => role === "user");
      const unusable = source.isTrial ? "trial" : hasRequest ? screenAll(entry, interaction) : "no_text";
      if (!unusable) traffic.set(summary.agent, (traffic.get(summary.agent) ?? 0) + (weight ?? 0));
      const omission = unusable ?? screenWanted(entry, interaction);
      const id = omission ? "" : toCase(entry).id;
      const same = candidates.get(id);
      if (same) same.weight = weight === null ? same.weight : weight + (same.weight ?? 0);
      if (omission ?? (same || existing.has(id))) omit(omission ?? (same ? "repeated" : "in_suite"));
      else candidates.set(id, { id, source, line, weight, failed: findWorstOutcome(item) === "failed" });
    }
    onRead(index + 1);
  }
  const chosen = drawCases([...candidates.values()], options);
  if (chosen.length < candidates.size) omit("over_limit", candidates.size - chosen.length);
  const counted = groupBy(sources, ({ summary, isTrial }) => (isTrial ? undefined : summary.agent));
  async function* streamLines(): AsyncGenerator<string> {
    for await (const { summary, item, weight } of streamEntries(chosen)) {
      const { agent } = summary;
      const { id, ...one } = toCase({ summary, item });
      const sample = weight ? { period: describePeriod(counted.get(agent)!), traffic: traffic.get(agent) } : undefined;
      const issues = item.issues && nameIssues(options.issues.get(agent) ?? [], item);
      yield replaceLoneSurrogates(jsonLine({ id, issues, ...one, weight, sample })!);
    }
  }
  return { size: chosen.length, failed: chosen.filter(({ failed }) => failed).length, omitted, lines: streamLines() };
}
