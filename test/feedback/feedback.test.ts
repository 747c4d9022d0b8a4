import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { formatRun } from "../../src/cli/print-runs.ts";
import { parseSettings } from "../../src/config/settings.ts";
import { poolFeedback } from "../../src/feedback/summary.ts";
import { readLabels } from "../../src/labels/store.ts";
import { readEvaluationEvent } from "../../src/traces/evaluation-events.ts";
import { DAY, HOUR, isoTime, MINUTE } from "../../src/util/time.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { startIngestion } from "../stand-ins/ingestion.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices, toOtlpLines } from "../support/cli.ts";
import { agentSpans, anAgentSpan, keyValues, TEN } from "../traces/logs/support.ts";

const EVENT = "gen_ai.evaluation.result";
const SOURCE = "microsoft.gen_ai.human_evaluation.source";
const COMMENT = "gen_ai.evaluation.explanation";
const BUILDER = { [SOURCE]: "builder" };
const UNSIGNED = { [SOURCE]: undefined };

/** A row of customEvents: a thumb on trace `n`, given `minutes` after 10:00. */
const rate = (n, label, minutes = 5, attributes = {}) => ({
  timestamp: TEN + minutes * MINUTE,
  name: EVENT,
  operation_Id: typeof n === "number" ? traceId(n) : n,
  customDimensions: JSON.parse(
    JSON.stringify({
      "gen_ai.evaluation.name": "task_completion",
      "gen_ai.evaluation.score.label": label,
      [SOURCE]: "end_user",
      ...attributes,
    }),
  ),
});

const toLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join("");
const toLogs = (rows, name = (attributes) => ({ eventName: EVENT, attributes: keyValues(attributes) })) =>
  toLines(
    rows.map(({ timestamp, operation_Id, customDimensions }) => {
      const record = { traceId: operation_Id, timeUnixNano: `${timestamp}000000`, ...name(customDimensions) };
      return { resourceLogs: [{ scopeLogs: [{ logRecords: [record] }] }] };
    }),
  );
const toCsv = (header, rows, table = "") =>
  [
    header,
    ...rows.map(({ timestamp, name, operation_Id, customDimensions }) => {
      const attributes = `"${JSON.stringify(customDimensions).replaceAll('"', '""')}"`;
      return `${isoTime(timestamp)},${name},${operation_Id},${attributes}${table}`;
    }),
  ].join("\n");

const FORMS = {
  "OTLP logs": toLogs,
  "OTLP logs for Azure": (rows) =>
    toLogs(rows, (attributes) => ({ attributes: keyValues({ ...attributes, "microsoft.custom_event.name": EVENT }) })),
  "a resource's CSV": (rows) => toCsv("timestamp [UTC],name,operation_Id,customDimensions", rows),
  "a workspace's CSV": (rows) => toCsv("TimeGenerated [UTC],Name,OperationId,Properties,Type", rows, ",AppEvents"),
};

