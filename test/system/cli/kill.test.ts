import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { startChat, verdictText } from "../../stand-ins/chat.ts";
import { cliWithServices } from "../../support/cli.ts";
import { agentSpans } from "../../traces/logs/support.ts";

const CLI = fileURLToPath(new URL("../../../dist/cli.js", import.meta.url));

test.for(["createEval", "createRun", "getRun", "listItems"])(
  "after SIGKILL at %s, the same command finishes the run that was paid for",
  async (route) => {
    const cli = await cliWithServices({ spans: agentSpans(5), foundry: { now: Date.now } });
    const args = [CLI, "run", "--traces", cli.traces, "--out", cli.out, "--json"];
    const run = () => promisify(execFile)(process.execPath, args, { cwd: cli.folder, env: cli.env });
    const first = run();
    cli.foundry.options.after = async (request) => {
      if (request.route === route && first.child.kill("SIGKILL")) await first.catch(() => {});
    };
    await expect(first).rejects.toMatchObject({ signal: "SIGKILL" });

    const { stdout } = await run();
    expect(JSON.parse(stdout)).toMatchObject({ status: "completed", evaluators: { intent_resolution: { passed: 5 } } });
    expect(cli.foundry.runs).toHaveLength(1);
  },
);

test("after SIGKILL, the chat judge goes on from its checkpoint and repeats at most twice the calls in flight", async () => {
  const cli = await cliWithServices({ spans: agentSpans(40) });
  const chat = await startChat({ delayMs: 20 });
  onTestFinished(() => chat.close());
  const args = [CLI, "run", "--traces", cli.traces, "--out", cli.out, "--json", "--judge-url", chat.url];
  const run = () => promisify(execFile)(process.execPath, args, { cwd: cli.folder, env: cli.env });
  const first = run();
  chat.options.answer = ({ count }) => (count === 30 && first.child.kill("SIGKILL"), verdictText("pass"));
  await expect(first).rejects.toMatchObject({ signal: "SIGKILL" });

  const { stdout } = await run();
  expect(JSON.parse(stdout)).toMatchObject({ status: "completed", evaluators: { intent_resolution: { passed: 40 } } });
  expect(chat.requests.length).toBeLessThanOrEqual(40 + 2 * 4);
});

test("a backfill whose standard output and error are both closed finishes what it paid for", async () => {
  const cli = await cliWithServices({ spans: agentSpans(5), foundry: { now: Date.now } });
  const range = ["--from", "2026-12-01T09:00Z", "--to", "2026-12-01T11:00Z"];
  const args = [CLI, "backfill", "--traces", cli.traces, "--out", cli.out, ...range];
  const running = promisify(execFile)(process.execPath, args, { cwd: cli.folder, env: cli.env });
  running.child.stdout.destroy();
  running.child.stderr.destroy();
  await running;
  const latest = JSON.parse((await cli.results.read("latest/support.json")).text);
  expect(latest.evaluators.intent_resolution.passed).toBe(5);
});

test("after SIGKILL, rejudge goes on from its checkpoint", async () => {
  const cli = await cliWithServices({ spans: agentSpans(40), at: Date.now(), foundry: { now: Date.now } });
  await cli.spotcheck("run", "--traces", cli.traces);
  const chat = await startChat({ delayMs: 20 });
  onTestFinished(() => chat.close());
  const period = ["--from", "2026-12-01", "--to", "2026-12-02"];
  const args = [CLI, "rejudge", ...period, "--out", cli.out, "--json", "--judge-url", chat.url];
  const run = () => promisify(execFile)(process.execPath, args, { cwd: cli.folder, env: cli.env });
  const first = run();
  chat.options.answer = ({ count }) => (count === 30 && first.child.kill("SIGKILL"), verdictText("fail"));
  await expect(first).rejects.toMatchObject({ signal: "SIGKILL" });

  expect(JSON.parse((await run()).stdout)).toMatchObject({ status: "completed", changed: { length: 40 } });
  expect(chat.requests.length).toBeLessThanOrEqual(40 + 2 * 4);
});
