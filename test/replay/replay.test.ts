import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { estimateChange } from "../../src/replay/changes.ts";
import { seededNumbers } from "../../src/sampling/random.ts";
import { rows } from "../cli/rig.ts";
import { aCase, calls, conversation, readLines, replayRig, returns, says, user } from "./support.ts";

const range = (length) => Array.from({ length }, (_, i) => i + 1);
const listResults = (messages) => messages.filter(({ role }) => role === "tool").map(({ content }) => content);
const readOrder = (messages) => Number(/\d+/.exec(messages.findLast(({ role }) => role === "user").content)[0]);

describe("tool calls", () => {
  /** Replays one case with a target that makes these calls in turn, and then answers. */
  async function play(made, fields = {}) {
    const { replay, target, spotcheck, calls: judged } = await replayRig();
    const one = aCase(1, fields);
    target.reply = (messages) => made[listResults(messages).length - listResults(one.messages).length] ?? says("Done.");
    const summary = await replay([one]);
    const [item] = await spotcheck().items(summary);
    const results = item?.messages.flatMap(({ parts }) => parts.flatMap(({ result }) => result ?? []));
    return { summary, item, results, judged };
  }
  const poll = calls("poll", {});
  const polled = { tool_results: ["busy", "ready"].map((result) => ({ name: "poll", arguments: {}, result })) };

  test("are matched whatever the order, the spacing and the nulls of their arguments", async () => {
    const { summary, results } = await play([calls("find_order", '{ "note": null, "detail": true, "order": 1.0 }')]);
    expect([summary.diverged, results]).toEqual([0, ["shipped"]]);
  });

  test("that repeat get their results in order", async () => {
    expect(await play([poll, poll], polled)).toMatchObject({ summary: { diverged: 0 }, results: ["busy", "ready"] });
  });

  test("of an earlier turn get that turn's result", async () => {
    const messages = [user("A"), poll, returns("old"), says("B"), user("C")];
    expect(await play([poll], { messages })).toMatchObject({ summary: { diverged: 0 }, results: ["old", "old"] });
  });

  test("that were not recorded end the case, which is judged up to that call", async () => {
    const { summary, item, judged } = await play([calls("cancel_order", { order: 1 })]);
    expect(summary).toMatchObject({ diverged: 1, divergedAt: [{ traceId: item.traceId, tool: "cancel_order" }] });
    expect([item.results.relevance.outcome, judged[0].user.includes("cancel_order")]).toEqual(["passed", true]);
  });

  test("that repeat past the recording end it too, with no made-up result", async () => {
    expect(await play([poll, poll, poll], polled)).toMatchObject({
      summary: { diverged: 1 },
      results: ["busy", "ready"],
    });
  });

  test("in a loop fail the case", async () => {
    const { summary } = await play(
      range(50).map(() => poll),
      polled,
    );
    expect(summary).toMatchObject({ diverged: 0, funnel: { broken: { agent_error: 1 } } });
    expect(summary.notes.join()).toContain("in a loop");
  });
});

test("from production's failures to what a prompt fixes and breaks, and to a gate that holds it", async () => {
  const { spotcheck, file, replay, target } = await replayRig();
  const traffic = rows(40, (n) => ({ query: `Where is order ${n}?`, response: n <= 16 ? "BAD" : "Fine." }));
  await spotcheck().run({ traces: [file(traffic)], all: true });
  const [cases, instructions] = [file([]), file([])];
  await spotcheck().export({ format: "case", file: cases });
  writeFileSync(instructions, "\uFEFFBe careful.\r\n");
  target.reply = (messages) => {
    const n = readOrder(messages);
    return says((messages[0].content === "Be careful." ? n <= 2 || n === 40 : n <= 16) ? "BAD" : "Fine.");
  };
  const before = await replay(cases);
  const { baseline, purpose } = await replay(cases, { instructions, baseline: before.run });
  expect(baseline).toMatchObject({ fixed: 14, newlyFailing: 1, stillFailing: 2, stillPassing: 23, coverage: 1 });
  expect(baseline.production.estimate).toBeCloseTo(13 / 40);
  expect(baseline.cases.filter(({ change }) => change === "newlyFailing")).toMatchObject([
    { request: "Where is order 40?" },
  ]);

  const gate = async (maxNewlyFailing) =>
    (await spotcheck().gate({ baseline: before.run, pairBy: "input", maxNewlyFailing })).passed;
  expect([await gate(undefined), await gate(1), await gate(0)]).toEqual([true, true, false]);
  await expect(spotcheck().gate({ baseline: before.run, maxNewlyFailing: 0 })).rejects.toThrow(
    "needs --baseline and --pair-by",
  );

  // Replays count in no rate, and make no cases.
  expect([purpose, await spotcheck().export({ format: "case", file: cases })]).toMatchObject([
    "replay",
    { size: 0, omitted: { trial: 80 } },
  ]);

  expect((await spotcheck().issues())[0].lowest.rate.estimate).toBeCloseTo(0.6);

  const failures = readLines(cases).filter(({ failed }) => failed.length > 0);
  const few = await replay(failures, { instructions, baseline: before.run });
  expect(few.baseline).toMatchObject({ fixed: 14, production: null, coverage: 0.4 });
});

