import { expect, test } from "vitest";
import { DAY, isoTime, MINUTE } from "../../../src/util/time.ts";
import { cliWithServices } from "../../support/cli.ts";
import { agentSpans, anAgentSpan, TEN } from "../logs/support.ts";

const WRONG_CLOCKS = [anAgentSpan({ n: 8, start: 1000 }), anAgentSpan({ n: 9, start: Date.UTC(2099, 0) })];

test.for([
  ["turn", 2],
  ["conversation", 17],
])("spans of 1970 and 2099 are judged with the rest, in the window of the rest, by the %s", async ([unit, minutes]) => {
  const cli = await cliWithServices({ spans: [...agentSpans(3), ...WRONG_CLOCKS] });
  cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ unit, evaluators: ["coherence"] });
  expect((await cli.spotcheck("run", "--traces", cli.traces, "--json")).json).toMatchObject([
    {
      window: { from: isoTime(TEN + MINUTE), to: isoTime(TEN + minutes * MINUTE) },
      evaluators: { coherence: { passed: 5 } },
      notes: expect.arrayContaining([expect.stringContaining("2 of 5 spans are dated")]),
    },
  ]);
});

test("a backfill leaves traces that are months apart in the windows of their dates", async () => {
  const october = TEN - 45 * DAY;
  const cli = await cliWithServices({ spans: [...agentSpans(3), anAgentSpan({ n: 9, start: october })] });
  const found = [];
  for (const from of [october, TEN]) {
    const range = ["--from", isoTime(from), "--to", isoTime(from + 60 * MINUTE)];
    found.push((await cli.spotcheck("backfill", "--traces", cli.traces, ...range, "--json")).json[0].funnel.found);
  }
  expect(found).toEqual([1, 3]);
});
