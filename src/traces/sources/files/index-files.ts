import { createHash } from "node:crypto";
import { stat } from "node:fs/promises";
import { compareText, sumBy } from "../../../util/collections.ts";
import { UsageError } from "../../../util/errors.ts";
import type { Progress } from "../../../util/log.ts";
import { readCells } from "../../rows.ts";
import type { DateOrder } from "./local-dates.ts";
import { readTraceFile } from "./read-file.ts";
import { rowDates } from "./row-dates.ts";
import type { Shelf } from "./shelf.ts";
import type { Place } from "./sink.ts";
import { textOfFile } from "./text.ts";
import type { TraceIndex } from "./trace-index.ts";

export interface TraceFileOptions {
  dateOrder?: DateOrder;
  progress?: Progress;
}

const MEBI = 1024 * 1024;
const MOST_IN_MEMORY = 64 * MEBI;
/** For gzip and pipes, whose size shows only as they are read. */
const LEAST_IN_MEMORY = 8 * MEBI;

/**
 * How much text to read before its spans go to a scratch file. Large input goes there from the start, as V8 lets
 * the heap grow to several times the most that it has held.
 */
async function allowanceFor(paths: string[]): Promise<number> {
  // A file that cannot be measured cannot be read either, and reading says why.
  const sizes = await Promise.all(
    paths.map((path) =>
      stat(path).then(
        ({ size }) => size,
        () => 0,
      ),
    ),
  );
  const bytes = sumBy(sizes, Number);
  return bytes > MOST_IN_MEMORY ? 0 : Math.max(bytes, LEAST_IN_MEMORY);
}

/** Reads every file once into the index, and returns their digests. */
export async function indexFiles(
  index: TraceIndex,
  shelf: Shelf,
  paths: string[],
  options: TraceFileOptions,
): Promise<string[]> {
  const { dateOrder, progress } = options;
  const allowance = await allowanceFor(paths);
  const dates = rowDates(dateOrder, shelf, (cells, place) => index.add(readCells(cells), place));
  const digests = new Set<string>();
  let chars = 0;

  async function* metered(text: AsyncIterable<string>): AsyncGenerator<string> {
    for await (const chunk of text) {
      chars += chunk.length;
      if (chars > allowance) shelf.spill();
      shelf.turnPage();
      yield chunk;
    }
  }

  for (const path of new Set(paths)) {
    const hash = createHash("sha256");
    let place: Place = { path, unit: "line", number: 1 };
    const onBytes = (bytes: Buffer): void => {
      hash.update(bytes);
      progress?.("Reading spans", index.spanEnds.length);
    };
    await readTraceFile(path, metered(textOfFile(path, onBytes)), {
      reach: (unit, number) => void (place = { path, unit, number }),
      take: (reading) => index.add(reading, place),
      takeRow: (cells) => dates.add(cells, place),
    });
    digests.add(hash.digest("hex"));
  }
  dates.settle();
  if (index.traces.size === 0 && index.unreadable.size > 0) {
    throw new UsageError(`No span in ${paths.join(", ")} can be read. ${index.notes().join(" ")}`);
  }
  return [...digests].sort(compareText);
}
