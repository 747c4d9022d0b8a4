// Runs the commands of the guide and of the README as a reader would, with the built command line.
import { exec } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { calls, replayRig } from "../../replay/support.ts";
import { startChat } from "../../stand-ins/chat.ts";
import { scratchFolder } from "../../support/scratch.ts";

const inProject = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

/** Gives all that the page's commands printed. Each must exit with 0. */
async function follow(page, traces) {
  const [cwd, judge, { target, endpoint }] = [scratchFolder(), await startChat(), await replayRig()];
  onTestFinished(() => judge.close());
  cpSync(inProject("examples"), join(cwd, "examples"), { recursive: true });
  const lines = readFileSync(inProject("examples/traces.jsonl"), "utf8").split("\n");
  writeFileSync(join(cwd, "shop.jsonl"), lines.filter((line) => line.includes("shop-support")).join("\n"));
  writeFileSync(join(cwd, "fixed.txt"), "Use whole cents.");
  // Without the fix, the model asks for a refund in a way that fails the check of arguments.
  target.reply = ([{ content }]) => calls("refund", { order: "A-0", cents: /whole cents/.test(content) ? 50 : 0.5 });

  const script = [...readFileSync(inProject(page), "utf8").matchAll(/```sh\n(.*?)```/gs)]
    .map(([, block]) => block)
    .join("");
  const env = { ...process.env, ...judge.env, TARGET: endpoint.targetUrl };
  let printed = "";
  for (const line of script.split("\n").filter((one) => /^(npx|echo) /.test(one))) {
    const names = {
      TRACES: traces,
      URL: endpoint.targetUrl,
      RUN: /--baseline (adhoc-replay-\w+)/.exec(printed)?.[1],
      TRACE_ID: /^ +([\da-f]{32})/m.exec(printed)?.[1] ?? /"traceId":"(\w+)"/.exec(lines[0])[1],
    };
    const command = line
      .replace(/ #.*/, "")
      .replace("npx spotcheck", `"${process.execPath}" "${inProject("dist/cli.js")}"`)
      .replace(/\b(TRACES|URL|RUN|TRACE_ID)\b/g, (name) => names[name]);
    printed += (await promisify(exec)(command, { cwd, env })).stdout;
  }
  return printed;
}

test.for([["README.md", "shop.jsonl"], ["docs/guide.md"]])(
  "%s leads to a named issue and a replayed fix",
  { skip: process.platform === "win32" },
  async ([page, traces]) => {
    expect(await follow(page, traces)).toMatch(
      /i1 .*`refund` returns[^]*this fixes [1-9]\d* of \d+ failing cases and breaks none/,
    );
  },
);
