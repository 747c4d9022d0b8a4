// Groups requests into topics. Two requests on one subject often share few words, but others lie between them. So each
// is linked to its nearest neighbours, passed ones too, and the topics are the communities of that graph.
import { UndirectedGraph } from "graphology";
import louvain from "graphology-communities-louvain";
import type { Item } from "../model/results.ts";
import { itemKey, listFailedNames } from "../results/items.ts";
import { findWords, fold } from "../sampling/words.ts";
import { compareText, groupBy, mapValues, sumBy } from "../util/collections.ts";

export interface Request {
  text: string;
  /** The failed traffic that it stands for. */
  weight: number;
}

export interface Topic<T> {
  /** Empty for the requests that have no words. */
  title: string;
  share: number;
  /** The most typical first. */
  members: T[];
}

/** Each term's weight. A term is a word's hash, or four letters in a row, which survive a misspelling. */
type Vector = Map<number | string, number>;

const TEXT_CHARS = 300;
const LETTERS_WEIGHT = 0.5;
const NEIGHBOURS = 20;
/** At its full weight, a rare word such as a name or a typo outweighs the subject. */
const RARITY_EXPONENT = 0.7;
const LEAST_SIMILARITY = 0.1;
/** Communities whose centres are at least this alike are one topic. */
const SAME_TOPIC = 0.5;
/** Finding neighbours takes time by the square, so requests beyond these join the topic of the nearest one. */
const MOST_NODES = 5000;
const TITLE_WORDS = 3;

/** Among few requests these look rare, and would link unrelated ones. In other languages, only their frequency tells. */
const ENGLISH_STOP_WORDS = new RegExp(
  String.raw`(?<![\p{L}\p{M}])(?:${(
    "a about am an and any are as at be been but by can could did do does for from had has have hello help hey hi how i id " +
    "if im in into is it its ive just know like me my need of on or our please question so some sorry tell thank thanks " +
    "that the there this to us want was we were what whats when where which will with would you your"
  ).replaceAll(" ", "|")})(?![\p{L}\p{M}])`,
  "gu",
);

