// Marked values are planted wherever text can be. Then every stored byte, request and line of output is searched for them.
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseSettings } from "../../src/config/settings.ts";
import { createSpotcheck } from "../../src/index.ts";
import { tick } from "../../src/pipeline/tick.ts";
import { MINUTE } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { cliWithServices, runCli } from "../support/cli.ts";
import { jobRig } from "../support/job-rig.ts";
import { anAgentSpan } from "../traces/logs/support.ts";
import { spanId } from "../traces/spans.ts";

const CARD = 4111111111111111;
const PERSONAL = /4111 ?1111|quokka|wombat|203\.0\.113|ORD-7|555.?0147|hunter22/i;
const RANGE = ["--from", "2026-12-01T10:00Z", "--to", "2026-12-01T11:00Z"];

const text = (content) => ({ type: "text", content });

/** Turn `n` of the user `person`, whose name is in every part of it. */
function aTurn(n, person) {
  const email = `${person}@example.com`;
  const call = {
    type: "tool_call",
    id: "c1",
    name: "charge",
    arguments: { card: CARD, note: JSON.stringify({ email }) },
  };
  const result = { type: "tool_call_response", id: "c1", response: { ip: "203.0.113.9", password: "hunter22", email } };
  const parameters = { type: "object", properties: { card: { type: "number" } } };
  const attributes = {
    "gen_ai.conversation.id": `${email}/${n % 2}`,
    "enduser.id": person,
    "gen_ai.system_instructions": JSON.stringify([text(`You serve ${email}.`)]),
    "gen_ai.tool.definitions": JSON.stringify([{ name: "charge", description: `Bills ${email}`, parameters }]),
    "gen_ai.input.messages": JSON.stringify([
      { role: "user", parts: [text(`I am ${email}`)] },
      { role: "assistant", parts: [text("Is (212) 555-0147 yours?")] },
      { role: "user", parts: [text(`Pay ORD-7 with 4111 1111 1111 1111 for ${email}, ${"again ".repeat(n)}`)] },
    ]),
    "gen_ai.output.messages": JSON.stringify([
      { role: "assistant", parts: [call] },
      { role: "tool", parts: [result] },
      { role: "assistant", parts: [text(`Done, ${email}.`)] },
    ]),
  };
  return anAgentSpan({ n, attributes });
}

/** Each judge fails every pick, with a reason that quotes what it was sent. */
async function setUp(judge, keys, spans = [1, 2, 3, 4, 5, 6].map((n) => aTurn(n, n <= 3 ? "quokka" : "wombat"))) {
  const quote = (sent) => /\w+@example\.com|<EMAIL_1>/.exec(JSON.stringify(sent))?.[0] ?? "";
  const chat = await startChat({ answer: ({ user }) => verdictText("fail", `It billed ${quote(user)}`, quote(user)) });
  onTestFinished(() => chat.close());
  const verdict = ({ item }) => ({ passed: false, score: 1, reason: `It billed ${quote(item)}` });
  const cli = await cliWithServices({ spans, foundry: { verdict } });
  const defaults = { judge, evaluators: ["intent_resolution"], dimensions: { user: "enduser.id" }, ...keys };
  Object.assign(cli.env, chat.env, { SPOTCHECK_AGENTS: "support", SPOTCHECK_DEFAULTS: JSON.stringify(defaults) });

  async function runAll(commands) {
    let output = "";
    for (const args of commands) {
      const { code, stdout, stderr } = await cli.spotcheck(...args);
      expect(code, `${args.join(" ")}: ${stderr}`).toBe(0);
      output += stdout + stderr;
    }
    return output;
  }
  const stored = () =>
    readdirSync(cli.out, { recursive: true })
      .filter((name) => /\.(jsonl?|html)$/.test(name))
      .map((name) => readFileSync(join(cli.out, name), "utf8"))
      .join("\n");
  const sent = () =>
    JSON.stringify([chat.requests.map(({ body }) => body), cli.foundry.requests.map(({ body }) => body)]);
  const forgetRequests = () => void (chat.requests.length = cli.foundry.requests.length = 0);
  function rejudge() {
    cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ ...defaults, evaluators: ["coherence"] });
    return runAll([["rejudge", "--agent", "support", ...RANGE]]);
  }
  return { ...cli, chat, runAll, rejudge, stored, sent, forgetRequests };
}

