// Erasures and stricter settings that meet work in progress, and the places in which text may hide under other ids.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ServiceError } from "../../src/index.ts";
import { storeVolunteeredLabels } from "../../src/labels/store.ts";
import { tick } from "../../src/pipeline/tick.ts";
import { itemsKey, summaryPrefix } from "../../src/results/repository.ts";
import { HOUR } from "../../src/util/time.ts";
import { rig, rows } from "../cli/rig.ts";
import { anInteraction, say, traceId } from "../support/builders.ts";
import { cliWithServices, runCli } from "../support/cli.ts";
import { at, jobRig } from "../support/job-rig.ts";
import { scratchFolder } from "../support/scratch.ts";
import { anAgentSpan } from "../traces/logs/support.ts";
import { spanId } from "../traces/spans.ts";
import { simulatedSource } from "./simulation/services.ts";

const HOUR_10 = { from: "2026-12-01T10:00Z", to: "2026-12-01T11:00Z" };
const RANGE = ["--from", HOUR_10.from, "--to", HOUR_10.to];
const IN_HOUR_10 = { timestamp: "2026-12-01T10:30:00Z" };
const EVER = { from: "2000-01-01", to: "2027-01-01" };

test.for(["run", "rejudge"])("a %s in progress sends nothing of a user once erase has returned", async (command) => {
  const { spotcheck, file, model, calls, stored, configure } = rig({ judgeConcurrency: 1 });
  const traces = [file(rows(30, (n) => (n > 5 ? { user: "u1", query: `I am quokka ${n}` } : { user: "u2" })))];
  if (command === "rejudge") await spotcheck().run({ traces });
  configure({ evaluators: ["coherence", "fluency"] });
  calls.length = 0;
  model.intercept = async ({ user }) => {
    if (user.includes("quokka")) await spotcheck().erase({ user: ["u1"] });
  };
  const [summary] = await (command === "run" ? spotcheck().run({ traces }) : spotcheck().rejudge(EVER));
  expect(calls.filter(({ user }) => user.includes("quokka"))).toHaveLength(1);
  expect([summary.evaluators.fluency.passed, stored().includes("quokka")]).toEqual([5 + 1, false]);
});

test.for(["inline", "traces"])(
  "in mode %s, Foundry's later runs of a step leave out what was just erased",
  async (mode) => {
    const timer = await jobRig({ agent: { mode, rowsPerRun: 1 } });
    const { job, foundry } = timer;
    timer.addTraces(3, { conversationId: "c-1" });
    const write = job.state.write.bind(job.state);
    job.state.write = async (...args) => {
      if (foundry.runs.length === 1) {
        job.state.write = write;
        await rig()
          .spotcheck({ env: {}, stores: job })
          .erase({ conversation: ["c-1"] });
      }
      return write(...args);
    };
    await timer.tickAndDrain();
    expect(foundry.runs).toMatchObject([{ deleted: true }]);
  },
);

describe("a window that is held when redact is set", () => {
  const CARD = "4111 1111 1111 1111";

  test.for([true, false])("goes redacted to the chat judge's new URL (storeContent: %s)", async (storeContent) => {
    const { spotcheck, file, model, calls, stored, configure, env } = rig({ storeContent, dimensions: { ip: "ip" } });
    const fields = (n) => ({ ...IN_HOUR_10, query: `Card ${CARD}, try ${n}`, dimensions: { ip: "203.0.113.9" } });
    const traces = [file(rows(20, fields))];
    model.intercept = () => Promise.reject(new ServiceError("setup", "The key is wrong."));
    await spotcheck().backfill({ ...HOUR_10, traces });
    [model.intercept, calls.length, env.SPOTCHECK_JUDGE_URL] = [() => undefined, 0, "http://127.0.0.1:9/v2"];
    configure({ redact: true });
    expect(await spotcheck().backfill({ ...HOUR_10, traces })).toMatchObject([{ status: "completed" }]);
    expect(calls.map(({ url, user }) => [url, user.includes("<CARD_1>")])).toEqual(
      Array(20).fill([env.SPOTCHECK_JUDGE_URL, true]),
    );
    expect(JSON.stringify(calls) + stored()).not.toMatch(/4111 1111|203\.0\.113/);
  });

  test("goes inline to Foundry, which would otherwise read the traces itself", async () => {
    const timer = await jobRig({ foundry: { missingRole: true } });
    const { job, foundry } = timer;
    timer.addTraces(1, { userText: `Card ${CARD}` });
    await expect(tick(job)).rejects.toThrow(/role/);
    foundry.options.missingRole = false;
    job.agents = [{ ...job.agents[0], mode: "inline", redact: { kinds: ["card"], patterns: {} } }];
    await timer.tickAndDrain(job.now() + HOUR / 4);
    expect(await timer.summaries()).toMatchObject([{ status: "completed" }]);
    expect(foundry.runs.map(({ data_source }) => JSON.stringify(data_source))).toEqual([
      expect.stringContaining("<CARD_1>"),
    ]);
  });
});

