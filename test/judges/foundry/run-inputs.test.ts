import fc from "fast-check";
import { expect, test } from "vitest";
import { minimumTraces } from "../../../src/config/modes.ts";
import { MODES } from "../../../src/model/results.ts";
import { DAY } from "../../../src/util/time.ts";
import { anAgent, anInteraction, traceId } from "../../support/builders.ts";
import { agentWith, NOW, planInputs, toSubject, subjects, WITH_A_TOOL } from "./harness.ts";

const plan = (agent, picks, options = {}) => planInputs(anAgent(agent), picks, { now: NOW, ...options });
const sizes = (batches) => batches.map(({ rows }) => rows.length);

test.each([
  ["traces", {}, {}, "traces", undefined],
  ["traces", { obstacle: "earlier_turns" }, {}, "inline", "earlier_turns"],
  ["traces", { startedAt: NOW - 6 * DAY }, {}, "traces", undefined],
  ["traces", { startedAt: NOW - 7 * DAY }, {}, "inline", "too_old"],
  ["traces", {}, { inline: true }, "inline", "retry"],
  ["inline", { obstacle: "other_agents" }, { inline: true }, "inline", undefined],
  ["responses", { responseId: "resp_1", obstacle: "earlier_turns" }, {}, "responses", undefined],
  ["responses", {}, {}, "inline", "no_response_id"],
  ["smart-filter", {}, {}, "traces", undefined],
])("in mode %s a pick with %j and %j goes as %s", (mode, interaction, options, sentAs, because) => {
  const [batch] = plan({ mode }, subjects(1, interaction), options);
  expect([batch.sentAs, batch.rows[0].inlineBecause]).toEqual([sentAs, because]);
});

test.each(MODES)("in mode %s, listed ids that were not read go by their id, on a retry too", (mode) => {
  const listed = [
    { key: traceId(1), traceId: traceId(1) },
    { key: "resp_1", responseId: "resp_1" },
  ];
  expect(plan({ mode }, listed, { inline: true }).map(({ sentAs }) => sentAs)).toEqual(["traces", "responses"]);
});

test("nothing to judge is no run, unless Foundry samples", () => {
  expect(plan({}, [])).toEqual([]);
  expect(plan({ mode: "agent-filter" }, [])).toEqual([
    { sentAs: "agent-filter", rows: [], evaluators: ["intent_resolution"] },
  ]);
  expect(MODES.map(minimumTraces)).toEqual([1, 1, 1, 1, 15]);
});

test("a retry names only the evaluators it needs", () => {
  const [batch] = plan(agentWith(["relevance", "violence"]), subjects(1), { evaluators: ["violence"] });
  expect(batch.evaluators).toEqual(["violence"]);
});

test("a large sample is split by rows, and a list of trace ids also where max_traces might cut it", () => {
  expect(sizes(plan({}, subjects(250)))).toEqual([100, 100, 50]);
  expect(sizes(plan({ rowsPerRun: 5000 }, subjects(1200)))).toEqual([1000, 200]);
});

test("large rows are split by bytes, and small ones fill the gaps", () => {
  const picks = [1.5, 1.5, 1.5, 0.4, 1.5, 0.4].map((megabytes, n) =>
    toSubject(anInteraction({ n, userText: "é".repeat(megabytes * 500_000) })),
  );
  expect(sizes(plan({ mode: "inline" }, picks))).toEqual([4, 2]);
});

test("a row says that its tool definitions were inferred only if it goes inline without any", () => {
  const inferred = (mode, overrides) => plan({ mode }, subjects(1, overrides))[0].rows[0].toolDefinitionsInferred;
  expect(inferred("inline", WITH_A_TOOL)).toBe(true);
  expect(inferred("inline", { ...WITH_A_TOOL, toolDefinitions: [{ name: "track" }] })).toBeUndefined();
  expect(inferred("inline", {})).toBeUndefined();
  expect(inferred("traces", WITH_A_TOOL)).toBeUndefined();
});

test("every subject is in exactly one batch, in as few as fit, and no batch holds users' text", () => {
  const traits = fc.record({ obstacle: fc.constant("not_parts_form"), responseId: fc.uuid() }, { requiredKeys: [] });
  const given = [fc.constantFrom(...MODES), fc.integer({ min: 1, max: 5 }), fc.array(traits, { minLength: 1 })];
  fc.assert(
    fc.property(...given, (mode, rowsPerRun, all) => {
      const picks = all.map((each, n) => toSubject(anInteraction({ n, ...each })));
      const batches = plan({ mode, rowsPerRun }, picks);
      const keys = batches.flatMap(({ rows }) => rows.map(({ key }) => key));
      expect(keys.sort((a, b) => a.localeCompare(b))).toEqual(picks.map(({ key }) => key));
      expect(Math.max(...sizes(batches))).toBeLessThanOrEqual(rowsPerRun);
      expect(batches.length).toBeLessThanOrEqual(Math.ceil(picks.length / rowsPerRun) + 1);
      expect(JSON.stringify(batches)).not.toContain("order");
    }),
    { seed: 1 },
  );
});
