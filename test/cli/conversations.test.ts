import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices } from "../support/cli.ts";
import { anAgentSpan, TEN } from "../traces/logs/support.ts";

const PERIOD = ["--from", "2026-12-01T10:00Z", "--to", "2026-12-01T11:00Z"];

/** Four conversations of three turns. The second turn is rude in the first of them, and crashes in the last. */
const SPANS = Array.from({ length: 12 }, (_, i) =>
  anAgentSpan({
    n: i + 1,
    start: TEN + (i + 1) * MINUTE,
    ask: i === 1 ? "RUDE, says ada@example.com" : `Request ${"abcdefghijkl"[i]}`,
    attributes: { "session.id": `c${Math.floor(i / 3)}` },
    ...(i === 10 && { status: { code: 2 } }),
  }),
);

async function setUp(settings = {}) {
  const cli = await cliWithServices({ spans: SPANS, foundry: { verdict: (about) => about.traceId !== traceId(1) } });
  const chat = await startChat({ answer: ({ user }) => verdictText(/RUDE/.test(user) ? "fail" : "pass") });
  onTestFinished(() => chat.close());
  const set = (more) => (cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ unit: "conversation", ...settings, ...more }));
  Object.assign(cli.env, chat.env, { AGENT_ID: "support" });
  set();
  return { ...cli, chat, set };
}

const JUDGED = {
  unit: "conversation",
  status: "completed",
  funnel: { found: 4, resumed: 0, broken: { agent_error: 1 }, distinct: 3 },
  evaluators: { task_completion: { passed: 2, failed: 1, successRate: { estimate: 0.5 } } },
};

test("Foundry judges a live window's conversations at that level, in a series of their own", async () => {
  const { spotcheck, foundry, readItems, set, traces } = await setUp();
  const [summary] = (await spotcheck("run", "--json")).json;
  expect(summary).toMatchObject({ ...JUDGED, kind: "live" });
  expect(Object.keys(summary.evaluators)).toEqual(["task_completion", "customer_satisfaction"]);
  expect((await readItems(summary))[0]).toMatchObject({ traceIds: [1, 2, 3].map(traceId), conversationId: "c0" });
  const [{ item }] = foundry.runs[0].data_source.source.content;
  expect(item.messages.map(({ role }) => role).join(" ")).toBe("user assistant user assistant user assistant");

  set({ unit: "turn", evaluators: ["task_completion"] });
  const [ofTurns] = (await spotcheck("run", "--traces", traces, "--json")).json;
  expect([ofTurns.funnel.found, ofTurns.unit]).toEqual([12, undefined]);
  expect(ofTurns.evaluators.task_completion.series).not.toBe(summary.evaluators.task_completion.series);
});

