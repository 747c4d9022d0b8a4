// The alerts that the gate goes by. The stored ones are about all the traffic and the floors of their day, so those of
// a slice, and of today's floors, are found afresh.
import { extractFigures, findFloor } from "../alerts/figures.ts";
import { NEW_MONITOR, observe } from "../alerts/monitor.ts";
import { keepLatest, listOpenAlerts, listSingleRunAlerts } from "../alerts/open-alerts.ts";
import type { Agent } from "../config/agent.ts";
import type { Alert } from "../model/results.ts";
import type { Run } from "../results/run.ts";
import type { Where } from "../results/where.ts";

const ABOUT_RATES: Alert["kind"][] = ["regression", "check_regression", "floor", "safety", "crashing"];

const replay = (runs: Run[], floor: Agent["floor"]): Alert[] =>
  keepLatest(listOpenAlerts(runs.map((run) => extractFigures(run, floor)).reduce(observe, NEW_MONITOR)));

function listSliceAlerts(runs: Run[], where: Where): Alert[] {
  const newest = runs.at(-1)!;
  const stored = newest.summary.alerts;
  // A floor that the whole breached holds for the slice too, even where the gate is run without the settings.
  const floors = Object.fromEntries(
    stored.flatMap(({ evaluator, floor }) => (evaluator && floor !== undefined ? [[evaluator, floor]] : [])),
  );
  const own = newest.summary.purpose === "monitoring" ? replay(runs, floors) : listSingleRunAlerts(newest, floors);
  // A drop that is older than these runs shows only in the stored alert that names this slice as its cause.
  const blamesSlice = ({ cause }: Alert) =>
    cause?.change !== "mix" &&
    where.get(cause?.dimension ?? "")?.some((value) => [value, where.hashes?.get(value)].includes(cause!.value));
  return [
    ...own.filter(({ kind }) => ABOUT_RATES.includes(kind)),
    ...stored.filter((alert) => !ABOUT_RATES.includes(alert.kind) || blamesSlice(alert)),
  ];
}

/** Takes one suite, or windows, oldest first. `rated` is the newest of them that has rates. */
export function listGateAlerts(runs: Run[], rated: Run, floor: Agent["floor"]): Alert[] {
  const newest = runs.at(-1)!;
  const stored = newest.where ? listSliceAlerts(runs, newest.where) : newest.summary.alerts;
  // A floor may have been set, raised or lowered since the run.
  const stillHolds = ({ kind, evaluator, floor: breached = 0 }: Alert): boolean => {
    const measure = newest.measures.find(({ name }) => name === evaluator) ?? {
      source: "evaluator",
      name: evaluator ?? "",
    };
    return (
      kind !== "floor" ||
      (findFloor(floor, measure, newest.measures) ?? (typeof floor === "number" ? -1 : 1)) >= breached
    );
  };
  const fresh = floor === undefined ? [] : [...replay(runs, floor), ...listSingleRunAlerts(rated, floor)];
  const all = [...stored.filter(stillHolds), ...fresh.filter(({ kind }) => kind === "floor")];
  return all.filter(
    (alert) => all.find((one) => one.kind === alert.kind && one.evaluator === alert.evaluator) === alert,
  );
}
