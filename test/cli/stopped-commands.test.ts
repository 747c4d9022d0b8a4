// What becomes of the plan of a command that was stopped, when the next command is another one.
import { expect, test } from "vitest";
import { ServiceError } from "../../src/index.ts";
import { itemsKey } from "../../src/results/repository.ts";
import { DAY } from "../../src/util/time.ts";
import { rig, rows } from "./rig.ts";

const EVER = { from: "2000-01-01", to: "2027-01-01" };
const rubric = (name, criteria = `Be ${name}.`) => ({ type: "rubric", name, criteria });

function setUp() {
  const tools = rig({ judgeConcurrency: 1 });
  async function stopAfter(count, command) {
    tools.calls.length = 0;
    tools.model.intercept = () => {
      if (tools.calls.length > count) throw new ServiceError("setup", tools.calls.pop() && "The key is wrong.");
    };
    expect(await command()).toMatchObject([{ status: "failed" }]);
    tools.model.intercept = () => undefined;
  }
  const listOpen = () => [...tools.stores.state.documents.keys()].filter((key) => /^(plans|content)\//.test(key));
  return { ...tools, stopAfter, listOpen, traces: [tools.file(rows(10))] };
}

test.for([
  ["more evaluators", [rubric("kind")], [rubric("kind"), rubric("brief")], 20],
  ["fewer evaluators", [rubric("kind"), rubric("brief")], [rubric("kind")], 8 + 2],
  [
    "one of them changed",
    [rubric("kind"), rubric("brief")],
    [rubric("kind"), rubric("brief", "Be short.")],
    8 + 2 + 10,
  ],
])("a rejudge with %s takes over a stopped one's verdicts, and ends its plan", async ([, first, second, total]) => {
  const { spotcheck, traces, configure, stopAfter, calls, listOpen } = setUp();
  await spotcheck().run({ traces });
  configure({ evaluators: first });
  await stopAfter(8, () => spotcheck().rejudge(EVER));
  configure({ evaluators: second });
  expect(await spotcheck().rejudge(EVER)).toMatchObject([
    { status: "completed", evaluators: { kind: { passed: 10 } } },
  ]);
  expect([calls.length, listOpen()]).toEqual([total, []]);
});

test("a rejudge keeps no conversation in the state or in its items, and gives them all the same", async () => {
  const { spotcheck, traces, configure, stopAfter, stores } = setUp();
  const [original] = await spotcheck().run({ traces });
  configure({ evaluators: [rubric("kind")] });
  await stopAfter(8, () => spotcheck().rejudge(EVER));
  expect(JSON.stringify([...stores.state.documents])).not.toContain("Question");
  const [rejudged] = await spotcheck().rejudge(EVER);
  expect((await stores.results.read(itemsKey(rejudged))).text).not.toContain("Question");
  const readText = (summary) =>
    spotcheck().items(summary, ({ userText, answer, messages }) => [userText, answer, messages]);
  expect(await readText(rejudged)).toEqual(await readText(original));

  await stores.results.remove(itemsKey(original));
  expect(await spotcheck().items(rejudged, ({ results }) => results.kind.outcome)).toEqual(Array(10).fill("passed"));
});

test("after a week, any command stores what a stopped one had paid for, and removes its text from the state", async () => {
  const { spotcheck, traces, file, stopAfter, clock, listOpen, calls } = setUp();
  await stopAfter(8, () => spotcheck().run({ traces }));
  await spotcheck().run({ traces: [file(rows(1, {}, 20))] });
  expect(listOpen()).toHaveLength(2);
  clock.at += 8 * DAY;
  await spotcheck().run({ traces: [file(rows(1, {}, 30))] });
  expect([listOpen(), calls.length]).toEqual([[], 10]);
  expect(await spotcheck().run({ traces, retryFailed: true })).toMatchObject([{ status: "completed" }]);
  expect(calls).toHaveLength(12);
});
