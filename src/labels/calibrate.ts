// Grades an agent's judges against people's labels, and corrects their pass rates. `calibrateAgent` is the entry point.
import type { Label, Review } from "../model/labels.ts";
import type { Rate, Summary } from "../model/results.ts";
import { isAbout, type Question, readLabels, readReviews } from "./store.ts";
import { findRunsOfPicks } from "../results/pick-index.ts";
import { abridgeItem } from "../results/items.ts";
import { listSeries, openRuns, type Reading, readResults, type Selection } from "../results/query.ts";
import type { Period } from "../results/repository.ts";
import { narrowRun, type Run } from "../results/run.ts";
import { type Agreement, measureAgreement, type Pair } from "../stats/agreement.ts";
import type { Store } from "../storage/store.ts";
import { compareText } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { suggestion } from "../util/suggest.ts";
import { shorten } from "../util/text.ts";
import { assessTrust, type CalibrationNote, noteCorrection, type Trust } from "./advice.ts";
import {
  correctPicks,
  joinLabels,
  type Labelling,
  listDrawnLabels,
  listScoredPicks,
  type ScoredPick,
} from "./correction.ts";
import { describePeople, measurePeople, type PeopleAgreement } from "./people.ts";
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

/** The series that counts in the range, with the others that the labels grade. */
export interface Calibration extends SeriesCalibration {
  format: 1;
  agent: string;
  evaluator: string;
  window: Summary["window"];
  /** Null until two named people have labelled the same pick. */
  people: PeopleAgreement | null;
  otherSeries: (SeriesCalibration & { shared: SharedLabels })[];
}

const REASON_CHARS = 300;

/** Each label costs a read of its run, so a judge is graded by this many of the newest. */
const MAX_LABELS = 1000;

/** All that is known of one evaluator. */
interface Evidence {
  findLabelling: (unit: Summary["unit"]) => Labelling;
  /** Every series over the range, and over the runs outside it that people labelled or reviews drew from. */
  everywhere: Selection[];
}

type GradedPick = ScoredPick & Pair & { label: Label };

