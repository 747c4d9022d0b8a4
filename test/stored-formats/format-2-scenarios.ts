// The states in which format 2 was saved. They cover what it added to format 1: the chat judge, conversations, and all
// that is stored beside the runs. Only write-fixture.ts plays them; format-2.test.ts starts from what they left.
import { join } from "node:path";
import { answerEach, verdictText } from "../stand-ins/chat.ts";
import { INSTRUMENTATION_KEY } from "../stand-ins/ingestion.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { jsonLines, otlpLines, text } from "../traces/spans.ts";
import { carryOn, CHAT_URL, HOUR, MINUTE, traceId, writeFile } from "./deployment.ts";
import { aTurn } from "./scenarios.ts";

const DAY = 24 * HOUR;
const START = Date.parse("2026-12-01T00:00:00Z");
export const PERIOD = { from: "2026-12-01", to: "2026-12-04" };

const rubric = (name) => ({ type: "rubric", name, criteria: `The answer is ${name} throughout.` });
const [HELPFUL, POLITE, BRIEF] = ["helpful", "polite", "brief"].map(rubric);

/** The words by which trace `n` is found in a prompt, a stored file or a page. */
export const topicOf = (n) => `order ${n} of May`;

/** Each pair of an order and a rubric in a request to the chat judge, however many questions one call holds. */
function listQuestions({ body }) {
  const find = (pattern) => [...new Set(JSON.stringify(body).match(pattern))];
  return find(/order \d+ of May/g).flatMap((order) => find(/is \w+ throughout/g).map((one) => `${order} ${one}`));
}

export const EARLIER_REASON = "Judged before the upgrade.";
const LATER_REASON = "Judged after the upgrade.";

/** Fails the helpfulness of every even order. */
const judgeWith = (reason) => (call) =>
  answerEach(call.user, ({ text }) =>
    /order \d*[02468] of May/.test(call.user) && text.includes("is helpful")
      ? verdictText("fail", reason, "ignores the question")
      : verdictText("pass", reason),
  );

/** Carries on, and returns what was paid for meanwhile and every run that is then stored, with its picks. */
export async function finishAndListPayments(deployment) {
  const { chat, foundry } = deployment;
  const foundryRunsBefore = foundry.runs.length;
  chat.options.answer = judgeWith(LATER_REASON);
  await carryOn(deployment);
  const documents = deployment.documents();
  const spotcheck = await deployment.library();
  const reading = Object.keys(documents)
    .filter((path) => /^runs\/.*summary\.json$/.test(path))
    .sort()
    .map(async (path) => {
      const [{ run, status, window, traffic, funnel, feedback, evaluators }] = documents[path];
      const picks = (await spotcheck.items(documents[path][0])).map((item) => ({
        ...pick(item, "traceId", "traceIds", "pickedAs", "weight", "erased", "userText", "answer"),
        results: mapValues(item.results, (result) => pick(result, "outcome", "reason")),
      }));
      const counts = mapValues(evaluators, (one) => pick(one, "passed", "failed"));
      return { run, status, window, traffic, funnel, feedback, evaluators: counts, picks };
    });
  const runs = await Promise.all(reading);
  const questions = chat.requests.flatMap(listQuestions).sort();
  return JSON.parse(JSON.stringify({ questions, foundryRuns: foundry.runs.length - foundryRunsBefore, runs }));
}

const pick = (object, ...keys) => Object.fromEntries(keys.map((key) => [key, object[key]]));
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v)]));
const range = (length, first = 1) => Array.from({ length }, (_, i) => first + i);

export const anOrder = (n, { attributes = {}, ...rest } = {}) =>
  aTurn(n, { topic: topicOf(n), attributes: { "user.id": `user-${n}`, ...attributes }, ...rest });
const FOUR_ORDERS = range(4).map((n) => anOrder(n));

/** Three conversations of two turns, of which the last crashes. */
const CONVERSATIONS = range(6).map((n) =>
  anOrder(n, {
    at: START + HOUR + n * MINUTE,
    attributes: { "gen_ai.conversation.id": `conv_${Math.ceil(n / 2)}` },
    ...(n === 6 && { failed: true, output: undefined }),
  }),
);

/** Windows are a day long, so that finishing the work does not bring new ones. The first is due. */
function setUp(deployment, agent = {}, spans = FOUR_ORDERS) {
  const settings = { judge: "chat", judgeConcurrency: 1, stratify: false, evaluators: [HELPFUL, POLITE], ...agent };
  deployment.now = START + DAY + 15 * MINUTE;
  deployment.env = { SPOTCHECK_JUDGE_URL: CHAT_URL, SPOTCHECK_JUDGE_MODEL: "judge" };
  deployment.agent = { name: "support", lookbackHours: 24, ...settings };
  deployment.addFile("traces.jsonl", otlpLines(spans));
  deployment.chat.options.answer = judgeWith(EARLIER_REASON);
}

