import { expect, test } from "vitest";
import { MINUTE } from "../../../src/util/time.ts";
import { cliWithServices } from "../../support/cli.ts";
import { agentSpans, TEN } from "./support.ts";

// A turn's listing reads the spans once to count them and once for their sizes. A conversation's reads them for the
// agent's own, for each trace's lowest rank, and for the ids. Finding a rating's response reads them for each of two keys.
test.for([
  ["turn", "support", /hash_sha256/, 2],
  ["conversation", "support", /hash_sha256\(conversation/, 3],
  ["turn", "nobody", /latestTrace/, 2],
  ["turn", "support", /responseIds/, 3],
])("with the unit %s and the agent %s, %s scans a table of spans %i times", async ([unit, agent, query, times]) => {
  const cli = await cliWithServices({ spans: agentSpans(2) });
  const customDimensions = { "microsoft.gen_ai.human_evaluation.source": "end_user", "gen_ai.response.id": "resp_1" };
  cli.logs.addRows("customEvents", [{ timestamp: TEN + MINUTE, name: "gen_ai.evaluation.result", customDimensions }]);
  Object.assign(cli.env, { SPOTCHECK_AGENTS: agent, SPOTCHECK_DEFAULTS: JSON.stringify({ unit }) });
  await cli.spotcheck("run");
  const scans = cli.logs.requests.filter((one) => query.test(one.query)).map((one) => one.scans.dependencies);
  expect(new Set(scans)).toEqual(new Set([times]));
});
