// Made-up traffic through the real pipeline, with a chat judge that fails every answer that says "Wrong".
import { onTestFinished } from "vitest";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices } from "../support/cli.ts";
import { TEN } from "../traces/logs/support.ts";

const toAttributes = (all: Record<string, string | number | undefined>) =>
  Object.entries(all).flatMap(([key, value]) =>
    value === undefined ? [] : { key, value: { stringValue: String(value) } },
  );
const toMessages = (role, content) => JSON.stringify([{ role, parts: [{ type: "text", content }] }]);

/** A request's span, which has the tenant, with the agent's span and a model call under it. */
export function aTrace(
  n,
  {
    tenant,
    version = "1",
    model = "small",
    ms = 1000,
    good = true,
    crash,
    ask = `Where is order ${n}?`,
    system,
    tools,
    hour = 0,
  }: any,
) {
  const start = TEN + hour * 3_600_000 + 60_000 + n;
  const span = (id, parent, name, attributes) => ({
    traceId: traceId(n + 1),
    spanId: String(id).padStart(16, "0"),
    parentSpanId: parent && String(parent).padStart(16, "0"),
    name,
    kind: 1,
    startTimeUnixNano: `${start}000000`,
    endTimeUnixNano: `${start + ms}000000`,
    attributes: toAttributes(attributes),
    status: { code: crash ? 2 : 0 },
  });
  const tokens = { "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100 };
  return [
    span(1, undefined, "POST /chat", { "app.tenant": tenant }),
    span(2, 1, "invoke_agent support", {
      "gen_ai.operation.name": "invoke_agent",
      "gen_ai.agent.name": "support",
      "gen_ai.agent.version": version,
      "gen_ai.system_instructions": system && JSON.stringify([{ type: "text", content: system }]),
      "gen_ai.tool.definitions": tools && JSON.stringify(tools),
      "gen_ai.input.messages": toMessages("user", ask),
      "gen_ai.output.messages": crash ? undefined : toMessages("assistant", good ? "On its way." : "Wrong."),
      ...tokens,
    }),
    span(3, 2, "chat", { "gen_ai.operation.name": "chat", "gen_ai.request.model": model, ...tokens }),
  ];
}

export async function cliWithTraffic(traces, settings = {}) {
  const chat = await startChat({
    answer: ({ user }) =>
      user.includes("Wrong.") ? verdictText("fail", "It is wrong.", "wrong answer") : verdictText("pass"),
    group: ({ failures }) => [{ id: "", title: "Gives up", failures: failures.map(({ id }) => id) }],
  });
  onTestFinished(() => chat.close());
  const cli = await cliWithServices({ spans: traces.flatMap((fields, n) => aTrace(n, fields)) });
  const agent = {
    name: "support",
    judge: "chat",
    maxTraces: 200,
    judgeConcurrency: 32,
    dimensions: { tenant: "app.tenant" },
    checks: [{ name: "right", on: "answer", notMatches: "Wrong" }],
    ...settings,
  };
  Object.assign(cli.env, chat.env, { SPOTCHECK_AGENTS: JSON.stringify([agent]) });
  return cli;
}