/** Plans the window. Its traces then expire, so a later release cannot make up for a lost key by reading them again. */
async function plan(deployment, agent, spans) {
  setUp(deployment, agent, spans);
  await deployment.tick();
  delete deployment.files["traces.jsonl"];
}

async function tickAndDeliver(deployment) {
  await deployment.tick();
  await deployment.deliverAll();
}

/** Lets the chat judge answer `calls` more calls, and refuse the rest. */
function refuseAfter({ chat }, calls, status, headers) {
  const [{ answer }, last] = [chat.options, chat.requests.length + calls];
  const refusal = { status, headers, body: { error: { message: "No." } } };
  chat.options.answer = (call) => (call.count > last ? refusal : answer(call));
}

async function judgeThreeCalls(deployment, agent, spans) {
  await plan(deployment, agent, spans);
  refuseAfter(deployment, 3, 500);
  await deployment.deliverAll(1);
}

const savesVerdicts = (count) => (path, stored) =>
  path.startsWith("state/plans/") && stored.split(EARLIER_REASON).length > count;

async function succeed(deployment, ...args) {
  const { code, output } = await deployment.run(...args);
  if (code !== 0) throw new Error(output);
}

function aRating(n, label, at, source = "end_user", more = {}) {
  const attributes = Object.entries({
    "gen_ai.evaluation.name": "helpful",
    "gen_ai.evaluation.score.label": label,
    "microsoft.gen_ai.human_evaluation.source": source,
    ...more,
  }).map(([key, stringValue]) => ({ key, value: { stringValue } }));
  const record = {
    eventName: "gen_ai.evaluation.result",
    traceId: traceId(n),
    timeUnixNano: `${at}000000`,
    attributes,
  };
  return { resourceLogs: [{ scopeLogs: [{ logRecords: [record] }] }] };
}

