// Turns the paths that a user gives, which may be folders or globs, into files.
import { stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { compareText } from "../../../util/collections.ts";
import { UsageError } from "../../../util/errors.ts";

async function findFiles(path: string): Promise<string[] | undefined> {
  const found = await stat(path).catch(() => undefined);
  // The reader reports a file that is missing.
  if (found ? !found.isDirectory() : !/[*?[{]/.test(path)) return undefined;
  const { glob } = await import("tinyglobby");
  const files = found ? (await glob("**", { cwd: path })).map((file) => join(path, file)) : await glob(path);
  if (files.length === 0)
    throw new UsageError(`Cannot read ${path}: ${found ? "it is a folder with no file in it" : "no file matches it"}.`);
  return files.sort(compareText);
}

/** Gives each file once, with whether it was found through a folder or a glob. Those leave out hidden files. */
export async function listFiles(paths: string[]): Promise<Map<string, boolean>> {
  const files = new Map<string, [path: string, isFound: boolean]>();
  for (const path of paths) {
    const found = await findFiles(path);
    for (const file of found ?? [path]) files.set(resolve(file), [file, found !== undefined]);
  }
  return new Map(files.values());
}
