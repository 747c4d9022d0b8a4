import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { openTraceFiles } from "../../../src/traces/sources/files/file-source.ts";
import { MINUTE } from "../../../src/util/time.ts";
import { aChild, anAgentSpan, keyValues, startLogsSource, messages, NO_MESSAGES, scanSource, TEN } from "./support.ts";

const chat = (ask, answer) => ({
  "gen_ai.operation.name": "chat",
  "gen_ai.input.messages": messages("user", ask),
  "gen_ai.output.messages": messages("assistant", answer),
});
const event = (name, body) => ({
  name,
  timeUnixNano: `${TEN + MINUTE}000000`,
  attributes: keyValues({ "gen_ai.event.content": JSON.stringify(body) }),
});
const lookUp = {
  "gen_ai.operation.name": "execute_tool",
  "gen_ai.tool.name": "find_parcel",
  "gen_ai.tool.call.id": "call_1",
  "gen_ai.tool.call.arguments": '{"order":2}',
  "gen_ai.tool.call.result": "The depot does not answer",
};

const SPANS = [
  anAgentSpan({ n: 1 }),
  anAgentSpan({ n: 1, id: "a2", kind: 2, parentSpanId: "a1".padStart(16, "0") }),
  anAgentSpan({ n: 2, attributes: NO_MESSAGES }),
  aChild({ n: 2, id: "c1", name: "execute_tool find_parcel", attributes: lookUp, status: { code: 2 } }),
  aChild({ n: 2, id: "c2", attributes: { ...chat("Where is it?", "I cannot tell."), "gen_ai.response.id": "resp_2" } }),
  anAgentSpan({ n: 3, attributes: NO_MESSAGES }),
  aChild({
    n: 3,
    attributes: { "gen_ai.operation.name": "chat" },
    events: [
      event("gen_ai.user.message", { content: "Are you open?" }),
      event("gen_ai.choice", { message: { role: "assistant", content: "Until six." } }),
    ],
  }),
  anAgentSpan({ n: 4, status: { code: 2 }, attributes: { "gen_ai.output.messages": undefined } }),
  anAgentSpan({ n: 5, ask: "[redacted]" }),
  anAgentSpan({ n: 6, agent: "triage" }),
  anAgentSpan({ n: 6, id: "a2", parentSpanId: "a1".padStart(16, "0"), ask: "Refund order 6" }),
  anAgentSpan({ n: 7, start: TEN - 5 * MINUTE, attributes: { "gen_ai.output.messages": undefined } }),
  anAgentSpan({ n: 7, id: "a2" }),
];

async function writeSpans(spans) {
  const folder = mkdtempSync(join(tmpdir(), "spotcheck-"));
  writeFileSync(join(folder, "spans.json"), JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans }] }] }));
  const files = await openTraceFiles([join(folder, "spans.json")]);
  onTestFinished(async () => {
    await files.close();
    rmSync(folder, { recursive: true });
  });
  return files;
}

it.each(["span", "both", "pointer"])("gives the same window as a file of the same spans (%s)", async (content) => {
  const { api, scan } = await startLogsSource();
  api.addSpans(SPANS, { content });
  const [files, window] = [await writeSpans(SPANS), await scan()];
  const answers = ["On its way.", "I cannot tell.", "Until six.", "", "On its way.", "On its way."];
  expect(window.pool.map((one) => one.answer)).toEqual(answers);
  expect(window).toEqual(await scanSource(files));
  expect(await scan({ maxPool: 3 })).toEqual(await scanSource(files, { maxPool: 3 }));
});
