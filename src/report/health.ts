// Tells from an agent's figures whether it needs attention, even where nothing has changed and so no alert is open.
import type { BrokenReason } from "../model/results.ts";
import type { Measure } from "../results/measure.ts";
import type { Tally } from "../results/rollups/schema.ts";
import { sumBy } from "../util/collections.ts";

/** An agent can be steadily bad and raise no alert. A success rate that is surely under this is pointed out. */
export const LOW_RATE = 0.8;

/** Its success rate then holds the crashes alone, and says nothing of the agent's answers. */
export const appliesToNone = ({ passed, failed, skipped, lost }: Measure): boolean =>
  skipped > 0 && passed + failed + lost === 0;

const getSuccessRate = (one: Measure) => (one.source === "evaluator" && !appliesToNone(one) ? one.rate : null);
export const isLow = (one: Measure): boolean => (getSuccessRate(one)?.high ?? 1) < LOW_RATE;

/** This repeats `AGENT_FAULTS`, whose module would bring its schemas into the page. */
const CRASHES: string[] = ["agent_error", "no_answer", "malformed_tool_call"] satisfies BrokenReason[];
export const isCrash = (reason: string): boolean => CRASHES.includes(reason);

/** How many of the traces that were read are broken for these reasons, and their share. */
export function measureBroken({ broken, funnel: { found = 0, thinned = 0 } }: Tally, has: (reason: string) => boolean) {
  const traces = sumBy(Object.entries(broken), ([reason, count]) => (has(reason) ? count : 0));
  return { traces, share: traces && traces / (found - thinned) };
}

export function findTrouble(...tallies: Tally[]): "crashing" | "unreadable" | "low" | undefined {
  if (tallies.some((tally) => measureBroken(tally, isCrash).share > 1 - LOW_RATE)) return "crashing";
  if (tallies.some((tally) => measureBroken(tally, (reason) => !isCrash(reason)).share > 0.5)) return "unreadable";
  return tallies.some(({ measures }) => measures.some(isLow)) ? "low" : undefined;
}

/** The lowest success rate. With no judge, the share that did not crash stands in for it. No figures rank worst. */
export const findWorstRate = (tally: Tally | undefined): number =>
  Math.min(
    tally ? 1 - measureBroken(tally, isCrash).share : 0,
    ...(tally?.measures ?? []).flatMap((one) => getSuccessRate(one)?.estimate ?? []),
  );
