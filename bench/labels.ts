import { DEFAULTS } from "../src/config/agent.ts";
// The corrected rate on recorded verdicts of real judges and people, through the sampler and the draw for review.
import { join } from "node:path";
import { itemKey } from "../src/results/items.ts";
import { buildFrame, correctPicks, joinLabels, listScoredPicks } from "../src/labels/correction.ts";
import type { Run } from "../src/results/run.ts";
import type { Label, Review } from "../src/model/labels.ts";
import type { Rate, Summary } from "../src/model/results.ts";
import { drawSample } from "../src/sampling/draw.ts";
import { drawByPriority } from "../src/sampling/priority.ts";
import { shuffled } from "../src/sampling/random.ts";
import { estimate } from "../src/stats/estimate.ts";
import { intervalBounds, poolRates } from "../src/stats/rate.ts";
import { mapValues } from "../src/util/collections.ts";
import { poolOf } from "./exchanges.ts";
import { loadTrafficTool, mean, printTable, range, type TrafficTool } from "./support.ts";

const DRAWS = Number(process.env.BENCH_DRAWS ?? 2000);
const [WINDOWS, TRACES, BUDGET, LABELS] = [4, 400, 100, 100];
/** Sampling is the slow part, so each draw shares all but one of its windows with the draw before it. */
const NEW_WINDOWS = 1;

interface Row {
  text: string;
  answer: string;
  human: boolean;
  judges: Record<string, boolean>;
}

/** Each case is a list of reviews: how many windows each covers, how many picks it draws, and how many get a label. */
const CASES = {
  one: [{ windows: WINDOWS, count: LABELS, filled: LABELS }],
  two: [
    { windows: WINDOWS / 2, count: 40, filled: 40 },
    { windows: WINDOWS, count: 120, filled: 60 },
  ],
};

/** People are one more evaluator here. Two made-up judges mark the ends: one all but perfect, and a coin. */
function sampleWindow(tool: TrafficTool, rows: Row[], run: string, next: () => number): Run {
  const traffic = range(TRACES).map(() => rows[Math.floor(next() * rows.length)]!);
  const exchanges = traffic.map(({ text, answer, human }) => {
    return { text, label: "", passed: human, input: [tool.say("user", text)], output: [tool.say("assistant", answer)] };
  });
  const sample = drawSample(poolOf(exchanges), {
    budget: BUDGET,
    randomShare: DEFAULTS.randomShare,
    seed: run,
    memory: [],
  });
  const picks = sample.map((pick) => {
    const { human, judges } = traffic[Number(pick.traceId)]!;
    const verdicts = { ...judges, "98% right": next() < 0.02 ? !human : human, coin: next() < 0.5, people: human };
    const outcomes = mapValues(verdicts, (passed) => (passed ? "passed" : "failed"));
    return {
      ...pick,
      key: `${run} ${pick.traceId}`,
      outcomes,
      results: mapValues(outcomes, (outcome) => ({ outcome })),
    };
  });
  const { people: _people, ...judges } = picks[0]!.outcomes;
  const evaluators = mapValues(judges, (_, name) =>
    estimate(
      picks.map((pick) => ({ ...pick, outcome: pick.outcomes[name]! })),
      { traffic: TRACES, brokenTraffic: 0, faultTraffic: 0 },
    ),
  );
  const measures = Object.entries(evaluators).map(([name, { passRate }]) => ({ source: "evaluator", name, passRate }));
  return { summary: { run, evaluators } as Summary, picks, measures } as unknown as Run;
}

function labelRuns(runs: Run[], plan: (typeof CASES)["one"], seed: string) {
  const passed = new Set(
    runs.flatMap(({ picks }) =>
      picks.filter((pick) => pick.results!.people!.outcome === "passed").map(({ key }) => key),
    ),
  );
  const [reviews, labels]: [Review[], Label[]] = [[], []];
  for (const { windows, count, filled } of plan) {
    const some = runs.slice(0, windows);
    const draw = drawByPriority(
      buildFrame(some, "people", {}, itemKey),
      new Set(reviews.flatMap(({ picks }) => picks)),
      count,
      seed,
    );
    reviews.push({
      evaluator: "people",
      at: "",
      from: "",
      to: "",
      runs: some.map(({ summary }) => summary.run),
      ...draw,
    });
    for (const traceId of shuffled(draw.picks, seed).slice(0, filled)) {
      labels.push({ traceId, evaluator: "people", label: passed.has(traceId) ? "pass" : "fail", at: "", drawn: true });
    }
  }
  const alone = intervalBounds(mean(labels.map(({ label }) => Number(label === "pass"))), LABELS);
  return { labelling: joinLabels("people", labels, reviews, runs), alone };
}

const points = (share: number): string => (100 * share).toFixed(1);
const width = ({ low, high }: Pick<Rate, "low" | "high">): number => high - low;

interface Outcome {
  judged: Rate;
  corrected: Rate | undefined;
  widthAlone: number;
}

function summarise(outcomes: Outcome[], truth: number) {
  const given = outcomes.flatMap(({ corrected, widthAlone }) => (corrected ? [{ ...corrected, widthAlone }] : []));
  const ratios = given.map((rate) => width(rate) / rate.widthAlone);
  return {
    "judge's bias": points(mean(outcomes.map(({ judged }) => judged.estimate)) - truth),
    bias: (100 * (mean(given.map((rate) => rate.estimate)) - truth)).toFixed(2),
    "held %": points(mean(given.map(({ low, high }) => Number(low <= truth && truth <= high)))),
    "width ×": mean(ratios).toFixed(2),
    "widest ×": Math.max(...ratios).toFixed(2),
    "no rate": outcomes.length - given.length,
  };
}

export async function labels(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  for (const set of ["nq301", "hanna_relevance"]) {
    const rows: Row[] = tool.readCorpus(join(dataDir, `labelled/${set}.jsonl`));
    const truth = mean(rows.map(({ human }) => Number(human)));
    const next = tool.random(`labels ${set}`);
    const outcomes: Record<string, Outcome[]> = {};
    const runs: Run[] = [];
    for (const draw of range(DRAWS)) {
      runs.splice(0, NEW_WINDOWS);
      while (runs.length < WINDOWS) runs.push(sampleWindow(tool, rows, `${draw} ${runs.length}`, next));
      for (const [name, plan] of Object.entries(CASES)) {
        const { labelling, alone } = labelRuns(runs, plan, `${draw}`);
        for (const judge of Object.keys(runs[0]!.summary.evaluators)) {
          const judged = poolRates(runs.map(({ summary }) => summary.evaluators[judge]!.passRate!))!;
          const picks = runs.flatMap((run) => listScoredPicks(run, judge));
          const corrected = correctPicks(judged, picks, labelling).correction?.rate;
          (outcomes[`${judge}, ${name}`] ??= []).push({ judged, corrected, widthAlone: width(alone) });
        }
      }
    }
    printTable(
      `${set}: people pass ${points(truth)}%. ${DRAWS} draws; bias in points, width against ${LABELS} random labels alone`,
      Object.entries(outcomes).map(([name, own]) => ({ "judge, reviews": name, ...summarise(own, truth) })),
    );
  }
}
