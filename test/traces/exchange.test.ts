// What the user asked and read, what the model saw, and what the agent may be blamed for.
import { describe, expect, test } from "vitest";
import { NOTHING_RETRIEVED, RETRIEVAL_NOT_RECORDED } from "../../src/model/interaction.ts";
import { brokenReason } from "../../src/traces/broken.ts";
import { assembleRequests } from "../../src/traces/requests.ts";
import { joinTurns } from "../../src/traces/transcript.ts";
import { assemble } from "./assemble.ts";
import {
  agentSpan,
  ANSWER,
  answeredSpan,
  aSpan,
  call,
  chatSpan,
  QUESTION,
  result,
  SUPPORT,
  text,
  toolSpan,
} from "./spans.ts";

const [ASKED, SAID] = [QUESTION.parts[0].content, ANSWER.parts[0].content];
const RULES = text("system", "Be brief.");
const [user, assistant] = ["user", "assistant"].map((role) => (content) => text(role, content));
const read = (...spans) => assemble(spans, SUPPORT);
const outline = (one) => brokenReason(one) ?? [one.userText, one.answer];

/** Model calls under an agent span that has no content, each as its input, its answer and any other fields. */
const calls = (...list) => [
  agentSpan({ to: 900_000 }),
  ...list.map(([input, answer, rest], i) =>
    chatSpan({
      n: 10 + i,
      from: 100 * i + 10,
      to: 100 * i + 50,
      input,
      output: answer && [assistant(answer)],
      ...rest,
    }),
  ),
];
const MAIN = [[RULES, QUESTION], SAID];