test("erase removes the drafts that a killed process left", async () => {
  const { spotcheck, file } = rig();
  const out = scratchFolder();
  const inFolder = spotcheck({ stores: undefined, out });
  const [summary] = await inFolder.run({ traces: [file(rows(1))] });
  const names = [
    `${itemsKey(summary)}.0b9f2a64-51c3-4c7e-9d20-3f6a8e1b7c55`,
    "state/privacy/erased.json.draft",
    "mine.txt",
  ];
  for (const name of names) writeFileSync(join(out, name), "Question 1?");
  await inFolder.erase({ traceId: ["row-9"] });
  expect(names.map((name) => existsSync(join(out, name)))).toEqual([false, false, true]);
});

test("erase deletes Foundry's runs from before a retry, and doctor leaves none", async () => {
  const cli = await cliWithServices({ spans: [anAgentSpan({ n: 1 })], foundry: { verdict: () => "rejected" } });
  cli.env.SPOTCHECK_AGENTS = "support";
  await cli.spotcheck("backfill", ...RANGE);
  cli.foundry.options.verdict = () => "passed";
  expect((await cli.spotcheck("backfill", ...RANGE, "--retry-failed")).code).toBe(0);
  expect((await runCli(["doctor", "--judge-one"], { env: cli.env, now: cli.now })).stdout).toContain(
    "Judged the trace",
  );
  await cli.spotcheck("erase", "--trace-id", traceId(1));
  expect(cli.foundry.runs.map(({ deleted }) => deleted)).toEqual([true, true, true]);
});

describe("erasing a trace reaches the later turns that have it as history", () => {
  const ASKED = ["Hello.", "I am quokka.", "And my order?"];
  const turn = (n, fields) => ({
    n,
    userText: ASKED[n - 1],
    answer: `Answer ${n}.`,
    query: ASKED.slice(0, n)
      .flatMap((text, i) => [say("user", text), say("assistant", `Answer ${i + 1}.`)])
      .slice(0, -1),
    startedAt: at("10:30"),
    ...fields,
  });
  const asRow = ({ n, query, answer, conversationId }) => ({
    id: traceId(n),
    agent: "support",
    conversation_id: conversationId,
    messages: [...query, say("assistant", answer)].map(({ role, parts }) => ({ role, content: parts[0].text })),
  });

  test.for(["c-1", undefined])("with the conversation id %s, now and in later runs", async (conversationId) => {
    const { spotcheck, file, stored, calls, configure } = rig();
    const lines = [1, 2, 3].map((n) => asRow(turn(n, { conversationId })));
    await spotcheck().run({ traces: [file(lines)] });
    configure({ evaluators: ["coherence"] });
    await spotcheck().rejudge(EVER);
    expect(await spotcheck().erase({ traceId: [traceId(2)] })).toMatchObject({ traceIds: [2, 3].map(traceId) });
    calls.length = 0;
    await spotcheck().run({ traces: [file([{ ...lines[2], id: traceId(4) }, lines[0]])] });
    for (const seen of [stored(), JSON.stringify(calls)])
      expect([/quokka/i.test(seen), seen.includes("Hello.")]).toEqual([false, true]);
  });

  test("if it was erased before it was first read", async () => {
    const { spotcheck, file, stored } = rig();
    expect((await spotcheck().erase({ traceId: [traceId(2)] })).notes[0]).toContain("never picked and cannot be read");
    await spotcheck().run({ traces: [file([1, 2, 3].map((n) => asRow(turn(n))))] });
    expect([stored().includes("quokka"), stored().includes("Hello.")]).toEqual([false, true]);
  });

  test("if it was never picked, but is still among the traces", async () => {
    const { spotcheck, stored, clock } = rig();
    const traffic = [2, 3].map((n) => ({
      ingestedAt: at(n === 2 ? "09:30" : "10:30"),
      interaction: anInteraction(turn(n)),
    }));
    const library = spotcheck({ traceSource: () => simulatedSource(traffic, () => clock.at) });
    await library.backfill(HOUR_10);
    expect(stored()).toContain("quokka");
    await library.erase({ traceId: [traceId(2)] });
    expect(stored()).not.toContain("quokka");
  });
});

