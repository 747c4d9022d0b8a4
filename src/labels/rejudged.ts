// Compares an evaluator's verdicts before and after a rejudge, with each other and with people's labels.
import type { EvaluatorDescription } from "../config/evaluators.ts";
import type { Label } from "../model/labels.ts";
import type { Item } from "../model/results.ts";
import { itemKey, pickIdentity } from "../results/items.ts";
import { type Agreement, measureAgreement } from "../stats/agreement.ts";
import { isScored } from "../stats/rate.ts";
import { groupBy } from "../util/collections.ts";
import { isOn } from "./store.ts";

export interface RejudgeComparison {
  agent: string;
  evaluator: string;
  /** The picks that now have a pass or a fail, and how many of them had the opposite. */
  scored: number;
  nowFailing: number;
  nowPassing: number;
  /** Both are over the same labels, less the picks that the rubric shows as examples. A new evaluator has no `before`. */
  before: Agreement | null;
  after: Agreement;
}

/** `labels` are those that count, in the unit of these picks. */
export function compareRejudged(
  { name: evaluator, examples = [] }: EvaluatorDescription,
  picks: { before: Item[]; after: Item[] },
  labels: Label[],
): Omit<RejudgeComparison, "agent"> {
  const index = (some: Item[]) =>
    new Map(
      some.flatMap((pick) => {
        const outcome = pick.results?.[evaluator]?.outcome;
        const verdict = { pick, passed: outcome === "passed" };
        return outcome && isScored(outcome) ? [[pickIdentity(pick), verdict] as const] : [];
      }),
    );
  const [before, after] = [index(picks.before), index(picks.after)];
  const byId = groupBy(
    labels.filter((one) => one.evaluator === evaluator && !examples.includes(one.traceId)),
    ({ traceId }) => traceId,
  );
  const rows = [...after].map(([id, { pick, passed }]) => ({
    was: before.get(id)?.passed,
    is: passed,
    label: byId.get(itemKey(pick))?.find((one) => isOn(one, pick))?.label,
  }));
  const graded = rows.filter(({ was, label }) => label !== undefined && (was !== undefined || before.size === 0));
  const grade = (side: "was" | "is") =>
    measureAgreement(graded.map((row) => ({ judgePassed: row[side]!, personPassed: row.label === "pass" })));
  return {
    evaluator,
    scored: rows.length,
    nowFailing: rows.filter(({ was, is }) => was === true && !is).length,
    nowPassing: rows.filter(({ was, is }) => was === false && is).length,
    before: before.size > 0 ? grade("was") : null,
    after: grade("is"),
  };
}
