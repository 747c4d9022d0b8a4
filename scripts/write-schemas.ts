// Writes schemas/ from src/results/schema.ts: `npm run schemas`.
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { itemSchema, summarySchema } from "../src/model/results.ts";

/** Later releases add fields, checks and reasons within a format, so no object is closed to names it does not list. */
function published(title: string, schema: z.ZodType): string {
  const open = z.toJSONSchema(schema.meta({ title }), {
    io: "input",
    override({ jsonSchema }) {
      delete jsonSchema.propertyNames;
      if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
      if (jsonSchema.format === "date-time") delete jsonSchema.pattern;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
  return `${JSON.stringify(open, null, 2)}\n`;
}

export const SCHEMA_FILES = {
  "schemas/summary.schema.json": published("Spotcheck run summary (summary.json)", summarySchema),
  "schemas/item.schema.json": published("Spotcheck item (one line of items.jsonl)", itemSchema),
};

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [path, text] of Object.entries(SCHEMA_FILES)) writeFileSync(new URL(`../${path}`, import.meta.url), text);
}
