// What the JavaScript scripts share: the scenario as an app of the Vercel AI SDK, and OpenTelemetry with both exporters.
import { readFileSync, writeFileSync } from "node:fs";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { AzureMonitorTraceExporter } from "@azure/monitor-opentelemetry-exporter";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

export const scenario = JSON.parse(readFileSync("scenario.json", "utf8"));
const { CAPTURE_CONNECTION_STRING, CAPTURE_OTLP_URL, OPENAI_BASE_URL } = process.env;
const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({
    "service.name": scenario.service,
    "deployment.environment.name": scenario.environment,
  }),
  spanProcessors: [
    new OTLPTraceExporter({ url: `${CAPTURE_OTLP_URL}/traces` }),
    new AzureMonitorTraceExporter({ connectionString: CAPTURE_CONNECTION_STRING, disableOfflineStorage: true }),
  ].map((exporter) => new BatchSpanProcessor(exporter)),
});
provider.register();

const model = createOpenAICompatible({ name: "openai", baseURL: OPENAI_BASE_URL, includeUsage: true })(scenario.model);
const findStep = (name) => scenario.turns.flatMap((turn) => turn.steps).find((step) => step.tool === name);
const defineTool = (name, parameter, execute) => ({
  [name]: tool({ description: scenario.tools[name], inputSchema: z.object({ [parameter]: z.string() }), execute }),
});

/** `describe(agent)` gives the options that hold an agent's instructions and telemetry, which differ between versions. */
export async function play(describe) {
  const tools = {
    ...defineTool("get_order", "order_id", async () => findStep("get_order").result),
    ...defineTool("track_parcel", "order_id", async () => {
      throw new Error(findStep("track_parcel").error);
    }),
    ...defineTool("policy", "input", async ({ input }) => {
      return (await generateText({ model, prompt: input, ...describe(scenario.subAgent) })).text;
    }),
  };
  const [messages, outcomes] = [[], []];
  for (const { user, stream } of scenario.turns) {
    messages.push({ role: "user", content: user });
    const request = { model, messages, tools, stopWhen: stepCountIs(5), maxRetries: 0, ...describe(scenario.agent) };
    try {
      const result = stream ? streamText(request) : await generateText(request);
      outcomes.push(await result.text);
      messages.push(...((await result.responseMessages) ?? (await result.response).messages));
    } catch (error) {
      console.error(error);
      outcomes.push(null);
    }
  }
  writeFileSync("outcomes.json", JSON.stringify(outcomes));
  await provider.shutdown();
}
