import fc from "fast-check";
import { expect, test } from "vitest";
import { sanitize } from "../../src/cli/terminal.ts";
import { parseSettings } from "../../src/config/settings.ts";
import { suggestAgentsSetting } from "../../src/doctor/check-traces.ts";

const resource = (name) => `/subscriptions/s/resourceGroups/g/providers/Microsoft.Insights/components/${name}`;
const MAIN = resource("main");
const seen = (name, resourceId = MAIN) => ({ name, id: "", traces: 1, resourceId });
const watchedBy = (SPOTCHECK_AGENTS) =>
  parseSettings({ SPOTCHECK_AGENTS, APPINSIGHTS_RESOURCE_ID: MAIN }).agents.map((agent) =>
    seen(agent.match.name, agent.appInsightsResourceId),
  );

test("plain names make a plain list, once for all versions", () => {
  expect(suggestAgentsSetting([seen("support"), seen("Travel Agent"), seen("support")], MAIN)).toBe(
    "support, Travel Agent",
  );
});

test("whatever the agents are called, the value is accepted, watches just them and is safe to print", () => {
  const unit = fc.constantFrom("a", "A", "-2", " ", ",", ":", "[", '"', "'", "\u202e", "😀", "__proto__");
  const agent = fc.tuple(fc.string({ unit, minLength: 1, maxLength: 3 }), fc.constantFrom(MAIN, resource("other")));
  fc.assert(
    fc.property(fc.uniqueArray(agent, { minLength: 1, selector: String }), (pairs) => {
      const agents = pairs.map(([name, resourceId]) => seen(name, resourceId));
      const value = suggestAgentsSetting(agents, MAIN);
      expect(watchedBy(value)).toEqual(agents);
      expect(sanitize(value)).toBe(value);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("agents that no setting could name are left out", () => {
  expect(suggestAgentsSetting([seen(""), seen("a\nb"), seen("x".repeat(257))], MAIN)).toBeUndefined();
});
