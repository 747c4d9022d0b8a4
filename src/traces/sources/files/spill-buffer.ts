import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";

/** Values are written and read in pages, because serialising each alone would cost more than parsing it did. */
interface Page<T> {
  /** This is undefined while the page is only on disk. */
  values: T[] | undefined;
  offset: number;
  length: number;
}

export interface BufferRef<T> {
  page: Page<T>;
  index: number;
}

/** Keeps values in memory until `spill` is called, and from then on keeps all of them in a temporary file. */
export interface SpillBuffer {
  put<T>(value: T): BufferRef<T>;
  get<T>(ref: BufferRef<T>): T;
  /** Call this after every few kilobytes of input, so that pages stay small and reading one value stays cheap. */
  endPage(): void;
  spill(): void;
  close(): void;
}

const VALUES_PER_PAGE = 32;
/** Recently read pages are cached, because neighbouring traces often share them. */
const MAX_CACHED_BYTES = 256 * 1024;

/** The file is unlinked at once, so that users' text disappears with the process, however that ends. */
function openUnlinkedFile(): number {
  const path = join(tmpdir(), `spotcheck-${randomUUID()}`);
  const file = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return file;
}

export function openSpillBuffer(): SpillBuffer {
  const unwritten: Page<unknown>[] = [];
  const cached: Page<unknown>[] = [];
  let current: Page<unknown> | undefined;
  let file: number | undefined;
  let [size, cachedBytes] = [0, 0];

  function endPage(): void {
    current = undefined;
    if (file === undefined) return;
    for (const page of unwritten.splice(0)) {
      const bytes = serialize(page.values);
      writeFileSync(file, bytes);
      Object.assign(page, { values: undefined, offset: size, length: bytes.length });
      size += bytes.length;
    }
  }

  function loadPage<T>(page: Page<T>): T[] {
    if (file === undefined) throw new Error("The trace files have been closed");
    while (cachedBytes > MAX_CACHED_BYTES) {
      const oldest = cached.shift()!;
      oldest.values = undefined;
      cachedBytes -= oldest.length;
    }
    const bytes = Buffer.allocUnsafe(page.length);
    readSync(file, bytes, 0, page.length, page.offset);
    cached.push(page);
    cachedBytes += page.length;
    return (page.values = deserialize(bytes) as T[]);
  }

  return {
    put<T>(value: T): BufferRef<T> {
      if (!current) unwritten.push((current = { values: [], offset: 0, length: 0 }));
      const page = current as Page<T>;
      const count = page.values!.push(value);
      if (count === VALUES_PER_PAGE) endPage();
      return { page, index: count - 1 };
    },
    get: ({ page, index }) => (page.values ?? loadPage(page))[index]!,
    endPage,
    spill: () => void (file ??= openUnlinkedFile()),
    close() {
      if (file !== undefined) closeSync(file);
      file = undefined;
    },
  };
}
