// Which window a conversation belongs to, from a file and from Log Analytics alike.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { seededNumbers } from "../../src/sampling/random.ts";
import { brokenReason } from "../../src/traces/broken.ts";
import { MAX_TURNS } from "../../src/traces/sources/conversations.ts";
import { openTraceFiles } from "../../src/traces/sources/files/file-source.ts";
import { compareText } from "../../src/util/collections.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { toOtlpLines } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";
import { anAgentSpan, aSpan, SCOPE, scanSource, startLogsSource, TEN } from "./logs/support.ts";
import { answeredSpan, portalCsv, resourceRows } from "./spans.ts";

const rules = { unit: "conversation", idleMinutes: 15 };
const hour = (n, length = 1) => ({ from: TEN + n * HOUR, to: TEN + (n + length) * HOUR });
const range = (length) => Array.from({ length }, (_, i) => i);

/** Turn `n`, which ends this many minutes after ten. */
function aTurn(n, conversation, minute, { mark = "gen_ai.conversation.id", ...rest } = {}) {
  const end = TEN + minute * MINUTE;
  return anAgentSpan({ n, ask: `q${n}`, start: end - 900, end, attributes: { [mark]: conversation }, ...rest });
}

async function openFile(name, text) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, text);
  const source = await openTraceFiles([path]);
  onTestFinished(() => source.close());
  return source;
}

const SOURCES = {
  "a file": (spans) => openFile("traces.jsonl", toOtlpLines(spans)),
  async "Log Analytics"(spans, options) {
    const { api, source } = await startLogsSource({ queriesPer30Seconds: Infinity });
    api.addSpans(spans, options);
    return source;
  },
};

const scan = (source, window, more) => scanSource(source, { rules, window, ...more });
const listRequests = ({ pool }) => pool.map(({ userText }) => userText.replaceAll("\n", " ")).sort();

describe.each(Object.keys(SOURCES))("from %s", (from) => {
  const open = SOURCES[from];

  test("a conversation belongs to the window in which it has been idle, and one that resumes is counted", async () => {
    const source = await open([
      aTurn(1, "crosses", 50),
      aTurn(2, "crosses", 62),
      aTurn(3, "pauses", 5),
      aTurn(4, "pauses", 30),
      aTurn(5, "resumes", 40),
      aTurn(6, "resumes", 58),
      aTurn(7, "resumes", 70),
      aTurn(8, undefined, 20),
      aTurn(9, undefined, 45),
    ]);
    const [first, second] = [await scan(source, hour(0)), await scan(source, hour(1))];
    expect([first.found, first.resumed, listRequests(first)]).toEqual([3, 0, ["q3 q4", "q5", "q8"]]);
    expect([second.found, second.resumed, listRequests(second)]).toEqual([3, 1, ["q1 q2", "q6 q7", "q9"]]);
    expect(second.pool[0]).toMatchObject({ conversationId: "crosses", traceIds: [traceId(1), traceId(2)] });

    const again = [];
    await source.read({ ...SCOPE, rules, window: hour(1) }, [traceId(6)], (one) => again.push(one));
    expect(again).toEqual([second.pool[1]]);
  });

  test("one that never ends is cut every six hours, with each turn in one part", async () => {
    const source = await open(range(150).map((n) => aTurn(n + 1, "endless", n * 10)));
    const parts = [];
    for (const n of range(5)) parts.push(...(await scan(source, hour(n * 6, 6), { horizonMs: 0 })).pool);
    // It begins at 10:00, so the first whole period ends at 18:00.
    expect(parts.map(({ traceIds }) => traceIds.length)).toEqual([48, 36, 36, 30]);
    expect(parts.flatMap(({ traceIds }) => traceIds)).toEqual(range(150).map((n) => traceId(n + 1)));
  });

  test("one with too many turns is too_large, and an open one explains an empty window", async () => {
    const source = await open(range(MAX_TURNS + 1).map((n) => aTurn(n + 1, "busy", 50 + n / 100)));
    expect((await scan(source, hour(0))).notes).toEqual([expect.stringContaining("501 turns belong to a later one")]);
    expect((await scan(source, hour(1))).pool.map(brokenReason)).toEqual(["too_large"]);
  });

  test("turns that share a trace are joined by their own marks", async () => {
    const turns = [
      ["a", 1],
      ["b", 2],
      ["a", 3],
    ].map(([id, n]) => aTurn(1, id, n, { id: `a${n}`, ask: `q${n}` }));
    const result = await scan(await open(turns), hour(0));
    expect([result.found, listRequests(result)]).toEqual([2, ["q1 q3", "q2"]]);
  });

  test("a conversation that shares a trace keeps its turns in other traces, whichever window it ends in", async () => {
    const shared = [
      ["a", 1],
      ["b", 2],
      ["c", 40],
    ].map(([id, n]) => aTurn(1, id, n, { id: `a${n}`, ask: `q${n}` }));
    const source = await open([...shared, aTurn(3, "b", 3), aTurn(4, "a", 4), aTurn(50, "c", 50)]);
    const [first, second] = [await scan(source, hour(0)), await scan(source, hour(1))];
    expect([first.found, listRequests(first)]).toEqual([2, ["q1 q4", "q2 q3"]]);
    expect([second.found, listRequests(second)]).toEqual([1, ["q40 q50"]]);

    const again = [];
    await source.read({ ...SCOPE, rules, window: hour(0) }, [traceId(1)], (one) => again.push(one));
    expect(listRequests({ pool: again })).toEqual(["q1 q4", "q2 q3"]);
  });

  test("a request that is recorded under two ids is one turn of one conversation", async () => {
    const inner = aTurn(1, "service", 1, { id: "b1", parentSpanId: "a1".padStart(16, "0") });
    const result = await scan(await open([aTurn(1, "app", 1, { start: TEN }), inner, aTurn(2, "app", 2)]), hour(0));
    expect([result.found, result.traffic, listRequests(result)]).toEqual([1, 1, ["q1 q2"]]);
  });

  test("the mark and the user may be on the app's own span", async () => {
    const attributes = { "session.id": "visit", "enduser.id": "ada" };
    const spans = [1, 2].flatMap((n) => [
      aSpan({ n, id: "f0", name: "POST /chat", kind: 2, start: TEN, attributes }),
      aTurn(n, undefined, n, { parentSpanId: "f0".padStart(16, "0") }),
    ]);
    expect((await scan(await open(spans), hour(0))).pool).toMatchObject([
      { conversationId: "visit", userIds: ["ada"] },
    ]);
  });
});

