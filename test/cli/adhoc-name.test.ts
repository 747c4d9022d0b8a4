import { expect, test } from "vitest";
import { nameByResult } from "../../src/commands/adhoc-name.ts";
import { agentSchema } from "../../src/config/agent.ts";
import { anAgent, traceId } from "../support/builders.ts";
import { cliWithServices, runCli } from "../support/cli.ts";
import { aRun, storeRuns } from "../support/stored-runs.ts";
import { agentSpans } from "../traces/logs/support.ts";

const UNUSED = { settleMinutes: 3, lookbackHours: 2, horizonHours: 5, traceSourceType: "other" };

test("settings that a run on files does not use change neither its name nor the bill", async () => {
  const cli = await cliWithServices({ spans: agentSpans(3) });
  const run = async (settings) => {
    cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ evaluators: ["intent_resolution"], ...settings });
    return (await cli.spotcheck("run", "--traces", cli.traces, "--json")).json[0].run;
  };
  const first = await run({});
  cli.env.APPINSIGHTS_RESOURCE_ID = "";
  const same = await run({ ...UNUSED, judge: "foundry", judgeConcurrency: 9, floor: 0.5, maxTracesPerDay: 99 });
  expect([same, await run({}), cli.foundry.runs.length]).toEqual([first, first, 1]);
  expect(await run({ seed: 2 })).not.toBe(first);
});

const FILES = { files: "f", listed: false, scope: 1 };
const LOGS = { files: undefined, listed: false, scope: 1 };
const LIST = { files: undefined, listed: true, scope: 1 };
const CHAT = { judge: "chat", judgeUrl: "http://localhost/v1", chatModel: "a" };

test.for([
  [{ horizonHours: 1 }, {}, LOGS, true],
  [{ appInsightsResourceId: "other" }, {}, LOGS, true],
  [{ maxPool: 9 }, {}, FILES, true],
  [{ judgeModel: "other" }, {}, FILES, true],
  [{ storeContent: false }, {}, FILES, true],
  [{ traceSourceType: "other" }, { mode: "smart-filter" }, LOGS, true],
  [CHAT, {}, FILES, true],
  [{ chatModel: "b" }, CHAT, FILES, true],
  [{ projectEndpoint: undefined, judgeModel: "other", maxTokensPerDay: 9 }, CHAT, FILES, false],
  [{ maxTraces: 1, maxPool: 9, randomShare: 1 }, {}, LIST, false],
  [{ maxPool: 9, randomShare: 1, horizonHours: 1 }, { mode: "agent-filter" }, LOGS, false],
])("%j on top of %j, for %j, makes another run: %s", ([change, base, input, differs]) => {
  const name = (settings) => nameByResult(agentSchema.parse(anAgent(settings)), input);
  expect(name({ ...base, ...change }) !== name(base)).toBe(differs);
});

// These names come from the command line of release 0.1.0, and must never be updated.
test.for([
  [{}, "adhoc-e142a089f67317ed"],
  [UNUSED, "adhoc-e6fad131e63a8f9a"],
])("with %j, finds the run that release 0.1.0 stored as %s", async ([settings, run]) => {
  const cli = await cliWithServices({ spans: agentSpans(3) });
  const { summary, items } = aRun({ kind: "adhoc", run });
  summary.window = { from: "2026-12-01T10:00:00.000Z", to: "2026-12-01T11:00:00.000Z" };
  await storeRuns(cli.results, [{ summary, items }]);
  const env = { SPOTCHECK_DEFAULTS: JSON.stringify({ ...settings, judgeConcurrency: 9 }) };
  expect((await runCli(["run", "--traces", cli.traces, "--out", cli.out, "--json"], { env })).json).toEqual([summary]);
});

test("finds the list that release 0.1.0 judged", async () => {
  const cli = await cliWithServices();
  const stored = aRun({ kind: "adhoc", run: "adhoc-9bd463986eefab8d" });
  await storeRuns(cli.results, [stored]);
  const env = {
    AGENT_ID: "support",
    AZURE_AI_PROJECT_ENDPOINT: "http://127.0.0.1:9/api/projects/test",
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_DEFAULTS: '{"maxTraces": 7}',
  };
  const args = ["run", "--trace-ids", cli.file("ids", traceId(1)), "--out", cli.out, "--json"];
  expect((await runCli(args, { env })).json).toEqual([stored.summary]);
});
