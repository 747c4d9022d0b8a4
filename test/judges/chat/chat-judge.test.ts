import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { DEFAULT_EVALUATORS } from "../../../src/config/evaluator-schema.ts";
import { listModels } from "../../../src/judges/chat/client.ts";
import { createJudges } from "../../../src/judges/judges.ts";
import { chargeTokens } from "../../../src/pipeline/budget.ts";
import { handlePoll } from "../../../src/pipeline/poll.ts";
import { tick } from "../../../src/pipeline/tick.ts";
import { sumBy } from "../../../src/util/collections.ts";
import { lazyCredential } from "../../../src/util/credential.ts";
import { DAY, HOUR, SECOND } from "../../../src/util/time.ts";
import { startChat, verdictText } from "../../stand-ins/chat.ts";
import { audienceOf } from "../../stand-ins/token.ts";
import { say } from "../../support/builders.ts";
import { at } from "../../support/job-rig.ts";
import { chatRig, failing } from "./rig.ts";

const problem = async ({ job }) => JSON.parse((await job.state.read((await job.state.list("plans/"))[0])).text).problem;

describe("a window", () => {
  test("is judged on the queue, with one call for each pick, which leaves out a tool evaluator with no tool", async () => {
    const answer = ({ user }) =>
      /order [12]\?/.test(user) ? verdictText("fail", "No date.", "vague answer") : verdictText("pass");
    const rig = await chatRig(10, { agent: { evaluators: DEFAULT_EVALUATORS }, chat: { answer, delayMs: 30 } });
    await tick(rig.job);
    expect(rig.chat.requests).toEqual([]);
    const { summary, scores, items } = await rig.finish();

    expect([rig.chat.requests.length, rig.chat.load.peak, rig.foundry.requests]).toEqual([10, 4, []]);
    expect(summary).toMatchObject({
      status: "completed",
      tokens: sumBy(rig.chat.requests, ({ tokens }) => tokens),
      foundryRuns: [],
    });
    expect(scores).toMatchObject({ passed: 8, failed: 2, passRate: { estimate: 0.8 } });
    expect(summary.evaluators.tool_call_accuracy.skipped).toBe(10);
    expect(items[0].results.violence).toEqual({
      outcome: "failed",
      score: 0,
      reason: "No date.",
      kind: "vague answer",
    });
    expect(rig.chat.requests[0].headers.authorization).toBeUndefined();
    expect(rig.stateKeys("plans/")).toEqual([]);
  });

  test("can use both judges, and a rubric on either", async () => {
    const rubric = { type: "rubric", criteria: "Says {{nothing}} rude.", examples: [] };
    const evaluators = [
      { ...rubric, name: "here" },
      { ...rubric, name: "there", judge: "foundry" },
    ];
    const rig = await chatRig(3, {
      agent: { evaluators, maxTracesPerDay: 3, lookbackHours: 24 },
      fields: { from: at("00:00") - DAY },
    });
    const { summary } = await rig.finish();
    expect(summary.evaluators).toMatchObject({ here: { passed: 3 }, there: { passed: 3 } });
    expect(rig.chat.requests.map(({ user }) => user.includes("{{nothing}}"))).toEqual([true, true, true]);
    expect(rig.foundry.evals[0].testing_criteria).toMatchObject([
      { type: "label_model", name: "there", passing_labels: ["pass"] },
    ]);
  });

  test("with storeContent off stores neither reason nor kind", async () => {
    const answer = () => verdictText("fail", "It said quokka.", "quokka talk");
    const rig = await chatRig(3, { agent: { storeContent: false }, chat: { answer }, fields: { answer: "A quokka." } });
    expect((await rig.finish()).scores.failed).toBe(3);
    expect(rig.stored()).not.toContain("quokka");
  });

  test("goes in slices of a minute, each of which starts where the last ended", async () => {
    const rig = await chatRig(12, { agent: { judgeConcurrency: 1 } });
    rig.chat.options.answer = () => (rig.setClock(rig.job.now() + 14 * SECOND), verdictText("pass"));
    const messages = await rig.tickAndDrain();
    expect([messages.map(({ delayMs }) => delayMs), rig.chat.requests.length]).toEqual([[0, 0, 0], 12]);
  });

  test.for([10, 400])("of %i calls repeats a bounded number of them after a kill", async (calls) => {
    const rig = await chatRig(calls, { agent: { maxTraces: calls, maxTracesPerDay: 100_000, judgeConcurrency: 2 } });
    await tick(rig.job);
    // What a kill would lose is what the endpoint has been asked and the stored plan lacks.
    const unsaved = [];
    const [plan] = rig.stateKeys("plans/");
    rig.chat.options.answer = ({ count }) => {
      unsaved.push(count - (rig.job.state.documents.get(plan).text.split('"outcome"').length - 1));
      return verdictText("pass");
    };
    const write = rig.job.state.write.bind(rig.job.state);
    let saves = 0;
    rig.job.state.write = async (key, ...rest) => (key === plan && ++saves && (await sleep(20)), write(key, ...rest));
    expect((await rig.finish()).scores.passed).toBe(calls);
    expect(Math.max(...unsaved)).toBeLessThanOrEqual(2 * 2 + 0.04 * calls);
    expect(saves).toBeLessThan(60);
  });

  test("is judged once though its message is delivered to two workers at once", async () => {
    const rig = await chatRig(12, { chat: { delayMs: 10 } });
    await tick(rig.job);
    await Promise.all([1, 2].map(() => handlePoll(rig.job, rig.waiting[0].body)));
    expect([(await rig.finish()).scores.passed, rig.chat.requests.length]).toEqual([12, 12]);
  });
});