test("the table is by issue, trials are averaged, and a crash is newly failing", async () => {
  const { replay, target } = await replayRig();
  const issues = [{ id: "i1", title: "Gives up" }];
  const cases = [aCase(1, { issues }), aCase(2, { issues }), aCase(3)];
  target.reply = (messages) => says(readOrder(messages) === 3 ? "Fine." : "BAD");
  const before = await replay(cases, { trials: 3 });
  target.reply = (messages) => [says("Fine."), says("BAD"), { status: 400 }][readOrder(messages) - 1];
  const after = await replay(cases, { trials: 3, targetModel: "next", baseline: before.run });
  expect([target.requests.length, after.funnel.found, after.evaluators.relevance.successRate.estimate]).toEqual([
    18,
    9,
    expect.closeTo(1 / 3),
  ]);
  expect(after.baseline.issues).toMatchObject([
    { id: "i1", fixed: 1, stillFailing: 1, newlyFailing: 0 },
    { id: null, newlyFailing: 1 },
  ]);
});

test("the estimate of a change holds with unequal weights", () => {
  const random = seededNumbers("change", 400 * 100 * 2);
  const holds = range(400).filter(() => {
    // A fifth of the cases are failures that stand for a quarter as much, and half of those get fixed.
    const tasks = range(100).map(() => {
      const [fails, isFixed] = [random() < 0.2, random() < 0.5];
      return { weight: fails ? 1 : 4, difference: Number(fails && isFixed) };
    });
    const { low, high } = estimateChange(tasks, 1);
    return low <= 0.1 / 3.4 && 0.1 / 3.4 <= high && high < 0.13;
  });
  expect(holds.length / 400).toBeGreaterThan(0.94);
});

describe("what is paid for", () => {
  const cases = range(6).map((n) => aCase(n));
  const lookUp = (messages) =>
    listResults(messages).length > 0
      ? says("The quokka has it.")
      : calls("find_order", { order: readOrder(messages), detail: true });

  test("a stopped replay repeats no answered call, keeps no readable text meanwhile, and is then reused", async () => {
    const { replay, target, stored, stores } = await replayRig();
    target.reply = (messages) => (target.requests.length === 8 ? { status: 401 } : lookUp(messages));
    await expect(replay(cases, { concurrency: 1 })).rejects.toThrow("SPOTCHECK_TARGET_KEY");
    expect(stored()).not.toMatch(/quokka|find_order/);
    const { run, evaluators } = await replay(cases);
    expect([target.requests.length, evaluators.relevance.passed, await stores.state.list("replays/")]).toEqual([
      13,
      6,
      [],
    ]);
    expect([(await replay(cases)).run, target.requests.length]).toEqual([run, 13]);
    expect((await replay(cases, { targetModel: "other" })).run).not.toBe(run);
  });

  test("nothing in a dry run, which counts the calls that the replay then makes", async () => {
    const { replay, target, stored, calls: judged } = await replayRig({ prices: { shop: { input: 1e6, output: 0 } } });
    target.reply = lookUp;
    const { forecast } = await replay(cases, { trials: 2, dryRun: true });
    expect([target.requests, judged, stored()]).toEqual([[], [], "[]"]);
    await replay(cases, { trials: 2 });
    expect(forecast).toMatchObject({
      target: { calls: target.requests.length, cost: forecast.target.inputTokens },
      judge: { calls: 12 },
    });
  });

  test("nothing, if the cap has no room or the baseline cannot be paired", async () => {
    const { replay, target, spotcheck, file, configure } = await replayRig({ unit: "conversation" });
    const [{ run }] = await spotcheck().run({ traces: [file([conversation(1)])] });
    await expect(replay(cases, { baseline: run })).rejects.toThrow("replay the unchanged agent");
    configure({ maxTracesPerDay: 50, maxTraces: 10 });
    await expect(replay(cases, { trials: 9 })).rejects.toThrow("54 attempts");
    expect(target.requests).toEqual([]);
  });
});