/** Requests that differ only in their numbers, punctuation, case or stop words count as one. */
function normalize(text: string): string {
  const words = fold(text.slice(0, TEXT_CHARS))
    .replace(/[\w<>-]*\d[\w<>-]*/g, " ")
    .replace(/['’]/g, "");
  const tidy = (some: string): string => some.replace(/[^\p{L}\p{M}]+/gu, " ").trim();
  return tidy(words.replace(ENGLISH_STOP_WORDS, "")) || tidy(words);
}

/** Each distinct word's hash, with its spelling and its place in the text. */
function readWords(text: string): Map<number, { word: string; place: number }> {
  const { hashes, offsets } = { hashes: [] as number[], offsets: [] as number[] };
  findWords(text, { hashes, offsets });
  return new Map(
    hashes.map((hash, i) => [hash, { word: text.slice(offsets[2 * i], offsets[2 * i + 1]), place: i / hashes.length }]),
  );
}

function readTerms(text: string): Vector {
  const terms: Vector = new Map([...readWords(text).keys()].map((hash) => [hash, 1]));
  for (let i = 0, padded = ` ${text} `; i + 4 <= padded.length; i++) terms.set(padded.slice(i, i + 4), LETTERS_WEIGHT);
  return terms;
}

/** The sum of the vectors, scaled to a length of 1. */
function unitSum(vectors: Vector[]): Vector {
  const sum: Vector = new Map();
  for (const vector of vectors) for (const [term, value] of vector) sum.set(term, (sum.get(term) ?? 0) + value);
  const length = Math.sqrt(sumBy(sum.values(), (value) => value ** 2)) || 1;
  for (const [term, value] of sum) sum.set(term, value / length);
  return sum;
}

/** Gives the function that finds the `count` of these vectors that are nearest to another, nearest first. */
function indexVectors(vectors: Vector[]) {
  const postings = new Map<number | string, number[]>();
  for (const [index, vector] of vectors.entries()) {
    for (const [term, value] of vector) (postings.get(term) ?? postings.set(term, []).get(term)!).push(index, value);
  }
  const dots = new Float64Array(vectors.length);
  return (query: Vector, count: number, least = LEAST_SIMILARITY): { index: number; similarity: number }[] => {
    dots.fill(0);
    for (const [term, value] of query) {
      const list = postings.get(term) ?? [];
      for (let i = 0; i < list.length; i += 2) dots[list[i]!]! += value * list[i + 1]!;
    }
    const nearest: { index: number; similarity: number }[] = [];
    for (let index = 0; index < dots.length; index++) {
      const similarity = dots[index]!;
      if (similarity <= (nearest[count - 1]?.similarity ?? least)) continue;
      nearest.splice(nearest.findLastIndex((one) => one.similarity >= similarity) + 1, 0, { index, similarity });
      nearest.length = Math.min(nearest.length, count);
    }
    return nearest;
  };
}

/** Louvain's communities, of which those that say the same are joined: it splits even one kind, if that kind is large. */
function findCommunities(vectors: Vector[], findNearest: ReturnType<typeof indexVectors>): number[][] {
  const graph = new UndirectedGraph<object, { weight?: number }>();
  for (const index of vectors.keys()) graph.addNode(index);
  for (const [index, vector] of vectors.entries()) {
    for (const { index: other, similarity } of findNearest(vector, NEIGHBOURS + 1)) {
      if (other !== index) graph.updateEdge(index, other, ({ weight = 0 }) => ({ weight: weight + similarity ** 2 }));
    }
  }
  // More requests can tell more topics apart.
  const resolution = Math.max(1, Math.sqrt(vectors.length) / 12);
  const found = (louvain as unknown as typeof louvain.default)(graph, { resolution, randomWalk: false });
  const communities = [...groupBy(vectors.keys(), (index) => found[index]).values()].sort(
    (a, b) => b.length - a.length,
  );

  const centres = communities.map((members) => unitSum(members.map((index) => vectors[index]!)));
  const findAlike = indexVectors(centres);
  const joinedTo: number[] = [];
  for (const [index, centre] of centres.entries()) {
    const larger = findAlike(centre, NEIGHBOURS, SAME_TOPIC).find((other) => other.index < index);
    joinedTo.push(larger ? joinedTo[larger.index]! : index);
  }
  return [...groupBy(communities.keys(), (index) => joinedTo[index]).values()].map((joined) =>
    joined.flatMap((index) => communities[index]!),
  );
}

/** The words that are common in these requests and rare elsewhere, in the order in which people write them. */
function nameTopic(requests: Request[], rarity: (term: number) => number): string {
  const total = sumBy(requests, ({ weight }) => weight || 1);
  const uses = requests.flatMap(({ text, weight }) =>
    [...readWords(normalize(text))].map(([term, found]) => ({ ...found, term, share: (weight || 1) / total })),
  );
  const words = [...groupBy(uses, ({ term }) => term)].map(([term, own]) => {
    const share = sumBy(own, (use) => use.share);
    const [spelling] = [...groupBy(own, ({ word }) => word)].sort((a, b) => b[1].length - a[1].length);
    const place = sumBy(own, (use) => use.place * use.share) / share;
    return { word: spelling![0], place, score: share * (Math.log(share) + rarity(term)) };
  });
  const best = words.sort((a, b) => b.score - a.score).slice(0, TITLE_WORDS);
  const telling = best.filter(({ score }, rank) => rank === 0 || score >= best[0]!.score / 3);
  return telling
    .sort((a, b) => a.place - b.place)
    .map(({ word }) => word)
    .join(" ");
}

/**
 * Learns the topics of these texts, of which the earlier ones count most. Gives the function that puts each of some
 * requests in one topic, and returns the topics with the most weight first.
 */
export function learnTopics(texts: string[]): <T extends Request>(requests: T[]) => Topic<T>[] {
  const nodes = [...new Set(texts.map(normalize))].filter(Boolean).slice(0, MOST_NODES).sort(compareText);
  const terms = nodes.map(readTerms);
  const uses: Vector = new Map();
  for (const own of terms) for (const term of own.keys()) uses.set(term, (uses.get(term) ?? 0) + 1);
  const rarity = (term: number | string): number => Math.log((nodes.length + 1) / (uses.get(term) ?? 1));
  const toVector = (own: Vector): Vector =>
    unitSum([new Map([...own].map(([term, weight]) => [term, weight * rarity(term) ** RARITY_EXPONENT]))]);
  const vectors = terms.map(toVector);
  const findNearest = indexVectors(vectors);

  const placed = new Map<string | undefined, { topic: number; fit: number }>();
  for (const [topic, members] of findCommunities(vectors, findNearest).entries()) {
    const centre = unitSum(members.map((index) => vectors[index]!));
    for (const index of members) {
      placed.set(nodes[index], { topic, fit: sumBy(vectors[index]!, ([term, value]) => value * centre.get(term)!) });
    }
  }
  const place = (text: string) =>
    placed.get(text) ?? { ...placed.get(nodes[findNearest(toVector(readTerms(text)), 1)[0]?.index ?? -1]), fit: 0 };

  return (requests) => {
    const total = sumBy(requests, ({ weight }) => weight);
    const found = requests.map((request) => ({ request, ...place(normalize(request.text)) }));
    return [...groupBy(found, ({ topic }) => topic)]
      .map(([topic, own]) => {
        const members = own.sort((a, b) => b.fit - a.fit).map(({ request }) => request);
        const share = total && sumBy(members, ({ weight }) => weight) / total;
        return { title: topic === undefined ? "" : nameTopic(members, rarity), share, members };
      })
      .sort((a, b) => b.share - a.share);
  };
}

/** A judged or checked pick, with no more of its text than topics need. */
export interface TopicPick extends Pick<Item, "weight" | "results" | "checks"> {
  id: string;
  text: string;
}

export const toTopicPick = (item: Item): TopicPick =>
  // The clone keeps a shortened text, which is a substring, from holding the whole text in memory.
  structuredClone({
    id: item.traceId ?? itemKey(item),
    text: item.userText?.slice(0, TEXT_CHARS) ?? "",
    weight: item.weight,
    results: item.results && mapValues(item.results, ({ outcome, kind }) => ({ outcome, kind, score: null })),
    checks: item.checks,
  });

export interface FailureTopic {
  /** The evaluator or check. */
  evaluator: string;
  title: string;
  shareOfFailures: number;
  /** The most typical first. */
  traceIds: string[];
}

export interface FailureTopics {
  /** What was asked. Every failed pick is in one topic of each evaluator and check that it failed. */
  topics: FailureTopic[];
  /** How it failed, by the `kind` that the chat judge gave. Empty with another judge. */
  kinds: FailureTopic[];
}

export function findFailureTopics(picks: TopicPick[]): FailureTopics {
  // Listed ids, and Foundry's own samples, have no weights. Beside weighted picks they stand for no traffic.
  const unweighted = picks.some(({ weight }) => weight !== null) ? 0 : 1;
  const failures = picks
    .flatMap((pick) =>
      listFailedNames(pick).map((evaluator) => ({ ...pick, evaluator, weight: pick.weight ?? unweighted })),
    )
    .sort((a, b) => b.weight - a.weight);
  if (failures.length === 0) return { topics: [], kinds: [] };

  function describe(
    all: typeof failures,
    learnFrom: string[],
    name: (topic: Topic<Request>) => string,
  ): FailureTopic[] {
    const group = learnTopics(learnFrom);
    return [...groupBy(all, ({ evaluator }) => evaluator)]
      .sort(([a], [b]) => compareText(a, b))
      .flatMap(([evaluator, own]) =>
        group(own).map((topic) => ({
          evaluator,
          title: name(topic) || "(no text)",
          shareOfFailures: topic.share,
          traceIds: topic.members.map(({ id }) => id),
        })),
      );
  }
  const named = new Set(
    failures.filter(({ evaluator, results }) => results?.[evaluator]?.kind).map(({ evaluator }) => evaluator),
  );
  const byKind = failures
    .filter(({ evaluator }) => named.has(evaluator))
    .map((one) => ({ ...one, text: one.results?.[one.evaluator]?.kind ?? "" }));
  const texts = (list: { text: string }[]): string[] => list.map(({ text }) => text);
  return {
    topics: describe(failures, texts([...failures, ...picks]), ({ title }) => title),
    // A kind is a few words already, so the commonest of them is the title.
    kinds: describe(
      byKind,
      texts(byKind),
      ({ members }) => [...groupBy(members, ({ text }) => text)].sort((a, b) => b[1].length - a[1].length)[0]![0],
    ),
  };
}
