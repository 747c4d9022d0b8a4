// Each scenario drives an empty deployment into a state that an upgrade may find. The same scenarios write a release's
// fixture and show that today's code still writes every key of it, so add new ones and leave these as they are.
import { join } from "node:path";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { agentSpan, call, otlpLines, result, T0, text, toolSpan, TRACK_TOOL } from "../traces/spans.ts";
import { HOUR, MINUTE, traceId, writeFile } from "./deployment.ts";

const DAY = 24 * HOUR;
const START = Date.parse("2026-12-01T00:00:00Z");
const TOPICS = "refund parcel invoice password voucher warranty address battery".split(" ");

/** The span of trace `n`, which began at `at`. */
export function aTurn(n, { at = START + HOUR, topic = TOPICS[n % 8], attributes = {}, ...rest } = {}) {
  return agentSpan({
    trace: n,
    from: at - T0,
    input: [text("user", `A question on my ${topic}`)],
    output: [text("assistant", "It is on its way.")],
    attributes: { "gen_ai.agent.id": "support:1", ...attributes },
    ...rest,
  });
}

const range = (length, first = 1) => Array.from({ length }, (_, i) => first + i);
const TWO_TURNS = [aTurn(1), aTurn(2)];
const CRASHED = { failed: true, output: undefined };

/** Four distinct turns that between them have every field of an interaction, then one broken in each way. */
const VARIED_TURNS = [
  aTurn(1, {
    input: [text("system", "Be brief."), text("user", "Has parcel 7 left Malmö?")],
    output: [call("c1", "track", { parcel: 7 }), result("c1", "left Monday"), text("assistant", "Yes, on Monday.")],
    attributes: {
      "gen_ai.tool.definitions": [TRACK_TOOL],
      "gen_ai.conversation.id": "conv_1",
      "gen_ai.response.id": "resp_1",
    },
  }),
  aTurn(2, { attributes: { "gen_ai.response.id": "resp_2" } }),
  aTurn(3),
  toolSpan({
    trace: 3,
    from: START + HOUR - T0 + 30,
    to: START + HOUR - T0 + 40,
    gave: "No such parcel",
    failed: true,
  }),
  aTurn(4, { attributes: { "gen_ai.agent.id": "support:2" } }),
  aTurn(20, CRASHED),
  aTurn(21, { input: undefined, output: undefined }),
  aTurn(22, { output: [call("c1", "track", { parcel: 7 }), result("c1", "left Monday")] }),
  aTurn(23, { output: '[{"role":"assistant","parts":[{"type":"text","content":"It is' }),
  aTurn(24, { output: [call("c1", "track", '{"parcel": '), text("assistant", "Sorry.")] }),
  aTurn(25, { input: "[REDACTED]" }),
  aTurn(26, { output: "[".repeat(120) + "]".repeat(120) }),
];

const EVERY_SETTING = {
  match: { id: "support:1", name: "support", attributes: { "gen_ai.agent.name": "support" } },
  appInsightsResourceId: "/subscriptions/s/resourceGroups/g/providers/Microsoft.Insights/components/c",
  floor: { clear: 0.9 },
  evaluators: [
    { type: "builtin", name: "clear", evaluator: "coherence", version: "3", threshold: 4, judgeModel: "large" },
    { name: "regex_match", parameters: { patterns: ["way"] } },
    { type: "registered", name: "house_style", inputs: ["query", "response"] },
    { type: "label_model", name: "tone", prompt: "Kind?", labels: ["kind", "rude"], passingLabels: ["kind"] },
    { type: "score_model", name: "brevity", prompt: "Short?", range: [0, 1], threshold: 0.5 },
    { type: "string_check", name: "says_way", input: "{{item.response}}", operation: "like", reference: "way" },
  ],
};

/** Windows are a day long, so that finishing the work does not bring new ones. The first is due. */
function setUp(deployment, agent = {}, spans = TWO_TURNS) {
  deployment.now = START + DAY + 15 * MINUTE;
  deployment.agent = { name: "support", lookbackHours: 24, evaluators: ["intent_resolution"], ...agent };
  deployment.addFile("traces.jsonl", otlpLines(spans));
}

/** Leaves the later release only what was stored: it cannot make up for a lost key by reading the traces again. */
const expireTraces = (deployment) => delete deployment.files["traces.jsonl"];

