// How far people agree with each other, which is about the most that a judge can agree with them.
import type { Label } from "../model/labels.ts";
import { type Agreement, measureMutualAgreement } from "../stats/agreement.ts";
import { groupBy } from "../util/collections.ts";
import { percent } from "../util/text.ts";
import type { CalibrationNote } from "./advice.ts";
import { identifyAuthor, keepNewest, labelKey } from "./store.ts";

export interface PeopleAgreement extends Pick<Agreement, "agreement" | "kappa"> {
  /** The picks that two or more people labelled, and how many people those are. */
  picks: number;
  reviewers: number;
  /** The trace ids of the picks on which they differ. */
  disputed: string[];
}

const UNCLEAR_KAPPA = 0.6;
const MIN_PICKS = 20;

/** Takes the labels of one evaluator and unit. One with no author may be by the same person as any other, and is left out. */
export function measurePeople(labels: Label[]): PeopleAgreement | null {
  const byPick = groupBy(keepNewest(labels.filter(({ author }) => author)), labelKey);
  const shared = [...byPick.values()].filter(({ length }) => length > 1);
  if (shared.length === 0) return null;
  return {
    picks: shared.length,
    reviewers: new Set(shared.flat().map(identifyAuthor)).size,
    ...measureMutualAgreement(shared.map((own) => own.map(({ label }) => label === "pass"))),
    disputed: shared.flatMap((own) => (own.some(({ label }) => label !== own[0]!.label) ? own[0]!.traceId : [])),
  };
}

export function describePeople({ picks, reviewers, agreement, kappa }: PeopleAgreement): CalibrationNote {
  const figures = `${percent(agreement!)} of the time (kappa ${kappa?.toFixed(2) ?? "none"})`;
  const shared = `${picks} ${picks === 1 ? "pick" : "picks"} that more than one labelled`;
  const isUnclear = picks >= MIN_PICKS && kappa !== null && kappa < UNCLEAR_KAPPA;
  const advice = isUnclear
    ? " Settle what should pass before you tune the judge: it cannot agree with both sides."
    : "";
  return { code: "people", message: `${reviewers} people agree with each other ${figures}, on ${shared}.${advice}` };
}
