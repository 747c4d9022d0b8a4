// A shop agent's recorded conversations, and a target that a test scripts.
import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { rig } from "../cli/rig.ts";
import { sendJson, serve } from "../stand-ins/loopback.ts";

export const user = (content) => ({ role: "user", content });
export const says = (content) => ({ role: "assistant", content });
export const calls = (name, args, id = "c") => ({
  role: "assistant",
  tool_calls: [
    { id, type: "function", function: { name, arguments: typeof args === "string" ? args : JSON.stringify(args) } },
  ],
});
export const returns = (content, id = "c") => ({ role: "tool", tool_call_id: id, content });

export const conversation = (n, answer = "It has shipped.") => ({
  id: `talk-${n}`,
  agent: "support",
  user_id: `customer-${n}`,
  messages: [
    { role: "system", content: "Help with orders." },
    user(`Hello, I am customer ${n}.`),
    says(`Welcome, ${n}.`),
    user(`Where is order ${n}?`),
    calls("find_order", { order: n, detail: true }),
    returns(`Order ${n} is shipped.`),
    says(answer),
    user("Thanks."),
    says("You are welcome."),
  ],
});

export const aCase = (n, fields = {}) => ({
  id: `case-${n}`,
  instructions: "Help with orders.",
  messages: [user(`Where is order ${n}?`)],
  tool_results: [{ name: "find_order", arguments: { order: n, detail: true }, result: "shipped" }],
  ...fields,
});

export const readLines = (path) =>
  readFileSync(path, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** `target.reply(messages)` gives a message, `{ status }` for an error, or a promise of either. */
export async function replayRig(defaults = {}) {
  const base = rig(defaults);
  const target = { requests: [], reply: (_messages): unknown => says("Fine.") };
  const server = await serve(async (request, response) => {
    const body = await json(request);
    target.requests.push({ ...body, headers: request.headers });
    const message = await target.reply(body.messages);
    if (message.status) sendJson(response, message.status, { error: { message: "No." } }, { "retry-after-ms": "1" });
    else sendJson(response, 200, { choices: [{ message }] });
  });
  onTestFinished(() => server.close());
  const endpoint = { targetUrl: `${server.url}/v1`, targetModel: "shop" };
  return {
    ...base,
    target,
    endpoint,
    replay: (cases, options = {}) =>
      base.spotcheck().replay({
        cases: Array.isArray(cases) ? base.file(cases) : cases,
        ...(options.command ? {} : endpoint),
        ...options,
      }),
  };
}
