import { describe, expect, onTestFinished, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { tick } from "../../src/pipeline/tick.ts";
import { readStatus } from "../../src/results/repository.ts";
import { groupBy, sumBy } from "../../src/util/collections.ts";
import { DAY, HOUR, MINUTE, utcDate } from "../../src/util/time.ts";
import { chatRig, failing } from "../judges/chat/rig.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { cliWithServices, runCli } from "../support/cli.ts";
import { at, jobRig, sizeOf } from "../support/job-rig.ts";
import { agentSpans } from "../traces/logs/support.ts";

/** Each judge's outages, as `(stand-in, isDown)`. */
const refuseChat = (answer) => (chat, isDown) => {
  chat.options.answer = () => (isDown() ? answer : verdictText("pass"));
};
const refuseFoundry = (fault) => (foundry, isDown) => {
  foundry.options.before = async () => isDown() && foundry.inject(fault);
};
const SPEND_LIMIT = { code: "UserError", message: "The spend limit of this month is reached." };
const OUTAGES = {
  "chat, 400": refuseChat(failing(400, SPEND_LIMIT)),
  "chat, 429": refuseChat(failing(429, { message: "Slow down." }, { "retry-after": "30" })),
  "chat, 503": refuseChat(failing(503, { message: "Overloaded." })),
  "chat, spent quota": refuseChat(failing(429, { code: "insufficient_quota" })),
  "foundry, 400": refuseFoundry({ status: 400, error: SPEND_LIMIT }),
  "foundry, 429": refuseFoundry({ status: 429 }),
  "foundry, 503": refuseFoundry({ status: 503 }),
  "foundry, 429 on every row": (foundry, isDown) => {
    foundry.options.verdict = () => (isDown() ? "throttled" : "passed");
  },
  "foundry, failed runs": (foundry, isDown) => {
    foundry.options.failsRun = () => isDown() && { code: "InternalServerError", message: "Try again." };
  },
};

const START = at("00:15");
const WINDOW = 6 * HOUR;

/** Four windows a day of four traces each, and two ticks for each window. The judge is down until `healsAt`. */
async function rigWithOutage(name, healsAt, agent = {}) {
  const settings = { lookbackHours: 6, maxTraces: 4, ...agent };
  const rig = name.startsWith("chat") ? await chatRig(0, { agent: settings }) : await jobRig({ agent: settings });
  OUTAGES[name](rig.chat ?? rig.foundry, () => rig.job.now() < healsAt);
  for (let i = -1; i < 40; i++) rig.addTraces(4, { from: at("00:00") + i * WINDOW });
  const notices = [];
  rig.job.webhook = async ({ event, kind }) => void notices.push(`${event} ${kind}`);
  let next = START;
  return {
    ...rig,
    notices,
    problem: async () => (await readStatus(rig.job.results, "support")).problem,
    /** To keep the test short, each tick's messages are delivered for only two minutes, and the rest are lost. */
    async runUntil(end) {
      for (; next < end; next += (settings.lookbackHours * HOUR) / 2) {
        rig.setClock(next);
        await tick(rig.job).catch((error) => expect(error.message).toMatch("The tick failed in part"));
        while (rig.waiting.some(({ due }) => due < next + 2 * MINUTE)) await rig.drain(1);
        rig.waiting.length = 0;
      }
    },
    listPassed: async () => (await rig.summaries()).map(({ evaluators }) => evaluators.intent_resolution?.passed),
  };
}

const ONE_INCIDENT = ["alert judging_broken", "recovered judging_broken"];

describe("a day's outage of the judge", () => {
  test.for(Object.keys(OUTAGES))("(%s) holds the windows, alerts once, and heals by itself", async (name) => {
    const rig = await rigWithOutage(name, START + DAY + HOUR);
    await rig.runUntil(START + DAY);
    expect([await rig.summaries(), rig.notices]).toEqual([[], ONE_INCIDENT.slice(0, 1)]);
    expect(await rig.problem()).toMatch(/HTTP [45]|rate limit|InternalServerError/);
    expect(rig.logs.map(({ event }) => event)).toContain("problem");

    await rig.runUntil(START + 2 * DAY);
    expect([await rig.listPassed(), rig.notices, await rig.problem()]).toEqual([Array(8).fill(4), ONE_INCIDENT, null]);
    const paid = rig.chat?.requests.filter(({ status, user }) => status === 200 && user.includes("order"));
    if (paid) expect(paid).toHaveLength(8 * 4);
  });

  test.for(["chat, 429", "foundry, 429"])("(%s) leaves a backlog that takes only what is spare", async (name) => {
    const rig = await rigWithOutage(name, at("00:00") + DAY, { maxTracesPerDay: 24 });
    await rig.runUntil(START + 2 * DAY);
    expect([await rig.listPassed(), rig.notices]).toEqual([Array(6).fill(4), ONE_INCIDENT]);
    await rig.runUntil(START + 3 * DAY);
    expect([await rig.listPassed(), rig.notices]).toEqual([Array(12).fill(4), ONE_INCIDENT]);
    for (const runs of groupBy(rig.foundry.runs, ({ madeAt }) => utcDate(madeAt)).values())
      expect(sumBy(runs, sizeOf)).toBeLessThanOrEqual(24);
  });

  test("under a cap with nothing to spare, the backlog thins the new samples and skips none", async () => {
    const rig = await rigWithOutage("chat, 503", at("00:00") + DAY, { maxTracesPerDay: 16 });
    await rig.runUntil(START + 6 * DAY);
    const thinned = [4, 3, 3, 2];
    expect(await rig.listPassed()).toEqual([...Array(8).fill(4), ...thinned, ...thinned, ...thinned, ...thinned]);
    expect((await rig.summaries()).at(-1).notes.join()).toContain("left room for 2 of 4 picks");
  });

  test("uses up nothing of maxTokensPerDay, and its backlog leaves the new windows their share", async () => {
    const rig = await rigWithOutage("chat, 503", at("00:00") + DAY, { maxTokensPerDay: 25_000 });
    await rig.runUntil(START + 5 * DAY);
    expect([await rig.listPassed(), rig.notices]).toEqual([Array(20).fill(4), ONE_INCIDENT]);
  });
});

test("an outage of more than seven days gives windows up, and is still one incident", async () => {
  const rig = await rigWithOutage("chat, 429", START + 8 * DAY, { lookbackHours: 24 });
  await rig.runUntil(START + 9 * DAY + HOUR);
  const [first, ...others] = await rig.summaries();
  expect(first).toMatchObject({ status: "failed", evaluators: { intent_resolution: { missing: 4, errored: 0 } } });
  expect([others.map(({ status }) => status), rig.notices]).toEqual([Array(9).fill("completed"), ONE_INCIDENT]);
});

test.for(["chat, 503", "chat, 400", "foundry, 400"])(
  "a minute's outage (%s) costs no verdict and no alert",
  async (name) => {
    const rig = await rigWithOutage(name, START + MINUTE);
    await rig.runUntil(START + WINDOW);
    expect([await rig.listPassed(), rig.notices]).toEqual([[4], []]);
  },
);

test("an endpoint that cannot be reached is replaced by the one that is set then", async () => {
  const gone = await startChat();
  await gone.close();
  const rig = await chatRig(3, { agent: { judgeUrl: gone.url } });
  await tick(rig.job);
  await rig.drain(20);
  expect(rig.logs.filter(({ event }) => event === "alert")).toMatchObject([
    { message: expect.stringContaining("ECONNREFUSED") },
  ]);
  rig.job.agents[0].judgeUrl = rig.chat.url;
  await rig.drain();
  expect(await rig.summaries()).toMatchObject([{ status: "completed" }]);
  expect(rig.logs.filter(({ event }) => event === "recovered")).toHaveLength(1);
});

describe("a Foundry run that is paid for", () => {
  async function started() {
    const rig = await jobRig();
    rig.addTraces(3);
    await tick(rig.job);
    return rig;
  }

  test("is read after an hour in which every call got a 400", async () => {
    const rig = await started();
    OUTAGES["foundry, 400"](rig.foundry, () => rig.job.now() < at("11:15"));
    await rig.drain();
    expect([(await rig.summaries())[0].status, rig.foundry.runs.length]).toEqual(["completed", 1]);
  });

  test("is read though its plan has been given up", async () => {
    const rig = await started();
    const [key] = rig.stateKeys("plans/");
    await rig.job.state.write(
      key,
      JSON.stringify({ ...JSON.parse((await rig.job.state.read(key)).text), givenUp: "Why." }),
    );
    await rig.drain();
    expect((await rig.summaries())[0].evaluators.intent_resolution.passed).toBe(3);
  });
});

describe("the command line", () => {
  async function withOutage(name, isDown) {
    const cli = await cliWithServices({ spans: agentSpans(6) });
    const chat = await startChat();
    onTestFinished(() => chat.close());
    OUTAGES[name](name.startsWith("chat") ? chat : cli.foundry, () => isDown(chat, cli.clock));
    const judge = name.startsWith("chat") ? ["--judge-url", chat.url, "--judge-model", "judge"] : [];
    const args = ["run", "--traces", cli.traces, "--json", "--out", cli.out, ...judge];
    return { ...cli, chat, run: () => runCli(args, { env: cli.env, now: cli.now }) };
  }

  test.for(["chat, 400", "foundry, 400", "foundry, 429 on every row"])(
    "exits with 1 in an outage (%s), stores no run, and goes on when it is repeated",
    async (name) => {
      let isOver = false;
      // Each refusal takes ten seconds of the command's clock, so that its patience ends soon.
      const isDown = (chat, clock) =>
        !isOver && !(name === "chat, 400" && chat.requests.length <= 2) && (clock.at += 10_000);
      const cli = await withOutage(name, isDown);
      const first = await cli.run();
      expect([first.code, first.stderr, await cli.results.list("runs/")]).toEqual([
        1,
        expect.stringContaining("Repeat the command"),
        [],
      ]);

      isOver = true;
      const { code, json } = await cli.run();
      expect([code, json]).toMatchObject([
        0,
        [{ status: "completed", evaluators: { intent_resolution: { passed: 6 } } }],
      ]);
      expect(cli.chat.requests.filter(({ status }) => status === 200)).toHaveLength(name === "chat, 400" ? 6 : 0);
    },
  );

  test("announces the outage and its end where it takes the timer's place", async () => {
    let isDown = true;
    const cli = await withOutage("foundry, 429 on every row", () => isDown);
    const logs = [];
    const env = { ...cli.env, AGENT_ID: "support" };
    const spotcheck = createSpotcheck({ env, out: cli.out, now: cli.now, log: (_level, entry) => logs.push(entry) });
    await spotcheck.run();
    isDown = false;
    await spotcheck.run();
    const notices = logs.filter(({ kind }) => kind === "judging_broken").map(({ event }) => event);
    expect(notices).toEqual(["alert", "recovered"]);
  });
});
