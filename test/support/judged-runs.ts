import { aRun, timeOf } from "../alerts/windows.ts";
import { cliWithResults } from "./cli.ts";
import { storeRuns } from "./stored-runs.ts";

/** The command line on an empty folder, with `store` to add a run for each of some hours, oldest first. */
export async function cliWithHourlyRuns() {
  const cli = await cliWithResults([], timeOf(1));
  async function store(hours, options) {
    const runs = [hours].flat().map((hour) => aRun(hour, typeof options === "function" ? options(hour) : options));
    await storeRuns(cli.results, runs);
  }
  return { ...cli, store };
}
