import { onTestFinished } from "vitest";
import { evaluatorSettingSchema } from "../../../src/config/evaluator-schema.ts";
import { foundryApi } from "../../../src/judges/foundry/api.ts";
import { routeSubject, splitIntoRuns } from "../../../src/judges/foundry/run-inputs.ts";
import { lazyCredential } from "../../../src/util/credential.ts";
import { HOUR } from "../../../src/util/time.ts";
import { startFoundry } from "../../stand-ins/foundry.ts";
import { memoryStore } from "../../stand-ins/memory-store.ts";
import { anAgent, anInteraction, say } from "../../support/builders.ts";

export const WINDOW = { from: Date.parse("2026-12-01T00:00:00Z"), to: Date.parse("2026-12-01T01:00:00Z") };
export const NOW = WINDOW.to + HOUR / 4;

export const toSubject = (interaction) => ({
  key: interaction.traceId,
  traceId: interaction.traceId,
  startedAt: interaction.startedAt,
  interaction,
});

export const planInputs = (agent, picks, options) =>
  splitIntoRuns(
    agent,
    picks.map((pick) => routeSubject(agent.mode, pick, options)),
    options,
  );

export const subjects = (count, overrides = {}) =>
  Array.from({ length: count }, (_, n) => toSubject(anInteraction({ n: n + 1, ...overrides })));

export const agentWith = (evaluators, overrides = {}) =>
  anAgent({ evaluators: evaluators.map((setting) => evaluatorSettingSchema.parse(setting)), ...overrides });

export const WITH_A_TOOL = {
  response: [
    { role: "assistant", parts: [{ type: "tool_call", id: "c1", name: "track", arguments: { order: 7 } }] },
    { role: "tool", parts: [{ type: "tool_result", id: "c1", result: "shipped" }] },
    say("assistant", "On its way."),
  ],
  toolCalls: [{ name: "track", arguments: { order: 7 }, result: "shipped", outcome: "succeeded" }],
};

/** The real judge and client against the stand-in. */
export async function setUp({ deadlineMs, ...options } = {}) {
  const foundry = await startFoundry({ now: () => NOW, ...options });
  onTestFinished(() => foundry.close());
  const state = memoryStore();
  const project = { endpoint: foundry.endpoint, credential: lazyCredential(process.env), deadlineMs };
  const newJudge = (overrides) => foundryApi({ ...project, state, ...overrides });
  const judge = newJudge();

  async function requestFor(agent = anAgent(), picks = subjects(1), batch = planInputs(agent, picks, { now: NOW })[0]) {
    const evalId = await judge.define(agent, batch);
    return {
      evalId,
      name: "ours",
      agent,
      batch,
      subjects: picks,
      window: WINDOW,
      maxTraces: agent.maxTraces,
      now: NOW,
    };
  }

  async function start(...given) {
    const request = await requestFor(...given);
    return { request, run: { evalId: request.evalId, runId: await judge.start(request) } };
  }

  async function judgeAll(agent = anAgent(), picks = subjects(1), options = {}) {
    const judged = [];
    for (const batch of planInputs(agent, picks, { now: NOW, ...options })) {
      const { run } = await start(agent, picks, batch);
      await judge.poll(run);
      judged.push(...(await judge.collect(run, agent, batch)));
    }
    return judged;
  }

  const callsTo = (route) => foundry.requests.filter((request) => request.route === route);
  return { foundry, state, project, judge, newJudge, requestFor, start, judgeAll, callsTo };
}

export const catchFailure = (promise) =>
  promise.then(
    () => Promise.reject(new Error("Expected a failure")),
    (error) => error,
  );
