import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { describeFlags, FLAGS_PAGE } from "../../scripts/write-flags.ts";
import { runCli } from "../support/cli.ts";

test("the page of flags is current (npm run schemas)", () => {
  expect(readFileSync(FLAGS_PAGE, "utf8").replaceAll("\r\n", "\n")).toBe(describeFlags());
});

test("--help groups the commands by task", async () => {
  expect((await runCli(["--help"])).stdout).toMatch(/Measure:\n {2}run [^]*Try a fix:\n {2}export /);
});
