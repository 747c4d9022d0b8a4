import { drawSample, updateMemory } from "../src/sampling/draw.ts";
import { shuffled } from "../src/sampling/random.ts";
import { poolOf } from "./exchanges.ts";
import { type Exchange, loadCorpus, loadTrafficTool, mean, printTable, range } from "./support.ts";

const CORPORA = ["utterances/banking77", "utterances/clinc150", "agents/intercode_sql_gpt-4"];
const SEEDS = 4;
const WINDOWS = 24;
const TRACES = 5000;
const PICKS = 25;

/** Each window's picks, by each way of choosing. */
function samplesOf(day: Exchange[][]): Record<string, Exchange[][]> {
  const pools = day.map(poolOf);
  function diverse(keep: typeof updateMemory): Exchange[][] {
    let memory: string[] = [];
    return pools.map((pool, hour) => {
      const picks = drawSample(pool, { budget: PICKS, randomShare: 0, seed: `${hour}`, memory });
      memory = keep(memory, picks);
      return picks.map((pick) => day[hour]![Number(pick.traceId)]!);
    });
  }
  return {
    random: day.map((traffic) => shuffled(traffic, "random").slice(0, PICKS)),
    "diverse, no memory": diverse(() => []),
    "diverse, with memory": diverse(updateMemory),
  };
}

export async function windows(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const rows = CORPORA.flatMap((corpus) => {
    const exchanges = loadCorpus(tool, dataDir, corpus);
    const days = range(SEEDS).map((mix) =>
      samplesOf(range(WINDOWS).map((hour) => tool.drawTraffic(exchanges, TRACES, `${mix} ${hour}`, mix))),
    );
    return Object.keys(days[0]!).map((way) => {
      const distinct = (hours: number, keysOf: (exchange: Exchange) => string | string[]) =>
        mean(days.map((day) => new Set(day[way]!.slice(0, hours).flat().flatMap(keysOf)).size)).toFixed(1);
      return {
        corpus,
        picks: way,
        "labels after 6": distinct(6, ({ label }) => label),
        "after 12": distinct(12, ({ label }) => label),
        "after 24": distinct(WINDOWS, ({ label }) => label),
        requests: distinct(WINDOWS, ({ text }) => text),
        vocabulary: distinct(WINDOWS, ({ text }) => tool.vocabularyOf(text)),
      };
    });
  });
  printTable(`What ${WINDOWS} windows cover, at ${PICKS} picks of ${TRACES} each, mean of ${SEEDS} days`, rows);
}
