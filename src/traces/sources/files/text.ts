import { createReadStream } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";

const CHUNK_BYTES = 256 * 1024;
/** V8 allocates a string of this size in its young generation, where it costs next to nothing. */
const TEXT_BYTES = 16 * 1024;
const GZIP_MAGIC = 0x1f8b;

/** Reads the start of a stream without losing it, so that pipes work as files do. */
export async function peek<T>(
  source: AsyncIterable<T>,
  isEnough: (chunk: T) => boolean,
): Promise<{ head: T[]; all: AsyncIterable<T> }> {
  const iterator = source[Symbol.asyncIterator]();
  const head: T[] = [];
  for (let next = await iterator.next(); !next.done; next = await iterator.next()) {
    head.push(next.value);
    if (isEnough(next.value)) break;
  }
  async function* all(): AsyncGenerator<T> {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return { head, all: all() };
}

/** A file's UTF-8 text, gzipped or not, in chunks. `onBytes` sees the file as it is stored. */
export async function* textOfFile(path: string, onBytes: (bytes: Buffer) => void): AsyncGenerator<string> {
  const file = createReadStream(path, { highWaterMark: CHUNK_BYTES });
  async function* stored(): AsyncGenerator<Buffer> {
    for await (const bytes of file as AsyncIterable<Buffer>) {
      onBytes(bytes);
      yield bytes;
    }
  }
  try {
    const { head, all } = await peek(stored(), () => true);
    const zipped = head[0] && head[0].length > 1 && head[0].readUInt16BE() === GZIP_MAGIC;
    // A failure destroys the last stream, so it surfaces in the loop below.
    const plain: AsyncIterable<Buffer> = zipped
      ? pipeline(Readable.from(all, { objectMode: false }), createGunzip({ chunkSize: CHUNK_BYTES }), () => {})
      : all;
    const decoder = new TextDecoder("utf-8", { fatal: true });
    for await (const bytes of plain) {
      for (let at = 0; at < bytes.length; at += TEXT_BYTES) {
        yield decoder.decode(bytes.subarray(at, at + TEXT_BYTES), { stream: true });
      }
    }
  } finally {
    file.destroy();
  }
}