describe("an endpoint", () => {
  test("gets its own key, the context and the tools, and neither the judge's key nor the reference", async () => {
    const { replay, target, env, calls: judged } = await replayRig();
    env.SPOTCHECK_JUDGE_KEY = "judge-secret";
    const tools = [{ type: "function", function: { name: "find_order" } }];
    const cases = [aCase(1, { expected: "A wombat.", context: ["Parcels take a week."], tools })];
    await replay(cases);
    env.SPOTCHECK_TARGET_KEY = "target-secret";
    await replay(cases, { seed: "again" });
    expect(target.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, "Bearer target-secret"]);
    expect(target.requests[0]).toMatchObject({
      model: "shop",
      tools,
      messages: [{ content: expect.stringMatching(/^Help.*a week/s) }, {}],
    });
    expect(JSON.stringify(target.requests)).not.toMatch(/judge-secret|wombat/);
    expect(judged[0].user).toContain("A wombat.");
  });

  test("fails a case by crashing, hanging or saying nothing, and not by its rate limit", async () => {
    const { replay, target } = await replayRig();
    let limited = 0;
    target.reply = (messages) =>
      [
        () => ({ status: 500 }),
        () => new Promise(() => {}),
        () => says(""),
        () => (++limited < 6 ? { status: 429 } : says("Fine.")),
      ][readOrder(messages) - 1]();
    const { funnel, evaluators, notes } = await replay(
      range(4).map((n) => aCase(n)),
      { timeout: 2 },
    );
    expect([funnel.broken.agent_error, funnel.broken.no_answer, evaluators.relevance.successRate.estimate]).toEqual([
      2, 1, 0.25,
    ]);
    expect(notes.join()).toMatch(/HTTP 500.*no answer in 2 s/);
  });

  test("that refuses every case leaves no run", async () => {
    const { replay, target, stored } = await replayRig();
    target.reply = () => ({ status: 400 });
    await expect(replay([aCase(1), aCase(2)])).rejects.toThrow("refused every case");
    expect(stored()).not.toContain("replay");
  });
});

