export const say = (role, text) => ({ role, parts: [{ type: "text", text }] });

export const traceId = (n) => n.toString(16).padStart(32, "0");

export function anInteraction({ n = 1, userText = `Where is order ${n}?`, answer = "On its way.", ...rest } = {}) {
  return {
    traceId: traceId(n),
    spanIds: [n.toString(16).padStart(16, "0")],
    agentName: "support",
    agentId: "support:1",
    version: "1",
    startedAt: Date.parse("2026-12-01T00:10:00Z"),
    itemCount: 1,
    query: [say("user", userText)],
    response: answer ? [say("assistant", answer)] : [],
    userText,
    answer,
    toolCalls: [],
    toolDefinitions: [],
    failed: false,
    ...rest,
  };
}

export const anAgent = (overrides = {}) => ({
  name: "support",
  match: { name: "support" },
  mode: "traces",
  lookbackHours: 1,
  settleMinutes: 10,
  horizonHours: 24,
  maxTraces: 50,
  randomShare: 0.5,
  maxPool: 5000,
  maxTracesPerDay: 2000,
  seed: "1",
  evaluators: [{ name: "intent_resolution" }],
  projectEndpoint: "http://127.0.0.1:9/api/projects/test",
  judgeModel: "judge",
  judgeConcurrency: 4,
  storeContent: true,
  rowsPerRun: 100,
  runDeadlineHours: 6,
  traceSourceType: "azure_ai_trace_data_source",
  ...overrides,
});

/** What a trace source's `read` passes on, in the order of the ids. */
export async function readAll(source, scope, traceIds) {
  const read = [];
  await source.read(scope, traceIds, (interaction) => read.push(interaction));
  return read.sort((a, b) => traceIds.indexOf(a.traceId) - traceIds.indexOf(b.traceId));
}