/** The judge fails order 2, and passes the rest. */
async function setUp(spans, rows, keys = {}) {
  const cli = await cliWithServices({ spans });
  const judge = { isDown: false };
  const chat = await startChat({
    answer: ({ user }) =>
      judge.isDown ? { status: 401 } : verdictText(user.includes("order 2?") ? "fail" : "pass", ""),
  });
  onTestFinished(() => chat.close());
  cli.logs.addRows("customEvents", rows);
  Object.assign(cli.env, chat.env, {
    SPOTCHECK_AGENTS: "support",
    SPOTCHECK_DEFAULTS: JSON.stringify({ evaluators: ["task_completion"], judge: "chat", ...keys }),
  });
  async function run(...args) {
    const { code, json, stderr } = await cli.spotcheck(...args, "--json");
    expect(code, stderr).toBe(0);
    return json;
  }
  return {
    ...cli,
    judge,
    run,
    /** Judges the window that starts `hours` after 10:00 just after its end, and sees nothing that came later. */
    async judgeHour(hours, ...args) {
      const from = TEN + hours * HOUR;
      cli.clock.at = from + HOUR + 11 * MINUTE;
      cli.logs.settings.now = () => cli.clock.at;
      return (await run("backfill", "--from", isoTime(from), "--to", isoTime(from + HOUR), ...args))[0];
    },
    readAllStored: () =>
      readdirSync(cli.out, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"))
        .join(),
  };
}

test.each(["Log Analytics", ...Object.keys(FORMS)])("each person's rating counts once, from %s", async (form) => {
  const spans = [
    ...agentSpans(8),
    ...[9, 10].map((n) => anAgentSpan({ n, attributes: { "gen_ai.response.id": `resp_${n}` } })),
    anAgentSpan({ n: 11, agent: "other" }),
  ];
  const internal = JSON.stringify({ "microsoft.human_evaluation.source": "end_user" });
  const rows = [
    rate(1, "fail", 5, { [COMMENT]: "Utterly useless" }),
    rate(1, "fail"),
    rate(2, "pass"),
    rate(2, "fail", 6),
    rate(3, "pass", 5, { ...UNSIGNED, "microsoft.gen_ai.evaluation.actor.type": "human" }),
    rate(4, "pass", 5, { ...UNSIGNED, internal_properties: internal }),
    rate(5, "pass", 5, { ...UNSIGNED, "gen_ai.evaluation.name": "thumbs" }),
    rate("0".repeat(32), "pass", 5, { "gen_ai.response.id": "resp_9" }),
    rate("", "fail", 5, { "gen_ai.response.id": "resp_10" }),
    // A model's score, Spotcheck's own, a reviewer's, another agent's, and two that cannot be used.
    rate(6, "fail", 5, UNSIGNED),
    rate(6, "fail", 5, { "gen_ai.evaluation.name": "thumbs", "spotcheck.id": "1" }),
    rate(7, "fail", 5, { ...BUILDER, [COMMENT]: "Wrong order" }),
    rate(11, "fail"),
    rate(8, "meh"),
    rate("", "fail", 5, { "gen_ai.response.id": "resp_unknown" }),
  ];
  const cli = await setUp(spans, rows, { feedbackNames: ["thumbs"] });
  const files = FORMS[form] ? ["--traces", cli.traces, "--traces", cli.file("events", FORMS[form](rows))] : [];
  const [summary] = await cli.run("run", ...files);

  expect(summary.funnel.found).toBe(10);
  expect(summary.feedback).toMatchObject({
    positive: 4,
    negative: 3,
    positiveRate: { estimate: 4 / 7 },
    disliked: [{ evaluator: "task_completion", passed: 2, failed: 1 }],
  });
  expect(summary.notes).toEqual([
    expect.stringMatching(/1 ratings.*label/),
    expect.stringMatching(/1 ratings.*trace id/),
  ]);
  expect(await readLabels(cli.results, "support")).toMatchObject([
    { traceId: traceId(7), evaluator: "task_completion", label: "fail", drawn: false, note: "Wrong order" },
  ]);
  expect(cli.readAllStored()).not.toContain("useless");
  expect(formatRun(summary, [])).toMatch(
    /4 positive, 3 negative; 57.*\n.*task_completion passed 2 of 3 disliked picks/,
  );
});

test.each([
  [3, { type: "ordinal" }, true],
  [1, { type: "ordinal" }, false],
  [3, { type: "ordinal", threshold: "4" }, false],
  [4, { min_value: "0", max_value: "10" }, false],
  [1, { type: "boolean", desirable_direction: "decrease" }, false],
  ["high", {}, undefined],
])("a score of %j with %j is positive: %j", (value, properties, positive) => {
  const internal = Object.fromEntries(
    Object.entries(properties).map(([key, one]) => [`gen_ai.evaluation.${key}`, one]),
  );
  const attributes = { "gen_ai.evaluation.score.value": value, internal_properties: JSON.stringify(internal) };
  expect(readEvaluationEvent(new Map(Object.entries(attributes)), "1", 0).positive).toBe(positive);
});

const LATE = [rate(1, "fail", 190), rate(1, "fail", 250), rate(2, "pass"), rate(2, "fail", 190), rate(3, "fail", 65)];
const POOLED = { positive: 0, negative: 3, toNegative: 0, disliked: [{ passed: 2, failed: 1 }] };

test("a rating that comes hours later counts in that hour, once, beside the verdict on its trace", async () => {
  const cli = await setUp(agentSpans(4), LATE);
  const hours = [];
  for (const hour of [0, 1, 2, 3, 4]) hours.push((await cli.judgeHour(hour)).feedback);
  expect(hours).toMatchObject([
    { positive: 1, negative: 0, disliked: [{ passed: 1, failed: 0 }] },
    { negative: 1, disliked: [] },
    undefined,
    { negative: 1, toNegative: 1, disliked: [{ passed: 1, failed: 1 }] },
    undefined,
  ]);
  expect(poolFeedback(hours)).toMatchObject(POOLED);
});

test("a backfill from files counts late ratings once too, even those after the last span", async () => {
  const cli = await setUp([...agentSpans(4), anAgentSpan({ n: 5, start: TEN + 2 * HOUR })], []);
  cli.clock.at = TEN + DAY;
  const summaries = await cli.run(
    "backfill",
    "--from",
    isoTime(TEN),
    "--to",
    isoTime(TEN + 3 * HOUR),
    "--traces",
    cli.traces,
    "--traces",
    cli.file("events", toLogs(LATE)),
  );
  expect(poolFeedback(summaries.map(({ feedback }) => feedback))).toMatchObject(POOLED);
});

test("feedbackShare picks the disliked copy of a request, and the weights still add up", async () => {
  const spans = [...agentSpans(30), anAgentSpan({ n: 31, ask: "Where is order 2?" })];
  const cli = await setUp(spans, [rate(31, "fail"), rate(7, "fail"), rate(8, "pass")], {
    maxTraces: 10,
    feedbackShare: 0.3,
  });
  const [summary] = await cli.run("run");
  const items = await cli.readItems(summary);
  expect(summary.funnel.picked).toEqual({ diverse: 0, random: 8, feedback: 2 });
  expect(items.filter(({ pickedAs }) => pickedAs === "feedback")).toMatchObject([
    { traceId: traceId(7), weight: 1, feedback: "negative" },
    { traceId: traceId(31), weight: 2, feedback: "negative" },
  ]);
  expect(items.reduce((sum, { weight }) => sum + weight, 0)).toBeCloseTo(31);
  expect(summary.evaluators.task_completion.passRate.estimate).toBeCloseTo(29 / 31);
});

test("a conversation is disliked once, is labelled by its last turn, and has its score under its first", async () => {
  const turn = (n, id) => anAgentSpan({ n, start: TEN + n * MINUTE, attributes: { "gen_ai.conversation.id": id } });
  const spans = [turn(1, "a"), turn(3, "a"), turn(4, "b"), turn(5, "b"), turn(6, "c"), turn(7, "d")];
  const rows = [
    rate(1, "pass"),
    rate(3, "fail"),
    rate(4, "fail", 80),
    rate(5, "fail", 140),
    rate(4, "pass", 80, BUILDER),
    rate(5, "fail", 80, BUILDER),
  ];
  const cli = await setUp(spans, rows, { unit: "conversation" });
  const service = await startIngestion();
  Object.assign(cli.env, service.env);
  const hours = [await cli.judgeHour(0), await cli.judgeHour(1), await cli.judgeHour(2)];
  expect(hours.map(({ feedback }) => feedback)).toMatchObject([
    { positive: 1, negative: 1, disliked: [{ passed: 1 }] },
    { negative: 1, disliked: [{ passed: 1 }] },
    { negative: 1, disliked: [] },
  ]);
  expect(await readLabels(cli.results, "support")).toMatchObject([
    { traceId: traceId(4), label: "pass" },
    { traceId: traceId(4), label: "fail", unit: "conversation" },
  ]);
  expect((await readLabels(cli.results, "support"))[0].unit).toBeUndefined();
  expect(hours[1].notes).toContainEqual(expect.stringMatching(/1 annotations are on earlier turns/));
  expect(service.customEvents.find((row) => row.operation_Id === traceId(4))).toMatchObject({
    operation_ParentId: "00000000000000a1",
    customDimensions: { "gen_ai.conversation.id": "b", "spotcheck.unit": "conversation" },
  });

  cli.env.SPOTCHECK_DEFAULTS = JSON.stringify({
    unit: "conversation",
    maxTraces: 2,
    feedbackShare: 0.5,
    judge: "chat",
  });
  const [summary] = await cli.run(
    "run",
    "--traces",
    cli.traces,
    "--traces",
    cli.file("events", toLogs(rows.slice(0, 2))),
  );
  const [first] = await cli.readItems(summary);
  expect(first).toMatchObject({ pickedAs: "feedback", traceIds: [traceId(1), traceId(3)] });
});

test("an annotation of days later grades the judge, and its note obeys redact and erase", async () => {
  const spans = agentSpans(4).with(2, anAgentSpan({ n: 3, attributes: { "user.id": "ann" } }));
  const note = (n) => rate(n, "fail", 3 * 24 * 60, { ...BUILDER, [COMMENT]: `Note ${n} to jo@example.com` });
  const cli = await setUp(spans, [...[1, 2, 3].map(note), rate(4, "fail", 3 * 24 * 60)], { redact: true });
  await cli.judgeHour(0);
  await cli.run("erase", "--user", "ann");
  expect((await cli.judgeHour(72)).feedback).toBeUndefined();
  await cli.run("erase", "--trace-id", traceId(2));

  const [calibration] = await cli.run("calibrate", "--agent", "support");
  expect(calibration).toMatchObject({ labelled: 3, agreement: 1 / 3, correctedRate: null });
  expect(cli.readAllStored().match(/Note \d to [^"]*/g)).toEqual(["Note 1 to <EMAIL_1>"]);
});

test.each([
  [{ storeContent: false }, 0],
  [{ maxTraces: 1 }, 1],
])("with %j, %i of two annotations keeps its note", async (keys, kept) => {
  const rows = [1, 2].map((n) => rate(n, "fail", 5, { ...BUILDER, [COMMENT]: "Private words" }));
  const cli = await setUp(agentSpans(2), rows, keys);
  await cli.run("run");
  expect(await readLabels(cli.results, "support")).toHaveLength(2);
  expect(cli.readAllStored().split("Private words")).toHaveLength(kept + 1);
});

test.each([
  [{ deniedTables: ["customEvents"] }, "Log Analytics Reader"],
  [{ basicTables: ["customEvents"] }, "Analytics plan"],
])("with %j the window is judged without its feedback, and says why", async (settings, advice) => {
  const cli = await setUp(agentSpans(2), [rate(1, "fail")]);
  Object.assign(cli.logs.settings, settings);
  const [summary] = await cli.run("run");
  expect(summary).toMatchObject({ status: "completed", notes: [expect.stringContaining(advice)] });
  expect(summary.feedback).toBeUndefined();
});

test.each([
  [{}, 1],
  [{ readFeedback: false }, 0],
])("with %j and no ratings, feedback takes %i queries and leaves no mark", async (keys, queries) => {
  const cli = await setUp(agentSpans(2), [], keys);
  expect((await cli.run("run"))[0]).not.toHaveProperty("feedback");
  expect(cli.logs.requests.filter(({ query }) => query.includes("customEvents"))).toHaveLength(queries);
});

test.each([{ readFeedback: false }, { mode: "agent-filter" }])("feedbackShare is refused with %j", (keys) => {
  const env = { SPOTCHECK_AGENTS: "support", SPOTCHECK_DEFAULTS: JSON.stringify({ feedbackShare: 0.2, ...keys }) };
  expect(() => parseSettings(env)).toThrow(/feedbackShare/);
});

test.for(["Log Analytics", "files"])(
  "a note that was moved to the content table is found there, in %s",
  async (from) => {
    const pointer = (n) => ({ [COMMENT]: `See ${n}-id`, "_MS.GenAIContentId": `${n}-id` });
    const rows = [1, 2]
      .map((n) => rate(n, "fail", 5, { ...BUILDER, ...pointer(n) }))
      .concat(rate(1, "fail", 6, pointer(3)));
    const copies = [
      { timestamp: rows[0].timestamp, operation_Id: traceId(1), evaluationExplanation: "It names no date." },
      { timestamp: rows[2].timestamp, operation_Id: traceId(1), evaluationExplanation: "A user's comment" },
    ];
    const cli = await setUp(agentSpans(2), rows);
    cli.logs.addRows("genAIContent", copies);
    const exported = toLines(copies.map((copy) => ({ ...copy, timestamp: isoTime(copy.timestamp) })));
    const files = [cli.traces, cli.file("ratings.jsonl", toLogs(rows)), cli.file("content.jsonl", exported)];
    await cli.judgeHour(0, ...(from === "files" ? files.flatMap((file) => ["--traces", file]) : []));

    const notes = (await readLabels(cli.results, "support")).map((label) => [label.traceId, label.note]);
    expect(Object.fromEntries(notes)).toEqual({ [traceId(1)]: "It names no date.", [traceId(2)]: undefined });
    expect(cli.readAllStored()).not.toContain("A user's comment");
  },
);

const score = (n, value, minutes = 5, name = "rating") =>
  rate(n, undefined, minutes, { "gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": String(value) });

const BOTH = ["Log Analytics", "files"];
const readFrom = (from, cli, rows) =>
  from === "files" ? ["--traces", cli.traces, "--traces", cli.file("events", toLogs(rows))] : [];

test.for(BOTH)("a bare score is read on the scale that its name's scores show, from %s", async (from) => {
  const byName = {
    stars: [1, 1, 3, 5],
    low: [1, 2],
    binary: [1, 1, 0],
    thumbs: [1],
    ten: [3, 4, 9],
    percent: [8, 40, 90],
    unknown: [1, 1, 1],
  };
  const rows = Object.entries(byName).flatMap(([name, values]) => values.map((one, i) => score(i + 1, one, 5, name)));
  const cli = await setUp(agentSpans(4), rows);
  const { feedback, notes } = await cli.judgeHour(0, ...readFrom(from, cli, rows));
  expect(feedback).toMatchObject({ positive: 2 + 0 + 2 + 1 + 1 + 1, negative: 2 + 2 + 1 + 0 + 2 + 2 });
  expect(notes).toEqual([expect.stringMatching(/Left out 3 ratings.*one star or a thumb up/)]);
});

test.for([
  [5, 1, { positive: 0, negative: 1 }],
  [0, 1, { positive: 1, negative: 0 }],
  [9, 4, { positive: 0, negative: 1 }],
])("days after a score of %i, a lone %i gives %j", async ([first, later, counts]) => {
  const spans = [anAgentSpan(), anAgentSpan({ n: 2, start: TEN + 3 * DAY })];
  const cli = await setUp(spans, [score(1, first), score(2, later, 3 * 24 * 60 + 5)]);
  await cli.judgeHour(0);
  expect((await cli.judgeHour(72)).feedback).toMatchObject(counts);
});

test.for(BOTH)(
  "scores that name no source are pointed out, and Foundry's are never a user's, from %s",
  async (from) => {
    const foundry = JSON.stringify({ "gen_ai.evaluator.name": "builtin.task_completion" });
    const rows = [
      rate(1, "fail", 5, UNSIGNED),
      rate(2, "pass", 5, { ...UNSIGNED, internal_properties: foundry }),
      rate(2, "pass", 5, { ...UNSIGNED, "spotcheck.id": "1" }),
      rate(3, "pass", 5, UNSIGNED),
    ];
    const spans = [...agentSpans(2), anAgentSpan({ n: 3, agent: "other" })];
    const [plain, listed] = [
      await setUp(spans, rows),
      await setUp(spans, rows, { feedbackNames: ["task_completion"] }),
    ];
    const { feedback, notes } = await plain.judgeHour(0, ...readFrom(from, plain, rows));
    expect(feedback).toBeUndefined();
    expect(notes).toEqual([expect.stringMatching(/Left out 1 .*"task_completion".*feedbackNames/)]);
    expect(await listed.judgeHour(0, ...readFrom(from, listed, rows))).toMatchObject({
      feedback: { positive: 0, negative: 1 },
      notes: [],
    });
  },
);

test("a file that is added to a window adds its ratings to those that were counted", async () => {
  const cli = await setUp(agentSpans(2), []);
  await cli.judgeHour(0, ...readFrom("files", cli, [rate(1, "fail")]));
  const more = cli.file("more", toOtlpLines([anAgentSpan({ n: 3 })]) + toLogs([rate(3, "pass")]));
  expect((await cli.judgeHour(0, "--traces", more)).feedback).toMatchObject({
    positive: 1,
    negative: 1,
    disliked: [{ passed: 1, failed: 0 }],
  });
});

/** Takes the live window that starts `hours` after 10:00. */
async function runHour(cli, hours) {
  cli.clock.at = TEN + (hours + 1) * HOUR + 11 * MINUTE;
  cli.logs.settings.now = () => cli.clock.at;
  return (await cli.run("run")).at(-1);
}

test("feedback that could not be read is counted once, by the first window that can read it", async () => {
  const spans = [...agentSpans(3), anAgentSpan({ n: 4, start: TEN + 2 * HOUR })];
  const rows = [rate(1, "fail"), rate(2, "fail", 70), rate(3, "fail", 70, BUILDER), rate(4, "pass", 130)];
  const cli = await setUp(spans, rows);
  cli.logs.settings.deniedTables = ["customEvents"];
  const hours = [await runHour(cli, 0), await runHour(cli, 1)];
  cli.logs.settings.deniedTables = [];
  hours.push(await runHour(cli, 2), await runHour(cli, 3));
  expect(hours.map(({ feedback }) => feedback)).toMatchObject([
    undefined,
    undefined,
    { positive: 1, negative: 2, disliked: [{ passed: 1, failed: 1 }] },
    undefined,
  ]);
  expect(hours[2].notes).toEqual([expect.stringContaining("2026-12-01T10:00:00Z to 2026-12-01T12:00:00Z")]);
  expect(await readLabels(cli.results, "support")).toMatchObject([{ traceId: traceId(3), label: "fail" }]);
});

test("a backfill stops at feedback that it cannot read and that is too old for a later window to count", async () => {
  const cli = await setUp(agentSpans(2), [rate(1, "fail")]);
  const backfill = () => cli.spotcheck("backfill", "--from", isoTime(TEN), "--to", isoTime(TEN + HOUR), "--json");
  cli.clock.at = TEN + 10 * DAY;
  cli.logs.settings.deniedTables = ["customEvents"];
  expect(await backfill()).toMatchObject({ code: 1, stderr: expect.stringContaining("readFeedback") });
  cli.logs.settings.deniedTables = [];
  expect((await backfill()).json).toMatchObject([{ feedback: { negative: 1 } }]);
});

test("more ratings than one result holds are read in pages", async () => {
  const names = Array.from({ length: 20 }, (_, i) => ({ "gen_ai.evaluation.name": `aspect ${i}` }));
  const rows = names.flatMap((name, i) => [rate(1, "fail", 5 + i, name), rate(2, "pass", 5 + i, name)]);
  const cli = await setUp(agentSpans(2), rows);
  cli.logs.settings.maxRows = 25;
  expect((await cli.judgeHour(0)).feedback).toMatchObject({ positive: 20, negative: 20 });
});

test("a rating and an annotation that arrive while their pick is being judged reach it", async () => {
  const rows = [rate(1, "fail", 80), rate(1, "fail", 80, { ...BUILDER, [COMMENT]: "No date given" })];
  const cli = await setUp([anAgentSpan()], rows);
  const hour = (n) => ["--from", isoTime(TEN + n * HOUR), "--to", isoTime(TEN + (n + 1) * HOUR)];
  cli.logs.settings.now = () => TEN + 70 * MINUTE;
  cli.judge.isDown = true;
  expect((await cli.spotcheck("backfill", ...hour(0))).code).toBe(1);
  const second = await cli.judgeHour(1);
  cli.judge.isDown = false;
  const [first] = await cli.run("backfill", ...hour(0));
  expect(poolFeedback([first.feedback, second.feedback])).toMatchObject({
    negative: 1,
    disliked: [{ passed: 1, failed: 0 }],
  });
  expect(await readLabels(cli.results, "support")).toMatchObject([{ note: "No date given" }]);
});

test.each(["Log Analytics", ...Object.keys(FORMS)])(
  "a rating in a trace of its own is joined or noted, from %s",
  async (form) => {
    const spans = [
      anAgentSpan({ attributes: { "gen_ai.response.id": "resp_1" } }),
      anAgentSpan({ n: 2, agent: "other" }),
    ];
    const rows = [rate(8, "fail", 5, { "gen_ai.response.id": "resp_1" }), rate(9, "pass"), rate(2, "pass")];
    const cli = await setUp(spans, rows);
    const files = FORMS[form] ? ["--traces", cli.traces, "--traces", cli.file("events", FORMS[form](rows))] : [];
    const [{ feedback, notes }] = await cli.run("run", ...files);
    expect(feedback).toMatchObject({ positive: 0, negative: 1 });
    expect(notes).toContainEqual(expect.stringMatching(/ 1 .*neither the trace id nor the response id/));
  },
);

test.each([false, true])("a rating may be a span's event (from a file: %s)", async (fromFile) => {
  const { timestamp, customDimensions } = rate(1, "fail", 1);
  const events = [{ name: EVENT, timeUnixNano: `${timestamp}000000`, attributes: keyValues(customDimensions) }];
  const cli = await setUp([anAgentSpan({ events })], []);
  const [{ feedback }] = await cli.run("run", ...(fromFile ? ["--traces", cli.traces] : []));
  expect(feedback).toMatchObject({ positive: 0, negative: 1 });
});

test("turns that share a trace are rated apart by their response ids", async () => {
  const rows = [
    rate(1, "fail", 5, { "gen_ai.response.id": "resp_1" }),
    rate(1, "fail", 6),
    rate(1, "pass", 7, { "gen_ai.response.id": "resp_2" }),
  ];
  const cli = await setUp(agentSpans(1), rows);
  expect((await cli.judgeHour(0)).feedback).toMatchObject({ positive: 1, negative: 1 });
});

test.for([5, 70])(
  "of turns that share a trace, only the one that is rated after %i minutes is disliked",
  async (at) => {
    const spans = [1, 2, 3].map((i) =>
      anAgentSpan({
        id: `a${i}`,
        start: TEN + i * MINUTE,
        ask: `Where is order ${i}?`,
        attributes: { "gen_ai.response.id": `resp_${i}` },
      }),
    );
    const cli = await setUp(spans, [rate(1, "fail", at + 5, { "gen_ai.response.id": "resp_2" })]);
    const hours = [await cli.judgeHour(0), await cli.judgeHour(1)];
    expect(poolFeedback(hours.map(({ feedback }) => feedback))).toMatchObject({
      negative: 1,
      disliked: [{ passed: 0, failed: 1 }],
    });
  },
);

test.for([
  [15, { negative: 1 }],
  [75, undefined],
])("a window whose feedback fails %i minutes after its end is later stored with %j", async ([minutes, feedback]) => {
  const cli = await setUp(agentSpans(2), [rate(1, "fail")], { lookbackHours: 2 });
  cli.clock.at = TEN + 2 * HOUR + minutes * MINUTE;
  cli.logs.fail("partial", { times: 1, when: ({ query }) => query.includes("customEvents") });
  const first = await cli.spotcheck("run", "--json");
  const [summary] = first.code === 0 ? first.json : await cli.run("run");
  expect(summary.status).toBe("completed");
  expect(summary.feedback && { negative: summary.feedback.negative }).toEqual(feedback);
});
