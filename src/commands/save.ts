import writeFileAtomic from "write-file-atomic";
import { errorMessage, UsageError } from "../util/errors.ts";

/** Writes the file that a user named. An existing file stays as it was unless the whole write succeeds. */
export async function saveFile(path: string, pieces: Iterable<string> | AsyncIterable<string>): Promise<void> {
  // A Buffer can be larger than the longest string.
  const buffers: Buffer[] = [];
  for await (const piece of pieces) buffers.push(Buffer.from(piece));
  await writeFileAtomic(path, Buffer.concat(buffers)).catch((cause: unknown) => {
    throw new UsageError(`Could not write ${path}: ${errorMessage(cause)}`, { cause });
  });
}
