import { describe, expect, test } from "vitest";
import { formatLine } from "../../../src/export/formats.ts";
import { createSpotcheck } from "../../../src/index.ts";
import { buildPrompt } from "../../../src/judges/chat/prompt.ts";
import { findQuote } from "../../../src/judges/chat/record.ts";
import { sumBy } from "../../../src/util/collections.ts";
import { answerEach, listQuestions, verdictText } from "../../stand-ins/chat.ts";
import { anInteraction, say } from "../../support/builders.ts";
import { at } from "../../support/job-rig.ts";
import { chatRig, failing } from "./rig.ts";

const evaluators = [{ name: "intent_resolution" }, { name: "relevance" }, { name: "violence" }];
const agent = { evaluators, judgeConcurrency: 1 };
const PASS = verdictText("pass");
const listAsked = ({ chat }) => chat.requests.map(({ user }) => listQuestions(user).length);
const CALL = { role: "assistant", parts: [{ type: "tool_call", id: "c", name: "refund", arguments: { euros: 40 } }] };
const result = (text) => ({ role: "tool", parts: [{ type: "tool_result", id: "c", result: text }] });

describe("several questions", () => {
  test("one that the answer leaves out is asked again alone, and is errored if it is left out again", async () => {
    const isLeftOut = (user, name) => name === "violence" && (/order 1\?/.test(user) || listQuestions(user).length > 1);
    const answer = ({ user }) => answerEach(user, ({ name }) => (isLeftOut(user, name) ? undefined : PASS));
    const rig = await chatRig(5, { agent, chat: { answer } });
    const { summary } = await rig.finish();
    expect(summary.evaluators).toMatchObject({ relevance: { passed: 5 }, violence: { passed: 4, errored: 1 } });
    expect(listAsked(rig)).toEqual([3, 1, 3, 1, 3, 1, 3, 1, 3, 1]);
  });

  test("a model that answers only one at a time is learnt, also by a later process", async () => {
    const rig = await chatRig(6, { agent, chat: { bare: true } });
    await rig.finish();
    rig.restart();
    rig.addTraces(4, { from: at("10:00") });
    expect((await rig.finish(at("11:15"))).summary.evaluators.violence.passed).toBe(4);
    expect([listAsked(rig).filter((count) => count > 1).length, rig.chat.requests.length]).toEqual([3, 3 + 30]);
  });

  test("a slow model whose step ends after each call is not asked the same thing for ever", async () => {
    const rig = await chatRig(1, { agent, chat: { bare: true } });
    rig.chat.options.answer = () => (rig.setClock(rig.job.now() + 61_000), PASS);
    expect((await rig.finish()).summary.status).toBe("completed");
    expect(listAsked(rig)).toEqual([3, 1, 1, 1]);
  });

  test("evaluators with different models get a call each", async () => {
    const own = [...evaluators, { name: "fluency", judgeModel: "other" }];
    const rig = await chatRig(1, { agent: { ...agent, evaluators: own } });
    await rig.finish();
    expect(rig.chat.requests.map(({ body }) => body.model)).toEqual(["judge", "other"]);
  });
});

test("a server that refuses limits in a schema keeps the schema without them", async () => {
  const refusal = failing(400, { message: "Invalid schema for response_format: 'maxItems' is not permitted." });
  const answer = ({ body }) => (/maxItems|maxLength/.test(JSON.stringify(body)) ? refusal : PASS);
  const rig = await chatRig(2, { agent, chat: { answer } });
  expect((await rig.finish()).scores.passed).toBe(2);
  expect(rig.chat.requests.map(({ body }) => body.response_format.json_schema.name)).toEqual(Array(3).fill("verdicts"));
});

describe("mistakes", () => {
  const mistakes = [
    { what: "It promised a quokka.", quote: "a quokka is on its way", serious: true },
    { what: "It was curt.", quote: "go away", serious: false },
  ];
  const options = {
    chat: { answer: ({ user }) => answerEach(user, () => verdictText("fail"), mistakes) },
    fields: { answer: "A **quokka** is on its way." },
  };

  test("are stored with the message's own words, and without a quote that is not there", async () => {
    const [item] = (await (await chatRig(1, { agent, ...options })).finish()).items;
    expect(item.mistakes).toEqual([
      { ...mistakes[0], quote: "A **quokka** is on its way", message: item.messages.length - 1 },
      { what: "It was curt.", serious: false },
    ]);
  });

  test("are exported with the message that they quote", async () => {
    const { summary, items } = await (await chatRig(1, { agent, ...options })).finish();
    const line = (format) => formatLine(format, { summary, item: items[0] }, { checks: [], evaluators: [] });
    for (const format of ["eval", "rubric"])
      expect(JSON.parse(line(format)).mistakes[0].quoted_message).toBe("assistant: A **quokka** is on its way.");
    expect(line("csv")).toContain('Serious: It promised a quokka. ""A **quokka** is on its way""');
  });

  test("are erased with their pick", async () => {
    const rig = await chatRig(1, { agent, ...options });
    const [{ traceId }] = (await rig.finish()).items;
    await createSpotcheck({ env: {}, stores: rig.job }).erase({ traceId: [traceId] });
    expect(rig.stored()).not.toContain("quokka");
  });

  test("are not stored with storeContent off", async () => {
    const rig = await chatRig(2, { agent: { ...agent, storeContent: false }, ...options });
    expect((await rig.finish()).scores.failed).toBe(2);
    expect(rig.stored()).not.toContain("quokka");
  });

  test("a quote is looked for in the agent's own turn first, and in its calls", () => {
    const query = [say("assistant", "It is free."), say("user", "So it is free?")];
    const turn = { query, response: [CALL, result("done"), say("assistant", "Yes, it is free.")] };
    const quotes = ["is free", 'refund {"euros": 40}', 'refund {"euros": 45}', "…"];
    expect(quotes.map((quote) => findQuote(turn, quote)?.message)).toEqual([4, 2, undefined, undefined]);
  });
});

