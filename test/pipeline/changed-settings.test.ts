import { expect, test } from "vitest";
import { compareText } from "../../src/util/collections.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { at, jobRig } from "../support/job-rig.ts";
import { anAgentSpan, startLogsSource } from "../traces/logs/support.ts";

const START = at("09:00");

/** A conversation of one turn every ten minutes, and a tick for each hour under the next of `settings`. */
async function tickThrough(settings, common = {}) {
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
        attributes: { "gen_ai.conversation.id": `c${i}` },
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
])("after %s, each conversation is judged once", async ([, settings, common, ended]) => {
  const { items } = await tickThrough(settings, common);
  expect(items.map((item) => item.traceId).sort(compareText)).toEqual(
    Array.from({ length: ended }, (_, i) => traceId(i + 1)),
  );
  expect(items.filter(({ results }) => results.task_completion.outcome !== "passed")).toEqual([]);
});

test("the first window after a change back to turns says what is in no window", async () => {
  const turns = { unit: "turn", mode: "inline" };
  const { summaries } = await tickThrough([{}, {}, turns, turns]);
  const note = expect.stringMatching(/went on after 2026-12-01T10:45:00.*in no window/);
  expect(summaries.map(({ notes }) => notes)).toEqual([[], [], [note], []]);
});