describe("an endpoint", () => {
  test("teaches once what it refuses, also to a later process", async () => {
    const rig = await chatRig(8, { chat: { refuses: ["json_schema", "json_object", "max_tokens", "temperature"] } });
    await rig.finish();
    rig.restart();
    rig.addTraces(8, { from: at("10:00") });
    expect((await rig.finish(at("11:15"))).scores.passed).toBe(8);
    expect(rig.chat.requests.map(({ status }) => status)).toEqual([...Array(4).fill(400), ...Array(16).fill(200)]);
    expect(Object.keys(rig.chat.requests.at(-1).body)).toEqual(["model", "messages", "max_completion_tokens"]);
  });

  const PASS = verdictText("pass");
  test.for([
    {
      content: [
        { type: "thinking", text: verdictText("fail") },
        { type: "text", text: PASS },
      ],
    },
    { content: JSON.parse(PASS) },
    { content: null, tool_calls: [{ function: { name: "verdict", arguments: PASS } }] },
    { content: "", reasoning_content: PASS },
  ])("that wraps its verdict as %j is understood", async (message) => {
    const rig = await chatRig(2, { chat: { answer: () => message } });
    expect([(await rig.finish()).scores.passed, rig.chat.requests.length]).toEqual([2, 2]);
  });

  const ALL_OPTIONS = { response_format: "json_schema", temperature: 0, max_tokens: 2048, messages: 2 };
  test.for([
    [(body) => body.response_format, { response_format: undefined }],
    [(body) => body.response_format?.json_schema, { response_format: "json_object" }],
    [(body) => "temperature" in body, { temperature: undefined }],
    [(body) => body.messages.length > 1, { messages: 1 }],
    [(body) => body.max_tokens, { max_tokens: undefined }],
    [(body) => body.response_format || "temperature" in body, { response_format: undefined, temperature: undefined }],
  ])("that refuses %s in words of its own loses only that option", async ([isRefused, changed]) => {
    const answer = ({ body }) => (isRefused(body) ? { status: 400, body: { detail: "Nope." } } : PASS);
    const rig = await chatRig(5, { agent: { judgeConcurrency: 1 }, chat: { answer } });
    expect((await rig.finish()).scores.passed).toBe(5);
    expect(rig.chat.requests.slice(-3).map(({ status }) => status)).toEqual([200, 200, 200]);
    const { response_format, temperature, max_tokens, messages } = rig.chat.requests.at(-1).body;
    expect({ response_format: response_format?.type, temperature, max_tokens, messages: messages.length }).toEqual(
      Object.assign({ ...ALL_OPTIONS }, changed),
    );
  });

  test.for(["The maximum context length leaves 600 tokens.", "`max_new_tokens` is at most 600 here.", "Nope."])(
    "that says %j of the output limit is asked with a lower one, for that pick alone",
    async (message) => {
      const isTooHigh = ({ user, body }) => user.includes("order 2?") && (body.max_tokens ?? Infinity) > 600;
      const answer = (call) => (isTooHigh(call) ? failing(400, { message }) : PASS);
      const rig = await chatRig(4, { agent: { judgeConcurrency: 1 }, chat: { answer } });
      expect((await rig.finish()).scores.passed).toBe(4);
      const answered = rig.chat.requests.filter(({ status }) => status === 200);
      expect(answered.map(({ body }) => body.max_tokens).sort((a, b) => a - b)).toEqual([512, 2048, 2048, 2048]);
    },
  );

  test("with a wrong key costs one call, keeps the window until the key is right, and never stores it", async () => {
    const rig = await chatRig(20, { chat: { key: "sk-right" }, key: "sk-wrong" });
    expect([(await rig.finish()).summary, rig.chat.requests.length]).toEqual([undefined, 1]);
    expect(await problem(rig)).toContain("SPOTCHECK_JUDGE_KEY");
    expect(rig.stored()).not.toContain("sk-");
    rig.restart("sk-right");
    expect((await rig.finish(at("10:30"))).scores.passed).toBe(20);
  });

  test.for([
    [failing(429, { code: "insufficient_quota", message: "Check your plan." }), /quota or credit is spent/],
    [failing(402, { message: "No credit." }), /quota or credit is spent/],
    [failing(400, { message: "Your credit balance is too low to access the API." }), /quota or credit is spent/],
    [{ status: 400, body: [{ error: { code: 400, message: "API key not valid." } }] }, /SPOTCHECK_JUDGE_KEY/],
    [{ status: 200, body: "<html>" }, /SPOTCHECK_JUDGE_URL/],
    [{ status: 307, body: {}, headers: { location: "/elsewhere" } }, /SPOTCHECK_JUDGE_URL/],
  ])("that answers %j holds the window after one call", async ([answer, cause]) => {
    const rig = await chatRig(9, { chat: { answer: () => answer } });
    expect([(await rig.finish()).summary, rig.chat.requests.length]).toEqual([undefined, 1]);
    expect(await problem(rig)).toMatch(cause);
  });

  test("that does not know the model is tried again with the model that is set then", async () => {
    const rig = await chatRig(2, {
      agent: { chatModel: "jugde", evaluators: DEFAULT_EVALUATORS.toReversed().slice(1) },
    });
    await rig.finish();
    expect(await problem(rig)).toContain("SPOTCHECK_JUDGE_MODEL");
    rig.job.agents[0].chatModel = "judge";
    expect((await rig.finish(at("10:30"))).scores.passed).toBe(2);
  });

  test.for([1, 5])("is left alone for its Retry-After, met at call %i, even by a new tick", async (limited) => {
    const limit = failing(429, { message: "You exceeded your current quota" }, { "retry-after": "300" });
    const rig = await chatRig(9, {
      agent: { judgeConcurrency: 1 },
      chat: { answer: ({ count }) => (count === limited ? limit : verdictText("pass")) },
    });
    await tick(rig.job);
    await rig.drain(1);
    rig.restart();
    rig.setClock(at("10:19"));
    await tick(rig.job);
    await rig.drain(1);
    expect(rig.chat.requests).toHaveLength(limited);
    expect([(await rig.finish()).scores.passed, rig.chat.requests.length]).toEqual([9, 10]);
  });

  test.for([
    [failing(400, { code: "content_filter", message: "Blocked: order 2" }), /content filter/, 1],
    [{ content: "", finish: "content_filter" }, /content filter/, 1],
    [failing(400, { code: "context_length_exceeded", message: "max_tokens plus order 2" }), /too long/, 4],
    [failing(500, { type: "exceed_context_size_error", message: "order 2" }), /too long/, 4],
    [{ status: 400, body: { message: "The maximum context length is 8" } }, /too long/, 4],
    [{ content: verdictText("pass"), promptTokens: 512 }, /too long.*cut the prompt/, 2],
    [failing(429, { code: "rate_limit_exceeded", message: "Request too large for order 2" }), /too long/, 4],
    [failing(429, { message: "Token rate limit: order 2" }, { "retry-after": "60" }), /exceed its quota/, 4],
    [failing(400, { message: "order 2" }), /HTTP 400/, 3 * 9],
    [{ refusal: "No: order 2" }, /refused/, 1],
    ["It is good.", /no clear verdict/, 1],
    [{ content: "", finish: "length" }, /limit of tokens/, 2],
    [failing(500, { message: "order 2" }), /HTTP 500/, 3],
    [{ status: 200, body: { error: { code: 502, message: "order 2" } } }, /HTTP 502/, 3],
  ])("that answers %j for one pick errors that one alone", async ([bad, cause, calls]) => {
    const answer = ({ user }) => (user.includes("order 2?") ? bad : verdictText("pass"));
    const rig = await chatRig(6, { agent: { judgeConcurrency: 1 }, chat: { answer } });
    rig.traffic[1].interaction.response = [say("assistant", "So it goes. ".repeat(300))];
    const { summary, scores } = await rig.finish();
    expect(scores).toMatchObject({ passed: 5, failed: 0, errored: 1, cause: expect.stringMatching(cause) });
    const forPicks = rig.chat.requests.filter(({ user }) => user.includes("order"));
    expect([summary.status, forPicks.length]).toEqual(["partial", 5 + calls]);
    expect(rig.chat.requests.length - forPicks.length, "test prompts").toBeLessThan(calls);
    expect(JSON.stringify(summary)).not.toContain("order 2");
  });

  test("that fails picks for several reasons has each counted in the note", async () => {
    const answer = ({ user }) => (/order [12]\?/.test(user) ? failing(400, { code: "content_filter" }) : "It is good.");
    const { summary } = await (await chatRig(5, { chat: { answer } })).finish();
    expect(summary.notes).toEqual([expect.stringMatching(/5 errored.*3 of them: .*no clear.*2 of them: .*filter/)]);
  });

  test("that refuses the higher limit, or quotes a field's name from the conversation, fails that call alone", async () => {
    function answer({ body, count }) {
      if ((body.max_tokens ?? body.max_completion_tokens) > 3000)
        return failing(400, { message: "Too much for: What is the temperature?" });
      return count === 1 ? { content: "", finish: "length" } : verdictText("pass");
    }
    const rig = await chatRig(5, { agent: { judgeConcurrency: 1 }, chat: { answer } });
    expect((await rig.finish()).scores).toMatchObject({ passed: 4, errored: 1 });
    expect(rig.chat.requests.at(-1).body.temperature).toBe(0);
  });

  test("whose model reasons past the first limit is given a higher one from then on", async () => {
    const answer = ({ body }) => (body.max_tokens > 3000 ? verdictText("pass") : { content: "", finish: "length" });
    const rig = await chatRig(5, { agent: { judgeConcurrency: 1 }, chat: { answer } });
    expect([(await rig.finish()).scores.passed, rig.chat.requests.length]).toEqual([5, 6]);
  });

  test.for([
    ["https://shop.openai.azure.com/openai/v1", undefined, undefined, "https://ai.azure.com"],
    ["https://shop.services.ai.azure.com/openai/v1", "k", "k", undefined],
    ["https://openai.azure.com.example/v1", undefined, undefined, undefined],
    ["http://shop.openai.azure.com/openai/v1", undefined, undefined, undefined],
  ])("at %s with the key %s gets the api-key %s and a token for %s", async ([url, key, apiKey, audience]) => {
    const chat = await startChat();
    const realFetch = fetch;
    vi.stubGlobal("fetch", (_url, init) => realFetch(`${chat.url}/models`, init));
    onTestFinished(() => (vi.unstubAllGlobals(), chat.close()));
    await listModels({ url, model: "judge", key, credential: lazyCredential(process.env) });
    expect([chat.requests[0].headers["api-key"], audienceOf(chat.requests[0])]).toEqual([apiKey, audience]);
  });

  test("other than the one that the key was set for does not get it", async () => {
    const rig = await chatRig(1);
    rig.job.judges = createJudges({ state: rig.job.state, judgeKey: { url: "https://example.com/v1", key: "sk-1" } });
    await rig.finish();
    expect(rig.chat.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });
});

describe("the daily caps", () => {
  test("maxTokensPerDay holds over windows and calls in flight, is used nearly whole, and starts afresh each day", async () => {
    const rig = await chatRig(50, { agent: { maxTokensPerDay: 20_000, judgeConcurrency: 8 } });
    const first = await rig.finish();
    expect(first.summary.tokens).toSatisfy((tokens) => tokens > 15_000 && tokens <= 20_000);
    expect(first.scores).toMatchObject({ passed: rig.chat.requests.length, missing: 50 - rig.chat.requests.length });
    expect(first.summary.notes.join()).toContain("maxTokensPerDay (20000) left no room");

    rig.addTraces(5, { from: at("10:00") });
    expect((await rig.finish(at("11:15"))).summary).toMatchObject({ status: "skipped", tokens: 0 });
    rig.addTraces(5, { from: at("10:00") + DAY });
    expect((await rig.finish(at("11:15") + DAY)).scores.passed).toBe(5);
  });

  test.for([
    ["the whole cap", 300_000],
    ["what is left of it", 195_000],
  ])("a pick that is longer than %s is errored, and the others are judged", async ([_what, bytes]) => {
    const rig = await chatRig(20, { agent: { maxTokensPerDay: 200_000 } });
    rig.traffic[3].interaction.response = [say("assistant", "So it goes. ".repeat(bytes / 12))];
    await chargeTokens(rig.job, rig.job.agents[0], { key: "other", day: at("00:00"), tokens: 5000, final: true });
    const { scores } = await rig.finish();
    expect(scores).toMatchObject({ passed: 19, errored: 1, missing: 0, cause: expect.stringContaining("too long") });
  });

  test("maxTokensPerDay is not reached by what another window has only reserved", async () => {
    const rig = await chatRig(3, { agent: { maxTokensPerDay: 20_000 } });
    const other = { key: "other", day: at("00:00"), tokens: 19_000 };
    await chargeTokens(rig.job, rig.job.agents[0], other);
    await tick(rig.job);
    await rig.drain(2);
    await chargeTokens(rig.job, rig.job.agents[0], { ...other, tokens: 5000, final: true });
    expect((await rig.finish()).scores.passed).toBe(3);
  });

  /** The day's last window gets all that is left of a cap that allows two picks an hour. */
  async function planBeforeMidnight(chat?) {
    const rig = await chatRig(10, {
      agent: { maxTracesPerDay: 48, judgeConcurrency: 1 },
      fields: { from: at("22:00") },
      chat,
    });
    rig.setClock(at("23:59"));
    await tick(rig.job);
    return rig;
  }

  test.for([0, 3])("a plan with %i verdicts at midnight is judged whole, from the new day's cap", async (before) => {
    const passMidnight = () => rig.setClock(at("00:00") + DAY + (before > 0 ? 3 * HOUR : 0));
    const answer = () => (rig.chat.requests.length === before && passMidnight(), verdictText("pass"));
    const rig = await planBeforeMidnight({ answer });
    if (before === 0) passMidnight();
    await rig.drain();
    expect((await rig.summaries())[0].evaluators.intent_resolution).toMatchObject({ passed: 10, missing: 0 });
    const ledger = JSON.parse((await rig.job.state.read(rig.stateKeys("spending/")[0])).text);
    expect(ledger).toMatchObject({ day: at("00:00") + DAY, charges: [{ traces: 10 - before }] });
  });

  test("a plan that lay idle overnight gets only what the new day's live windows leave", async () => {
    const rig = await planBeforeMidnight();
    rig.setClock(at("03:00") + DAY);
    await rig.drain();
    expect([(await rig.summaries())[0].status, rig.chat.requests]).toEqual(["skipped", []]);
  });

  test("maxTracesPerDay holds for a plan that waited while it was lowered", async () => {
    const rig = await chatRig(5);
    await tick(rig.job);
    rig.job.agents[0].maxTracesPerDay = 0;
    expect([(await rig.finish()).summary.status, rig.chat.requests]).toEqual(["skipped", []]);
  });
});
