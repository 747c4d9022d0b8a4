// Grades an agent's judges against people's labels, and corrects their pass rates. `calibrateAgent` is the entry point.
import type { Label, Review } from "../../model/labels.ts";
import type { Item, Rate, Summary } from "../../model/results.ts";
import { itemKey } from "../../results/items.ts";
import { isAbout, type Question, readLabels, readReviews } from "../../results/labels.ts";
import type { Period } from "../../results/repository.ts";
import { type Agreement, measureAgreement, type Pair } from "../../stats/agreement.ts";
import { poolRates } from "../../stats/rate.ts";
import type { Store } from "../../storage/store.ts";
import { compareText, groupBy, mapValues } from "../../util/collections.ts";
import { shorten } from "../../util/text.ts";
import { assessTrust, type CalibrationNote, noteCorrection, type Trust } from "./advice.ts";
import {
  correctPicks,
  joinLabels,
  type Labelling,
  listDrawnLabels,
  listScoredPicks,
  type ScoredPick,
} from "./correction.ts";
import {
  findNewestUnit,
  hasScores,
  type JudgedRun,
  listScoredEvaluators,
  readJudgedRuns,
  readPeriod,
  selectRuns,
} from "./judged-runs.ts";
import { findAnswered } from "./review.ts";

export interface Disagreement extends Pick<Label, "traceId" | "label" | "drawn" | "note"> {
  run: string;
  verdict: Label["label"];
  /** The start of the judge's reason and of the request, if they were stored. */
  reason?: string;
  userText?: string;
}

/** One judge and prompt, graded against people's labels. */
export interface SeriesCalibration extends Agreement {
  series: string;
  /** Only adhoc runs have this series, so it is in no trend. */
  adhoc: boolean;
  /** How many of the labels enter the corrected rate. */
  drawn: number;
  /** The judge's own rate. */
  passRate: Rate | null;
  correctedRate: Rate | null;
  /** The weight that the corrected rate gives the judge, from 0 to 1. */
  judgeWeight: number | null;
  labelsToHalve: number | null;
  /** Halving the interval takes four times the judged picks as well. */
  needsMorePicks: boolean;
  trust: Trust;
  disagreements: Disagreement[];
  notes: CalibrationNote[];
}

/** Two series on the labels that grade both. */
export interface SharedLabels {
  /** The series of the `Calibration`, and the other one. */
  current: Agreement;
  other: Agreement;
  /** The labels that only the current series gets right, and that only the other does. */
  fixed: number;
  broken: number;
}

/** The series that judged last, with the others that the labels grade. */
export interface Calibration extends SeriesCalibration {
  format: 1;
  agent: string;
  evaluator: string;
  window: Summary["window"];
  otherSeries: (SeriesCalibration & { shared: SharedLabels })[];
}

const EXCERPT_CHARS = 300;

/** All that is known of one evaluator. */
interface Evidence {
  evaluator: string;
  findLabelling: (unit: Summary["unit"]) => Labelling;
  /** The runs of the range, and those outside it that the newest labelled review drew from. */
  runs: JudgedRun[];
  outside: JudgedRun[];
  findExcerpt: (pick: ScoredPick) => Pick<Disagreement, "reason" | "userText">;
}

type GradedPick = ScoredPick & Pair & { label: Label };

const selectSeries = (runs: JudgedRun[], evaluator: string, series: string): JudgedRun[] =>
  selectRuns(
    runs.filter(({ summary }) => summary.evaluators[evaluator]?.series === series),
    evaluator,
  );

function* noteLabels(
  { labelled, drawn, passRate }: Pick<SeriesCalibration, "labelled" | "drawn" | "passRate">,
  { volunteered, examples, elsewhere }: Record<"volunteered" | "examples" | "elsewhere", number>,
): Generator<CalibrationNote> {
  if (!passRate) {
    const message =
      "These runs estimate no rate, so none can be corrected. That needs a randomShare above 0, and a mode in which Spotcheck samples.";
    yield { code: "no_estimate", message };
  } else if (drawn === 0) {
    const message = `A corrected rate needs labels of ${labelled > 0 ? "picks drawn by chance" : "these picks"}. Draw some with \`spotcheck review\`.`;
    yield { code: "no_labels", message };
  }
  if (volunteered > 0) {
    const message = `Volunteered labels: ${volunteered}. They count in the agreement but not in the corrected rate, as people tend to volunteer disagreements.`;
    yield { code: "volunteered", message };
  }
  if (examples > 0) {
    const message = `Labels left out because the rubric shows their picks as examples: ${examples}. If it was tuned on the others too, draw a new review.`;
    yield { code: "examples", message };
  }
  if (elsewhere > 0) {
    const message = `Labels of picks that only another judge or prompt scored: ${elsewhere}. \`spotcheck rejudge\` lets them grade today's.`;
    yield { code: "other_series", message };
  }
}

