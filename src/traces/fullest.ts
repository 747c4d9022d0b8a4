import { compareText, groupBy } from "../util/collections.ts";
import type { Attributes } from "./span.ts";
import { textOf } from "./values.ts";

/** The value with the longest text. Equal texts, such as `{}` parsed and unparsed, go by type: order never decides. */
export function fullestOf<T>(values: T[], asText: (value: T) => string): T {
  return values
    .map((value) => ({ value, text: asText(value), type: value === null ? "null" : typeof value }))
    .reduce((a, b) =>
      (b.text.length - a.text.length || compareText(a.text, b.text) || compareText(a.type, b.type)) > 0 ? b : a,
    ).value;
}

/** Every key of several copies, each with its longest value. */
export function fullestAttributes(copies: Attributes[]): Attributes {
  const byKey = groupBy(
    copies.flatMap((copy) => [...copy]),
    ([key]) => key,
  );
  return new Map(
    [...byKey].map(([key, entries]) => [
      key,
      fullestOf(
        entries.map(([, value]) => value),
        textOf,
      ),
    ]),
  );
}