describe("the user's exchange", () => {
  test.each(
    Object.entries({
      "a title after it": [MAIN, [[user(`Name this chat: ${ASKED}`)], "Parcel 7"]],
      "a title under other instructions": [MAIN, [[text("system", "Name the chat."), QUESTION], "Parcel 7"]],
      "a title asked for at the end of its history": [
        MAIN,
        [[RULES, QUESTION, ANSWER, user("Name this chat")], "Parcel 7"],
      ],
      "a title before it": [[[user(`Name this chat: ${ASKED}`)], "Parcel 7"], MAIN],
      "a summary and suggestions": [
        MAIN,
        [[user(`Sum up. Q: ${ASKED} A: ${SAID}`)], "The customer asked about a parcel."],
        [[user(`Suggest questions after: ${SAID}`)], '["When does it arrive?"]'],
      ],
      "a guardrail after it": [MAIN, [[user(`Is this safe, or must we rewrite it? ${SAID}`)], "It is safe to send."]],
      "a summary in another language": [
        MAIN,
        [[user(`Summarise, and translate into German: ${SAID}`)], "Es ist unterwegs."],
      ],
      "a critic after it": [MAIN, [[user(`Give feedback on how to improve this reply: ${SAID}`)], "It sounds cold."]],
      "a check after it": [MAIN, [[user(`Check the facts, and say if we must rewrite it: ${SAID}`)], "They hold."]],
      "a note for a firm that refinances": [
        MAIN,
        [[text("system", "Write a case note for Acme Refinancing."), user(SAID)], "The customer asked about a parcel."],
      ],
      "a search for the next turn": [
        MAIN,
        [[text("system", "Rewrite as a search query."), QUESTION, assistant(SAID), user("Go.")], "Where is parcel 7?"],
      ],
      "a router before it": [[[text("system", "Pick a desk."), QUESTION], "parcels"], MAIN],
    }),
  )("is found beside %s", (_, list) => {
    expect(outline(read(...calls(...list)))).toEqual([ASKED, SAID]);
  });

  const [GERMAN, POLISHED] = ["Ja, es ist am Montag abgegangen.", "Yes, it left us on Monday!"];
  const TRANSLATION = [[user(`Translate into German: ${SAID}`)], GERMAN];

  test.each(
    Object.entries({
      "a translation": [GERMAN, TRANSLATION],
      "a translator's instructions": [GERMAN, [[text("system", "Übersetze ins Deutsche."), user(SAID)], GERMAN]],
      "nearly the same words": [POLISHED, [[user(`In our house style: ${SAID}`)], POLISHED]],
      "a review and a revision": [
        "Good news: your parcel is on its way.",
        [[user(`What is weak here? ${SAID}`)], "It sounds cold."],
        [[user(`Revise: ${SAID} Note: It sounds cold.`)], "Good news: your parcel is on its way."],
      ],
      "a revision by feedback": [GERMAN, [[user(`Revise by this feedback: use German. ${SAID}`)], GERMAN]],
      "two rewrites and a title": [
        GERMAN,
        [[user(`Polish: ${SAID}`)], POLISHED],
        [[user(`Translate: ${POLISHED}`)], GERMAN],
        [[user(`Name this chat: ${ASKED}`)], "Parcel 7"],
      ],
    }),
  )("ends on the text that the user read, after %s", (_, [answer, ...later]) => {
    const one = read(...calls(MAIN, ...later));
    expect([outline(one), one.response.length, one.context]).toEqual([[ASKED, answer], 1, undefined]);
  });

  test("keeps the request and the tools of a draft whose rewrite the agent's span records", () => {
    const [, ...inner] = calls(
      [[QUESTION, call("c1", "track", {}), result("c1", "left")], SAID],
      [[user(`Für Berlin: ${SAID}`)], GERMAN],
    );
    const one = read(agentSpan({ output: [assistant(GERMAN)] }), ...inner);
    expect([outline(one), one.toolCalls.length]).toEqual([[ASKED, GERMAN], 1]);
  });

  test("may end on a question before a summary", () => {
    const said = `${SAID} Anything else?`;
    const spans = calls([MAIN[0], said], [[user(`Sum up: ${said}`)], "The customer asked about a parcel."]);
    expect(outline(read(...spans))).toEqual([ASKED, said]);
  });

  test.each([
    "Did parcel 7 depart from Malmö?",
    "Did the parcel of 2.5 kg from example.com depart?",
    "Did parcel 7 depart from St. Gallen for the U.S. yet?",
  ])("is the later call where the first only rewrote the question as %s", (rewritten) => {
    expect(read(...calls([[QUESTION], rewritten], [[user(`Notes: none. ${rewritten}`)], SAID])).answer).toBe(SAID);
  });

  test("gives the model and the response id, and not the title's call", () => {
    const marks = (name) => ({ attributes: { "gen_ai.request.model": name, "gen_ai.response.id": name } });
    const one = read(...calls([...MAIN, marks("big")], [[user(`Name: ${ASKED}`)], "Parcel 7", marks("small")]));
    expect([one.dimensions.model, one.responseId]).toEqual(["big", "big"]);
  });

  test.each([
    ["mastra.agent_run", { input: ASKED, output: { text: SAID } }],
    ["langfuse.observation", { input: { args: ["u_1", ASKED] }, output: SAID }],
  ])("is what the outermost span says in %s", (prefix, { input, output }) => {
    const [, ...inner] = calls(
      [[user(`Draft a reply to ${ASKED}`)], "A draft."],
      [[user("Polish: A draft.")], "Better."],
    );
    const attributes = { [`${prefix}.input`]: input, [`${prefix}.output`]: output };
    expect(outline(read(agentSpan({ attributes }), ...inner))).toEqual([ASKED, SAID]);
  });

  test("is no argument that the model never saw, and no status that a function returns", () => {
    const attributes = { "traceloop.entity.input": { args: ["session 9"] }, "traceloop.entity.output": '"ok"' };
    expect(outline(read(agentSpan({ attributes }), calls(MAIN)[1]))).toEqual([ASKED, SAID]);
  });

  test.each([
    ['Thought: I must look.\nAction: track\nAction Input: {"parcel": 7}', "Observation: left Monday", "track"],
    [
      '<tool_call>{"name": "track", "arguments": {"parcel": 7}}</tool_call>',
      "<tool_response>left Monday</tool_response>",
      "track",
    ],
    ["```python\ntrack(7)\n```", "left Monday", "action"],
  ])("is not replaced by the output of %j", (action, output, name) => {
    const one = read(...calls([[QUESTION], action], [[QUESTION, assistant(action), user(output)], SAID]));
    expect(outline(one)).toEqual([ASKED, SAID]);
    expect(one.toolCalls).toMatchObject([{ name, result: expect.stringContaining("left Monday") }]);
  });

  test("is not replaced by the output of a tool that ran between two calls", () => {
    const spans = calls(
      [[QUESTION], "Let me look."],
      [[QUESTION, assistant("Let me look."), user("left Monday")], SAID],
    );
    const one = read(...spans, toolSpan({ from: 60, to: 70 }));
    expect([outline(one), one.toolCalls.length]).toEqual([[ASKED, SAID], 1]);
  });

  test("is not replaced by the reply to a call of the model's API", () => {
    const track = call("c1", "track", {});
    const one = read(
      ...calls([[QUESTION], undefined, { output: [track] }], [[QUESTION, track, user("left Monday")], SAID]),
    );
    expect([outline(one), one.toolCalls[0].result]).toEqual([[ASKED, SAID], "left Monday"]);
  });

  test("may begin with a word that labels a tool's output", () => {
    const input = [QUESTION, ANSWER, user("Observation: the box is wet.")];
    expect(read(answeredSpan({ input })).userText).toBe("Observation: the box is wet.");
  });

  test("may be plain text, unless that is a pointer", () => {
    expect(outline(read(agentSpan({ input: "Open today?", output: '{"open": true}' })))).toEqual([
      "Open today?",
      '{"open": true}',
    ]);
    expect(read(answeredSpan({ input: "Moved", attributes: { "_MS.GenAIContentId": "1" } })).withheld).toBe("pointer");
  });
});

