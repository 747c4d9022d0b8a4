import type * as z from "zod";

/** Turns a document of one format into the next. It may throw a `ZodError` to say that the document is damaged. */
type Migration = (stored: unknown) => unknown;

/** A kind of stored document or queue message. Each kind has a `format` number of its own. */
export interface DocumentKind<T> {
  format: number;
  schema: z.ZodType<T>;
  /** From format 1 to 2, from 2 to 3, and so on up to `format`. */
  migrations: Migration[];
}

/** The schema's `format` must be 1 plus the number of migrations. */
export const defineDocument = <T extends { format: number }>(
  schema: z.ZodType<T>,
  migrations: Migration[] = [],
): DocumentKind<T> => ({ format: migrations.length + 1, schema, migrations });
