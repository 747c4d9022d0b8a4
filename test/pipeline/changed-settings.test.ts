import { expect, test } from "vitest";
import { compareText } from "../../src/util/collections.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { at, jobRig } from "../support/job-rig.ts";
import { anAgentSpan, startLogsSource } from "../traces/logs/support.ts";

const START = at("09:00");

/** A turn every ten minutes, by default each a conversation, and a tick for each hour under the next of `settings`. */
async function tickThrough(settings, common = {}, getConversation = (i) => i) {
  const rig = await jobRig({
    agent: {
      unit: "conversation",
      idleMinutes: 15,
      evaluators: [{ name: "task_completion" }],
      readFeedback: false,
      ...common,
    },
  });
  const { api, source } = await startLogsSource({ queriesPer30Seconds: Infinity });
  api.addSpans(
    Array.from({ length: 6 * settings.length }, (_, i) =>
      anAgentSpan({
        n: i + 1,
        start: START + (2 + 10 * i) * MINUTE,
        attributes: { "gen_ai.conversation.id": `c${getConversation(i)}` },
      }),
    ),
  );
  rig.job.traceSource = () => source;
  const [agent] = rig.job.agents;
  for (const [hour, own] of settings.entries()) {
    rig.job.agents = [{ ...agent, ...own }];
    await rig.tickAndDrain(START + (hour + 1) * HOUR + 15 * MINUTE);
  }
  const summaries = await rig.summaries();
  const items = (await Promise.all(summaries.map(rig.itemsOf))).flat();
  return { summaries, items };
}

const idle = (...minutes) => minutes.map((idleMinutes) => ({ idleMinutes }));

test.for([
  ["a longer idleMinutes", idle(15, 45, 45), {}, 14],
  ["a shorter idleMinutes", idle(45, 15, 15), {}, 17],
  ["an idleMinutes of several windows, and back", idle(15, 150, 150, 150, 15), {}, 29],
  ["a shorter idleMinutes, with picks that are read again", idle(45, 15), { storeContent: false }, 11],
  ["a shorter idleMinutes, with no horizon", idle(45, 15), { horizonHours: 0 }, 11],
  ["a change from turns to conversations", [{ unit: "turn", mode: "inline" }, {}, {}], {}, 17],
  ["that change with no horizon", [{ unit: "turn", mode: "inline" }, {}], { horizonHours: 0 }, 11],
])("after %s, each conversation is judged once", async ([, settings, common, ended]) => {
  const { items } = await tickThrough(settings, common);
  expect(items.map((item) => item.traceId).sort(compareText)).toEqual(
    Array.from({ length: ended }, (_, i) => traceId(i + 1)),
  );
  expect(items.filter(({ results }) => results.task_completion.outcome !== "passed")).toEqual([]);
});

const TURNS = { unit: "turn", mode: "inline" };
const listJudged = (items) => items.flatMap((item) => item.traceIds ?? item.traceId).sort(compareText);
const firstTraces = (length) => Array.from({ length }, (_, i) => traceId(i + 1));

test.for([{}, { storeContent: false, horizonHours: 0 }])(
  "after a change back to turns with %j, each turn of a conversation under way is judged once",
  async (common) => {
    // The second conversation runs from 09:42 to 11:32, and the third is the turn at 10:52 alone.
    const getConversation = (i) => (i < 4 ? 1 : i === 11 ? 3 : i < 16 ? 2 : i);
    const settings = [{ idleMinutes: 25 }, { idleMinutes: 25 }, TURNS, TURNS];
    const { summaries, items } = await tickThrough(settings, common, getConversation);
    expect(listJudged(items)).toEqual(firstTraces(24));
    expect(summaries.map(({ traffic }) => traffic)).toEqual([1, 0, 14, 6]);
    expect(items.filter(({ results }) => results.task_completion.outcome !== "passed")).toEqual([]);
  },
);

test("the turns that are taken over are thinned like the window's own", async () => {
  const { summaries } = await tickThrough([{ idleMinutes: 40 }, { ...TURNS, maxPool: 3 }]);
  expect(summaries[1].funnel).toMatchObject({ found: 10, thinned: 5 });
});

// Each conversation has two turns, half an hour apart.
test.for([
  ["shorter", idle(45, 15, 15)],
  ["longer", idle(15, 45, 15)],
])("after a %s idleMinutes, each turn is judged once", async ([, settings]) => {
  const { items } = await tickThrough(settings, {}, (i) => `${Math.floor(i / 6)} ${i % 3}`);
  expect(listJudged(items)).toEqual(firstTraces(17));
});
