import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { lock } from "proper-lockfile";
import writeFileAtomic from "write-file-atomic";
import { compareText, isRecord } from "../util/collections.ts";
import { errorMessage, ServiceError } from "../util/errors.ts";
import type { Store, Stored, Stores } from "./store.ts";

/** A lock is held for one write. That of a killed process goes stale after two seconds, the library's least. */
const LOCK_OPTIONS = {
  realpath: false,
  stale: 2000,
  retries: { retries: 400, minTimeout: 5, maxTimeout: 100 },
  onCompromised: () => {},
};

/** Leaves out the half-written files and the locks of a process that is at work or was killed. */
const DOCUMENT = /\.(json|jsonl|html)$/;

const versionOf = (text: string): string => createHash("sha1").update(text).digest("hex");

function folderStore(root: string): Store {
  async function onDisk<T>(call: () => Promise<T>): Promise<T | undefined> {
    try {
      return await call();
    } catch (error) {
      if (isRecord(error) && error.code === "ENOENT" && error.syscall !== "mkdir") return undefined;
      throw new ServiceError("setup", `Could not use the folder ${root}: ${errorMessage(error)}`, { cause: error });
    }
  }

  const read = (key: string): Promise<Stored | undefined> =>
    onDisk(async () => {
      const text = await readFile(join(root, key), "utf8");
      return { text, version: versionOf(text) };
    });

  const changeIf = (key: string, ifVersion: string | null | undefined, change: (path: string) => Promise<void>) =>
    onDisk(async () => {
      const path = join(root, key);
      await mkdir(dirname(path), { recursive: true });
      const release = await lock(path, LOCK_OPTIONS);
      try {
        if (ifVersion !== undefined && ((await read(key))?.version ?? null) !== ifVersion) return false;
        await change(path);
        return true;
      } finally {
        await release().catch(() => {});
      }
    });

  return {
    read,
    write: async (key, text, ifVersion) =>
      (await changeIf(key, ifVersion, (path) => writeFileAtomic(path, text))) ? versionOf(text) : undefined,
    async remove(key, ifVersion) {
      if (await read(key)) await changeIf(key, ifVersion, (path) => rm(path, { force: true }));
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
