import type { SeriesDefinition } from "../model/series.ts";
import { ofSource } from "../results/measure.ts";
import { selectMeasures } from "../results/query.ts";
import { readSeries, skipUnreadable } from "../results/repository.ts";
import type { Run } from "../results/run.ts";
import type { Store } from "../storage/store.ts";
import { shorten } from "../util/text.ts";

const CRITERIA_CHARS = 1000;

export type JudgeView = Pick<SeriesDefinition, "series" | "name" | "judge" | "model" | "criteria">;

/** The definition of each evaluator's series that counts in these runs, where one is stored. */
export async function findJudges(results: Store, runs: Run[]): Promise<JudgeView[]> {
  const found: JudgeView[] = [];
  for (const { series } of ofSource(selectMeasures(runs), "evaluator")) {
    const definition = await skipUnreadable(readSeries(results, series), []);
    if (!definition) continue;
    const { name, judge, model, criteria } = definition;
    found.push({ series, name, judge, model, criteria: criteria && shorten(criteria, CRITERIA_CHARS) });
  }
  return found;
}