describe("reasoning in the text", () => {
  const answerOf = (content) => read(answeredSpan({ output: [assistant(content)] }));

  test.each([
    `<think>\nTuesday? No.\n</think>\n\n${SAID}`,
    `<thinking>Use \`\`\`code\`\`\`?</thinking>${SAID}`,
    `Tuesday? No.\n</think>\n${SAID}`,
    `[THINK]Tuesday? No.[/THINK]${SAID}`,
    `<|channel|>analysis<|message|>Tuesday?<|end|><|start|>assistant<|channel|>final<|message|>${SAID}`,
    `Thought: I can answer now.\nAnswer: ${SAID}`,
    `I now know the final answer\nFinal Answer: ${SAID}`,
    `Thought: Look.\nAction: track\nAction Input: 7\nObservation: left\nThought: Done.\nFinal Answer: ${SAID}`,
  ])("is no part of the answer in %j", (content) => {
    expect(answerOf(content)).toMatchObject({ answer: SAID, obstacle: expect.any(String) });
  });

  test.each([
    "Some models write <think> and </think> around it.",
    "Like this:\n```\n<think>hm</think>\n```",
    "2 + 2 is 4.\nFinal Answer: 4",
    "[Thought] for the day: rest.",
  ])("is not seen in %j", (content) => expect(answerOf(content).answer).toBe(content));

  test("is no answer by itself", () => expect(outline(answerOf("<think>Parcel 7 might"))).toBe("no_answer"));
});

describe("context", () => {
  const [DEPOT, FERRY] = ["Parcel 7 left the depot on Monday.", "The ferry sails twice a day."];
  const retrieval = (attributes, rest = {}) =>
    aSpan({
      n: 5,
      parent: 1,
      from: 2,
      to: 5,
      attributes: { "gen_ai.operation.name": "retrieval", ...attributes },
      ...rest,
    });
  const found = (documents, rest?) => retrieval({ "gen_ai.retrieval.documents": documents }, rest);
  const contextOf = (...spans) => read(answeredSpan(), ...spans).context;

  test.each([
    [[{ id: "d7", content: DEPOT }], [`${DEPOT}\n(Source: d7)`]],
    [
      [DEPOT, DEPOT, { node: { text: FERRY } }],
      [DEPOT, FERRY],
    ],
    [[], [NOTHING_RETRIEVED]],
    [[{ id: "d7", score: 0.4 }], [RETRIEVAL_NOT_RECORDED]],
    ['[{"content": "Parcel 7 le', [RETRIEVAL_NOT_RECORDED]],
    [undefined, [RETRIEVAL_NOT_RECORDED]],
  ])("of a retrieval that gives %j is %j", (documents, context) =>
    expect(contextOf(found(documents))).toEqual(context),
  );

  test("holds only the passages that reached the model, and the rest of its prompt", () => {
    const chat = chatSpan({ input: [user(`Notes: ${DEPOT} Tier: gold. ${ASKED}`)], output: [ANSWER] });
    expect(contextOf(found([DEPOT, FERRY]), chat)).toEqual([DEPOT, "Notes: … Tier: gold. …"]);
  });

  test("may be added to the instructions, with no retrieval span", () => {
    const chat = chatSpan({ input: [text("system", `Be brief.\n${DEPOT}`), QUESTION], output: [ANSWER] });
    expect(read(answeredSpan({ input: [RULES, QUESTION] }), chat).context).toEqual([`Be brief.\n${DEPOT}`]);
  });

  test("is absent where the model saw only the messages, and holds no sub-agent's passages", () => {
    const depot = agentSpan({ agent: "depot", n: 3, parent: 1 });
    expect(
      contextOf(chatSpan({ input: [RULES, QUESTION], output: [ANSWER] }), depot, found([DEPOT], { parent: 3 })),
    ).toBeUndefined();
  });

  test("may be retrieved inside a tool", () => {
    expect(contextOf(toolSpan({ gave: DEPOT }), found([DEPOT], { parent: 9 }))).toEqual([DEPOT]);
  });
});

