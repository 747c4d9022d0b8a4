// Whether topics find the intents that fail most, from a week of default windows and with no judge's reasons.
import { learnTopics } from "../src/issues/topics.ts";
import { drawSample, updateMemory } from "../src/sampling/draw.ts";
import { shuffled } from "../src/sampling/random.ts";
import { groupBy, sumBy } from "../src/util/collections.ts";
import { poolOf } from "./exchanges.ts";
import { type Exchange, loadCorpus, loadTrafficTool, mean, printTable, range, type TrafficTool } from "./support.ts";

const CORPORA = ["banking77", "clinc150", "hint3_curekart"];
const [WINDOWS, TRACES, PICKS] = [168, 500, 50];
const [FIRST_SEED, SEEDS] = process.env.BENCH_SEEDS?.split("+").map(Number) ?? [200, 4];

/** The week's picks with their weights, and the true failed traffic of each intent. */
function sampleWeek(tool: TrafficTool, exchanges: Exchange[], seed: number) {
  const [picks, failedByIntent] = [[], new Map<string, number>()];
  let memory: string[] = [];
  const all = tool.drawTraffic(exchanges, WINDOWS * TRACES, seed);
  for (const { label, passed } of all) failedByIntent.set(label, (failedByIntent.get(label) ?? 0) + Number(!passed));
  for (const hour of range(WINDOWS)) {
    const traffic = all.slice(hour * TRACES, (hour + 1) * TRACES);
    const drawn = drawSample(poolOf(traffic), { budget: PICKS, randomShare: 0.5, seed: `${seed} ${hour}`, memory });
    memory = updateMemory(memory, drawn);
    picks.push(...drawn.map(({ traceId, weight }) => ({ ...traffic[Number(traceId)], weight })));
  }
  const worst = [...failedByIntent]
    .sort((a, b) => b[1] - a[1])
    .map(([label]) => label)
    .slice(0, 5);
  return { all, picks, worst, failures: picks.filter(({ passed }) => !passed) };
}

/** Spherical k-means on TF-IDF, with as many clusters as there are failing intents, which a user would not know. */
function kMeans(tool: TrafficTool, failures) {
  const terms = failures.map(({ text }) => [...new Set(tool.vocabularyOf(text))]);
  const uses = groupBy(terms.flat(), (term) => term);
  const unit = (entries) => {
    const length = Math.hypot(...entries.map(([, value]) => value)) || 1;
    return new Map<string, number>(entries.map(([term, value]) => [term, value / length]));
  };
  const vectors = terms.map((own) =>
    unit(own.map((term) => [term, Math.log(failures.length / uses.get(term).length)])),
  );
  let centres = shuffled(vectors, "k-means").slice(0, new Set(failures.map(({ label }) => label)).size);
  let groups: number[][] = [];
  for (const _round of range(12)) {
    const nearest = vectors.map((vector) => {
      const dots = centres.map((centre) => sumBy(vector, ([term, value]) => value * (centre.get(term) ?? 0)));
      return dots.indexOf(Math.max(...dots));
    });
    groups = [...groupBy(range(failures.length), (i) => nearest[i]).values()];
    centres = groups.map((group) => {
      const byTerm = groupBy(
        group.flatMap((i) => [...vectors[i]]),
        ([term]) => term,
      );
      return unit([...byTerm].map(([term, own]) => [term, sumBy(own, ([, value]) => value)]));
    });
  }
  return groups.map((group) => group.map((i) => failures[i]));
}

const weigh = (picks) => sumBy(picks, ({ weight }) => weight);

/** B-cubed precision and recall, by weight, and how many of the five worst intents lead one of the first eight groups. */
function grade(groups, { failures, worst }) {
  const byIntent = new Map([...groupBy(failures, ({ label }) => label)].map(([label, own]) => [label, weigh(own)]));
  const cells = groups
    .toSorted((a, b) => weigh(b) - weigh(a))
    .map((group) =>
      [...groupBy(group, ({ label }) => label)]
        .map(([label, own]) => ({ label, weight: weigh(own), size: weigh(group) }))
        .sort((a, b) => b.weight - a.weight),
    );
  const leaders = cells.slice(0, 8).map(([first]) => first.label);
  return {
    found: worst.filter((label) => leaders.includes(label)).length,
    precision: sumBy(cells.flat(), ({ weight, size }) => weight ** 2 / size) / weigh(failures),
    recall: sumBy(cells.flat(), ({ weight, label }) => weight ** 2 / byIntent.get(label)) / weigh(failures),
  };
}

export async function topics(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const byTopic = (failures, others) =>
    learnTopics([...failures, ...others].map(({ text }) => text))(failures).map(({ members }) => members);
  const ways = {
    topics: ({ failures, picks }) => byTopic(failures, picks),
    "from failures alone": ({ failures }) => byTopic(failures, []),
    "from the whole pool": ({ failures, all }) => byTopic(failures, all),
    "the true intents": ({ failures }) => [...groupBy(failures, ({ label }) => label).values()],
    "TF-IDF, k-means": ({ failures }) => kMeans(tool, failures),
  };
  const rows = CORPORA.flatMap((corpus) => {
    const exchanges = loadCorpus(tool, dataDir, `utterances/${corpus}`);
    const weeks = range(SEEDS).map((i) => sampleWeek(tool, exchanges, FIRST_SEED + i));
    return Object.entries(ways).map(([way, group]) => {
      const grades = weeks.map((week) => grade(group(week), week));
      const average = (key) => mean(grades.map((one) => one[key])).toFixed(2);
      return {
        corpus,
        way,
        "of five, each week": grades.map(({ found }) => found).join(" "),
        precision: average("precision"),
        recall: average("recall"),
      };
    });
  });
  printTable(`Topics of ${WINDOWS} windows of ${TRACES} traces, ${SEEDS} weeks`, rows);
}