describe("an e-mail address in a dimension", () => {
  const owned = (n) => ({
    ...IN_HOUR_10,
    user: `u${n}`,
    dimensions: { owner: n === 1 ? "quokka@example.com" : `team-${n}` },
  });

  test("is stored as its hash, by which a slice and a user are still found", async () => {
    const { spotcheck, file, stored } = rig({ dimensions: { owner: "owner" } });
    await spotcheck().backfill({ ...HOUR_10, traces: [file(rows(2, owned))] });
    expect([stored().includes("quokka"), stored().includes("team-2")]).toEqual([false, true]);
    expect((await spotcheck().export({ where: ["owner=quokka@example.com"] })).size).toBe(1);
    expect((await spotcheck().erase({ user: ["quokka@example.com"] })).traceIds).toEqual(["row-1"]);
  });

  test.for(["u1", "quokka@example.com"])("that an earlier release stored is hashed when %s is erased", async (user) => {
    const { spotcheck, file, stored, stores } = rig({ dimensions: { owner: "owner" } });
    const [summary] = await spotcheck().backfill({ ...HOUR_10, traces: [file(rows(2, owned))] });
    const hash = Object.keys(summary.dimensions.owner).find((value) => value.startsWith("hmac-"));
    for (const store of [stores.results, stores.state])
      for (const [key, { text }] of store.documents)
        await store.write(key, text.replaceAll(hash, "quokka@example.com"));
    expect(await spotcheck().erase({ user: [user] })).toMatchObject({ traceIds: ["row-1"], problems: [] });
    expect(stored()).not.toContain("quokka");
    expect(JSON.parse((await stores.results.read("latest/support.json")).text).dimensions).toEqual(summary.dimensions);
  });
});

test.for([{ user: "u1" }, { user_id: "u1" }, { user: { id: "u1" } }, { metadata: { user_id: "u1" } }])(
  "erase finds a transcript's user in %j",
  async (fields) => {
    const { spotcheck, file, stored } = rig();
    await spotcheck().run({ traces: [file([...rows(1, { query: "I am quokka", ...fields }), ...rows(1, {}, 2)])] });
    await spotcheck().erase({ user: ["u1"] });
    expect([stored().includes("quokka"), stored().includes("Question 2")]).toEqual([false, true]);
  },
);

test.for([[["router", "support"]], [["support"]]])(
  "erasing a conversation reaches a called agent whose span is not under its caller's, with the agents %j",
  async ([agents]) => {
    const spans = ["quokka", "wombat"].flatMap((person, i) => [
      anAgentSpan({
        n: i + 1,
        agent: "router",
        spanId: spanId(10 + i),
        attributes: { "gen_ai.conversation.id": `chat-${i}` },
      }),
      anAgentSpan({
        n: i + 1,
        ask: `I am ${person}`,
        parentSpanId: spanId(99),
        attributes: { "gen_ai.conversation.id": `thread-${i}` },
      }),
    ]);
    const { traces } = await cliWithServices({ spans });
    const { spotcheck, stored, env } = rig();
    env.SPOTCHECK_AGENTS = agents.join();
    await spotcheck().run({ traces: [traces] });
    await spotcheck().erase({ conversation: ["chat-0"] });
    expect([stored().includes("quokka"), stored().includes("I am wombat")]).toEqual([false, true]);
  },
);

test.for([
  ["+44 20 7946 0958", false],
  ["whatsapp:447946095812", false],
  ["quokka@example.com", false],
  ["12345678-51c3-4c7e-9d20-123456789012", true],
  ["conv_68a1234567890f8193b7c2d4e5f6", true],
  ["c-17", true],
])("with storeContent off, the conversation id %s is stored as it is: %s", async ([id, isKept]) => {
  const { spotcheck, file, stored } = rig({ storeContent: false });
  await spotcheck().run({ traces: [file(rows(1, { conversation_id: id }))] });
  expect(stored().includes(id)).toBe(isKept);
  expect((await spotcheck().erase({ conversation: [id] })).traceIds).toEqual(["row-1"]);
});

test.for([
  ["only that user's", (text) => text, true],
  ["all of them, if an earlier release stored them", (text) => text.replace(/,"ownerHashes":\[.*?\]/g, ""), false],
])("of the notes on picks whose runs are gone, erasing a user removes %s", async ([, age, keepsOthers]) => {
  const { spotcheck, file, stored, stores } = rig();
  const [expired] = await spotcheck().run({ traces: [file(rows(2, (n) => ({ user: `u${n}` })))] });
  await spotcheck().run({ traces: [file(rows(1, { user: "u3" }, 3))] });
  const label = (animal, i) => ({ traceId: `row-${i + 1}`, evaluator: "relevance", label: "fail", note: animal });
  const notes = ["quokka", "wombat", "numbat"];
  await spotcheck().label({ file: file(notes.map(label)) });
  const key = "labels/support.json";
  await stores.results.write(key, age((await stores.results.read(key)).text));
  for (const one of await stores.results.list(summaryPrefix(expired))) await stores.results.remove(one);
  await spotcheck().erase({ user: ["u1"] });
  expect(notes.map((note) => stored().includes(note))).toEqual([false, keepsOthers, true]);
});

