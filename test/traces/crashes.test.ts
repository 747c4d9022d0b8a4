// An agent that loops until it crashes passes the size limits on the way. Its crash must still count.
import { expect, test } from "vitest";
import { MINUTE } from "../../src/util/time.ts";
import { cliWithServices } from "../support/cli.ts";
import { agentSpans, anAgentSpan, aSpan, messages, TEN } from "./logs/support.ts";

const CRASH = { status: { code: 2 } };
const NO_ANSWER = { attributes: { "gen_ai.output.messages": messages("assistant", "") } };

/** Conversation `id` has `length` turns, of which turn `at` has the fault. */
const aConversation = (id, length, at = -1, fault = {}) =>
  Array.from({ length }, (_, i) => {
    const { attributes = {}, ...rest } = i === at ? fault : {};
    const marked = { "gen_ai.conversation.id": `c${id}`, ...attributes };
    return anAgentSpan({ n: 1000 * id + i, start: TEN + MINUTE + 1000 * i, attributes: marked, ...rest });
  });

test.for(["a file", "Log Analytics"])("a fault in a conversation of over 500 turns counts, from %s", async (from) => {
  const spans = [
    ...aConversation(1, 2),
    ...aConversation(2, 505, 504, CRASH),
    ...aConversation(3, 505, 1, NO_ANSWER),
    ...aConversation(4, 505),
  ];
  const cli = await cliWithServices({ spans });
  cli.env.SPOTCHECK_AGENTS = "support";
  cli.env.SPOTCHECK_DEFAULTS = '{"unit": "conversation", "evaluators": ["task_completion"]}';
  const { json } = await cli.spotcheck("run", "--json", ...(from === "a file" ? ["--traces", cli.traces] : []));
  expect(json).toMatchObject([
    {
      funnel: { found: 4, broken: { agent_error: 1, no_answer: 1, too_large: 1 } },
      versions: [{ version: "1", traffic: 4, faultTraffic: 2 }],
      evaluators: { task_completion: { successRate: { estimate: expect.closeTo(1 / 3) } } },
    },
  ]);
});

test("a crash counts in a trace that is too large to fetch, and a pause does not", async () => {
  const exception = {
    name: "exception",
    attributes: [{ key: "exception.type", value: { stringValue: "GraphInterrupt" } }],
  };
  const body = "a".repeat(25_000_000);
  const spans = [
    ...agentSpans(1),
    anAgentSpan({ n: 2, ...CRASH }),
    anAgentSpan({ n: 3, ...CRASH, events: [exception] }),
  ];
  const cli = await cliWithServices({ spans });
  cli.logs.addSpans([2, 3].map((n) => aSpan({ n, id: "b1", name: "upload", attributes: { body } })));
  const { json } = await cli.spotcheck("sample", "--agent", "support", "--json");
  expect(json).toMatchObject([
    { funnel: { broken: { agent_error: 1, too_large: 1 } }, versions: [{ version: "1", faultTraffic: 1 }] },
  ]);
  expect(cli.logs.usage().bytes).toBeLessThan(100_000);
});
