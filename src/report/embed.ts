const rounded = (_key: string, value: unknown): unknown =>
  typeof value === "number" && !Number.isInteger(value) ? Number(value.toFixed(5)) : value;

/** JSON that is safe inside a script element: without a `<`, no text can end the element or open a comment. */
export const embedded = (value: unknown): string => JSON.stringify(value, rounded).replaceAll("<", "\\u003c");

/** What a value adds to the page. */
export const bytesOf = (value: unknown): number => Buffer.byteLength(embedded(value));
