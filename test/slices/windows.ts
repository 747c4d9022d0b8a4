// Samples and scores a window as the pipeline does, with known verdicts in place of a judge.
import { createChecker } from "../../src/checks/checker.ts";
import { BUILT_IN_DIMENSIONS } from "../../src/model/dimensions.ts";
import { emptySummary } from "../../src/pipeline/publish.ts";
import { itemMetadata, scoreItems } from "../../src/results/items.ts";
import { scoreSlices } from "../../src/results/slices/score.ts";
import { createSlicer } from "../../src/results/slices/slicer.ts";
import { drawSample } from "../../src/sampling/draw.ts";
import { createPool } from "../../src/sampling/pool.ts";
import { HOUR } from "../../src/util/time.ts";
import { anAgent } from "../support/builders.ts";
import { FAILED, PASSED, START } from "../support/stored-runs.ts";

/** The evaluator `relevance` fails each interaction whose answer is "Wrong.". */
export function judgeWindow(interactions, hour, { seed = "1", budget = 50, checks = [] } = {}) {
  const checker = createChecker({ checks });
  const [open, slicer] = [createPool(checker), createSlicer(checker, [...BUILT_IN_DIMENSIONS, "tenant"])];
  for (const interaction of interactions) slicer.add(interaction, open.add(interaction));
  const traffic = interactions.length;
  const pool = open.close({ found: traffic, traffic });
  const picks = drawSample(pool, { budget, randomShare: 0.5, seed: `${seed} ${hour}`, memory: [] });
  const shares = slicer.findShares(new Set(picks.map(({ traceId }) => traceId)));
  const byId = new Map<string, any>(interactions.map((one) => [one.traceId, one]));
  const items = picks.map(({ signature: _signature, why: _why, ...pick }): any => ({
    format: 1,
    ...pick,
    ...itemMetadata(byId.get(pick.traceId), checker),
    shares: shares.get(pick.traceId),
    results: { relevance: byId.get(pick.traceId).answer === "Wrong." ? FAILED : PASSED },
  }));
  const sliced = slicer.close(pool.scale);
  const window = { from: START + hour * HOUR, to: START + (hour + 1) * HOUR };
  const summary: any = {
    ...emptySummary({ agent: anAgent() as any, run: `hour-${hour}`, kind: "live", window }, window.to),
    status: "completed",
    traffic,
    funnel: { ...pool.funnel, picked: { diverse: 0, random: picks.length } },
    checks: pool.checks,
    checkScores: pool.checkScores,
    ...scoreItems([{ name: "relevance", series: "a", safety: false }], items, pool.versions),
    ...sliced,
    dimensions: scoreSlices(sliced.dimensions, ["relevance"], items),
  };
  return { summary, items };
}
