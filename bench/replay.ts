import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { createSpotcheck } from "../src/index.ts";
import { estimateChange } from "../src/replay/changes.ts";
import { sendJson, serve } from "../test/stand-ins/loopback.ts";
import { memoryStores } from "../test/stand-ins/memory-store.ts";
import { loadTrafficTool, mean, printTable, range, type TrafficTool, withScratch } from "./support.ts";

const CORPORA = ["failures/agentrx-tau", "agents/tau_airline_gpt-4o"];
const DRAWS = 4000;

/** A history by what was said and called, whatever its ids and its spacing. */
const identify = (messages: any[]): string =>
  JSON.stringify(
    messages.flatMap(({ role, content, tool_calls }) => [
      ...(role !== "system" && content?.trim() ? [content.replace(/\s|\.0\b/g, "")] : []),
      ...(tool_calls ?? []).map((call: any) => [call.function.name, JSON.parse(call.function.arguments)]),
    ]),
  );

/** Makes a case of every answered turn, and has a target say what the recorded agent said after the same history. */
async function replayRecording(tool: TrafficTool, path: string) {
  const next = new Map<string, unknown>();
  const rows = tool.readCorpus(path).map(({ id, messages }) => ({ id, messages }));
  for (const { messages } of rows) {
    for (const [at, message] of messages.entries())
      if (message.role === "assistant") next.set(identify(messages.slice(0, at)), message);
  }
  let calls = 0;
  const target = await serve(async (request: any, response: any) => {
    const { messages }: any = await json(request);
    calls++;
    // A hand-off ends the recording with a tool's result.
    const message = next.get(identify(messages)) ?? { role: "assistant", content: null };
    sendJson(response, 200, { choices: [{ message }] });
  });
  const spotcheck = createSpotcheck({ env: { SPOTCHECK_AGENTS: "recorded" }, stores: memoryStores() });
  return withScratch(async (folder) => {
    const [traces, cases] = [join(folder, "traces.jsonl"), join(folder, "cases.jsonl")];
    writeFileSync(traces, rows.map((row) => JSON.stringify(row)).join("\n"));
    const [recorded] = await spotcheck.run({ traces: [traces], all: true });
    await spotcheck.export({ format: "case", file: cases });
    const replayed = await spotcheck.replay({ cases, targetUrl: `${target.url}/v1`, targetModel: "recorded" });
    const describe = ({ messages = [] }) =>
      JSON.stringify(messages.flatMap(({ parts }: any) => parts.map(({ id: _id, ...part }: any) => part)));
    const turns = new Set((await spotcheck.items(recorded!)).map(describe as any));
    const same = (await spotcheck.items(replayed)).filter((item) => turns.has(describe(item as any)));
    return {
      turns: turns.size,
      cases: replayed.cases,
      "target's calls": calls,
      diverged: replayed.diverged,
      broken: Object.values(replayed.funnel!.broken).reduce((sum, count) => sum + count, 0),
      "same as recorded": same.length,
    };
  }).finally(() => target.close());
}

/** Failures are drawn `bias` times as often as passes, and each replay of a case is a fresh draw of its outcome. */
function simulate(tool: TrafficTool, cases: number, fixes: number, breaks: number, bias: number) {
  const random = tool.random(`${cases} ${fixes} ${breaks} ${bias}`);
  const [failing, noise] = [0.15, 0.1];
  const truth = (failing * fixes - (1 - failing) * breaks) * (1 - 2 * noise);
  const play = (passes: boolean): number => Number(passes !== random() < noise);
  const estimates = range(DRAWS).map(() => {
    const tasks = range(cases).map(() => {
      const fails = random() < (failing * bias) / (failing * bias + 1 - failing);
      // Chances also differ eightfold for reasons that have nothing to do with the outcome.
      const weight = 8 ** random() / (fails ? bias : 1);
      return { weight, difference: play(fails ? random() < fixes : random() >= breaks) - play(!fails) };
    });
    return estimateChange(tasks, 1);
  });
  const points = (share: number) => (100 * share).toFixed(1);
  return {
    cases,
    fixes,
    breaks,
    "failures drawn": `${bias}x`,
    "true change": points(truth),
    bias: points(mean(estimates.map(({ estimate }) => estimate - truth))),
    "interval holds": points(mean(estimates.map(({ low, high }) => Number(low <= truth && truth <= high)))),
    width: points(mean(estimates.map(({ low, high }) => high - low))),
  };
}

export async function replay(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const rows = [];
  for (const corpus of CORPORA)
    rows.push({ corpus, ...(await replayRecording(tool, join(dataDir, `${corpus}.jsonl`))) });
  printTable("The recorded agent as the target", rows);
  const changes = [
    [0, 0],
    [0.8, 0],
    [0.8, 0.1],
    [0, 0.1],
  ] as const;
  printTable(
    "The estimate of the change in production's rate, in points",
    [50, 200, 1000].flatMap((cases) =>
      changes.flatMap(([fixes, breaks]) => [1, 5].map((bias) => simulate(tool, cases, fixes, breaks, bias))),
    ),
  );
}
