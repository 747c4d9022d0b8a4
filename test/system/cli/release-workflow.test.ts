// Runs the steps of examples/release/workflow.yml as GitHub would, with the built command line.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { startChat, verdictText } from "../../stand-ins/chat.ts";
import { scratchFolder } from "../../support/scratch.ts";

const CLI = fileURLToPath(new URL("../../../dist/cli.js", import.meta.url));
const EXAMPLE = fileURLToPath(new URL("../../../examples/release/", import.meta.url));
const { steps } = parse(readFileSync(join(EXAMPLE, "workflow.yml"), "utf8")).jobs.gate;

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

test.runIf(process.platform !== "win32")("a suite in git decides a pull request", async () => {
  const chat = await startChat({
    answer: ({ user }) =>
      user.includes("I cannot help") ? verdictText("fail", "It turns the user away.") : verdictText("pass"),
  });
  onTestFinished(() => chat.close());

  const fixed = await openPullRequest(chat.env, (source) => source.replace("/refund|", "/cancel|refund|"));
  expect(fixed).toMatchObject({ code: 0, summary: expect.stringContaining("1 better, 0 worse, 5 same, 0 unpaired") });

  const mixed = await openPullRequest(chat.env, (source) => source.replace("/refund|money back/", "/refund|cancel/"));
  expect(mixed).toMatchObject({ code: 1, summary: expect.stringContaining("1 better, 1 worse, 4 same, 0 unpaired") });
  expect(mixed.summary).toMatch(
    /Newly failing: 1\n[^#]*`Can I have my money back\?` \| `It turns the user away.`[^#]*#### Fixed: 1\n[^#]*`Please cancel my order.`/,
  );

  const crashes = await openPullRequest(chat.env, (source) =>
    source.replace("if (parcel) {", '$& throw new Error("No.");'),
  );
  expect(crashes).toMatchObject({
    code: 1,
    summary: expect.stringMatching(/Newly failing: 2\n[^#]*`Where is parcel 17\?`/),
  });
});