test("Log Analytics finds a mark among truncated attributes", async () => {
  const long = aTurn(2, "c", 2, { attributes: { "gen_ai.conversation.id": "c", filler: "x".repeat(70_000) } });
  const source = await SOURCES["Log Analytics"]([aTurn(1, "c", 1), long], { cut: true });
  expect((await scan(source, hour(0))).pool).toMatchObject([{ traceIds: [traceId(1), traceId(2)] }]);
});

test("a portal export gives the session and the user from their columns", async () => {
  const rows = resourceRows([answeredSpan(), answeredSpan({ trace: 2, from: 5000 })]);
  const source = await openFile(
    "query_data.csv",
    portalCsv(rows.map((row) => ({ ...row, session_Id: "s", user_Id: "u" }))),
  );
  const { pool } = await scan(source, { ...source.window, to: source.window.to + HOUR });
  expect(pool).toMatchObject([{ conversationId: "s", userIds: ["u"], traceIds: { length: 2 } }]);
});

test("on random traffic and uneven windows, each turn is in one conversation, and both sources thin alike", async () => {
  const next = seededNumbers("conversations", 1000);
  const spans = range(150).map((n) => aTurn(n + 1, `c${Math.floor(next() * 12)}`, Math.floor(next() * 180)));
  const [file, logs] = await Promise.all(Object.values(SOURCES).map((open) => open(spans)));
  const seen = [];
  for (const window of [hour(0, 0.5), hour(0.5, 1.25), hour(1.75, 2)]) {
    const whole = await scan(logs, window);
    seen.push(...whole.pool.flatMap(({ traceIds }) => traceIds));
    const thinned = await scan(logs, window, { maxPool: 2 });
    expect(thinned).toEqual(await scan(file, window, { maxPool: 2 }));
    expect([thinned.found, thinned.pool.length]).toEqual([whole.pool.length, Math.min(2, whole.found)]);
    expect(whole.pool).toEqual(expect.arrayContaining(thinned.pool));
  }
  expect(seen.sort(compareText)).toEqual(spans.map((span) => span.traceId).sort(compareText));
});

test("on random traffic in shared traces, both sources give the conversations that separate traces would", async () => {
  const next = seededNumbers("shared traces", 1000);
  const turns = range(60).map((n) => [n, `c${Math.floor(next() * 6)}`, n * 2 + Math.floor(next() * 2)]);
  const build = (getTrace) => turns.map(([n, id, at]) => aTurn(getTrace(n), id, at, { id: `a${n}`, ask: `q${n}` }));
  const list = async (source) => listRequests(await scan(source, hour(0, 4)));
  const expected = await list(await SOURCES["a file"](build((n) => n + 1)));
  for (const open of Object.values(SOURCES))
    expect(await list(await open(build((n) => 1 + (n % 7))))).toEqual(expected);
});
