import { memoize } from "../util/memoize.ts";

/** What each column means, under its resource name and its workspace names. */
const NAMES = {
  time: ["timestamp", "TimeGenerated"],
  traceId: ["operation_Id", "TraceId"],
  id: ["id"],
  spanId: ["SpanId"],
  parentId: ["operation_ParentId", "ParentId", "ParentSpanId"],
  name: ["name"],
  duration: ["duration", "DurationMs"],
  success: ["success"],
  attributes: ["customDimensions", "Properties", "Attributes"],
  itemCount: ["itemCount"],
  table: ["itemType", "Type", "$table"],
  message: ["message"],
  "gen_ai.input.messages": ["InputMessages"],
  "gen_ai.output.messages": ["OutputMessages"],
  "gen_ai.system_instructions": ["SystemInstructions"],
  "gen_ai.tool.definitions": ["ToolDefinitions"],
  "gen_ai.tool.call.arguments": ["ToolCallArguments"],
  "gen_ai.tool.call.result": ["ToolCallResult"],
};

export type Column = keyof typeof NAMES;
export type Cells = Partial<Record<Column, unknown>>;

const COLUMNS = Object.keys(NAMES) as Column[];

/** The columns of the GenAI content table, each under the attribute that it holds. */
export const CONTENT_COLUMNS = COLUMNS.filter((column) => column.startsWith("gen_ai."));

// The portal adds " [UTC]", and the two schemas differ in case and underscores.
const plain = (header: string): string => header.replace(/\[.*|[\s_-]/gs, "").toLowerCase();

const BY_NAME = new Map(COLUMNS.flatMap((column) => NAMES[column].map((name) => [plain(name), column] as const)));

// Lower-case `type` is a dependency's kind, such as "HTTP", not the workspace's name for the table.
export const columnOf = memoize((header): Column | undefined =>
  header === "type" ? undefined : BY_NAME.get(plain(header)),
);

/** A row's known cells that have a value. `az monitor log-analytics query` writes null as "None". */
export function cellsOf(row: Record<string, unknown>): Cells {
  const cells: Cells = {};
  for (const [header, value] of Object.entries(row)) {
    if (value === null || value === undefined || value === "" || value === "None") continue;
    const column = columnOf(header);
    if (column) cells[column] ??= value;
  }
  return cells;
}
