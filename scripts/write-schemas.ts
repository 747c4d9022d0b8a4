// Writes schemas/, and the table of keys in docs/reference/settings.md, from src/model/results.ts and src/config/: `npm run schemas`.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { format, resolveConfig } from "prettier";
import { z } from "zod";
import { itemSchema, summarySchema } from "../src/model/results.ts";
import { KEYS_TABLE, settingsSchema } from "./settings-schema.ts";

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
  "schemas/spotcheck.schema.json": toJsonSchema("Spotcheck settings (spotcheck.yaml)", settingsSchema),
};

export const SETTINGS_PAGE = fileURLToPath(new URL("../docs/reference/settings.md", import.meta.url));

export async function renderSettingsPage(): Promise<string> {
  const page = readFileSync(SETTINGS_PAGE, "utf8").replace(/^\| Key .*(\n\|.*)*/m, () => KEYS_TABLE);
  return format(page, { ...(await resolveConfig(SETTINGS_PAGE)), parser: "markdown" });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [path, text] of Object.entries(SCHEMA_FILES)) writeFileSync(new URL(`../${path}`, import.meta.url), text);
  writeFileSync(SETTINGS_PAGE, await renderSettingsPage());
}
