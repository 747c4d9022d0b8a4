// Runs the steps of examples/release/workflow.yml as GitHub would, with the built command line.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { createSpotcheck } from "../../../src/index.ts";
import { DAY, isoTime } from "../../../src/util/time.ts";
import answer from "../../../examples/release/agent.mjs";
import { startChat, verdictText } from "../../stand-ins/chat.ts";
import { freshAccount } from "../../support/accounts.ts";
import { scratchFolder } from "../../support/scratch.ts";

const CLI = fileURLToPath(new URL("../../../dist/cli.js", import.meta.url));
const EXAMPLE = fileURLToPath(new URL("../../../examples/release/", import.meta.url));
const { steps } = parse(readFileSync(join(EXAMPLE, "workflow.yml"), "utf8")).jobs.gate;

const REQUESTS = [
  ...[1, 2, 3, 4, 5, 6, 7, 8].map((n) => `Where is parcel ${n}?`),
  "I want a refund.",
  "Can I have my money back?",
  "Please cancel my order.",
];

/** Stores what the toy agent said in production, `days` ago. */
async function serve(env, folder, days, requests) {
  const at = Math.floor(Date.now() / DAY - days) * DAY;
  const rows = requests.map(async (text) => {
    const query = [{ role: "user", content: [{ type: "text", text }] }];
    return JSON.stringify({
      agent: "support",
      version: "7",
      timestamp: isoTime(at + 1000),
      query,
      response: await answer(query),
    });
  });
  const file = join(folder, `${days}.jsonl`);
  writeFileSync(file, (await Promise.all(rows)).join("\n"));
  await createSpotcheck({ env }).backfill({ traces: [file], from: at, to: at + DAY / 24 });
}

/** Gives the exit code and the summary of a pull request that changes the agent's source by `edit`. */
async function openPullRequest(variables, edit) {
  const cwd = scratchFolder();
  cpSync(EXAMPLE, cwd, { recursive: true });
  cpSync(EXAMPLE, join(cwd, "base"), { recursive: true });
  writeFileSync(join(cwd, "agent.mjs"), edit(readFileSync(join(cwd, "agent.mjs"), "utf8")));
  mkdirSync(join(cwd, "bin"));
  writeFileSync(join(cwd, "bin/spotcheck"), `#!/bin/sh\nexec node "${CLI}" "$@"\n`, { mode: 0o755 });
  const summary = join(cwd, "summary.md");
  writeFileSync(summary, "");
  const runner = {
    ...process.env,
    PATH: join(cwd, "bin") + delimiter + process.env.PATH,
    GITHUB_STEP_SUMMARY: summary,
  };
  const fill = (value) => value.replace(/\$\{\{ (?:vars|secrets)\.(\w+) }}/, (_, name) => variables[name] ?? "");
  for (const step of steps.filter(({ run, name }) => run && name !== "Install")) {
    const env = {
      ...runner,
      ...Object.fromEntries(Object.entries(step.env ?? {}).map(([name, value]) => [name, fill(value)])),
    };
    const { code, stderr } = await promisify(execFile)("bash", ["-eo", "pipefail", "-c", step.run], { cwd, env }).catch(
      (error) => error,
    );
    if (code) return { code, stderr, summary: readFileSync(summary, "utf8") };
  }
  return { code: 0, summary: readFileSync(summary, "utf8") };
}

// The workflow is for an Ubuntu runner, and uses GNU date.
test.runIf(process.platform === "linux")("last week's failures decide a pull request", async () => {
  const chat = await startChat({
    answer: ({ user }) =>
      user.includes("I cannot help") ? verdictText("fail", "It turns the user away.") : verdictText("pass"),
  });
  onTestFinished(() => chat.close());
  const variables = { ...chat.env, SPOTCHECK_STORAGE: await freshAccount() };
  const production = { ...variables, SPOTCHECK_DEFAULTS: '{"evaluators": ["intent_resolution"]}' };
  await serve(production, scratchFolder(), 2, REQUESTS);
  await serve(production, scratchFolder(), 10, ["Cancel what I asked for long ago."]);

  const fixed = await openPullRequest(variables, (source) => source.replace("/refund|money back/", "/refund|cancel/"));
  expect(fixed).toMatchObject({ code: 0 });
  expect(fixed.summary).toContain("1 better, 1 worse, 9 same, 0 unpaired");
  expect(fixed.summary).toMatch(
    /Newly failing: 1\n[^#]*`Can I have my money back\?` \| `It turns the user away.`[^#]*#### Fixed: 1\n[^#]*`Please cancel my order.`/,
  );

  const crashes = await openPullRequest(variables, (source) =>
    source.replace("  return ", '  if (/parcel/.test(request)) throw new Error("No.");\n$&'),
  );
  expect(crashes).toMatchObject({
    code: 1,
    summary: expect.stringMatching(/points under the baseline[^]*Newly failing: 8\n[^#]*`Where is parcel 1\?`/),
  });
});