describe.runIf(process.platform !== "win32")("a command", () => {
  async function withCommand(body) {
    const rig = await replayRig();
    const script = `${rig.file([])}.cjs`;
    const write = (code) =>
      writeFileSync(
        script,
        `const one = JSON.parse(require("fs").readFileSync(0)); const say = (all) => console.log(JSON.stringify(all)); ${code}`,
      );
    write(body);
    return { ...rig, write, command: `"${process.execPath}" "${script}"` };
  }

  test("has its tool calls answered, sees none of the settings, and is run anew each time", async () => {
    const { replay, command, write, env, spotcheck } = await withCommand(`
      const last = one.messages.at(-1);
      const seen = [last.content, one.instructions, one.expected, process.env.SPOTCHECK_JUDGE_KEY];
      say(last.role === "tool" ? { messages: [...one.messages, { role: "assistant", content: seen.join("|") }] } : [${JSON.stringify(calls("find_order", { order: 1, detail: true }))}]);`);
    env.SPOTCHECK_JUDGE_KEY = "judge-secret";
    const cases = [aCase(1, { expected: "A wombat." })];
    const first = await replay(cases, { command });
    expect(await spotcheck().items(first)).toMatchObject([{ answer: "shipped|Help with orders.||" }]);
    write('say("BAD")');
    expect((await replay(cases, { command, baseline: first.run })).baseline.newlyFailing).toBe(1);
  });

  test("fails its case by crashing, hanging or printing something else", async () => {
    const { replay, command, notes } = await withCommand(`
      if (one.id === "case-1") throw new Error("No stock.");
      if (one.id === "case-2") setInterval(() => {}, 1000);
      else if (one.id === "case-3") console.log("Starting");
      else say([{ role: "assistant", content: "Fine." }]);`);
    const summary = await replay(
      range(4).map((n) => aCase(n)),
      { command, timeout: 5 },
    );
    expect(summary.evaluators.relevance.successRate.estimate).toBe(0.25);
    expect(summary.notes.join()).toMatch(/exited with 1.*no answer in 5 s.*not messages in JSON/);
    expect(notes.map(({ code }) => code)).toEqual(["target_failed"]);
    await expect(replay([aCase(1)], { command: "no-such-agent-here" })).rejects.toThrow("could not be started");
  });

  test.for([
    [true, "old"],
    [false, "new"],
  ])("that was interrupted, with resume %s, gives its %s answer", async ([resume, answer]) => {
    const { replay, command, write, spotcheck } = await withCommand(
      'one.id === "case-2" ? process.exit(127) : say("old")',
    );
    const cases = [aCase(1), aCase(2)];
    await expect(replay(cases, { command, concurrency: 1 })).rejects.toThrow("could not be started");
    write('say("new")');
    const items = await spotcheck().items(await replay(cases, { command, resume }));
    expect(items.find(({ userText }) => userText.includes("1")).answer).toBe(answer);
  });
});

test("erasing a user reaches their replays, and their case is not sent again", async () => {
  const { spotcheck, file, replay, target, stored, notes } = await replayRig({ unit: "conversation" });
  await spotcheck().run({ traces: [file([conversation(1), conversation(2)])] });
  const cases = file([]);
  await spotcheck().export({ format: "case", file: cases });
  await replay(cases);
  await spotcheck().erase({ user: ["customer-1"] });
  target.requests.length = 0;
  await replay(cases, { seed: "again" });
  for (const text of [stored(), JSON.stringify(target.requests)])
    expect([text.includes("I am customer 1"), text.includes("I am customer 2")]).toEqual([false, true]);
  expect(notes.at(-1).message).toContain("erased");
});

test("cases with the same request are told apart, by the table and by the gate", async () => {
  const { replay, target, spotcheck } = await replayRig({ redact: true });
  const cases = range(4).map((n) => aCase(n, { messages: [user(`Write to me${n}@example.com`)] }));
  const before = await replay(cases);
  target.reply = (messages) => says(readOrder(messages) <= 2 ? "BAD" : "Fine.");
  const after = await replay(cases, { targetModel: "next", baseline: before.run });
  expect(after.baseline).toMatchObject({ newlyFailing: 2, stillPassing: 2 });
  const gate = (maxNewlyFailing) => spotcheck().gate({ baseline: before.run, pairBy: "input", maxNewlyFailing });
  expect([(await gate(2)).checks[0].baseline.evaluators[0].newlyFailing.length, (await gate(1)).passed]).toEqual([
    2,
    false,
  ]);
});

test.for([true, false])("a case that only a check failed is held to that check, with a judge: %s", async (hasJudge) => {
  const { spotcheck, env, file, target, endpoint } = await replayRig();
  const open = () => spotcheck(hasJudge ? {} : { env: { SPOTCHECK_AGENTS: env.SPOTCHECK_AGENTS }, judges: {} });
  const tool_results = [{ name: "find_order", result: "Error: no order given" }];
  const cases = file([1, 2].map((n) => aCase(n, { failed: ["tools_succeeded"], tool_results })));
  const blunder = (messages) => (listResults(messages).length > 0 ? says("Sorry.") : calls("find_order", {}));
  target.reply = blunder;
  const { run } = await open().replay({ cases, ...endpoint });
  target.reply = (messages) => (readOrder(messages) === 1 ? says("Which order?") : blunder(messages));
  const { baseline } = await open().replay({ cases, ...endpoint, targetModel: "next", baseline: run });
  expect(baseline).toMatchObject({ fixed: 1, stillFailing: 1 });
});
