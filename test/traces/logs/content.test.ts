import { describe, expect, it } from "vitest";
import { brokenReason } from "../../../src/traces/broken.ts";
import { surveyTraces } from "../../../src/traces/sources/logs/logs-source.ts";
import { traceId } from "../../support/builders.ts";
import {
  agentSpans,
  anAgentSpan,
  aSpan,
  isFetch,
  startLogsSource,
  messages,
  NO_MESSAGES,
  TEN,
  WINDOW,
} from "./support.ts";

const ROLE = "Privileged Monitoring Data Reader";
const NO_ROWS = [expect.stringContaining("gave no rows"), expect.stringContaining(ROLE)];
const listReasons = ({ pool }) => pool.map(brokenReason);
const WHOLE = { userText: "Where is order 1?", answer: "On its way." };

async function scanWith(settings, how, spans = agentSpans(1)) {
  const { api, scan } = await startLogsSource(settings);
  api.addSpans(spans, how);
  return { ...(await scan()), api };
}

describe("the GenAI content table", () => {
  it("gives the same interaction from the span, from the table and from both", async () => {
    const [span, both, pointer] = await Promise.all(
      ["span", "both", "pointer"].map((content) => scanWith({}, { content })),
    );
    expect(span.pool).toMatchObject([WHOLE]);
    expect([both.pool, pointer.pool]).toEqual([span.pool, span.pool]);
    expect([span, both, pointer].map(({ api }) => api.requests.length)).toEqual([2, 3, 3]);
  });

  it.each(["absent", "protected", "refused"])(
    "is not needed by spans that hold their content, if %s",
    async (contentTable) => {
      expect(await scanWith({ contentTable }, { content: "both" })).toMatchObject({ pool: [WHOLE], notes: [] });
    },
  );

  it.each(["absent", "protected", "refused"])(
    "leaves pointers as no_content and names the role, if %s",
    async (contentTable) => {
      const window = await scanWith({ contentTable }, { content: "pointer" });
      expect(listReasons(window)).toEqual(["no_content"]);
      expect(window.notes).toEqual(NO_ROWS);
    },
  );

  it("is read when its columns are spelt otherwise than we expect", async () => {
    const renameContentColumn = (name) => name.replace(/^(in|out)put/, (start) => start.toUpperCase());
    expect((await scanWith({ renameContentColumn }, { content: "pointer" })).pool).toMatchObject([WHOLE]);
  });

  it("does not fail a window when it has no trace id where we expect one", async () => {
    const renameContentColumn = (name) => name.replace("operation_Id", "traceId");
    expect((await scanWith({ renameContentColumn }, { content: "both" })).pool).toMatchObject([WHOLE]);
  });

  it("restores attributes that the span table truncated", async () => {
    const long = anAgentSpan({ ask: "Why? ".repeat(20_000) });
    expect((await scanWith({}, { content: "both", cut: true }, [long])).pool).toMatchObject([
      { answer: "On its way." },
    ]);
  });
});

describe("content of any size", () => {
  it("counts a value cut at 8,192 characters and attributes cut near 64 KB as truncated, and goes on", async () => {
    const ask = "Why? ".repeat(20_000);
    const cutValue = anAgentSpan({
      n: 2,
      attributes: { "gen_ai.input.messages": messages("user", ask).slice(0, 8192) },
    });
    const window = await scanWith({}, { cut: true }, [anAgentSpan(), cutValue, anAgentSpan({ n: 3, ask })]);
    expect(listReasons(window)).toEqual([undefined, "truncated", "truncated"]);
  });

  it("says that capture is off when spans hold no messages", async () => {
    const window = await scanWith({}, {}, agentSpans(1, { attributes: NO_MESSAGES }));
    expect(window.notes).toEqual([expect.stringContaining("Content capture seems to be off")]);
  });

  it("comes in batches sized by bytes, so that no answer nears the service's limit", async () => {
    const { pool, api } = await scanWith({}, {}, agentSpans(30, { ask: "a".repeat(1_000_000) }));
    expect(pool).toHaveLength(30);
    expect(api.requests.filter(isFetch)).toHaveLength(6);
    expect(Math.max(...api.requests.map(({ bytes }) => bytes))).toBeLessThan(6_000_000);
  });

  it("counts an oversized trace as too_large without fetching it", async () => {
    const giant = aSpan({ n: 2, id: "b1", name: "upload", attributes: { body: "a".repeat(25_000_000) } });
    const window = await scanWith({}, { itemCount: 3 }, [...agentSpans(3), giant]);
    expect(listReasons(window)).toEqual([undefined, "too_large", undefined]);
    expect(window.pool[1]).toMatchObject({ traceId: traceId(2), agentName: "support", itemCount: 3 });
    expect(window.api.usage().bytes).toBeLessThan(10_000);
  });

  it("counts a trace as too_large when the service will not send even it alone", async () => {
    const window = await scanWith({ maxBytes: 200_000 }, {}, [
      ...agentSpans(3),
      anAgentSpan({ n: 4, ask: "a".repeat(300_000) }),
    ]);
    expect(listReasons(window)).toEqual([undefined, undefined, undefined, "too_large"]);
  });

  it("leaves the application's log lines where they are", async () => {
    const { api, scan } = await startLogsSource();
    api.addSpans(agentSpans(1));
    api.addRows("traces", [{ timestamp: TEN, operation_Id: traceId(1), message: "debug ".repeat(5000) }]);
    expect((await scan()).pool).toMatchObject([WHOLE]);
    expect(api.usage().bytes).toBeLessThan(5000);
  });

  it("accounts for a listed trace whose rows are gone when they are fetched", async () => {
    const { api, scan } = await startLogsSource({ now: () => (api.requests.length > 1 ? 0 : WINDOW.to) });
    api.addSpans(agentSpans(2));
    const window = await scan();
    expect(listReasons(window)).toEqual(["no_content", "no_content"]);
    expect(window.notes[1]).toContain("2 of the listed traces");
  });
});

describe("a survey for the doctor", () => {
  it("names the agents, their ids and counts, and the latest trace", async () => {
    const { api, options } = await startLogsSource({ contentTable: "absent" });
    api.addSpans([...agentSpans(2), anAgentSpan({ n: 3, agent: "billing", start: WINDOW.to - 5000 })]);
    expect(await surveyTraces(options, WINDOW)).toEqual({
      spans: 3,
      agents: [
        { name: "support", id: "support:1", traces: 2 },
        { name: "billing", id: "billing:1", traces: 1 },
      ],
      services: ["unknown_service", "unknown_service"],
      recentTraceId: traceId(3),
      content: "visible",
      contentTable: "unavailable",
      notes: [],
    });
  });

  it.each([
    ["readable", agentSpans(1), { content: "visible", contentTable: "readable" }],
    ["protected", agentSpans(1), { content: "pointer", contentTable: "empty", notes: NO_ROWS }],
    ["readable", agentSpans(1, { attributes: NO_MESSAGES }), { content: "missing", contentTable: "empty" }],
    ["readable", [], { content: "unknown", agents: [], recentTraceId: undefined }],
  ])("says whether content can be seen (%#)", async (contentTable, spans, expected) => {
    const { api, options } = await startLogsSource({ contentTable });
    api.addSpans(spans, { content: "pointer" });
    expect(await surveyTraces(options, WINDOW)).toMatchObject(expected);
  });
});
