import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { runProgram } from "../../src/cli/program.ts";
import { handlePoll } from "../../src/pipeline/poll.ts";
import { handleWindow } from "../../src/pipeline/tick.ts";
import { summaryPrefix } from "../../src/results/repository.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { jobRig } from "../support/job-rig.ts";
import { scratchFolder } from "../support/scratch.ts";
import { AGENT, START, TRAFFIC } from "./history.ts";

const NOW = START + 4 * HOUR + 16 * MINUTE;

describe.for(readdirSync("test/fixtures"))("what %s stored", (release) => {
  async function opened() {
    const folder = scratchFolder();
    cpSync(join("test/fixtures", release), folder, { recursive: true });
    const rig = await jobRig({ agent: AGENT, stores: folderStores(folder), start: NOW });
    return { folder, rig };
  }

  test("opens with every field of every summary and item", async () => {
    const { folder, rig } = await opened();
    const summaries = await rig.summaries();
    expect(summaries.map(({ kind }) => kind)).toEqual(["backfill", "live", "adhoc"]);
    for (const summary of summaries) {
      const raw = (name) => readFileSync(join(folder, summaryPrefix(summary), name), "utf8");
      expect(summary).toMatchObject(JSON.parse(raw("summary.json")));
      const lines = raw("items.jsonl").trimEnd().split("\n");
      expect(await rig.itemsOf(summary)).toMatchObject(lines.map((line) => JSON.parse(line)));
    }
  });

  test.for([
    ["report", 0, /index.html/],
    ["gate", 1, /floor/],
    ["export", 0, /A question on my/],
  ])("is read by %s", async ([command, code, expected]) => {
    const { folder } = await opened();
    let shown = "";
    const show = (line) => void (shown += line);
    const terminal = { env: {}, now: () => NOW, progress() {}, print: show, say: show };
    expect(await runProgram([command, "--out", folder], terminal), shown).toBe(code);
    expect(shown).toMatch(expected);
  });

  test("is carried on from its messages and state, with no gap and no run paid for again", async () => {
    const { folder, rig } = await opened();
    rig.traffic.push(...TRAFFIC);
    const [planKey] = await rig.job.state.list("plans/");
    const [{ started, batch }] = JSON.parse((await rig.job.state.read(planKey)).text).runs;
    const judge = rig.job.judgeAt(rig.foundry.endpoint);
    const judged = batch.rows.map(({ key }) => ({
      key,
      verdicts: { intent_resolution: { outcome: "passed", score: 5 } },
    }));
    const isOld = ({ runId }) => runId === started.runId;
    rig.job.judgeAt = () => ({
      ...judge,
      poll: async (run) => (isOld(run) ? { status: "completed", tokens: 1, reportUrl: null } : judge.poll(run)),
      collect: async (run, ...rest) => (isOld(run) ? judged : judge.collect(run, ...rest)),
    });

    const { polls, windows } = JSON.parse(readFileSync(join(folder, "messages.json"), "utf8"));
    for (const message of polls) await handlePoll(rig.job, message);
    for (const message of windows) await handleWindow(rig.job, message);
    await rig.drain();
    expect(await rig.summaries()).toHaveLength(5);
    await rig.tickAndDrain(NOW + HOUR);

    const scheduled = (await rig.summaries()).filter(({ kind }) => kind !== "adhoc");
    expect(scheduled.map(({ window, status }) => [Date.parse(window.from), status])).toEqual(
      [0, 1, 2, 3, 4].map((hour) => [START + hour * HOUR, "completed"]),
    );
    expect(rig.foundry.runs).toHaveLength(2);
  });
});