export const SCENARIOS = {
  "chat-not-begun": (deployment) => plan(deployment),
  "chat-part-judged": (deployment) => judgeThreeCalls(deployment),
  "chat-part-judged-without-content": async (deployment) => {
    setUp(deployment, { storeContent: false });
    refuseAfter(deployment, 3, 500);
    await deployment.tick();
    await deployment.deliverAll(1);
  },

  async "chat-leased"(deployment) {
    await plan(deployment);
    await deployment.kill(savesVerdicts(4), () => deployment.deliver(deployment.messages[0]));
  },

  async "chat-throttled"(deployment) {
    await plan(deployment);
    refuseAfter(deployment, 2, 429, { "retry-after": "300" });
    deployment.chat.options.refuses = ["temperature"];
    await deployment.deliverAll(1);
  },

  async "chat-held-by-a-wrong-key"(deployment) {
    await plan(deployment);
    refuseAfter(deployment, 0, 401);
    await deployment.deliverAll();
  },

  async "chat-capped"(deployment) {
    await plan(deployment, { maxTokensPerDay: 4700 });
    await deployment.kill((path) => path.startsWith("state/alerts/"), deployment.deliverAll);
  },

  async "chat-judged-not-published"(deployment) {
    await plan(deployment);
    await deployment.kill((path) => path.startsWith("state/alerts/"), deployment.deliverAll);
  },

  async "chat-with-an-erased-pick"(deployment) {
    await judgeThreeCalls(deployment);
    await succeed(deployment, "erase", "--user", "user-1", "--user", "user-4");
  },

  "conversations-part-judged": (deployment) => judgeThreeCalls(deployment, { unit: "conversation" }, CONVERSATIONS),
  "conversations-at-foundry": (deployment) =>
    plan(deployment, { unit: "conversation", judge: "foundry", evaluators: undefined }, CONVERSATIONS),

  /** The plan names an evaluator and a data source that Foundry has since retired, and the settings no longer do. */
  async "foundry-with-retired-names"(deployment) {
    const evaluators = ["intent_resolution", "quality_grader"];
    await plan(deployment, { judge: "foundry", mode: "smart-filter", maxTraces: 15, evaluators });
    deployment.agent.evaluators = ["intent_resolution"];
  },

  async "rejudge-killed"(deployment) {
    await plan(deployment, { evaluators: [HELPFUL] });
    await deployment.deliverAll();
    deployment.agent.evaluators = [HELPFUL, BRIEF];
    const rejudge = async () => (await deployment.library()).rejudge({ ...PERIOD, evaluator: ["brief"] });
    await deployment.kill(savesVerdicts(3), rejudge);
  },

  async "scores-unsent"(deployment) {
    await plan(deployment);
    deployment.webhookIsDown = true;
    deployment.env.SPOTCHECK_SCORES_CONNECTION_STRING = `InstrumentationKey=${INSTRUMENTATION_KEY};IngestionEndpoint=${deployment.webhookUrl}`;
    await deployment.deliverAll();
    delete deployment.env.SPOTCHECK_SCORES_CONNECTION_STRING;
  },

  /** A model needs 300 verdicts. Only the state of that first window is kept, as if its results had been deleted. */
  async "draw-ordered-by-a-risk-model"(deployment) {
    const nextDay = range(8, 401).map((n) => anOrder(n, { at: START + DAY + HOUR }));
    const spans = [...range(300).map((n) => anOrder(n)), ...nextDay];
    setUp(deployment, { stratify: true, maxTraces: 300, evaluators: [HELPFUL] }, spans);
    const [onDisk, inMemory] = [deployment.stores, memoryStores()];
    deployment.stores = inMemory;
    await tickAndDeliver(deployment);
    for (const [key, stored] of inMemory.state.documents) {
      if (!key.startsWith("memory/")) writeFile(join(deployment.out, "state", key), stored.text);
    }
    Object.assign(deployment, { stores: onDisk, now: deployment.now + DAY });
    Object.assign(deployment.agent, { maxTraces: 4, randomShare: 1 });
    await deployment.tick();
    delete deployment.files["traces.jsonl"];
  },

  /** Versions 1 and 2 for a day each, and everything that people then did with their picks. */
  async "two-days-of-use"(deployment) {
    const attributes = { "gen_ai.agent.id": "support:2" };
    const secondDay = range(4, 5).map((n) => anOrder(n, { at: START + DAY + HOUR, attributes }));
    const withAddress = anOrder(4, { input: [text("user", `Write to ann@example.com on my ${topicOf(4)}`)] });
    const spans = [...FOUR_ORDERS.slice(0, 3), withAddress, ...secondDay];
    setUp(deployment, { redact: true, evaluators: [HELPFUL] }, spans);
    const ratings = [
      aRating(1, "pass", START + 2 * HOUR),
      aRating(2, "fail", START + 2 * HOUR),
      aRating(1, "fail", START + DAY + HOUR),
      aRating(3, "fail", START + DAY + HOUR, "builder", { "gen_ai.evaluation.explanation": "It names no date." }),
    ];
    deployment.addFile("traces.jsonl", otlpLines(spans) + jsonLines(ratings));
    await tickAndDeliver(deployment);
    deployment.now += DAY;
    await tickAndDeliver(deployment);

    await succeed(deployment, "review", "--count", "8", "--file", deployment.pathOf("review.csv"));
    const labels = [
      { traceId: traceId(1), evaluator: "helpful", label: "pass" },
      { traceId: traceId(2), evaluator: "helpful", label: "pass", note: `It does answer on ${topicOf(2)}.` },
      { traceId: traceId(6), evaluator: "helpful", label: "fail" },
    ];
    deployment.addFile("labels.jsonl", jsonLines(labels));
    await succeed(deployment, "label", "--file", "labels.jsonl");
    deployment.agent.evaluators = [HELPFUL, BRIEF];
    await succeed(deployment, "rejudge", "--from", "2026-12-01", "--to", "2026-12-02");
    deployment.agent.evaluators = [HELPFUL];
    await succeed(deployment, "erase", "--user", "user-8");
    await succeed(deployment, "report");
    deployment.files = {};
  },

  /** Version 2 of a suite crashes on one of the four tasks, and each version ran the first task twice. */
  async "suites-and-a-trial"(deployment) {
    setUp(deployment, { evaluators: [HELPFUL], dimensions: { trial: "trial" } }, []);
    for (const version of [1, 2]) {
      const spans = [1, 2, 3, 4, 1].map((task, i) =>
        anOrder(10 * version + i, {
          topic: topicOf(task),
          attributes: { "gen_ai.agent.id": `support:${version}`, trial: i < 4 ? "first" : "second" },
          ...(version === 2 && task === 3 && { failed: true, output: undefined }),
        }),
      );
      deployment.addFile("suite.jsonl", otlpLines(spans));
      await succeed(deployment, "run", "--traces", "suite.jsonl", "--all");
      deployment.now += MINUTE;
    }
    // `lookbackHours` has no effect on a run from files, so this one's name is stored with an alias.
    deployment.addFile("trial.jsonl", otlpLines(range(3, 31).map((n) => anOrder(n, { at: START + 5 * HOUR }))));
    await succeed(deployment, "run", "--traces", "trial.jsonl", "--max-traces", "2");
    deployment.files = {};
  },
};
