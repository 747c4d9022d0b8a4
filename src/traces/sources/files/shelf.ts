import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";

/** Values that are written and read together, as doing so for each would cost more than parsing it. */
interface Page<T> {
  /** Absent while the page is only in the scratch file. */
  values: T[] | undefined;
  offset: number;
  length: number;
}

export interface Shelved<T> {
  page: Page<T>;
  place: number;
}

/** Keeps values in memory until it is told to spill, and from then on all of them in a scratch file. */
export interface Shelf {
  put<T>(value: T): Shelved<T>;
  get<T>(shelved: Shelved<T>): T;
  /** Call after every few kilobytes of input, so that reading one value never means reading much more. */
  turnPage(): void;
  spill(): void;
  close(): void;
}

const VALUES_PER_PAGE = 32;
/** The spans of one trace may lie on several pages, and so may those of the next. */
const BYTES_KEPT_OPEN = 256 * 1024;

/** The file loses its name at once, so users' text is gone with the process, however that ends. */
function openNamelessFile(): number {
  const path = join(tmpdir(), `spotcheck-${randomUUID()}`);
  const file = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return file;
}

export function openShelf(): Shelf {
  const unwritten: Page<unknown>[] = [];
  const reopened: Page<unknown>[] = [];
  let current: Page<unknown> | undefined;
  let file: number | undefined;
  let [size, reopenedBytes] = [0, 0];

  function turnPage(): void {
    current = undefined;
    if (file === undefined) return;
    for (const page of unwritten.splice(0)) {
      const bytes = serialize(page.values);
      writeFileSync(file, bytes);
      Object.assign(page, { values: undefined, offset: size, length: bytes.length });
      size += bytes.length;
    }
  }

  function reopen<T>(page: Page<T>): T[] {
    if (file === undefined) throw new Error("The trace files have been closed");
    while (reopenedBytes > BYTES_KEPT_OPEN) {
      const oldest = reopened.shift()!;
      oldest.values = undefined;
      reopenedBytes -= oldest.length;
    }
    const bytes = Buffer.allocUnsafe(page.length);
    readSync(file, bytes, 0, page.length, page.offset);
    reopened.push(page);
    reopenedBytes += page.length;
    return (page.values = deserialize(bytes) as T[]);
  }

  return {
    put<T>(value: T): Shelved<T> {
      if (!current) unwritten.push((current = { values: [], offset: 0, length: 0 }));
      const page = current as Page<T>;
      const count = page.values!.push(value);
      if (count === VALUES_PER_PAGE) turnPage();
      return { page, place: count - 1 };
    },
    get: ({ page, place }) => (page.values ?? reopen(page))[place]!,
    turnPage,
    spill: () => void (file ??= openNamelessFile()),
    close() {
      if (file !== undefined) closeSync(file);
      file = undefined;
    },
  };
}
