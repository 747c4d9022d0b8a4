import { randomUUID } from "node:crypto";
import { realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { isRecord } from "../util/collections.ts";
import { errorMessage, UsageError } from "../util/errors.ts";

/** Streams to the file that a user named. An existing file stays as it was unless the whole write succeeds. */
export async function saveFile(path: string, pieces: Iterable<string> | AsyncIterable<string>): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  try {
    // A pipe or a device cannot be replaced.
    if (existing && !existing.isFile()) return await writeFile(path, pieces);
    const target = existing ? await realpath(path) : path;
    const draft = `${target}.${randomUUID()}`;
    await writeFile(draft, pieces, { mode: existing?.mode, flush: true })
      .then(() => rename(draft, target))
      .finally(() => rm(draft, { force: true }));
  } catch (cause) {
    // An error without a system call comes from the pieces, and not from the file.
    if (!isRecord(cause) || cause.syscall === undefined) throw cause;
    throw new UsageError(`Could not write ${path}: ${errorMessage(cause)}`, { cause });
  }
}
