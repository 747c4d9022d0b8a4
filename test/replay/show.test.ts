import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { runCli } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";
import { conversation, user } from "./support.ts";

const CRASH = "ab".repeat(16);

async function judgeFile(defaults) {
  const chat = await startChat({ answer: () => verdictText("fail", "It \u001b[2Jguesses.") });
  onTestFinished(() => chat.close());
  const folder = scratchFolder();
  const traces = join(folder, "traces.jsonl");
  const crash = { id: CRASH, agent: "support", query: [user("Write to me@example.com")], response: [] };
  writeFileSync(traces, [conversation(1), crash].map((row) => JSON.stringify(row)).join("\n"));
  const env = { ...chat.env, SPOTCHECK_DEFAULTS: JSON.stringify({ evaluators: ["relevance"], ...defaults }) };
  const spotcheck = (...args) => runCli([...args, "--out", join(folder, "out")], { env });
  await spotcheck("run", "--traces", traces);
  return { spotcheck, traces, folder };
}

test("show prints a pick's conversation, verdicts and labels, and names the other turns of its trace", async () => {
  const { spotcheck, folder } = await judgeFile({});
  writeFileSync(join(folder, "labels.csv"), "trace_id,evaluator,label,note\ntalk-1,relevance,pass,Fine by us\n");
  await spotcheck("label", "--file", join(folder, "labels.csv"));
  const { stdout } = await spotcheck("show", "talk-1");
  expect(stdout).toMatch(
    /3 user: Where is order 1\?\n +4 tool call: find_order[^]*relevance: failed\. It guesses\.\nLabel for relevance.*Fine by us/,
  );
  const [{ others }] = (await spotcheck("show", "talk-1", "--json")).json;
  const requests = await Promise.all(
    others.map(async ({ key }) => (await spotcheck("show", key, "--json")).json[0].userText),
  );
  expect(new Set(requests)).toEqual(new Set(["Hello, I am customer 1.", "Where is order 1?"]));
  expect(await spotcheck("show", "talk-9")).toMatchObject({ code: 2, stderr: expect.stringContaining("No pick") });
});

test("show says why a broken trace has no verdict, and reads its text from the traces, redacted", async () => {
  const { spotcheck, traces } = await judgeFile({ redact: true });
  expect((await spotcheck("show", CRASH)).stdout).toMatch(/--traces[^]*broken: no_answer/);
  expect((await spotcheck("show", CRASH, "--traces", traces)).stdout).toMatch(
    /user: Write to <EMAIL_1>[^]*broken: no_answer/,
  );
});
