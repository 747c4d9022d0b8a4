import { createHash } from "node:crypto";

const withSortedKeys = (_key: string, value: unknown): unknown =>
  value !== null && typeof value === "object" && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

/** A short stable name for a JSON value, whatever the order of its keys. */
export const digest = (value: unknown, length = 16): string =>
  createHash("sha256").update(JSON.stringify(value, withSortedKeys)).digest("hex").slice(0, length);
