import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { lock } from "proper-lockfile";
import writeFileAtomic from "write-file-atomic";
import { compareText, isRecord } from "../util/collections.ts";
import { errorMessage, FormatError, ServiceError } from "../util/errors.ts";
import type { Store, Stored, Stores } from "./store.ts";

/** A lock is held for one write. That of a killed process goes stale after two seconds, the library's least. */
const LOCK_OPTIONS = {
  realpath: false,
  stale: 2000,
  retries: { retries: 400, minTimeout: 5, maxTimeout: 100 },
  onCompromised: () => {},
};

/** Leaves out hidden files, such as macOS's `._NAME`, and the drafts and locks of a process that is or was at work. */
const DOCUMENT = /(^|[\\/])[^.\\/][^\\/]*\.(json|jsonl|html)$/;

const hashText = (text: string): string => createHash("sha1").update(text).digest("hex");

function folderStore(root: string): Store {
  function ignoreAbsent(error: unknown): undefined {
    // These come from the pieces of a stream, and not from the disk.
    if (error instanceof ServiceError || error instanceof FormatError) throw error;
    if (isRecord(error) && error.code === "ENOENT" && error.syscall !== "mkdir") return undefined;
    throw new ServiceError("setup", `Could not use the folder ${root}: ${errorMessage(error)}`, { cause: error });
  }

  const onDisk = <T>(call: () => Promise<T>): Promise<T | undefined> => call().catch(ignoreAbsent);

  async function* streamText(key: string): AsyncGenerator<string> {
    try {
      yield* createReadStream(join(root, key), "utf8") as AsyncIterable<string>;
    } catch (error) {
      ignoreAbsent(error);
    }
  }

  async function hashFile(path: string): Promise<string> {
    const hash = createHash("sha1");
    for await (const text of createReadStream(path, "utf8") as AsyncIterable<string>) hash.update(text);
    return hash.digest("hex");
  }

  const version = (key: string) => onDisk(() => hashFile(join(root, key)));

  const read = (key: string): Promise<Stored | undefined> =>
    onDisk(async () => {
      const text = await readFile(join(root, key), "utf8");
      return { text, version: hashText(text) };
    });

  const changeIf = (key: string, ifVersion: string | null | undefined, change: (path: string) => Promise<void>) =>
    onDisk(async () => {
      const path = join(root, key);
      await mkdir(dirname(path), { recursive: true });
      const release = await lock(path, LOCK_OPTIONS);
      try {
        if (ifVersion !== undefined && ((await version(key)) ?? null) !== ifVersion) return false;
        await change(path);
        return true;
      } finally {
        await release().catch(() => {});
      }
    });

  return {
    read,
    version,
    readStream: async (key) => streamText(key),
    // The lock is taken only for the rename, because the pieces may be slow to come.
    writeStream: (key, pieces, ifVersion) =>
      onDisk(async () => {
        const draft = join(root, `${key}.${randomUUID()}`);
        await mkdir(dirname(draft), { recursive: true });
        try {
          await writeFile(draft, pieces, { flush: true });
          const written = await hashFile(draft);
          return (await changeIf(key, ifVersion, (path) => rename(draft, path))) ? written : undefined;
        } finally {
          await rm(draft, { force: true });
        }
      }),
    write: async (key, text, ifVersion) =>
      (await changeIf(key, ifVersion, (path) => writeFileAtomic(path, text))) ? hashText(text) : undefined,
    async remove(key, ifVersion) {
      if (await version(key)) await changeIf(key, ifVersion, (path) => rm(path, { force: true }));
    },
    async list(prefix) {
      const names = (await onDisk(() => readdir(join(root, prefix), { recursive: true }))) ?? [];
      return names
        .filter((name) => DOCUMENT.test(name))
        .map((name) => relative(root, join(root, prefix, name)).replaceAll(sep, "/"))
        .sort(compareText);
    },
  };
}

export const folderStores = (folder: string): Stores => ({
  results: folderStore(folder),
  state: folderStore(join(folder, "state")),
});
