import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cliWithResults } from "../support/cli.ts";
import { aRun, someItems } from "../support/stored-runs.ts";

export const readRows = (path) =>
  readFileSync(path, "utf8")
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** The number that `traceId` was made from. */
export const numberOf = (id) => parseInt(id, 16);

/** In the default run the judge passes picks 1 to 160 of 200, and people only 1 to 120. */
export const byPeople = ({ traceId }) => (numberOf(traceId) % 1000 <= 120 ? "pass" : "fail");
export const lenientRun = ({ first = 1, version = "1", ...rest } = {}) =>
  aRun({ items: someItems(160, 40, { first, version }), ...rest });

/** The command line on stored runs, with short ways to review, label and calibrate. */
export async function cliWithReviews(runs = [lenientRun()]) {
  const cli = await cliWithResults(runs);
  let files = 0;
  const newPath = (extension) => join(cli.out, `file-${++files}.${extension}`);
  function write(text, extension = "csv") {
    const path = newPath(extension);
    writeFileSync(path, text);
    return path;
  }
  async function succeed(...args) {
    const result = await cli.spotcheck(...args, "--json");
    if (result.code !== 0) throw new Error(result.stderr);
    return result.json[0];
  }
  async function review(count, ...flags) {
    const path = newPath("jsonl");
    await succeed("review", "--count", String(count), "--file", path, ...flags);
    return readRows(path);
  }
  function label(rows, decide = byPeople) {
    const lines = rows.map((row, index) =>
      JSON.stringify({ evaluator: "relevance", ...row, label: decide(row, index) }),
    );
    return succeed("label", "--file", write(lines.join("\n"), "jsonl"));
  }
  return { ...cli, newPath, write, review, label, calibrate: (...flags) => succeed("calibrate", ...flags) };
}

export const listCodes = ({ notes }) => notes.map(({ code }) => code);
