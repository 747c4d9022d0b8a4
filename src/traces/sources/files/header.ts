import { UsageError } from "../../../util/errors.ts";
import { columnOf, CONTENT_COLUMNS } from "../../columns.ts";

/** Refuses a table of telemetry whose query left out a column that every row needs. */
export function checkHeader(header: string[]): void {
  const columns = header.map((name) => columnOf(name));
  if (!columns.includes("traceId")) throw new UsageError("it has no operation_Id or OperationId column");
  if (CONTENT_COLUMNS.some((column) => columns.includes(column))) return;
  if (!columns.includes("time")) throw new UsageError("it has no timestamp or TimeGenerated column");
  if (!columns.includes("attributes")) throw new UsageError("it has no customDimensions or Properties column");
  const zone = /\[(?!UTC\]).*/i.exec(header[columns.indexOf("time")] ?? "")?.[0];
  if (zone) throw new UsageError(`its times are in ${zone}. Set the portal's time zone to UTC and export it again`);
}
