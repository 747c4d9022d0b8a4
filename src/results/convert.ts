// Turns a summary of an earlier release into today's. No other code knows what those lacked.
import { defineDocument } from "../model/document.ts";
import {
  BUILT_IN_SERIES,
  type CheckScores,
  findPurpose,
  type Item,
  type Summary,
  summarySchema,
  TOO_LONG,
} from "../model/results.ts";
import { rateWithInterval } from "../stats/rate.ts";
import { mapValues, sumBy } from "../util/collections.ts";
import { scoreItems } from "./items.ts";

type Stored = Omit<Summary, "purpose"> & Partial<Pick<Summary, "purpose">>;

/** The first release stored only the checks' counts, which then stand for a simple random sample. */
export const scoreCounts = (checks: Record<string, { passed: number; failed: number }>): CheckScores =>
  mapValues(checks, ({ passed, failed }) => {
    const size = passed + failed;
    const passRate = size > 0 ? rateWithInterval(passed / size, size, size) : null;
    return { series: BUILT_IN_SERIES, passed, failed, errored: 0, passRate };
  });

export function convertSummary(stored: Stored): Summary {
  const { checks, versions, purpose = findPurpose(stored) } = stored;
  if (stored.checkScores ?? !checks) return { ...stored, purpose };
  const checkScores = scoreCounts(checks!);
  // The counts are known to be a version's own only if it was the only one.
  return {
    ...stored,
    purpose,
    checkScores,
    versions: versions.map((one) => ({ ...one, ...(versions.length === 1 && { checkScores }) })),
  };
}

const countTooLong = ({ funnel }: Stored): number => sumBy(TOO_LONG, (reason) => funnel?.broken[reason] ?? 0);

/** Summaries whose intervals are too narrow, and can be put right only with their picks. */
const outdated = new WeakSet<Summary>();

export const summaryDocument = defineDocument(
  summarySchema.transform((stored) => {
    const summary = convertSummary(stored);
    const evaluators = Object.values(stored.evaluators);
    const ignoresConversations = !stored.checkScores;
    const ignoresUnjudged = countTooLong(stored) > 0 || evaluators.some(({ errored }) => errored > 0);
    const hasRate = evaluators.some(({ successRate }) => successRate);
    if (!stored.purpose && hasRate && (ignoresConversations || ignoresUnjudged)) outdated.add(summary);
    return summary;
  }),
);

/** Estimates an outdated summary's rates again. If its picks cannot be read, it stays as it is. */
export async function updateRates(summary: Summary, readPicks: () => Promise<Item[] | undefined>): Promise<Summary> {
  const picks = outdated.has(summary) && (await readPicks());
  if (!picks) return summary;
  const unreadable = countTooLong(summary) + (summary.funnel?.broken.no_content ?? 0);
  const versions = summary.versions.map((part) => ({
    ...part,
    tooLongTraffic: unreadable && ((part.brokenTraffic - part.faultTraffic) * countTooLong(summary)) / unreadable,
  }));
  const evaluators = Object.entries(summary.evaluators).map(([name, one]) => ({ name, ...one }));
  const scores = scoreItems(evaluators, picks, versions);
  return {
    ...summary,
    ...scores,
    evaluators: mapValues(summary.evaluators, (one, name) => ({ ...one, ...scores.evaluators[name] })),
  };
}
