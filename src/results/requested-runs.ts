// Remembers which adhoc runs `run` was last asked for. A stored run keeps its finish time when it is reused, and a run
// that dies leaves no summary, so the summaries alone do not tell the gate which run is the newest.
import type { RequestedRuns } from "../model/results.ts";
import type { Store } from "../storage/store.ts";
import { isDamaged } from "../util/errors.ts";
import { isoTime } from "../util/time.ts";
import { requestedRuns } from "./repository.ts";

const KEPT = 3;

export async function recordRequest(results: Store, agent: string, run: string, now: number): Promise<void> {
  const add = (stored?: RequestedRuns): RequestedRuns => {
    const others = stored?.runs.filter((one) => one.run !== run) ?? [];
    return { ...stored, format: 1, agent, runs: [{ run, at: isoTime(now) }, ...others].slice(0, KEPT) };
  };
  await requestedRuns.update(results, agent, add).catch(async (error: unknown) => {
    if (!isDamaged(error)) throw error;
    await results.write(requestedRuns.key(agent), JSON.stringify(add()));
  });
}