async function tickAndDeliver(deployment) {
  await deployment.tick();
  await deployment.deliverAll();
}

async function expectFailure(work) {
  const failed = await work.then(
    (outcome) => outcome?.code === 1,
    () => true,
  );
  if (!failed) throw new Error("This step of the scenario was meant to fail.");
}

async function interruptCommand(deployment, fault, ...args) {
  deployment.foundry.inject({ times: Infinity, ...fault });
  await expectFailure(deployment.run(...args));
  deployment.unfinishedCommand = args;
}

const writing = (prefix) => (path) => path.startsWith(prefix);
const POLLS_FORBIDDEN = { on: "getRun", status: 403 };
const LONG_THROTTLE = { on: "createRun", status: 429, headers: { "retry-after": "300" } };

const runningIn = (mode, agent, spans) => async (deployment) => {
  setUp(deployment, { mode, ...agent }, spans);
  await deployment.tick();
  expireTraces(deployment);
};

/** The first POST gets a 500, and the time has come for the second. */
async function postTwice(deployment) {
  deployment.foundry.inject({ on: "createRun", status: 500 });
  await runningIn("traces")(deployment);
  deployment.now += MINUTE;
}

/** The first POST becomes a run after all. */
function addLateDuplicate({ foundry: { runs } }) {
  runs.push({ ...runs[0], id: `evalrun_${"d".repeat(32)}`, status: "queued", items: [], polls: 0 });
}

/** Healthy for 30 hours, then bad in every way, then silent until the incidents are in the alerts' checkpoint. */
async function openEveryIncident(deployment) {
  const length = 3 * HOUR;
  const turns = range(13, 0).flatMap((window) =>
    range(12, 100 * (window + 1)).map((n) =>
      aTurn(n, { at: START + window * length, topic: `order ${n}`, ...(window >= 10 && n % 2 === 0 && CRASHED) }),
    ),
  );
  const evaluators = ["intent_resolution", "violence", "fluency", "coherence"];
  setUp(deployment, { mode: "inline", lookbackHours: 3, floor: 0.8, evaluators }, turns);
  // Two hundred windows on disk would be slow, and only the state is kept, as if old results had been deleted.
  const { results, state } = (deployment.stores = memoryStores());
  deployment.webhookIsDown = true;
  const { options } = deployment.foundry;
  const badly = ({ evaluator, traceId: id }) =>
    ({ fluency: "rejected", coherence: /[37]$/.test(id) || "rejected" })[evaluator] ?? "failed";
  for (const window of range(222, 0)) {
    deployment.now = START + (window + 1) * length + 15 * MINUTE;
    options.verdict = window < 10 ? () => "passed" : badly;
    options.failsRun = () => window === 13 && { code: "UserError", message: "The filter is not valid." };
    deployment.agent.mode = window === 13 ? "agent-filter" : "inline";
    await deployment.deliver({ queue: "windows", body: { format: 1, agent: "support", tries: 0 } });
    await deployment.deliverAll();
  }
  for (const [key, stored] of state.documents) writeFile(join(deployment.out, "state", key), stored.text);
  writeFile(join(deployment.out, "latest/support.json"), results.documents.get("latest/support.json").text);
  deployment.foundry.runs.length = 0;
  deployment.agent.lookbackHours = 24;
  expireTraces(deployment);
}

