import * as z from "zod";
import type { DocumentKind } from "../model/document.ts";
import { isRecord } from "../util/collections.ts";
import { FormatError, ServiceError } from "../util/errors.ts";
import type { Store } from "./store.ts";

const MAX_CONFLICTS = 100;

/** The one reader of everything stored or queued: it migrates an older format, and refuses a newer one as such. */
export function checkDocument<T>(what: string, stored: unknown, kind: DocumentKind<T>): T {
  const format = isRecord(stored) && typeof stored.format === "number" ? stored.format : kind.format;
  if (format > kind.format) {
    throw new FormatError(
      `${what} has format ${format}, from a newer Spotcheck; this release reads format ${kind.format}. ` +
        "It was left untouched: upgrade Spotcheck.",
      "newer_format",
    );
  }
  try {
    const migrations = kind.migrations.slice(Math.max(0, format - 1));
    return kind.schema.parse(migrations.reduce((value, migrate) => migrate(value), stored));
  } catch (error) {
    if (!(error instanceof z.ZodError)) throw error;
    throw new FormatError(`${what} is damaged and was left untouched: ${z.prettifyError(error)}`);
  }
}

export function parseDocument<T>(what: string, text: string, kind: DocumentKind<T>): T {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // The parser's own message would quote the text, which may be a user's.
    throw new FormatError(`${what} is not JSON and was left untouched.`);
  }
  return checkDocument(what, value, kind);
}

/** Reads a file of JSON lines, holding one line at a time. */
export async function* readLines<T>(store: Store, key: string, kind: DocumentKind<T>): AsyncGenerator<T> {
  let line = "";
  for await (const piece of await store.readStream(key)) {
    // `readline` would also split at U+2028, which JSON leaves unescaped.
    const [first, ...others] = piece.split("\n");
    line += first;
    for (const next of others) {
      if (line) yield parseDocument(key, line, kind);
      line = next;
    }
  }
  if (line) yield parseDocument(key, line, kind);
}

export interface Versioned<T> {
  value: T;
  version: string;
}

export async function readDocument<T>(
  store: Store,
  key: string,
  kind: DocumentKind<T>,
): Promise<Versioned<T> | undefined> {
  const stored = await store.read(key);
  return stored && { value: parseDocument(key, stored.text, kind), version: stored.version };
}

/**
 * Read, change, write if nobody else has; else again. `change` may run several times, and returns `undefined` to
 * leave the document as it is. Gives what is stored in the end.
 */
export async function updateDocument<T>(
  store: Store,
  key: string,
  kind: DocumentKind<T>,
  change: (current: T | undefined) => T | undefined,
): Promise<T | undefined> {
  for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts++) {
    const current = await readDocument(store, key, kind);
    const next = change(current?.value);
    if (next === undefined) return current?.value;
    if (await store.write(key, JSON.stringify(next), current?.version ?? null)) return next;
  }
  throw new ServiceError("transient", `${key} kept changing while it was being updated.`);
}
