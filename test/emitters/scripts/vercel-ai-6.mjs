// /// script
// dependencies = [
//   "ai@6.0.347",
//   "@ai-sdk/openai-compatible@2.0.92",
//   "@azure/monitor-opentelemetry-exporter@1.0.0-beta.47",
//   "@opentelemetry/api@1.9.1",
//   "@opentelemetry/exporter-trace-otlp-http@0.223.3",
//   "@opentelemetry/resources@2.12.2",
//   "@opentelemetry/sdk-trace-node@2.12.2",
//   "zod@4.6.7",
// ]
// ///
import { play, scenario } from "./shop.mjs";

const metadata = { sessionId: scenario.conversationId, userId: scenario.userId };
await play(({ name, instructions }) => ({
  system: instructions,
  experimental_telemetry: { isEnabled: true, functionId: name, metadata },
}));