export const SCENARIOS = {
  async "planned-not-posted"(deployment) {
    setUp(deployment, { mode: "inline" }, VARIED_TURNS);
    await deployment.kill(writing("state/evals/"));
    expireTraces(deployment);
  },

  "running-traces": runningIn("traces", { maxTraces: 4, randomShare: 0.5 }, [
    ...VARIED_TURNS,
    ...range(2, 5).map((n) => aTurn(n)),
    ...range(12, 30).map((n) => aTurn(n, { topic: TOPICS[2] })),
  ]),
  "running-responses": runningIn("responses", {}, VARIED_TURNS.slice(0, 4)),
  "running-agent-filter": runningIn("agent-filter", { maxTraces: 2 }),
  "running-smart-filter": runningIn("smart-filter", { maxTraces: 15 }),

  async "running-with-every-setting"(deployment) {
    deployment.foundry.options.registered = ["house_style"];
    deployment.foundry.options.demandsDeploymentName = "eval";
    await runningIn("inline", EVERY_SETTING, [aTurn(2)])(deployment);
  },

  async "ended-not-published"(deployment) {
    setUp(deployment, { mode: "agent-filter", maxTraces: 2 });
    await deployment.tick();
    await deployment.kill(writing("state/alerts/"), deployment.deliverAll);
    // Only the plan still has the verdicts.
    deployment.foundry.deleteRun(deployment.foundry.runs[0].id);
  },

  async "unanswered-post-that-made-a-run"(deployment) {
    deployment.foundry.inject({ on: "createRun", answer: "lost" });
    await runningIn("traces")(deployment);
  },

  async "unanswered-post-that-made-no-run"(deployment) {
    deployment.foundry.inject({ on: "createRun", status: 500 });
    await runningIn("inline")(deployment);
  },

  async "published-and-watching-for-duplicates"(deployment) {
    await postTwice(deployment);
    await deployment.deliverAll();
    addLateDuplicate(deployment);
  },

  async "duplicate-cancelled-not-published"(deployment) {
    await postTwice(deployment);
    await deployment.deliverAll(1);
    addLateDuplicate(deployment);
    await deployment.kill(writing("state/alerts/"), deployment.deliverAll);
  },

  async "second-try"(deployment) {
    setUp(deployment, {}, [...TWO_TURNS, aTurn(3)]);
    deployment.foundry.options.verdict = (row) => row.traceId !== traceId(2) || "errored";
    deployment.foundry.options.dropsRow = (row) => row.traceId === traceId(3);
    await deployment.tick();
    await deployment.deliverAll(1);
    expireTraces(deployment);
  },

  async "second-try-over-the-cap"(deployment) {
    setUp(deployment, { maxTracesPerDay: 2 });
    deployment.foundry.options.traces = [];
    await deployment.tick();
    await deployment.kill(writing("state/alerts/"), deployment.deliverAll);
  },

  async "held-by-a-missing-role"(deployment) {
    setUp(deployment, { mode: "agent-filter", maxTraces: 2 });
    deployment.foundry.options.failsRun = () => ({ code: "ApplicationInsightsAccessDenied", message: "No access." });
    await tickAndDeliver(deployment);
    await deployment.tick();
  },

  async "run-deleted-and-message-poisoned"(deployment) {
    await runningIn("traces")(deployment);
    deployment.foundry.deleteRun(deployment.foundry.runs[0].id);
    await deployment.deliverAll(1);
    await deployment.deliver({ ...deployment.messages[0], queue: "poisonedPolls" });
    deployment.now += MINUTE;
  },

  async "throttled-with-store-content-off"(deployment) {
    setUp(deployment, { mode: "inline", storeContent: false });
    deployment.foundry.inject(LONG_THROTTLE);
    await deployment.tick();
  },

  async "listed-trace-ids"(deployment) {
    deployment.now = START + DAY;
    deployment.env = { SPOTCHECK_DEFAULTS: '{"evaluators":["intent_resolution"]}' };
    deployment.addFile("ids.txt", `${traceId(1)}\n${traceId(2)}\n`);
    await interruptCommand(deployment, POLLS_FORBIDDEN, "run", "--trace-ids", "ids.txt");
  },

  async "listed-broken-traces-from-files"(deployment) {
    setUp(deployment, {}, VARIED_TURNS.slice(-3, -1));
    deployment.addFile("ids.txt", `${traceId(24)}\n${traceId(25)}\n`);
    await interruptCommand(deployment, LONG_THROTTLE, "run", "--traces", "traces.jsonl", "--trace-ids", "ids.txt");
    // The timer finishes this one, from the stored content alone.
    deployment.unfinishedCommand = undefined;
    expireTraces(deployment);
  },

  async "results-without-a-judge"(deployment) {
    setUp(deployment, { maxPool: 1 });
    deployment.env = { AZURE_AI_PROJECT_ENDPOINT: "", AZURE_AI_MODEL_DEPLOYMENT_NAME: "" };
    const backfill = ["backfill", "--traces", "traces.jsonl", "--from", "2026-12-01", "--to", "2026-12-02"];
    await deployment.run(...backfill);
    // With a judge, the same command replaces the result.
    deployment.env = {};
    deployment.unfinishedCommand = backfill;
  },

  async "listed-response-ids"(deployment) {
    deployment.now = START + DAY;
    deployment.env = { SPOTCHECK_DEFAULTS: '{"evaluators":["intent_resolution"]}' };
    deployment.addFile("done.txt", "resp_3\n");
    deployment.addFile("ids.txt", "resp_1\nresp_2\n");
    await deployment.run("run", "--response-ids", "done.txt");
    await interruptCommand(deployment, LONG_THROTTLE, "run", "--response-ids", "ids.txt");
  },

  async "adhoc-from-files"(deployment) {
    setUp(deployment, { evaluators: ["violence"] });
    deployment.addFile("export.jsonl", deployment.files["traces.jsonl"]);
    expireTraces(deployment);
    await deployment.run("run", "--traces", "export.jsonl");
    await interruptCommand(deployment, POLLS_FORBIDDEN, "run", "--traces", "export.jsonl", "--seed", "2");
  },

  async "backfill-that-replaces-a-failed-run"(deployment) {
    setUp(deployment);
    deployment.now += DAY;
    const backfill = ["backfill", "--traces", "traces.jsonl", "--from", "2026-11-30", "--to", "2026-12-02"];
    deployment.foundry.options.verdict = () => "rejected";
    await expectFailure(deployment.run(...backfill));
    await interruptCommand(deployment, POLLS_FORBIDDEN, ...backfill, "--retry-failed");
  },

  async "results-of-every-status"(deployment) {
    const days = range(3).flatMap((day) => [1, 2].map((n) => aTurn(10 * day + 30 + n, { at: START + day * DAY })));
    const repeats = range(12, 100).map((n) => aTurn(n, { topic: TOPICS[2] }));
    setUp(deployment, { maxTraces: 4 }, [...VARIED_TURNS, aTurn(5), aTurn(6), ...repeats, ...days]);
    const { options } = deployment.foundry;
    options.traces = undefined;
    const steps = [
      () => (options.verdict = () => "failed"),
      () => (options.verdict = (row) => row.traceId === traceId(41) || "rejected"),
      () => (options.verdict = () => "rejected"),
      () => (deployment.agent.maxTracesPerDay = 0),
    ];
    for (const step of steps) {
      step();
      await tickAndDeliver(deployment);
      deployment.now += DAY;
    }
    deployment.foundry.runs.length = 0;
    expireTraces(deployment);
  },

  async "changed-grid-after-an-outage"(deployment) {
    const turns = range(3).map((n) => aTurn(n, { at: START + n * DAY + 13 * HOUR }));
    setUp(deployment, { lookbackHours: 12 }, turns);
    deployment.now += 12 * HOUR;
    await deployment.tick();
    deployment.agent.lookbackHours = 24;
    deployment.now = START + 4 * DAY + 15 * MINUTE;
    await deployment.tick();
  },

  async "window-to-be-tried-again"(deployment) {
    setUp(deployment);
    // A store on which every conditional write loses is a fault that passes.
    const { state } = deployment.stores;
    const write = async (key, ...rest) => (key.startsWith("plans/") ? undefined : state.write(key, ...rest));
    deployment.stores = { ...deployment.stores, state: { ...state, write } };
    await expectFailure(deployment.tick());
  },

  async "turn-that-did-not-fit-the-tick"(deployment) {
    setUp(deployment);
    await deployment.kill(writing("state/cuts/"));
    // Listing the open plans takes so long that no time is left for the agent.
    const { state } = deployment.stores;
    const list = (prefix) => ((deployment.now += 3 * MINUTE), state.list(prefix));
    deployment.stores = { ...deployment.stores, state: { ...state, list } };
    await deployment.tick();
  },

  async "died-while-sending-notices"(deployment) {
    const nextDay = [aTurn(3, { at: START + DAY })];
    setUp(deployment, { evaluators: ["violence"] }, [...TWO_TURNS, ...nextDay]);
    deployment.webhookIsDown = true;
    await tickAndDeliver(deployment);
    deployment.now += DAY;
    await deployment.tick();
    // The second write of the alerts' state claims the notices, and the third would mark the new one as logged.
    let writes = 0;
    await deployment.kill((path) => path.startsWith("state/alerts/") && ++writes === 3, deployment.deliverAll);
    expireTraces(deployment);
  },

  "every-incident-open": openEveryIncident,
};