function gradeSeries(evidence: Evidence, series: string): { result: SeriesCalibration; graded: GradedPick[] } {
  const { evaluator, findLabelling, findExcerpt } = evidence;
  const runs = selectSeries(evidence.runs, evaluator, series);
  const { unit } = runs[0]!.summary;
  const labelling = findLabelling(unit);
  const listPicks = (some: JudgedRun[]) => some.flatMap((run) => listScoredPicks(run, evaluator, labelling));
  const picks = listPicks(runs);
  const passRate = poolRates(runs.flatMap(({ summary }) => summary.evaluators[evaluator]!.passRate ?? []));
  const hasOwnLabels = listDrawnLabels(picks, labelling).length > 0;
  const borrowed = hasOwnLabels ? [] : listPicks(selectSeries(evidence.outside, evaluator, series));
  const corrected = correctPicks(passRate, picks, labelling, hasOwnLabels ? picks : borrowed);
  const { correction } = corrected;

  const byKey = new Map([...borrowed, ...picks].map((pick) => [pick.key, pick]));
  const labelled = [...byKey.values()].flatMap((pick): GradedPick[] => {
    const label = labelling.labels.get(pick.key);
    return label ? [{ ...pick, label, personPassed: label.label === "pass" }] : [];
  });
  const graded = labelled.filter(({ example }) => !example);
  const drawn = graded.filter(({ label }) => label.drawn);
  const elsewhere = listPicks(evidence.runs).filter(
    ({ key, summary }) => summary.unit === unit && labelling.labels.has(key) && !byKey.has(key),
  );
  const figures = {
    series,
    adhoc: runs.every(({ summary }) => summary.kind === "adhoc"),
    ...measureAgreement(graded),
    drawn: corrected.drawn.length,
    passRate,
    correctedRate: correction?.rate ?? null,
    judgeWeight: correction?.judgeWeight ?? null,
    labelsToHalve: correction?.labelsToHalve ?? null,
    needsMorePicks: correction?.needsMorePicks ?? false,
  };
  const counts = {
    volunteered: graded.length - drawn.length,
    examples: labelled.length - graded.length,
    elsewhere: new Set(elsewhere.map(({ key }) => key)).size,
  };
  // Volunteered labels lean to disagreements, so they decide on trust only if the drawn ones cannot.
  const byDrawn = assessTrust(measureAgreement(drawn), passRate, figures.correctedRate);
  const result: SeriesCalibration = {
    ...figures,
    trust: byDrawn.level === "unknown" ? assessTrust(figures, passRate, figures.correctedRate) : byDrawn,
    disagreements: graded
      .filter((pick) => !isRight(pick))
      .map((pick) => ({
        traceId: pick.key,
        run: pick.summary.run,
        verdict: pick.judgePassed ? "pass" : "fail",
        label: pick.label.label,
        drawn: pick.label.drawn,
        note: pick.label.note,
        ...findExcerpt(pick),
      })),
    notes: [...noteCorrection(picks, corrected), ...noteLabels(figures, counts)],
  };
  return { result, graded };
}

const isRight = ({ judgePassed, personPassed }: Pair): boolean => judgePassed === personPassed;

function compareSeries(current: GradedPick[], other: GradedPick[]): SharedLabels {
  const others = new Map(other.map((pick) => [pick.key, pick]));
  const shared = current.filter(
    ({ key, summary }) => others.has(key) && others.get(key)!.summary.unit === summary.unit,
  );
  const changed = shared.filter((pick) => pick.judgePassed !== others.get(pick.key)!.judgePassed);
  const fixed = changed.filter(isRight).length;
  return {
    current: measureAgreement(shared),
    other: measureAgreement(shared.map(({ key }) => others.get(key)!)),
    fixed,
    broken: changed.length - fixed,
  };
}

