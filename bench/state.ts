import { stateSizesOver } from "../test/pipeline/long-run.ts";
import { printTable } from "./support.ts";

export async function state(): Promise<void> {
  const sizes = await stateSizesOver(365);
  const rows = [1, 7, 30, 90, 180, 365].map((day) => {
    const { documents, open, bytes } = sizes[day - 1];
    return { day, documents, "of open plans": open, KB: Math.round(bytes / 1000) };
  });
  printTable("One agent's state under hourly runs, with a new version each day", rows);
}