const readingCommands = (cli) => [
  ["run", "--traces", cli.traces, "--max-traces", "4"],
  ["run", "--trace-ids", cli.file("ids.txt", [1, 4].map(traceId).join("\n"))],
  ["sample", "--traces", cli.traces, "--json", "--max-traces", "4"],
  ["export", "--traces", cli.traces],
  ...["eval", "rubric", "chat", "csv"].map((format) => ["export", "--format", format]),
  ["explain"],
  ["explain", "--json"],
  ["review", "--count", "2", "--file", join(cli.out, "review.jsonl")],
  ["report", "--rebuild"],
];

describe.for(["chat", "foundry"])("with the %s judge", (judge) => {
  test("redact keeps personal data out of every request, stored byte and line of output", async () => {
    const cli = await setUp(judge, { redact: { patterns: { order: "ORD-\\d+" } } });
    const output = (await cli.runAll([["backfill", ...RANGE], ...readingCommands(cli)])) + (await cli.rejudge());
    // An id that is in no trace would have to go by its id, and Foundry would read that trace itself.
    await cli.spotcheck("run", "--trace-ids", cli.file("unknown.txt", traceId(99)));
    const doctor = await runCli(["doctor", "--judge-one"], { env: cli.env, now: cli.now });

    expect(doctor.stdout).toContain("Judged the trace");
    for (const seen of [cli.sent(), cli.stored(), output]) {
      expect(seen).toContain("<CARD_1>");
      expect(seen).not.toMatch(PERSONAL);
    }
    expect(cli.sent()).not.toMatch(/trace_ids|CARD_2/);
    const [item] = await cli.readItems(JSON.parse((await cli.results.read("latest/support.json")).text));
    expect(item).toMatchObject({ sentAs: "inline", checks: { tool_arguments_valid: "passed" } });
  });

  test("erase removes one user's text, keeps the figures and the other's text, and nothing brings it back", async () => {
    const cli = await setUp(judge, { mode: "inline" });
    await cli.runAll([["backfill", ...RANGE], ...readingCommands(cli)]);
    // A file that was handed out is beyond reach.
    rmSync(join(cli.out, "review.jsonl"));
    const [before, latest] = [cli.stored(), await cli.results.read("latest/support.json")];
    const dryRun = await cli.spotcheck("erase", "--user", "quokka", "--dry-run", "--json");
    expect([cli.stored(), cli.foundry.runs.filter(({ deleted }) => deleted)]).toEqual([before, []]);

    const erased = await cli.spotcheck("erase", "--user", "quokka", "--json");
    const erasedAt = expect.stringMatching(/^2026-12-01T11:2/);
    expect(erased.json).toEqual([{ ...dryRun.json[0], dryRun: false, erasedAt, traceIds: [1, 2, 3].map(traceId) }]);
    expect(cli.foundry.runs.filter(({ deleted }) => !deleted)).toEqual([]);
    expect(await cli.results.read("latest/support.json")).toEqual(latest);
    expect((await cli.spotcheck("erase", "--user", "quokka")).code).toBe(0);

    cli.forgetRequests();
    const output =
      (await cli.runAll([["run", "--traces", cli.traces, "--seed", "2"], ...readingCommands(cli)])) +
      (await cli.rejudge());
    for (const seen of [cli.sent(), cli.stored(), output]) {
      expect(seen).toContain("wombat@");
      expect(seen).not.toContain("quokka");
    }
  });
});

test.for(["guest-7", "member-7"])(
  "a user who signs in during a conversation is hashed and erased as %s",
  async (id) => {
    const spans = [undefined, "member-7"].map((member, i) =>
      anAgentSpan({
        n: i + 1,
        ask: `quokka ${i}`,
        attributes: { "session.id": "s", "enduser.pseudo.id": "guest-7", "enduser.id": member },
      }),
    );
    const cli = await setUp(
      "chat",
      { unit: "conversation", dimensions: { user: "enduser.id", guest: "enduser.pseudo.id" } },
      spans,
    );
    await cli.runAll([["backfill", ...RANGE]]);
    expect(cli.stored()).toContain("quokka");
    await cli.runAll([["erase", "--user", id]]);
    expect(cli.stored()).not.toMatch(/quokka|guest-7|member-7/);
  },
);

