// Works out the findings in an agent's part of the report, with no word of an erased subject in them.
import { readEraser } from "../privacy/eraser.ts";
import { type Finder, renewStoredView } from "../report/stored-view.ts";
import { allocatePageBytes } from "../report/views.ts";
import { viewRollups } from "../results/repository.ts";
import { FormatError, ServiceError } from "../util/errors.ts";
import type { Job } from "./job.ts";

/** The module is loaded late because it holds all of the analysis. */
let loading: Promise<typeof import("../report/findings.ts")> | undefined;
const load = () => (loading ??= import("../report/findings.ts"));

type Place = Pick<Job, "results" | "state" | "agents" | "files" | "progress">;

export async function renewFindings(place: Place, names: string[], when: Finder["when"]): Promise<void> {
  const { results, state, agents, files, progress } = place;
  const { room } = await allocatePageBytes(results);
  for (const [done, agent] of names.entries()) {
    progress?.("Working out findings", done, names.length);
    const resourceId =
      files === undefined ? agents.find(({ name }) => name === agent)?.appInsightsResourceId : undefined;
    const file = viewRollups.key(agent).slice(viewRollups.prefix.length);
    for (let again = true; again;) {
      const { item: clean } = await readEraser(state);
      const finder: Finder = {
        when,
        resourceId,
        inWeek: async (week, latest, bytes) =>
          (await load()).findInWeek(results, agent, week, { room: bytes, clean, alerts: latest?.alerts ?? [] }),
        inRun: async (summary, bytes) =>
          (await load()).findInRun(results, summary, { room: bytes, clean, alerts: summary.alerts }),
      };
      const { lostRace = false } = await renewStoredView({ results, file, room, problems: [], finder });
      // `erase` relies on this: its own view is the last word, and any that was begun before it fails to be stored.
      again = lostRace && when === "always";
    }
  }
}

/** A refresh can do without the findings, and the next tick asks for them again. So a failure here is only logged. */
export const renewDueFindings = (job: Job, agent: string): Promise<void> =>
  renewFindings(job, [agent], "due").catch((error: unknown) => {
    if (!(error instanceof ServiceError || error instanceof FormatError)) throw error;
    job.log("warn", { event: "problem", agent, message: `The report's findings were not renewed. ${error.message}` });
  });
