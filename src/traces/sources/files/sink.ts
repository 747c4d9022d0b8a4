import type { Cells } from "../../columns.ts";
import type { Reading } from "../../pieces.ts";

/** A JSON document may be one line, so it counts records. */
export interface Place {
  path: string;
  unit: "line" | "record";
  number: number;
}

export const placeText = ({ path, unit, number }: Place): string => `${path}, ${unit} ${number}`;

/** Where a file's reader puts what it finds. */
export interface Sink {
  /** Says where the next things are from, for messages. */
  reach(unit: Place["unit"], number: number): void;
  take(reading: Reading | undefined): void;
  /** A row of Application Insights, whose date may be in a local form. */
  takeRow(cells: Cells): void;
}