describe("where no stored pick names the user", () => {
  async function withTraces() {
    const { spotcheck, file, stored, stores, clock } = rig();
    const traffic = ["quokka", "wombat"].map((animal, i) => ({
      ingestedAt: at("10:30"),
      interaction: anInteraction({ n: i + 1, userText: `I am ${animal}`, userIds: [`u${i + 1}`] }),
    }));
    const source = simulatedSource(traffic, () => clock.at);
    const find = () => ["quokka", "wombat"].map((animal) => stored().includes(animal));
    return { library: spotcheck({ traceSource: () => source }), source, results: stores.results, file, find };
  }

  async function storeAsFormat1({ library, results }) {
    const key = itemsKey((await library.backfill(HOUR_10))[0]);
    await results.write(key, (await results.read(key)).text.replace(/"(spanId":"\w+"|userHashes":\[.*?\]),/g, ""));
  }

  test("the traces say whose a pick is", async () => {
    const world = await withTraces();
    await storeAsFormat1(world);
    expect((await world.library.erase({ user: ["u1"], dryRun: true })).traceIds).toEqual([traceId(1)]);
    expect(world.find()).toEqual([true, true]);
    expect(await world.library.erase({ user: ["u1"] })).toMatchObject({ traceIds: [traceId(1)], problems: [] });
    expect(world.find()).toEqual([false, true]);
  });

  test("erase fails if the traces cannot be read, and says so if they are gone", async () => {
    const world = await withTraces();
    await storeAsFormat1(world);
    world.source.read = () => Promise.reject(new ServiceError("setup", "A role is missing."));
    expect((await world.library.erase({ user: ["u1"] })).problems).toEqual(["A role is missing."]);
    world.source.read = async () => {};
    expect((await world.library.erase({ user: ["u1"] })).notes[0]).toMatch(/^2 picks were stored without their user/);
  });

  test("a note on such a pick goes once its run is gone", async () => {
    const world = await withTraces();
    await storeAsFormat1(world);
    const label = (note, i) => ({ traceId: traceId(i + 1), evaluator: "relevance", label: "fail", note });
    await world.library.label({ file: world.file(["quokka", "wombat"].map(label)) });
    for (const key of await world.results.list("runs/")) await world.results.remove(key);
    await world.library.erase({ user: ["u1"] });
    expect(world.find()).toEqual([false, true]);
  });

  test("the traces say whose an annotation's note is", async () => {
    const { library, results, find } = await withTraces();
    const annotate = (note, i) => ({ traceId: traceId(i + 1), evaluator: "relevance", label: "fail", note, at: 0 });
    await storeVolunteeredLabels(results, "support", ["quokka", "wombat"].map(annotate));
    await library.erase({ user: ["u1"] });
    expect(find()).toEqual([false, true]);
  });
});

test("a conversation id that is the user's id is stored as a hash, and an address finds the conversation it names", async () => {
  const { spotcheck, file, stored } = rig();
  const named = rows(1, { conversation_id: "wombat@example.com" }, 2);
  await spotcheck().run({ traces: [file([...rows(1, { user: "quokka", conversation_id: "quokka" }), ...named])] });
  expect(stored()).not.toContain("quokka");
  expect((await spotcheck().erase({ conversation: ["quokka"] })).traceIds).toEqual(["row-1"]);
  expect((await spotcheck().erase({ user: ["wombat@example.com"] })).traceIds).toEqual(["row-2"]);
});

test("with redact, a PIN that answers a question for it reaches neither the judge nor the store", async () => {
  const { spotcheck, file, stored, calls } = rig({ redact: true });
  const ask = (question, reply) => ({
    messages: ["Help me.", question, reply, "Thank you."].map((content, i) => ({
      role: i % 2 ? "assistant" : "user",
      content,
    })),
  });
  await spotcheck().run({
    traces: [file([ask("What is your PIN?", "48213907."), ask("Which order is spinning?", "73054118")])],
  });
  for (const text of [JSON.stringify(calls), stored()])
    expect([text.includes("48213907"), text.includes("73054118")]).toEqual([false, true]);
});