function calibrateEvaluator(agent: string, evidence: Evidence): Calibration {
  const { evaluator } = evidence;
  const summaries = evidence.runs
    .map(({ summary }) => summary)
    .filter((summary) => hasScores(summary, evaluator))
    .sort((a, b) => compareText(b.finishedAt, a.finishedAt) || compareText(b.window.to, a.window.to));
  const bySeries = groupBy(summaries, ({ evaluators }) => evaluators[evaluator]!.series);
  const all = [...bySeries.keys()].map((series) => gradeSeries(evidence, series));
  // An adhoc trial that no label grades must not take the place of the series that is monitored.
  const current = all.find(({ result }) => !result.adhoc || result.labelled > 0) ?? all[0]!;
  const times = bySeries
    .get(current.result.series)!
    .flatMap(({ window }) => [window.from, window.to])
    .sort(compareText);
  return {
    format: 1,
    agent,
    evaluator,
    window: { from: times[0]!, to: times.at(-1)! },
    ...current.result,
    otherSeries: all
      .filter((other) => other !== current && other.graded.length > 0)
      .map(({ result, graded }) => ({ ...result, shared: compareSeries(current.graded, graded) })),
  };
}

/** The period of the newest labelled review, if it reaches outside the range. Its labels serve a range that has none. */
function findLabelledPeriod(question: Question, summaries: Summary[], labels: Label[], reviews: Review[]) {
  const answered = findAnswered(labels, question);
  const labelled = reviews.filter(isAbout(question)).filter((one) => one.picks.some((key) => answered.has(key)));
  const names = new Set(summaries.map(({ run }) => run));
  const newest = labelled.sort((a, b) => compareText(a.to, b.to)).at(-1);
  if (!newest || newest.runs.every((run) => names.has(run))) return undefined;
  return { from: Date.parse(newest.from), to: Date.parse(newest.to) };
}

/** The clone keeps a shortened text, which is a substring, from holding the whole text in memory. */
const toExcerpt = (text: string | undefined) => text && structuredClone(shorten(text, EXCERPT_CHARS));

/**
 * Gives the calibration of each evaluator that scored picks in the period, by default the last week of results. It
 * reads the items of the period's runs, unless it has no adhoc run and the agent no labels.
 */
export async function calibrateAgent(results: Store, agent: string, period: Period = {}): Promise<Calibration[]> {
  const problems: string[] = [];
  const [summaries, labels, reviews] = await Promise.all([
    readPeriod(results, agent, period, problems),
    readLabels(results, agent),
    readReviews(results, agent),
  ]);
  const labelledKeys = new Set(labels.map(({ traceId }) => traceId));
  const excerpts = new Map<string, { userText?: string; reasons: Record<string, string | undefined> }>();
  function keepExcerpt(item: Item, { run }: Summary): void {
    if (!labelledKeys.has(itemKey(item))) return;
    const reasons = mapValues(item.results ?? {}, ({ reason }) => toExcerpt(reason));
    excerpts.set(`${run} ${itemKey(item)}`, { userText: toExcerpt(item.userText), reasons });
  }
  const runs =
    labels.length > 0 || summaries.some(({ kind }) => kind === "adhoc")
      ? await readJudgedRuns(results, summaries, problems, keepExcerpt)
      : summaries.map((summary) => ({ summary, picks: [] }));

  const names = new Set(summaries.map(({ run }) => run));
  const calibrations: Calibration[] = [];
  for (const evaluator of listScoredEvaluators(runs.map(({ summary }) => summary))) {
    const other = findLabelledPeriod({ evaluator, unit: findNewestUnit(runs, evaluator) }, summaries, labels, reviews);
    const more = other ? (await readPeriod(results, agent, other, problems)).filter(({ run }) => !names.has(run)) : [];
    const outside = await readJudgedRuns(results, more, problems, keepExcerpt);
    const findLabelling = (unit: Summary["unit"]) =>
      joinLabels(evaluator, labels, reviews, [...runs, ...outside], unit);
    const findExcerpt = ({ summary, key }: ScoredPick) => {
      const excerpt = excerpts.get(`${summary.run} ${key}`);
      return { reason: excerpt?.reasons[evaluator], userText: excerpt?.userText };
    };
    calibrations.push(calibrateEvaluator(agent, { evaluator, findLabelling, runs, outside, findExcerpt }));
  }
  const leftOut = [...new Set(problems)].map((one): CalibrationNote => ({
    code: "left_out",
    message: `Left out: ${one}`,
  }));
  return calibrations.map((one) => ({ ...one, notes: [...one.notes, ...leftOut] }));
}
