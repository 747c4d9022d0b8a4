// Builds a run's items from interactions, and summarises their verdicts for each evaluator.
import type { CheckedInteraction, Checker } from "../checks/checker.ts";
import { findSymptoms } from "../checks/symptoms.ts";
import type { EvaluatorDescription } from "../config/evaluators.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Estimates, EvaluatorSummary, Item, Outcome, Summary, VersionTraffic } from "../model/results.ts";
import { correctEstimates } from "../stats/clustering.ts";
import { estimate } from "../stats/estimate.ts";
import { isScored } from "../stats/rate.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { shorten } from "../util/text.ts";
import { isoTime } from "../util/time.ts";
import { digestRow } from "./content-digest.ts";

const REQUEST_CHARS = 300;

/** The key that joins a verdict to its item: its interaction's key, or the response id if there is no trace. */
export const itemKey = (item: Item): string => item.key ?? item.traceId ?? item.responseId ?? "";

function describeChecks(interaction: Interaction, checks: CheckedInteraction["outcomes"]): Partial<Item> {
  const symptoms = findSymptoms(interaction, checks).map(({ key }) => key);
  return { checks, ...(symptoms.length > 0 && { symptoms }) };
}

/** The fields of an item that describe its interaction and hold no user text. Checks see the unredacted `original`. */
export const itemMetadata = (interaction: Interaction, checker: Checker, original = interaction): Partial<Item> => ({
  ...(interaction.key && { key: interaction.key }),
  ...(interaction.obstacle === "shared_trace" && { sharesTrace: true }),
  ...(interaction.traceIds && { traceIds: interaction.traceIds }),
  version: interaction.version,
  dimensions: interaction.dimensions,
  conversationId: interaction.conversationId,
  responseId: interaction.responseId,
  // A conversation is filed under the turn that was ingested first, which need not be the one that began first.
  spanId:
    (interaction.traceIds?.[0] ?? interaction.traceId) === interaction.traceId ? interaction.spanIds[0] : undefined,
  userHashes: interaction.userHashes,
  otherConversationHashes: interaction.otherConversationHashes,
  erased: interaction.erased,
  replay: interaction.replay,
  startedAt: isoTime(interaction.startedAt),
  contentDigest: digestRow(original),
  ...describeChecks(original, checker.run(original).outcomes),
});

export function withConversation(item: Item, interaction: Interaction | undefined): Item {
  if (!interaction || item.erased) return item;
  const { userText, answer, query, response, toolDefinitions, context, expected } = interaction;
  return { ...item, userText, answer, messages: [...query, ...response], toolDefinitions, context, expected };
}

/**
 * Two runs hold the same pick if this is equal. A replayed suite may reuse ids under another version, and a conversation
 * may have gone on. The time is cut to the minute, because exports of the same spans differ in its last digits.
 */
export const pickIdentity = (item: Item): string =>
  [itemKey(item), item.startedAt?.slice(0, 16), item.version, item.traceIds?.length ?? 1, item.contentDigest].join(" ");

/** Every review's frame asks for each pick's digest again. */
const digests = new WeakMap<Item, string>();

export const digestPick = (item: Item): string =>
  digests.get(item) ?? digests.set(item, digest(pickIdentity(item))).get(item)!;

export const hasVerdict = (result: { outcome: Outcome } | undefined): boolean =>
  result !== undefined && result.outcome !== "errored" && result.outcome !== "missing";

const NO_ESTIMATES: Estimates = { coverage: null, passRate: null, successRate: null };

export function estimateRates(evaluator: string, items: Item[], versions: VersionTraffic[] | null): Estimates {
  if (!versions) return NO_ESTIMATES;
  const independent = estimate(
    items.map((item) => ({ ...item, outcome: "missing", ...item.results?.[evaluator] })),
    {
      traffic: sumBy(versions, (one) => one.traffic),
      brokenTraffic: sumBy(versions, (one) => one.brokenTraffic),
      faultTraffic: sumBy(versions, (one) => one.faultTraffic),
      tooLongTraffic: sumBy(versions, (one) => one.tooLongTraffic ?? 0),
      interactions: sumBy(versions, (one) => one.interactions ?? one.traffic),
    },
  );
  return correctEstimates(independent, items, evaluator);
}

function summarise(
  { name, series, safety, examples }: EvaluatorDescription,
  items: Item[],
  versions: VersionTraffic[] | null,
): EvaluatorSummary {
  const results = items.flatMap((item) => item.results?.[name] ?? []);
  const count = (outcome: Outcome): number => results.filter((result) => result.outcome === outcome).length;
  const [passed, failed] = [count("passed"), count("failed")];
  const scores = results.flatMap(({ outcome, score }) => (isScored(outcome) ? (score ?? []) : []));
  const causes = groupBy(
    results.flatMap((result) => result.cause ?? []),
    (cause) => cause,
  );
  return {
    passed,
    failed,
    errored: count("errored"),
    skipped: count("skipped"),
    missing: count("missing"),
    scored: passed + failed,
    series,
    safety,
    ...(examples && { examples }),
    meanScore: scores.length > 0 ? sumBy(scores, (score) => score) / scores.length : null,
    samplePassRate: passed + failed > 0 ? passed / (passed + failed) : null,
    ...estimateRates(name, items, versions),
    cause: [...causes.values()].sort((a, b) => b.length - a.length)[0]?.[0],
  };
}

/** Counts and rates per evaluator, in all and per agent version. Without `versions` the traffic is unknown. */
export function scoreItems(
  evaluators: EvaluatorDescription[],
  items: Item[],
  versions: VersionTraffic[] | null,
): Pick<Summary, "evaluators" | "versions"> {
  const byVersion = groupBy(items, (item) => item.version ?? null);
  return {
    evaluators: Object.fromEntries(evaluators.map((one) => [one.name, summarise(one, items, versions)])),
    versions: (versions ?? []).map((traffic) => ({
      ...traffic,
      evaluators: Object.fromEntries(
        evaluators.map(({ name }) => [name, estimateRates(name, byVersion.get(traffic.version) ?? [], [traffic])]),
      ),
    })),
  };
}

/** Every field of an item that holds its conversation. Erasure relies on this list being complete. */
const NO_TEXT = {
  userText: undefined,
  answer: undefined,
  messages: undefined,
  toolDefinitions: undefined,
  context: undefined,
  expected: undefined,
};

/** A pick without its conversation. A week of those fits in memory. */
export const dropText = (item: Item): Item => ({ ...item, ...NO_TEXT });

/** The evaluators and free checks that a pick failed. */
export const listFailedNames = (item: Pick<Item, "results" | "checks">): string[] => [
  ...Object.entries(item.results ?? {}).flatMap(([name, result]) => (result.outcome === "failed" ? [name] : [])),
  ...Object.entries(item.checks ?? {}).flatMap(([name, outcome]) => (outcome === "failed" ? [name] : [])),
];

/** A pick with only the start of its request. The clone keeps that substring from holding the whole text in memory. */
export const abridgeItem = (item: Item): Item => ({
  ...dropText(item),
  userText: item.userText && structuredClone(shorten(item.userText, REQUEST_CHARS)),
});
