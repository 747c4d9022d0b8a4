import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseSettings } from "../../src/config/settings.ts";
import { createSpotcheck } from "../../src/index.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { cliWithServices, runCli } from "../support/cli.ts";
import { anAgentSpan, TEN } from "../traces/logs/support.ts";

const range = (length) => Array.from({ length }, (_, i) => i);
const LOOKS_UP = JSON.stringify([
  { role: "assistant", parts: [{ type: "tool_call", id: "1", name: "find_order", arguments: {} }] },
  { role: "tool", parts: [{ type: "tool_call_response", id: "1", response: "shipped" }] },
  { role: "assistant", parts: [{ type: "text", content: "It has shipped." }] },
]);

/** Over a day, support has 30 conversations of two turns, and faq has 240 single questions. */
const SPANS = [
  ...range(60).map((n) =>
    anAgentSpan({
      n: n + 1,
      start: TEN - 23 * HOUR + (n >> 1) * 48 * MINUTE + (n % 2) * MINUTE,
      ask: n === 7 ? "Write to ann@example.com" : `Where is order ${n}?`,
      attributes: {
        "gen_ai.conversation.id": `chat-${n >> 1}`,
        "gen_ai.output.messages": LOOKS_UP,
        "app.tenant.id": ["acme", "globex", "initech"][(n >> 1) % 3],
        "app.ticket": `t-${n}`,
        "user.id": `u-${n % 4}`,
      },
    }),
  ),
  ...range(240).map((n) => anAgentSpan({ n: 100 + n, agent: "faq", start: TEN - 22.5 * HOUR + n * 5.8 * MINUTE })),
];

async function setUp(spans = SPANS) {
  const { env: all, folder, traces, foundry, now } = await cliWithServices({ spans, at: TEN + HOUR });
  const prices = { judge: { input: 2, output: 8 } };
  const env = { ...all, SPOTCHECK_DEFAULTS: JSON.stringify({ prices }) };
  const path = join(folder, "spotcheck.yaml");
  const run = (args, changes = {}) => runCli([...args, "--config", path], { env: { ...env, ...changes }, now });
  const readAgents = () =>
    Object.fromEntries(parseSettings({ ...env, SPOTCHECK_CONFIG: path }).agents.map((one) => [one.name, one]));
  return { env, path, traces, foundry, run, readAgents };
}

test.for(["a file", "Application Insights"])("init suggests settings that suit %s, and pays nothing", async (from) => {
  const { path, traces, foundry, run, readAgents } = await setUp();
  const { code, stdout } = await run(["init", ...(from === "a file" ? ["--traces", traces] : [])]);
  expect(code).toBe(0);
  const { support, faq } = readAgents();
  expect(support).toMatchObject({ unit: "conversation", lookbackHours: 24, redact: { kinds: expect.any(Array) } });
  expect(support.dimensions).toEqual({ tenant: "app.tenant.id" });
  expect(support.evaluators.map(({ name }) => name)).toContain("tool_call_accuracy");
  expect(faq).toMatchObject({ unit: "turn", lookbackHours: 6 });
  expect(faq.redact ?? faq.dimensions).toBeUndefined();
  expect(faq.evaluators.map(({ name }) => name)).toEqual(["intent_resolution", "task_adherence", "violence"]);

  const text = readFileSync(path, "utf8");
  expect(text).toMatch(/A month: 6,000 picks .* cost about \d/);
  expect(text).not.toMatch(/ann@|acme|Where is/);
  expect(existsSync(join(path, "..", /\$schema=(.*)/.exec(text)[1]))).toBe(true);
  expect(stdout.split("\n").at(-1)).toMatch(/^Next: spotcheck run --config /);
  expect(foundry.runs).toEqual([]);
});

test("with a chat judge, the tool calls of a conversation are judged too", async () => {
  const { env, path, traces } = await setUp();
  const chat = { SPOTCHECK_JUDGE_URL: "http://127.0.0.1:9/v1", SPOTCHECK_JUDGE_MODEL: "judge" };
  const spotcheck = createSpotcheck({ env: { ...env, ...chat, AZURE_AI_PROJECT_ENDPOINT: "" }, config: path });
  const { text, agents } = await spotcheck.init({ traces: [traces], agent: ["support"] });
  expect(text).toContain("evaluators: [task_completion, task_adherence, tool_call_accuracy]");
  expect(agents).toMatchObject([{ name: "support", month: { cost: expect.any(Number) } }]);
});

test("a name that YAML would misread is written so that it is read back", async () => {
  const names = ["true", "a: #b", "1.10"];
  const { traces, run, readAgents } = await setUp(names.map((agent, n) => anAgentSpan({ n: n + 1, agent })));
  await run(["init", "--traces", traces]);
  expect(Object.keys(readAgents()).toSorted()).toEqual(names.toSorted());
});

test("init never overwrites, and writes nothing where it finds no agent", async () => {
  const { path, traces, run } = await setUp();
  expect(await run(["init", "--hours", "0.001"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("No agent was found"),
  });
  expect((await run(["init"], { APPINSIGHTS_RESOURCE_ID: "" })).stderr).toContain("Name a file with --traces");
  expect(existsSync(path)).toBe(false);
  await run(["init", "--traces", traces, "--agent", "faq"]);
  const first = readFileSync(path, "utf8");
  expect((await run(["init", "--traces", traces])).stderr).toContain("never overwritten");
  expect(readFileSync(path, "utf8")).toBe(first);
});
