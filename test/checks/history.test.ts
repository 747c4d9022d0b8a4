// An id from an earlier turn is not invented, even where the trace omits that turn.
import { expect, test } from "vitest";
import { checkIdsGrounded } from "../../src/checks/answer-checks.ts";
import { withHistoryMarks } from "../../src/traces/sources/history.ts";
import { ServiceError } from "../../src/util/errors.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { anInteraction } from "../support/builders.ts";
import { cliWithServices } from "../support/cli.ts";
import { aChild, anAgentSpan, messages, TEN } from "../traces/logs/support.ts";

/** Answers differ, so that no turn is sampled as a duplicate of another. */
const namesId = (n) => ({
  "gen_ai.output.messages": messages("assistant", `Parcel PK-48213 comes ${"very ".repeat(n)}soon.`),
});
const HISTORY = JSON.stringify(
  ["user", "assistant", "user"].map((role) => ({ role, content: `Words of the ${role}.` })),
);

const aTurn = (n, minute, conversation, attributes = {}, ask = "And when?") =>
  anAgentSpan({
    n,
    ask,
    start: TEN + minute * MINUTE,
    attributes: {
      "gen_ai.conversation.id": conversation,
      "gen_ai.tool.definitions": '[{"name":"track"}]',
      ...attributes,
    },
  });
const aCall = (n, id, attributes) =>
  aChild({
    n,
    id,
    attributes: {
      "gen_ai.operation.name": "chat",
      "gen_ai.input.messages": messages("user", "And when?"),
      ...attributes,
    },
  });

/** Gives the numbers of the traces that fail, once from a file and once from Log Analytics. */
async function listFailing(spans, defaults = {}) {
  const cli = await cliWithServices({ spans, at: TEN + HOUR + 20 * MINUTE });
  cli.env.SPOTCHECK_AGENTS = "support";
  cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ evaluators: ["task_completion"], ...defaults });
  const lists = [];
  for (const source of [["--traces", cli.traces], []]) {
    const [summary] = (await cli.spotcheck("run", "--json", ...source)).json;
    const failing = (await cli.readItems(summary)).filter(({ checks }) => checks?.ids_grounded === "failed");
    expect(summary.checks.ids_grounded.failed).toBe(failing.length);
    lists.push(failing.map(({ traceId }) => parseInt(traceId, 16)).sort((a, b) => a - b));
  }
  return lists;
}

test("ids_grounded fails a first turn and one with its history, but none that is shown to lack it", async () => {
  const previous = { "gen_ai.request.previous_response.id": "resp_1" };
  const openAiAgents = { "gen_ai.agent.name": "OpenAI Agent", "gen_ai.response.id": "resp_2" };
  const turns = [
    [aTurn(1, 1, "a", namesId(1)), aTurn(2, 2, "a")],
    [aTurn(3, 3, "b"), aTurn(4, 4, "b", namesId(4))],
    [aTurn(5, -200, "c"), aTurn(6, 6, "c", namesId(6))],
    [aTurn(7, 7, "d"), aTurn(8, 8, "d", { ...namesId(8), "gen_ai.input.messages": HISTORY })],
    [aTurn(9, 1, undefined, namesId(9)), aCall(9, "c1", previous)],
    [aTurn(10, 1, undefined, namesId(10)), aCall(10, "c1", {}), aCall(10, "c2", previous)],
    [aTurn(11, 1, undefined, { ...namesId(11), "gen_ai.input.messages": HISTORY }), aCall(11, "c1", openAiAgents)],
    [aTurn(12, 1, undefined, namesId(12)), aCall(12, "c1", openAiAgents)],
  ];
  const expected = [1, 8, 10, 12];
  expect(await listFailing(turns.flat())).toEqual([expected, expected]);
}, 60_000);

test("in a whole conversation, ids_grounded looks in the earlier turns", async () => {
  const spans = [
    [aTurn(1, 1, "a", {}, "Where is PK-48213?"), aTurn(2, 2, "a", namesId(2))],
    [aTurn(3, 3, "b", {}, "Where is PK-11111?"), aTurn(4, 4, "b", namesId(4))],
  ];
  const lists = await listFailing(spans.flat(), { unit: "conversation" });
  expect(lists).toEqual([[3], [3]]);
}, 60_000);

test("a transcript's first turn is still checked, although its turns share one time", async () => {
  const cli = await cliWithServices();
  const said = ["Where is it?", "It is parcel PK-48213.", "Thanks.", "You are welcome."];
  const messages = said.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content }));
  const file = cli.file("chat.jsonl", JSON.stringify({ conversation_id: "a", tools: [{ name: "track" }], messages }));
  const { json } = await cli.spotcheck("sample", "--traces", file, "--json");
  expect(json[0].checks.ids_grounded.failed).toBe(1);
});

test("a look-up of earlier turns that is refused costs only that check, and says so", async () => {
  const turn = anInteraction({ conversationId: "a", answer: "It is PK-48213.", toolDefinitions: [{ name: "track" }] });
  const source = withHistoryMarks(
    { scan: async (_request, take) => (take(turn), { found: 1, notes: [] }) },
    { list: () => Promise.reject(new ServiceError("permanent", "The query was refused.")) },
  );
  const outcomes = [];
  const request = { window: { from: TEN, to: TEN + HOUR }, horizonMs: HOUR };
  const { notes } = await source.scan(request, (one) => outcomes.push(checkIdsGrounded(one)));
  expect([outcomes, notes]).toEqual([["skipped"], [expect.stringContaining("The query was refused.")]]);
});
