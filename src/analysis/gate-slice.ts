// Narrows the gate's runs to one slice. Stored alerts are about all the traffic, so the slice's own are found afresh.
import { extractFigures } from "../alerts/figures.ts";
import { NEW_MONITOR, observe } from "../alerts/monitor.ts";
import { listOpenAlerts, listSingleRunAlerts } from "../alerts/open-alerts.ts";
import type { Alert, Summary } from "../model/results.ts";
import { checkWhere } from "../results/slices/narrow.ts";
import { readSliceRuns } from "../results/slices/read.ts";
import { describeWhere, type Where } from "../results/where.ts";
import type { Store } from "../storage/store.ts";

const OWN_KINDS: Alert["kind"][] = ["regression", "check_regression", "floor", "safety"];

/** Takes one adhoc run, or windows, oldest first. The gate must fail if anything is added to `problems`. */
export async function narrowGateRuns(
  results: Store,
  summaries: Summary[],
  where: Where | undefined,
  problems: string[],
): Promise<Summary[]> {
  if (!where) return summaries;
  checkWhere(where, summaries);
  const runs = await readSliceRuns(results, summaries, where, problems);
  const newest = runs.at(-1);
  if (!newest) return summaries;
  const stored = summaries.at(-1)!.alerts;
  // A floor that the whole breached holds for the slice too, even where the gate is run without the settings.
  const floors = Object.fromEntries(
    stored.flatMap(({ evaluator, floor }) => (evaluator && floor !== undefined ? [[evaluator, floor]] : [])),
  );
  const replay = () =>
    runs.map(({ summary, items }) => extractFigures(summary, items, floors)).reduce(observe, NEW_MONITOR);
  const own =
    newest.summary.kind === "adhoc"
      ? listSingleRunAlerts(newest.summary, newest.items, floors)
      : listOpenAlerts(replay()).map(({ alert }) => alert);
  const isOwn = ({ kind }: Alert): boolean => OWN_KINDS.includes(kind);
  const isNew = (alert: Alert) =>
    !own.some(({ kind, evaluator }) => kind === alert.kind && evaluator === alert.evaluator);
  // A drop that is older than these runs shows only in the stored alert that names this slice as its cause.
  const isAbout = ({ cause }: Alert) =>
    cause?.change !== "mix" &&
    where
      .get(cause?.dimension ?? "")
      ?.some((value) => [value, where.hashes?.get(value) ?? value].includes(cause!.value));
  const alerts = [...own.filter(isOwn), ...stored.filter((alert) => !isOwn(alert) || (isAbout(alert) && isNew(alert)))];
  const isAbsent = newest.summary.status === "empty" && summaries.at(-1)!.status !== "empty";
  const notes = isAbsent ? [`None of its traffic has ${describeWhere(where)}.`] : newest.summary.notes;
  return runs.map(({ summary }) => (summary === newest.summary ? { ...summary, alerts, notes } : summary));
}