describe("the agent", () => {
  const ending = (parts, more = {}) =>
    read(answeredSpan({ output: [{ role: "assistant", parts: [...ANSWER.parts, ...parts], ...more }] }));
  const TRACK = call("c1", "track", {}).parts;

  test("has answered before a hosted tool's call, and not before one that it waits for", () => {
    expect(outline(ending(TRACK, { finish_reason: "stop" }))).toEqual([ASKED, SAID]);
    expect(outline(ending([{ type: "server_tool_call", name: "web_search" }]))).toEqual([ASKED, SAID]);
    expect(outline(ending(TRACK, { finish_reason: "tool_call" }))).toBe("no_answer");
  });

  test("is not blamed for an unrecorded output, unless a call failed", () => {
    expect(outline(read(...calls([[QUESTION]])))).toBe("no_content");
    expect(outline(read(...calls([[QUESTION], undefined, { failed: true }])))).toBe("no_answer");
  });

  test("ends well by handing over to a person", () => {
    const handOver = (response) => [call("h", "transfer_to_human", {}), result("h", response)];
    expect(brokenReason(read(answeredSpan({ output: handOver("Done") })))).toBeUndefined();
    expect(brokenReason(read(answeredSpan({ output: handOver("Error: nobody is in") })))).toBe("no_answer");
  });

  test("may greet and nudge in a conversation, but not speak alone", () => {
    const turns = [
      [[RULES], "Welcome."],
      [[assistant("Welcome."), QUESTION], SAID],
      [[assistant("Welcome."), QUESTION, ANSWER], "Still there?"],
    ].map(([input, answer], i) =>
      read(agentSpan({ trace: i + 1, from: i * 1000, input, output: [assistant(answer)] })),
    );
    const whole = joinTurns(turns, "c");
    expect(brokenReason(whole)).toBeUndefined();
    const said = [...whole.query, ...whole.response].flatMap(({ parts }) => parts.map((part) => part.text));
    expect(said).toEqual(["Welcome.", ASKED, SAID, "Still there?"]);
    expect(brokenReason(joinTurns(turns.slice(0, 1), "c"))).toBe("no_content");
  });
});

describe("one open agent span", () => {
  const readAll = (spans) => assembleRequests(spans, SUPPORT).map(({ interaction }) => interaction);
  const CRASH = [[RULES, user("Cancel it.")], undefined, { failed: true }];
  const FIRST = [[RULES, user("Open today?")], "Until six."];

  test("gives each of its requests, so that a crash among them counts", () => {
    const all = readAll(calls(FIRST, CRASH, MAIN));
    expect(all.map(outline)).toEqual([["Open today?", "Until six."], "agent_error", [ASKED, SAID]]);
    expect(new Set(all.map(({ key }) => key)).size).toBe(3);
    expect(all.at(-1).key).toBeUndefined();
  });

  test("hides no crash by naming its last request, or in an agent span inside it", () => {
    const [, ...inner] = calls(CRASH, MAIN);
    expect(readAll([answeredSpan(), ...inner]).map(outline)).toEqual(["agent_error", [ASKED, SAID]]);
    const nested = [
      agentSpan({ n: 2, parent: 1, from: 5, to: 9, input: CRASH[0], failed: true }),
      answeredSpan({ n: 3, parent: 1, from: 20, to: 30, input: MAIN[0] }),
    ];
    expect(readAll([agentSpan(), ...nested]).map(outline)).toEqual(["agent_error", [ASKED, SAID]]);
  });

  test("is one request if a failed call was tried again", () => {
    expect(readAll(calls([MAIN[0], undefined, { failed: true }], MAIN)).map(outline)).toEqual([[ASKED, SAID]]);
  });
});

describe("media", () => {
  const PNG = `iVBORw0KGgo${"AAb9+/".repeat(20)}`;
  const withResult = (value) => read(answeredSpan({ output: [call("c1", "snap", {}), result("c1", value), ANSWER] }));

  test.each([
    [{ content: [{ type: "image", mimeType: "image/png", data: PNG }, "label"] }, { content: ["[image]", "label"] }],
    [
      `![label](data:image/gif;base64,R0lGODlhAQABAAAAACw=) and more words to make it long`,
      "![label]([image]) and more words to make it long",
    ],
    [JSON.stringify({ scan: `JVBERi${"0xLjQK".repeat(20)}` }), '{"scan":"[file]"}'],
    [{ sound: "Zk9x".repeat(1000) }, { sound: "[file]" }],
    [
      { sha: "ab12".repeat(1000), token: "Zk9x".repeat(100) },
      { sha: "ab12".repeat(1000), token: "Zk9x".repeat(100) },
    ],
  ])("in a tool's result become placeholders (%#)", (given, expected) => {
    const { toolCalls, response } = withResult(given);
    expect([toolCalls[0].result, response[1].parts[0].result]).toEqual([expected, expected]);
  });

  test("of any size in a text or an argument leave the turn small", () => {
    const image = `data:image/png;base64,${PNG.repeat(60_000)}`;
    const one = read(
      answeredSpan({
        input: [user(`What is ${image}`)],
        output: [call("c", "ocr", { image }), result("c", "7"), ANSWER],
      }),
    );
    expect([one.userText, one.answer, one.toolCalls[0].arguments]).toEqual([
      "What is [image]",
      SAID,
      { image: "[image]" },
    ]);
  });
});
