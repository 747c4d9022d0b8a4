import { UsageError } from "../../../util/errors.ts";
import { parseTime } from "../../../util/time.ts";
import type { Cells } from "../../columns.ts";
import { isTooDeep } from "../../values.ts";
import { type DateOrder, type DateReadings, dateReadingsOf } from "./local-dates.ts";
import type { Shelf, Shelved } from "./shelf.ts";
import { type Place, placeText } from "./sink.ts";

interface Doubtful {
  cells: Shelved<Cells>;
  readings: DateReadings;
  place: Place;
}

/** Gives rows a time that `readCells` understands. A row whose date reads two ways waits for the other rows. */
export function rowDates(stated: DateOrder | undefined, shelf: Shelf, take: (cells: Cells, place: Place) => void) {
  const evidence = new Set<DateOrder>();
  const doubtful: Doubtful[] = [];
  let firstDoubt = "";
  const takeAt = (cells: Cells, place: Place, ms: number | undefined): void =>
    take({ ...cells, time: ms === undefined ? undefined : new Date(Math.floor(ms)) }, place);

  return {
    add(cells: Cells, place: Place): void {
      if (typeof cells.time !== "string" || parseTime(cells.time) !== undefined) return take(cells, place);
      // Too deep to be shelved, and unreadable whatever its date.
      if (isTooDeep(cells)) return take(cells, place);
      const readings = dateReadingsOf(cells.time.trim());
      const { "day-first": dayFirst, "month-first": monthFirst } = readings;
      if (dayFirst === monthFirst) return takeAt(cells, place, dayFirst);
      if (dayFirst === undefined || monthFirst === undefined) {
        const order = dayFirst === undefined ? "month-first" : "day-first";
        if (stated && stated !== order)
          throw new UsageError(
            `"${cells.time}" at ${place.unit} ${place.number} cannot be ${stated}, as --date-order says`,
          );
        evidence.add(order);
        return takeAt(cells, place, readings[order]);
      }
      if (stated) return takeAt(cells, place, readings[stated]);
      firstDoubt ||= `${placeText(place)}: "${cells.time}"`;
      doubtful.push({ cells: shelf.put(cells), readings, place });
    },

    /** Call after the last row. */
    settle(): void {
      if (doubtful.length === 0) return;
      const [order] = evidence;
      if (!order || evidence.size > 1) {
        throw new UsageError(
          `${firstDoubt} could be day-first or month-first, and the other dates ${order ? "disagree" : "do not say"}. ` +
            "Give --date-order day-first or --date-order month-first",
        );
      }
      for (const { cells, readings, place } of doubtful.splice(0)) takeAt(shelf.get(cells), place, readings[order]);
    },
  };
}
