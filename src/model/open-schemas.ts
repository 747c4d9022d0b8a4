// A later release may add keys and names to a stored document without changing its format. These schemas keep such
// additions when they parse. Their static types list only what this release knows, so that a misspelt name fails to
// compile; code that looks a stored name up in a table therefore needs a fallback.
import * as z from "zod";

/** An object that keeps unknown keys. */
export const openObject = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape> =>
  z.looseObject(shape) as unknown as z.ZodObject<Shape>;

/** One of the known names, or any other string. */
export const openEnum = <const Name extends string>(known: readonly Name[]): z.ZodType<Name> =>
  z.string().meta({ examples: [...known] }) as unknown as z.ZodType<Name>;

/** Values by name, in which a known name may be missing and an unknown one is kept. */
export const openRecord = <const Name extends string, Value>(
  known: readonly Name[],
  value: z.ZodType<Value>,
): z.ZodType<Partial<Record<Name, Value>>> => z.record(openEnum(known), value);