describe("erasing a conversation reaches an agent that was called in it and has a conversation id of its own", () => {
  const inConversation = (id) => ({ "gen_ai.conversation.id": id });
  const sharedTrace = traceId(1);
  const askedBy = ["quokka", "wombat"];
  const called = (person, i, rest) =>
    anAgentSpan({ n: i + 1, ask: `I am ${person}`, attributes: inConversation(`thread-${i}`), ...rest });
  const routed = (place) =>
    askedBy.flatMap((person, i) => [
      anAgentSpan({
        n: i + 1,
        agent: "router",
        spanId: spanId(10 + i),
        attributes: inConversation(`${person}-chat`),
        ...place(i),
      }),
      called(person, i, { ...place(i), spanId: spanId(20 + i), parentSpanId: spanId(10 + i) }),
    ]);
  const main = (person, i) => ({
    attributes: { ...inConversation(`thread-${i}`), "microsoft.gen_ai.main_agent.conversation_id": `${person}-chat` },
  });

  test.for([
    ["under its caller's span", routed(() => ({})), {}],
    ["judged by conversation", routed(() => ({})), { unit: "conversation" }],
    ["that names its caller's", askedBy.map((person, i) => called(person, i, main(person, i))), {}],
    [
      "in one trace, where each request is the child of the one before",
      routed((i) => ({ traceId: sharedTrace, parentSpanId: i > 0 ? spanId(10) : undefined })),
      {},
    ],
  ])("%s", async ([, spans, keys]) => {
    const cli = await setUp("chat", keys, spans);
    await cli.runAll([["backfill", ...RANGE]]);
    expect(cli.stored()).toContain("I am quokka");
    expect(cli.stored()).not.toContain("quokka-chat");
    await cli.runAll([["erase", "--conversation", "quokka-chat"]]);
    cli.forgetRequests();
    await cli.runAll([["run", "--traces", cli.traces, "--agent", "support"]]);
    for (const seen of [cli.sent(), cli.stored()]) {
      expect([seen.includes("quokka"), seen.includes("I am wombat")]).toEqual([false, true]);
    }
  });
});

test("doctor --judge-one sends no erased trace to the judge", async () => {
  const cli = await setUp("chat", {});
  await cli.runAll([["erase", "--user", "quokka"]]);
  expect((await cli.spotcheck("doctor", "--judge-one")).stdout).toContain("Judged the trace");
  expect([cli.sent().includes("quokka"), cli.sent().includes("wombat@")]).toEqual([false, true]);

  cli.forgetRequests();
  await cli.runAll([["erase", "--conversation", "wombat@example.com/0", "--trace-id", traceId(5)]]);
  expect((await cli.spotcheck("doctor", "--judge-one")).stdout).toContain("each trace that was tried has been erased");
  expect(cli.sent()).not.toMatch(/quokka|wombat/);
});

test("doctor --judge-one sends nothing if it cannot read what was erased", async () => {
  const cli = await setUp("chat", {});
  await cli.state.write("privacy/erased.json", "{");
  const [{ checks }] = (await cli.spotcheck("doctor", "--judge-one", "--json")).json;
  expect(checks.at(-1)).toMatchObject({
    check: "erased",
    status: "failed",
    message: expect.stringContaining("privacy/erased.json"),
  });
  expect(cli.chat.requests.filter(({ user }) => user)).toEqual([]);
});

test("erase takes the id that a dataset gave its row", async () => {
  const cli = await setUp("chat", {});
  const rows = cli.file(
    "rows.jsonl",
    JSON.stringify({ id: "Case-7", agent: "support", query: "I am quokka", response: "Hello." }),
  );
  await cli.runAll([["run", "--traces", rows]]);
  expect(cli.stored()).toContain("quokka");
  await cli.runAll([["erase", "--trace-id", "Case-7"]]);
  expect(cli.stored()).not.toContain("quokka");
});