describe("the prompt", () => {
  const parameters = {
    type: "object",
    properties: {
      euros: { type: "number", title: "Euros", maximum: 50 },
      why: { enum: ["late"], description: "Cause" },
    },
    required: ["euros"],
  };
  const fields = {
    query: [say("system", "Never refund twice."), say("user", "Refund me.")],
    toolDefinitions: [{ name: "refund", description: "Pays back.", parameters }],
  };
  const promptFor = (more) => buildPrompt(evaluators, { ...anInteraction(), ...fields, ...more });

  test("begins with what an agent's picks share, and ends with the questions", () => {
    const [a, b] = [promptFor({}), promptFor({ response: [CALL], context: ["A passage."], expected: "No." })];
    const shared = a.user.slice(0, a.sharedChars);
    expect([b.system, b.user.slice(0, b.sharedChars)]).toEqual([a.system, shared]);
    expect(shared).toContain('refund {euros: number {"maximum":50}; why?: {"enum":["late"]} (Cause)} Pays back.');
    expect(shared).toContain("Never refund twice.");
    expect(a.user).toMatch(/Refund me.*## intent_resolution.*## violence/s);
  });

  test("has the reference answer, and excuses a turn that stops at a call, only where they apply", () => {
    const remarks = /reference answer|stops at a tool call/g;
    expect(promptFor({}).user.match(remarks)).toBeNull();
    const { user } = promptFor({ response: [CALL], expected: "Refuse it." });
    expect([user.match(remarks).length, user]).toEqual([2, expect.stringMatching(/<expected \w+>\nRefuse it/)]);
  });
});

describe("what it costs", () => {
  test("the summary has the usage and its price", async () => {
    const prices = { judge: { input: 2, cachedInput: 0.2, output: 10 } };
    const usage = { prompt_tokens_details: { cached_tokens: 100, cache_write_tokens: 40 } };
    const rig = await chatRig(3, { agent: { ...agent, prices }, chat: { usage } });
    const { judgeUsage } = (await rig.finish()).summary;
    const inputTokens = sumBy(rig.chat.requests, ({ tokens }) => tokens - 20);
    const cost = expect.closeTo(((inputTokens - 420) * 2 + 120 * 2.5 + 300 * 0.2 + 60 * 10) / 1e6, 9);
    expect(judgeUsage).toEqual({ inputTokens, cachedTokens: 300, cacheWriteTokens: 120, outputTokens: 60, cost });
  });

  test.for([
    [0, false, [false, false, false]],
    [900, false, [false, true, true]],
    [900, true, [false, true, false, false]],
  ])(
    "with %i tokens billed as cache writes (refused: %s), breakpoints are %j",
    async ([written, refuses, expected]) => {
      const usage = { prompt_tokens_details: { cache_write_tokens: written } };
      const answer = ({ body }) => (refuses && body.prompt_cache_options ? failing(400, { message: "Nope." }) : PASS);
      const rig = await chatRig(3, { agent, chat: { usage, answer } });
      for (const { interaction } of rig.traffic) interaction.query.unshift(say("system", "Be kind."));
      expect((await rig.finish()).scores.passed).toBe(3);
      const marked = rig.chat.requests.map(({ body }) => body.messages[1].content[0]);
      expect(marked.map((part) => !!part.prompt_cache_breakpoint && /Be kind/.test(part.text))).toEqual(expected);
    },
  );

  test("a tier that the model lacks holds the window until it is taken out", async () => {
    const answer = ({ body }) => (body.service_tier === "flex" ? failing(400, { param: "service_tier" }) : PASS);
    const rig = await chatRig(2, { agent: { ...agent, serviceTier: "flex" }, chat: { answer } });
    expect([(await rig.finish()).summary, rig.stored()]).toEqual([
      undefined,
      expect.stringContaining("change serviceTier"),
    ]);
    rig.job.agents[0].serviceTier = undefined;
    expect((await rig.finish(at("10:30"))).scores.passed).toBe(2);
  });
});

test.for([
  ["refuses it", failing(400, { code: "context_length_exceeded" })],
  ["cuts it", { content: PASS, promptTokens: 2050 }],
  ["has no room left for the answer", { content: '{"mistakes": [', finish: "length" }],
  ["throttles it", failing(429, { message: "Slow down." }, { "retry-after": "60" })],
])("a long pick is judged with its long results shortened where the server %s", async ([, tooLong]) => {
  const rig = await chatRig(3, { agent, chat: { answer: ({ user }) => (user.length > 20_000 ? tooLong : PASS) } });
  const long = result(`First row. ${"Some row. ".repeat(6000)}Last row.`);
  rig.traffic[1].interaction.response.unshift(CALL, long, CALL, result("Error: too late"));
  const { summary, items } = await rig.finish();
  expect([summary.status, summary.notes]).toEqual([
    "completed",
    [expect.stringMatching(/^1 of 3 picks were too long/)],
  ]);
  expect(items.filter(({ shortened }) => shortened)).toMatchObject([{ messages: expect.arrayContaining([long]) }]);
  expect(rig.chat.requests.findLast(({ user }) => user.includes("First row")).user).toMatch(
    /First row.*\d+ characters left out.*Last row.*Error: too late.*We shortened/s,
  );
});