function* noteLabels(
  { labelled, drawn, passRate }: Pick<SeriesCalibration, "labelled" | "drawn" | "passRate">,
  { volunteered, examples, elsewhere }: Record<"volunteered" | "examples" | "elsewhere", number>,
): Generator<CalibrationNote> {
  if (!passRate) {
    const message =
      "These runs estimate no rate, so none can be corrected. That needs a randomShare above 0, and a mode in which Spotcheck samples.";
    yield { code: "no_estimate", message };
  } else if (drawn === 0) {
    const message = `A corrected rate needs labels of ${labelled > 0 ? "picks drawn by chance from all of this traffic, and not from one slice" : "these picks"}. Draw some with \`spotcheck review\`.`;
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

/** A judge is as good in any range, so it is graded by all the labels of its series. Only its rate is the range's. */
function gradeSeries(selection: Selection, { findLabelling, everywhere }: Evidence) {
  const { name: evaluator, series, passRate, runs } = selection;
  const { unit } = runs[0]!.summary;
  const labelling = findLabelling(unit);
  const listPicks = (some: Run[]) => some.flatMap((run) => listScoredPicks(run, evaluator));
  const picks = listPicks(runs);
  const others = everywhere.flatMap((one) =>
    one.series === series ? one.runs.filter((run) => !runs.includes(run)) : [],
  );
  const byKey = new Map([...listPicks(others).reverse(), ...picks].map((pick) => [pick.key, pick]));
  const hasOwnLabels = listDrawnLabels(picks, labelling).length > 0;
  const corrected = correctPicks(passRate, picks, labelling, hasOwnLabels ? picks : [...byKey.values()]);
  const { correction } = corrected;

  const labelled = [...byKey.values()].flatMap((pick): GradedPick[] => {
    const label = labelling.labels.get(pick.key);
    return label ? [{ ...pick, label, personPassed: label.label === "pass" }] : [];
  });
  const graded = labelled.filter(({ example }) => !example);
  const drawn = graded.filter(({ label }) => label.drawn);
  const elsewhere = listPicks(everywhere.flatMap((one) => one.runs)).filter(
    ({ key, summary }) => summary.unit === unit && labelling.labels.has(key) && !byKey.has(key),
  );
  const figures = {
    series,
    adhoc: selection.purpose !== "monitoring",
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
  const byDrawn = assessTrust(measureAgreement(drawn), drawn);
  const result: SeriesCalibration = {
    ...figures,
    trust: byDrawn.level === "unknown" ? assessTrust(figures, drawn) : byDrawn,
    disagreements: graded
      .filter((pick) => !isRight(pick))
      .map((pick) => ({
        traceId: pick.label.traceId,
        run: pick.summary.run,
        verdict: pick.judgePassed ? "pass" : "fail",
        label: pick.label.label,
        drawn: pick.label.drawn,
        note: pick.label.note,
        reason: shorten(pick.item.results?.[evaluator]?.reason ?? "", REASON_CHARS) || undefined,
        userText: pick.item.userText,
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

function calibrateEvaluator(agent: string, series: Selection[], evidence: Evidence): Omit<Calibration, "people"> {
  const distinct = series.filter((one) => series.find((other) => other.series === one.series) === one);
  const [current, ...others] = distinct.map((one) => gradeSeries(one, evidence));
  const times = series[0]!.runs.flatMap(({ summary }) => [summary.window.from, summary.window.to]).sort(compareText);
  return {
    format: 1,
    agent,
    evaluator: series[0]!.name,
    window: { from: times[0]!, to: times.at(-1)! },
    ...current!.result,
    otherSeries: others
      .filter(({ graded }) => graded.length > 0)
      .map(({ result, graded }) => ({ ...result, shared: compareSeries(current!.graded, graded) })),
  };
}

/** The newest review that has labels. Its draw corrects the rate of a range that has none. */
function findLabelledReview(question: Question, labels: Label[], reviews: Review[]): Review | undefined {
  const answered = findAnswered(labels, question);
  const labelled = reviews.filter(isAbout(question)).filter((one) => one.picks.some((key) => answered.has(key)));
  return labelled.sort((a, b) => compareText(a.to, b.to)).at(-1);
}

export function requireEvaluator(evaluator: string, known: string[]): void {
  if (known.includes(evaluator)) return;
  const choice = known.length > 0 ? `With verdicts in this range: ${known.join(", ")}.` : "This range has no verdicts.";
  throw new UsageError(`--evaluator is "${evaluator}".${suggestion(evaluator, known)} ${choice}`);
}

/** Gives the calibration of each evaluator that scored picks in the period, by default the last week of results. */
export async function calibrateAgent(
  results: Store,
  agent: string,
  { from, to, where }: Period & Pick<Reading, "where"> = {},
  currentSeries?: string[],
): Promise<Calibration[]> {
  const [labels, reviews] = await Promise.all([readLabels(results, agent), readReviews(results, agent)]);
  const reading = { picks: labels.length > 0 || where ? abridgeItem : undefined };
  const { runs, problems } = await readResults(results, { agent, from, to, lastWeekByDefault: true, ...reading });
  const listJudged = (some: Run[]) =>
    listSeries(some, { currentSeries })
      .map((own) => own.filter(({ source, passed, failed }) => source === "evaluator" && passed + failed > 0))
      .filter((own) => own.length > 0);
  // A slice has its own rate, but its picks' chances of a label are those that they had in the whole runs.
  const narrowed = where ? runs.map((run) => narrowRun(run, where)) : runs;
  const judged = listJudged(narrowed).sort(([a], [b]) => compareText(a!.name, b!.name));

  const outside = await findRunsOfPicks(
    results,
    agent,
    labels.slice(-MAX_LABELS).map(({ traceId }) => traceId),
  );
  for (const [first] of judged) {
    const review = findLabelledReview({ evaluator: first!.name, unit: first!.runs[0]!.summary.unit }, labels, reviews);
    if (!review || review.runs.every((name) => runs.some(({ summary }) => summary.run === name))) continue;
    const drawnFrom = await readResults(results, { agent, from: Date.parse(review.from), to: Date.parse(review.to) });
    outside.push(...drawnFrom.runs.map(({ summary }) => summary));
  }
  const unread = new Map(outside.map((summary) => [summary.run, summary]));
  for (const { summary } of runs) unread.delete(summary.run);
  const all = [...runs, ...(await openRuns(results, [...unread.values()], reading, problems))];

  const leftOut = [...new Set(problems)].map((one): CalibrationNote => ({
    code: "left_out",
    message: `Left out: ${one}`,
  }));
  const everywhere = listJudged(all).flat();
  return judged.map((series) => {
    const { name } = series[0]!;
    const findLabelling = (unit: Summary["unit"]) => joinLabels(name, labels, reviews, all, unit);
    const calibration = calibrateEvaluator(agent, series, {
      findLabelling,
      everywhere: everywhere.filter((one) => one.name === name),
    });
    const people = measurePeople(labels.filter(isAbout({ evaluator: name, unit: series[0]!.runs[0]!.summary.unit })));
    return {
      ...calibration,
      people,
      notes: [...(people ? [describePeople(people)] : []), ...calibration.notes, ...leftOut],
    };
  });
}
