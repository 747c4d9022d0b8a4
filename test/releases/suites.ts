// Fixed suites as trace files, with a judge that reads its verdict from the answer.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { digest } from "../../src/util/digest.ts";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { runCli, toOtlpLines } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";

const START = Date.parse("2026-12-01T10:00:00Z");
const say = (role, content) => JSON.stringify([{ role, parts: [{ type: "text", content }] }]);

/** `does` is pass, fail, crash, cut (its telemetry is truncated), garble (the judge errs) or skip (it does not apply). */
export function toSpan(version, { task, does, request = `Do task ${task}.`, conversation, tenant, trial = "" }, index) {
  const traceId = digest([version, task, does, index], 32);
  const attributes = {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.agent.id": `support:${version}`,
    "gen_ai.agent.name": "support",
    "gen_ai.conversation.id": conversation,
    "gen_ai.input.messages": say("user", request),
    "gen_ai.output.messages":
      does === "crash"
        ? undefined
        : say("assistant", `OUTCOME_${does} ${trial}`).slice(0, does === "cut" ? -9 : undefined),
    "app.tenant": tenant,
    "app.task": task === undefined ? undefined : `t${task}`,
  };
  return {
    traceId,
    spanId: traceId.slice(0, 16),
    name: "invoke_agent support",
    startTimeUnixNano: `${START + index * 1000}000000`,
    endTimeUnixNano: `${START + index * 1000 + 500}000000`,
    attributes: Object.entries(attributes).flatMap(([key, stringValue]) =>
      stringValue ? { key, value: { stringValue } } : [],
    ),
    status: does === "crash" ? { code: 2 } : {},
  };
}

/** Tasks numbered from 0, such as `tasks({ pass: 14, fail: 6 })`. */
export const tasks = (...groups) =>
  groups
    .flatMap(Object.entries)
    .flatMap(([does, count]) => Array.from({ length: count }, () => does))
    .map((does, task) => ({ task, does }));

function answer({ user }) {
  if (user.includes("OUTCOME_garble"))
    return { status: 400, body: { error: { code: "content_filter", message: "No." } } };
  if (user.includes("OUTCOME_skip")) return verdictText("not_applicable");
  return user.includes("OUTCOME_pass") ? verdictText("pass") : verdictText("fail", "It is wrong.");
}

export async function cliWithSuites(defaults = {}) {
  const folder = scratchFolder();
  const chat = await startChat({ answer });
  onTestFinished(() => chat.close());
  const [env, clock, out] = [{ ...chat.env }, { at: START + 3_600_000 }, join(folder, "out")];
  const configure = (more = {}) => {
    const base = { evaluators: ["relevance"], dimensions: { task: "app.task" }, judgeConcurrency: 16 };
    env.SPOTCHECK_DEFAULTS = JSON.stringify({ ...base, ...defaults, ...more });
  };
  configure();
  const spotcheck = (...args) => runCli([...args, "--out", out], { env, now: () => clock.at++ });
  function save(text) {
    const path = join(folder, `${digest(text)}.jsonl`);
    writeFileSync(path, text);
    return path;
  }
  const file = (version, trials) => save(toOtlpLines(trials.map((one, index) => toSpan(version, one, index))));
  /** Judges a suite whole, and gives its run's name. */
  const judge = async (version, trials, flags = ["--all"]) =>
    (await spotcheck("run", "--traces", file(version, trials), "--json", ...flags)).json[0].run;
  async function gate(...flags) {
    const { code, json, stderr } = await spotcheck("gate", "--json", ...flags);
    const [check] = json[0]?.checks ?? [];
    const failures = check?.failures ?? [];
    const [kinds, said] = [failures.map(({ kind }) => kind), failures.map(({ message }) => message).join(" ") + stderr];
    return { code, kinds, said, check, row: check?.baseline?.evaluators[0] };
  }
  return { chat, env, clock, out, configure, spotcheck, save, file, judge, gate };
}
