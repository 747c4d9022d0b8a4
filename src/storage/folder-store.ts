// A store in a local folder. Calls on one document are synchronous, because a round trip to Node's thread pool takes
// several times as long as the call itself.
import { createHash, randomUUID } from "node:crypto";
import {
  createReadStream,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { readdir, writeFile } from "node:fs/promises";
import { dirname, join, relative, resolve, sep } from "node:path";
import { lock, lockSync } from "proper-lockfile";
import { compareText, isRecord } from "../util/collections.ts";
import { errorMessage, FormatError, ServiceError } from "../util/errors.ts";
import type { Store, Stored, Stores } from "./store.ts";

/** A lock is held for one write. That of a killed process goes stale after two seconds, the library's least. */
const LOCK_OPTIONS = { realpath: false, stale: 2000, onCompromised: () => {} };
const LOCK_RETRIES = { retries: 400, minTimeout: 5, maxTimeout: 100 };
/** A larger file is hashed as a stream. */
const MAX_WHOLE_BYTES = 1024 * 1024;

/** Leaves out hidden files, such as macOS's `._NAME`, and the drafts and locks of a process that is or was at work. */
const DOCUMENT = /(^|[\\/])[^.\\/][^\\/]*\.(json|jsonl|html)$/;

const DRAFT = /^(.*\.(?:json|jsonl|html))\.(?:draft|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/;

const hashText = (text: string | Buffer): string => createHash("sha1").update(text).digest("hex");

async function hashFile(path: string): Promise<string | undefined> {
  const size = statSync(path, { throwIfNoEntry: false })?.size;
  if (size === undefined) return undefined;
  if (size <= MAX_WHOLE_BYTES) return hashText(readFileSync(path));
  const hash = createHash("sha1");
  for await (const bytes of createReadStream(path) as AsyncIterable<Buffer>) hash.update(bytes);
  return hash.digest("hex");
}

async function takeLock(path: string): Promise<() => unknown> {
  try {
    return lockSync(path, LOCK_OPTIONS);
  } catch {
    return lock(path, { ...LOCK_OPTIONS, retries: LOCK_RETRIES });
  }
}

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

  const version = (key: string) => onDisk(() => hashFile(join(root, key)));

  const read = (key: string): Promise<Stored | undefined> =>
    onDisk(async () => {
      const path = join(root, key);
      if (!statSync(path, { throwIfNoEntry: false })) return undefined;
      const bytes = readFileSync(path);
      return { text: bytes.toString(), version: hashText(bytes) };
    });

  const changeIf = (key: string, ifVersion: string | null | undefined, change: (path: string) => void) =>
    onDisk(async () => {
      const path = join(root, key);
      mkdirSync(dirname(path), { recursive: true });
      const release = await takeLock(path);
      try {
        if (ifVersion !== undefined && ((await hashFile(path)) ?? null) !== ifVersion) return false;
        change(path);
        return true;
      } finally {
        await (async () => release())().catch(() => {});
      }
    });

  return {
    folder: resolve(root),
    read,
    version,
    readStream: async (key) => streamText(key),
    // The lock is taken only for the rename, because the pieces may be slow to come.
    writeStream: (key, pieces, ifVersion) =>
      onDisk(async () => {
        const draft = join(root, `${key}.${randomUUID()}`);
        mkdirSync(dirname(draft), { recursive: true });
        try {
          await writeFile(draft, pieces, { flush: true });
          const written = await hashFile(draft);
          return (await changeIf(key, ifVersion, (path) => renameSync(draft, path))) ? written : undefined;
        } finally {
          rmSync(draft, { force: true });
        }
      }),
    async write(key, text, ifVersion) {
      const bytes = Buffer.from(text);
      const written = await changeIf(key, ifVersion, (path) => {
        // The draft has one name, so that the next write replaces one that a killed process left.
        writeFileSync(`${path}.draft`, bytes, { flush: true });
        renameSync(`${path}.draft`, path);
      });
      return written ? hashText(bytes) : undefined;
    },
    async remove(key, ifVersion) {
      if (existsSync(join(root, key))) await changeIf(key, ifVersion, (path) => rmSync(path, { force: true }));
    },
    async removeDrafts() {
      for (const name of (await onDisk(() => readdir(root, { recursive: true }))) ?? []) {
        const key = DRAFT.exec(name)?.[1];
        if (key) await changeIf(key, undefined, () => rmSync(join(root, name), { force: true }));
      }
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
