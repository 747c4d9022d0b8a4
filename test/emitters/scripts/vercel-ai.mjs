// /// script
// dependencies = [
//   "ai@7.0.185",
//   "@ai-sdk/otel@1.0.185",
//   "@ai-sdk/openai-compatible@3.0.103",
//   "@azure/monitor-opentelemetry-exporter@1.0.0-beta.47",
//   "@opentelemetry/api@1.9.1",
//   "@opentelemetry/exporter-trace-otlp-http@0.223.3",
//   "@opentelemetry/resources@2.12.2",
//   "@opentelemetry/sdk-trace-node@2.12.2",
//   "zod@4.6.7",
// ]
// tool.capture.variants = ["legacy"]
// ///
import { LegacyOpenTelemetry, OpenTelemetry } from "@ai-sdk/otel";
import { registerTelemetry } from "ai";
import { play, scenario } from "./shop.mjs";

registerTelemetry(
  process.argv[2] === "legacy" ? new LegacyOpenTelemetry() : new OpenTelemetry({ runtimeContext: true }),
);
await play(({ name, instructions }) => ({
  instructions,
  runtimeContext: { sessionId: scenario.conversationId, userId: scenario.userId },
  telemetry: { functionId: name, includeRuntimeContext: { sessionId: true, userId: true } },
}));
