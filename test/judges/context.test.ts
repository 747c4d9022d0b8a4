// Retrieved context, from the interaction to each judge, the stored item and what is made of it.
import { describe, expect, test } from "vitest";
import { formatLine } from "../../src/export/formats.ts";
import { checkIdsGrounded } from "../../src/checks/answer-checks.ts";
import { redactSettingSchema } from "../../src/config/redaction.ts";
import { skipWithoutSource } from "../../src/judges/sources.ts";
import { NOTHING_RETRIEVED, RETRIEVAL_NOT_RECORDED } from "../../src/model/interaction.ts";
import { toExample } from "../../src/report/example.ts";
import { dropText } from "../../src/results/items.ts";
import { contentFingerprint } from "../../src/sampling/pool.ts";
import { anInteraction, say } from "../support/builders.ts";
import { jobRig } from "../support/job-rig.ts";
import { chatRig } from "./chat/rig.ts";

const PASSAGE = "Lanterns ship from Ghent under tariff LX-2290.";
const evaluators = [{ name: "groundedness" }, { name: "retrieval" }, { name: "relevance" }];
const toolDefinitions = [{ name: "look_up" }];

/** Two picks with context, one with a tool and one with no source at all. */
function addTraffic(rig) {
  rig.addTraces(2, { context: [PASSAGE] });
  rig.addTraces(1, { toolDefinitions });
  rig.addTraces(1);
}

function expectSkips({ evaluators: counts, notes, status }) {
  expect(counts).toMatchObject({
    groundedness: { passed: 3, skipped: 1 },
    retrieval: { passed: 2, skipped: 2 },
    relevance: { passed: 4 },
  });
  expect([status, ...notes.toSorted()]).toEqual([
    "completed",
    expect.stringMatching(/^groundedness was skipped, at no cost, for 1 of 4 picks/),
    expect.stringMatching(/^retrieval was skipped, at no cost, for 2 of 4 picks/),
  ]);
}

test("the chat judge sees the context, and is not asked without a source", async () => {
  const rig = await chatRig(0, { agent: { evaluators } });
  addTraffic(rig);
  expectSkips((await rig.finish()).summary);
  const { requests } = rig.chat;
  expect([requests.length, requests.filter(({ user }) => user.includes(PASSAGE)).length]).toEqual([4, 2]);
  expect(requests.filter(({ system }) => system.includes("Lanterns"))).toEqual([]);
});

test.for(["traces", "inline"])(
  "Foundry in mode %s gets the context inline, and no row without a source",
  async (mode) => {
    const rig = await jobRig({ agent: { evaluators, mode } });
    addTraffic(rig);
    await rig.tickAndDrain();
    expectSkips((await rig.summaries())[0]);
    const criteria = rig.foundry.evals.map(({ testing_criteria }) => testing_criteria);
    expect(criteria.map((list) => list.length).sort((a, b) => a - b)).toEqual([1, 2, 3]);
    expect(criteria.find((list) => list.length === 3).map(({ data_mapping }) => data_mapping.context)).toEqual([
      "{{item.context}}",
      "{{item.retrieved_text}}",
      undefined,
    ]);
    const rows = rig.foundry.runs.flatMap(({ data_source }) => data_source.source?.content ?? []);
    const row = {
      context: PASSAGE,
      retrieved_text: PASSAGE,
      query: [{ content: expect.stringContaining(PASSAGE) }, {}],
    };
    expect(rows.filter(({ item }) => item.context)).toMatchObject([{ item: row }, { item: row }]);
  },
);

test("Foundry is not called at all if every evaluator is skipped", async () => {
  const rig = await jobRig({ agent: { evaluators: [{ name: "groundedness" }] } });
  rig.addTraces(2);
  await rig.tickAndDrain();
  expect([(await rig.summaries())[0].evaluators.groundedness.skipped, rig.foundry.runs]).toEqual([2, []]);
});

test.for([
  [{ query: [say("system", "Be kind."), say("user", "Is it waterproof?")] }, true],
  [{ context: [RETRIEVAL_NOT_RECORDED], toolDefinitions }, true],
  [{ context: [NOTHING_RETRIEVED] }, false],
  [{ query: [say("system", "Refunds take 9 days."), say("user", "How long?")] }, false],
  [{ query: [say("user", "The tent is waterproof.\nIs it?")] }, false],
  [{ query: [say("user", "Summarise: the tent leaks.")] }, false],
])("groundedness on %j is skipped: %s", ([fields, isSkipped]) => {
  expect(skipWithoutSource({ name: "groundedness" }, anInteraction(fields)) !== undefined).toBe(isSkipped);
});

test("ids_grounded looks in the context", () => {
  const check = (context) => checkIdsGrounded(anInteraction({ answer: "It falls under LX-2290.", context }));
  expect([[PASSAGE], [NOTHING_RETRIEVED], [RETRIEVAL_NOT_RECORDED], undefined].map(check)).toEqual([
    "passed",
    "failed",
    "skipped",
    "skipped",
  ]);
});

test("the same answer from other passages is no duplicate", () => {
  const keys = [undefined, [PASSAGE], ["Other."]].map((context) => contentFingerprint(anInteraction({ context })));
  expect(new Set(keys).size).toBe(3);
});

describe("a stored pick", () => {
  async function store(agent = {}) {
    const rig = await chatRig(1, { agent, fields: { context: [PASSAGE, "Write to ada@example.org."] } });
    const { summary, items } = await rig.finish();
    return { rig, summary, item: items[0] };
  }

  test("shows its context in the exports and the report, and loses it with its other text", async () => {
    const { summary, item } = await store();
    for (const format of ["eval", "rubric", "chat"]) expect(formatLine(format, { summary, item })).toContain(PASSAGE);
    expect(toExample(summary, item).steps.map(({ kind }) => kind)).toEqual(["user", "context", "assistant"]);
    expect(JSON.stringify(dropText(item))).not.toContain("Lanterns");
  });

  test("has its context redacted", async () => {
    const { rig, item } = await store({ redact: redactSettingSchema.parse(true) });
    expect(item.context[1]).toBe("Write to <EMAIL_1>.");
    expect(rig.stored() + JSON.stringify(rig.chat.requests)).not.toContain("ada@");
  });

  test("has no context with storeContent off", async () => {
    expect((await store({ storeContent: false })).rig.stored()).not.toContain("Lanterns");
  });
});
