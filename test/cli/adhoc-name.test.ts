import { expect, test } from "vitest";
import { nameAdhocRun } from "../../src/commands/adhoc-name.ts";
import { agentSchema } from "../../src/config/agent.ts";
import { digest } from "../../src/util/digest.ts";
import { anAgent } from "../support/builders.ts";
import { cliWithServices } from "../support/cli.ts";
import { agentSpans } from "../traces/logs/support.ts";
import { rig, rows } from "./rig.ts";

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
  const name = (settings) => nameAdhocRun(agentSchema.parse(anAgent(settings)), input);
  expect(name({ ...base, ...change }) !== name(base)).toBe(differs);
});

test("a setting that keeps its default is no part of the name, so a release may add one", () => {
  const agent = agentSchema.parse({ name: "support", match: { name: "support" } });
  expect(nameAdhocRun(agent, FILES)).toBe(`adhoc-${digest([{ name: "support", match: agent.match }, ["f", 1]])}`);
});

test.for([{}, { all: true }])(
  "a change to a free setting scores it anew and pays no judge, with %j",
  async (options) => {
    const { spotcheck, file, calls, configure } = rig({ maxTraces: 5, maxTracesPerDay: options.all ? 8 : 5 });
    const traces = [file(rows(8, (n) => ({ response: n % 2 ? "BAD" : "Fine." })))];
    const [first] = await spotcheck().run({ traces, ...options });
    const paid = calls.length;
    for (const [contains, passed] of [
      ["Fine", 4],
      ["Other", 0],
    ]) {
      configure({ checks: [{ name: "mine", on: "answer", contains }], prices: { judge: { input: 1, output: 1 } } });
      const [again] = await spotcheck().run({ traces, ...options });
      expect(again).toMatchObject({ status: "completed", checks: { mine: { passed } }, evaluators: first.evaluators });
      expect(
        (await spotcheck().items(again)).every(({ userText, results }) => userText && results.relevance.reason),
      ).toBe(true);
    }
    expect(calls).toHaveLength(paid);
    configure({ seed: 2, maxTracesPerDay: 99 });
    await spotcheck().run({ traces, ...options });
    expect(calls.length).toBeGreaterThan(paid);
  },
);
