// Plays the scenes of a made-up agent as traces. The same arguments always give the same trace.
import { createHash } from "node:crypto";

const hex = (key, length) => createHash("sha256").update(key).digest("hex").slice(0, length);
const say = (role, content) => ({ role, parts: [{ type: "text", content }] });

function buildTurn({ calls = [], answer }) {
  const steps = calls.flatMap(([name, args, response], i) => [
    { role: "assistant", parts: [{ type: "tool_call", id: `call_${i}`, name, arguments: args }] },
    { role: "tool", parts: [{ type: "tool_call_response", id: `call_${i}`, response }] },
  ]);
  return answer ? [...steps, say("assistant", answer)] : steps;
}

function span(traceId, name, at, attributes, { parentSpanId, failed }) {
  return {
    traceId,
    spanId: hex(`${traceId} ${name} ${at}`, 16),
    parentSpanId,
    name,
    startTimeUnixNano: `${at}000000`,
    endTimeUnixNano: `${at + (parentSpanId ? 100 : 2000)}000000`,
    attributes: Object.entries(attributes)
      .filter(([, value]) => value !== undefined)
      .map(([key, value]) => ({ key, value: { stringValue: value } })),
    status: failed ? { code: 2 } : {},
  };
}

function buildSpans(agent, n, { from, to }) {
  const traceId = hex(`${agent.id} ${n}`, 32);
  const dice = (offset, sides) => Number.parseInt(traceId.slice(offset, offset + 6), 16) % sides;
  const deck = agent.scenes.flatMap((scene) => Array.from({ length: scene[0] }, () => scene));
  const [, requests, act] = deck[n < agent.scenes.length ? deck.indexOf(agent.scenes[n]) : dice(0, deck.length)];
  const json = (value) =>
    JSON.stringify(value).replaceAll("#", (agent.firstNumber ?? 12) + dice(6, agent.numbers ?? 80));
  const input = json([say("user", requests[dice(12, requests.length)])]);
  const at = from + dice(18, to - from - 5000);
  const attributes = {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.agent.id": agent.id,
    "gen_ai.agent.name": agent.id.split(":")[0],
    "gen_ai.system_instructions": json(say("system", agent.instructions).parts),
    "gen_ai.tool.definitions": agent.tools && json(agent.tools),
    "gen_ai.input.messages": act.cut ? input.slice(0, -12) : input,
    "gen_ai.output.messages": act.crash ? undefined : json(buildTurn(act)),
  };
  const root = span(traceId, `invoke_agent ${agent.id}`, at, attributes, { failed: act.crash });
  const tools = (act.calls ?? []).map(([name, , result], i) => {
    const call = {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.call.id": `call_${i}`,
    };
    return span(traceId, `execute_tool ${name}`, at + 200 * (i + 1), call, {
      parentSpanId: root.spanId,
      failed: "error" in result,
    });
  });
  return [root, ...tools];
}

const resource = { attributes: [{ key: "service.name", value: { stringValue: "made-up-example" } }] };

/** The agent's trace number `n`, at some time in the hour, as a line of OTLP JSON. */
export const toOtlpLine = (agent, n, hour) =>
  `${JSON.stringify({ resourceSpans: [{ resource, scopeSpans: [{ spans: buildSpans(agent, n, hour) }] }] })}\n`;