test("the chat judge sees a file's conversations whole, and they can be exported, reviewed, judged again and erased", async () => {
  const { spotcheck, chat, traces, set, out, folder, clock } = await setUp({ judge: "chat", redact: true });
  const isStored = (text) =>
    readdirSync(out, { recursive: true, withFileTypes: true }).some(
      (entry) =>
        entry.isFile() && readFileSync(join(entry.parentPath ?? entry.path, entry.name), "utf8").includes(text),
    );
  expect((await spotcheck("run", "--traces", traces, "--json")).json).toMatchObject([JUDGED]);
  expect(chat.requests).toHaveLength(3);
  expect(chat.requests[0].user.match(/^## \w+/gm)).toEqual(["## task_completion", "## task_adherence"]);
  expect(chat.requests.find(({ user }) => /RUDE/.test(user)).user).toMatch(/Request a.*<EMAIL_1>.*Request c/s);
  expect(chat.requests.filter(({ system, user }) => /"response"|<response/.test(system + user))).toEqual([]);
  expect([isStored("RUDE"), isStored("ada@")]).toEqual([true, false]);

  const exported = (await spotcheck("export", "--format", "chat")).lines.map((line) => JSON.parse(line).messages);
  expect(exported.map(({ length }) => length)).toContain(6);
  expect(exported.flat().filter(({ weight }) => weight === 0)).toEqual([]);

  const file = join(folder, "review.jsonl");
  const review = await spotcheck("review", "--evaluator", "task_completion", "--count", "3", "--file", file);
  expect(review.stdout + review.stderr).toContain("Did the conversation end");
  expect(readFileSync(file, "utf8")).toMatch(/Request a.*RUDE.*Request c/);

  clock.at += HOUR;
  set({ evaluators: [{ type: "rubric", name: "tone", criteria: "Be kind." }] });
  const again = await spotcheck("rejudge", "--agent", "support", ...PERIOD, "--json");
  expect(again.json).toMatchObject([{ unit: "conversation", evaluators: { tone: { passed: 2, failed: 1 } } }]);
  expect(chat.requests.at(-1).system).toContain('the whole section "conversation"');
  set({ unit: "turn" });
  expect(await spotcheck("rejudge", "--agent", "support", ...PERIOD)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('picked with unit "conversation"'),
  });

  expect((await spotcheck("erase", "--trace-id", traceId(3))).code).toBe(0);
  expect([isStored("RUDE"), isStored("Request d")]).toEqual([false, true]);
});

test.each([
  [{ mode: "agent-filter" }, "must be inline or left out"],
  [{ mode: "responses" }, "must be inline or left out"],
  [{ evaluators: ["relevance"] }, "Foundry cannot run relevance on a whole conversation"],
  [{ idleMinutes: 0 }, "idleMinutes"],
])("%j is refused before any call", async (settings, message) => {
  const { spotcheck, logs } = await setUp(settings);
  expect(await spotcheck("run")).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(logs.requests).toEqual([]);
});

test("run, gate and compare give one interval for turns that fail together", async () => {
  const spans = Array.from({ length: 80 }, (_, i) =>
    anAgentSpan({
      n: i + 1,
      attributes: {
        "gen_ai.conversation.id": `c${Math.floor(i / 10)}`,
        "gen_ai.agent.id": `support:${i < 40 ? 1 : 2}`,
      },
    }),
  );
  const failing = new Set(spans.flatMap((span, i) => (i % 40 < 20 ? span.traceId : [])));
  const { spotcheck, traces } = await cliWithServices({
    spans,
    foundry: { verdict: (about) => !failing.has(about.traceId) },
  });
  const [{ evaluators, versions }] = (await spotcheck("run", "--traces", traces, "--max-traces", "80", "--json")).json;
  expect(evaluators.intent_resolution.passRate.effectiveSize).toBeCloseTo(7);
  const [{ a }] = (await spotcheck("compare", "support:1", "support:2", "--json")).json[0].evaluators;
  expect(a.successRate).toEqual(versions[0].evaluators.intent_resolution.successRate);
  const [gate] = (await spotcheck("gate", "--floor", "0.7", "--json")).json;
  // Every trace was judged, so the floor is held exactly, although it lies within the interval.
  expect(gate.checks).toMatchObject([
    { passed: false, scores: [{ successRate: evaluators.intent_resolution.successRate }] },
  ]);
});

test("a conversation that Application Insights' sampling may have cut is not judged, and widens the interval", async () => {
  const { spotcheck, logs, chat } = await setUp({ judge: "chat" });
  const aTurn = (n, id, more) =>
    anAgentSpan({ n, start: TEN + MINUTE, attributes: { "session.id": id }, ask: `Sampled ${n}`, ...more });
  const inOneTrace = [aTurn(23, "whole"), aTurn(23, "whole", { id: "a2", start: TEN + 2 * MINUTE, ask: "Thanks" })];
  logs.addSpans([aTurn(20, "cut"), aTurn(21, "cut"), aTurn(24, "alone"), aTurn(22, undefined), ...inOneTrace], {
    itemCount: 4,
  });
  const [{ funnel, traffic, notes, evaluators }] = (await spotcheck("run", "--json")).json;
  expect(funnel).toMatchObject({ found: 8, broken: { agent_error: 1, sampled: 2 }, distinct: 5 });
  expect(chat.requests.filter(({ user }) => /Sampled 2[014]/.test(user))).toEqual([]);
  expect([traffic, evaluators.task_completion.passRate.unjudged.traffic]).toEqual([4 + 2 + 4 + 4, 2]);
  expect(notes).toContainEqual(expect.stringContaining("Turn its sampling off"));
});
