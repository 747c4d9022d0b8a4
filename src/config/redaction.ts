import { RE2JS } from "re2js";
import * as z from "zod";

export const REDACTION_KINDS = ["email", "phone", "card", "iban", "ssn", "ip", "secret"] as const;
export type RedactionKind = (typeof REDACTION_KINDS)[number];

export const redactionSchema = z.object({
  kinds: z.array(z.enum(REDACTION_KINDS)),
  patterns: z.record(z.string(), z.string()),
});
export type Redaction = z.infer<typeof redactionSchema>;

function isPattern(pattern: string): boolean {
  try {
    return !RE2JS.compile(RE2JS.translateRegExp(pattern)).matches("");
  } catch {
    return false;
  }
}

const PATTERN = "a regular expression that needs at least one character, without lookaround or backreferences";

export const redactOptionsSchema = z.strictObject(
  {
    kinds: z
      .array(z.enum(REDACTION_KINDS, { error: REDACTION_KINDS.join(", ") }), { error: "a list of kinds" })
      .default([...REDACTION_KINDS]),
    patterns: z
      .record(
        z.string().regex(/^[a-z]\w{0,31}$/i),
        z.string({ error: PATTERN }).refine(isPattern, { error: PATTERN }),
        {
          error: "an object of patterns, each under a name of up to 32 letters, digits or underscores",
        },
      )
      .default({}),
  },
  { error: 'true, false, or an object with "kinds" and "patterns"' },
);

/** The key `redact` as a user writes it. `false` lets one agent opt out of a default. */
export const redactSettingSchema = z.preprocess(
  (given) => (given === true ? {} : given === false ? undefined : given),
  redactOptionsSchema.optional(),
);
