// The agent's own tokens, cost and latency, as the command line gives them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cliWithServices } from "../support/cli.ts";
import { aChild, anAgentSpan } from "./logs/support.ts";
import { openContents, scanFiles } from "./files/opened.ts";

const counts = (input, cachedKey) => ({
  "gen_ai.usage.input_tokens": input,
  "gen_ai.usage.output_tokens": "100",
  [cachedKey]: "800",
});

/** Each has 1,000 input tokens, of which 800 are cached, and 100 output tokens. */
const CALLS = [
  counts("1000", "gen_ai.usage.cache_read.input_tokens"),
  counts("200", "gen_ai.usage.cache_read_input_tokens"),
  counts("1000", "llm.token_count.prompt_details.cache_read"),
  counts("1000", "ai.usage.cachedInputTokens"),
  {
    "langfuse.observation.type": "generation",
    "langfuse.observation.usage_details":
      '{"input": 200, "input_cache_read": 800, "output": 40, "output_reasoning": 60, "total": 1100}',
  },
  {
    "langfuse.observation.type": "generation",
    "langfuse.observation.usage_details":
      '{"input": 200, "input_cache_read": 800, "output": 100, "unit": "TOKENS", "inputCost": 0.003, "outputCost": 0.002}',
  },
  {
    "mlflow.spanType": '"LLM"',
    "mlflow.chat.tokenUsage": '{"input_tokens": 1000, "cache_read_input_tokens": 800, "output_tokens": 100}',
  },
];

test.for([
  [{ input: 10, cachedInput: 1, output: 20 }, 0.0048],
  [{ input: 10, output: 20 }, 0.012],
])("at the prices %j a call with cached tokens costs %d", async ([price, mean]) => {
  const spans = CALLS.flatMap((attributes, i) => [
    anAgentSpan({ n: i + 1 }),
    aChild({ n: i + 1, attributes: { ...attributes, "gen_ai.request.model": "small" } }),
  ]);
  const cli = await cliWithServices({ spans });
  cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ prices: { small: price } });
  for (const source of [["--traces", cli.traces], []]) {
    const { json } = await cli.spotcheck("sample", "--agent", "support", "--json", ...source);
    expect(json).toMatchObject([{ usage: { inputTokens: 1000, outputTokens: 100 }, cost: { mean } }]);
  }
});

test("where each model call is a trace, a request's latency and tokens are those of all its calls", async () => {
  const text = readFileSync(join(import.meta.dirname, "../emitters/captures/openai-client-bare.otlp.jsonl"), "utf8");
  const [first, second] = text
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line).resourceSpans?.flatMap(({ scopeSpans }) => scopeSpans[0].spans) ?? []);
  const { pool } = await scanFiles(await openContents(text), { match: { service: "shop" } });
  expect(pool.find(({ traceId }) => traceId === second.traceId)).toMatchObject({
    usage: { inputTokens: 230, outputTokens: 22 },
    latencyMs: expect.closeTo((second.endTimeUnixNano - first.startTimeUnixNano) / 1e6, -0.5),
  });
});