test("erase takes the id that is printed for a later request of a trace, and erases that request alone", async () => {
  const [first, second] = [aTurn(1, "wombat"), aTurn(20, "quokka")];
  const cli = await setUp("chat", {}, [first, { ...second, traceId: first.traceId, spanId: "b".repeat(16) }]);
  const [id] = /\w+#\w+/.exec(await cli.runAll([["run", "--traces", cli.traces]]));
  await cli.runAll([["erase", "--trace-id", id]]);
  expect([cli.stored().includes("quokka"), cli.stored().includes("wombat@")]).toEqual([false, true]);
});

test("erase says so if it was pointed at a folder with no runs", async () => {
  const cli = await setUp("chat", {});
  expect(await cli.runAll([["erase", "--user", "quokka"]])).toContain(`There are no runs in ${cli.out}.`);
});

test("erase reaches the reasons that an unfinished rejudge keeps", async () => {
  const cli = await setUp("chat", {});
  await cli.runAll([["backfill", ...RANGE]]);
  const { answer } = cli.chat.options;
  cli.chat.options.answer = (call) => (call.user.includes("wombat") ? { status: 401, body: {} } : answer(call));
  await expect(cli.rejudge()).rejects.toThrow("rejudge");
  expect((await cli.state.read((await cli.state.list("plans/"))[0])).text).toContain("quokka");
  await cli.runAll([["erase", "--user", "quokka"]]);
  expect(cli.stored()).not.toContain("quokka");
});

test("a rejudge under redact takes no personal data over from a run that was stored without it", async () => {
  const spans = ["quokka", "quokka", "wombat", "wombat", "wombat", "wombat"].map((person, n) =>
    anAgentSpan({
      n: n + 1,
      // The first two are duplicates in different slices.
      ask: `${person}@example.com asks ${Math.max(n, 1)} times, mobile 2125550147`,
      attributes: { "gen_ai.conversation.id": `${person}@example.com`, "app.owner": `${person}${n}@example.com` },
    }),
  );
  for (const flags of [["--max-traces", "4"], ["--all"]]) {
    const keys = { judge: "chat", evaluators: ["intent_resolution"], dimensions: { owner: "app.owner" } };
    const cli = await setUp("chat", keys, spans);
    cli.chat.options.answer = () => verdictText("fail", "It ignored 2125550147.", "quokka@example.com");
    const [original] = (await cli.spotcheck("run", "--traces", cli.traces, ...flags, "--json")).json;

    cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({ ...keys, redact: true });
    const [copy] = (await cli.spotcheck("rejudge", "--from", "2026-12-01", "--to", "2026-12-02", "--json")).json;
    const items = await cli.readItems(copy);
    expect(JSON.stringify([copy, items])).not.toMatch(PERSONAL);
    expect(items[0].results.intent_resolution.reason).toBe("It ignored <PHONE_1>.");
    expect(Object.values(copy.dimensions.owner)).toEqual(Object.values(original.dimensions.owner));
  }
});

test("redact covers a reviewer's note", async () => {
  const cli = await setUp("chat", { redact: { patterns: { order: "ORD-\\d+" } } });
  const row = {
    traceId: traceId(1),
    evaluator: "intent_resolution",
    label: "fail",
    note: "Wrote to quokka@example.com",
  };
  await cli.runAll([
    ["backfill", ...RANGE],
    ["label", "--file", cli.file("labels.jsonl", JSON.stringify(row))],
  ]);
  expect(cli.stored()).toContain("Wrote to <EMAIL_1>");
  expect(cli.stored()).not.toMatch(PERSONAL);
});

