import { drawSample } from "../src/sampling/draw.ts";
import { shuffled } from "../src/sampling/random.ts";
import { poolOf } from "./exchanges.ts";
import { type Exchange, loadCorpus, loadTrafficTool, mean, printTable, range, type TrafficTool } from "./support.ts";

const TUNED_ON = [
  "utterances/banking77",
  "utterances/clinc150",
  "utterances/hint3_curekart",
  "utterances/crosswoz_zh",
  "utterances/xsid_de",
  "utterances/xsid_ja",
  "prompts/arena_hard_v0.1",
];
const HELD_OUT = [
  "prompts/arena_bench_mixtral-8x7b",
  "agents/tau2_gpt-4.1",
  "agents/tau_airline_gpt-4o",
  "agents/intercode_sql_gpt-4",
];
const SEEDS = 16;
const TRACES = 5000;
const PICKS = 100;

function measure(tool: TrafficTool, samples: Exchange[][]) {
  const average = (figure: (sample: Exchange[]) => number) => mean(samples.map(figure));
  return {
    labels: average((sample) => new Set(sample.map(({ label }) => label)).size),
    vocabulary: average((sample) => new Set(sample.flatMap(({ text }) => tool.vocabularyOf(text))).size),
    length: average((sample) => mean(sample.map(({ text }) => text.length))),
  };
}

export async function coverage(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const rows = [...TUNED_ON, ...HELD_OUT].map((corpus) => {
    const exchanges = loadCorpus(tool, dataDir, corpus);
    const windows = range(SEEDS).map((seed) => tool.drawTraffic(exchanges, TRACES, seed + 1));
    const drawDiverse = (traffic: Exchange[], seed: number) =>
      drawSample(poolOf(traffic), { budget: PICKS, randomShare: 0, seed: `${seed}`, memory: [] }).map(
        (pick) => traffic[Number(pick.traceId)]!,
      );
    const drawRandom = (traffic: Exchange[]) => range(10).map((draw) => shuffled(traffic, `${draw}`).slice(0, PICKS));
    const ours = measure(tool, windows.map(drawDiverse));
    const random = measure(tool, windows.flatMap(drawRandom));
    return {
      corpus,
      "held out": HELD_OUT.includes(corpus) ? "yes" : "",
      labels: `${ours.labels.toFixed(1)} / ${random.labels.toFixed(1)}`,
      "labels ×": (ours.labels / random.labels).toFixed(2),
      "vocabulary ×": (ours.vocabulary / random.vocabulary).toFixed(2),
      "length ×": (ours.length / random.length).toFixed(2),
    };
  });
  printTable(`${PICKS} diverse picks of ${TRACES} against a random ${PICKS}, mean of ${SEEDS} seeds`, rows);
}
