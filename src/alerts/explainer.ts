// Keeps each drop's diagnosis with the track, so that the runs around it are not read again for every window.
import type { Alert } from "../model/results.ts";
import type { Run } from "../results/run.ts";
import { type Diagnoser, withDiagnosis } from "./diagnosis.ts";
import { addBlamed, type WindowFigures } from "./figures.ts";
import { replayUntil, type Track } from "./monitor.ts";
import { keepLatest, listOpenAlerts, type OpenAlert } from "./open-alerts.ts";
import type { Ledger } from "./state.ts";

const KEPT_DIAGNOSES = 100;
const SUSPECTS = 3;

const identify = ({ key, since }: Pick<OpenAlert, "key" | "since">): string => `${since} ${key}`;

/** Serves one run. A drop keeps the cause that it was given, and one without a cause is looked at once more. */
export function createExplainer(run: Run, diagnose: Diagnoser | undefined) {
  const known = new Map<string, NonNullable<Track["diagnoses"]>[number]>();
  const lookedAt = new Set<string>();
  const isPending = (open: OpenAlert): boolean =>
    !!diagnose && open.changedAt !== undefined && !known.get(identify(open))?.cause && !lookedAt.has(identify(open));
  function attach<T extends OpenAlert>(open: T): T {
    const diagnosis = known.get(identify(open));
    return diagnosis ? { ...open, alert: withDiagnosis(open.alert, diagnosis) } : open;
  }
  return {
    isPending,
    attach,

    /** Earlier releases kept a cause only in the ledger. */
    recall({ diagnoses = [] }: Track, ledger?: Ledger): void {
      const announced = (ledger?.incidents ?? []).flatMap(({ key, since, alert: { cause } }) =>
        cause ? { key, since, began: since, cause } : [],
      );
      for (const one of [...diagnoses, ...announced]) if (!known.has(identify(one))) known.set(identify(one), one);
    },

    record: (track: Track): Track =>
      known.size > 0
        ? { ...track, diagnoses: [...known.values()].sort((a, b) => a.since - b.since).slice(-KEPT_DIAGNOSES) }
        : track,

    addBlamed(track: Track, window: WindowFigures): WindowFigures {
      const drops = listOpenAlerts(replayUntil(track, { to: window.from })).flatMap((open) => {
        const cause = known.get(identify(open))?.cause;
        return cause ? { since: open.since, cause } : [];
      });
      return addBlamed(window, run, drops);
    },

    async explain(alerts: OpenAlert[]): Promise<Alert[]> {
      for (const open of alerts.filter(isPending)) {
        const { key, since, changedAt } = open;
        const causes = [...known.values()].flatMap(({ cause }) => (cause?.change === "drop" ? cause : []));
        const blamed = causes.slice(-SUSPECTS);
        const diagnosis = await diagnose!({ ...open, changedAt: changedAt!, blamed }, known.get(identify(open)));
        known.set(identify(open), { ...diagnosis, key, since });
        lookedAt.add(identify(open));
      }
      return keepLatest(alerts.map(attach));
    },
  };
}
export type Explainer = ReturnType<typeof createExplainer>;
