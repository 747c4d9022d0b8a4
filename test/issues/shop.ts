// A shop's agent whose answers say what went wrong, with a chat model that judges and groups them by those words.
import { onTestFinished } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { simulatedSource } from "../pipeline/simulation/services.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { anInteraction } from "../support/builders.ts";
import { runCli } from "../support/cli.ts";

export const START = Date.parse("2026-12-01T00:00:00Z");

export const titleOf = (bug) => `Gets the ${bug} wrong`;

/** Puts each failure in the issue of its bug, even one that has no other. */
export function groupByBug({ issues, failures }) {
  const bugs = new Set<string>(failures.map(({ text }) => /bug-([a-z]+)/.exec(text)[1]));
  return [...bugs].map((bug) => ({
    id: issues.find(({ title }) => title.includes(bug))?.id ?? "",
    title: titleOf(bug),
    failures: failures.filter(({ text }) => text.includes(`bug-${bug}`)).map(({ id }) => id),
  }));
}

export function judgeByBug({ user }) {
  const [bug] = /bug-[a-z]+[^"\n]*/.exec(user) ?? [];
  return bug ? verdictText("fail", `It shows ${bug}`) : verdictText("pass");
}

export const withBug = (bug, fields = {}) => ({ answer: `Sorry: bug-${bug}`, ...fields });

export async function openShop({ stores = memoryStores(), hasJudge = true, ...settings } = {}) {
  const chat = await startChat({ answer: judgeByBug, group: groupByBug });
  onTestFinished(() => chat.close());
  const [traffic, logs, clock] = [[], [], { at: START }];
  const agent = { name: "support", evaluators: ["task_adherence"], settleMinutes: 0, floor: {}, ...settings };
  const env = { ...(hasJudge && chat.env) };
  const configure = (more) => void (env.SPOTCHECK_AGENTS = JSON.stringify([Object.assign(agent, more)]));
  configure({});
  const source = simulatedSource(traffic, () => clock.at);
  const open = (own = stores) =>
    createSpotcheck({
      env,
      stores: own,
      now: () => clock.at,
      traceSource: () => source,
      log: (_level, entry) => logs.push(entry),
    });
  const spotcheck = open();

  /** Adds the next hour's traffic: these traces, and good ones up to `size`. */
  function addHour(traces = [], size = 10) {
    const from = Math.floor(clock.at / HOUR) * HOUR;
    for (const fields of [...traces, ...Array.from({ length: size - traces.length }, () => ({}))]) {
      const ingestedAt = from + 30 * MINUTE;
      traffic.push({
        ingestedAt,
        interaction: anInteraction({ n: traffic.length + 1, startedAt: ingestedAt, ...fields }),
      });
    }
    clock.at = from + HOUR + MINUTE;
  }

  return {
    ...stores,
    chat,
    env,
    logs,
    clock,
    open,
    spotcheck,
    configure,
    addHour,
    /** Adds an hour and runs it as a live window. */
    async live(traces, size) {
      addHour(traces, size);
      return (await spotcheck.run())[0];
    },
    backfill: () => spotcheck.backfill({ from: START, to: Math.floor(clock.at / HOUR) * HOUR }),
    list: async (options) => (await spotcheck.issues(options))[0],
    notices: () => logs.filter(({ event }) => event === "alert" || event === "recovered"),
    cli: (...args) => runCli(args, { env, now: () => clock.at }),
  };
}