describe("erasing a run in progress", () => {
  const erase = (rig, options) => createSpotcheck({ env: {}, stores: rig.job, now: rig.job.now }).erase(options);
  const stored = ({ job }) => JSON.stringify([...job.state.documents, ...job.results.documents]);

  async function rigWithRun(agent = {}) {
    const rig = await jobRig({
      agent,
      foundry: {
        verdict: ({ traceId: id }) => ({ passed: false, score: 1, reason: id === traceId(1) ? "quokka" : "wombat" }),
      },
    });
    rig.addTraces(1, { userText: "I am quokka", conversationId: "c-1" });
    rig.addTraces(1, { userText: "I am wombat", conversationId: "c-2" });
    await tick(rig.job);
    return rig;
  }

  test("clears its plan at once, and its verdict is counted without the judge's words", async () => {
    const rig = await rigWithRun();
    expect((await erase(rig, { conversation: ["c-1"] })).notes[0]).toContain("Foundry is still judging");
    expect(stored(rig)).not.toContain("quokka");
    await rig.drain();
    expect((await rig.summaries())[0].evaluators.intent_resolution.failed).toBe(2);
    expect([stored(rig).includes("quokka"), stored(rig).includes("wombat")]).toEqual([false, true]);
  });

  test.for(["plans/", "content/"])("also holds when it comes just before %s is first written", async (prefix) => {
    const rig = await jobRig({ agent: { mode: "inline" } });
    rig.addTraces(1, { userText: "I am quokka", conversationId: "c-1" });
    rig.addTraces(1, { userText: "I am wombat", conversationId: "c-2" });
    const write = rig.job.state.write.bind(rig.job.state);
    rig.job.state.write = async (key, ...rest) => {
      if (key.startsWith(prefix)) {
        rig.job.state.write = write;
        await erase(rig, { conversation: ["c-1"] });
      }
      return write(key, ...rest);
    };
    await tick(rig.job);
    const sent = JSON.stringify(rig.foundry.requests.map(({ body }) => body));
    expect([sent.includes("quokka"), sent.includes("wombat")]).toEqual([false, true]);
    expect([stored(rig).includes("quokka"), stored(rig).includes("wombat")]).toEqual([false, true]);
    expect(rig.stateKeys("memory/")).toEqual([]);
  });

  test("that a fault holds gives the erasure, and not the judge, as the cause of the missing verdict", async () => {
    const rig = await jobRig({ foundry: { missingRole: true } });
    rig.addTraces(2);
    await expect(tick(rig.job)).rejects.toThrow(/role/);
    await erase(rig, { traceId: [traceId(1)] });
    rig.foundry.options.missingRole = false;
    await rig.tickAndDrain(rig.job.now() + 15 * MINUTE);
    expect((await rig.summaries())[0].notes).toEqual([expect.stringMatching(/1 missing.*Its text was erased/)]);
  });

  test("also holds when it comes while the results are being written", async () => {
    const rig = await rigWithRun();
    const writeStream = rig.job.results.writeStream;
    rig.job.results.writeStream = async (...args) => {
      rig.job.results.writeStream = writeStream;
      await erase(rig, { traceId: [traceId(1)] });
      return writeStream(...args);
    };
    await rig.drain();
    expect([stored(rig).includes("quokka"), stored(rig).includes("wombat")]).toEqual([false, true]);
  });

  test("that is killed after any write is completed by repeating it", async () => {
    for (let writes = 0, killed = true; killed; writes++) {
      const rig = await rigWithRun();
      await rig.tickAndDrain();
      await tick(rig.job);
      let left = writes;
      const dying = (store) => ({
        ...store,
        ...Object.fromEntries(
          ["write", "writeStream"].map((name) => [
            name,
            (...args) => (left-- > 0 ? store[name](...args) : Promise.reject(new Error("Killed"))),
          ]),
        ),
      });
      const job = { ...rig.job, results: dying(rig.job.results), state: dying(rig.job.state) };
      killed = await erase({ job }, { conversation: ["c-1"] }).then(
        () => false,
        () => true,
      );
      await erase(rig, { conversation: ["c-1"] });
      expect(stored(rig), `after ${writes} writes`).not.toContain("quokka");
    }
  });
});

test.for([
  [{ redact: true, mode: "agent-filter" }, /redact is true; in mode agent-filter/],
  [{ redact: { kinds: ["name"] } }, /Allowed: email, phone/],
  [{ redact: { pattern: {} } }, /Did you mean patterns/],
  [{ redact: { patterns: { id: "(?<=a)b" } } }, /without lookaround/],
])("%j is refused", ([keys, message]) => {
  expect(() => parseSettings({ AGENT_ID: "a", SPOTCHECK_DEFAULTS: JSON.stringify(keys) })).toThrow(message);
});
