import { describe, expect, it } from "vitest";
import { thin } from "../../../src/traces/sources/source.ts";
import { DAY, HOUR, MINUTE } from "../../../src/util/time.ts";
import { readAll, traceId } from "../../support/builders.ts";
import {
  aChild,
  agentSpans,
  anAgentSpan,
  byTrace,
  messages,
  NO_MESSAGES,
  SCOPE,
  startLogsSource,
  TEN,
  WINDOW,
} from "./support.ts";

const hour = (n) => ({ from: TEN + n * HOUR, to: TEN + (n + 1) * HOUR });
const listIds = ({ pool }) => pool.map((one) => one.traceId);

describe("a window of the Logs API", () => {
  it("holds its first instant and not its last", async () => {
    const { api, scan } = await startLogsSource();
    [TEN - 0.001, TEN, WINDOW.to - 0.001, WINDOW.to].forEach((ingestedAt, n) =>
      api.addSpans([anAgentSpan({ n })], { ingestedAt }),
    );
    expect(listIds(await scan())).toEqual([traceId(1), traceId(2)]);
  });

  it("takes a long, late span in exactly one window, however the ticks fall", async () => {
    let now = TEN;
    const { api, scan } = await startLogsSource({ now: () => now });
    api.addSpans([anAgentSpan({ start: TEN - MINUTE, end: TEN + 7 * MINUTE })], { ingestedAt: TEN + 20 * MINUTE });
    const found = [];
    for (const quarter of [-1, 0, 1, 2]) {
      const window = { from: TEN + quarter * 15 * MINUTE, to: TEN + (quarter + 1) * 15 * MINUTE };
      now = window.to + 15 * MINUTE;
      found.push((await scan({ window })).found);
    }
    expect(found).toEqual([0, 0, 1, 0]);
  });

  it("goes by ingestion, for spans dated tomorrow, two days ago or last year", async () => {
    const { api, scan } = await startLogsSource();
    const starts = [TEN + DAY, TEN - 47 * HOUR, TEN - 365 * DAY];
    api.addSpans(
      starts.map((start, n) => anAgentSpan({ n, start })),
      { ingestedAt: TEN + MINUTE },
    );
    expect((await scan({ horizonMs: HOUR })).pool.map((one) => one.answer)).toEqual(starts.map(() => "On its way."));
    expect((await scan({ window: hour(24) })).found).toBe(0);
  });

  it("makes one candidate of a span that came twice, on either side of an edge", async () => {
    const { api, scan } = await startLogsSource();
    api.addSpans([anAgentSpan({ attributes: { "gen_ai.output.messages": undefined } })], { ingestedAt: WINDOW.to - 1 });
    api.addSpans([anAgentSpan()], { ingestedAt: WINDOW.to + 1 });
    expect(await scan()).toMatchObject({ found: 1, traffic: 1, pool: [{ answer: "On its way." }] });
    expect((await scan({ window: hour(1) })).found).toBe(0);
  });

  it("makes two candidates of two traces that share a span id", async () => {
    const { api, scan } = await startLogsSource();
    api.addSpans(agentSpans(2));
    expect((await scan()).pool.map((one) => one.userText)).toEqual(["Where is order 1?", "Where is order 2?"]);
  });

  it("reads children that came long before their parent, or long after the window", async () => {
    const { api, scan } = await startLogsSource();
    const chat = (n) => ({
      n,
      attributes: {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": messages("user", "Hello?"),
        "gen_ai.output.messages": messages("assistant", "Hello."),
      },
    });
    api.addSpans(agentSpans(2, { attributes: NO_MESSAGES }));
    api.addSpans([aChild(chat(1))], { ingestedAt: TEN - 5 * HOUR });
    api.addSpans([aChild(chat(2))], { ingestedAt: TEN + 40 * HOUR });
    expect((await scan()).pool.map((one) => one.answer)).toEqual(["Hello.", "Hello."]);
  });

  it("counts traffic by itemCount, once for each interaction", async () => {
    const { api, scan } = await startLogsSource();
    api.addSpans([anAgentSpan(), anAgentSpan(), anAgentSpan({ id: "a2", kind: 2 })], { itemCount: 10 });
    api.addSpans([anAgentSpan({ n: 2 })], { itemCount: null });
    expect(await scan()).toMatchObject({ found: 2, traffic: 11, pool: [{ itemCount: 10 }, { itemCount: 1 }] });
  });

  it("counts the spans that came after their interaction was read, and no others", async () => {
    const { api, scan } = await startLogsSource();
    const add = (n, id, minutes) => api.addSpans([anAgentSpan({ n, id })], { ingestedAt: TEN + minutes * MINUTE });
    const [lastHour, hourBefore, unread] = [1, 2, 3];
    add(lastHour, "a1", -30);
    add(lastHour, "a2", 5); // in time for the reading at 10:10
    add(lastHour, "a3", 20);
    add(lastHour, "a3", 21); // a repeat
    add(lastHour, "a4", 70); // the next window's to count
    add(hourBefore, "a1", -90);
    add(hourBefore, "a2", 0);
    add(unread, "a1", -150);
    add(unread, "a2", 30);
    const earlierReads = [-1, -2, -4].map((n) => ({ ...hour(n), readAt: hour(n).to + 10 * MINUTE }));
    expect(await scan({ earlierReads })).toMatchObject({ found: 0, lateSpans: 2 });
  });

  it("is thinned by the service, to the traces that a file would keep, at no greater cost", async () => {
    const costs = [];
    for (const count of [20, 2000]) {
      const { api, scan } = await startLogsSource();
      const spans = agentSpans(count, { ask: "Where is my order?" });
      api.addSpans(spans);
      const window = await scan({ maxPool: 20 });
      expect(window).toMatchObject({ found: count, traffic: count });
      expect(listIds(window)).toEqual(byTrace(thin(spans, 20, (span) => span.traceId)).map((span) => span.traceId));
      costs.push(api.usage());
    }
    expect(costs.map(({ queries }) => queries)).toEqual([2, 2]);
    // The three counts have two more digits each.
    expect(costs[1].bytes).toBe(costs[0].bytes + 6);
  });

  it("never takes an answer from the service's cache", async () => {
    const { api, scan } = await startLogsSource();
    const window = { from: Date.now() + DAY, to: Date.now() + DAY + HOUR };
    api.addSpans([anAgentSpan({ start: window.from })]);
    expect((await scan({ window })).found).toBe(1);
    api.addSpans([anAgentSpan({ n: 2, start: window.from })]);
    expect((await scan({ window })).found).toBe(2);
  });
});

describe("reading traces by id", () => {
  it("gives those of the agent in window or horizon, as a scan gave them, in the order asked", async () => {
    const { api, scan, source } = await startLogsSource();
    api.addSpans([...agentSpans(2), anAgentSpan({ n: 3, agent: "billing" })]);
    api.addSpans([anAgentSpan({ n: 4, start: TEN - 5 * HOUR }), anAgentSpan({ n: 5, start: TEN - 2 * DAY })]);
    const read = await readAll(source, SCOPE, [2, 4, 3, 5, 99, 2].map(traceId));
    expect(read.map((one) => one.traceId)).toEqual([traceId(2), traceId(4)]);
    expect(read[0]).toEqual((await scan()).pool[1]);
  });

  it("asks nothing for no ids", async () => {
    const { api, source } = await startLogsSource();
    expect(await readAll(source, SCOPE, [])).toEqual([]);
    expect(api.requests).toEqual([]);
  });
});
