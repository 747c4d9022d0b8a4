import { expect, test } from "vitest";
import { sumBy } from "../../../src/util/collections.ts";
import { verdictText } from "../../stand-ins/chat.ts";
import { say } from "../../support/builders.ts";
import { chatRig } from "./rig.ts";

/** A piece of text, and the characters that a token holds of it. */
const TEXTS = {
  English: ["The parcel left our depot on Monday and should arrive soon. ", 4.5],
  Chinese: ["我的包裹星期五能不能送到这个地址", 1.4],
  JSON: ['{"id":1234567890,"state":"sent"},', 2.6],
};

/** Judges picks of about these numbers of tokens. The server reports `report` of a prompt's true count. */
async function judgeSizes(sizes, language, report, agent = {}) {
  const [text, charsPerToken] = TEXTS[language];
  const countTokens = ({ system, user }) => {
    const own = (user.split(text).length - 1) * text.length;
    return Math.ceil(own / charsPerToken + (system.length + user.length - own) / 4.5);
  };
  const answer = (call) => ({ content: verdictText("pass"), promptTokens: report(countTokens(call)) });
  const rig = await chatRig(sizes.length, { agent, chat: { answer } });
  for (const [i, size] of sizes.entries())
    rig.traffic[i].interaction.response = [say("assistant", text.repeat(((size - 400) * charsPerToken) / text.length))];
  const { items, summary } = await rig.finish();
  const outcomes = items
    .sort((a, b) => a.traceId.localeCompare(b.traceId))
    .map(({ results }) => results.intent_resolution.outcome);
  return { outcomes, summary, requests: rig.chat.requests };
}

const keepsHalf = (tokens) => (tokens > 4096 ? 2050 : tokens);

test.for(Object.keys(TEXTS))("a server that keeps half its context is caught on %s", async (language) => {
  const { outcomes, summary, requests } = await judgeSizes([900, 4300, 3800, 9000, 4400], language, keepsHalf, {
    judgeConcurrency: 1,
  });
  expect(outcomes).toEqual(["passed", "errored", "passed", "errored", "errored"]);
  expect([requests.length, summary.tokens]).toEqual([6, sumBy(requests, ({ tokens }) => tokens)]);
});

test("it is caught though it cuts every prompt", async () => {
  expect((await judgeSizes([4300, 4500, 5000], "English", keepsHalf)).outcomes).toEqual(Array(3).fill("errored"));
});

test("an older one, which keeps its whole context, is caught too", async () => {
  const { outcomes } = await judgeSizes([3000, 5000, 9000], "English", (tokens) => Math.min(tokens, 4096));
  expect(outcomes).toEqual(["passed", "errored", "errored"]);
});

test.for([2047, 2048, 2050])("a whole prompt of exactly %i tokens keeps its verdict, for one call", async (count) => {
  const exact = (tokens) => (tokens > 1900 ? count : tokens);
  const { outcomes, requests } = await judgeSizes([900, 1200, 2080], "English", exact);
  expect([outcomes, requests.length]).toEqual([Array(3).fill("passed"), 3]);
});

test("a count that is low but grows with the prompt is no cut", async () => {
  const { outcomes } = await judgeSizes([3000, 5000, 9000], "English", (tokens) => Math.ceil(tokens / 2));
  expect(outcomes).toEqual(Array(3).fill("passed"));
});
