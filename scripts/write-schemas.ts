// Writes schemas/ from src/model/results.ts: `npm run schemas`.
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { itemSchema, summarySchema } from "../src/model/results.ts";

/** Later releases may add fields and names within a format, so a published schema must not forbid them. */
function toJsonSchema(title: string, schema: z.ZodType): string {
  const open = z.toJSONSchema(schema.meta({ title }), {
    io: "input",
    override({ jsonSchema }) {
      if (JSON.stringify(jsonSchema.additionalProperties) === "{}") delete jsonSchema.additionalProperties;
      if (jsonSchema.format === "date-time") delete jsonSchema.pattern;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
  return `${JSON.stringify(open, null, 2)}\n`;
}

export const SCHEMA_FILES = {
  "schemas/summary.schema.json": toJsonSchema("Spotcheck run summary (summary.json)", summarySchema),
  "schemas/item.schema.json": toJsonSchema("Spotcheck item (one line of items.jsonl)", itemSchema),
};

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [path, text] of Object.entries(SCHEMA_FILES)) writeFileSync(new URL(`../${path}`, import.meta.url), text);
}
