import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startChat, verdictText } from "../stand-ins/chat.ts";
import { cliWithServices } from "../support/cli.ts";
import { anAgentSpan } from "../traces/logs/support.ts";
import { listCodes, readRows } from "./support.ts";

const PERIOD = ["--from", "2026-12-01T10:00Z", "--to", "2026-12-01T11:00Z"];

test("after rejudge, two prompts are graded on the same labels, less the picks that one shows as examples", async () => {
  const spans = Array.from({ length: 12 }, (_, i) =>
    anAgentSpan({ n: i + 1, ask: `${i % 3 ? "Kind" : "RUDE"} request ${i}` }),
  );
  const { spotcheck, env, clock, traces, folder } = await cliWithServices({ spans });
  const chat = await startChat({
    answer: ({ user }) => verdictText(/STRICT/.test(user) && /RUDE/.test(user) ? "fail" : "pass"),
  });
  onTestFinished(() => chat.close());
  function setRubric(criteria, examples = []) {
    const evaluators = [{ type: "rubric", name: "tone", criteria, examples }];
    Object.assign(env, chat.env, {
      AGENT_ID: "support",
      SPOTCHECK_DEFAULTS: JSON.stringify({ judge: "chat", evaluators }),
    });
    clock.at += 1000;
  }
  setRubric("Be lenient.");
  await spotcheck("backfill", ...PERIOD, "--traces", traces);
  const file = join(folder, "review.jsonl");
  expect((await spotcheck("review", "--file", file)).stdout).toContain("Be lenient.");
  const rows = readRows(file).map((row) => ({ ...row, label: /RUDE/.test(row.userText) ? "fail" : "pass" }));
  writeFileSync(file, JSON.stringify(rows));
  await spotcheck("label", "--file", file);

  const [first, second, third] = rows.filter(({ label }) => label === "fail").map(({ traceId }) => traceId);
  setRubric("Be STRICT.", [{ id: first }, { traceId: second }, JSON.stringify({ id: third })]);
  await spotcheck("rejudge", ...PERIOD);
  const [result] = (await spotcheck("calibrate", "--json")).json;
  expect(result).toMatchObject({ adhoc: false, labelled: 12, agreement: 8 / 12 });
  expect(result.otherSeries).toMatchObject([
    {
      adhoc: true,
      labelled: 9,
      agreement: 1,
      correctedRate: { estimate: expect.closeTo(8 / 12, 9) },
      shared: { other: { labelled: 9 }, fixed: 0, broken: 1 },
    },
  ]);
  expect(listCodes(result.otherSeries[0])).toEqual(["examples"]);
});
