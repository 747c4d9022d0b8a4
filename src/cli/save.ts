import { open, rename, rm } from "node:fs/promises";
import { errorMessage, UsageError } from "../util/errors.ts";

/** Writes a file piece by piece. A file of that name stays as it was unless all goes well. */
export async function saveTo(path: string, pieces: Iterable<string> | AsyncIterable<string>): Promise<void> {
  const refuse = (error: unknown): never => {
    throw new UsageError(`Could not write ${path}: ${errorMessage(error)}`, { cause: error });
  };
  const draft = `${path}.${process.pid}.part`;
  const file = await open(draft, "w").catch(refuse);
  try {
    for await (const piece of pieces) await file.writeFile(piece).catch(refuse);
    await file.close();
    await rename(draft, path).catch(refuse);
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
}
