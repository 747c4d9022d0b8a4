import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { openTraceFiles } from "../../../src/traces/sources/files/file-source.ts";
import { HOUR } from "../../../src/util/time.ts";
import { SUPPORT } from "../spans.ts";

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "trace-files-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Writes each of the contents to a file, and opens them all. */
export async function openContents(contents, options) {
  const folder = scratchFolder();
  const paths = [contents].flat().map((content, i) => {
    writeFileSync(join(folder, `export-${i}`), content);
    return join(folder, `export-${i}`);
  });
  const files = await openTraceFiles(paths, options);
  onTestFinished(() => files.close());
  return files;
}

export async function scanFiles(files, request = {}) {
  const pool = [];
  const whole = { match: SUPPORT, window: files.window, horizonMs: 24 * HOUR, maxPool: 5000, earlierReads: [] };
  const scan = await files.scan({ ...whole, ...request }, (interaction) => pool.push(interaction));
  return { ...scan, window: files.window, pool: pool.sort((a, b) => (a.traceId < b.traceId ? -1 : 1)) };
}

export const scanContents = async (contents, options) => scanFiles(await openContents(contents, options));
